"""Fixed stages between the patches and a learner: a mosaic of cones, or a bank of Gabor filters."""

from dataclasses import dataclass
from itertools import product
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from neurosim.analysis.gabors import pixel_axes, values_and_slopes
from neurosim.model.arrays import FloatArray
from neurosim.model.description import Description

SIGMA_OVER_WAVELENGTH = 0.4
HALF_SATURATION = 0.1  # of gain control, as a mean squared output


@dataclass(frozen=True)
class Stage:
    """`weights` are (input, feature). With `rectify`, all the ON halves come before all the OFF halves."""

    weights: FloatArray
    gain_control: bool = False
    rectify: bool = False

    def __call__(self, patches: FloatArray) -> FloatArray:
        outputs = patches @ self.weights.T
        if self.gain_control:
            outputs /= np.sqrt(HALF_SATURATION + np.mean(outputs * outputs, 1, keepdims=True))
        return np.maximum(np.hstack([outputs, -outputs]), 0) if self.rectify else outputs


class Staging(Description):
    """The keys are explained in docs/coding.md."""

    kind: Literal["none", "cones", "gabors"] = "none"
    s_share: Annotated[float, Field(ge=0, le=1)] = 0.08
    wavelength_px: Annotated[float, Field(ge=3, le=32)] = 6.0
    orientations: Annotated[int, Field(ge=1, le=16)] = 4
    places: Annotated[int, Field(ge=1, le=16)] = 5
    gain_control: bool = False
    rectify: bool = False

    def build(self, side: int, rng: np.random.Generator) -> Stage | None:
        if self.kind == "none":
            return None
        weights = self._cones(side, rng) if self.kind == "cones" else self._gabors(side)
        return Stage(weights.reshape(len(weights), -1).astype(np.float32), self.gain_control, self.rectify)

    def _cones(self, side: int, rng: np.random.Generator) -> FloatArray:
        """A hexagon of cones, laid like bricks. Each averages 2 x 2 pixels of its own channel."""
        rings = max(side - 2, 0) // 4
        sites = [(2 * (rings + row), abs(row) + 2 * place) for row in range(-rings, rings + 1)
                 for place in range(2 * rings + 1 - abs(row))]  # fmt: skip
        kinds = rng.permutation(
            np.digitize(np.arange(len(sites)) / len(sites), np.array([0.5, 1]) * (1 - self.s_share))
        )
        weights = np.zeros((len(sites), 3, side, side))
        for cone, kind, (top, left) in zip(weights, kinds, sites, strict=True):
            cone[kind, top : top + 2, left : left + 2] = 0.25
        return weights

    def _gabors(self, side: int) -> FloatArray:
        """Even and odd filters by turns, with zero mean and unit norm, half a wavelength apart."""
        places, size = (
            pixel_axes(self.places)[0][0] * self.wavelength_px / 2,
            SIGMA_OVER_WAVELENGTH * self.wavelength_px,
        )
        angles, wavenumber = np.arange(self.orientations) * np.pi / self.orientations, 2 * np.pi / self.wavelength_px
        rows = [[*one, wavenumber, np.log(size), np.log(size), 1, 0] for one in product(places, places, angles)]
        filters = values_and_slopes(np.array(rows), side)[1][:, -2:].reshape(-1, side * side)
        filters -= filters.mean(1, keepdims=True)
        return filters / np.linalg.norm(filters, axis=1, keepdims=True)
