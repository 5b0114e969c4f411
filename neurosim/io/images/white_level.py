"""The stored values of black and white, decided once for all images of a set that have the same sample type."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io.images.pixels import (
    FIXED_8_BIT,
    RANGE_TOLERANCE,
    DecodedImage,
    ImageHeader,
    PixelRange,
    SampleType,
    to_raster,
)

MAX_LABEL = 15  # a set that stays at or below this may hold labels, or 4-bit data
MAX_14_BIT = 2**14 - 1  # a 16-bit set that stays at or below this may come from a camera with fewer bits


class StoredImage(Protocol):
    @property
    def header(self) -> ImageHeader: ...

    def decode_image(self) -> DecodedImage: ...


@dataclass
class _Statistics:
    minimum: float = math.inf
    maximum: float = -math.inf
    has_contrast: bool = False
    is_widened_8_bit: bool = True  # every value is a multiple of 257


def decide_pixel_ranges[Image: StoredImage](
    images: Iterable[Image],
    pixel_max: float | None,
    source_name: str,
    uses_full_range: Callable[[Sequence[Image]], bool],
    *,
    allow_ambiguous: bool = False,
    check_floats: bool = False,
) -> dict[SampleType, PixelRange]:
    """Decode only as many images as the decision requires: none for JPEG, and the first of an ordinary PNG set.

    `uses_full_range` tells whether dark images are known to use the range of their dtype. With `allow_ambiguous`,
    ambiguous images get the default range of their dtype, for callers that standardise each image. Floats run
    from 0 to 1 and raise an error when they are read, so they are measured only for `pixel_max` or `check_floats`.
    """
    groups: dict[SampleType, list[Image]] = defaultdict(list)
    for image in images:
        groups[image.header.sample_type].append(image)
    ranges: dict[SampleType, PixelRange] = {}
    ambiguous: dict[SampleType, _Statistics] = {}
    measures_floats = check_floats or pixel_max is not None
    for sample_type, group in groups.items():
        ranges[sample_type] = default = _get_default_range(sample_type)
        is_plain_float = np.dtype(sample_type.dtype).kind == "f" and not sample_type.is_matlab_float
        is_beside_photographs = sample_type.dtype == "uint8" and FIXED_8_BIT in groups
        if sample_type.white_level or is_beside_photographs or (is_plain_float and not measures_floats):
            continue
        statistics = _measure_images(group, {"uint8": MAX_LABEL, "uint16": MAX_14_BIT}.get(sample_type.dtype, math.inf))
        inferred = _infer_range(sample_type, statistics)
        if inferred == default or uses_full_range(group):
            continue
        if inferred is None:
            ambiguous[sample_type] = statistics
        else:
            ranges[sample_type] = inferred
    if pixel_max is not None:
        for sample_type in _select_adjustable_types(list(groups), list(ambiguous), pixel_max, source_name):
            if sample_type in ambiguous:
                statistics = ambiguous.pop(sample_type)
            else:
                statistics = _measure_images(groups[sample_type], math.inf)
            _check_pixel_max(pixel_max, sample_type, statistics, source_name)
            ranges[sample_type] = PixelRange(0, pixel_max)
    if ambiguous and not allow_ambiguous:
        raise _make_ambiguity_error(*next(iter(ambiguous.items())), source_name)
    return ranges


def _get_default_range(sample_type: SampleType) -> PixelRange:
    if sample_type.white_level:
        return PixelRange(0, sample_type.white_level)
    if np.dtype(sample_type.dtype).kind == "f":
        return PixelRange(0, 1)
    return PixelRange(0, 65535 if sample_type.dtype == "uint16" else 255)


def _measure_images(images: Iterable[StoredImage], stop_above: float) -> _Statistics:
    """Decode one image at a time, until a pixel exceeds `stop_above`."""
    statistics = _Statistics()
    for image in images:
        try:
            samples = to_raster(image.decode_image()).colour_samples
        except NeurosimError, OSError:
            continue  # reported, or skipped, when the image is read
        minimum = float(samples.min())
        maximum = float(samples.max())
        if not math.isfinite(minimum + maximum):
            continue  # likewise
        statistics.minimum = min(statistics.minimum, minimum)
        statistics.maximum = max(statistics.maximum, maximum)
        statistics.has_contrast |= minimum < maximum
        if statistics.maximum > stop_above:
            break
        if statistics.is_widened_8_bit:
            statistics.is_widened_8_bit = samples.dtype.name == "uint16" and not (samples % 257).any()
    return statistics


def _infer_range(sample_type: SampleType, statistics: _Statistics) -> PixelRange | None:
    """Return None if the range is ambiguous."""
    dtype = np.dtype(sample_type.dtype)
    maximum = statistics.maximum
    is_8_bit = maximum <= 255 and (maximum > MAX_LABEL or not statistics.has_contrast)
    if dtype.kind == "f":
        if statistics.minimum < -RANGE_TOLERANCE * max(maximum, 1):
            return None
        if maximum <= 1 + RANGE_TOLERANCE:
            return PixelRange(0, 1)
        return PixelRange(0, 255) if sample_type.is_matlab_float and MAX_LABEL < maximum <= 255 else None
    limits = np.iinfo(dtype)
    quarter_range = 2 ** (limits.bits - 2)
    if statistics.minimum < 0:
        spans_dtype = statistics.minimum < -quarter_range and maximum >= quarter_range
        return PixelRange(limits.min, limits.max) if spans_dtype else None
    if maximum <= 0:
        return _get_default_range(sample_type)
    if maximum == 1:
        return PixelRange(0, 1)
    if dtype.name == "uint16":
        return PixelRange(0, 65535) if maximum > MAX_14_BIT or statistics.is_widened_8_bit else None
    if is_8_bit:
        return PixelRange(0, 255)
    if maximum >= quarter_range:
        return PixelRange(0, limits.max)
    return PixelRange(0, 65535) if MAX_14_BIT < maximum <= 65535 else None


def _select_adjustable_types(
    sample_types: list[SampleType], ambiguous_types: list[SampleType], pixel_max: float, source_name: str
) -> list[SampleType]:
    """In a mixed set, `pixel_max` applies to the ambiguous sample types only."""

    def can_store(sample_type: SampleType) -> bool:
        return np.dtype(sample_type.dtype).kind == "f" or pixel_max <= np.iinfo(sample_type.dtype).max

    adjustable = [sample_type for sample_type in sample_types if not sample_type.is_fixed and can_store(sample_type)]
    selected = [sample_type for sample_type in adjustable if sample_type in ambiguous_types]
    if selected:
        return selected
    if len({sample_type.dtype for sample_type in adjustable}) == 1:
        return adjustable
    dtypes = " and ".join(sorted({sample_type.dtype for sample_type in sample_types}))
    raise NeurosimError(
        f"{source_name}: --pixel-max {pixel_max:g} has no effect, because the white level of its {dtypes} images "
        "follows from their format. Omit it."
    )


def _check_pixel_max(pixel_max: float, sample_type: SampleType, statistics: _Statistics, source_name: str) -> None:
    if statistics.maximum > pixel_max * (1 + RANGE_TOLERANCE):
        raise NeurosimError(
            f"{source_name}: --pixel-max is {pixel_max:g}, but its {sample_type.dtype} pixels reach "
            f"{statistics.maximum:.8g}. Use at least that."
        )


def _make_ambiguity_error(sample_type: SampleType, statistics: _Statistics, source_name: str) -> NeurosimError:
    cause = f"{source_name}: its {sample_type.dtype} pixels run from {statistics.minimum:g} to {statistics.maximum:g}"
    if statistics.minimum < 0:
        return NeurosimError(f"{cause}, so black is unknown. Rescale them so that black is 0, and give --pixel-max N.")
    bit_count = math.ceil(statistics.maximum).bit_length()
    bit_count += bit_count % 2
    return NeurosimError(
        f"{cause}, so the white level is ambiguous. Give it with --pixel-max N, such as {2**bit_count - 1} for "
        f"{bit_count}-bit data."
    )
