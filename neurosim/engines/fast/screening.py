"""Global pools of sparse Gaussian units at rest, which need only the positions that come near the best.

A distance only grows with each afferent. So all positions start on a lower bound, summed in 16 bits, and drop out in
stages as it passes a distance that some position reaches. Those that remain are measured in float32.
"""

from typing import Any, NamedTuple

import numpy as np

from neurosim.engines.fast.compiling import helper, kernel
from neurosim.engines.fast.kernels import GAUSSIAN, Tuner
from neurosim.engines.fast.pooling import Pool, buffer
from neurosim.engines.fast.simd import LANES, add_square, exp2, load, lowest, repeated, splat, store, total
from neurosim.model.arrays import FloatArray, IntArray

GROUP = 2 * LANES  # positions along a row, which stay or drop out together
STAGES = (0.28, 0.58, 1.0)  # shares of the afferents
TOLERANCE = 2e-5  # the terms that a softmax leaves out weigh less than this share of it together
_FAR, _FULL = np.float32(1e30), np.uint16(2**16 - 1)


class Screen(NamedTuple):
    """Each type's afferents, in the order in which they are likely to differ most from an input."""

    weights: FloatArray  # (type, afferent)
    places: IntArray
    stops: IntArray  # of each stage's afferents
    low: float  # no rate or weight is less
    high: float  # no weight is more
    farthest: float  # the distance at which a bound may be full


def screen(tuner: Tuner) -> Screen:
    types, afferents, _ = tuner.places.shape
    weights = tuner.weights[: types * afferents].reshape(types, afferents)
    order = np.argsort(-np.abs(weights - 0.75 * weights.mean(1, keepdims=True)))
    return Screen(
        weights=np.take_along_axis(weights, order, 1),
        places=np.take_along_axis(tuner.places, order[..., None], 1),
        stops=np.unique(np.minimum(np.maximum(np.multiply(STAGES, afferents).astype(int), 10), afferents)),
        low=min(float(weights.min()), 0.0),
        high=float(weights.max()),
        farthest=1.5 * float(tuner.energy.max()),  # the best window is seldom much worse than a blank one
    )


def scale_for(own: Screen, highest_rate: float) -> float:
    """Levels are (rate - low) * scale, in 15 bits, so that their differences fit in 16."""
    return min(32766 / (max(own.high, highest_rate) - own.low + 1e-9), 2**16 / (own.farthest + 1e-18) ** 0.5)


@kernel
def round_rates(rates: FloatArray, levels: IntArray, low: float, scale: float) -> None:
    for at in range(len(rates)):
        levels[at] = np.int32((rates[at] - np.float32(low)) * np.float32(scale) + np.float32(0.5))


@helper
def _groups(parts: Any) -> tuple[IntArray, IntArray, FloatArray]:
    """Where each group starts; and its first bounds and distances, which are far where a row has ended."""
    size = 0
    for part in parts:
        size += part.height * -(-part.width // GROUP)
    starts, bounds, distances = (
        np.empty(size, np.int64),
        buffer(size * GROUP, np.uint16),
        buffer(size * GROUP, np.float32),
    )
    group = 0
    for part in parts:
        for y in range(part.height):
            for x in range(0, part.width, GROUP):
                starts[group] = part.start + y * part.pitch + x
                for at in range(group * GROUP + part.width - x, (group + 1) * GROUP):
                    bounds[at], distances[at] = _FULL, _FAR
                group += 1
    return starts, bounds, distances


@helper
def _add(maps: Any, offsets: IntArray, weights: Any, starts: IntArray, chosen: IntArray, sums: Any, least: Any) -> None:
    """Add these afferents' terms to the chosen groups, from one of `sums` to the other. List each one's `least`."""
    (before, after), last = sums, len(chosen) - 1
    for i in range(0, len(chosen), 4):
        g, h, k, m = (
            chosen[i],
            chosen[np.uint64(min(i + 1, last))],
            chosen[np.uint64(min(i + 2, last))],
            chosen[np.uint64(min(i + 3, last))],
        )
        p, q, r, s = starts[g], starts[h], starts[k], starts[m]
        a, b = load(before, g * GROUP, GROUP), load(before, h * GROUP, GROUP)
        c, d = load(before, k * GROUP, GROUP), load(before, m * GROUP, GROUP)
        for j in range(len(offsets)):
            w, at = repeated(weights[j], a), offsets[j]
            a, b = add_square(load(maps, p + at, GROUP), w, a), add_square(load(maps, q + at, GROUP), w, b)
            c, d = add_square(load(maps, r + at, GROUP), w, c), add_square(load(maps, s + at, GROUP), w, d)
        store(after, g * GROUP, a)
        store(after, h * GROUP, b)
        store(after, k * GROUP, c)
        store(after, m * GROUP, d)
        least[i], least[i + 1], least[i + 2], least[i + 3] = lowest(a), lowest(b), lowest(c), lowest(d)


@helper
def _lowest_at(floors: IntArray, count: int) -> int:
    """Many times as fast as numba's argmin."""
    store(floors, count, splat(_FULL, GROUP))
    least, first = _FULL, 0
    for at in range(0, count, GROUP):
        own = lowest(load(floors, at, GROUP))
        if own < least:
            least, first = own, at
    while floors[first] != least:
        first += 1
    return first


@helper
def _limit(bound: int, afferents: int, margin: float) -> int:
    """The highest bound of a position within `margin` of one that has this whole `bound`.

    Rounding moves each difference by at most one level, and each square loses less than one.
    """
    slack = 1.01 * np.sqrt(afferents / 2**16)
    return int(min((np.sqrt((np.sqrt(bound + afferents) + slack) ** 2 + margin) + slack) ** 2, _FULL))


@helper
def _softmax(distances: FloatArray, chosen: IntArray, least: float, gain: float, pool: Pool) -> float:
    upper = lower = splat(np.float32(0), GROUP)
    for group in chosen:
        exponent = (load(distances, group * GROUP, GROUP) - least) * gain
        upper, lower = upper + exp2(exponent * (pool.q + 1)), lower + exp2(exponent * pool.q)
    peak = 2.0 ** (np.float64(gain) * least)
    return peak * total(upper) * peak**pool.q / (pool.k + total(lower) * peak**pool.q)


@kernel
def screened_pool(
    canvas: FloatArray, rounded: Any, parts: Any, tuner: Tuner, own: Screen, pool: Pool, out: Any, types: IntArray
) -> None:
    """All parts have one pitch and one plane, so that an afferent has one offset. `rounded` is levels and scale."""
    (maps, scale), (starts, first_bounds, first_distances) = rounded, _groups(parts)
    size, afferents, plane, pitch = len(starts), own.weights.shape[1], parts[0].plane, parts[0].pitch
    bounds, spare, floors = buffer(size * GROUP, np.uint16), buffer(size * GROUP, np.uint16), buffer(size, np.uint16)
    distances, nearest = buffer(size * GROUP, np.float32), buffer(size, np.float32)
    every, kept, whole = np.arange(size).astype(np.uint32), np.empty(size, np.uint32), np.empty(4, np.uint16)
    offsets, levels = np.empty(afferents, np.int64), np.empty(afferents, np.uint32)
    for t in types:
        for j in range(afferents):
            offsets[j] = own.places[t, j, 0] * plane + own.places[t, j, 1] * pitch + own.places[t, j, 2]
            levels[j] = np.int32((own.weights[t, j] - own.low) * scale + 0.5) * 0x10001
        margin = np.log2(TOLERANCE / (size * GROUP)) / (pool.q * tuner.gain[t]) * scale**2 / 2**16 if pool.q else 0.0
        live, before, best, done = every, first_bounds, _FULL, 0
        for stop in own.stops:
            _add(maps, offsets[done:stop], levels[done:stop], starts, live, (before, bounds), floors)
            likeliest = _lowest_at(floors, len(live))
            _add(maps, offsets[stop:], levels[stop:], starts, live[likeliest : likeliest + 1], (bounds, spare), whole)
            best = min(best, whole[0])
            limit, count = _limit(best, afferents, margin), np.uint64(0)
            for i in range(len(live)):
                kept[count] = live[i]
                count += np.uint64(floors[i] <= limit)
            live, before, done = kept[:count], bounds, stop
        _add(canvas, offsets, own.weights[t], starts, live, (first_distances, distances), nearest)
        least = _FAR
        for i in range(len(live)):
            least = min(least, nearest[i])
        if pool.q:
            out[t] = _softmax(distances, live, least, tuner.gain[t], pool)
        else:
            out[t] = 2 ** (tuner.gain[t] * least) if tuner.output == GAUSSIAN else least
