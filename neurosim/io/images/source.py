"""The values that name a set of images, with the options that decide how it is read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from neurosim.errors import NeurosimError

PlainImages = str | Path | NDArray[Any] | Sequence[str | Path | NDArray[Any]]


@dataclass(frozen=True)
class ImageSource:
    """Images whose white level is the stored value `pixel_max`."""

    images: PlainImages
    pixel_max: float

    def __str__(self) -> str:
        return str(self.images)


Images = PlainImages | ImageSource


def with_pixel_max(images: Images, pixel_max: float | None) -> Images:
    """Return `images` with the white level `pixel_max`, or unchanged if that is None."""
    if pixel_max is None:
        return images
    if isinstance(pixel_max, bool) or not isinstance(pixel_max, Real) or not 0 < pixel_max < math.inf:
        raise NeurosimError(f"--pixel-max is {pixel_max!r}. Use the positive pixel value of white, such as 4095.")
    return ImageSource(unwrap_images(images), float(pixel_max))


def unwrap_images(images: Images) -> PlainImages:
    """Return the path, array or list without its options."""
    return images.images if isinstance(images, ImageSource) else images


def get_pixel_max(images: Images) -> float | None:
    return images.pixel_max if isinstance(images, ImageSource) else None
