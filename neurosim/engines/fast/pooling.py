"""How every kernel pools its tiles: `begin`, `gather` for each tile, and `finish`."""

from typing import Any, NamedTuple

import numpy as np

from neurosim.engines.fast.compiling import helper, inline, kernel
from neurosim.engines.fast.simd import (
    LANES,
    REGISTERS,
    SLACK,
    above,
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

STRIP = LANES * REGISTERS // 8  # elements pooled down a tile together
WIDE = 4 * LANES  # the same where a step is one instruction


class Pool(NamedTuple):
    spans: IntArray  # (n, 2): start and stop of each window, within its part
    q: int  # 0 for a hard max
    k: float
    empty: float  # the maximum of nothing
    gain: float  # above 0 for an energy, which is (gain * sum(x^q))^r
    r: float


@helper
def aligned(raw: Any) -> Any:
    """Skip up to 63 bytes, to the start of a cache line."""
    return raw[-np.int64(raw.ctypes.data) % 64 // raw.itemsize :]


@helper
def buffer(size: int, dtype: Any) -> Any:
    return aligned(np.zeros(size + SLACK + 32, dtype))


@helper
def workspace(out: FloatArray, channels: int, width: int) -> Any:
    """Numerators and denominators: for a row of windows pooled downwards, and for finished windows; and scratch."""
    line, cells = width * channels, out.shape[1] * out.shape[2] * (channels + -channels % LANES)
    sums = buffer(line, np.float64), buffer(line, np.float64), buffer(cells, np.float64), buffer(cells, np.float64)
    return (*sums, buffer(LANES * LANES, np.float32))


@inline
def _power(x: Any, q: int) -> Any:
    if q == 16:  # the bundled exponent, without the loop's branches
        x = x * x
        x = x * x
        x = x * x
        return x * x
    while q & 1 == 0:
        x, q = x * x, q >> 1
    result = x
    while q > 1:
        x, q = x * x, q >> 1
        if q & 1:
            result = result * x
    return result


@inline
def _largest(tile: FloatArray, at: int, rows: int, step: int, lanes: int) -> Any:
    largest = load(tile, at, lanes)
    for y in range(1, rows):
        largest = maximum(load(tile, at + y * step, lanes), largest)
    return largest


@helper
def begin(pool: Pool, work: Any) -> None:
    work[2][:] = pool.empty
    if pool.q:
        work[3][:] = 0.0


@helper
def gather(tile: FloatArray, part: Any, channels: int, pool: Pool, work: Any, height: int, width: int) -> None:
    """Add one tile to `height` x `width` windows: down the rows, then along them.

    The softmax is sum(x^(q+1)) / (k + sum(x^q)). Those powers leave the range of float32. So down a column the rates
    are raised as shares of its largest, and along a row they are summed in float64.
    """
    line, line_below, total, total_below, _ = work
    spans, q, step = pool.spans, pool.q, part.pitch * channels
    # Smaller rates, and smaller shares, would make denormal powers, which are slow.
    floor, least = np.float32(max(pool.k ** (1 / (q + 1)), 1e-37)), np.float32(2 ** (-120 / (q + 1)))
    padded = channels + -channels % LANES
    for row in range(height):
        top, bottom = spans[part.rows + row, 0], spans[part.rows + row, 1]
        if top == bottom:
            continue
        if q:
            for at in range(0, part.width * channels, STRIP):
                largest = _largest(tile, top * step + at, bottom - top, step, STRIP)
                upper = lower = splat(np.float32(0), STRIP)
                inverse = 1 / maximum(largest, floor)
                for y in range(top, bottom):
                    share = maximum(load(tile, y * step + at, STRIP) * inverse, least)
                    weight = _power(share, q)
                    upper, lower = fma(weight, share, upper), lower + weight
                scale = _power(widen(above(largest, floor)), q)
                store(line, at, widen(upper * largest) * scale)
                store(line_below, at, widen(lower) * scale)
        else:
            for at in range(0, part.width * channels, WIDE):
                store(line, at, widen(_largest(tile, top * step + at, bottom - top, step, WIDE)))
        for column in range(width):
            left, right = spans[part.columns + column, 0], spans[part.columns + column, 1]
            for channel in range(0, channels, LANES):
                cell = (row * width + column) * padded + channel
                pooled = load(total, cell, LANES)
                if q:
                    below = load(total_below, cell, LANES)
                    for i in range(left, right):
                        pooled = pooled + load(line, i * channels + channel, LANES)
                        below = below + load(line_below, i * channels + channel, LANES)
                    store(total_below, cell, below)
                else:
                    for i in range(left, right):
                        pooled = maximum(load(line, i * channels + channel, LANES), pooled)
                store(total, cell, pooled)


@helper
def finish(channels: int, pool: Pool, work: Any, out: FloatArray, first: int) -> None:
    """Write the windows to the features of `out` from `first` on."""
    total, total_below = work[2], work[3]
    padded, cells = channels + -channels % LANES, out.shape[1] * out.shape[2]
    if pool.gain:
        roots = 2 if pool.r == 0.25 else 1 if pool.r == 0.5 else 0  # which are far quicker than a power
        for at in range(0, cells * padded, LANES):
            mean = load(total_below, at, LANES) * pool.gain
            for _ in range(roots):
                mean = sqrt(mean)
            store(total, at, mean)
        for at in range(0 if roots or pool.r == 1 else cells * padded):
            total[at] **= pool.r
    elif pool.q:
        for at in range(0, cells * padded, LANES):
            store(total, at, load(total, at, LANES) / (load(total_below, at, LANES) + pool.k))
    flat, count, square = out.reshape(-1), min(channels, len(out) - first), work[4]
    whole = 0 if count % LANES else cells - cells % LANES
    for cell in range(0, whole, LANES):
        for channel in range(0, count, LANES):
            for lane in range(LANES):
                store(square, lane * LANES, narrow(load(total, (cell + lane) * padded + channel, LANES)))
            interleave(square, 0, LANES, LANES, flat, (first + channel) * cells + cell, cells)
    for channel in range(count):
        for cell in range(whole, cells):
            flat[np.uint64((first + channel) * cells + cell)] = total[np.uint64(cell * padded + channel)]


@kernel
def cell_means(maps: FloatArray, rows: IntArray, columns: IntArray) -> FloatArray:
    """Average (feature, row, column) over these spans of rows and of columns."""
    means = np.empty((len(maps), len(rows), len(columns)), np.float32)
    for row in range(len(rows)):
        for column in range(len(columns)):
            top, bottom, left, right = rows[row, 0], rows[row, 1], columns[column, 0], columns[column, 1]
            share = 1 / ((bottom - top) * (right - left))
            for feature in range(len(maps)):
                total = 0.0
                for y in range(np.uint64(top), np.uint64(bottom)):
                    for x in range(np.uint64(left), np.uint64(right)):
                        total += maps[feature, y, x]
                means[feature, row, column] = total * share
    return means
