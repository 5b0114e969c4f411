"""A result as an NWB file. Its trials follow each other without a gap, in the order in which they were shown."""

import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from pynwb import NWBHDF5IO, H5DataIO, NWBFile, TimeSeries
from pynwb.base import ImageReferences, Images
from pynwb.core import DynamicTable, VectorData, VectorIndex
from pynwb.epoch import TimeIntervals
from pynwb.file import Subject
from pynwb.image import GrayscaleImage, IndexSeries, RGBImage
from pynwb.misc import Units

from neurosim.io.export.flat import flatten
from neurosim.io.files import new_hdf5
from neurosim.io.pictures import Picture
from neurosim.model.arrays import BoolArray, FloatArray, IntArray, Table
from neurosim.model.result import Result

STEADY_S = 1.0  # the length that a trial of a steady state is given
RESOLUTION_S = 1e-6
_OF_TRIALS = {
    "start_time": "When the stimulus came on, in seconds",
    "stop_time": "The end of the trial, in seconds",
    "stimulus_id": "The stimulus: for a picture, its file",
    "repeat": "How often the stimulus had been shown before",
    "rates": "The steady rate of each row of the units table, where 1 is the highest. NaN if nothing was shown",
    "distances": "The squared distance of each row of the units table from its prototype",
    "spike_counts": "The spikes of each row of the units table",
}
_OF_UNITS = {
    "unit_name": "The layer and the unit's number in it",
    "layer": "The layer of the model",
    "number": "The unit's number in its layer",
    "area": "The cortical area that the layer stands for",
    "feature": "The unit's filter or prototype",
    "band": "The unit's band of scales",
    "x_deg": "The middle of the receptive field, in degrees right of the image's centre",
    "y_deg": "The middle of the receptive field, in degrees above the image's centre",
    "size_deg": "The width of the receptive field, in degrees",
    "spike_times": "The time of each spike, in seconds",
    "obs_intervals": "The trials in which the unit was shown its stimulus",
}


def write_nwb(result: Result, path: Path, layers: Sequence[str], pictures: Sequence[Picture]) -> None:
    """`pictures` are the stimuli's, or none."""
    flat, nwb = flatten(result, layers), _session(result)
    shown = np.arange(flat.values[:, :, 0, 0].size) if flat.presentation is None else flat.presentation.ravel()
    order = np.argsort(shown)
    stimulus, repeat = np.divmod(order, flat.values.shape[1])
    trial_s = STEADY_S if flat.time_ms is None else flat.time_ms[-1] / 1000
    edges = trial_s * np.arange(len(order) + 1)

    parameters = {"stimulus_id" if key == "id" else key: column for key, column in result.stimuli.items()}
    trials = {"start_time": edges[:-1], "stop_time": edges[1:], "repeat": repeat}
    units = _rows({"unit_name" if key == "neuron" else key: column for key, column in flat.units.items()}, _OF_UNITS)
    spiking = [name for name in layers if name in result.spiking]
    module = nwb.create_processing_module("ecephys", "Simulated responses")
    if flat.time_ms is None:
        quantity = "rates" if result.attributes.get("quantity", "rate") == "rate" else "distances"
        trials[quantity] = flat.values[stimulus, repeat, 0]
        trials |= {"spike_counts": flatten(result, layers, True).values[stimulus, repeat, 0]} if spiking else {}
    else:
        _add_time_courses(module, flat.values[stimulus, repeat][:, flat.time_ms > 0], flat.units["layer"], trial_s)
    if spiking and flat.time_ms is not None:
        seen = np.isfinite(flat.values[stimulus, repeat, 0]) & np.isin(flat.units["layer"], spiking)
        starts = edges[shown].reshape(flat.values.shape[:2])
        units["columns"] += _spike_columns(result, spiking, flat.units, starts, edges, seen)
        nwb.units = Units(name="units", description="The model's units", resolution=RESOLUTION_S, **units)
    else:  # NWB's own table is for spike times
        module.add(DynamicTable(name="units", description="The model's units", **units))
    trials |= {key: column[stimulus] for key, column in parameters.items() if key not in trials}
    nwb.trials = TimeIntervals(name="trials", description="One row for each presentation", **_rows(trials))
    nwb.add_stimulus(DynamicTable(name="stimuli", description="One row for each stimulus", **_rows(parameters)))
    if pictures:
        _add_pictures(nwb, pictures, stimulus, trial_s)
    with new_hdf5(path) as store, NWBHDF5IO(file=store, mode="w") as writer:
        writer.write(nwb)


def _add_time_courses(module: Any, values: FloatArray, layers: Any, trial_s: float) -> None:
    """`values` are (presentation, time, unit)."""
    for name in dict.fromkeys(layers):
        series = TimeSeries(
            name=f"rates_{name}",
            data=_packed(values.reshape(-1, len(layers))[:, layers == name]),
            unit="a.u.",
            rate=values.shape[1] / trial_s,
            description=f"The units of {name}, in the step or bin that begins at each time. NaN if nothing was shown.",
        )
        module.add(series)


def _packed(values: Any) -> Any:
    return H5DataIO(values, compression="gzip", compression_opts=1) if values.nbytes > 2**20 else values


def _session(result: Result) -> NWBFile:
    model = str(result.attributes.get("model", "none"))
    return NWBFile(
        session_description=f"A simulation: {result.attributes.get('title', result.kind)}, with the model {model}",
        identifier=str(uuid.uuid4()),
        session_start_time=datetime.now(UTC),
        experiment_description="Responses of a model of the primate ventral stream. No animal was recorded.",
        keywords=["simulation", "ventral stream"],
        notes="\n".join(f"{key}: {value}" for key, value in result.attributes.items()),
        was_generated_by=[["neurosim-ventral", version("neurosim-ventral")]],
        subject=Subject(
            subject_id=Path(model).stem.replace("\\", "_"),
            description="A model, and not an animal. The species is the one that it is a model of.",
            species="Macaca mulatta",
            sex="U",
            age="P0D/",
        ),
    )


def _rows(table: Mapping[str, Any], meanings: Mapping[str, str] = _OF_TRIALS) -> dict[str, Any]:
    columns = [
        VectorData(
            name=key,
            description=meanings.get(key, f"The parameter {key}"),
            data=list(map(str, column)) if column.dtype.kind in "OU" else _packed(column),
        )
        for key, column in table.items()
    ]
    return {"id": np.arange(len(columns[0])), "columns": columns}


def _ragged(name: str, values: FloatArray, counts: IntArray) -> list[Any]:
    data = VectorData(name=name, description=_OF_UNITS[name], data=_packed(values))
    return [VectorIndex(name=f"{name}_index", data=np.cumsum(counts).astype(np.uint64), target=data), data]


def _spike_columns(
    result: Result, layers: Sequence[str], units: Table, starts: FloatArray, edges: FloatArray, seen: BoolArray
) -> list[Any]:
    """`starts` are (stimulus, trial), and `seen` is (presentation, unit)."""
    owners, times = [], []
    for name in layers:
        raster, rows = result.raster(name), np.flatnonzero(units["layer"] == name)
        by_number = np.argsort(units["number"][rows])
        owners.append(rows[by_number[np.searchsorted(units["number"][rows], raster["unit"], sorter=by_number)]])
        within = np.minimum(raster.to_numpy() / 1000, edges[1] - RESOLUTION_S)
        times.append(starts[raster["stimulus_number"], raster["trial"]] + within)
    owner, time = np.concatenate(owners), np.concatenate(times)
    trial = np.nonzero(seen.T)[1]
    return [
        *_ragged("spike_times", time[np.lexsort((time, owner))], np.bincount(owner, minlength=seen.shape[1])),
        *_ragged("obs_intervals", np.column_stack([edges[trial], edges[trial + 1]]), seen.sum(0)),
    ]


def _add_pictures(nwb: NWBFile, pictures: Sequence[Picture], shown: IntArray, trial_s: float) -> None:
    images = []
    for number, item in enumerate(pictures):
        levels = np.rint(255 * item.read(0.5, "colour")).astype(np.uint8)
        kind = RGBImage if levels.ndim == 3 else GrayscaleImage
        images.append(kind(name=f"stimulus_{number}", data=levels, description=item.id))
    order = ImageReferences(name="order_of_images", data=images)
    stored = Images(name="pictures", images=images, order_of_images=order, description="Before they were resized")
    nwb.add_stimulus_template(stored)
    nwb.add_stimulus(
        IndexSeries(
            name="presentations",
            data=shown.astype(np.uint32),
            indexed_images=stored,
            unit="N/A",
            rate=1 / trial_s,
            description="The picture of each trial",
        )
    )
