"""Images in HDF5 and .npz files, which are never loaded whole."""

import math
import shutil
import struct
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from neurosim.io.images.pixels import MIN_SIDE_PX, SampleType
from neurosim.io.images.selection import StoredVariable, VariableDecoder
from neurosim.io.images.stacks import MAX_CHANNEL_COUNT, ImageStack, StackLayout, infer_layout
from neurosim.io.resources import require_disk
from neurosim.io.variables import Variable, open_variables, read_npy_header

ARRAY_FILE_SUFFIXES = frozenset({".h5", ".hdf", ".hdf5", ".nc", ".npz"})
_MAX_BLOCK_BYTES = 2**28
_ROW_LABELS = {"y", "row", "rows", "height"}
_COLUMN_LABELS = {"x", "column", "columns", "col", "width"}
_CHANNEL_LABELS = {"c", "channel", "channels", "rgb", "color", "colour", "band"}
_ZIP_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field


def open_array_file_decoder(path: Path, selector: str | None) -> VariableDecoder:
    with ExitStack() as resources:
        variable_file = resources.enter_context(open_variables(path))
        decoder_resources = ExitStack()
        text_lengths = {variable.shape[0] for variable in variable_file if variable.is_text and variable.is_vector}
        variables = [_wrap_variable(path, variable, text_lengths, decoder_resources) for variable in variable_file]
        decoder = VariableDecoder(str(path), variables, selector)
        decoder.resources.push(decoder_resources)
        decoder.resources.push(resources.pop_all())
        return decoder


def _wrap_variable(path: Path, variable: Variable, text_lengths: set[int], resources: ExitStack) -> StoredVariable:
    shape = variable.full_shape
    layout = _read_labelled_layout(variable) if variable.is_numeric else None
    defect = ""
    if variable.is_numeric and layout is None:
        layouts = _list_possible_layouts(shape, text_lengths)
        layout = layouts[0]
        if len(layouts) > 1:
            defect = (
                f"the images of {variable.name} ({variable.description}) could run along its first or its last axis. "
                "Save it as (image, row, column, 1), or with a text vector of ids beside it."
            )
    stacks = []
    if layout is not None:
        is_packed = variable.dataset is not None and bool({"scale_factor", "add_offset"} & set(variable.dataset.attrs))
        open_array: Callable[[], Any]
        if variable.dataset is not None and not is_packed:
            open_array = partial(_BlockReader, variable.dataset, layout.image_axis)
            open_array = open_array if layout.image_axis is None else cache(open_array)
        elif path.suffix.lower() == ".npz" and layout.image_axis is not None:
            open_array = _NpzMember(path, f"{variable.name}.npy", resources).map_array
        else:
            open_array = variable.read if layout.image_axis is None else cache(variable.read)
        sample_type = SampleType("float64") if is_packed else SampleType.from_dtype(variable.dtype)
        stacks.append(ImageStack(open_array, shape, layout, sample_type))
    return StoredVariable(
        variable.name,
        variable.description,
        [stack for stack in stacks if stack.has_image_size],
        defect,
        vector_length=math.prod(shape) if variable.is_vector else 0,
        is_text=variable.is_text,
        read_vector=variable.read,
    )


def _list_possible_layouts(shape: tuple[int, ...], text_lengths: set[int]) -> list[StackLayout | None]:
    """Images run along the first axis, unless the first two axes are those of square images."""
    first_axis_layout = infer_layout(shape)
    if len(shape) == 4 and shape[2] <= MAX_CHANNEL_COUNT < shape[1]:
        return [StackLayout(3, 0, 1, 2)]
    if len(shape) != 3 or shape[0] != shape[1] or shape[2] == shape[1] or shape[2] <= MAX_CHANNEL_COUNT:
        return [first_axis_layout]
    last_axis_layout = StackLayout(2, 0, 1)
    if shape[2] < MIN_SIDE_PX or shape[2] in text_lengths:
        return [last_axis_layout]
    return [first_axis_layout] if shape[0] in text_lengths else [first_axis_layout, last_axis_layout]


def _read_labelled_layout(variable: Variable) -> StackLayout | None:
    """Return the layout that the dimension labels of HDF5 or netCDF give, if they name rows and columns."""
    axes: dict[str, int] = {}
    for axis, label in enumerate(label.lower() for label in variable.axis_labels):
        if label in _ROW_LABELS:
            axes["row"] = axis
        elif label in _COLUMN_LABELS:
            axes["column"] = axis
        elif label in _CHANNEL_LABELS and variable.full_shape[axis] <= MAX_CHANNEL_COUNT:
            axes["channel"] = axis
        else:
            axes["image"] = axis
    if len(axes) != len(variable.full_shape) or not {"row", "column"} <= set(axes):
        return None
    return StackLayout(axes.get("image"), axes["row"], axes["column"], axes.get("channel"))


class _BlockReader:
    """Index an HDF5 dataset by image. Images that share chunks are decompressed together, and kept until the next."""

    def __init__(self, dataset: Any, image_axis: int | None) -> None:
        self._dataset = dataset
        self._axis = image_axis
        self._block_length = 1
        if image_axis is not None and dataset.chunks:
            image_bytes = dataset.nbytes // dataset.shape[image_axis]
            self._block_length = max(min(dataset.chunks[image_axis], _MAX_BLOCK_BYTES // (2 * image_bytes)), 1)
        self._blocks: dict[int, NDArray[Any]] = {}

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray[Any]:
        if self._axis is None or self._block_length == 1:
            return self._dataset[key]
        block_index, offset = divmod(key[self._axis].start, self._block_length)
        if block_index not in self._blocks:
            if len(self._blocks) > 1:  # two are kept, because threads request images slightly out of order
                del self._blocks[next(iter(self._blocks))]
            start = block_index * self._block_length
            self._blocks[block_index] = self._dataset[(*key[: self._axis], slice(start, start + self._block_length))]
        return self._blocks[block_index].take([offset], self._axis)


class _NpzMember:
    """Map one array of an .npz file into memory. A compressed one is first unpacked to a temporary file."""

    def __init__(self, path: Path, member_name: str, resources: ExitStack) -> None:
        self._path = path
        self._member_name = member_name
        self._resources = resources
        self._create_map: Callable[[], NDArray[Any]] | None = None

    def map_array(self) -> NDArray[Any]:
        """Each call makes a new map, so that the memory pages of earlier images are released."""
        if self._create_map is None:
            file = self._open_uncompressed()
            shape, is_fortran_order, dtype = read_npy_header(file)
            offset = file.tell()
            self._create_map = lambda: np.memmap(file, dtype, "r", offset, shape, "F" if is_fortran_order else "C")
        return self._create_map()

    def _open_uncompressed(self) -> IO[bytes]:
        """Return a file whose position is the start of the member's bytes."""
        with zipfile.ZipFile(self._path) as archive:
            member = archive.getinfo(self._member_name)
            if member.compress_type != zipfile.ZIP_STORED:
                remedy = "Set TMPDIR, or save it with numpy.savez."
                require_disk(member.file_size, Path(gettempdir(), f"unpacked {self._path.name}"), remedy)
                unpacked = self._resources.enter_context(TemporaryFile())  # noqa: SIM115
                with archive.open(member) as source:
                    shutil.copyfileobj(source, unpacked)
                unpacked.seek(0)
                return unpacked
        file = self._resources.enter_context(self._path.open("rb"))
        file.seek(member.header_offset)
        file.seek(sum(_ZIP_LOCAL_HEADER.unpack(file.read(_ZIP_LOCAL_HEADER.size))), 1)
        return file
