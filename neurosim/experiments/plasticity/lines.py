"""Foldiak (1991): lines sweep over a grid of orientation detectors, and four complex units learn what to pool."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from neurosim.experiments.plasticity.base import Condition, Count, Lab, Run, Task, Trial, learning_curve
from neurosim.experiments.portrait import bars
from neurosim.learning.vectors import Lesson, first_weights, rates_of, teach
from neurosim.model.arrays import FloatArray, IntArray
from neurosim.model.rules import DEFAULTS
from neurosim.model.seeds import named_rng
from neurosim.model.weights import Prototypes

ORIENTATIONS_DEG = np.array([90.0, -45.0, 0.0, 45.0])


def lines(side: int) -> tuple[FloatArray, IntArray]:
    """Every line across the grid, as (line, detector), and its orientation. Parallel lines follow in order."""
    y, x = np.indices((side, side))
    places = np.stack([y, x + y, x, x - y + side - 1])
    pairs = np.array([(kind, place) for kind in range(4) for place in range(places[kind].max() + 1)])
    on = (places == pairs[:, 1, None, None, None]) & (np.arange(4)[:, None, None] == pairs[:, 0, None, None, None])
    return on.reshape(len(pairs), -1).astype(np.float32), pairs[:, 0]


def own_lines(rates: FloatArray, orientation: IntArray) -> float:
    """The share of lines that their orientation's own unit wins, with units and orientations paired at their best."""
    from scipy.optimize import linear_sum_assignment

    wins = np.zeros((4, 4))
    np.add.at(wins, (orientation, rates.argmax(1)), 1)
    return float(wins[linear_sum_assignment(wins, maximize=True)].sum() / len(rates))


class Lines(Task):
    name: Literal["lines"]
    grid: Annotated[int, Field(ge=2, le=32)] = 8
    sweeps: Count = 500
    check_engines: bool = True

    @property
    def makes(self) -> dict[str, tuple[str, ...]]:
        return {"conditions": ("success_rate", "own_lines"), "courses": ("learning",), "images": ("pools",)}

    def prepare(self, lab: Lab) -> Run:
        inputs, orientation = lines(self.grid)
        layers = {one: one.pools(4, lab.origin, p=1, q=1, r=0) for one in lab.conditions.values()}

        def lesson(seed: int) -> Lesson:
            rng, sweeps = named_rng(seed, "sweeps"), [np.flatnonzero(orientation == kind) for kind in range(4)]
            drawn = zip(rng.integers(4, size=self.sweeps), rng.choice([-1, 1], self.sweeps), strict=True)
            return Lesson.of(inputs, [sweeps[kind][::way] for kind, way in drawn])

        if self.check_engines and not lab.on_worker and (layer := next(iter(layers.values()))).rule in DEFAULTS:
            shown = lesson(lab.seed)
            start = first_weights(layer, shown, named_rng(lab.seed, "weights"))
            fast, brian = (next(teach(layer, start, shown, engine)) for engine in ("numba", "brian2"))
            lab.summary["engine_difference"] = float(np.abs(fast - brian).max())

        def run(seed: int, condition: Condition, show: bool) -> Trial:
            course = lab.course(layers[condition], condition, lesson(seed), seed)
            shares = [own_lines(rates, orientation) for rates in rates_of(layers[condition], course, inputs)]
            trial = Trial({"success_rate": shares[-1] == 1, "own_lines": shares[-1]}, weights=course[-1])
            trial.curves["learning"] = learning_curve("sweeps", self.sweeps, shares)
            if show:
                tiles = [bars(Prototypes(self.grid, one[None]), ORIENTATIONS_DEG) for one in course[-1]]
                trial.pictures["pools"] = {"": tiles}
            return trial

        return run
