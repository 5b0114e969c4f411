"""What the tasks share: the conditions that they learn under, and the form of their results."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

import numpy as np
import xarray as xr
from pydantic import Field

from neurosim.errors import NeurosimError
from neurosim.experiments.subject import Subject
from neurosim.io.pictures import Images
from neurosim.learning.vectors import Lesson, first_weights, teach
from neurosim.model.arrays import FloatArray, Scalar
from neurosim.model.description import Description
from neurosim.model.layers import Plasticity, Rule, Tuning
from neurosim.model.responder import Progress
from neurosim.model.seeds import named_rng

Count = Annotated[int, Field(gt=0, le=100_000)]
STAGES = 10  # the points of a learning curve, after its start


class Condition(Plasticity):
    rule: Rule
    shuffled: bool = False
    diet: str | None = None

    @property
    def keys(self) -> dict[str, Any]:
        """Those that it sets in a layer."""
        return {"rule": self.rule, "plasticity": self.model_dump(include=set(Plasticity.model_fields))}

    def pools(self, units: int, origin: str, **exponents: float) -> Tuning:
        """Units that pool one vector of inputs."""
        layer = {"area": "IT", "operation": "weighted", "source": "inputs", "types": units}
        return Tuning.parse(layer | exponents | self.keys, origin)


@dataclass
class Lab:
    """`pictures` is None where the user has given none. Tasks add what they find out about them to `summary`."""

    origin: str
    subject: Subject
    layers: Sequence[str]  # of the subject, in place of those that a task would choose
    pictures: Images | None
    conditions: Mapping[str, Condition]
    engine: str
    seed: int
    jobs: int | None
    progress: Progress
    summary: dict[str, Scalar] = field(default_factory=dict)
    on_worker: bool = False  # then nobody reads the summary, and Brian2 cannot start

    def refusal(self, text: str) -> NeurosimError:
        return NeurosimError(f"{self.origin}: {text}")

    def course(
        self, layer: Tuning, condition: Condition, lesson: Lesson, seed: int, weights: FloatArray | None = None
    ) -> FloatArray:
        """(stage, unit, afferent): the weights at the start of a lesson, and after each of its `STAGES`."""
        lesson = lesson.shuffled(named_rng(seed, "order")) if condition.shuffled else lesson
        weights = first_weights(layer, lesson, named_rng(seed, "weights")) if weights is None else weights
        return np.array([weights, *teach(layer, weights, lesson, self.engine, STAGES)])


@dataclass
class Trial:
    """One seed under one condition. `pictures` are rows of tiles by panel; the row "" takes the condition's name."""

    values: dict[str, float]
    curves: dict[str, xr.DataArray] = field(default_factory=dict)
    pictures: dict[str, dict[str, Sequence[FloatArray]]] = field(default_factory=dict)
    weights: FloatArray | None = None  # (unit, afferent)


Run = Callable[[int, Condition, bool], Trial]
"""Given a seed, a condition, and whether pictures are wanted. A seed gives every condition the same frames."""


class Task(Description):
    uses_model: ClassVar[bool] = False
    stand_in: ClassVar[str] = ""  # what it shows if it is given no pictures; empty if it has no use for any
    side_by_side: ClassVar[bool] = True  # its trials may run on several threads

    @property
    @abstractmethod
    def makes(self) -> dict[str, tuple[str, ...]]:
        """The names of its arrays, by the kind of panel that draws them."""

    @abstractmethod
    def prepare(self, lab: Lab) -> Run:
        """Refuse what cannot be run, and do the work that all trials share."""


def curve(axis: str, places: Any, values: Any) -> xr.DataArray:
    return xr.DataArray(np.asarray(values, float), {axis: np.asarray(places, float)}, [axis])


def learning_curve(axis: str, end: float, values: Sequence[float]) -> xr.DataArray:
    return curve(axis, np.linspace(0, end, len(values)), values)
