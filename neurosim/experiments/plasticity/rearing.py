"""Unnatural worlds: objects that change in one way only, and objects that are swapped during a saccade."""

import itertools
from functools import lru_cache
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from neurosim.errors import suggest
from neurosim.experiments.plasticity.base import Condition, Count, Lab, Run, Trial, learning_curve
from neurosim.experiments.plasticity.objects import OnModel, chosen_objects, drawn, tiles
from neurosim.experiments.sweep import Block, Plan
from neurosim.learning.vectors import Lesson, rates_of
from neurosim.model.arrays import FloatArray, IntArray
from neurosim.model.rules import AT_ONCE
from neurosim.model.seeds import named_rng
from neurosim.stimuli.photographs import Object

MAX_STIMULI = 10_000
PLACES = ("fovea", "swap", "control")


def _measure(axis: str) -> str:
    return f"{axis.removesuffix('_deg')}_tolerance"


class Diet(OnModel, Block):
    """Every diet holds all the stimuli of a sweep. In its sequences, only the parameter that it names changes."""

    name: Literal["diet"]
    objects: Annotated[int, Field(ge=2, le=1000)] = 4
    passes: Count = 40

    @property
    def makes(self) -> dict[str, tuple[str, ...]]:
        values = tuple(map(_measure, self.sweep))
        return {
            "conditions": values,
            "courses": tuple(f"{one}_course" for one in values),
            "images": ("stimuli", "best"),
        }

    def prepare(self, lab: Lab) -> Run:
        plan = Plan({"diet": self}, 0, chosen_objects(lab, self.objects), lab.origin)
        axes, shape = list(self.sweep), plan.sweeps["diet"].shape
        if plan.count > MAX_STIMULI or plan.relative or min(shape, default=0) < 2:
            raise lab.refusal(
                f"task.sweep needs two or more values of each key, in degrees, and at most {MAX_STIMULI:,} stimuli."
            )
        for name, condition in lab.conditions.items():
            if condition.diet not in axes:
                raise lab.refusal(
                    f"conditions.{name}.diet must name a swept key. {suggest(condition.diet or '', axes)}"
                )
        grid = np.arange(plan.count).reshape(shape)
        runs = {axis: np.moveaxis(grid, number, -1).reshape(-1, shape[number]) for number, axis in enumerate(axes)}
        units = round(self.spare_units * max(len(runs[one.diet or ""]) for one in lab.conditions.values()))
        layers = {one: one.pools(units, lab.origin) for one in lab.conditions.values()}
        stimuli = drawn(lab, plan.materials, plan.displays(1))
        features = self.features(lab, stimuli)
        inputs = self.view_tuned(features, features)

        def run(seed: int, condition: Condition, show: bool) -> Trial:
            lesson = Lesson.swept(inputs, list(runs[condition.diet or ""]), self.passes, named_rng(seed, "diet"))
            course = lab.course(layers[condition], condition, lesson, seed)
            rates, trial = rates_of(layers[condition], course, inputs), Trial({}, weights=course[-1])
            for axis, rows in runs.items():
                kept = [tolerance(one[rows]) for one in rates]
                trial.values[_measure(axis)] = kept[-1]
                trial.curves[f"{_measure(axis)}_course"] = learning_curve("passes", self.passes, kept)
            if show:
                middle = grid[(0, *(side // 2 for side in shape[1:]))]
                through = {axis: rows[(rows == middle).any(1)][0][:12].tolist() for axis, rows in runs.items()}
                trial.pictures["stimuli"] = {
                    axis.removesuffix("_deg"): tiles(stimuli, one) for axis, one in through.items()
                }
                best = np.argsort(-rates[-1][:, rates[-1][middle].argmax()])[: min(max(shape), 12)]
                trial.pictures["best"] = {"": tiles(stimuli, np.sort(best).tolist())}
            return trial

        return run


def tolerance(rates: FloatArray) -> float:
    """The share of its response that a stimulus's most active unit keeps when one parameter changes.

    `rates` is (sequence, value of the parameter, unit). A unit that responds more elsewhere keeps all of it.
    """
    sequence, steps = np.arange(len(rates))[:, None, None], np.arange(rates.shape[1])
    others = rates[sequence, steps, rates.argmax(2)[:, :, None]]
    kept = np.minimum(others / rates.max(2)[:, :, None], 1)
    return float(kept[:, ~np.eye(len(steps), dtype=bool)].mean())


class Swap(OnModel):
    """Li & DiCarlo (2008). An object appears above or below the fovea for one frame, and is then fixated for two.

    All conditions with a Hebbian rule first grow up under the first condition, in a normal world.
    """

    name: Literal["swap"]
    objects: Annotated[int, Field(ge=2, le=1000, multiple_of=2)] = 8
    size_deg: PositiveFloat = 1.5
    eccentricity_deg: PositiveFloat = 2.5
    upbringing: Count = 400  # saccades to each object at each place
    exposures: Count = 100  # likewise

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.eccentricity_deg < self.size_deg / 2:
            raise ValueError("eccentricity_deg leaves the objects on the fovea. Raise it, or lower size_deg.")
        return self

    @property
    def makes(self) -> dict[str, tuple[str, ...]]:
        values = ("before", *(f"{place}_change" for place in PLACES), "swap_effect")
        return {"conditions": values, "courses": tuple(f"at_{place}" for place in PLACES), "images": ("stimuli",)}

    def prepare(self, lab: Lab) -> Run:
        materials, first = chosen_objects(lab, self.objects), next(iter(lab.conditions.values()))
        layers = {one: one.pools(round(self.spare_units * self.objects), lab.origin) for one in lab.conditions.values()}
        heights = (0, self.eccentricity_deg, -self.eccentricity_deg)
        displays = [
            [Object(picture=name, size_deg=self.size_deg, y_deg=y)] for name in materials.pictures for y in heights
        ]
        stimuli = drawn(lab, materials, displays)
        features = self.features(lab, stimuli)
        inputs, own = self.view_tuned(features, features), np.arange(self.objects)

        def saccades(count: int, swapped: int, partner: IntArray, rng: np.random.Generator) -> Lesson:
            every = [
                3 * np.array([one, *[partner[one] if place == swapped else one] * 2]) + [place, 0, 0]
                for one, place in itertools.product(own, (1, 2))
            ]
            return Lesson.of(inputs, [every[one] for one in rng.permutation(count * len(every)) % len(every)])

        @lru_cache(maxsize=64)
        def grown(seed: int, condition: Condition) -> FloatArray:
            lesson = saccades(self.upbringing, 0, own, named_rng(seed, "upbringing"))
            return lab.course(layers[condition], condition, lesson, seed)[-1]

        def run(seed: int, condition: Condition, show: bool) -> Trial:
            rng, layer = named_rng(seed, "swap"), layers[condition]
            pairs, swapped, partner = rng.permutation(own).reshape(-1, 2), int(rng.integers(1, 3)), own.copy()
            partner[pairs] = pairs[:, ::-1]
            start = grown(seed, condition if condition.rule in AT_ONCE else first)
            lesson = saccades(self.exposures, swapped, partner, rng)
            course = lab.course(layer, condition, lesson, seed, start)
            rates = rates_of(layer, course, inputs).reshape(len(course), self.objects, 3, -1)
            cells = rates[0, :, 0].argmax(1)  # each object's unit, chosen at the fovea before any exposure
            liked, other = rates[:, own, :, cells], rates[:, partner, :, cells]
            index = ((liked - other) / (liked + other)).mean(0).T[[0, swapped, 3 - swapped]]
            changes = dict(zip(PLACES, index[:, -1] - index[:, 0], strict=True))
            values = {"before": index[1:, 0].mean(), **{f"{place}_change": one for place, one in changes.items()}}
            trial = Trial(values | {"swap_effect": changes["swap"] - changes["control"]}, weights=course[-1])
            for place, one in zip(PLACES, index, strict=True):
                trial.curves[f"at_{place}"] = learning_curve("exposures", self.exposures, one)
            if show:
                a, b = 3 * pairs[0]
                rows = {"swap place": [a + swapped, b, b], "control place": [a + 3 - swapped, a, a]}
                trial.pictures["stimuli"] = {key: tiles(stimuli, one) for key, one in rows.items()}
            return trial

        return run
