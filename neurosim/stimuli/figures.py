"""Figures of one luminance: bars, edges, boundary shapes and paperclips."""

import itertools
import math
from abc import abstractmethod
from functools import lru_cache
from typing import Annotated

import numpy as np
from PIL import Image, ImageDraw
from pydantic import Field, NonNegativeInt, PositiveFloat

from neurosim.errors import NeurosimError
from neurosim.model.arrays import FloatArray, Scalar
from neurosim.model.seeds import named_rng
from neurosim.stimuli.screen import Contrast, Materials, Patch, Screen, Stimulus, beyond, covered, radius, turned

FINE_PX = 2048  # a shape is filled on a canvas up to this wide, and averaged down


class Figure(Stimulus):
    """At contrast 1 it is white, and at -1 black."""

    contrast: Contrast = 1.0

    @abstractmethod
    def cover(self, x: FloatArray, y: FloatArray, screen: Screen) -> FloatArray:
        """The share of each pixel that it covers."""

    def paint(self, under: FloatArray, x: FloatArray, y: FloatArray, screen: Screen, time_ms: float) -> FloatArray:
        luminance = screen.background + abs(self.contrast) * ((self.contrast > 0) - screen.background)
        return under + self.cover(x, y, screen) * (luminance - under)


class Bar(Figure):
    """Vertical at orientation 0. `offset_deg` moves it across its length; without a length it is a square spot."""

    width_deg: PositiveFloat
    length_deg: PositiveFloat | None = None
    orientation_deg: float = 0.0
    offset_deg: float = 0.0

    @property
    def reach_deg(self) -> float:
        return (self.length_deg or self.width_deg) / 2

    @property
    def box_deg(self) -> tuple[tuple[float, float], tuple[float, float]]:
        cos, sin = (round(part(math.radians(self.orientation_deg)), 12) for part in (math.cos, math.sin))
        return (
            (self.x_deg + self.offset_deg * cos, abs(cos) * self.width_deg / 2 + abs(sin) * self.reach_deg),
            (self.y_deg + self.offset_deg * sin, abs(sin) * self.width_deg / 2 + abs(cos) * self.reach_deg),
        )

    def cover(self, x: FloatArray, y: FloatArray, screen: Screen) -> FloatArray:
        across, along = turned(x, y, self.orientation_deg)
        stripe = covered(across - self.offset_deg, self.width_deg / 2, screen, self.orientation_deg)
        return stripe * covered(along, self.reach_deg, screen, self.orientation_deg)


class Edge(Patch):
    """At orientation 0, dark on the left and light on the right."""

    orientation_deg: float = 0.0
    offset_deg: float = 0.0

    def pattern(self, x: FloatArray, y: FloatArray, screen: Screen, time_ms: float) -> FloatArray:
        return 2 * beyond(turned(x, y, self.orientation_deg)[0] - self.offset_deg, screen, self.orientation_deg) - 1


class Shape(Figure):
    """One of Pasupathy & Connor's 366. The largest of them span `size_deg`."""

    shape: Annotated[int, Field(ge=1)]
    size_deg: PositiveFloat
    rotation_deg: float = 0.0

    @property
    def reach_deg(self) -> float:
        return self.size_deg / 2

    def check(self, screen: Screen) -> None:
        if self.shape > len(screen.materials.outlines):
            raise NeurosimError(f"shape is {self.shape}. Use 1 to {len(screen.materials.outlines)}.")

    def labels(self, materials: Materials) -> dict[str, Scalar]:
        outline = materials.outlines[self.shape - 1]
        return {"outline": outline.number, "outline_rotation_deg": outline.rotation_deg}

    def cover(self, x: FloatArray, y: FloatArray, screen: Screen) -> FloatArray:
        points = screen.materials.outlines[self.shape - 1].boundary * self.reach_deg
        right, up = turned(points[:, 0], points[:, 1], -self.rotation_deg)
        fine = int(np.clip(FINE_PX // max(x.size, y.size), 2, 16))
        # Pillow fills the fine pixel in which each point falls.
        corners = np.stack([right - x[0, 0], y[0, 0] - up], axis=1) * screen.pixels_per_deg * fine + fine / 2
        canvas = Image.new("L", (x.size * fine, y.size * fine))
        ImageDraw.Draw(canvas).polygon(corners.ravel().tolist(), fill=255)
        return np.asarray(canvas.reduce(fine), np.float32) / 255


class Paperclip(Figure):
    """A wire of equal segments, bent at random in three dimensions, which turns about the vertical axis."""

    clip: NonNegativeInt
    size_deg: PositiveFloat
    rotation_deg: float = 0.0
    segments: Annotated[int, Field(ge=2, le=100)] = 6
    thickness: Annotated[float, Field(gt=0, lt=1)] = 0.05  # as a share of the size

    @property
    def reach_deg(self) -> float:
        return self.size_deg / 2

    def cover(self, x: FloatArray, y: FloatArray, screen: Screen) -> FloatArray:
        right, up, depth = bends(screen.seed, self.clip, self.segments).T * self.reach_deg * (1 - self.thickness)
        corners = zip(turned(right, depth, self.rotation_deg)[0].tolist(), up.tolist(), strict=True)
        distances = []
        for (x0, y0), (x1, y1) in itertools.pairwise(corners):
            dx, dy = x1 - x0, y1 - y0
            along = np.clip(((x - x0) * dx + (y - y0) * dy) / max(dx * dx + dy * dy, 1e-12), 0, 1)
            distances.append(radius(x - x0 - along * dx, y - y0 - along * dy))
        return covered(np.min(distances, axis=0), self.thickness * self.reach_deg, screen)


@lru_cache(maxsize=1024)
def bends(seed: int, clip: int, segments: int) -> FloatArray:
    """(corner, 3), just inside the upright cylinder that every view fits in. Bends are of 60 to 150 degrees."""
    rng, steps = named_rng(seed, f"paperclip {clip}"), []  # type: ignore[var-annotated]
    while len(steps) < segments:
        step = rng.normal(size=3)
        step /= np.linalg.norm(step)
        if not steps or math.cos(math.radians(150)) < step @ steps[-1] < math.cos(math.radians(60)):
            steps.append(step)
    corners = np.cumsum([np.zeros(3), *steps], axis=0)
    corners -= (corners.max(0) + corners.min(0)) / 2
    return corners / max(np.hypot(corners[:, 0], corners[:, 2]).max(), np.abs(corners[:, 1]).max())
