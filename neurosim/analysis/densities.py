"""Densities of white outputs, (patch, unit), that depend only on the norms of blocks of units. They are in nats."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from neurosim.model.arrays import FloatArray

BINS = 1024
EXPONENTS = [tenths / 10 for tenths in range(10, 25)]  # of the norm


@dataclass(frozen=True)
class _Smoothed:
    """The density of one variable: a kernel estimate, with one sample's worth of a Laplacian for what lies beyond."""

    grid: FloatArray
    density: FloatArray
    middle: float
    spare: float

    @classmethod
    def of(cls, values: FloatArray) -> Self:
        from scipy.ndimage import gaussian_filter1d

        width = 0.7 * max(float(values.std()), 1e-3) * len(values) ** -0.2
        counts, edges = np.histogram(values, BINS, (values.min() - 4 * width, values.max() + 4 * width))
        step = edges[1] - edges[0]
        density = gaussian_filter1d(counts / (len(values) * step), width / step, mode="constant")
        return cls(edges[:-1] + step / 2, density, float(values.mean()), 1 / len(values))

    def log(self, values: FloatArray) -> FloatArray:
        tails = np.exp(-np.abs(values - self.middle)) / 2
        return np.log((1 - self.spare) * np.interp(values, self.grid, self.density, 0, 0) + self.spare * tails)

    def below(self, values: FloatArray) -> FloatArray:
        step, offsets = self.grid[1] - self.grid[0], values - self.middle
        tails = 0.5 - np.sign(offsets) * np.expm1(-np.abs(offsets)) / 2
        shares = np.interp(values, self.grid + step / 2, np.cumsum(self.density) * step, 0).clip(0, 1)
        return (1 - self.spare) * shares + self.spare * tails


def gaussian_log_density(outputs: FloatArray) -> FloatArray:
    return -(np.square(outputs, dtype=float) + math.log(2 * math.pi)).sum(1) / 2


def _log_norms(outputs: FloatArray, size: int, p: float) -> FloatArray:
    powers = (np.abs(outputs.astype(float)) ** p).reshape(len(outputs), -1, size).sum(2)
    return np.log(np.maximum(powers, 1e-30)).T / p


def _of_blocks(learnt: FloatArray, tested: FloatArray, size: int, p: float) -> FloatArray:
    surface = size * (math.log(2) + math.lgamma(1 / p)) - (size - 1) * math.log(p) - math.lgamma(size / p)
    pairs = zip(_log_norms(learnt, size, p), _log_norms(tested, size, p), strict=True)
    return np.sum([_Smoothed.of(known).log(new) - size * new - surface for known, new in pairs], axis=0)


def log_density(learnt: FloatArray, tested: FloatArray, size: int) -> FloatArray:
    """Of each of `tested`, if blocks of `size` units are independent and each is Lp-spherical.

    Blocks of 1 make a factorial density. The laws of the norms, and p, are fitted to `learnt`.
    """
    some = learnt[:: -(-len(learnt) // 10_000)]
    p = max(EXPONENTS, key=lambda one: _of_blocks(some, some, size, one).mean()) if size > 1 else 1
    return _of_blocks(learnt, tested, size, p)


def gain_controlled(learnt: FloatArray, tested: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Rescale each patch so that lengths have a Gaussian's law. Return both sets, and the log Jacobian of `tested`."""
    from scipy.stats import chi

    size = learnt.shape[1]
    law = _Smoothed.of(_log_norms(learnt, size, 2)[0])

    def rescaled(outputs: FloatArray) -> FloatArray:
        logs = _log_norms(outputs, size, 2)[0]
        return outputs * (chi.ppf(law.below(logs).clip(1e-15, 1 - 1e-15), size) / np.exp(logs))[:, None]

    after = rescaled(tested)
    return rescaled(learnt), after, _of_blocks(learnt, tested, size, 2) - gaussian_log_density(after)
