"""Where in a picture each type of a layer finds its best match."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from neurosim.experiments.portrait import PATCH_PX
from neurosim.model.arrays import FloatArray
from neurosim.model.geometry import Sheet
from neurosim.model.stimuli import Stimuli
from neurosim.model.weights import Model
from neurosim.stimuli.views import resample


class Matches(NamedTuple):
    peaks: FloatArray  # (image, type)
    fields: FloatArray  # (image, type, 4): left, top, right and bottom


@dataclass(frozen=True)
class Probes:
    """The first images hold a face, one in each of `boxes`. The others hold none."""

    images: list[FloatArray]
    boxes: FloatArray
    memo: dict[Any, Any] = field(default_factory=dict)

    @property
    def labels(self) -> np.typing.NDArray[np.bool_]:
        return np.arange(len(self.images)) < len(self.boxes)

    @property
    def face_area(self) -> float:
        """The share of an image that lies in the oval."""
        ovals = np.pi / 4 * (self.boxes[:, 2:] - self.boxes[:, :2]).prod(1)
        return float(np.mean(ovals / [image.size for image in self.images[: len(ovals)]]))

    def match(self, model: Model, layers: Sequence[str], faces_only: bool = False) -> dict[str, Matches]:
        from neurosim.engines.fast.engine import FastEngine

        shapes = [image.shape for image in self.images[: len(self.boxes) if faces_only else None]]
        scale, engine = model.network.retina.pixels_per_deg, FastEngine(model, jobs=1, memo=self.memo)
        stimuli = Stimuli({"id": np.arange(len(shapes))}, lambda index: self.images[index][None, None], shapes, scale)
        found = [
            [_best(geometry[name], rates[name]) for name in layers]
            for geometry, rates in engine.activity(stimuli, layers)
        ]
        return {
            name: Matches(*map(np.array, zip(*own, strict=True)))
            for name, own in zip(layers, zip(*found, strict=True), strict=True)
        }

    def on_face(self, matches: Matches) -> float:
        """The share of (face, type) whose best field has its centre in the oval that fills the face's box."""
        fields, (first, last) = matches.fields[: len(self.boxes)], np.split(self.boxes[:, None], 2, axis=2)
        offsets = (fields[..., :2] + fields[..., 2:] - first - last) / (last - first)
        return float(np.mean(np.linalg.norm(offsets, axis=2) < 1))

    def mean_patches(self, matches: Matches, count: int) -> list[FloatArray]:
        """For the first few types, the mean over faces of what lay in their best field, stretched in contrast."""
        patches = [
            [resample(image, (PATCH_PX, PATCH_PX), tuple(one)) for one in own[:count].tolist()]
            for image, own in zip(self.images, matches.fields[: len(self.boxes)], strict=False)
        ]
        return [np.clip(0.5 + (one - one.mean()) / max(np.ptp(one), 0.3), 0, 1) for one in np.mean(patches, axis=0)]


def _best(sheet: Sheet, rates: FloatArray) -> Matches:
    features, bands = np.arange(sheet.features), np.split(rates, sheet.starts[1:-1])
    maps = [band.reshape(sheet.features, -1) for band in bands]
    units = np.array(
        [start + features * one.shape[1] + one.argmax(1) for start, one in zip(sheet.starts, maps, strict=False)]
    )
    best = units[rates[units].argmax(0), features]
    top, bottom, left, right = sheet.fields_px(best)
    return Matches(rates[best], np.column_stack([left, top, right + 1, bottom + 1]))
