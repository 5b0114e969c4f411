"""Gabor functions, and their fits to many fields at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from neurosim.analysis.spectra import envelopes, spectral_peaks
from neurosim.errors import NeurosimError
from neurosim.model.arrays import BoolArray, FloatArray

ITERATIONS = 40
STARTS = ((1, 1), (1, 0.6), (0.6, 0.6))  # the frequency and the envelope, over their first estimates
MIN_FIT = 0.7  # of the variance, for a field to count as a Gabor
FIELDS_AT_ONCE = 64
# On the amplitudes. An odd Gabor hardly changes as its frequency goes to 0 and its amplitude grows to match.
RIDGE = np.array([0, 0, 0, 0, 0, 0, 2e-3, 2e-3], np.float32)


class Gabors(NamedTuple):
    """exp(-u^2 / 2 width^2 - v^2 / 2 length^2) cos(2 pi frequency u + phase), with u across the stripes.

    Lengths are in pixels, from the middle of the patch and with y upwards. At orientation 0 stripes are vertical.
    """

    x: FloatArray
    y: FloatArray
    orientation_deg: FloatArray
    frequency: FloatArray
    width: FloatArray
    length: FloatArray
    phase_deg: FloatArray
    explained: FloatArray  # the share of a field's energy

    def accepted(self, side: int) -> BoolArray:
        """A fit whose centre lies off the patch rests on a flank, and says little about the shape."""
        return (self.explained >= MIN_FIT) & (np.maximum(np.abs(self.x), np.abs(self.y)) <= side / 2 - 1)


def pixel_axes(side: int) -> tuple[FloatArray, FloatArray]:
    """x of each column, (1, column), and y of each row, (row, 1), from the middle."""
    axis = np.arange(side) - (side - 1) / 2
    return axis[None], -axis[:, None]


def values_and_slopes(parameters: FloatArray, side: int) -> tuple[FloatArray, FloatArray]:
    """(fit, pixel) and (fit, parameter, pixel).

    Parameters are x, y, the angle, radians a pixel, the logarithms of width and length, and two amplitudes.
    """
    x0, y0, angle, wavenumber, log_width, log_length, even, odd = parameters.T[..., None]
    x, y = (one.ravel().astype(parameters.dtype) for one in np.broadcast_arrays(*pixel_axes(side)))
    cos, sin, narrow, short = np.cos(angle), np.sin(angle), np.exp(-2 * log_width), np.exp(-2 * log_length)
    u, v = (x - x0) * cos + (y - y0) * sin, (y - y0) * cos - (x - x0) * sin
    envelope = np.exp(np.maximum(-(u * u * narrow + v * v * short) / 2, -20))  # denormal numbers are slow
    by_even, by_odd = envelope * np.cos(wavenumber * u), envelope * np.sin(wavenumber * u)
    values, by_phase = even * by_even + odd * by_odd, odd * by_even - even * by_odd
    by_u, by_v = wavenumber * by_phase - values * u * narrow, -values * v * short
    slopes = [sin * by_v - cos * by_u, -sin * by_u - cos * by_v, v * by_u - u * by_v, u * by_phase]
    return values, np.stack([*slopes, values * u * u * narrow, -v * by_v, by_even, by_odd], 1)


def fit_gabors(fields: ArrayLike) -> Gabors:
    """Fit each of (field, y, x) by least squares, from three starts."""
    fields = np.asarray(fields, float)
    if fields.ndim != 3 or not fields.size or fields.shape[1] != fields.shape[2] or not np.isfinite(fields).all():
        raise NeurosimError(f"The fields have the shape {fields.shape}. Give finite, square ones, as (field, y, x).")
    parts = [_fit(fields[first : first + FIELDS_AT_ONCE]) for first in range(0, len(fields), FIELDS_AT_ONCE)]
    x, y, angle, wavenumber, log_width, log_length, even, odd, explained = np.vstack(parts).T
    half_turns, angle = np.divmod(angle, np.pi)
    phase = np.arctan2(-odd * np.sign(wavenumber) * (-1) ** half_turns, even)
    frequency, sizes = np.abs(wavenumber) / (2 * np.pi), np.exp([log_width, log_length])
    return Gabors(x, y, np.degrees(angle), frequency, sizes[0], sizes[1], np.degrees(phase), explained)


def _fit(fields: FloatArray) -> FloatArray:
    """Levenberg and Marquardt's method, with a damping of its own for each fit."""
    side, norms = fields.shape[1], np.linalg.norm(fields, axis=(1, 2), keepdims=True)
    fields = fields / np.where(norms > 0, norms, 1)
    frequency, orientation_deg = spectral_peaks(fields)
    x, y, width, length = envelopes(fields, orientation_deg)
    sizes = np.log(np.clip(np.nan_to_num([width, length], nan=1) / 2.355, 0.7, side / 2))
    first = np.stack(
        [x, y, np.radians(orientation_deg), 2 * np.pi * np.maximum(frequency, 0.04), *sizes, 0 * x, 0 * x], 1
    )
    now = np.vstack([first * [1, 1, 1, f, 1, 1, 1, 1] + np.log([1, 1, 1, 1, s, s, 1, 1]) for f, s in STARTS])
    targets = np.tile(fields.reshape(len(fields), -1), (len(STARTS), 1)).astype(np.float32)
    limits = [side, side, np.inf, 1.42 * np.pi, np.log(2 * side), np.log(2 * side), 1e3, 1e3]
    lowest = np.array([-side, -side, -np.inf, -limits[3], np.log(0.3), np.log(0.3), -1e3, -1e3])

    def local(parameters: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        values, slopes = values_and_slopes(parameters.astype(np.float32), side)
        misses = targets - values
        errors, pull = (misses * misses).sum(1), slopes @ misses[..., None] - (RIDGE * parameters)[..., None]
        return errors + parameters**2 @ RIDGE, slopes @ slopes.swapaxes(1, 2) + np.diag(RIDGE), pull

    (errors, curvature, pull), damping = local(now), np.full(len(now), 1e-2)
    for _ in range(ITERATIONS):
        damped = np.eye(8) * (damping[:, None, None] * curvature + 1e-7)
        tried = np.clip(now + np.linalg.solve(curvature + damped, pull)[..., 0], lowest, limits)
        found = local(tried)
        better = found[0] < errors
        for kept, new in zip((now, errors, curvature, pull), (tried, *found), strict=True):
            kept[better] = new[better]
        damping = np.clip(damping * np.where(better, 0.3, 5), 1e-5, 1e6)
    best = errors.reshape(len(STARTS), -1).argmin(0) * len(fields) + np.arange(len(fields))
    return np.column_stack([now[best], (1 - errors[best] + now[best] ** 2 @ RIDGE) * (norms.ravel() > 0)])
