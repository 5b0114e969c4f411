"""The images of a TIFF file: which pages are images, thumbnails, masks or channels."""

import logging
import math
import struct
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tifffile import TiffFile, TiffPage, TiffPages, TiffPageSeries

from neurosim.errors import NeurosimError
from neurosim.io.images.decoder import Contents, Decoder, DescriptionRow
from neurosim.io.images.pixels import DecodedImage, ImageHeader, Raster
from neurosim.io.images.tiff_pages import (
    count_grey_channels,
    interpret_samples,
    is_reduced,
    read_header,
    requires_libtiff,
)
from neurosim.model.stimuli import Stimuli

# tifffile logs damage and continues. The checks below report it as one error instead.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_MAX_COMPOSITE_CHANNELS = 4
_PREVIEW_SERIES = ("thumbnail", "label", "macro", "overview")
_TIME_UNITS_MS = {"microsecond": 0.001, "millisecond": 1, "second": 1000, "minute": 60_000, "hour": 3_600_000}


@dataclass
class _Stack:
    """One page, or a series of pages that metadata describes. `sizes` has the axes that run across pages."""

    name: str
    page: TiffPage
    series: TiffPageSeries | None = None
    sizes: list[tuple[str, int]] = field(default_factory=list)
    mask: TiffPage | None = None

    @property
    def page_indices(self) -> NDArray[np.intp]:
        """(image, channel)"""
        shape = [size for _, size in self.sizes]
        indices = np.arange(math.prod(shape)).reshape(shape)
        axes = [axis for axis, _ in self.sizes]
        if "C" not in axes:
            return indices.reshape(-1, 1)
        return np.moveaxis(indices, axes.index("C"), -1).reshape(-1, shape[axes.index("C")])

    @property
    def channel_count(self) -> int:
        return max(dict(self.sizes).get("C", 1), count_grey_channels(self.page))


@dataclass(frozen=True, slots=True)
class _Location:
    """One image: its pages in the stack, its slice of a volume, and its samples of a greyscale page."""

    stack: _Stack
    page_indices: list[int]
    depth_index: int
    sample_indices: list[int]


class TiffDecoder(Decoder):
    """`selector` chooses among channels: C0, C1 and so on, RGB, or ALL for one image per channel."""

    def __init__(self, label: str, file: IO[bytes], selector: str | None) -> None:
        super().__init__(label)
        self._file = file
        self._selector = selector
        # Each file of a multi-file OME set gives its own pages only.
        self._tiff = TiffFile(file, name="image.tif", _multifile=False)
        self.resources.callback(self._tiff.close)
        self._ignored_rows: list[DescriptionRow] = []
        self._check_page_chain()
        self._stacks = self._list_series() if self._has_stack_metadata() else self._list_pages()

    def list_contents(self) -> Contents:
        self._check_completeness()
        if self._selector and all(stack.channel_count == 1 for stack in self._stacks):
            raise NeurosimError(f"{self.label}: has no channels to select. Omit :{self._selector}.")
        headers = {id(stack): self._read_stack_header(stack) for stack in self._stacks}
        return Contents([headers[id(location.stack)] for location in self._locations])

    def decode_image(self, index: int) -> DecodedImage:
        location = self._locations[index]
        stack = location.stack
        if requires_libtiff(stack.page):
            self._file.seek(0)
            image = Image.open(self._file, formats=["TIFF"])
            image.seek(stack.page.index + location.page_indices[0])
            return image.convert("RGB")
        rasters = [
            interpret_samples(self._read_samples(location, page_index), stack.page, location.sample_indices)
            for page_index in location.page_indices
        ]
        raster = rasters[0]
        if len(rasters) > 1:
            raster = Raster(np.dstack([channel.colour_samples for channel in rasters]))
        if stack.mask is not None and raster.alpha_samples is None:
            dtype = raster.pixels.dtype
            opaque = np.iinfo(dtype).max if dtype.kind in "iu" else 1
            alpha = np.where(stack.mask.asarray(), opaque, 0).astype(dtype)
            raster = raster._replace(pixels=np.dstack([raster.pixels, alpha]))
        return raster

    def describe_parts(self) -> list[DescriptionRow]:
        rows = []
        for stack in self._stacks:
            details = [f"{axis} = {size}" for axis, size in stack.sizes if size > 1]
            details.append(_describe_page(stack.page))
            is_ambiguous = stack.channel_count > 1 and not self._selector and not self._infer_selector(stack)
            rows.append((stack.name, "candidate" if is_ambiguous else "image", ", ".join(details)))
        return rows + self._ignored_rows

    def _check_page_chain(self) -> None:
        pages = self._tiff.pages
        layout = self._tiff.tiff
        if not len(pages) or pages.next_page_offset is None:
            raise ValueError("it has no pages")
        self._file.seek(pages.next_page_offset)
        (next_offset,) = struct.unpack(layout.offsetformat, self._file.read(layout.offsetsize))
        if next_offset >= self._tiff.filehandle.size:
            raise ValueError(f"page {len(pages)} is missing")

    def _check_completeness(self) -> None:
        file_size = self._tiff.filehandle.size
        page_count = 0
        for stack in self._stacks:
            page_count += stack.page_indices.size * stack.page.shaped[0]
            end_offsets = list(map(sum, zip(stack.page.dataoffsets, stack.page.databytecounts, strict=False)))
            if stack.series is not None and stack.series.dataoffset is not None:
                end_offsets = [stack.series.dataoffset + stack.series.nbytes]
            if max(end_offsets, default=0) > file_size:
                raise ValueError(f"the pixels of {stack.name} are incomplete")
            if stack.series is not None and stack.series.kind != "ome" and None in stack.series.pages:
                raise ValueError(f"{stack.name} lacks pages")
        # An editor that saves one slice keeps the description. It writes the page directory behind the pixels.
        first_page = self._tiff.pages.first
        stated_count = (self._tiff.imagej_metadata or {}).get("images", 1)
        is_followed_by_data = file_size > max(first_page.dataoffsets) + 1.1 * first_page.nbytes
        if page_count < stated_count and first_page.is_contiguous and is_followed_by_data:
            raise ValueError(f"its ImageJ description lists {stated_count} images")

    def _has_stack_metadata(self) -> bool:
        if self._tiff.is_imagej and not self._tiff.is_ome and (self._tiff.imagej_metadata or {}).get("images", 1) == 1:
            return False
        return not all(
            series.kind in ("generic", "uniform") or (series.kind == "shaped" and series.size == series.keyframe.size)
            for series in self._tiff.series
        )

    def _list_pages(self, start_index: int = 0) -> list[_Stack]:
        """tifffile's generic series would reorder pages by shape, and take any half-size page for a pyramid level."""
        pages: list[tuple[str, TiffPage]] = []
        for index in range(start_index, len(self._tiff.pages)):
            page = self._tiff.pages.get(index, aspage=True).aspage()
            pages.append((f"page {index}", page))
            if page.subifds:
                subpages = enumerate(TiffPages(page))
                pages += [(f"page {index}.{subindex}", subpage.aspage()) for subindex, subpage in subpages]
        has_full_resolution = start_index > 0 or not all(is_reduced(page) for _, page in pages)
        stacks: list[_Stack] = []
        for name, page in pages:
            if is_reduced(page) and has_full_resolution:
                self._ignored_rows.append((name, "thumbnail", _describe_page(page)))
            elif page.is_mask and stacks:
                if page.shape != (stacks[-1].page.imagelength, stacks[-1].page.imagewidth):
                    raise NeurosimError(f"{self.label}: the mask on {name} differs in shape from its image. Remove it.")
                stacks[-1].mask = page
                self._ignored_rows.append((name, "alpha", _describe_page(page)))
            else:
                stacks.append(_Stack(name, page))
        return stacks

    def _list_series(self) -> list[_Stack]:
        all_series = self._tiff.series
        stacks: list[_Stack] = []
        for index, series in enumerate(all_series):
            name = f"series {index}"
            page = series.keyframe
            is_preview = is_reduced(page) or (series.kind != "shaped" and series.name.lower() in _PREVIEW_SERIES)
            if is_preview and len(all_series) > 1:
                self._ignored_rows.append((name, "thumbnail", _describe_page(page)))
                continue
            sizes = list(zip(series.axes, series.shape, strict=True))
            while math.prod(size for _, size in sizes) * page.size > series.size:
                sizes.pop()
            stacks.append(_Stack(name, page, series, sizes))
            for level_index, level in enumerate(series.levels[1:], 1):
                self._ignored_rows.append((f"{name}, level {level_index}", "thumbnail", _describe_page(level.keyframe)))
        if all_series[0].kind in ("imagej", "ome"):  # another program may have appended pages that these do not list
            levels = [level for series in all_series for level in series.levels if not level.keyframe.is_subifd]
            stacks += self._list_pages(sum(map(_count_page_directories, levels)))
        return stacks

    @cached_property
    def _locations(self) -> list[_Location]:
        locations = []
        for stack in self._stacks:
            channel_groups = self._select_channels(stack)
            for channel_pages in stack.page_indices:
                for depth_index in range(stack.page.imagedepth):
                    for channels in channel_groups:
                        if len(channel_pages) > 1:
                            location = _Location(stack, channel_pages[channels].tolist(), depth_index, [0])
                        else:
                            location = _Location(stack, channel_pages.tolist(), depth_index, channels)
                        if _is_in_file(location):
                            locations.append(location)
        return locations

    def _select_channels(self, stack: _Stack) -> list[list[int]]:
        """Return the channels of each image that one position in the stack gives."""
        count = stack.channel_count
        if count == 1:
            return [[0]]
        choices = {f"C{index}": [[index]] for index in range(count)}
        choices["ALL"] = [[index] for index in range(count)]
        can_be_rgb = count == 3 and stack.page.samplesperpixel in (1, count_grey_channels(stack.page))
        if can_be_rgb:
            choices["RGB"] = [[0, 1, 2]]
        selector = (self._selector or self._infer_selector(stack)).upper()
        if selector not in choices:
            as_colour = ", :RGB for colour" if can_be_rgb else ""
            raise NeurosimError(
                f"{self.label}: {stack.name} has {count} channels of unknown meaning. Append :C0 to :C{count - 1} to "
                f"the file name for one channel{as_colour}, or :ALL for an image of each."
            )
        return choices[selector]

    def _infer_selector(self, stack: _Stack) -> str:
        """Return the selector that the metadata implies, or an empty string."""
        if stack.series is None:
            return ""
        if [str(name).lower() for name in stack.series.coords.get("C", ())] == ["red", "green", "blue"]:
            return "RGB"
        if stack.series.kind != "imagej":
            return ""
        metadata = self._tiff.imagej_metadata or {}
        brightest_colours = [np.asarray(table)[..., -1] > 0 for table in metadata.get("LUTs", ())]
        # Unless it is told the axes, tifffile labels the only axis of a plain stack as channels.
        if len(stack.page_indices) == 1 and stack.channel_count > _MAX_COMPOSITE_CHANNELS and not brightest_colours:
            return "ALL"
        has_rgb_tables = not brightest_colours or np.array_equal(brightest_colours, np.eye(3))  # ImageJ's default
        return "RGB" if metadata.get("mode") == "composite" and stack.channel_count == 3 and has_rgb_tables else ""

    def _read_stack_header(self, stack: _Stack) -> ImageHeader:
        header = read_header(stack.page, self.label)
        if stack.series is None or dict(stack.sizes).get("T", 1) == 1:
            return header
        unit_ms = _TIME_UNITS_MS.get(stack.series.coord_units.get("T", ""), 0)
        return replace(header, frame_ms=stack.series.coord_scales.get("T", 0) * unit_ms or Stimuli.frame_ms)

    def _read_samples(self, location: _Location, page_index: int) -> NDArray[Any]:
        """Return (row, column, sample), having read only that page."""
        page = location.stack.page
        series = location.stack.series
        if series is not None and series.dataoffset is not None:  # contiguous, perhaps with only one page directory
            self._tiff.filehandle.seek(series.dataoffset + page_index * page.nbytes)
            samples = self._tiff.filehandle.read_array(self._tiff.byteorder + series.dtype.char, page.size)
        else:
            frame = page if series is None else series[page_index]
            assert frame is not None
            samples = frame.asarray(maxworkers=1)
        planes = samples.reshape(page.shaped)[:, location.depth_index]  # (planar sample, row, column, packed sample)
        return np.moveaxis(planes, 0, 2).reshape(page.imagelength, page.imagewidth, -1)


def _count_page_directories(series: TiffPageSeries) -> int:
    if series.kind == "ome":
        return sum(page is not None for page in series.pages)
    return 1 if series.is_truncated else len(series)


def _is_in_file(location: _Location) -> bool:
    series = location.stack.series
    return series is None or series.kind != "ome" or all(series[index] is not None for index in location.page_indices)


def _describe_page(page: TiffPage) -> str:
    photometric = getattr(page.photometric, "name", page.photometric)
    return (
        f"{page.imagelength} x {page.imagewidth} pixels, {page.samplesperpixel} x {page.bitspersample} bits, "
        f"{page.dtype}, {photometric}"
    )
