"""Features on disk, one file for each layer, so that a second analysis does not compute them again."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import h5py
import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io.files import new_hdf5, whole_file
from neurosim.io.resources import require_disk
from neurosim.model.arrays import FloatArray
from neurosim.model.responder import Chunk
from neurosim.runtime.directories import CACHE_VARIABLE, get_cache_directory

MAX_BYTES = 10 * 10**9
_CODE = ("model/*.py", "engines/fast/*.py", "stimuli/views.py")
_ABANDONED_S = 24 * 3600
_SUFFIX = ".features.h5"  # nothing else in the folder is ever removed


Computed = tuple[Mapping[str, int], Iterable[tuple[slice, Chunk]]]
"""The size of each layer, and their responses from `counted`."""


def cache_folder() -> Path:
    return get_cache_directory() / "features"


@cache
def _code() -> bytes:
    """What turns pixels into features."""
    package = Path(__file__).parents[1]
    files = sorted(path for pattern in _CODE for path in package.glob(pattern))
    return b"".join(path.read_bytes() for path in files) + version("neurosim-ventral").encode()


def feature_path(folder: Path, *sources: object) -> Path:
    return folder / (hashlib.sha256(_code() + repr(sources).encode()).hexdigest()[:40] + _SUFFIX)


def stored_features(
    paths: Mapping[str, Path], count: int, compute: Callable[[list[str]], Computed]
) -> tuple[dict[str, h5py.Dataset], list[str]]:
    """Return each layer's responses to `count` stimuli, and the layers that had to be computed for that."""
    found = {name: _open(path) for name, path in paths.items()}
    if missing := [name for name, dataset in found.items() if dataset is None]:
        _store({name: paths[name] for name in missing}, count, *compute(missing))
        found |= {name: _open(paths[name]) for name in missing}
    return found, missing


def mapped(dataset: h5py.Dataset) -> FloatArray:
    """The same features for quick reading of any rows, from any thread. The HDF5 file is closed."""
    with dataset.file as file:
        return np.memmap(file.filename, dataset.dtype, "r", dataset.id.get_offset(), dataset.shape)


def _open(path: Path) -> h5py.Dataset | None:
    """(stimulus, feature), which keeps its file open. None if that is missing or damaged."""
    with suppress(OSError):
        os.utime(path)  # marks it as used
    with suppress(OSError, KeyError):
        return h5py.File(path, "r", locking=False)["features"]
    return None


def _store(
    paths: Mapping[str, Path], count: int, sizes: Mapping[str, int], chunks: Iterable[tuple[slice, Chunk]]
) -> None:
    """Files that were used longest ago make room."""
    first, size = next(iter(paths.values())), 4 * count * sum(sizes[name] for name in paths)
    remedy = f"Set {CACHE_VARIABLE} to another folder"
    try:
        first.parent.mkdir(parents=True, exist_ok=True)
        _trim(first.parent, MAX_BYTES - size)
    except OSError as error:
        raise NeurosimError(f"{first.parent}: cannot hold features ({error.strerror}). {remedy}.") from None
    require_disk(size, first, f"{remedy}, or use fewer --areas or a smaller --grid.")
    with ExitStack() as stack:
        datasets = {}
        for name, path in paths.items():
            file = stack.enter_context(new_hdf5(stack.enter_context(whole_file(path, True))))
            datasets[name] = file.create_dataset("features", (count, sizes[name]), np.float32)
        for place, chunk in chunks:
            for name, rates in chunk.items():
                datasets[name][place] = rates


def _trim(folder: Path, room: int) -> None:
    """Also remove what a killed job left unfinished."""
    files = []
    for path in folder.glob(f"*{_SUFFIX}*"):
        with suppress(FileNotFoundError):  # another thread has just finished it
            files.append((path.stat(), path))
    for status, path in sorted(files, key=lambda one: -one[0].st_mtime):
        room -= status.st_size
        if room < 0 if path.name.endswith(_SUFFIX) else status.st_mtime < time.time() - _ABANDONED_S:
            with suppress(PermissionError):  # Windows keeps files that are open
                path.unlink(missing_ok=True)
