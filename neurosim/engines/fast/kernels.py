"""The compiled loops.

Each kernel computes a few S features at a time into a *tile*, laid out (row, column, channel), and pools that
tile at once. No S map exists beyond it; to store one is to pool it with windows of one unit. In time, the tile
is the drive of units whose rates are kept in the same layout, and those are pooled.
All are serial and release the GIL. Threads may share the blocks of features, which start at `firsts`, and no sum runs
across blocks. So a result depends neither on its batch nor on the number of threads.
"""

from typing import Any, NamedTuple

import numpy as np

from neurosim.engines.fast.compiling import helper, inline, kernel
from neurosim.engines.fast.euler import Cells, integrate
from neurosim.engines.fast.pooling import Pool, aligned, begin, buffer, finish, gather, workspace
from neurosim.engines.fast.simd import (
    LANES,
    REGISTERS,
    exp2,
    fma,
    interleave,
    load,
    maximum,
    narrow,
    splat,
    sqrt,
    store,
    widen,
)
from neurosim.model.arrays import FloatArray, IntArray

GAUSSIAN, DOT_SIGMOID, DOT_RECTIFIED, NEGATIVE_DISTANCE = range(4)

PLACES = 6  # positions that share each load of dense weights
BLOCK = LANES * REGISTERS // 8  # dense types, or filter positions, in one accumulator: six fill the registers
RUN = 8 * LANES  # positions that share each sparse afferent's offset and weight
MOST_SPREAD = 32  # sources with more channels than this would leave the cache if they were spread over the lanes

PART = np.dtype(
    [
        (name, np.int64)
        for name in ("start", "pitch", "plane", "height", "width", "rows", "columns", "first", "stop", "size")
    ],
    align=True,
)
"""One S band's rectangle: where its input starts in the canvas, and the strides and size there; where its row and
column spans start in `Pool.spans`; which rows of the schedule or of the taps are its own; and its filters' size."""


class Tuner(NamedTuple):
    """Prototypes packed for `tune_pool`, padded to whole blocks."""

    dense: bool
    output: int
    window: int
    channels: int
    weights: FloatArray  # sparse: (type, afferent); dense: (block, y, x, channel, type in block); both flat
    places: IntArray  # sparse: (type, afferent, 3): channel, y, x
    energy: FloatArray  # (type,): |w|^2
    gain: FloatArray  # (type,): what multiplies the distance or the cosine, in the exponent of 2
    bias: float
    k: float


@kernel
def pool_stored(
    rates: FloatArray, corners: IntArray, pitches: IntArray, parts: Any, pool: Pool, out: Any, firsts: IntArray
) -> None:
    """Pool stored `rates` into `out`: (feature, row, column).

    `corners` is (part, feature): where each rectangle starts. Its rows lie that part's one of `pitches` apart.
    """
    most = widest = 0
    for part in parts:
        most, widest = max(most, part.plane + LANES), max(widest, part.width)
    planes, tile = buffer(most * LANES, np.float32), buffer(most * LANES, np.float32)
    work = workspace(out, LANES, widest)
    for first in firsts:
        begin(pool, work)
        for number in range(len(parts)):
            part = parts[number]
            for lane in range(min(LANES, len(out) - first)):
                for y in range(part.height):
                    start, to = corners[number, first + lane] + y * pitches[number], lane * most + y * part.width
                    for x in range(0, part.width, LANES):
                        store(planes, to + x, load(rates, start + x, LANES))
            for at in range(0, part.plane, LANES):
                interleave(planes, at, most, LANES, tile, at * LANES, LANES)
            gather(tile, part, LANES, pool, work, out.shape[1], out.shape[2])
        finish(LANES, pool, work, out, first)


@helper
def rates_of(tile: FloatArray, part: Any, channels: int, cells: Cells, at: int) -> tuple[FloatArray, int]:
    """Return the tile, or in time the rates from `at` on after a step towards it; and where the next tile's lie."""
    if not len(cells.rates):
        return tile, at
    size = part.height * part.pitch * channels
    size += -size % LANES
    integrate(tile, cells, at, size)
    return cells.rates[at:], at + size


@inline
def from_distance(output: int, distance: Any, gain: Any) -> Any:
    return exp2(distance * gain) if output == GAUSSIAN else 0 - distance


@inline
def _from_dot(dot: Any, energy: Any, gain: Any, bias: float, k: float) -> Any:
    exponent = fma(dot / (sqrt(energy) + k), gain, bias)
    return 1 / (1 + exp2(0 - maximum(0 - exponent, -120)))


@helper
def _stretches(part: Any, window: int) -> tuple[int, int]:
    """A part's positions are cut into one stretch for each lane. Return its length, and that of its inputs."""
    length = -(-((part.height - 1) * part.pitch + part.width) // RUN) * (RUN // LANES)
    return length, -(-(length + (window - 1) * (part.pitch + 1)) // LANES) * LANES


@helper
def _spread(canvas: FloatArray, parts: Any, window: int, channels: int) -> tuple[FloatArray, IntArray]:
    """Turn (channel, position) into (channel, place in the stretch, lane). Return it, and where each part starts.

    An afferent's offset then moves by whole vectors. Loads that straddle cache lines would be half as fast.
    """
    starts = np.zeros(len(parts) + 1, np.int64)
    for number in range(len(parts)):
        starts[number + 1] = starts[number] + channels * _stretches(parts[number], window)[1] * LANES
    spread = aligned(np.empty(starts[-1] + LANES + 16, np.float32))
    for number in range(len(parts)):
        part = parts[number]
        length, inputs = _stretches(part, window)
        for channel in range(channels):
            for at in range(0, inputs, LANES):
                to = starts[number] + (channel * inputs + at) * LANES
                interleave(canvas, part.start + channel * part.plane + at, length, LANES, spread, to, LANES)
    return spread, starts


@helper
def _sparse_tile(
    maps: FloatArray, part: Any, tuner: Tuner, output: int, first: int, types: int, scratch: Any, tile: FloatArray
) -> None:
    """LANES types in turn, with positions in the lanes. `maps` is (channel, position), or comes from `_spread`."""
    places, weights, gains = tuner.places, tuner.weights, tuner.gain
    offsets, rates = scratch
    afferents, (length, inputs) = places.shape[1], _stretches(part, tuner.window)
    spread = tuner.channels <= MOST_SPREAD
    plane, unit, step, gap = (inputs, LANES, 1, length * LANES) if spread else (part.plane, 1, LANES, LANES)
    for t in range(types):
        for j in range(afferents):
            channel, y, x = places[first + t, j, 0], places[first + t, j, 1], places[first + t, j, 2]
            offsets[t, j] = (channel * plane + y * part.pitch + x) * unit
    for at in range(0, length * LANES, RUN):
        for t in range(types):
            total, base = splat(np.float32(0), RUN), (first + t) * afferents
            if output == DOT_SIGMOID:
                energy = total
                for j in range(afferents):
                    rate = load(maps, at + offsets[t, j], RUN)
                    total, energy = fma(rate, weights[np.uint64(base + j)], total), fma(rate, rate, energy)
                store(rates, t * RUN, _from_dot(total, energy, gains[first + t], tuner.bias, tuner.k))
            else:
                for j in range(afferents):
                    difference = weights[np.uint64(base + j)] - load(maps, at + offsets[t, j], RUN)
                    total = fma(difference, difference, total)
                store(rates, t * RUN, from_distance(output, total, gains[first + t]))
        for lane in range(0, RUN, LANES):
            interleave(rates, lane, RUN, LANES, tile, (at + lane) * step, gap)


@helper
def window_energies(maps: FloatArray, part: Any, window: int, channels: int, energies: FloatArray) -> None:
    """Write over zeros |x|^2 of the window that starts at each position of a part, laid out (row, column, channel)."""
    for at in range(part.plane + window):
        for channel in range(channels):
            energies[at] += maps[at * channels + channel] ** 2
    for step, count in (1, part.plane), (part.pitch, part.height * part.pitch):
        for at in range(0, count, LANES):
            total = splat(np.float32(0), LANES)
            for i in range(window):
                total = total + load(energies, at + i * step, LANES)
            store(energies, at, total)


@helper
def dense_products(canvas: FloatArray, pitch: int, schedule: IntArray, tuner: Tuner, first: int, tile: Any) -> None:
    """BLOCK types in the lanes, PLACES positions at a time.

    A row of `schedule` holds the positions, then the rows and columns of their windows that are not all overhang.
    """
    weights, window, channels = tuner.weights, tuner.window, tuner.channels
    for i in range(len(schedule)):
        p0, p1, p2 = schedule[i, 0], schedule[i, 1], schedule[i, 2]
        p3, p4, p5 = schedule[i, 3], schedule[i, 4], schedule[i, 5]
        a = b = c = d = e = f = splat(np.float32(0), BLOCK)
        for y in range(schedule[i, 6], schedule[i, 7]):
            line, base = y * pitch * channels, (first * window + y * BLOCK) * window * channels
            for j in range(schedule[i, 8] * channels, schedule[i, 9] * channels):
                w = load(weights, base + j * BLOCK, BLOCK)
                a = fma(w, canvas[np.uint64(line + p0 * channels + j)], a)
                b = fma(w, canvas[np.uint64(line + p1 * channels + j)], b)
                c = fma(w, canvas[np.uint64(line + p2 * channels + j)], c)
                d = fma(w, canvas[np.uint64(line + p3 * channels + j)], d)
                e = fma(w, canvas[np.uint64(line + p4 * channels + j)], e)
                f = fma(w, canvas[np.uint64(line + p5 * channels + j)], f)
        store(tile, p0 * BLOCK, a)
        store(tile, p1 * BLOCK, b)
        store(tile, p2 * BLOCK, c)
        store(tile, p3 * BLOCK, d)
        store(tile, p4 * BLOCK, e)
        store(tile, p5 * BLOCK, f)


@helper
def _dense_tile(
    canvas: FloatArray, energies: FloatArray, part: Any, schedule: IntArray, tuner: Tuner, first: int, tile: FloatArray
) -> None:
    channels, output = tuner.channels, tuner.output
    dense_products(canvas[part.start :], part.pitch, schedule[part.first : part.stop], tuner, first, tile)
    stored, gain = load(tuner.energy, first, BLOCK), load(tuner.gain, first, BLOCK)
    for y in range(part.height):
        for at in range(y * part.pitch, y * part.pitch + part.width):
            dot, energy = load(tile, at * BLOCK, BLOCK), splat(energies[part.start // channels + at], BLOCK)
            if output == DOT_SIGMOID:
                store(tile, at * BLOCK, _from_dot(dot, energy, gain, tuner.bias, tuner.k))
            elif output == DOT_RECTIFIED:
                drive = fma(dot, 1 / (np.sqrt(energies[part.start // channels + at]) + tuner.k), tuner.bias)
                store(tile, at * BLOCK, 0 - maximum(0 - maximum(drive, 0), -1))
            else:
                store(tile, at * BLOCK, from_distance(output, maximum(fma(dot, -2, energy + stored), 0), gain))


@kernel
def tune_pool(
    canvas: FloatArray, parts: Any, schedule: Any, tuner: Tuner, cells: Cells, pool: Pool, out: Any, firsts: IntArray
) -> None:
    """Tune and pool the types of one window size into `out`: (type, row, column)."""
    block, most, widest, at = BLOCK if tuner.dense else LANES, 0, 0, 0
    for part in parts:
        most, widest = max(most, part.height * part.pitch), max(widest, part.width)
    tile, work = buffer((most + RUN) * block, np.float32), workspace(out, block, widest)
    scratch = np.empty((LANES, tuner.places.shape[1]), np.int64), buffer(LANES * RUN, np.float32)
    prepared, starts = canvas, parts["start"].copy()
    if tuner.dense:
        prepared = buffer(len(canvas) // tuner.channels, np.float32)
        for part in parts:
            energies = prepared[part.start // tuner.channels :]
            window_energies(canvas[part.start :], part, tuner.window, tuner.channels, energies)
    elif tuner.channels <= MOST_SPREAD:
        prepared, starts = _spread(canvas, parts, tuner.window, tuner.channels)
    # The maximum of Gaussians is the Gaussian of the least distance, and there are fewer of those.
    late = tuner.output == GAUSSIAN and not (tuner.dense or pool.q or len(cells.rates))
    output = NEGATIVE_DISTANCE if late else tuner.output
    if late:
        pool = Pool(pool.spans, 0, pool.k, -np.inf, 0.0, 1.0)
    for first in firsts:
        begin(pool, work)
        for number in range(len(parts)):
            part = parts[number]
            if tuner.dense:
                _dense_tile(canvas, prepared, part, schedule, tuner, first, tile)
            else:
                types = min(LANES, len(out) - first)
                _sparse_tile(prepared[starts[number] :], part, tuner, output, first, types, scratch, tile)
            rates, at = rates_of(tile, part, block, cells, at)
            gather(rates, part, block, pool, work, out.shape[1], out.shape[2])
        for cell in range(0, out[0].size * LANES if late else 0, LANES):
            exponent = narrow(load(work[2], cell, LANES)) * (0 - load(tuner.gain, first, LANES))
            store(work[2], cell, widen(exp2(exponent)))
        finish(block, pool, work, out, first)
