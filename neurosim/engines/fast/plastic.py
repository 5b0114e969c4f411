"""The Hebbian rules of `model.rules`, compiled into one loop over frames."""

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from neurosim.engines.fast.compiling import inline, kernel
from neurosim.model import rules
from neurosim.model.arrays import BoolArray, FloatArray, IntArray
from neurosim.model.rules import Constants, Turn

_SUMS_IN_ANY_ORDER = {"reassoc", "contract"}
_NEGLIGIBLE = 1e-9  # a step this small, as of a trace that has faded, is not taken

for _, _equation in inspect.getmembers(rules, inspect.isfunction):
    register_jitable(error_model="numpy", fastmath=_SUMS_IN_ANY_ORDER)(_equation)


@inline
def _taken(inputs: FloatArray, afferents: IntArray, unit: int, buffer: FloatArray) -> FloatArray:
    if not len(afferents):
        return inputs
    for j in range(len(buffer)):
        buffer[j] = inputs[afferents[unit, j]]
    return buffer


@njit(fastmath=_SUMS_IN_ANY_ORDER, error_model="numpy")
def _drive(c: Constants, w: FloatArray, x_to_p: FloatArray, x_to_q: FloatArray) -> float:
    dot = energy = norm = 0.0
    for j in range(len(w)):
        more = rules.contributions(w[j], x_to_p[j], x_to_q[j])
        dot, energy, norm = dot + more[0], energy + more[1], norm + more[2]
    return rules.drive(c, dot, energy, norm)


@njit
def _raise(x: FloatArray, exponent: int, out: FloatArray) -> None:
    for j in range(len(x)):
        out[j] = x[j]
    for _ in range(exponent - 1):
        for j in range(len(x)):
            out[j] *= x[j]


@kernel
def _learn(c: Constants, s: Any, afferents: IntArray, inputs: FloatArray, starts: BoolArray) -> FloatArray:
    (units, count), size = s.weights.shape, inputs.shape[1]
    scores, first, second = np.empty((len(inputs), units)), np.empty(count), np.empty(count)
    x_to_p, x_to_q, pre = np.empty(size), np.empty(size), np.zeros(size)
    for t in range(len(inputs)):
        x, score, winner = inputs[t], scores[t], 0
        if starts[t]:
            s.trace.fill(0)
            s.pre_trace.fill(0)
        _raise(x, c.p, x_to_p)
        _raise(x, c.q, x_to_q)
        for i in range(units):
            drive = _drive(c, s.weights[i], _taken(x_to_p, afferents, i, first), _taken(x_to_q, afferents, i, second))
            s.mean[i], s.frames[i] = rules.running_mean(c, drive, s.mean[i], s.frames[i])
            score[i] = rules.score(c, drive, s.mean[i], s.trace[i])
            winner = i if score[i] > score[winner] else winner
        peak, seen = 0.0, False
        for i in range(units):
            y, earlier = rules.fires(score[i], s.threshold[i]) * (i == winner), s.trace[i]
            s.trace[i] = rules.traced(c, earlier, y)
            if not seen and (c.rule != rules.COMPETITIVE or y):  # most frames teach Masquelier's S1 nothing
                peak, seen = x.max(), True
                for j in range(size):
                    pre[j] = rules.presynaptic(c, x[j], peak)
            step = c.rate * s.gain[i] * rules.gate(c, y, score[i], s.trace[i], earlier, 1.0 - starts[t], peak)
            if step > _NEGLIGIBLE:
                w, now, before = (
                    s.weights[i],
                    _taken(pre, afferents, i, first),
                    _taken(s.pre_trace, afferents, i, second),
                )
                for j in range(count):
                    w[j] += min(step, 1.0) * rules.change(c, w[j], now[j], before[j])
            s.threshold[i], s.gain[i] = rules.threshold_and_gain(c, y, score[i], s.threshold[i], s.gain[i])
        if c.rule == rules.EINHAUSER:
            for j in range(size):
                s.pre_trace[j] = rules.traced(c, s.pre_trace[j], pre[j])
    return scores


@dataclass(frozen=True)
class FastLearner:
    constants: Constants
    afferents: IntArray | None

    def __call__(self, *turns: Turn) -> list[FloatArray]:
        afferents = np.asarray(np.empty((0, 0)) if self.afferents is None else self.afferents, np.int32)
        return [
            _learn(self.constants, state, afferents, np.ascontiguousarray(inputs, np.float32), starts.copy())
            for state, inputs, starts in turns
        ]
