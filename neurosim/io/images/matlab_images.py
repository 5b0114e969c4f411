"""Images in a MATLAB file: a cell array, a field of a struct array, or one array of all images."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.io.images.pixels import MIN_SIDE_PX, SampleType
from neurosim.io.images.selection import StoredVariable, VariableDecoder
from neurosim.io.images.stacks import MAX_CHANNEL_COUNT, ImageStack, StackLayout, infer_layout
from neurosim.io.matlab import UnreadableValue, read_matlab

_COLORMAP_NAMES = ("map", "cmap", "colormap")


def open_matlab_decoder(path: Path, selector: str | None) -> VariableDecoder:
    values = _apply_colormaps(read_matlab(path))
    vectors = {name: _to_vector(value) for name, value in values.items()}
    text_lengths = {len(vector) for vector in vectors.values() if vector.dtype.kind == "U"}
    variables = []
    for name, value in values.items():
        vector = vectors[name]
        is_text = vector.dtype.kind == "U"
        variable = StoredVariable(
            name, _describe_value(value), vector_length=len(vector), is_text=is_text, read_vector=vector.copy
        )
        if _is_cell(value):
            variable = _add_cell_images(variable, value)
        elif _is_numeric(value):
            stack = _make_stack(value, _infer_array_layout(value, text_lengths))
            variable = replace(variable, stacks=[stack] if stack else [])
        variables.append(variable)
    return VariableDecoder(str(path), variables, selector)


def _apply_colormaps(values: dict[str, Any]) -> dict[str, Any]:
    """Convert to RGB each indexed image that has a colormap beside it, as `[X, map] = imread(...)` gives."""
    converted = dict(values)
    for map_name, colormap in values.items():
        parent, _, base_name = map_name.rpartition("/")
        if base_name.lower() not in _COLORMAP_NAMES or not _is_numeric(colormap) or colormap.shape[1:] != (3,):
            continue
        for name, image in values.items():
            is_image = _is_numeric(image) and image.ndim == 2 and min(image.shape) >= MIN_SIDE_PX
            if is_image and name.rpartition("/")[0] == parent:
                indices = image - 1 if image.dtype.kind == "f" else image  # doubles count from 1, integers from 0
                if np.isin(indices, np.arange(len(colormap))).all():
                    converted[name] = colormap[indices.astype(int)]
    return converted


def _is_cell(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object


def _is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "buif"


def _describe_value(value: Any) -> str:
    if isinstance(value, UnreadableValue):
        return value.description
    kind = {"O": "cell or struct array", "U": "text"}.get(value.dtype.kind, value.dtype.name)
    return f"{' x '.join(map(str, value.shape))} {kind}".strip()


def _flatten_cell(cell: NDArray[np.object_]) -> Iterator[Any]:
    """Yield the entries in MATLAB's linear order, with those of nested cell arrays."""
    for entry in cell.ravel("F"):
        yield from _flatten_cell(entry) if _is_cell(entry) else [entry]


def _to_vector(value: Any) -> NDArray[Any]:
    """Return text, a numeric vector, or a cell array of scalars in linear order. Any other value gives no entries."""
    if _is_cell(value):
        entries = list(_flatten_cell(value))
        if all(isinstance(entry, np.ndarray) and entry.size == 1 for entry in entries):
            return np.array([entry.item() for entry in entries])
    elif isinstance(value, np.ndarray) and (value.dtype.kind == "U" or value.size in value.shape):
        return value.ravel("F")
    return np.empty(0)


def _add_cell_images(variable: StoredVariable, cell: NDArray[np.object_]) -> StoredVariable:
    stacks = []
    defect = ""
    for linear_index, entry in enumerate(_flatten_cell(cell), 1):
        is_one_image = _is_numeric(entry) and entry.shape[2:] in [(), (3,), (4,)]
        stack = _make_stack(entry, infer_layout(entry.shape)) if is_one_image else None
        if stack:
            stacks.append(stack)
        elif not defect:
            defect = f"entry {linear_index} of {variable.name} is {_describe_value(entry)}, not an image. Remove it."
    return replace(variable, stacks=stacks, defect=defect)


def _make_stack(array: NDArray[Any], layout: StackLayout | None) -> ImageStack | None:
    if layout is None:
        return None
    sample_type = SampleType.from_dtype(array.dtype)._replace(is_matlab_float=array.dtype.kind == "f")
    stack = ImageStack(array.view, array.shape, layout, sample_type)
    return stack if stack.has_image_size else None


def _infer_array_layout(array: NDArray[Any], text_lengths: set[int]) -> StackLayout | None:
    """Images run along the last axis, as in MATLAB, unless the shape or the number of ids implies the first."""
    shape = array.shape
    if array.ndim == 4 and shape[2] <= MAX_CHANNEL_COUNT:
        return StackLayout(3, 0, 1, 2)
    if array.ndim != 3:
        return infer_layout(shape)
    if shape[2] == 3 and array.dtype.kind != "b" and 3 not in text_lengths:
        return StackLayout(None, 0, 1, 2)
    if min(shape) < MIN_SIDE_PX:
        is_first_axis = shape[0] < MIN_SIDE_PX
    elif (shape[0] in text_lengths) != (shape[2] in text_lengths):
        is_first_axis = shape[0] in text_lengths
    else:
        is_first_axis = shape[1] == shape[2] != shape[0]
    return StackLayout(0, 1, 2) if is_first_axis else StackLayout(2, 0, 1)
