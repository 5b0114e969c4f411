"""Weights and positions, rearranged in the order in which the kernels read them."""

import numpy as np

from neurosim.engines.fast import kernels
from neurosim.engines.fast.kernels import BLOCK, PLACES, Tuner
from neurosim.engines.fast.simd import LOG2_E, aligned_zeros
from neurosim.model.arrays import FloatArray, IntArray, Shape
from neurosim.model.layers import Tuning
from neurosim.model.weights import Prototypes, by_window


def pack_tuners(
    layer: Tuning, groups: tuple[Prototypes, ...], features: IntArray, distance: bool = False
) -> tuple[list[tuple[int, Tuner]], IntArray]:
    """Pack the chosen types. Return their number and `Tuner` for each window, and the channels that they read."""
    chosen = [group.take(types) for group, _, types in by_window(groups, features) if len(types)]
    places = [group.places() for group in chosen]
    read = np.bincount(np.concatenate([channel.ravel() for channel, _, _ in places])) > 0
    renumbered, channels = np.cumsum(read) - 1, np.flatnonzero(read)
    tuners = [
        (len(group), pack_values(layer, group, np.stack([renumbered[channel], y, x], -1), len(channels), distance))
        for group, (channel, y, x) in zip(chosen, places, strict=True)
    ]
    return tuners, channels


def pack_values(layer: Tuning, group: Prototypes, places: IntArray, channels: int, distance: bool = False) -> Tuner:
    dense, weights = group.afferents is None, group.values
    if dense:
        blocks = np.pad(weights, ((0, -len(group) % BLOCK), (0, 0))).reshape(-1, BLOCK, channels, group.window**2)
        weights = blocks.transpose(0, 3, 2, 1)
    gain: FloatArray
    bias = layer.slope * layer.threshold * LOG2_E
    if layer.operation == "dot-rectified":
        output, gain, bias = kernels.DOT_RECTIFIED, np.ones(len(group)), -layer.threshold
    elif layer.operation == "dot-sigmoid":
        output, gain = kernels.DOT_SIGMOID, -layer.slope * LOG2_E / group.norms
    else:
        output, gain = (
            kernels.NEGATIVE_DISTANCE if distance else kernels.GAUSSIAN,
            -LOG2_E / (2 * group.sigmas(layer) ** 2),
        )
    energy = np.square(group.values, dtype=np.float64).sum(1)
    return Tuner(
        dense=dense,
        output=output,
        window=group.window,
        channels=channels,
        weights=aligned_copy(weights),
        places=places.astype(np.int32, copy=False),
        energy=aligned_copy(energy),
        gain=aligned_copy(gain),
        bias=bias,
        k=layer.k,
    )


def aligned_copy(values: FloatArray) -> FloatArray:
    flat = aligned_zeros(values.size)
    flat[: values.size] = values.ravel()
    return flat


def dense_schedule(shape: Shape, pitch: int, window: int, real: tuple[slice, slice]) -> IntArray:
    """Group positions whose windows overhang alike, so that few products with zero remain.

    `real` is where the source lies under the windows. See `kernels.dense_products` for the result.
    """
    y, x = np.indices(shape).reshape(2, -1)
    limits = np.clip([real[0].start - y, real[0].stop - y, real[1].start - x, real[1].stop - x], 0, window)
    order = np.lexsort([x, y, -limits[3], -limits[2], -limits[1], -limits[0]])
    tiles = np.pad(order, (0, -len(order) % PLACES), mode="edge").reshape(-1, PLACES)
    top, bottom, left, right = limits[:, tiles]
    return np.column_stack([(y * pitch + x)[tiles], top.min(1), bottom.max(1), left.min(1), right.max(1)])
