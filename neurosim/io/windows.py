"""Windows cut from scenes whose objects' places are listed, as in the UIUC car set."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io.images.pixels import Tones
from neurosim.io.pictures import Picture
from neurosim.model.arrays import BoolArray, FloatArray, Shape
from neurosim.model.seeds import named_rng

OTHERS_A_SCENE = 2
MAX_COVERED = 0.25  # of an object, by a window that counts as one without


def cut_windows(scenes: Sequence[Picture], path: Path, shape: Shape) -> tuple[list[Picture], BoolArray]:
    """Return a window on each object and some elsewhere, and which are which. They are the same in every run.

    A line of `path` reads `7: (top,left) (top,left)`, for the scene whose name ends in that number.
    """
    lines = re.findall(r"(?m)^\W*(\d+)\s*:(.*)$", path.read_text(encoding="utf-8-sig", errors="replace"))
    corners = {int(number): re.findall(r"\(\s*(-?\d+)\s*,\s*(-?\d+)\s*\)", rest) for number, rest in lines}
    windows, present = [], []
    for scene in scenes:
        number = re.search(r"(\d+)\.\w+$", scene.id)
        if not number or int(number[1]) not in corners:
            raise NeurosimError(f"{path}: has no line for {scene.id}. Copy the whole set again.")
        if (room := np.subtract(scene.shape, shape)).min() < 0:
            raise NeurosimError(f"{scene.id}: is smaller than the training pictures. Use the original sizes.")
        objects = np.array(corners[int(number[1])], int).reshape(-1, 2)
        places = np.indices((room + 1).tolist()).reshape(2, -1).T
        covered = (1 - np.abs(places[:, None] - objects) / shape).clip(0).prod(2)
        others = named_rng(0, number[1]).permutation(places[(covered <= MAX_COVERED).all(1)])[:OTHERS_A_SCENE]
        for top, left in np.vstack([objects.clip(0, room), others]).tolist():
            windows.append(Picture(f"{scene.id}@{top},{left}", shape, partial(_cut, scene, top, left, shape)))
        present += [True] * len(objects) + [False] * len(others)
    return windows, np.array(present, bool)


def _cut(scene: Picture, top: int, left: int, shape: Shape, background: float, tones: Tones = "grey") -> FloatArray:
    return scene.read(background, tones)[top : top + shape[0], left : left + shape[1]]
