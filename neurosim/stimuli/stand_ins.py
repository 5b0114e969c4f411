"""Made-up stand-ins for data sets that cannot be shipped: solids on a turntable, and schematic faces."""

from functools import partial

import numpy as np
from PIL import Image, ImageDraw

from neurosim.model.arrays import FloatArray
from neurosim.stimuli.screen import Reader
from neurosim.stimuli.views import resample

SIDE_PX = 128
SOLIDS, VIEWS, LIMBS, BEADS = 10, 24, 4, 5
FACES, FACE_SHAPE = 60, (140, 100)


def solids() -> dict[str, Reader]:
    """Named like the files of a turntable set: a folder for each solid, and the angle."""
    angles = range(0, 360, 360 // VIEWS)
    return {f"{solid + 1}/{angle}": partial(_solid, solid, angle) for solid in range(SOLIDS) for angle in angles}


def _solid(number: int, angle_deg: float, background: float) -> FloatArray:
    """Limbs of shaded, banded beads that reach out from one body."""
    rng, turn = np.random.default_rng([number, 3]), np.radians(angle_deg)
    ends = rng.normal(size=(LIMBS, 3)) * [1, 1.5, 1]
    ends *= rng.uniform(0.4, 0.7, (LIMBS, 1)) / np.linalg.norm(ends, axis=1, keepdims=True)
    radii = np.linspace(rng.uniform(0.15, 0.35), rng.uniform(0.05, 0.25, LIMBS), BEADS).T
    grey, bands = rng.uniform(0.3, 1, LIMBS), rng.choice([0, 0, 12, 25], LIMBS)
    y, x = np.meshgrid(*[np.linspace(-1, 1, SIDE_PX)] * 2, indexing="ij")
    image, depth = np.full_like(x, background), np.full_like(x, -np.inf)
    for limb, bead in np.ndindex(LIMBS, BEADS):
        across, down, deep = ends[limb] * bead / (BEADS - 1)
        across, deep = across * np.cos(turn) + deep * np.sin(turn), deep * np.cos(turn) - across * np.sin(turn)
        bulge = np.sqrt(np.maximum(radii[limb, bead] ** 2 - (x - across) ** 2 - (y - down) ** 2, 0))
        front = (bulge > 0) & (deep + bulge > depth)
        light = grey[limb] * (0.3 + 0.7 * bulge / radii[limb, bead]) * (0.75 + 0.25 * np.cos(bands[limb] * y))
        image[front], depth[front] = light[front], (deep + bulge)[front]
    return image.astype(np.float32)


def faces() -> dict[str, Reader]:
    return {f"face {number + 1}": partial(_face, number) for number in range(FACES)}


def _face(number: int, background: float) -> FloatArray:
    """Hair, brows, eyes, a nose and a mouth, whose sizes, places and greys differ from face to face."""
    rng, (rows, columns) = np.random.default_rng([number, 4]), FACE_SHAPE
    skin, hair = rng.uniform(0.55, 0.85), rng.uniform(0.05, 0.35)
    canvas = Image.new("F", (3 * columns, 3 * rows), hair)
    eyes, apart = rng.normal(0.45, 0.015), rng.normal(0.18, 0.012)
    for x, y, width, height, grey in (  # a part beside the middle is drawn on both sides
        (0, 0.6, 0.44, 0.42, skin),
        (apart, eyes - 0.07, 0.11, 0.012, hair),
        (apart, eyes, 0.09, 0.025, 0.95),
        (apart, eyes, 0.04, 0.027, 0.1),
        (0.05, rng.normal(0.63, 0.015), 0.035, 0.014, skin / 2),
        (0, rng.normal(0.77, 0.015), 0.15, 0.025, skin / 2),
    ):
        half = np.array([width, height]) * np.exp(rng.normal(0, 0.1, 2))
        for centre in np.array([[0.5 - x, y], [0.5 + x, y]]):
            ImageDraw.Draw(canvas).ellipse(
                (np.array([centre - half, centre + half]) * canvas.size).ravel().tolist(), grey
            )
    return resample(np.asarray(canvas), FACE_SHAPE)
