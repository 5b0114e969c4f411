"""The kernel of first layers, which filters an image FILTERS at a time, and how it takes the filters.

Loads bound its speed, so it first adds up the pixels that a filter's symmetry gives one weight.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from neurosim.engines.fast.compiling import helper, inline, kernel
from neurosim.engines.fast.euler import Cells
from neurosim.engines.fast.kernels import BLOCK, rates_of
from neurosim.engines.fast.pooling import WIDE, Pool, begin, buffer, finish, gather, workspace
from neurosim.engines.fast.simd import LANES, fma, interleave, load, maximum, splat, sqrt, store
from neurosim.model.arrays import FloatArray, IntArray

FILTERS = 4  # filters that share each load of the image
HALF = BLOCK // 2  # positions in each of the two rows that `_by_quadrants` computes together
_ZERO = 1e-12  # of a weight


class Filters(NamedTuple):
    """A part's rows of `taps` and `weights` run from its `first` to its `stop`."""

    taps: IntArray  # (tap, 3): two pixels of the canvas that share a weight, and the sign of the second
    weights: FloatArray  # (block, tap, FILTERS)
    negative: float  # what multiplies negative drives
    normalise: bool
    by_quadrants: bool  # then see `_quadrants`


def pack_filters(
    banks: Sequence[FloatArray], pitches: IntArray, negative: float, normalise: bool
) -> tuple[Filters, list[int]]:
    """Take (filter, y, x) for each part. Return also how many rows each has."""
    banks = [np.vstack([bank, np.zeros((-len(bank) % FILTERS, *bank.shape[1:]))]) for bank in banks]
    packed = [own for bank in banks if (own := _quadrants(bank.tobytes(), bank.shape))]
    if not (by_quadrants := len(packed) == len(banks)):
        packed = list(map(_pairs, banks, pitches, strict=True))
    taps, weights = zip(*packed, strict=True)
    together = np.concatenate(taps), np.ascontiguousarray(np.concatenate(weights, axis=1), np.float32)
    return Filters(*together, negative, normalise, by_quadrants), [own.shape[1] for own in weights]


def _pairs(bank: FloatArray, pitch: int) -> tuple[IntArray, FloatArray]:
    """In even and odd filters, opposite pixels pair up."""
    size, weights = bank.shape[-1], bank.reshape(len(bank), -1)
    offsets = (np.arange(size)[:, None] * pitch + np.arange(size)).ravel()
    sign = next((one for one in (1, -1) if np.abs(weights - one * weights[:, ::-1]).max() <= _ZERO), 0)
    taps = np.stack([offsets, offsets[::-1] if sign else offsets, np.full_like(offsets, sign)], axis=1)
    weights = weights / np.where((offsets == offsets[::-1]) & (sign == 1), 2, 1)
    used = (np.abs(weights).max(0) > _ZERO) & (offsets <= offsets[::-1] if sign else True) | (offsets == 0)
    return taps[used], weights[:, used].reshape(-1, FILTERS, used.sum()).swapaxes(1, 2)


@lru_cache(maxsize=256)
def _quadrants(values: bytes, shape: tuple[int, ...]) -> tuple[IntArray, FloatArray] | None:
    """Even filters at multiples of 45 degrees mix three patterns that both mirrors keep, and one that both negate.

    A block's first rows hold each filter's shares of the four patterns, and then of a plain square. The others hold one
    quadrant of the patterns, column by column, and as far down as `taps` says.
    """
    bank = np.frombuffer(values).reshape(shape)
    half, corners = bank.shape[-1] // 2, (bank[:, 0, 0] + bank[:, 0, -1]) / 2
    bank = bank - corners[:, None, None]  # which leaves the disc of a published filter
    if np.abs(bank - bank[:, ::-1, ::-1]).max() > _ZERO:
        return None
    right, left = bank[:, half:, half:].swapaxes(1, 2), bank[:, half:, half::-1].swapaxes(1, 2)
    heights = ((np.abs(right) + np.abs(left) > _ZERO).any(0) * np.arange(1, half + 2)).max(1)
    once = np.r_[0.5, np.ones(half)]  # the middle row and column are added to themselves
    shares, patterns, used = [], [], np.arange(half + 1) < heights[:, None]
    for parity, most in (right + left, 3), (right - left, 1):
        flat = (parity * np.outer(once, once) / 2)[:, used].reshape(len(bank) // FILTERS, FILTERS, -1)
        axes = np.linalg.svd(np.pad(flat, ((0, 0), (0, 0), (0, FILTERS))), full_matrices=False).U.swapaxes(1, 2)
        if np.abs((turned := axes @ flat)[:, most:]).max(initial=0) > _ZERO:
            return None
        shares.append(axes[:, :most])
        patterns.append(turned[:, :most].swapaxes(1, 2))
    weights = np.concatenate([*shares, corners.reshape(-1, 1, FILTERS), np.concatenate(patterns, 2)], 1)
    taps = np.zeros((weights.shape[1] + half + 1, 3), np.int64)
    taps[: half + 1, 0] = heights
    return taps, np.pad(weights, ((0, 0), (0, half + 1), (0, 0)))


@helper
def _window_sums(image: FloatArray, squared: bool, size: int, pitch: int, count: int, sums: FloatArray) -> None:
    """Sums are direct, so that a black window beside a bright one gives exactly 0."""
    for at in range(0, count + size, WIDE):
        column = splat(np.float32(0), WIDE)
        for y in range(size):
            x = load(image, at + y * pitch, WIDE)
            column = fma(x, x, column) if squared else column + x
        store(sums, at, column)
    for at in range(0, count, WIDE):
        window = splat(np.float32(0), WIDE)
        for offset in range(size):
            window = window + load(sums, at + offset, WIDE)
        store(sums, at, window)


@helper
def _write(
    drives: FloatArray, first: int, lanes: int, filters: Filters, energies: FloatArray, at: int, tile: Any
) -> None:
    """Normalise and rectify `lanes` positions of (filter, BLOCK) `drives` from `first`, into the tile from `at`."""
    for lane in range(0, lanes, LANES):
        scale = splat(np.float32(1), LANES)
        if filters.normalise:
            scale = 1 / sqrt(load(energies, at + lane, LANES) + 1e-30)
        for place in range(first + lane, first + lane + FILTERS * BLOCK, BLOCK):
            drive = load(drives, place, LANES)
            store(drives, place, maximum(drive, drive * filters.negative) * scale)
        interleave(drives, first + lane, BLOCK, FILTERS, tile, (at + lane) * FILTERS, LANES)


@helper
def _by_pairs(image: FloatArray, part: Any, filters: Filters, w: FloatArray, scratch: Any, tile: Any) -> None:
    pairs, (energies, _, drives) = filters.taps[part.first : part.stop], scratch
    sign = np.float32(pairs[0, 2])
    for at in range(0, (part.height - 1) * part.pitch + part.width, BLOCK):
        a = b = c = d = splat(np.float32(0), BLOCK)
        for tap in range(len(pairs)):
            x = fma(load(image, at + pairs[tap, 1], BLOCK), sign, load(image, at + pairs[tap, 0], BLOCK))
            a, b, c, d = fma(x, w[tap, 0], a), fma(x, w[tap, 1], b), fma(x, w[tap, 2], c), fma(x, w[tap, 3], d)
        store(drives, 0, a)
        store(drives, BLOCK, b)
        store(drives, 2 * BLOCK, c)
        store(drives, 3 * BLOCK, d)
        _write(drives, 0, BLOCK, filters, energies, at, tile)


@inline
def _folded(image: FloatArray, middle: int, dx: int) -> Any:
    right, left = load(image, middle + dx, HALF), load(image, middle - dx, HALF)
    return right + left, right - left


@inline
def _mixed(w: FloatArray, number: int, a: Any, b: Any, c: Any, d: Any, plain: Any) -> Any:
    return fma(a, w[0, number], fma(b, w[1, number], fma(c, w[2, number], fma(d, w[3, number], plain * w[4, number]))))


@helper
def _by_quadrants(image: FloatArray, part: Any, filters: Filters, w: FloatArray, scratch: Any, tile: Any) -> None:
    """Two rows at a time: what one step down a column loads for one of them, the next step uses for the other."""
    (energies, sums, drives), pitch, half = scratch, part.pitch, part.size // 2
    heights, flat = filters.taps[part.first : part.first + half + 1, 0], w.reshape(-1)
    _window_sums(image, False, part.size, pitch, (part.height + 1) * pitch, sums)
    again = flat[3 + filters.taps[part.first, 1] :]  # + 0, unknown to the compiler: or it keeps a register for it
    for y in range(0, part.height, 2):
        for at in range(y * pitch, y * pitch + part.width, HALF):
            a = b = c = d = e = f = g = h = splat(np.float32(0), HALF)
            middle, tap = at + half * pitch + half, np.uint64(5 * FILTERS)
            for dx in range(half + 1):
                (low, low_odd), (high, high_odd) = _folded(image, middle, dx), _folded(image, middle + pitch, dx)
                below, above = middle + pitch, middle
                for _ in range(heights[dx]):
                    lower, lower_odd = _folded(image, below, dx)
                    h = fma(lower_odd - high_odd, again[tap], h)
                    higher, higher_odd = _folded(image, above, dx)
                    d = fma(low_odd - higher_odd, flat[tap + np.uint64(3)], d)
                    one, other = low + higher, lower + high
                    a, e = fma(one, flat[tap], a), fma(other, flat[tap], e)
                    b, f = fma(one, flat[tap + np.uint64(1)], b), fma(other, flat[tap + np.uint64(1)], f)
                    c, g = fma(one, flat[tap + np.uint64(2)], c), fma(other, flat[tap + np.uint64(2)], g)
                    low, low_odd, high, high_odd = lower, lower_odd, higher, higher_odd
                    below, above, tap = below + pitch, above - pitch, tap + np.uint64(FILTERS)
            for number in range(FILTERS):
                store(drives, number * BLOCK, _mixed(w, number, a, b, c, d, load(sums, at, HALF)))
                store(drives, number * BLOCK + HALF, _mixed(w, number, e, f, g, h, load(sums, at + pitch, HALF)))
            for row in range(min(2, part.height - y)):
                _write(drives, row * HALF, HALF, filters, energies, at + row * pitch, tile)


@kernel
def filter_pool(canvas: FloatArray, parts: Any, filters: Filters, cells: Cells, pool: Pool, out: Any) -> None:
    """Filter, normalise, rectify and pool.

    In time the tiles are kept in `cells.drives`, and an empty canvas means that the image has not changed.
    """
    most = widest = at = 0
    for part in parts:
        most, widest = max(most, (part.height + 2) * part.pitch), max(widest, part.width)
    most = most if len(canvas) else 0
    own, work = buffer(most * FILTERS, np.float32), workspace(out, FILTERS, widest)
    scratch = buffer(most, np.float32), buffer(most, np.float32), buffer(FILTERS * BLOCK, np.float32)
    for block in range(len(filters.weights)):
        begin(pool, work)
        for part in parts:
            tile = cells.drives[at:] if len(cells.rates) else own
            if len(canvas):
                image, weights = canvas[part.start :], filters.weights[block, part.first : part.stop]
                if filters.normalise:
                    _window_sums(image, True, part.size, part.pitch, part.height * part.pitch, scratch[0])
                if filters.by_quadrants:
                    _by_quadrants(image, part, filters, weights, scratch, tile)
                else:
                    _by_pairs(image, part, filters, weights, scratch, tile)
            rates, at = rates_of(tile, part, FILTERS, cells, at)
            gather(rates, part, FILTERS, pool, work, out.shape[1], out.shape[2])
        finish(FILTERS, pool, work, out, block * FILTERS)
