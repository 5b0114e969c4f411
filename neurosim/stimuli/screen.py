"""The screen, and what every stimulus on it has in common. Lengths are in degrees, with y upwards."""

import math
from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from neurosim.errors import NeurosimError, suggest
from neurosim.model.arrays import FloatArray, Scalar, Shape
from neurosim.model.description import Description
from neurosim.stimuli.contours import Outline

Reader = Callable[[float], FloatArray]
"""Gives a picture's grey levels, with this level behind whatever is transparent."""

MAX_PARAMETER = 1e15  # pixels are drawn in float32

Fraction = Annotated[float, Field(ge=0, le=1)]
Contrast = Annotated[float, Field(ge=-1, le=1)]


@dataclass(frozen=True, eq=False)
class Materials:
    """What stimuli are made from: the pictures that they name, scenes for clutter, and the outlines of shapes."""

    pictures: Mapping[str, Reader] = field(default_factory=dict)
    scenes: Sequence[Reader] = ()
    outlines: Sequence[Outline] = ()

    def picture(self, name: str) -> Reader:
        if name not in self.pictures:
            raise NeurosimError(f"there is no picture {name}. {suggest(name, list(self.pictures)[:10_000])}")
        return self.pictures[name]


@dataclass(frozen=True)
class Screen:
    """Stimuli count their positions from `centre_deg`. Only a square of `seen_deg` around it is drawn."""

    shape: Shape
    pixels_per_deg: float
    background: float = 0.5
    materials: Materials = field(default_factory=Materials)
    seed: int = 0
    centre_deg: tuple[float, float] = (0.0, 0.0)
    seen_deg: float = math.inf

    @property
    def pixel_deg(self) -> float:
        return 1 / self.pixels_per_deg

    @property
    def span_deg(self) -> tuple[float, float]:
        """Its width and height."""
        return self.shape[1] * self.pixel_deg, self.shape[0] * self.pixel_deg

    @property
    def amplitude(self) -> float:
        """How far luminance can swing to both sides of the background."""
        return min(self.background, 1 - self.background)

    def degrees(self) -> tuple[FloatArray, FloatArray]:
        """Return x of each column, (1, column), and y of each row, (row, 1)."""
        y, x = ((np.arange(side) - (side - 1) / 2) * self.pixel_deg for side in self.shape)
        return x[None] - self.centre_deg[0], -y[:, None] - self.centre_deg[1]

    def holds(self, part: Stimulus) -> bool:
        """Whether a stimulus is still whole where it has been moved to. One that has not moved may overflow."""
        return all(
            not moved or math.isinf(reach) or abs(moved + centre) + reach <= span / 2 + self.pixel_deg
            for (moved, reach), centre, span in zip(part.box_deg, self.centre_deg, self.span_deg, strict=True)
        )

    def draw(self, parts: Sequence[Stimulus], time_ms: float = 0) -> FloatArray:
        """Return (row, column), with later parts in front."""
        image, (x, y) = np.full(self.shape, self.background, np.float32), self.degrees()
        for part in (part for part in parts if part.moment(time_ms) is not None):
            rows, columns = self._under(y, *part.box_deg[1]), self._under(x, *part.box_deg[0])
            if (under := image[rows, columns]).size:
                across, up = (x[:, columns] - part.x_deg).astype(np.float32), (y[rows] - part.y_deg).astype(np.float32)
                np.clip(part.paint(under, across, up, self, time_ms - (part.onset_ms or 0)), 0, 1, out=under)
        return image

    def _under(self, axis: FloatArray, middle: float, reach: float) -> slice:
        margin = 2 * self.pixel_deg
        inside = np.flatnonzero(
            (np.abs(axis - middle) <= reach + margin) & (np.abs(axis) <= self.seen_deg / 2 + margin)
        )
        return slice(inside[0], inside[-1] + 1) if len(inside) else slice(0, 0)


class Stimulus(Description):
    x_deg: float = 0.0
    y_deg: float = 0.0
    onset_ms: NonNegativeFloat | None = None
    duration_ms: PositiveFloat | None = None

    @model_validator(mode="after")
    def _validate_magnitudes(self) -> Self:
        for key, value in self:
            if isinstance(value, float) and abs(value) > MAX_PARAMETER:
                raise ValueError(f"{key} is {value:g}. Use a magnitude of at most {MAX_PARAMETER:g}.")
        return self

    @property
    @abstractmethod
    def reach_deg(self) -> float:
        """How far it extends from its middle."""

    @property
    def box_deg(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """Its middle and its reach, along x and then along y."""
        return (self.x_deg, self.reach_deg), (self.y_deg, self.reach_deg)

    @property
    def extent_deg(self) -> tuple[float, ...]:
        """How far it gets from the origin, along x and along y."""
        return tuple(abs(middle) + reach for middle, reach in self.box_deg)

    @property
    def moves(self) -> bool:
        return False

    @property
    def timing(self) -> dict[str, float]:
        """The times, by key, at which it changes on the screen."""
        return {key: value for key in ("onset_ms", "duration_ms") if (value := getattr(self, key))}

    def moment(self, time_ms: float) -> Hashable:
        """None while it is off, and equal at times when it looks the same."""
        since = time_ms - (self.onset_ms or 0) + 1e-6
        return (since if self.moves else 0) if 0 <= since < (self.duration_ms or math.inf) else None

    def check(self, screen: Screen) -> None:
        """Refuse what this screen cannot show."""

    def labels(self, materials: Materials) -> dict[str, Scalar]:
        """What the stimulus table should say besides the parameters."""
        return {}

    @abstractmethod
    def paint(self, under: FloatArray, x: FloatArray, y: FloatArray, screen: Screen, time_ms: float) -> FloatArray:
        """Return what `under` becomes. `x`, (1, column), `y`, (row, 1), and time start at its middle and onset."""


class Patch(Stimulus):
    """A pattern about the background, in an aperture or, without `size_deg`, over the whole screen."""

    size_deg: PositiveFloat | None = None
    fade: Fraction = 0.0  # the outer share of the radius over which contrast falls to 0
    contrast: Contrast = 1.0
    square: ClassVar[bool] = False

    @property
    def reach_deg(self) -> float:
        return self.size_deg / 2 if self.size_deg else math.inf

    def check(self, screen: Screen) -> None:
        if not screen.amplitude:
            raise NeurosimError(
                f"the background is {screen.background:g}, which leaves a pattern no contrast. Use a grey, such as 0.5."
            )

    @abstractmethod
    def pattern(self, x: FloatArray, y: FloatArray, screen: Screen, time_ms: float) -> FloatArray:
        """From -1 to 1."""

    def opacity(self, x: FloatArray, y: FloatArray, screen: Screen) -> FloatArray | float:
        if not self.size_deg:
            return 1.0
        if self.square:
            return aperture(np.abs(x), self.reach_deg, self.fade, screen) * aperture(
                np.abs(y), self.reach_deg, self.fade, screen
            )
        return aperture(radius(x, y), self.reach_deg, self.fade, screen)

    def paint(self, under: FloatArray, x: FloatArray, y: FloatArray, screen: Screen, time_ms: float) -> FloatArray:
        luminance = screen.background + self.contrast * screen.amplitude * self.pattern(x, y, screen, time_ms)
        return under + self.opacity(x, y, screen) * (luminance - under)


class Holed(Patch):
    """A patch whose middle may be left open."""

    hole_deg: NonNegativeFloat = 0.0

    def opacity(self, x: FloatArray, y: FloatArray, screen: Screen) -> FloatArray | float:
        outer = super().opacity(x, y, screen)
        return outer * (1 - aperture(radius(x, y), self.hole_deg / 2, 0, screen)) if self.hole_deg else outer


def radius(x: FloatArray, y: FloatArray) -> FloatArray:
    return np.sqrt(x * x + y * y)


def turned(x: FloatArray, y: FloatArray, orientation_deg: float) -> tuple[FloatArray, FloatArray]:
    """Return the distances across and along a line that is vertical at 0 and turns anticlockwise."""
    cos, sin = math.cos(math.radians(orientation_deg)), math.sin(math.radians(orientation_deg))
    return x * cos + y * sin, y * cos - x * sin


def beyond(distance: FloatArray, screen: Screen, orientation_deg: float = 0) -> FloatArray:
    """The share of a square pixel that lies beyond a straight edge, when its middle is this far beyond."""
    thin, wide = sorted(abs(part(math.radians(orientation_deg))) for part in (math.cos, math.sin))
    pixels = distance * screen.pixels_per_deg
    if thin < 1e-3:
        return np.clip(pixels + 0.5, 0, 1)
    corner = np.clip((wide + thin) / 2 - np.abs(pixels), 0, None)
    lesser = np.where(corner < thin, corner**2 / (2 * wide * thin), (corner - thin / 2) / wide)
    return np.where(pixels < 0, lesser, 1 - lesser)


def covered(distance: FloatArray, half_width: float, screen: Screen, orientation_deg: float = 0) -> FloatArray:
    """The share of a pixel that a stripe covers, at this distance from its middle."""
    near, far = (beyond(edge - distance, screen, orientation_deg) for edge in (half_width, -half_width))
    return near - far


def aperture(distance: FloatArray, reach: float, fade: float, screen: Screen) -> FloatArray:
    if fade * reach <= screen.pixel_deg:
        return covered(distance, reach, screen)
    return np.sin(np.pi / 2 * np.clip((reach - distance) / (fade * reach), 0, 1)) ** 2
