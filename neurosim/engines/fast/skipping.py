"""The steps of global pools of Gaussian units at rest, which skip most positions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from neurosim.engines.fast.demand import Part
from neurosim.engines.fast.kernels import Tuner
from neurosim.engines.fast.nearest import Sketch, blank_windows, nearest, sketch_windows
from neurosim.engines.fast.screening import Screen, round_rates, scale_for, screened_pool
from neurosim.engines.fast.simd import LANES
from neurosim.engines.fast.steps import Call, TuningStep
from neurosim.model.arrays import IntArray
from neurosim.model.layers import Layer, Pooling, Tuning

MIN_Q = 16  # a flatter softmax needs most of its terms


def can_skip(pool: Layer, tuned: Tuning) -> bool:
    if not isinstance(pool, Pooling) or pool.window != "global" or tuned.operation != "gaussian":
        return False
    return pool.operation == "max" or (pool.operation == "softmax" and pool.q >= MIN_Q and tuned.afferents != "all")


class SketchingStep(TuningStep):
    """For dense types."""

    def __init__(self, *arguments: Any, sketches: list[Sketch | None]) -> None:
        super().__init__(*arguments)
        self._sketches = sketches
        coordinates = max(one.bounds.channels if one else 0 for one in sketches)
        self.scratch_bytes += (
            4 * coordinates * sum(int(one.records["plane"].sum()) for one, _ in self._calls[0].values())
        )

    def _tuner(self, group: int, call: Call) -> Callable[[IntArray], object]:
        in_full = super()._tuner(group, call)
        if not (own := self._sketches[group]):
            return in_full
        counts = call.parts["height"] * call.parts["width"]
        windows, firsts = blank_windows(int(counts.sum()), own), np.cumsum(counts) - counts
        self._share(
            lambda i: sketch_windows(call.canvas, call.parts[i], call.tuner, own, windows, firsts[i]),
            range(len(counts)),
        )

        def tune(blocks: IntArray) -> None:
            if len(left := nearest(call.canvas, windows, call.tuner, own, blocks, call.out.reshape(-1))):
                in_full(left)

        return tune


class ScreeningStep(TuningStep):
    """For sparse types. Each channel of its canvas holds all parts, one above another."""

    def __init__(self, *arguments: Any, screens: list[Screen]) -> None:
        super().__init__(*arguments)
        self._screens = screens

    def _strides(self, parts: list[Part], tuner: Tuner) -> list[tuple[int, int, int]]:
        own = super()._strides(parts, tuner)
        pitch, heights = max(pitch for pitch, _, _ in own), [plane // pitch for pitch, plane, _ in own]
        plane = pitch * sum(heights)
        sizes = [pitch * height for height in heights]
        sizes[-1] += plane * (tuner.channels - 1) + tuner.window
        return [(pitch, plane, size) for size in sizes]

    def _tuner(self, group: int, call: Call) -> Callable[[IntArray], object]:
        own, levels, out = self._screens[group], np.empty(len(call.canvas), np.uint16), call.out.reshape(-1)
        pieces = self._slices(len(levels))
        scale = scale_for(own, max(self._share(lambda some: float(call.canvas[some].max()), pieces)))
        self._share(lambda some: round_rates(call.canvas[some], levels[some], own.low, scale), pieces)
        shared = call.canvas, (levels, scale), call.parts, call.tuner, own, call.pool
        return lambda firsts: screened_pool(*shared, out, np.arange(firsts[0], min(firsts[-1] + LANES, len(out))))
