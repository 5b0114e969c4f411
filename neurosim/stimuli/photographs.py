"""Stimuli made of pictures: objects, and pieces of texture with their phase-scrambled twins."""

import math
from collections.abc import Hashable
from functools import lru_cache
from typing import Annotated, Literal

import numpy as np
from PIL import Image
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from neurosim.errors import NeurosimError
from neurosim.model.arrays import FloatArray, Scalar
from neurosim.model.seeds import named_rng
from neurosim.stimuli.noise import Pixels, random_phases
from neurosim.stimuli.screen import Fraction, Materials, Reader, Screen, Stimulus, aperture, radius
from neurosim.stimuli.views import resample, rescale, square_window

FADE = 0.2  # of the radius of an object's aperture
TILES = 3  # a side, when an object's parts are displaced
MIN_OBJECT_PX = 4
MAX_SOURCE_PX = 2048


class _Pictured(Stimulus):
    picture: str

    def check(self, screen: Screen) -> None:
        super().check(screen)
        screen.materials.picture(self.picture)

    def labels(self, materials: Materials) -> dict[str, Scalar]:
        return {"category": category(self.picture)}


def category(picture: str) -> str:
    """The folder that a picture lies in."""
    return picture.rpartition("/")[0]


class Object(_Pictured):
    """A picture with transparency is shown whole. Any other is seen through a round aperture, unless that is "none".

    `displacement` cuts it into tiles and moves each by that share of its size. `clutter_deg` puts a square piece of a
    scene behind it. Both are drawn at random for each picture and `sample`.
    """

    size_deg: PositiveFloat
    rotation_deg: float = 0.0
    contrast: Fraction = 1.0
    aperture: Literal["round", "none"] = "round"
    displacement: Fraction = 0.0
    clutter_deg: NonNegativeFloat = 0.0
    sample: NonNegativeInt = 0

    @property
    def _own_reach_deg(self) -> float:
        turn = math.radians(self.rotation_deg)
        return self.size_deg * (0.5 + self.displacement) * (abs(math.cos(turn)) + abs(math.sin(turn)))

    @property
    def reach_deg(self) -> float:
        return max(self._own_reach_deg, self.clutter_deg / 2)

    def check(self, screen: Screen) -> None:
        super().check(screen)
        for key, size in ("size_deg", self.size_deg), ("clutter_deg", self.clutter_deg):
            if size and not MIN_OBJECT_PX <= size * screen.pixels_per_deg <= 4 * max(screen.shape):
                raise NeurosimError(f"{key} is {size:.3g}. Use from {MIN_OBJECT_PX} pixels to four times the field.")

    def paint(self, under: FloatArray, x: FloatArray, y: FloatArray, screen: Screen, time_ms: float) -> FloatArray:
        rng = named_rng(screen.seed, f"object {self.picture} {self.sample}")
        directions = rng.uniform(0, 2 * np.pi, TILES**2)
        if self.clutter_deg:
            scene = _grey(screen.materials.scenes[int(rng.integers(len(screen.materials.scenes)))], screen.background)
            left, top, right, bottom = map(int, square_window(scene.shape, rng.uniform(0.6, 1), *rng.random(2)))
            piece = scene[top:bottom, left:right]
            under = _composite(under, np.stack([piece, np.ones_like(piece)]), self.clutter_deg, x, y, screen)
        layers = _cut_out(screen.materials.picture(self.picture), self.aperture)
        size_deg = self.size_deg / layers.shape[1]
        if self.displacement:
            layers = _displaced(layers, self.displacement, directions)
        if self.rotation_deg % 360:
            layers = _rotated(layers, self.rotation_deg)
        if self.contrast < 1:
            layers = np.stack(
                [self.contrast * layers[0] + (1 - self.contrast) * screen.background * layers[1], layers[1]]
            )
        return _composite(under, layers, size_deg * layers.shape[1], x, y, screen)


class Stream(Object):
    """Pictures that follow one another without a gap, each for `each_ms`. `picture` comes on at `target_ms`.

    The others are shuffled for each `picture` and `sample`, or are its neighbours in order, as in a video.
    """

    each_ms: PositiveFloat
    target_ms: NonNegativeFloat = 0.0
    order: Literal["random", "given"] = "random"

    @property
    def timing(self) -> dict[str, float]:
        return super().timing | {"each_ms": self.each_ms, "target_ms": self.target_ms}

    def _place(self, since_ms: float) -> int:
        return math.floor((since_ms - self.target_ms) / self.each_ms + 1e-6)

    def moment(self, time_ms: float) -> Hashable:
        return None if super().moment(time_ms) is None else self._place(time_ms - (self.onset_ms or 0))

    def check(self, screen: Screen) -> None:
        super().check(screen)
        if len(screen.materials.pictures) < 2:
            raise NeurosimError("a sequence needs 2 or more pictures. Give a folder of them, or a video.")

    def paint(self, under: FloatArray, x: FloatArray, y: FloatArray, screen: Screen, time_ms: float) -> FloatArray:
        names, place = list(screen.materials.pictures), self._place(time_ms)
        if place and self.order == "random":
            others = named_rng(screen.seed, f"sequence {self.picture} {self.sample}").permutation(len(names) - 1)
            place = 1 + int(others[(place - (place > 0)) % len(others)])
        shown = self.model_copy(update={"picture": names[(names.index(self.picture) + place) % len(names)]})
        return Object.paint(shown, under, x, y, screen, time_ms)


@lru_cache(maxsize=32)
def _grey(read: Reader, background: float) -> FloatArray:
    return _limited(read(background))


def _limited(picture: FloatArray) -> FloatArray:
    factor = MAX_SOURCE_PX / max(picture.shape)
    rows, columns = (max(1, round(side * factor)) for side in picture.shape)
    return picture if factor >= 1 else resample(picture, (rows, columns))


@lru_cache(maxsize=16)
def _cut_out(read: Reader, shape: str) -> FloatArray:
    """A square, (2, y, x): luminance times opacity, and opacity."""
    on_black = _limited(read(0))
    opacity = 1 - (_limited(read(1)) - on_black)
    layers, (height, width) = np.stack([on_black, opacity]), on_black.shape
    if shape == "none" or opacity.min() < 0.5:
        rows, columns = (max(height, width) - side for side in (height, width))
        return np.pad(layers, [(0, 0), (rows // 2, rows - rows // 2), (columns // 2, columns - columns // 2)])
    side = min(height, width)
    top, left, axis = (height - side) // 2, (width - side) // 2, np.arange(side, dtype=np.float32) - (side - 1) / 2
    window = aperture(radius(axis[None], axis[:, None]), side / 2, FADE, Screen((side, side), 1))
    return layers[:, top : top + side, left : left + side] * window


def _displaced(layers: FloatArray, share: float, directions: FloatArray) -> FloatArray:
    side = layers.shape[1]
    step, edges = int(share * side), np.linspace(0, side, TILES + 1).astype(int)
    moved = np.zeros((2, side + 2 * step, side + 2 * step), np.float32)
    for (row, column), direction in zip(np.ndindex(TILES, TILES), directions, strict=True):
        tile = layers[:, edges[row] : edges[row + 1], edges[column] : edges[column + 1]]
        top, left = (
            edges[[row, column]] + step + np.round(step * np.array([np.sin(direction), np.cos(direction)])).astype(int)
        )
        place = moved[:, top : top + tile.shape[1], left : left + tile.shape[2]]
        place[:] = tile + (1 - tile[1]) * place
    return moved


def _rotated(layers: FloatArray, angle_deg: float) -> FloatArray:
    padded = np.pad(layers, [(0, 0), *[(int(0.21 * layers.shape[1]) + 1,) * 2] * 2])
    return np.stack(
        [np.asarray(Image.fromarray(layer).rotate(angle_deg, Image.Resampling.BICUBIC)) for layer in padded]
    )


def _composite(
    under: FloatArray, layers: FloatArray, size_deg: float, x: FloatArray, y: FloatArray, screen: Screen
) -> FloatArray:
    """Lay a square of `size_deg`, centred on x = y = 0, over `under`. It is placed to a fraction of a pixel."""
    margin_deg = 2 * screen.pixel_deg
    rows, columns = (np.flatnonzero(np.abs(axis) < size_deg / 2 + margin_deg) for axis in (y, x))
    if not (len(rows) and len(columns)):
        return under
    scale, half_pixel = layers.shape[1] / size_deg, screen.pixel_deg / 2
    border = math.ceil(2 * margin_deg * scale)
    middle = border + layers.shape[1] / 2
    left, right = middle + scale * (x[0, columns[[0, -1]]] + [-half_pixel, half_pixel])
    top, bottom = middle - scale * (y[rows[[0, -1]], 0] + [half_pixel, -half_pixel])
    # Clipping either alone would leave an outline.
    light, opacity = (
        rescale(np.pad(layer, border), (len(rows), len(columns)), (left, top, right, bottom)) for layer in layers
    )
    result, place = under.copy(), np.ix_(rows, columns)
    result[place] = light + (1 - opacity) * under[place]
    return result


class Texture(_Pictured, Pixels):
    """A square piece from a random place in a picture, `share` of its shorter side wide, at the background's mean.

    `scrambled` is how far its phases are randomised, which leaves the amplitude spectrum as it was.
    """

    share: Annotated[float, Field(gt=0, le=1)] = 1.0
    scrambled: Fraction = 0.0
    rms_contrast: Fraction | None = None  # by default, the piece's own

    def pixels(self, side: int, screen: Screen) -> FloatArray:
        picture = _grey(screen.materials.picture(self.picture), screen.background)
        rng = named_rng(screen.seed, f"texture {self.picture} {self.share} {self.sample}")
        piece = resample(picture, (side, side), square_window(picture.shape, self.share, *rng.random(2)))
        spectrum = _periodic_spectrum(piece - piece.mean())
        if self.scrambled:
            spectrum = spectrum * np.exp(1j * self.scrambled * random_phases(side, rng))
        piece = np.fft.irfft2(spectrum, piece.shape)
        gain = 1 if self.rms_contrast is None else self.rms_contrast * screen.background / piece.std().clip(1e-4)
        return piece * gain / screen.amplitude


def _periodic_spectrum(piece: FloatArray) -> FloatArray:
    """Remove the smoothest image that has the piece's jumps from border to border.

    Scrambling would otherwise spread those jumps over the middle, as horizontal and vertical streaks.
    """
    jumps = np.zeros_like(piece)
    for these, pixels in (jumps, piece), (jumps.T, piece.T):
        these[0] += pixels[-1] - pixels[0]
        these[-1] += pixels[0] - pixels[-1]
    down, across = np.fft.fftfreq(len(piece))[:, None], np.fft.rfftfreq(len(piece))
    laplacian = 2 * np.cos(2 * np.pi * down) + 2 * np.cos(2 * np.pi * across) - 4
    laplacian[0, 0] = np.inf
    return np.fft.rfft2(piece) - np.fft.rfft2(jumps) / laplacian
