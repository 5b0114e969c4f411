"""Measures that show learnt cells gratings and bars, and so also serve cells that have no linear field."""

from typing import Any

import numpy as np

from neurosim.analysis import tuning
from neurosim.analysis.gabors import pixel_axes
from neurosim.experiments.coding.study import Group, Study, curves, only
from neurosim.model.arrays import FloatArray

PHASES = np.arange(12) * 2 * np.pi / 12
DIRECTIONS_DEG = np.arange(0, 360, 7.5)
DRIFTS = np.array([0, 0.06, 0.12, 0.2]) * 2 * np.pi  # a frame
STOPPED = 0.5


def _rates(study: Study, stimuli: FloatArray) -> FloatArray:
    """From (..., time or 1, y, x) to (..., unit), of the highest layer. Stimuli get the patches' usual contrast."""
    lead, cells = stimuli.shape[:-3], study.cells
    contrast = np.sqrt(2 * np.mean(np.square(study.patches[1].values[::50])))
    rows = (contrast * stimuli).astype(np.float32).reshape(-1, stimuli.shape[-3], 1, *stimuli.shape[-2:])
    return list(cells.rates(np.broadcast_to(rows, (len(rows), *cells.shape))).values())[-1].reshape(*lead, -1)


def _across(side: int, angles: Any, x: Any = 0, y: Any = 0) -> FloatArray:
    """(..., y, x): the distance from a line through a point."""
    angles, x, y = (np.asarray(one, np.float32)[..., None, None] for one in (angles, x, y))
    right, up = (one.astype(np.float32) for one in pixel_axes(side))
    return (right - x) * np.cos(angles) + (up - y) * np.sin(angles)


def gratings(study: Study) -> dict[str, Any]:
    frames, _, side, _ = study.cells.shape
    frequencies, drifts = np.geomspace(0.7 / side, 0.42, 16), DRIFTS if frames > 1 else DRIFTS[:1]
    shifts = (PHASES[:, None] - drifts[:, None, None] * np.arange(frames))[..., None, None].astype(np.float32)
    across = _across(side, np.radians(DIRECTIONS_DEG))[:, None, None, None]
    rates = np.array([_rates(study, np.cos(float(2 * np.pi * one) * across + shifts)) for one in frequencies])
    rates = np.moveaxis(rates, -1, 0)  # unit, frequency, direction, drift, phase
    means, units = rates.mean(-1), np.arange(len(rates))
    frequency, direction, drift = np.unravel_index(means.reshape(len(units), -1).argmax(1), means.shape[1:])
    by_phase, by_direction = rates[units, frequency, direction, drift], means[units, frequency, :, drift]
    by_orientation, angles = by_direction.reshape(len(units), 2, -1).max(1), DIRECTIONS_DEG[DIRECTIONS_DEG < 180]
    low, high, _ = tuning.crossings(by_orientation, angles, 0.5, 180)
    best, top = only(by_phase.any(1), by_direction.max(1)), only(by_phase.any(1), by_phase.max(1))
    opposite, f1_f0 = by_direction[units, direction - len(angles)], tuning.modulation(by_phase, PHASES, 2 * np.pi)
    steps = np.arange(-len(angles) // 2, len(angles) // 2 + 1)
    centred = np.take_along_axis(by_orientation, (direction[:, None] + steps) % len(angles), 1) / best[:, None]
    return {
        "f1_f0": f1_f0.round(5),
        "complex_share": only(np.isfinite(f1_f0), f1_f0 < 1),
        "phase_modulation": (top - by_phase.min(1)) / (top + by_phase.min(1)),
        "orientation_width_deg": high - low,
        "orthogonal_ratio": tuning.orthogonal_ratio(by_orientation),
        "drift_direction_index": only(frames > 1, (best - opposite) / (best + opposite)),
        "bar_range_cycles": _bar_ranges(study, np.radians(DIRECTIONS_DEG[direction]), frequencies[frequency]),
        "orientation_curves": curves(
            np.nanpercentile(centred, [50, 25, 75], 0).T[None], ("units", ["median"]), ("orientation_deg", steps * 7.5)
        ),
    }


def _bar_ranges(study: Study, angles: FloatArray, frequencies: FloatArray) -> FloatArray:
    """How far, in wavelengths, a thin bar can move while the response stays above half. It is bright or dark."""
    side, ranges = study.cells.shape[-1], []
    places = np.linspace(-0.7 * side, 0.7 * side, 85)
    for unit, (angle, frequency) in enumerate(zip(angles, frequencies, strict=True)):
        bars = 3 * np.exp(-np.square((_across(side, angle) - places[:, None, None]) / 0.6).clip(0, 50) / 2)
        rates = _rates(study, np.array([bars, -bars])[:, :, None])[..., unit]
        low, high, _ = tuning.crossings(rates[[rates.max(1).argmax()]], places, 0.5)
        ranges.append((high - low)[0] * frequency)
    return np.array(ranges)


def surrounds(study: Study) -> dict[str, Any]:
    """Find each unit's best small grating, then lengthen it, widen it, or surround it."""
    side, wavelength = study.cells.shape[-1], study.recipe.stage.wavelength_px
    phases, sizes = PHASES[:, None, None].astype(np.float32), np.geomspace(wavelength / 2, 1.5 * side, 7)

    def window(angle: Any, x: Any, y: Any, length: Any, width: Any) -> FloatArray:
        inside = (np.clip(one / 2 + 0.5 - np.abs(_across(side, turn, x, y)), 0, 1)
                  for one, turn in ((width, angle), (length, angle + np.pi / 2)))  # fmt: skip
        return next(inside) * next(inside)

    def grating(angle: Any, x: Any, y: Any) -> FloatArray:
        return np.cos(2 * np.pi / wavelength * _across(side, angle, x, y)[..., None, :, :] + phases)

    def shown(stimuli: FloatArray) -> FloatArray:
        return _rates(study, stimuli[..., None, :, :])

    x, y = (one.ravel() for one in np.meshgrid(*[np.linspace(-0.3, 0.3, 9) * side] * 2))
    angles = np.arange(8) * np.pi / 8
    small = [shown(window(one, x, y, wavelength, wavelength)[:, None] * grating(one, x, y)).mean(1) for one in angles]
    found = []
    for unit, (turn, place) in enumerate(zip(*np.divmod(np.vstack(small).argmax(0), len(x)), strict=True)):
        at = angles[turn], x[place], y[place]
        windows = window(*at, sizes[:, None, None, None], sizes[:, None, None])
        rates = shown(windows[:, :, None] * grating(*at))[..., unit]  # length, width, phase
        means = rates.mean(2)
        length, width = np.unravel_index(means.argmax(), means.shape)
        centre, top = windows[length, width], means.max() or np.nan
        crossed = shown(centre * grating(*at) + (1 - centre) * grating(at[0] + np.pi / 2, *at[1:]))[:, unit].mean()
        f1_f0 = tuning.modulation(rates[[length], width], PHASES, 2 * np.pi)[0]
        found.append([1 - means[-1, width] / top, 1 - means[length, -1] / top, 1 - crossed / top, f1_f0])
    end, sideways, crossed, f1_f0 = np.transpose(found)
    return {
        "end_stopping": end,
        "side_stopping": sideways,
        "cross_suppression": crossed,
        "local_f1_f0": f1_f0,
        "end_stopped_share": only(np.isfinite(end), end > STOPPED),
        "side_stopped_share": only(np.isfinite(end), sideways > STOPPED),
        "locally_complex_share": only(np.isfinite(end), f1_f0 < 1),
    }


GROUPS = [
    Group(
        gratings,
        {
            **dict.fromkeys(("f1_f0", "phase_modulation", "orientation_width_deg", "orthogonal_ratio"), "median"),
            **dict.fromkeys(("drift_direction_index", "bar_range_cycles"), "median"),
            "complex_share": "mean",
            "orientation_curves": "curves",
        },
    ),
    Group(
        surrounds,
        {
            **dict.fromkeys(("end_stopping", "side_stopping", "cross_suppression", "local_f1_f0"), "median"),
            **dict.fromkeys(("end_stopped_share", "side_stopped_share", "locally_complex_share"), "mean"),
        },
        "a stage of Gabor filters",
        lambda one: one.stage.kind == "gabors",
    ),
]
