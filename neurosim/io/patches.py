"""Dictionaries from the MATLAB HMAX code."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io.matlab import read_matlab
from neurosim.model.weights import Prototypes

ORIENTATIONS = 4


def read_patches(path: Path, variable: str) -> tuple[Prototypes, ...]:
    """Read a cell array of one matrix for each size n: (4 n^2, patch), with (y, x, o) in row y + n x + n^2 o."""
    contents = read_matlab(path)
    if variable not in contents:
        raise NeurosimError(
            f"{path}: has no variable `{variable}`, only {', '.join(contents) or 'a header'}. Name one with --variable."
        )
    cells = contents[variable]
    is_cell_array = isinstance(cells, np.ndarray) and cells.dtype == object
    cells = cells.ravel("F") if is_cell_array else [cells]
    groups = tuple(_prototypes(cell, f"{path}: {variable}{{{number}}}") for number, cell in enumerate(cells, 1))
    if not groups:
        raise NeurosimError(f"{path}: `{variable}` is empty. Give a cell array with one matrix for each patch size.")
    sizes, found = np.asarray(contents.get("patchSizes", [])), [[g.window, g.window, ORIENTATIONS] for g in groups]
    if sizes.size == 4 * len(groups) and (stated := sizes.reshape(4, -1)[:3].T.tolist()) != found:
        raise NeurosimError(
            f"{path}: patchSizes gives {stated}, but only square patches of 4 orientations fit serre2005: {found}."
        )
    return groups


def _prototypes(cell: Any, where: str) -> Prototypes:
    matrix = np.asarray(cell)
    if matrix.ndim == 2 and len(matrix) == 1:  # one patch, saved as a row vector
        matrix = matrix.T
    side = math.isqrt(len(matrix) // ORIENTATIONS) if matrix.ndim in (1, 2) and matrix.size else 0
    if matrix.dtype.kind not in "fiu" or not side or len(matrix) != ORIENTATIONS * side**2:
        raise NeurosimError(
            f"{where} is {matrix.dtype} of shape {matrix.shape}. Give 4 n^2 rows of numbers, "
            "and a column for each patch."
        )
    patches = matrix.reshape(ORIENTATIONS, side, side, -1).transpose(3, 0, 2, 1)
    return Prototypes(side, np.ascontiguousarray(patches.reshape(len(patches), -1), np.float32))
