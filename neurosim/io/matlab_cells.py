"""MATLAB cell arrays as rectangular arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class CellLayout:
    """The rectangular array that holds a cell array: the cell's own axes, followed by those of its entries."""

    cell_shape: tuple[int, ...]
    entry_shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cell_shape + self.entry_shape


def measure_cell(cell: NDArray[np.object_]) -> CellLayout | None:
    """Return the layout of `cell`, or None if an entry is not an array of numbers or text."""
    shapes = set()
    dtypes = set()
    for entry in cell.flat:
        if not isinstance(entry, np.ndarray):
            return None
        layout = measure_cell(entry) if entry.dtype == object else entry
        if layout is None:
            return None
        if entry.size:
            shapes.add(layout.shape)
            dtypes.add(layout.dtype)
    if all(len(drop_unit_axes(shape)) <= 1 for shape in shapes):  # row and column vectors are equivalent
        shapes = {drop_unit_axes(shape) for shape in shapes}
    axis_count = max(map(len, shapes), default=0)
    padded_shapes = [shape + (1,) * (axis_count - len(shape)) for shape in shapes]
    entry_shape = tuple(map(max, zip(*padded_shapes, strict=True)))
    is_text = any(dtype.kind in "UO" for dtype in dtypes)
    return CellLayout(drop_unit_axes(cell.shape), entry_shape, np.dtype(object if is_text else float))


def stack_cell(cell: NDArray[np.object_]) -> NDArray[Any]:
    """Return the entries of `cell` as one array. Short entries are padded with NaN, or with "" if any entry is text."""
    layout = measure_cell(cell)
    assert layout is not None
    fill_value = "" if layout.dtype == object else np.nan
    stacked = np.full((cell.size, *layout.entry_shape), fill_value, layout.dtype)
    axis_count = len(layout.entry_shape)
    for index, entry in enumerate(cell.flat):
        values = stack_cell(entry) if entry.dtype == object else entry
        if not values.size:
            continue
        shape = drop_unit_axes(values.shape) if axis_count <= 1 else values.shape
        shape += (1,) * (axis_count - len(shape))
        region: tuple[slice, ...] = (slice(index, index + 1), *(slice(length) for length in shape))
        stacked[region] = values.reshape(shape) if shape else values.item()
    return stacked.reshape(layout.shape)


def drop_unit_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return `shape` without its axes of length 1."""
    return tuple(length for length in shape if length != 1)
