"""Sequences made from a still: it shifts, looms or turns, as a whole scene or as an object over changing ones."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from PIL import Image

from neurosim.model.arrays import FloatArray, Shape
from neurosim.model.network import Motion
from neurosim.stimuli.views import resample, square_window

MAX_LOOM = 1.4  # the largest change of size over one sequence
MAX_SHIFT = 0.25  # the longest path of a view, in its own widths
MAX_TURN_DEG = 30.0  # to either side of upright
OBJECT_SIZES = (0.65, 0.78)  # the longer side of an object at its largest, as a share of the field
FADE = 0.15  # of the radius of an oval


class Pose(NamedTuple):
    """`size` is a share of the shorter side. `across` and `down` run from 0 to 1 over the room that is left."""

    size: float
    across: float
    down: float
    turn_deg: float


def path(shape: Shape, motions: Collection[Motion], frames: int, rng: np.random.Generator) -> list[Pose]:
    """A random straight path: of a view within a picture of `shape`, or with "background" of an object in the field."""
    large = rng.uniform(*(OBJECT_SIZES if "background" in motions else (0.6, 0.9)))
    sizes = rng.permutation([large, large / rng.uniform(1, MAX_LOOM) ** ("loom" in motions)])
    reach = 1.0 if "background" in motions else MAX_SHIFT * large / (np.array(shape[::-1]) / min(shape) - large)
    start = rng.random(2)
    end = np.clip(start + rng.uniform(-1, 1, 2) * reach * ("shift" in motions), 0, 1)
    turns = rng.uniform(-MAX_TURN_DEG, MAX_TURN_DEG, 2) * ("rotate" in motions)
    rest = np.linspace([*start, turns[0]], [*end, turns[1]], frames)
    return [Pose(*row) for row in np.column_stack([np.geomspace(sizes[0], sizes[1], frames), rest]).tolist()]


def view(picture: FloatArray, side: int, pose: Pose) -> FloatArray:
    """A square of the picture. One that turns is cut from the middle of that, so that no corner is ever empty."""
    window = square_window(picture.shape, pose.size, pose.across, pose.down)
    if not pose.turn_deg:
        return resample(picture, (side, side), window)
    margin = math.ceil(side * (math.sqrt(2) - 1) / 2)
    return _turned(resample(picture, (side + 2 * margin,) * 2, window), pose.turn_deg)[margin:-margin, margin:-margin]


def cut_out(on_black: FloatArray, on_white: FloatArray) -> FloatArray:
    """Return (2, y, x): luminance times opacity, and opacity. A picture without transparency is cut to an oval."""
    opacity = 1 - (on_white - on_black)
    if opacity.min() < 0.5:
        return np.stack([on_black, opacity])
    y, x = (np.linspace(-1, 1, side, dtype=np.float32) for side in on_black.shape)
    oval = np.clip((1 - np.hypot(y[:, None], x)) / FADE, 0, 1)
    return np.stack([on_black * oval, oval])


def placed(scene: Shape, thing: Shape, pose: Pose) -> tuple[int, int, int, int]:
    """Where an object lies before it turns: left, top, right and bottom."""
    rows, columns = (max(1, round(side * pose.size * min(scene) / max(thing))) for side in thing)
    top, left = round(pose.down * (scene[0] - rows)), round(pose.across * (scene[1] - columns))
    return left, top, left + columns, top + rows


def laid_over(scene: FloatArray, thing: FloatArray, pose: Pose) -> FloatArray:
    """`thing` comes from `cut_out`."""
    left, top, right, bottom = placed(scene.shape, thing.shape[1:], pose)
    light, opacity = layers = np.zeros((2, *scene.shape), np.float32)
    for layer, source in zip(layers, thing, strict=True):
        layer[top:bottom, left:right] = resample(source, (bottom - top, right - left))
        if pose.turn_deg:
            layer[:] = _turned(layer, pose.turn_deg, ((left + right) / 2, (top + bottom) / 2))
    return np.clip(light + (1 - opacity) * scene, 0, 1)


def glimpse(picture: FloatArray, shape: Shape, rng: np.random.Generator) -> FloatArray:
    """A random square of most of a picture, stretched to `shape`."""
    return resample(picture, shape, square_window(picture.shape, rng.uniform(0.7, 1), rng.random(), rng.random()))


def _turned(image: FloatArray, angle_deg: float, centre: tuple[float, float] | None = None) -> FloatArray:
    return np.asarray(Image.fromarray(image).rotate(angle_deg, Image.Resampling.BICUBIC, center=centre)).clip(0, 1)
