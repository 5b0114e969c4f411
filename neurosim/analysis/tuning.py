"""Measures of tuning curves. Rates are (unit, stimulus), above the response to a blank.

NaN marks a stimulus that was not shown. A measure is NaN for a unit that has no response to measure.
"""

from typing import NamedTuple

import numpy as np

from neurosim.model.arrays import BoolArray, FloatArray


class Crossings(NamedTuple):
    low: FloatArray
    high: FloatArray
    at_edge: BoolArray  # the peak ran into an end of the sweep, so that the width is a lower bound


def crossings(rates: FloatArray, values: FloatArray, level: float, period: float | None = None) -> Crossings:
    """Interpolate where each curve's main peak falls through `level` times its height.

    On a circle there is no end, and the crossings of a curve that never falls are one `period` apart.
    """
    count, units, rates = len(values), np.arange(len(rates)), np.nan_to_num(rates, nan=-np.inf)
    peak, height = rates.argmax(1), np.where(rates.max(1) > 0, rates.max(1), np.nan)
    if period:
        rates, values, peak = (
            np.tile(rates, 3),
            np.concatenate([values - period, values, values + period]),
            peak + count,
        )
    places, below = np.arange(len(values)), rates < level * height[:, None]
    before = np.where(below & (places < peak[:, None]), places, -1).max(1)
    after = np.where(below & (places > peak[:, None]), places, len(values)).min(1)
    found, at_edge = [], np.zeros(len(units), bool)
    for outer, inner in (before, before + 1), (after, after - 1):
        outer = np.clip(outer, 0, len(values) - 1)
        end = (outer == inner) | np.isinf(rates[units, outer])
        top, bottom = np.where(np.isnan(height), np.nan, rates[units, inner]), rates[units, outer]
        share = (top - level * height) / np.where(end, np.inf, top - bottom)
        found.append(values[inner] + (values[outer] - values[inner]) * share)
        at_edge |= end
    low, high = found
    return (
        Crossings(low, np.minimum(high, low + period), np.zeros_like(at_edge))
        if period
        else Crossings(low, high, at_edge)
    )


def peak(rates: FloatArray, values: FloatArray, period: float | None = None) -> FloatArray:
    """Return the top of the parabola through each curve's best sample and its neighbours."""
    best, count = np.nan_to_num(rates, nan=-np.inf).argmax(1), len(values)
    near = best[:, None] + np.arange(-1, 2)
    x = values[near % count] + (period or 0) * (near // count)
    y = np.take_along_axis(rates, near % count, 1)
    inside = np.isfinite(y).all(1) & (bool(period) | ((best > 0) & (best < count - 1)))
    left, right = (np.diff(y) / np.diff(x)).T
    share = np.divide(left, left - right, np.full(len(x), 0.5), where=inside & (left > right))
    top = np.where(inside, (x[:, 0] + x[:, 1]) / 2 + share * (x[:, 2] - x[:, 0]) / 2, x[:, 1])
    return np.where(y[:, 1] > 0, top % period if period else top, np.nan)


def modulation(rates: FloatArray, values: FloatArray, period: float) -> FloatArray:
    """Return the amplitude of the first harmonic over the mean: F1/F0, which is pi / 2 for a rectified sinusoid."""
    total = rates.sum(1)
    return 2 * np.abs(rates @ np.exp(2j * np.pi * values / period)) / np.where(total > 0, total, np.nan)


def circular_variance(rates: FloatArray, values: FloatArray, period: float) -> FloatArray:
    """Return 0 for a unit that answers one value only, and 1 for an untuned one. Ringach, Shapley & Hawken (2002)."""
    return 1 - modulation(np.maximum(rates, 0), values, period) / 2


def orthogonal_ratio(rates: FloatArray) -> FloatArray:
    """Return the response half a period from the best sample, as a share of that. Samples go once around."""
    count, top = rates.shape[1], rates.max(1)
    opposite = (rates.argmax(1)[:, None] + [count // 2, (count + 1) // 2]) % count
    return np.maximum(np.take_along_axis(rates, opposite, 1).mean(1), 0) / np.where(top > 0, top, np.nan)


def summation(rates: FloatArray, sizes: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the size at which the response reaches 95% of its peak, and (peak - largest size's response) / peak."""
    top = np.fmax.reduce(rates, axis=1)
    return crossings(rates, sizes, 0.95).low, 1 - rates[:, -1] / np.where(top > 0, top, np.nan)


def naka_rushton(rates: FloatArray, contrasts: FloatArray) -> FloatArray:
    """Fit k c^n / (c^n + c50^n) by least squares. Return (3, unit): c50, n, and the fit's correlation.

    c50 is sought up to 10 times the largest contrast, where the curve is all but a power law.
    """
    c50, n = (
        grid.ravel() for grid in np.meshgrid(np.geomspace(0.005, 10, 300) * contrasts.max(), np.geomspace(0.3, 10, 120))
    )
    shapes = 1 / (1 + (c50[:, None] / np.maximum(contrasts, 1e-12)) ** n[:, None])
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True)
    best = np.array([(shapes @ row).argmax() for row in rates])
    return np.where(rates.max(1) > 0, [c50[best], n[best], correlation(shapes[best], rates)], np.nan)


def correlation(one: FloatArray, other: FloatArray) -> FloatArray:
    """Pearson's r along the last axis. It is 0 where either does not vary."""
    one, other = (values - values.mean(-1, keepdims=True) for values in (one, other))
    norms = np.linalg.norm(one, axis=-1) * np.linalg.norm(other, axis=-1)
    return (one * other).sum(-1) / np.where(norms == 0, np.inf, norms)


def onset(rates: FloatArray, times: FloatArray, share: float) -> FloatArray:
    """When each of (unit, time) last rose through `share` of its peak, before it first reached half, or that share.

    Earlier crossings are noise. A unit that never rises, or is already above that level at the start, has NaN.
    """
    peak, steps = rates.max(1, keepdims=True), np.arange(rates.shape[1])
    risen = (rates >= max(share, 0.5) * peak).argmax(1)[:, None]
    below = np.where((rates < share * peak) & (steps < risen), steps, -1).max(1)
    valid = np.flatnonzero((below >= 0) & (peak[:, 0] > 0))
    before, after = rates[valid, below[valid]], rates[valid, below[valid] + 1]
    found = np.full(len(rates), np.nan)
    found[valid] = np.interp(below[valid] + (share * peak[valid, 0] - before) / (after - before), steps, times)
    return found
