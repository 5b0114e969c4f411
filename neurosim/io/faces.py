"""Photographs of faces and of clutter, in the folders that Caltech's sets come in."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io import bundled
from neurosim.io.matlab import read_matlab
from neurosim.io.pictures import Images, Picture, open_pictures
from neurosim.model.arrays import FloatArray

_FACES, _CLUTTER = "face", "background|clutter|scene|negative|no[nt]?.?face"
WITH_PEOPLE = ("astronaut.png", "camera.png")


@dataclass(frozen=True)
class FaceSet:
    faces: list[Picture]
    clutter: list[Picture]  # may be empty
    boxes: FloatArray | None = None  # (face, 4): left, top, right and bottom, in pixels


def shipped_clutter() -> list[Picture]:
    return [item for item in open_pictures(bundled.PHOTOGRAPHS).items if item.id not in WITH_PEOPLE]


def open_faces(source: Images) -> FaceSet:
    """Pictures with a folder of faces and one of backgrounds among them, or else the faces themselves."""
    pictures = open_pictures(source)
    (folder, faces), (_, clutter) = (_within(pictures.items, words) for words in (_FACES, _CLUTTER))
    if clutter and not faces:
        raise NeurosimError(f"{pictures.origin}: has a folder of backgrounds, but none of faces. Name that one faces.")
    faces, boxes = faces or pictures.items, None
    for name in (name for name in pictures.passed_over if name.lower() == f"{folder}imagedata.mat".lower()):
        if not Path(pictures.origin).is_dir():
            raise NeurosimError(f"{pictures.origin}: holds the faces' boxes, which are read from a folder. Unzip it.")
        boxes = _boxes(Path(pictures.origin, name), faces)
    return FaceSet(faces, clutter, boxes)


def _within(items: list[Picture], words: str) -> tuple[str, list[Picture]]:
    """The first folder, at any depth, whose name starts with one of these words, and its pictures."""
    found = (re.match(rf"(.*/)?({words})[^/]*/", item.id, re.IGNORECASE) for item in items)
    folder = next((one[0] for one in found if one), "")
    return folder, [item for item in items if folder and item.id.startswith(folder)]


def _boxes(path: Path, items: list[Picture]) -> FloatArray:
    corners = np.asarray(read_matlab(path).get("SubDir_Data", ()))
    if corners.shape != (8, len(items)) or corners.dtype.kind not in "fiu":
        raise NeurosimError(
            f"{path}: needs SubDir_Data with 8 numbers for each of the {len(items)} photographs beside it. "
            "Copy the whole folder again, or remove this file."
        )
    x, y, sides = corners[::2], corners[1::2], np.array([item.shape[::-1] * 2 for item in items])
    boxes = np.column_stack([x.min(0), y.min(0), x.max(0), y.max(0)]).clip(0, sides)
    for number in np.flatnonzero(~(boxes[:, 2:] - boxes[:, :2] >= 8).all(1)):
        raise NeurosimError(f"{path}: its box for {items[number].id} lies outside the picture. Use the original sizes.")
    return boxes.astype(float)
