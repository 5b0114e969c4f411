"""Result files: one HDF5 layout, written as responses arrive and read back lazily."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io.arrays import (
    LOCAL_SCALE_SUFFIX,
    PACKED,
    attach,
    make_scale,
    read_array,
    read_skipped,
    read_table,
    write_array,
    write_skipped,
    write_table,
)
from neurosim.io.classifiers import read_classifier, write_classifier
from neurosim.io.files import (
    claim_output,
    create_hdf5,
    open_hdf5,
    read_attributes,
    require_plain,
    validate_output_format,
    whole_file,
    write_summary,
)
from neurosim.io.provenance import read_provenance
from neurosim.io.resources import require_disk, require_memory
from neurosim.io.spikes import SpikeWriter, read_raster
from neurosim.model.arrays import FloatArray, IntArray, Scalar, Table
from neurosim.model.responder import Chunk, Population, Progress, Selection, counted, silent
from neurosim.model.result import Classifier, Findings, Panel, Result, Verdict
from neurosim.runtime.inputs import activate_record, register_input

if TYPE_CHECKING:
    import xarray as xr

LESS = "Record fewer layers, stimuli or times, or average with --grid."
_UNITS_AT_ONCE = 2**18
_BYTES_PER_UNIT = 32  # its row of the unit table, before compression


def _sizes(populations: Mapping[str, Population], units: Selection) -> dict[str, int]:
    return {name: populations[name].size if chosen is None else len(chosen) for name, chosen in units.items()}


def response_bytes(samples: int, populations: Mapping[str, Population], units: Selection) -> int:
    """About what a file takes, with so many values of each unit."""
    return sum(_sizes(populations, units).values()) * (4 * samples + _BYTES_PER_UNIT)


class ResultWriter:
    """Fills an open file, or one part of it. `path` is where it will end up, or None if it stays in memory."""

    def __init__(self, file: h5py.Group, path: Path | None) -> None:
        self._file, self._path = file, path
        self.summary: dict[str, Scalar] = {}

    def record(
        self,
        stimuli: Table,
        populations: Mapping[str, Population],
        units: Selection,
        chunks: Iterable[Chunk],
        times: FloatArray | None = None,
        progress: Progress = silent,
        placed: bool = True,
        trials: int | None = None,
        notes: Mapping[str, Table] | None = None,
    ) -> None:
        """Declare the responses, and then store each chunk as it comes."""
        datasets = self.declare(stimuli, populations, units, times, placed, trials, notes)
        for place, chunk in counted(chunks, len(stimuli["id"]), "Recording", progress):
            for name, rates in chunk.items():
                datasets[name][place] = rates

    def declare(
        self,
        stimuli: Table,
        populations: Mapping[str, Population],
        units: Selection,
        times: FloatArray | None,
        placed: bool,
        trials: int | None,
        notes: Mapping[str, Table] | None = None,
        spikes: float | None = None,
    ) -> dict[str, h5py.Dataset]:
        """Describe the stimuli and the units, and return each layer's empty responses.

        `placed` is false where stimuli differ in shape, so that a unit has no one position or size.
        `trials` gives responses that axis. `notes` adds columns to each layer's table of units.
        `spikes` is about how many spikes will be added for each value.
        """
        count, axes = len(stimuli["id"]), () if times is None else (len(times),)
        sizes, rows = _sizes(populations, units), (count,) if trials is None else (count, trials)
        samples = math.prod((*rows, *axes)) * (1 if spikes is None else 1.3 + 3 * spikes)  # counts, PSTHs and times
        self._require_room(response_bytes(math.ceil(samples), populations, units), sizes)
        write_table(self._file.create_group("stimuli", track_order=True), stimuli)
        # xarray looks for a scale only in a dataset's own group and those above it.
        scales = [make_scale(self._file, "stimulus", stimuli["id"])]
        if trials is not None:
            scales.append(make_scale(self._file, "trials", np.arange(trials)))
        time = [] if times is None else [make_scale(self._file, "time_ms", times)]
        responses, datasets = self._file.create_group("responses", track_order=True), {}
        for name, size in sizes.items():
            unit = self._write_units(name, populations[name], units[name], size, placed, (notes or {}).get(name, {}))
            datasets[name] = responses.create_dataset(name, (*rows, size, *axes), np.float32)
            attach(datasets[name], [*scales, unit, *time])
        self.summary |= {"stimuli": count} | {f"{name}_units": size for name, size in sizes.items()}
        return datasets

    def add_order(self, order: IntArray) -> None:
        """Store the number of each presentation, (stimulus, trial)."""
        attach(write_array(self._file, "presentation", order), [self._file["stimulus"], self._file["trials"]])

    def add_skipped(self, reasons: Mapping[str, str]) -> None:
        write_skipped(self._file, reasons)

    def add_classifier(self, classifier: Classifier) -> None:
        write_classifier(self._file.create_group("readout"), classifier)

    def spikes(self, bins_ms: FloatArray | None) -> SpikeWriter:
        return SpikeWriter(self._file, bins_ms)

    @contextmanager
    def part(self, name: str, attributes: Mapping[str, Scalar]) -> Iterator[ResultWriter]:
        """A result within this one, in the same layout."""
        if "parts" not in self._file:
            self._file.create_group("parts", track_order=True)
        group = self._file["parts"].create_group(name, track_order=True)
        group.attrs.update({"kind": "run", **attributes})
        yield (writer := ResultWriter(group, self._path))
        write_summary(group, writer.summary)

    def _require_room(self, size: int, layers: Iterable[str]) -> None:
        if self._path:
            require_disk(size, self._path, LESS)
        else:
            require_memory(
                2 * size, f"Holding the responses of {', '.join(layers)}", f"Give an output file. Or: {LESS}"
            )

    def _write_units(
        self, name: str, population: Population, chosen: IntArray | None, size: int, placed: bool, notes: Table
    ) -> h5py.Dataset:
        group = self._file.require_group("units").create_group(name, track_order=True)
        options = {"shape": (size,), **PACKED}
        numbers = self._file.create_dataset(f"{name}_unit", dtype=np.int64, **options)
        numbers.make_scale(f"{name}_unit")
        for start in range(0, size, _UNITS_AT_ONCE):
            rows = slice(start, min(start + _UNITS_AT_ONCE, size))
            numbers[rows] = units = np.arange(rows.start, rows.stop) if chosen is None else chosen[rows]
            for key, column in (population.table(units) | {k: v[rows] for k, v in notes.items()}).items():
                column = column.astype("S") if column.dtype.kind == "U" else column
                column = column if placed or not key.endswith("_deg") else np.full_like(column, np.nan)
                if key not in group:
                    dtype = h5py.string_dtype() if column.dtype == object else column.dtype
                    attach(group.create_dataset(key, dtype=dtype, **options), [numbers])
                group[key][rows] = column
        return numbers

    def add_findings(self, findings: Findings) -> None:
        self.summary |= findings.summary
        folder = self._file.create_group("analysis", track_order=True)
        for name, array in findings.analysis.items():
            group = folder.create_group(name, track_order=True)
            scales = {axis: make_scale(group, str(axis), array[axis].to_numpy()) for axis in array.dims}
            for key, values in {"values": array, **array.coords}.items():
                if key not in scales:
                    attach(write_array(group, str(key), values.to_numpy()), [scales[axis] for axis in values.dims])
            group.attrs.update(array.attrs)
        folder.attrs["panels"] = json.dumps([panel.model_dump() for panel in findings.panels])
        columns = {
            key: np.array([getattr(claim, key) for claim in findings.claims], object) for key in Verdict.model_fields
        }
        write_table(self._file.create_group("claims", track_order=True), columns)


class Output:
    """Where a result goes: a file, or memory if `path` is None."""

    def __init__(self, path: str | Path | None, overwrite: bool, work_directory: Path | None = None) -> None:
        if path is not None:
            validate_output_format(path, ".h5")
        self._target = BytesIO() if path is None else claim_output(path, overwrite)
        self._overwrite = overwrite
        self._folder = work_directory

    @contextmanager
    def writer(self, kind: str, attributes: Mapping[str, Scalar]) -> Iterator[ResultWriter]:
        path = self._target if isinstance(self._target, Path) else None
        with ExitStack() as stack:
            target = stack.enter_context(whole_file(path, self._overwrite, self._folder)) if path else self._target
            file = stack.enter_context(create_hdf5(target, kind, attributes))
            yield (writer := ResultWriter(file, path))
            write_summary(file, writer.summary)

    def read(self) -> Result:
        with activate_record(None):  # the output is not an input
            return read_result(self._target)


def read_result(path: str | Path | BytesIO) -> Result:
    """Open a result. Responses stay in the file until a layer is asked for."""
    source = path if isinstance(path, BytesIO) else Path(path)

    def stamp() -> object:
        return (source.stat().st_ino, source.stat().st_mtime_ns) if isinstance(source, Path) else None

    @contextmanager
    def again() -> Iterator[h5py.File]:
        if isinstance(source, Path):
            register_input(source)
        with open_hdf5(source) as file:
            if stamp() != opened:
                raise NeurosimError(f"{source}: has been replaced since this result was opened. Open it again.")
            yield file

    def read_kept(part: str) -> Classifier | None:
        with again() as file:
            return read_classifier(file[part]["readout"]) if "readout" in file[part] else None

    def read_layer(part: str, folder: str, name: str) -> xr.DataArray:
        with again() as file:
            if folder not in file[part]:
                raise NeurosimError(
                    f"The result holds no {folder}. Simulate with --spikes, or run with recording.poisson set to true"
                    + ("." if folder == "spikes" else " and a recording.duration_ms.")
                )
            return read_raster(file[part], name) if folder == "rasters" else _read_layer(file[part], folder, name)

    def read(group: h5py.Group) -> Result:
        analysis, claims = group.get("analysis", {}), read_table(group.get("claims", {}))
        return Result(
            kind=group.attrs["kind"],
            layers={name: dataset.shape for name, dataset in group.get("responses", {}).items()},
            summary=read_attributes(group["summary"]),
            attributes={k: v for k, v in read_attributes(group.file).items() if k != "rows"} | read_attributes(group),
            stimuli=read_table(group.get("stimuli", {})),
            claims=[Verdict(**dict(zip(claims, row, strict=True))) for row in zip(*claims.values(), strict=True)],
            panels=[Panel(**panel) for panel in json.loads(analysis.attrs["panels"])] if "analysis" in group else [],
            analysis={name: _read_analysis(array, name) for name, array in analysis.items()},
            parts={name: read(part) for name, part in group.get("parts", {}).items()},
            spiking=list(group.get("spikes", ())),
            skipped=read_skipped(group),
            provenance=read_provenance(group.file),
            read_layer=partial(read_layer, group.name),
            read_classifier=partial(read_kept, group.name),
        )

    if isinstance(source, Path):
        register_input(source)
    with open_hdf5(source) as file:
        if file.attrs["kind"] == "model":
            raise NeurosimError(
                f"{source}: is a model, not a result. Give a file from a command such as extract or run."
            )
        require_plain(file)
        opened, source = stamp(), source.resolve() if isinstance(source, Path) else source
        return read(file)


def _read_layer(group: h5py.Group, folder: str, name: str) -> xr.DataArray:
    import xarray as xr

    values = group[folder][name]
    require_memory(values.nbytes, f"Reading {name} whole", f"Read slices of {values.name} with h5py.")
    stimuli = read_table(group["stimuli"])
    axes: dict[str, Any] = {"stimulus": stimuli.pop("id")}
    binned = folder == "psth"
    axes |= {"trial": group["trials"][()]} if "trials" in group and not binned else {}
    axes |= {"unit": group[f"{name}_unit"][()]}
    axes |= {"time_ms": group["psth_ms" if binned else "time_ms"][()]} if "time_ms" in group else {}
    coords = axes | {key: ("unit", column) for key, column in read_table(group["units"][name]).items()}
    coords |= {f"stimulus_{key}" if key in coords else key: ("stimulus", column) for key, column in stimuli.items()}
    if "presentation" in group and not binned:
        coords["presentation"] = ("stimulus", "trial"), group["presentation"][()]
    return xr.DataArray(values[()], coords, list(axes), name)


def _read_analysis(group: h5py.Group, name: str) -> xr.DataArray:
    import xarray as xr

    arrays = {key: ([axis.label for axis in dataset.dims], read_array(dataset)) for key, dataset in group.items()}
    arrays = {key: array for key, array in arrays.items() if not key.endswith(LOCAL_SCALE_SUFFIX)}
    dims, values = arrays.pop("values")
    return xr.DataArray(values, arrays, dims, name, read_attributes(group))
