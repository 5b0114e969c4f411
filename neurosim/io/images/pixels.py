"""What an image file stores, and its conversion to upright levels from 0 to 1."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from neurosim.errors import NeurosimError
from neurosim.model.arrays import FloatArray, Shape
from neurosim.model.stimuli import LUMA
from neurosim.stimuli.views import rescale

Tones = Literal["grey", "colour", "raw"]
"""With "colour" and "raw", a colour image has a last axis of red, green and blue. "raw" is not limited to 0 to 1."""

MIN_SIDE_PX = 16
MAX_PIXEL_COUNT = 178_956_970  # Pillow's limit
RANGE_TOLERANCE = 1e-6  # of the white level, for rounding errors in floats
LINEAR_SUFFIXES = (".iml", ".imc")  # van Hateren's, which are proportional to luminance
IMAGE_SUFFIXES = frozenset({
    ".apng", ".avif", ".bmp", ".btf", ".gif", ".heic", ".heif", ".hif", ".j2k", ".jfif", ".jp2", ".jpe", ".jpeg",
    ".jpf", ".jpg", ".jpx", ".mpo", ".pbm", ".pfm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp",
    *LINEAR_SUFFIXES,
})  # fmt: skip


class Orientation(NamedTuple):
    """The operations that make stored pixels upright, in this order."""

    transpose: bool = False
    flip_rows: bool = False
    flip_columns: bool = False

    @staticmethod
    def from_exif(code: object) -> Orientation:
        """Convert the Orientation tag of EXIF and TIFF. Values other than 2 to 8 leave the image as it is stored."""
        return Orientation(code in (5, 6, 7, 8), code in (3, 4, 7, 8), code in (2, 3, 6, 7))

    def __str__(self) -> str:
        names = "transposed", "flipped vertically", "flipped horizontally"
        return " and ".join(name for name, applies in zip(names, self, strict=True) if applies) or "upright"


class SampleType(NamedTuple):
    """The images of a set that have the same sample type share a white level."""

    dtype: str
    white_level: int | None = None  # if the file states it
    is_fixed: bool = False  # the format defines `white_level`, so `pixel_max` does not apply
    is_matlab_float: bool = False  # `double(image)` keeps the range 0 to 255

    @staticmethod
    def from_dtype(dtype: np.dtype[Any]) -> SampleType:
        return BILEVEL if dtype.kind == "b" else SampleType(dtype.name)


BILEVEL = SampleType("bool", 1, is_fixed=True)
FIXED_8_BIT = SampleType("uint8", 255, is_fixed=True)


class PixelRange(NamedTuple):
    """The stored values of black and white."""

    black: float
    white: float


@dataclass(frozen=True, slots=True)
class ImageHeader:
    """What is known of one image before it is decoded."""

    stored_shape: Shape
    sample_type: SampleType
    orientation: Orientation = Orientation()  # noqa: RUF009
    pixel_aspect: float = 1.0  # the width of a stored pixel divided by its height
    frame_ms: float | None = None  # the median frame interval of its time sequence; None for a still

    @property
    def square_pixel_shape(self) -> Shape:
        """The stored shape, stretched along one axis so that no resolution is lost."""
        row_count, column_count = self.stored_shape
        return round(row_count * max(1 / self.pixel_aspect, 1)), round(column_count * max(self.pixel_aspect, 1))

    @property
    def shape(self) -> Shape:
        row_count, column_count = self.square_pixel_shape
        return (column_count, row_count) if self.orientation.transpose else (row_count, column_count)

    def __str__(self) -> str:
        details = [f"{self.shape[0]} x {self.shape[1]} pixels", self.sample_type.dtype, str(self.orientation)]
        if self.pixel_aspect != 1:
            details.append(f"pixel aspect {self.pixel_aspect:.4g}")
        if self.frame_ms is not None:
            details.append(f"{self.frame_ms:.4g} ms per frame")
        return ", ".join(details)


class Raster(NamedTuple):
    """Stored values as (row, column, channel): grey or RGB, each with or without alpha."""

    pixels: NDArray[Any]
    white_is_zero: bool = False
    is_premultiplied: bool = False
    is_colour_png: bool = False  # at the full range of 16 bits, it is reduced to 8, as Pillow does

    @property
    def colour_samples(self) -> NDArray[Any]:
        return self.pixels[..., :3] if self.pixels.shape[2] > 2 else self.pixels[..., :1]

    @property
    def alpha_samples(self) -> NDArray[Any] | None:
        return None if self.pixels.shape[2] % 2 else self.pixels[..., -1:]


DecodedImage = Raster | Image.Image
"""8-bit images stay in Pillow, as L, RGB or RGBA, which saves two copies of each."""


def to_raster(image: DecodedImage) -> Raster:
    return image if isinstance(image, Raster) else Raster(np.atleast_3d(np.asarray(image)))


def compute_levels(
    image: DecodedImage, header: ImageHeader, pixel_range: PixelRange, background: float, tones: Tones, label: str
) -> FloatArray:
    """Return (row, column[, colour]) in the shape `header.shape`. `label` names the image in errors."""
    if pixel_range == (0, 65535) and isinstance(image, Raster) and image.is_colour_png:
        image = Raster((image.pixels >> 8).astype(np.uint8))
        pixel_range = PixelRange(0, 255)
    if pixel_range == (0, 255) and isinstance(image, Image.Image):
        levels = _convert_8_bit(image, background, tones)
    elif pixel_range == (0, 255) and isinstance(image, Raster) and _is_plain_8_bit_multichannel(image):
        levels = _convert_8_bit(Image.fromarray(np.ascontiguousarray(image.pixels)), background, tones)
    else:
        levels = _convert_raster(to_raster(image), pixel_range, background, tones, label)
    if header.square_pixel_shape != header.stored_shape:
        levels = _stretch_levels(levels, header.square_pixel_shape)
    if header.orientation.transpose:
        levels = levels.swapaxes(0, 1)
    if header.orientation.flip_rows:
        levels = levels[::-1]
    if header.orientation.flip_columns:
        levels = levels[:, ::-1]
    return np.ascontiguousarray(levels)


def _is_plain_8_bit_multichannel(raster: Raster) -> bool:
    is_plain = not raster.white_is_zero and not raster.is_premultiplied
    return is_plain and raster.pixels.dtype == np.uint8 and raster.pixels.shape[2] > 1


def _convert_8_bit(image: Image.Image, background: float, tones: Tones) -> FloatArray:
    if image.mode in ("LA", "RGBA"):
        grey = round(255 * background)
        image = Image.alpha_composite(Image.new("RGBA", image.size, (grey, grey, grey, 255)), image.convert("RGBA"))
    mode = "L" if tones == "grey" or image.mode == "L" else "RGB"
    samples = np.asarray(image if image.mode == mode else image.convert(mode))
    return _drop_equal_channels(samples).astype(np.float32) / np.float32(255)


def _convert_raster(raster: Raster, pixel_range: PixelRange, background: float, tones: Tones, label: str) -> FloatArray:
    if not np.isfinite(raster.pixels).all():
        raise NeurosimError(f"{label}: holds NaN or infinite pixels. Replace them with the background.")
    black, white = pixel_range
    levels = (raster.colour_samples.astype(np.float32) - np.float32(black)) / np.float32(white - black)
    if tones != "raw":
        _check_range(raster.colour_samples, pixel_range, label)
        levels = levels.clip(0, 1)
    if raster.white_is_zero:
        levels = 1 - levels
    if raster.alpha_samples is not None:
        opacity = _compute_opacity(raster.alpha_samples, white, label)
        if raster.is_premultiplied:
            levels = np.minimum(levels + (1 - opacity) * background, 1)
        else:
            levels = background + opacity * (levels - background)
    return (levels * LUMA).sum(2) if tones == "grey" and levels.shape[2] == 3 else _drop_equal_channels(levels)


def _check_range(samples: NDArray[Any], pixel_range: PixelRange, label: str) -> None:
    minimum = float(samples.min())
    maximum = float(samples.max())
    tolerance = RANGE_TOLERANCE * pixel_range.white
    if minimum < pixel_range.black - tolerance:
        remedy = "Rescale them so that black is 0."
    elif maximum > pixel_range.white + tolerance:
        remedy = "Give the value of white with --pixel-max N."
    else:
        return
    raise NeurosimError(
        f"{label}: its {samples.dtype.name} pixels run from {minimum:g} to {maximum:g}, "
        f"outside {pixel_range.black:g} to {pixel_range.white:g}. {remedy}"
    )


def _compute_opacity(alpha: NDArray[Any], white_level: float, label: str) -> FloatArray:
    """Alpha has either the range of the colour channels or that of its dtype."""
    scales = [white_level, np.iinfo(alpha.dtype).max] if alpha.dtype.kind in "iu" else [1, white_level]
    for scale in scales:
        if float(alpha.min()) >= -RANGE_TOLERANCE and float(alpha.max()) <= scale * (1 + RANGE_TOLERANCE):
            return (alpha.astype(np.float32) / np.float32(scale)).clip(0, 1)
    raise NeurosimError(
        f"{label}: its last channel is alpha, but runs from {alpha.min():g} to {alpha.max():g}, "
        f"outside 0 to {white_level:g}. Rescale or remove that channel."
    )


def _drop_equal_channels(levels: NDArray[Any]) -> NDArray[Any]:
    """Return grey that was saved as RGB without its channel axis."""
    return levels[..., 0] if levels.ndim == 3 and (levels[..., :-1] == levels[..., 1:]).all() else levels


def _stretch_levels(levels: FloatArray, shape: Shape) -> FloatArray:
    if levels.ndim == 3:
        return np.dstack([_stretch_levels(plane, shape) for plane in np.moveaxis(levels, 2, 0)])
    return rescale(levels, shape).clip(levels.min(), levels.max())
