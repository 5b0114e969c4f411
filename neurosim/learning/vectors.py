"""Units that learn from a fixed set of input vectors, as the top layer does once all below it is frozen."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from neurosim.engines import make_learner
from neurosim.learning.hebbian import blank_pools
from neurosim.learning.sequences import starts_of
from neurosim.model import rules
from neurosim.model.arrays import BoolArray, FloatArray, IntArray
from neurosim.model.layers import Tuning

_VALUES_AT_ONCE = 2**22


@dataclass(frozen=True)
class Lesson:
    """Frame t shows the row `order[t]` of `inputs`."""

    inputs: FloatArray
    order: IntArray
    starts: BoolArray

    @staticmethod
    def of(inputs: FloatArray, sequences: list[IntArray]) -> Lesson:
        return Lesson(inputs.astype(np.float32, copy=False), np.concatenate(sequences), starts_of(sequences))

    @staticmethod
    def swept(inputs: FloatArray, runs: list[IntArray], passes: int, rng: np.random.Generator) -> Lesson:
        """Each run so many times, in a random order, and each time forwards or backwards."""
        turns = rng.permutation(len(runs) * passes) % len(runs)
        return Lesson.of(inputs, [runs[one][:: rng.choice([-1, 1])] for one in turns])

    def shuffled(self, rng: np.random.Generator) -> Lesson:
        return replace(self, order=rng.permutation(self.order))


def rates_of(layer: Tuning, weights: FloatArray, inputs: FloatArray) -> FloatArray:
    """([stage,] input, unit), from ([stage,] unit, afferent) and (input, afferent)."""
    c = rules.Constants.of(layer.model_copy(update={"rule": "foldiak"}), weights.shape[-1], 1)
    x, w = inputs.astype(float), weights.astype(float).swapaxes(-1, -2)
    return rules.drive(c, x**c.p @ w, (x**c.q).sum(1, keepdims=True), (w * w).sum(-2, keepdims=True))  # type: ignore[return-value]


def first_weights(layer: Tuning, lesson: Lesson, rng: np.random.Generator) -> FloatArray:
    if layer.rule == "imprint":
        shown, count = np.unique(lesson.order), layer.types[0]  # evenly spaced, so that no object goes without a unit
        return lesson.inputs[shown[((np.arange(count) + rng.random()) * len(shown) / count).astype(int)]]
    return blank_pools(layer, (layer.types[0], lesson.inputs.shape[1]), rng)


def teach(layer: Tuning, weights: FloatArray, lesson: Lesson, engine: str, stages: int = 1) -> Iterator[FloatArray]:
    """Yield the weights after each of some equal parts of the lesson. Imprinted and random ones stay as they are."""
    if layer.rule not in rules.DEFAULTS:
        yield from [weights] * stages
        return
    frames, size = len(lesson.order), lesson.inputs.shape[1]
    learn, state = make_learner(engine, rules.Constants.of(layer, size, frames)), rules.State.fresh(weights, size)
    for stage in np.array_split(np.arange(frames), stages):
        for some in np.array_split(stage, -(-len(stage) * size // _VALUES_AT_ONCE)) if len(stage) else ():
            learn(rules.Turn(state, lesson.inputs[lesson.order[some]], lesson.starts[some]))
        yield state.weights.copy()
