"""Objects on a turntable: IT learns from one arc of views, and is tested on the rest of the circle."""

from functools import lru_cache
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from neurosim.errors import NeurosimError
from neurosim.experiments.plasticity.base import Condition, Count, Lab, Run, Trial, curve, learning_curve
from neurosim.experiments.plasticity.objects import OnModel, tiles, without_masks
from neurosim.io.pictures import Picture, as_stimuli, open_pictures
from neurosim.learning.sequences import sequences
from neurosim.learning.vectors import Lesson, rates_of
from neurosim.model.arrays import FloatArray, IntArray
from neurosim.model.seeds import named_rng
from neurosim.stimuli.stand_ins import SIDE_PX, solids

MIN_VIEWS = 12  # of a whole turn; ETH-80's shorter rings are seen from above
MAX_VIEWS = 10_000
BIN_DEG = 30
SHOWN = 12


def turntables(items: list[Picture], origin: str) -> tuple[list[Picture], IntArray, FloatArray]:
    """Return the views, and the object and angle of each. The numbers in an object's names span one turn."""
    items = without_masks(items)
    runs = [(run, numbers) for run, numbers in (sequences(items) if items else []) if len(run) >= MIN_VIEWS]
    angles = [np.zeros(0)]
    for run, numbers in runs:
        step = max(float(np.median(np.diff(numbers))), 1.0)
        if step > 1 and np.ptp(numbers) + 2 * step < 360:
            raise NeurosimError(
                f"{origin}: the views from {items[run[0]].id} on span {np.ptp(numbers):g} degrees, by their names. "
                "Give whole turns; if these are, number the files 0, 1, 2 and so on."
            )
        angles.append((numbers - numbers[0]) * (1 if np.ptp(numbers) == 360 else 360 / (np.ptp(numbers) + step)))
    owners = np.repeat(np.arange(len(runs)), [len(run) for run, _ in runs])
    return [items[view] for run, _ in runs for view in run], owners, np.concatenate(angles)


def named_right(rates: FloatArray, owners: IntArray, trained: IntArray) -> FloatArray:
    """1 where the most active unit stands for the view's object, which is the one whose trained views it wins most."""
    winners, wins = rates.argmax(1), np.zeros((rates.shape[1], owners.max() + 1))
    np.add.at(wins, (winners[trained], owners[trained]), 1)
    return (np.where(wins.any(1), wins.argmax(1), -1)[winners] == owners).astype(float)


class Views(OnModel):
    name: Literal["views"]
    trained_deg: Annotated[float, Field(ge=30, le=300)] = 180.0
    unseen_deg: Annotated[float, Field(gt=0, lt=180)] = 30.0
    sweeps: Count = 40  # for each object

    @property
    def makes(self) -> dict[str, tuple[str, ...]]:
        values = ("accuracy", "trained_accuracy", "nearest_view_accuracy")
        return {"conditions": values, "courses": ("learning", "generalisation"), "images": ("stimuli", "best_views")}

    def prepare(self, lab: Lab) -> Run:
        if self.trained_deg + 2 * self.unseen_deg > 330:
            raise lab.refusal("task.trained_deg and task.unseen_deg leave no views to test. Lower one of them.")
        given = [
            Picture(name, (SIDE_PX, SIDE_PX), lambda behind, *_, read=read: read(behind))
            for name, read in solids().items()
        ]
        given = given if lab.pictures is None else open_pictures(lab.pictures).items
        items, owners, angles = turntables(given, lab.origin)
        objects = len(set(owners.tolist()))
        if objects < 2 or len(items) > MAX_VIEWS:
            raise lab.refusal(
                f"found {objects} whole turns of {MIN_VIEWS} or more views. Give at least 2, and at most "
                f"{MAX_VIEWS:,} views: a folder for each object, or names like cup_0.png, cup_1.png."
            )
        layers = {one: one.pools(round(self.spare_units * objects), lab.origin) for one in lab.conditions.values()}
        stimuli = as_stimuli(items, lab.subject.retina, "field")
        features = self.features(lab, stimuli)
        lab.summary |= {"objects": objects, "views": len(items), "pictures_left_out": len(given) - len(items)}
        lab.summary["step_deg"] = float(np.median(np.diff(angles)))

        @lru_cache(maxsize=2)
        def split(seed: int) -> tuple[IntArray, list[IntArray], FloatArray, Lesson]:
            """The views by angle, each object's trained ones, every view's gap from those, and the lesson."""
            rng = named_rng(seed, "arcs")
            turned = (angles - rng.uniform(0, 360, objects)[owners]) % 360
            by_angle = np.lexsort([turned, owners])
            trained = by_angle[turned[by_angle] < self.trained_deg]
            apart = np.abs((angles[:, None] - angles[trained] + 180) % 360 - 180)
            gaps = np.where(owners[:, None] == owners[trained], apart, np.inf).min(1).round(3)
            arcs = [trained[owners[trained] == one] for one in range(objects)]
            return (
                by_angle,
                arcs,
                gaps,
                Lesson.swept(self.view_tuned(features, features[trained]), arcs, self.sweeps, rng),
            )

        def run(seed: int, condition: Condition, show: bool) -> Trial:
            by_angle, arcs, gaps, lesson = split(seed)
            inputs, trained, unseen = lesson.inputs, np.concatenate(arcs), gaps >= self.unseen_deg
            course = lab.course(layers[condition], condition, lesson, seed)
            rates = rates_of(layers[condition], course, inputs)
            right = [named_right(one, owners, trained) for one in rates]
            nearest = owners[trained][inputs.argmax(1)] == owners
            values = {"accuracy": right[-1][unseen].mean(), "trained_accuracy": right[-1][trained].mean()}
            trial = Trial(values | {"nearest_view_accuracy": nearest[unseen].mean()}, weights=course[-1])
            bins, steps = np.ceil(gaps / BIN_DEG), np.arange(np.ceil((360 - self.trained_deg) / 2 / BIN_DEG) + 1)
            shares = [
                right[-1][here].mean() if (here := np.minimum(bins, steps[-1]) == step).any() else np.nan
                for step in steps
            ]
            trial.curves["generalisation"] = curve("from_trained_view_deg", steps * BIN_DEG, shares)
            trial.curves["learning"] = learning_curve(
                "sweeps", self.sweeps, [float(one[unseen].mean()) for one in right]
            )
            if show:
                first = by_angle[owners[by_angle] == 0]
                rows = {"trained": arcs[0], "unseen": first[unseen[first]]}
                trial.pictures["stimuli"] = {key: tiles(stimuli, _spaced(one)) for key, one in rows.items()}
                winners = rates[-1].argmax(1)
                won = by_angle[winners[by_angle] == winners[arcs[0][0]]]
                trial.pictures["best_views"] = {"": tiles(stimuli, _spaced(won))}
            return trial

        return run


def _spaced(numbers: IntArray) -> list[int]:
    return numbers[np.unique(np.arange(SHOWN) * len(numbers) // SHOWN)].tolist() if len(numbers) else []
