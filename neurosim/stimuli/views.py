"""Views of a picture: rescaled, cropped, or fitted to the retina."""

from io import BytesIO
from typing import Literal

import numpy as np
from PIL import Image

from neurosim.model.arrays import FloatArray, Shape

Fit = Literal["field", "fill", "rows", "none"]
Window = tuple[float, float, float, float]  # left, top, right, bottom, in pixels of the picture


def rescale(values: FloatArray, shape: Shape, window: Window | None = None) -> FloatArray:
    """Rescale a window of `values` to `shape`: bicubic, and anti-aliased when it shrinks."""
    image = Image.fromarray(np.asarray(values, np.float32))
    return np.asarray(image.resize(shape[::-1], Image.Resampling.BICUBIC, window))


def resample(picture: FloatArray, shape: Shape, window: Window | None = None) -> FloatArray:
    """Rescale grey levels, which stay from 0 to 1."""
    return np.clip(rescale(picture, shape, window), 0, 1)


def fitted_shape(shape: Shape, fit: Fit, side: int) -> Shape:
    if fit == "rows":
        return side, -(-shape[1] * side // shape[0])
    return shape if fit == "none" else (side, side)


def fit_picture(picture: FloatArray, fit: Fit, side: int, background: float) -> FloatArray:
    """Keeping its proportions, put a picture whole in a square field, fill the field, or give it `side` rows."""
    height, width = picture.shape
    if fit == "fill":
        return resample(picture, (side, side), square_window((height, width), 1, 0.5, 0.5))
    if fit != "field":
        return resample(picture, fitted_shape((height, width), fit, side))
    rows, columns = (max(1, round(length * side / max(height, width))) for length in (height, width))
    top, left = (side - rows) // 2, (side - columns) // 2
    field = np.full((side, side), background, np.float32)
    field[top : top + rows, left : left + columns] = resample(picture, (rows, columns))
    return field


def as_small_jpeg(picture: FloatArray, shape: Shape) -> FloatArray:
    """The middle of the picture, as it would be after being stored in that shape at JPEG's usual quality."""
    top, left = np.maximum(picture.shape - min(np.divide(picture.shape, shape)) * np.array(shape), 0) / 2
    small = resample(picture, shape, (left, top, picture.shape[1] - left, picture.shape[0] - top))
    Image.fromarray(np.round(255 * small).astype(np.uint8)).save(file := BytesIO(), "JPEG", quality=75)
    return np.asarray(Image.open(file), np.float32) / np.float32(255)


def square_window(shape: Shape, size: float, across: float, down: float) -> Window:
    """A square of `size` times the shorter side. `across` and `down` run from 0 to 1 over the room that is left."""
    side = size * min(shape)
    left, top = across * (shape[1] - side), down * (shape[0] - side)
    return left, top, min(left + side, shape[1]), min(top + side, shape[0])
