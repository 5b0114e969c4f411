"""Arrays of one or more images, which are read one image at a time."""

import bisect
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurosim.errors import NeurosimError
from neurosim.io.images.decoder import Contents, Decoder
from neurosim.io.images.pixels import MIN_SIDE_PX, ImageHeader, Raster, SampleType

MAX_CHANNEL_COUNT = 4


class StackLayout(NamedTuple):
    """The axis that has each role. One image has no `image_axis`, and grey needs no `channel_axis`."""

    image_axis: int | None
    row_axis: int
    column_axis: int
    channel_axis: int | None = None


def infer_layout(shape: tuple[int, ...]) -> StackLayout | None:
    """Return the layout of an array in NumPy's order, or None if `shape` fits none."""
    match shape:
        case (_, _):
            return StackLayout(None, 0, 1)
        case (_, _, last):
            return StackLayout(None, 0, 1, 2) if last <= MAX_CHANNEL_COUNT else StackLayout(0, 1, 2)
        case (_, _, _, last) if last <= MAX_CHANNEL_COUNT:
            return StackLayout(0, 1, 2, 3)
        case (_, second, _, _) if second <= MAX_CHANNEL_COUNT:
            return StackLayout(0, 2, 3, 1)
    return None


@dataclass(frozen=True, slots=True)
class ImageStack:
    """`open_array` returns a value of the shape `shape` that can be indexed like an array."""

    open_array: Callable[[], Any]
    shape: tuple[int, ...]
    layout: StackLayout
    sample_type: SampleType

    @property
    def image_count(self) -> int:
        return 1 if self.layout.image_axis is None else self.shape[self.layout.image_axis]

    @property
    def header(self) -> ImageHeader:
        return ImageHeader((self.shape[self.layout.row_axis], self.shape[self.layout.column_axis]), self.sample_type)

    @property
    def has_image_size(self) -> bool:
        return min(self.header.shape) >= MIN_SIDE_PX and 0 not in self.shape

    def read_image(self, index: int) -> Raster:
        key = [slice(None)] * len(self.shape)
        if self.layout.image_axis is not None:
            key[self.layout.image_axis] = slice(index, index + 1)
        pixels = np.asarray(self.open_array()[tuple(key)])
        axes = [axis for axis in self.layout if axis is not None]
        return Raster(pixels.transpose(axes).reshape(*self.header.stored_shape, -1))


class StackDecoder(Decoder):
    """The images of `stacks`, one stack after the other."""

    def __init__(self, label: str, stacks: Sequence[ImageStack], ids: Sequence[str] | None = None) -> None:
        super().__init__(label)
        self._stacks = stacks
        self._ids = ids
        self._start_indices = [0, *itertools.accumulate(stack.image_count for stack in stacks)]

    def list_contents(self) -> Contents:
        headers = []
        for stack in self._stacks:
            headers += [stack.header] * stack.image_count
        return Contents(headers, self._ids)

    def decode_image(self, index: int) -> Raster:
        stack_index = bisect.bisect_right(self._start_indices, index) - 1
        return self._stacks[stack_index].read_image(index - self._start_indices[stack_index])


def make_array_decoder(label: str, open_array: Callable[[], NDArray[Any]]) -> StackDecoder:
    array = open_array()
    layout = infer_layout(array.shape)
    if array.dtype.kind not in "buif" or layout is None:
        raise NeurosimError(
            f"{label}: holds {array.dtype} of shape {array.shape}. Give numbers as (image, row, column[, channel]), "
            f"with 1 to {MAX_CHANNEL_COUNT} channels."
        )
    return StackDecoder(label, [ImageStack(open_array, array.shape, layout, SampleType.from_dtype(array.dtype))])


def map_npy(path: Path) -> NDArray[Any]:
    """Call this for each image, so that the memory pages of earlier images are released."""
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise NeurosimError(f"{path}: is not a whole array of numbers ({error}). Save it with numpy.save.") from None
