"""Spikes in a result: their counts, their times, and their histograms, written as trials arrive."""

from typing import TYPE_CHECKING

import h5py
import numpy as np

from neurosim.io.arrays import PACKED, attach, make_scale, read_table
from neurosim.model.arrays import FloatArray, IntArray, Table

if TYPE_CHECKING:
    import xarray as xr

# By their names in a table. In the file none may have the name of a dimension scale, or xarray would align them.
_COLUMNS = {"stimulus": "stimulus_number", "trial": "trial", "unit": "unit", "time_ms": "spike_ms"}


class SpikeWriter:
    """For a result whose responses have been declared. `bins_ms` are the ends of the PSTH's equal bins, if any."""

    def __init__(self, file: h5py.Group, bins_ms: FloatArray | None) -> None:
        self._file, self._bins_ms = file, bins_ms
        self._scale = None if bins_ms is None else make_scale(file, "psth_ms", bins_ms)
        self._units: dict[str, IntArray] = {}  # the numbers of each declared layer's

    def _declare(self, name: str) -> None:
        file, responses = self._file, self._file["responses"][name]
        scales, (stimuli, _, units, *times) = [axis[0] for axis in responses.dims], responses.shape
        self._units[name] = scales[2][()]
        chunks = (1, 1, min(units, 1024), min(times[0], 1024)) if times else True
        attach(file.create_dataset(f"spikes/{name}", responses.shape, np.int32, chunks=chunks, **PACKED), scales)
        if self._bins_ms is not None:
            psth = file.create_dataset(f"psth/{name}", (stimuli, units, len(self._bins_ms)), np.float32, fillvalue=0)
            attach(psth, [scales[0], scales[2], self._scale])
            for key in _COLUMNS.values():
                dtype = np.float64 if key.endswith("_ms") else np.int64
                file.create_dataset(f"rasters/{name}/{key}", (0,), dtype, maxshape=(None,), chunks=(2**15,), **PACKED)

    def add(self, name: str, stimulus: int, trial: int, counts: IntArray, raster: Table | None) -> None:
        """`counts` are (stimulus, trial, unit[, time]) from that stimulus and trial on, and -1 where not shown.

        `raster` lists their spikes, by places in `counts`.
        """
        if name not in self._units:
            self._declare(name)
        rows, every = slice(stimulus, stimulus + len(counts)), self._file["spikes"][name]
        every[rows, trial : trial + counts.shape[1]] = counts
        if raster is None or self._bins_ms is None:
            return
        numbers, width = self._units[name], self._bins_ms[0]
        added = {"stimulus": raster["stimulus"] + stimulus, "trial": raster["trial"] + trial}
        for key, column in (raster | added | {"unit": numbers[raster["unit"]]}).items():
            dataset = self._file[f"rasters/{name}/{_COLUMNS[key]}"]
            dataset.resize((len(dataset) + len(column),))
            dataset[len(dataset) - len(column) :] = column
        spikes = np.where((counts < 0).any((1, 3)), np.nan, 0)[..., None].repeat(len(self._bins_ms) + 1, 2)
        bins = np.minimum(raster["time_ms"] // width, len(self._bins_ms)).astype(int)
        np.add.at(spikes, (raster["stimulus"], raster["unit"], bins), 1)
        self._file["psth"][name][rows] += spikes[..., :-1] * 1000 / (width * every.shape[1])


def read_raster(group: h5py.Group, name: str) -> xr.DataArray:
    import xarray as xr

    columns = {key: group["rasters"][name][stored][()] for key, stored in _COLUMNS.items()}
    columns["stimulus_number"] = columns["stimulus"]
    columns["stimulus"] = read_table(group["stimuli"])["id"][columns["stimulus"]]
    return xr.DataArray(
        columns.pop("time_ms"), {key: ("spike", one) for key, one in columns.items()}, "spike", "time_ms"
    )
