"""The nearest window to each dense prototype, without measuring the distance to most windows.

Let P keep a few coordinates of an orthonormal basis, and Q the others. Then |x - w|^2 >= |Px - Pw|^2 + (|Qx| - |Qw|)^2,
which takes a short dot product. Only windows whose bound is below the least distance so far are measured.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from neurosim.engines.fast.compiling import helper, inline, kernel
from neurosim.engines.fast.kernels import BLOCK, PLACES, RUN, Tuner, dense_products, from_distance, window_energies
from neurosim.engines.fast.packing import aligned_copy, pack_values
from neurosim.engines.fast.pooling import buffer
from neurosim.engines.fast.simd import LANES, aligned_zeros, exceeding, fma, load, maximum, splat, store, total
from neurosim.model.arrays import FloatArray, IntArray
from neurosim.model.layers import Tuning
from neurosim.model.weights import Prototypes

MIN_TYPES, MIN_AFFERENTS, MAX_CHANNELS = 32, 48, 32  # outside these, the coordinates cost more than they save
AT_ONCE = 1024 * PLACES  # positions, whose bounds stay in the cache
MOST_CANDIDATES = 0.3  # of all pairs. Past this, dense products are quicker
ROUNDING = 2e-6  # of a squared norm


class Sketch(NamedTuple):
    """Each axis of the basis is a product of three vectors: over channels, columns and rows."""

    channels: FloatArray  # (vector, channel)
    columns: FloatArray
    rows: FloatArray
    axes: IntArray  # (axis, 3): its three vectors, in ascending order
    bounds: Tuner  # each type's Pw, |Qw| and -1/2, for a window's Px, |Qx| and |x|^2
    weights: FloatArray  # -w as (type, y, x and channel), flat, with rows padded to whole vectors
    mask: FloatArray  # 1 within such a row


class Windows(NamedTuple):
    short: FloatArray  # (position, coordinate), flat
    corners: IntArray  # where each starts in the canvas
    pitches: IntArray  # the step to its next row


def sketch(layer: Tuning, group: Prototypes) -> Sketch | None:
    """The vectors are the prototypes' own principal axes, and the products that hold most of their energy are kept."""
    (types, afferents), side = group.values.shape, group.window
    if types < MIN_TYPES or afferents < MIN_AFFERENTS or afferents > MAX_CHANNELS * side**2:
        return None
    w: FloatArray = group.values.reshape(types, -1, side, side).swapaxes(2, 3).astype(float)
    turned, vectors = w, []
    for axis in 1, 2, 3:
        flat = np.moveaxis(w, axis, 0).reshape(w.shape[axis], -1)
        vectors.append(np.ascontiguousarray(np.linalg.eigh(flat @ flat.T)[1].T))
        turned = np.moveaxis(np.tensordot(turned, vectors[-1], (axis, 1)), 3, axis)
    turned = turned.reshape(types, -1)
    order = np.argsort(-np.square(turned).sum(0), kind="stable")
    kept, rest = np.split(order, [10 + afferents // 10])
    short = np.column_stack([turned[:, np.sort(kept)], np.linalg.norm(turned[:, rest], axis=1), np.full(types, -0.5)])
    bounds = pack_values(layer, Prototypes(1, short), np.zeros((1, 1, 3), int), short.shape[1])
    padding = -(afferents // side) % LANES
    rows = np.pad(w.transpose(0, 3, 2, 1).reshape(types, side, -1), ((0, 0), (0, 0), (0, padding)))
    return Sketch(
        channels=vectors[0].astype(np.float32),
        columns=vectors[1].astype(np.float32),
        rows=vectors[2].astype(np.float32),
        axes=np.column_stack(np.unravel_index(np.sort(kept), w.shape[1:])),
        bounds=bounds,
        weights=aligned_copy(-rows),
        mask=np.pad(np.ones(afferents // side, np.float32), (0, padding)),
    )


@helper
def _slide(source: FloatArray, step: int, vector: FloatArray, count: int, out: FloatArray) -> None:
    for at in range(0, count, RUN):
        sums = splat(np.float32(0), RUN)
        for i in range(len(vector)):
            sums = fma(load(source, at + i * step, RUN), vector[i], sums)
        store(out, at, sums)


def blank_windows(count: int, own: Sketch) -> Windows:
    return Windows(aligned_zeros((count + PLACES) * own.bounds.channels), np.empty(count, int), np.empty(count, int))


@kernel
def sketch_windows(canvas: FloatArray, part: Any, tuner: Tuner, own: Sketch, windows: Windows, first: int) -> None:
    """Write the windows of one part, from the position `first` on."""
    side, channels, size, axes = tuner.window, tuner.channels, own.bounds.channels, own.axes
    short, corners, pitches = windows
    maps, most = canvas[part.start :], part.plane + side
    mixed, across, down = buffer(most, np.float32), buffer(most, np.float32), buffer(most, np.float32)
    energies, kept = buffer(most, np.float32), np.zeros(most)
    window_energies(maps, part, side, channels, energies)
    for axis in range(len(axes)):
        fresh = axis == 0 or axes[axis, 0] != axes[axis - 1, 0]
        for at in range(most if fresh else 0):
            mixed[at] = 0
            for channel in range(channels):
                mixed[at] += own.channels[axes[axis, 0], channel] * maps[at * channels + channel]
        if fresh or axes[axis, 1] != axes[axis - 1, 1]:
            _slide(mixed, 1, own.columns[axes[axis, 1]], part.plane, across)
        _slide(across, part.pitch, own.rows[axes[axis, 2]], part.height * part.pitch, down)
        for at in range(part.height * part.pitch):
            kept[at] += down[at] * down[at]
        for y in range(part.height):
            for x in range(part.width):
                short[np.uint64((first + y * part.width + x) * size + axis)] = down[np.uint64(y * part.pitch + x)]
    for y in range(part.height):
        for at in range(y * part.pitch, y * part.pitch + part.width):
            short[first * size + size - 2] = np.sqrt(max(energies[at] * (1 + ROUNDING) - kept[at], 0))
            short[first * size + size - 1] = energies[at]
            corners[first], pitches[first] = part.start + at * channels, part.pitch * channels
            first += 1


@inline
def _distance(canvas: FloatArray, start: int, pitch: int, own: Sketch, number: int, side: int) -> Any:
    weights, mask = own.weights, own.mask
    even = odd = splat(np.float32(0), LANES)
    for at in range(0, len(mask), LANES):
        first, inside = number * side * len(mask) + at, load(mask, at, LANES)
        for y in range(side):
            difference = fma(
                load(canvas, start + y * pitch + at, LANES), inside, load(weights, first + y * len(mask), LANES)
            )
            even, odd = odd, fma(difference, difference, even)
    return total(even + odd)


@helper
def _likeliest(scores: FloatArray, count: int, places: IntArray) -> None:
    """For each lane, the position with the highest score."""
    highest = splat(np.float32(-np.inf), BLOCK)
    for at in range(count):
        score = load(scores, at * BLOCK, BLOCK)
        bits, highest = exceeding(score, highest), maximum(score, highest)
        while bits:
            places[trailing_zeros(bits)], bits = at, bits & (bits - 1)


@helper
def _candidates(scores: FloatArray, count: int, floors: FloatArray, places: IntArray, found: IntArray) -> Any:
    """For each lane, the positions whose score is above its floor, and how many they are. Return their sum."""
    found[:] = 0
    for at in range(count):
        bits = exceeding(load(scores, at * BLOCK, BLOCK), load(floors, 0, BLOCK))
        while bits:
            lane, bits = trailing_zeros(bits), bits & (bits - 1)
            places[lane, found[lane]] = at
            found[lane] += 1
    return found.sum()


@kernel
def nearest(
    canvas: FloatArray, windows: Windows, tuner: Tuner, own: Sketch, firsts: IntArray, out: FloatArray
) -> IntArray:
    """Write the best rates of the blocks of types that start at `firsts`. Return those whose bounds exclude too little.

    A bound is |w|^2 - 2 score. The likeliest window gives a first distance to beat, and so a floor for the scores.
    """
    short, corners, pitches = windows
    schedule, side, left = (
        np.empty((AT_ONCE // PLACES, PLACES + 4), np.int64),
        tuner.window,
        np.zeros(len(firsts), np.bool_),
    )
    for row in range(len(schedule)):
        for place in range(PLACES):
            schedule[row, place] = row * PLACES + place
        schedule[row, 6], schedule[row, 7], schedule[row, 8], schedule[row, 9] = 0, 1, 0, 1
    scores, floors, least = buffer(AT_ONCE * BLOCK, np.float32), buffer(BLOCK, np.float32), buffer(BLOCK, np.float32)
    places, found = np.empty((BLOCK, AT_ONCE + 16), np.int32), np.zeros(BLOCK, np.int64)
    for block in range(len(firsts)):
        first = firsts[block]
        lanes, allowed = min(BLOCK, len(out) - first), MOST_CANDIDATES * BLOCK * len(corners)
        least[:BLOCK], floors[:BLOCK] = np.inf, np.inf
        for start in range(0, len(corners), AT_ONCE):
            count, rest = min(AT_ONCE, len(corners) - start), short[start * own.bounds.channels :]
            dense_products(rest, 0, schedule[: -(-count // PLACES)], own.bounds, first, scores)
            _likeliest(scores, count, found)
            for lane in range(lanes):
                at, number = start + found[lane], first + lane
                least[lane] = min(least[lane], _distance(canvas, corners[at], pitches[at], own, number, side))
                floors[lane] = (tuner.energy[number] * (1 + ROUNDING) - least[lane]) / 2
            allowed -= _candidates(scores, count, floors, places, found)
            if allowed < 0:
                left[block] = True
                break
            for lane in range(lanes):
                for place in places[lane, : found[lane]]:
                    if scores[place * BLOCK + lane] > floors[lane]:
                        at, number = start + place, first + lane
                        least[lane] = min(least[lane], _distance(canvas, corners[at], pitches[at], own, number, side))
                        floors[lane] = (tuner.energy[number] * (1 + ROUNDING) - least[lane]) / 2
        store(least, 0, from_distance(tuner.output, load(least, 0, BLOCK), load(tuner.gain, first, BLOCK)))
        for lane in range(lanes):
            out[first + lane] = least[lane]
    return firsts[left]
