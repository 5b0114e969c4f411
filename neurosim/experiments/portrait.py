"""Pictures of a model itself: its filters, what its types have learnt, and how its layers respond."""

import math
from collections.abc import Sequence

import numpy as np
import xarray as xr

from neurosim.engines.fast.engine import FastEngine
from neurosim.experiments.coding.pictures import mosaics
from neurosim.model.arrays import FloatArray
from neurosim.model.geometry import Sheet
from neurosim.model.layers import Gabors, Pooling
from neurosim.model.network import Network
from neurosim.model.responder import Chunk, Responder, collect
from neurosim.model.result import Findings, Panel
from neurosim.model.seeds import sample_units
from neurosim.model.stimuli import Stimuli
from neurosim.model.weights import Model, Prototypes
from neurosim.stimuli.views import resample

EXAMPLES = 12
PATCH_PX = 96
CURVES = {
    "change": ("How fast the weights change", "change since the point before"),
    "drift": ("How far they have come", "change since the start"),
    "response": ("The best response to each frame", "mean score of the winners"),
}


def filters(model: Model) -> Findings:
    """Every filter on a common canvas, with 0 as mid-grey."""
    name, layer = next((name, layer) for name, layer in model.network.layers.items() if isinstance(layer, Gabors))
    side = max(layer.sizes_px)
    banks = model.filter_banks(name)
    images = np.stack(
        [np.pad(bank / np.abs(bank).max(), [(0, 0), *[((side - bank.shape[1]) // 2,) * 2] * 2]) for bank in banks],
        axis=1,
    )
    rows = np.repeat([f"{orientation:g}°" for orientation in layer.orientations_deg], len(banks))
    caption = (
        f"The Gabor filters of {name}, from {min(layer.sizes_px)} to {side} pixels wide. They are fixed, not learnt."
    )
    return _findings(
        Panel(kind="images", data="filters", title=f"Filters of {layer.area}", caption=caption),
        xr.DataArray(0.5 + images.reshape(-1, side, side) / 2, {"row": ("image", rows)}, ["image", "y", "x"]),
    )


def _orientations(network: Network, name: str) -> FloatArray | None:
    """Those of a layer's afferents, if they are complex cells."""
    below = [network.layers[other] for other in network.upstream(network.layers[name].source)]
    oriented = len(below) == 2 and isinstance(below[0], Gabors) and isinstance(below[1], Pooling)
    oriented &= network.layers[name].operation != "dot-rectified"  # a bar cannot show a negative weight
    return np.array(below[0].orientations_deg) if oriented else None  # type: ignore[union-attr]


def learning_history(model: Model) -> Findings:
    """The curves and snapshots of each layer that watched frames."""
    findings, histories = Findings(dict(model.summary)), model.history
    for key, (title, axis) in CURVES.items() if histories else ():
        frames = next(iter(histories.values())).curves["frame"]
        coords = {"condition": list(histories), "seed": [model.summary["seed"]], "frames": frames}
        values = xr.DataArray([[one.curves[key]] for one in histories.values()], coords, list(coords))
        findings.add(_findings(Panel(kind="courses", data=key, title=title, label=axis), values))
    for name in model.filter_weights:
        bank = min(model.filter_banks(name), key=lambda one: one.shape[1])
        caption = "At the smallest size. The members of a subspace stand side by side."
        panel = Panel(kind="fields", data=f"{name}_fields", title=f"The learnt filters of {name}", caption=caption)
        tiles = bank.reshape(-1, model.network.learnt_filters[name].subspace_size, 1, *bank.shape[1:])
        findings.add(_findings(panel, mosaics({name: tiles})))
    if any(_orientations(model.network, name) is not None for name in model.weights):
        findings.add(learnt_weights(model, 0))
    for name, history in histories.items():
        orientations, pictures, rows = _orientations(model.network, name), [], []
        for frame, groups in history.snapshots.items():
            types = [
                group.take(np.array([n]))
                for group in groups
                for n in range(min(len(group), EXAMPLES // len(groups) or 1))
            ]
            pictures += [_in_order(one) if orientations is None else bars(one, orientations) for one in types]
            rows += [f"frame {frame:,}"] * len(types)
        drawn = "its weights in reading order" if orientations is None else "a bar for each afferent"
        caption = f"Each column is one type, with {drawn}. Brighter is stronger."
        caption += " Mid-grey is 0." * (model.network.layers[name].operation == "dot-rectified")
        panel = Panel(kind="images", data=f"{name}_snapshots", title=f"The first types of {name}", caption=caption)
        findings.add(_findings(panel, xr.DataArray(np.stack(pictures), {"row": ("image", rows)}, ["image", "y", "x"])))
    return findings


def _in_order(one: Prototypes) -> FloatArray:
    values, side = one.values[0], math.ceil(math.sqrt(one.values.size))
    places = np.arange(PATCH_PX) * side // PATCH_PX
    square = np.pad(values, (0, side**2 - len(values))).reshape(side, side)[np.ix_(places, places)]
    square = square / (np.abs(values).max() or 1)
    return (1 + square) / 2 if values.min() < 0 else square


def learnt_weights(model: Model, seed: int) -> Findings:
    """Some types of each layer that is tuned to orientations, with a bar for each afferent."""
    network, pictures, rows = model.network, [], []
    for name, groups in model.weights.items():
        if (orientations := _orientations(network, name)) is not None:
            types = [group.take(np.array([number])) for group in groups for number in range(len(group))]
            for number in sample_units(len(types), EXAMPLES, seed, name):
                pictures.append(bars(types[number], orientations))
                rows.append(f"{name} ({network.layers[name].area})")
    caption = (
        "Each tile is one type's stored pattern. A bar is one afferent, at its place in the window and with its "
        "orientation. The brighter it is, the more active the type prefers it to be."
    )
    return _findings(
        Panel(kind="images", data="weights", title="Learnt features: weights", caption=caption),
        xr.DataArray(np.stack(pictures), {"row": ("image", rows)}, ["image", "y", "x"]),
    )


def bars(one: Prototypes, orientations_deg: FloatArray, half_width: float = 0.13) -> FloatArray:
    """One type's weights on oriented afferents, as a picture."""
    weights = np.zeros((len(orientations_deg), one.window, one.window))
    weights[tuple(places[0] for places in one.places())] = one.values[0] / (one.values.max() or 1)
    cell, within = np.divmod((np.arange(PATCH_PX) + 0.5) * one.window / PATCH_PX, 1)
    down, right, theta = within[:, None] - 0.5, within - 0.5, np.deg2rad(orientations_deg)[:, None, None]
    across, along = right * np.cos(theta) - down * np.sin(theta), right * np.sin(theta) + down * np.cos(theta)
    shapes = np.exp(-((across / half_width) ** 4) - (along / 0.45) ** 8)
    return (shapes * weights[:, cell.astype(int)[:, None], cell.astype(int)]).max(0)


def learnt_features(model: Model, stimuli: Stimuli, seed: int, jobs: int | None) -> Findings:
    """For some types of each tuning layer, the part of an image that drives the type most."""
    engine, network, patches, rows = FastEngine(model, jobs=jobs), model.network, [], []
    for name in network.tuned:
        sheet = engine.units[name]
        features = sample_units(sheet.features, EXAMPLES, seed, name)
        units = np.flatnonzero(np.isin(sheet.locate(np.arange(sheet.size))[1], features))
        rates, owner = (
            collect(engine.respond(stimuli, {name: units}))[name],
            sheet.locate(units)[1],
        )
        for feature in features:
            image, unit = np.unravel_index(np.where(owner == feature, rates, -1).argmax(), rates.shape)
            patches.append(_field_of(sheet, int(units[unit]), stimuli.luminance(int(image))[-1]))
            rows.append(f"{name} ({sheet.area})")
    caption = (
        "Each tile is the receptive field of one type, at the place in these photographs where it responds "
        "most. "
        "Tiles are scaled to one size."
    )
    return _findings(
        Panel(kind="images", data="features", title="Learnt features: best stimuli", caption=caption),
        xr.DataArray(np.stack(patches), {"row": ("image", rows)}, ["image", "y", "x"]),
    )


def _field_of(sheet: Sheet, unit: int, image: FloatArray) -> FloatArray:
    top, bottom, left, right = sheet.fields_px(np.array([unit]))[:, 0].tolist()
    return resample(image, (PATCH_PX, PATCH_PX), (left, top, right + 1, bottom + 1))


def distributions(responder: Responder, responses: Chunk, caption: str) -> Findings:
    """Histograms of steady states, (stimulus, unit) for each layer."""
    rates = _by_layer(responder, {name: values.ravel() for name, values in responses.items()}, ["unit"])
    findings = _findings(
        Panel(kind="histogram", data="rate", title="Responses to photographs", caption=caption),
        rates.assign_attrs(statistic="median"),
    )
    findings.summary = {f"{name}_median_rate": float(np.median(values)) for name, values in responses.items()}
    return findings


def time_courses(responder: Responder, responses: Chunk, times: FloatArray, caption: str) -> Findings:
    """The first stimulus's time courses, from (stimulus, unit, time) for each layer."""
    rates = _by_layer(responder, {name: values[0] for name, values in responses.items()}, ["unit", "time_ms"])
    panel = Panel(kind="curve", data="time_course", title="Time courses by area", caption=caption)
    return _findings(panel, rates.assign_coords(time_ms=times))


def _by_layer(responder: Responder, values: Chunk, dims: Sequence[str]) -> xr.DataArray:
    layers = np.repeat(list(values), [len(rows) for rows in values.values()])
    areas = np.repeat([responder.units[name].area for name in values], [len(rows) for rows in values.values()])
    return xr.DataArray(
        np.concatenate(list(values.values())), {"layer": ("unit", layers), "area": ("unit", areas)}, dims
    )


def _findings(panel: Panel, array: xr.DataArray) -> Findings:
    return Findings(analysis={panel.data: array}, panels=[panel])
