"""Public recordings, in the files that their authors distribute."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io import bundled
from neurosim.io.recordings.array_responses import read_array_responses
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.options import ReaderOptions, Window
from neurosim.io.recordings.responses import read_responses
from neurosim.io.variables import open_variables, wrap_array
from neurosim.model.arrays import FloatArray
from neurosim.model.recordings import Recordings, Shown


class Set(NamedTuple):
    files: str  # a pattern for their names
    words: str


SETS = {
    "cowley": Set(r"images_\d+(\.zip)?|responses_(raw_)?\d+\.npy", "Cowley's images_DAY.zip and responses_DAY.npy"),
    "kriegeskorte": Set(r"Kriegeskorte_Neuron2008.*\.mat", "Kriegeskorte_Neuron2008_supplementalData.mat"),
    "zhang-desimone": Set(
        r"bp\d+spk_\w+_raster_data\.(mat|csv)|zd7\.npz", "Zhang and Desimone's ..._raster_data.mat files"
    ),
}
OBJECTS = ("car", "couch", "face", "flower", "guitar", "hand", "kiwi")
POSITIONS = ("upper", "middle", "lower")


def find(name: str, data: object, required: bool) -> list[Path]:
    """The files of one set, at any depth under `data`."""
    if data is None:
        return []
    if not isinstance(data, str | Path) or not Path(data).exists():
        raise NeurosimError(f"{str(data)[:200]}: no such folder. Give the one that holds {SETS[name].words}.")
    paths = sorted(Path(data).rglob("*")) if Path(data).is_dir() else [Path(data)]
    files = [path for path in paths if re.fullmatch(SETS[name].files, path.name)]
    if required and not files:
        raise NeurosimError(f"{data}: does not hold {SETS[name].words}. Give the folder that does.")
    return files


def cowley_days(files: list[Path]) -> dict[str, tuple[Path, Path]]:
    """The images and responses of each day: with their repeats, where those are there."""
    named, days = {path.name.removesuffix(".zip"): path for path in files}, {}
    for day in sorted(name.removeprefix("images_") for name in named if name.startswith("images_")):
        if responses := named.get(f"responses_raw_{day}.npy") or named.get(f"responses_{day}.npy"):
            days[day] = named[f"images_{day}"], responses
    if not days:
        raise NeurosimError(f"{files[0].parent}: has no day with both of {SETS['cowley'].words}. Add them.")
    return days


def it_dissimilarities() -> dict[str, FloatArray]:
    """Of the 92 images, in monkey and in human IT."""
    from scipy.spatial.distance import squareform

    table = np.genfromtxt(bundled.ROOT / "data" / "it-92.csv", delimiter=",", names=True)
    return {name: squareform(table[name]) for name in ("monkey_it", "human_it")}


def zhang_desimone(files: list[Path], window_ms: Window) -> Recordings:
    """Spikes a second, for each object at each position. zd7.npz holds the rasters in bins of 10 ms."""
    ids = np.array([f"{name}_{position}" for name in OBJECTS for position in POSITIONS], object)
    shown = Shown("the seven objects", {"id": ids})
    binned_files = [path for path in files if path.suffix == ".npz"]
    if not binned_files:
        return read_responses(files[0].parent, ReadContext(shown, ReaderOptions(window_ms=window_ms)))
    source_name = str(binned_files[0])
    with open_variables(binned_files[0]) as file:
        arrays = {name: file.find_variable(name).read() for name in ("counts", "n_trials", "bin_start_ms", "unit")}
    counts = arrays["counts"]
    is_recorded = np.arange(counts.shape[3])[:, None] < arrays["n_trials"][..., None, None]
    rates = np.where(is_recorded, counts * 1000.0 / np.ptp(arrays["bin_start_ms"][:2]), np.nan)
    responses = wrap_array(source_name, "rates", rates.reshape(len(counts), len(ids), *counts.shape[3:]))
    labels = {"stimulus": ids, "bin_start_ms": arrays["bin_start_ms"], "unit": arrays["unit"]}
    vectors = [wrap_array(source_name, name, values) for name, values in labels.items()]
    options = ReaderOptions(axes=("neuron", "stimulus", "repeat", "time"), window_ms=window_ms)
    return read_array_responses(responses, vectors, ReadContext(shown, options))
