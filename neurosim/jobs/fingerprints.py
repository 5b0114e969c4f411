"""Digests that change whenever the code or the contents of a job's inputs do."""

import hashlib
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path

import numpy as np

from neurosim.io.images.listing import PICTURE_SUFFIXES
from neurosim.io.images.source import ImageSource
from neurosim.io.images.stores import get_suffix, walk
from neurosim.io.tables.reading import TABLE_SUFFIXES
from neurosim.io.variables import split_part
from neurosim.runtime.inputs import get_digest

PROTOCOL_DATA_SUFFIXES = {*PICTURE_SUFFIXES, *TABLE_SUFFIXES, ".mat", ".npz", ".zip"}  # of a protocol's --data


@cache
def compute_code_fingerprint() -> str:
    package = Path(__file__).parents[1]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(package.rglob("*.py")))).hexdigest()


def compute_fingerprint(
    source: object, excluded_names: Collection[str] = (), suffixes: Collection[str] = PICTURE_SUFFIXES
) -> str:
    """Return a digest of a file, an array, the files of a directory that have `suffixes`, or a list of those."""
    digest = hashlib.sha256()
    for block in _generate_blocks(source, excluded_names, suffixes):
        digest.update(block)
    return digest.hexdigest()


def _generate_blocks(source: object, excluded_names: Collection[str], suffixes: Collection[str]) -> Iterator[bytes]:
    if isinstance(source, ImageSource):
        yield repr(source.pixel_max).encode()
        yield from _generate_blocks(source.images, excluded_names, suffixes)
    elif isinstance(source, str | Path):
        path, selector = split_part(source, required=False)
        if path.is_dir():
            names = [name for name in walk(path) if name not in excluded_names and get_suffix(name) in suffixes]
            yield get_digest(path, names).encode()
        elif str(source) not in excluded_names:
            yield f"{get_digest(path)} {selector!a}".encode()
    elif hasattr(source, "__array__"):
        array = np.atleast_1d(np.asarray(source))
        yield f"{array.dtype} {array.shape}".encode()
        yield from (repr(row).encode() if array.dtype == object else row.tobytes() for row in array)
    elif isinstance(source, Collection):
        for member in source:
            yield from _generate_blocks(member, excluded_names, suffixes)
