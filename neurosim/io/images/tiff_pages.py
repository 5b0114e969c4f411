"""The tags of one TIFF page: what its samples mean, and how it is displayed."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPage

from neurosim.errors import NeurosimError
from neurosim.io.images.pixels import FIXED_8_BIT, ImageHeader, Orientation, Raster, SampleType

_COLOUR_SAMPLE_COUNTS: dict[int, int] = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.MASK: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.CIELAB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_ALPHA_KINDS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_ASPECT_TOLERANCE = 0.01  # resolutions are rounded


def is_reduced(page: TiffPage) -> bool:
    """Return whether NewSubfileType, or the older SubfileType, marks a thumbnail or pyramid level."""
    return page.is_reduced or page.tags.valueof("SubfileType") == 2


def requires_libtiff(page: TiffPage) -> bool:
    """tifffile converts YCbCr only within JPEG, and does not convert L*a*b*."""
    is_plain_jpeg = page.compression == COMPRESSION.JPEG and page.shaped[0] == 1
    return page.photometric == PHOTOMETRIC.CIELAB or (page.photometric == PHOTOMETRIC.YCBCR and not is_plain_jpeg)


def count_grey_channels(page: TiffPage) -> int:
    """Return the number of samples per pixel of a greyscale page that are not alpha, or 1 for colour."""
    if page.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE):
        return 1
    return page.samplesperpixel - sum(kind in _ALPHA_KINDS for kind in page.extrasamples)


def read_header(page: TiffPage, label: str) -> ImageHeader:
    is_cmyk = page.tags.valueof("InkSet", 1) == 1 and page.dtype is not None and page.dtype.kind == "u"
    if (
        page.samplesperpixel < _COLOUR_SAMPLE_COUNTS.get(page.photometric, np.inf)
        or (page.photometric == PHOTOMETRIC.SEPARATED and not is_cmyk)
        or page.dtype is None
        or page.dtype.kind not in "buif"
    ):
        photometric = getattr(page.photometric, "name", page.photometric)
        raise NeurosimError(
            f"{label}: has the unsupported PhotometricInterpretation {photometric} with {page.samplesperpixel} "
            f"{page.dtype} samples per pixel. Convert it to greyscale or RGB."
        )
    shape = page.imagelength, page.imagewidth
    orientation = Orientation.from_exif(page.tags.valueof("Orientation"))
    pixel_aspect = _read_pixel_aspect(page)
    if not requires_libtiff(page):
        return ImageHeader(shape, _read_sample_type(page, page.dtype), orientation, pixel_aspect)
    # Pillow returns these pages upright.
    if orientation.transpose:
        return ImageHeader(shape[::-1], FIXED_8_BIT, pixel_aspect=1 / pixel_aspect)
    return ImageHeader(shape, FIXED_8_BIT, pixel_aspect=pixel_aspect)


def _read_pixel_aspect(page: TiffPage) -> float:
    x_resolution = page.tags.valueof("XResolution", (0, 0))
    y_resolution = page.tags.valueof("YResolution", (0, 0))
    if np.shape(x_resolution) != (2,) or np.shape(y_resolution) != (2,) or 0 in (*x_resolution, *y_resolution):
        return 1.0
    aspect = y_resolution[0] * x_resolution[1] / (y_resolution[1] * x_resolution[0])
    return 1.0 if abs(aspect - 1) < _ASPECT_TOLERANCE else aspect


def _read_sample_type(page: TiffPage, dtype: np.dtype[Any]) -> SampleType:
    if page.photometric == PHOTOMETRIC.PALETTE:
        return SampleType("uint8")
    if dtype.kind not in "iu":
        return SampleType.from_dtype(dtype)
    storage_bits = 8 * dtype.itemsize
    is_packed = isinstance(page.bitspersample, int) and page.bitspersample < storage_bits
    if dtype.kind == "u" and (is_packed or page.photometric == PHOTOMETRIC.SEPARATED):
        return SampleType(dtype.name, 2**page.bitspersample - 1, is_fixed=True)
    # Some programs write the brightest pixel to MaxSampleValue, so only the maximum of a bit depth is a white level.
    stated_levels = [int(np.max(page.tags.valueof(name, 0))) for name in ("MaxSampleValue", "SMaxSampleValue")]
    significant_bits = re.search(r'SignificantBits="(\d\d?)"', page.parent.pages.first.description)  # OME-XML
    if significant_bits:
        stated_levels.append(2 ** int(significant_bits[1]) - 1)
    for level in stated_levels:
        if level in (2**bits - 1 for bits in range(8, storage_bits)):
            return SampleType(dtype.name, level)
    return SampleType(dtype.name)


def interpret_samples(samples: NDArray[Any], page: TiffPage, grey_channels: list[int]) -> Raster:
    """Convert (row, column, sample) to grey or RGB, with any alpha. `grey_channels` selects among greyscale samples."""
    colour_count = _COLOUR_SAMPLE_COUNTS[page.photometric]
    colours = samples[..., grey_channels] if count_grey_channels(page) > 1 else samples[..., :colour_count]
    if page.photometric == PHOTOMETRIC.PALETTE:
        assert page.colormap is not None
        # The standard has 16 bits for each entry, but old programs wrote 8.
        palette = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
        colours = palette.T.astype(np.uint8)[colours[..., 0].astype(np.intp)]
    elif page.photometric == PHOTOMETRIC.SEPARATED:
        full_ink = 2**page.bitspersample - 1
        reflectance = 1 - colours / full_ink
        colours = np.rint(full_ink * reflectance[..., :3] * reflectance[..., 3:]).astype(samples.dtype)
    white_is_zero = page.photometric == PHOTOMETRIC.MINISWHITE
    extra_kinds = page.extrasamples
    if page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4 and not extra_kinds:
        extra_kinds = (EXTRASAMPLE.UNASSALPHA,)  # written before the ExtraSamples tag existed
    for index, kind in enumerate(extra_kinds, page.samplesperpixel - len(extra_kinds)):
        if kind in _ALPHA_KINDS:
            return Raster(np.dstack([colours, samples[..., index]]), white_is_zero, kind == EXTRASAMPLE.ASSOCALPHA)
    return Raster(colours, white_is_zero)
