"""gentleBoost with regression stumps."""

import numpy as np
from numba import njit

from neurosim.model.arrays import FloatArray, IntArray


def gentle_boost(features: FloatArray, targets: FloatArray, weights: FloatArray, rounds: int) -> FloatArray:
    """Fit each column of `targets`, (picture, problem), which holds 1 or -1. `weights` are the pictures' first ones.

    Return (problem, round, 4): each stump's feature, its threshold, and its value below and above that.
    """
    columns = np.ascontiguousarray(features.T)
    order = np.argsort(columns, axis=1).astype(np.int32)
    ranked = np.take_along_axis(columns, order, 1)
    return np.array([_boost(ranked, order, y.copy(), weights / weights.sum(), rounds) for y in targets.T])


def boosted(features: FloatArray, stumps: FloatArray) -> FloatArray:
    """(picture, problem): the sum of the stumps."""
    sums = [np.where(features[:, one[:, 0].astype(int)] > one[:, 1], one[:, 3], one[:, 2]).sum(1) for one in stumps]
    return np.stack(sums, axis=1)


@njit(cache=True, nogil=True, error_model="numpy")
def _boost(ranked: FloatArray, order: IntArray, y: FloatArray, w: FloatArray, rounds: int) -> FloatArray:
    """A stump's values are the weighted means of y, so the best one has the largest sum of (w y)^2 / w on its sides."""
    stumps, count = np.zeros((rounds, 4)), len(y)
    for stump in stumps:
        wy = w * y
        total, best, feature, cut, below, above = wy.sum(), -1.0, 0, -1, 0.0, wy.sum()
        for column in range(len(order)):
            left, left_y = 0.0, 0.0
            for place in range(count - 1):
                left += w[order[column, place]]
                left_y += wy[order[column, place]]
                right, right_y = 1 - left, total - left_y
                gain, scale = left_y * left_y * right + right_y * right_y * left, left * right
                if gain > best * scale and scale > 1e-12 and ranked[column, place] < ranked[column, place + 1]:
                    best, feature, cut, below, above = gain / scale, column, place, left_y / left, right_y / right
        middle = (float(ranked[feature, cut]) + ranked[feature, cut + 1]) / 2 if cut >= 0 else -np.inf
        stump[0], stump[1], stump[2], stump[3] = feature, middle, below, above
        for place in range(count):
            picture = order[feature, place]
            w[picture] *= np.exp(-y[picture] * (below if place <= cut else above))
        w /= w.sum()
    return stumps
