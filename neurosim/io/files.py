"""What every output file shares: it never replaces another unasked, and has its name only once it is whole."""

import json
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from io import BytesIO, FileIO
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io.provenance import write_provenance
from neurosim.model.arrays import Scalar
from neurosim.runtime.inputs import get_active_record

FORMAT_VERSION = 1
MAX_PACKING = 1100  # gzip reaches no more
UNFINISHED = ".unfinished"  # after the name of an output: the folder of its work so far
_OTHER_FORMAT_SUFFIXES = frozenset({
    ".csv", ".tsv", ".txt", ".xls", ".xlsx", ".mat", ".nwb", ".npy", ".npz", ".json", ".toml", ".yaml", ".xml", ".html",
    ".htm", ".md", ".pdf", ".svg", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".mp4", ".zip", ".gz", ".pkl", ".pickle",
    ".pt", ".pth", ".parquet", ".feather", ".zarr", ".rds", ".py",
})  # fmt: skip
_SUFFIX_VARIANTS = {".h5": (".h5", ".hdf5"), ".html": (".html", ".htm")}


def validate_output_format(path: str | Path, suffix: str) -> None:
    """Raise an error if `path`, which will hold the format of `suffix`, has the suffix of another format."""
    given_suffix = Path(path).suffix.lower()
    if given_suffix in {*_OTHER_FORMAT_SUFFIXES, ".h5", ".hdf5"} and given_suffix not in _SUFFIX_VARIANTS[suffix]:
        remedy = "`neurosim export` converts a result to .csv, .mat or .nwb"
        if suffix == ".html":
            remedy = "--figures DIR adds SVG, PDF or PNG files"
        raise NeurosimError(
            f"{path}: this output is {'HTML' if suffix == '.html' else 'HDF5'}, not {given_suffix}. "
            f"Name it {Path(path).with_suffix(suffix).name}; {remedy}."
        )


def claim_output(path: str | Path, overwrite: bool) -> Path:
    """Check that `path` can be written, and make its folder. Call this before the work, too."""
    path = Path(path)
    if path.exists() and not path.is_file():
        raise NeurosimError(f"{path}: is a folder or a device. Name a file, such as {path / 'out.h5'}.")
    record = get_active_record()
    if record:
        record.validate_output(path)
    if path.exists() and not overwrite:
        raise NeurosimError(f"{path}: already exists. Choose another name, or add --overwrite.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        (trial := _temporary(path)).touch(exist_ok=False)
        trial.unlink()
    except OSError as error:
        raise NeurosimError(
            f"{path}: cannot be written in {path.parent} ({error.strerror}). Choose another place."
        ) from None
    return path


def _temporary(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.part")


@contextmanager
def whole_file(path: str | Path, overwrite: bool, folder: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path, beside `path` or in `folder`, which becomes `path` if the block ends well."""
    path = claim_output(path, overwrite)
    temporary = _temporary(folder / path.name if folder else path)
    try:
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())  # or a power cut could leave the name without the contents
        record = get_active_record()
        if record:
            record.validate_output(path)  # again, since more inputs may have been read in the block
        if path.exists() and not overwrite:
            kept = temporary.rename(path.with_stem(f"{path.stem}-{secrets.token_hex(4)}"))
            raise NeurosimError(f"{path}: was made by something else during this run. This run's output is {kept}.")
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


class _Forbearing(FileIO):
    """Keeps a failure to write until later. HDF5 cannot close a file after one, and crashes when Python exits."""

    failure: OSError | None = None

    def write(self, data: Any, /) -> int:
        rest = memoryview(data)
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error.with_traceback(None)
        return len(data)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error.with_traceback(None)
            return 0


@contextmanager
def new_hdf5(path: Path) -> Iterator[h5py.File]:
    with _Forbearing(path, "x+") as raw:
        try:
            with h5py.File(raw, "w", track_order=True) as file:
                yield file
        finally:
            if raw.failure:
                raise raw.failure


@contextmanager
def create_hdf5(target: Path | BytesIO, kind: str, attributes: Mapping[str, Scalar]) -> Iterator[h5py.File]:
    with new_hdf5(target) if isinstance(target, Path) else h5py.File(target, "w", track_order=True) as file:
        versions = {name: version(name) for name in ("neurosim-ventral", "brian2", "numba", "numpy", "pillow")}
        file.attrs.update(
            {"format_version": FORMAT_VERSION, "kind": kind, "versions": json.dumps(versions), **attributes}
        )
        yield file
        record = get_active_record()
        if record and kind != "checkpoint":
            write_provenance(file, record)


def open_hdf5_for_reading(source: Path | BytesIO) -> h5py.File:
    """Open any HDF5 file, even if another process holds its lock or the file system has no locks.

    Locking is tried first, because HDF5 rejects a mode that differs from that of a handle open in this process.
    """
    try:
        return h5py.File(source, "r")
    except OSError as error:
        if "lock" not in str(error):
            raise
        return h5py.File(source, "r", locking=False)


@contextmanager
def open_hdf5(source: Path | BytesIO, checkpoint: bool = False) -> Iterator[h5py.File]:
    """Open one of our files. Anything missing from it, now or in the block, is reported as damage."""
    if isinstance(source, Path) and not source.is_file():
        if (folder := source.parent / (source.name.removesuffix(UNFINISHED) + UNFINISHED)).is_dir():
            raise NeurosimError(f"{folder}: is of a job that was stopped, or still runs. Let its command finish.")
        raise NeurosimError(f"{source}: no such file. Check the path.")
    try:
        with open_hdf5_for_reading(source) as file:
            if not {"format_version", "kind"} <= set(file.attrs):
                raise NeurosimError(f"{source}: is an HDF5 file that neurosim did not write. Give a model or a result.")
            if file.attrs["format_version"] > FORMAT_VERSION:
                raise NeurosimError(f"{source}: has the newer format {file.attrs['format_version']}. Upgrade neurosim.")
            if file.attrs["kind"] == "checkpoint" and not checkpoint:
                raise NeurosimError(f"{source}: is of a learning run that was stopped. Repeat its command.")
            yield file
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise NeurosimError(f"{source}: is damaged, or not a neurosim file ({error}). Copy or make it again.") from None


def require_plain(file: h5py.File) -> None:
    """HDF5 can name other files to read, and declare far more than it stores. Our files do neither."""
    declared = 0

    def check(name: str, link: object) -> None:
        nonlocal declared
        node = None if isinstance(link, h5py.ExternalLink | h5py.SoftLink) else file[name]
        if node is None or (isinstance(node, h5py.Dataset) and (node.external or node.is_virtual)):
            faults.append(f"{name} lies elsewhere")
        declared += getattr(node, "nbytes", 0)

    faults: list[str] = []
    file.visititems_links(check)
    if faults or declared > MAX_PACKING * file.id.get_filesize():
        raise ValueError(faults[0] if faults else f"it claims {declared:,} bytes")


def file_kind(path: str | Path) -> str | None:
    """Return which command wrote an HDF5 file, "model" for a model, or None if `path` is no HDF5 file."""
    if not (Path(path).is_file() and h5py.is_hdf5(path)):
        return None
    with open_hdf5(Path(path), checkpoint=True) as file:
        return str(file.attrs["kind"])


def write_summary(file: h5py.Group, summary: Mapping[str, Scalar]) -> None:
    file.create_group("summary", track_order=True).attrs.update(summary)


def read_attributes(node: Any) -> dict[str, Scalar]:
    return {key: value.item() if isinstance(value, np.generic) else value for key, value in node.attrs.items()}
