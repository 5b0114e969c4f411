"""From a recording to findings: curves, measures, their intervals, and verdicts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import xarray as xr

from neurosim.analysis.statistics import bootstrap, distance, rank_correlation, with_ends
from neurosim.errors import NeurosimError
from neurosim.experiments.curves import TIME
from neurosim.experiments.measures.base import BY_AREA, NOT_MEASURED, Bench, by_layer, format_area_key
from neurosim.experiments.measures.pictures import image_rows, tiles
from neurosim.experiments.protocol import EXAMPLES, Protocol
from neurosim.experiments.rig import Rig
from neurosim.experiments.sweep import Plan
from neurosim.experiments.trials import Recording
from neurosim.model.arrays import BoolArray, FloatArray, Scalar, Table
from neurosim.model.recordings import mean_of_present
from neurosim.model.result import Findings
from neurosim.model.seeds import named_rng
from neurosim.model.summary import extend_summary

EXAMPLES_A_BLOCK = 12
FILM_STRIPS = 3
ROUNDING = 1e-6  # of float32
STATISTICS: dict[str, Callable[..., FloatArray]] = {
    "median": np.median,
    "mean": np.mean,
    "rank correlation": rank_correlation,
    "distance": distance,
}


@contextmanager
def _blame(origin: str, key: str) -> Iterator[None]:
    try:
        yield
    except NeurosimError as error:
        raise NeurosimError(f"{origin}: {key}: {error}") from None


def above_blank(protocol: Protocol, plan: Plan, rates: FloatArray, labels: Table) -> xr.DataArray:
    """From (stimulus, trial, unit[, time]) to (unit, stimulus[, time]): the mean over trials, within the window.

    A unit that was never shown a blank keeps its rates as they are.
    """
    mean, recording = mean_of_present(rates, 1), protocol.recording
    axes: Table = {"unit": np.arange(mean.shape[1]), "stimulus": np.arange(plan.count)}
    if recording.times is not None:
        mean, axes = mean[..., recording.in_window], axes | {TIME: recording.times[recording.in_window]}
    coords = {key: ("unit", labels[key]) for key in ("layer", "area", "number", "rf_deg") if key in labels}
    blank = np.nan_to_num(mean_of_present(mean[plan.count :], 0))
    return xr.DataArray((mean[: plan.count] - blank).swapaxes(0, 1), axes | coords, list(axes))


def _curves(protocol: Protocol, plan: Plan, rates: xr.DataArray) -> dict[str, xr.DataArray]:
    curves = {}
    for name, curve in protocol.curves.items():
        with _blame(plan.origin, f"curves.{name}"):
            curves[name] = curve.take(rates, plan.sweeps[protocol.block_of(curve)])
    return curves


def check_analysis(protocol: Protocol, plan: Plan, of_cells: bool = False) -> None:
    """Try the curves and measures on one silent unit, so that a fault in them costs no recording."""
    times = protocol.recording.times
    silent = np.zeros((len(plan), 1, 1, *(() if times is None else times.shape)), np.float32)
    curves = _curves(protocol, plan, above_blank(protocol, plan, silent, {}))
    for name, measure in protocol.measures.items():
        with _blame(plan.origin, f"measures.{name}"):
            if not (of_cells and measure.cell_by_cell):
                measure.check(curves, plan)


def analyse(protocol: Protocol, rig: Rig, rates: FloatArray, observed: FloatArray, of_cells: bool = False) -> Findings:
    """`observed` is `rates` as noise shows it. Units that no stimulus drives have no tuning, and are left out."""
    plan, seed, findings = rig.plan, rig.screen.seed, Findings(analysis={EXAMPLES: _examples(rig, protocol.recording)})
    clean = above_blank(protocol, plan, rates, rig.labels)
    kept = _driven(protocol, rig, rates, clean)
    for layer, units in by_layer(clean).items():
        findings.summary[f"{layer}_driven_units"] = int(kept[units["unit"]].sum())
    if of_cells and (gaps := kept & ~_complete(protocol, plan, clean)).any():
        if not (kept := kept & ~gaps).any():
            raise NeurosimError(f"{rig.subject.origin}: every cell lacks stimuli that {plan.origin} needs. Add them.")
        findings.summary["left_out_for_missing_stimuli"] = int(gaps.sum())

    def trials(name: str) -> xr.DataArray:
        each = [above_blank(protocol, plan, one[: plan.count, None], rig.labels) for one in observed.swapaxes(0, 1)]
        curve = protocol.curves[name]
        return curve.take(xr.concat(each, "trial").transpose(..., "trial")[kept], plan.sweeps[protocol.block_of(curve)])

    def take_as_listed(name: str) -> xr.DataArray:
        curve = protocol.curves[name]
        return curve.take(measured, plan.sweeps[protocol.block_of(curve)], as_listed=True)

    if kept.any():
        measured = (clean if observed is rates else above_blank(protocol, plan, observed, rig.labels))[kept]
        findings.analysis |= _curves(protocol, plan, measured)
        for name, measure in protocol.measures.items():
            bench = Bench(measured, findings.analysis, rig, named_rng(seed, name), trials, take_as_listed)
            with _blame(plan.origin, f"measures.{name}"):
                arrays = measure.take_of_cells(bench) if of_cells else measure.take(bench)
            for key, array in zip(measure.forms(name), arrays, strict=True):
                findings.analysis[key] = array
                extend_summary(findings.summary, summarise(key, array, seed))
            if NOT_MEASURED in arrays[0].attrs:
                findings.summary[f"{name}_{NOT_MEASURED}"] = arrays[0].attrs[NOT_MEASURED]
    findings.panels = [panel for panel in protocol.shown_panels if panel.data in findings.analysis]
    return findings


def _driven(protocol: Protocol, rig: Rig, rates: FloatArray, clean: xr.DataArray) -> BoolArray:
    block = protocol.units.driven_by
    shown = clean.isel(stimulus=rig.plan.sweeps[block].numbers) if block else clean
    rise = shown.fillna(0).max(clean.dims[1:])
    # Other models have no common scale, so each unit is held to its own, and to the rounding of the strongest.
    scale = np.ones(len(rise))
    if not rig.subject.is_network:
        scale = np.fmax.reduce(np.abs(np.moveaxis(rates, 2, 0)).reshape(len(rise), -1), 1, initial=0)
    driven = rise.to_numpy() > protocol.units.min_response * scale
    for units in by_layer(rise).values():
        driven[units["unit"]] &= units.to_numpy() > ROUNDING * scale[units["unit"]].max()
    return driven


def _complete(protocol: Protocol, plan: Plan, rates: xr.DataArray) -> BoolArray:
    curves, complete = _curves(protocol, plan, rates), np.ones(len(rates), bool)
    strict = (measure for measure in protocol.measures.values() if not measure.cell_by_cell)
    for array in (array for measure in strict for array in measure.needs(curves, rates, plan)):
        complete &= array.notnull().all(array.dims[1:]).to_numpy()
    return complete


def _examples(rig: Rig, recording: Recording) -> xr.DataArray:
    """Some stimuli of each block, as the largest fields saw them. One that is timed has a row of its moments."""
    site, images = rig.sites[0], []
    rows: list[str] = []
    notes: list[str] = []
    displays, rng = rig.plan.displays(site.rf_deg), named_rng(rig.screen.seed, EXAMPLES)
    for name, sweep in rig.plan.sweeps.items():
        chosen = np.sort(rng.choice(sweep.numbers, min(EXAMPLES_A_BLOCK, len(sweep.numbers)), replace=False))
        if not any(part.timing for number in chosen for part in displays[number]):
            images += list(tiles(site, [displays[number] for number in chosen]))
            rows, notes = rows + [name] * len(chosen), notes + [""] * len(chosen)
            continue
        for number in chosen[:: -(-len(chosen) // FILM_STRIPS)]:
            moments = [
                recording.moment(displays[number], frame) for frame in range(recording.frame_count(displays[number]))
            ]
            changes = [frame for frame, moment in enumerate(moments) if not frame or moment != moments[frame - 1]]
            times = [frame * recording.frame_ms for frame in changes[:EXAMPLES_A_BLOCK]]
            images += [tiles(site, [displays[number]], time_ms=time)[0] for time in times]
            rows, notes = rows + [f"{name} {number - sweep.start}"] * len(times), notes + [f"{t:g} ms" for t in times]
    return image_rows(images, rows, notes)


def summarise(name: str, array: xr.DataArray, seed: int) -> dict[str, Scalar]:
    summary: dict[str, Scalar] = {}
    if "statistic" not in array.attrs:
        return summary
    groups = {f"{layer}_{name}": units for layer, units in by_layer(array).items()}
    if BY_AREA in array.attrs:
        for area, units in by_layer(array.assign_coords(layer=array["area"])).items():
            groups[format_area_key(name, area)] = units
    for start, units in groups.items():
        columns = {f"_{one['condition'].item()}": one for one in units.T} if "condition" in units.dims else {"": units}
        for suffix, column in columns.items():
            key = start + suffix
            if len(column := column[np.isfinite(column.to_numpy()).reshape(len(column), -1).all(1)]):
                interval = bootstrap(STATISTICS[array.attrs["statistic"]], column.to_numpy().T, named_rng(seed, key))
                extend_summary(summary, with_ends(key, interval))
                summary |= (
                    {f"{key}_share_at_edge": float(column["at_edge"].mean())} if "at_edge" in column.coords else {}
                )
    return summary
