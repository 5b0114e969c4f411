"""The equations of the Hebbian rules, one frame at a time.

They are plain arithmetic. The numba engine compiles them, and the Brian2 engine calls them with the names of its
variables to get its own code. On each frame, in this order:

1. Each unit sums `contributions` over its synapses, and has a `drive`, a `running_mean` of that, and a `score`.
2. The unit with the highest score is the winner. If it `fires`, its output y is 1. All other outputs are 0.
3. Traces follow the outputs, each weight moves by `rate * gate * change`, and thresholds and gains are updated.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from neurosim.model.arrays import BoolArray, FloatArray
from neurosim.model.layers import Tuning
from neurosim.model.weights import MIN_NORM, SOFTMAX_K

GAUSSIAN, DOT_SIGMOID, WEIGHTED = range(3)
FOLDIAK, PREVIOUS_FRAME, EINHAUSER, MASQUELIER, COMPETITIVE = range(5)

# Masquelier, Serre, Thorpe & Poggio (2007), sections 4.3 and 4.4.
THRESHOLD_DECAY = 2**-15
SIMPLE_GROWTH, SIMPLE_UPDATES = 10, 200
COMPLEX_GROWTH = 4
DEPRESSION = 256 / 170  # of potentiation, shared among a unit's afferents

AT_ONCE = ("imprint", "random")  # the rules that watch no frames
DEFAULTS = {  # the code, rate and delta of each rule
    "foldiak": (FOLDIAK, 0.02, 0.2),
    "previous-frame": (PREVIOUS_FRAME, 0.02, 0.2),
    "einhauser": (EINHAUSER, 0.02, 1.0),
    "masquelier": (MASQUELIER, 2**-3, 1.0),
    "competitive": (COMPETITIVE, 0.01, 1.0),
}


_TRACED = ("foldiak", "previous-frame", "einhauser", "masquelier")
READ_BY = {  # the rules that each key of `Plasticity` acts on
    "trace": ("trace", "persistence", *_TRACED),
    "delta": ("persistence", *_TRACED),
    "self_excitation": _TRACED,
    "sharpness": ("foldiak", "previous-frame", "einhauser", "competitive"),
    "candidates": ("persistence",),
    "whitening": ("imprint", "foldiak", "previous-frame"),
} | dict.fromkeys(("rate", "adaptation_frames", "sites"), tuple(DEFAULTS))


class Constants(NamedTuple):
    operation: int
    p: int
    q: int
    r: float
    k: float
    sigma: float
    relative_sigma: bool
    slope: float
    threshold: float
    rule: int
    rate: float
    delta: float
    trace: bool
    adaptation_frames: float
    self_excitation: float
    sharpness: int
    depression: float
    growth: float

    @staticmethod
    def of(layer: Tuning, afferents: int, frames: int) -> Constants:
        """For a layer whose units have so many afferents, and will learn from so many frames."""
        weighted, own = layer.operation == "weighted", layer.plasticity
        rule, rate, delta = DEFAULTS["competitive" if layer.rule == "masquelier" and not weighted else layer.rule]
        adaptation = (100.0 if rule == COMPETITIVE else 0.0) if own.adaptation_frames is None else own.adaptation_frames
        p, q, r, k = (layer.p, layer.q, layer.r, SOFTMAX_K) if weighted else (1, 2, 0.5, layer.k)
        sharpness = p - 1 if own.sharpness is None else own.sharpness
        return Constants(
            ("gaussian", "dot-sigmoid", "weighted").index(layer.operation), p, q, r, k, layer.sigma,
            layer.relative_sigma, layer.slope, layer.threshold, rule, own.rate or rate, own.delta or delta, own.trace,
            adaptation, own.self_excitation * own.trace, sharpness, DEPRESSION / afferents,
            COMPLEX_GROWTH ** (1 / frames),
        )  # fmt: skip


def contributions(w: float, x_to_p: float, x_to_q: float) -> tuple[float, float, float]:
    """What one synapse adds to its unit's dot product, input energy and squared norm."""
    return w * x_to_p, x_to_q, w * w


def drive(c: Constants, dot: float, energy: float, norm: float) -> float:
    """The rate that the layer's operation settles at."""
    if c.operation == WEIGHTED:
        return dot / (c.k + energy**c.r)
    if c.operation == GAUSSIAN:
        width = c.sigma**2 * (norm + MIN_NORM**2 if c.relative_sigma else 1.0)
        return math.e ** ((2 * dot - energy - norm) / (2 * width))
    cosine = dot / ((norm + MIN_NORM**2) ** 0.5 * (c.k + energy**0.5))
    return 1 / (1 + math.e ** (c.slope * (c.threshold - cosine)))


def running_mean(c: Constants, drive: float, mean: float, frames: float) -> tuple[float, float]:
    """Return the new mean, and how many frames it stands for. Counting them frees it from its starting value."""
    frames = frames * (1 - 1 / max(c.adaptation_frames, 1.0)) + 1
    return mean + (drive - mean) / frames, frames


def score(c: Constants, drive: float, mean: float, trace: float) -> float:
    return (drive / (mean + SOFTMAX_K) if c.adaptation_frames else drive) * (1 + c.self_excitation * trace)


def fires(score: float, threshold: float) -> float:
    return 1.0 * (score > threshold)


def traced(c: Constants, trace: float, now: float) -> float:
    return (1 - c.delta) * trace + c.delta * now


def presynaptic(c: Constants, x: float, peak: float) -> float:
    """An afferent as the rule sees it. `peak` is the largest of them all."""
    if c.rule == MASQUELIER:
        return 1.0 * (x >= peak) * (peak > 0)
    return x * (x / (peak + SOFTMAX_K)) ** c.sharpness


def gate(c: Constants, y: float, score: float, trace: float, earlier: float, ongoing: float, peak: float) -> float:
    """The postsynaptic factor. `earlier` is the trace before this frame, and `ongoing` is 0 on a sequence's first."""
    if c.rule == COMPETITIVE:
        return y * score
    if not c.trace:
        return y
    if c.rule == FOLDIAK:
        return trace
    return y * ongoing if c.rule == EINHAUSER else earlier * (peak > 0)


def change(c: Constants, w: float, pre: float, pre_earlier: float) -> float:
    """The synapse's own factor. `pre_earlier` is the trace of `pre` before this frame."""
    if c.rule == MASQUELIER:
        return w * (1 - w) * (pre - (1 - pre) * c.depression)
    return (pre_earlier if c.rule == EINHAUSER and c.trace else pre) - w


def threshold_and_gain(c: Constants, y: float, score: float, threshold: float, gain: float) -> tuple[float, float]:
    """Both of Masquelier's rules speed up as they go. His simple cells also have to beat their last success."""
    if c.rule == COMPETITIVE:
        growth = (SIMPLE_GROWTH ** (1 / SIMPLE_UPDATES) - 1) * y * (gain < SIMPLE_GROWTH)
        return (threshold + y * (score - threshold)) * (1 - THRESHOLD_DECAY), gain * (1 + growth)
    return threshold, gain * (c.growth if c.rule == MASQUELIER else 1.0)


class State(NamedTuple):
    """All that units carry from one frame to the next, in float64. Learners change it in place."""

    weights: FloatArray  # (unit, afferent)
    trace: FloatArray  # (unit,), and so are the next four
    mean: FloatArray
    frames: FloatArray
    threshold: FloatArray
    gain: FloatArray
    pre_trace: FloatArray  # (input,)

    @staticmethod
    def fresh(weights: FloatArray, inputs: int) -> State:
        trace, mean, frames, threshold = np.zeros((4, len(weights)))
        return State(np.array(weights, float), trace, mean, frames, threshold, np.ones(len(weights)), np.zeros(inputs))


class Turn(NamedTuple):
    state: State
    inputs: FloatArray  # (frame, input)
    starts: BoolArray  # the frames that begin a sequence, where traces are reset


class Learner(Protocol):
    def __call__(self, *turns: Turn) -> list[FloatArray]:
        """Learn from each turn's frames, and return their scores, (frame, unit). States may share arrays."""
