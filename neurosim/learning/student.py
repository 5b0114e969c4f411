"""What every rule that watches frames has in common."""

from abc import ABC, abstractmethod
from typing import Any

from numpy.typing import NDArray

from neurosim.learning.imprint import Pupil, Rates
from neurosim.model.arrays import Scalar
from neurosim.model.geometry import Geometry
from neurosim.model.weights import Prototypes


class Student(ABC):
    """Changes a pupil's weights as frames go by.

    After `pause`, its `arrays` and the pupil's generator are all there is to it, so setting those resumes a run.
    """

    def __init__(self, pupil: Pupil) -> None:
        self.pupil = pupil
        self.memory: dict[str, NDArray[Any]] = {}
        self._responses: list[float] = []

    @abstractmethod
    def see(self, geometry: Geometry, rates: Rates, starts: bool) -> None:
        """Take in the whole rates of the layer's sources on one frame, which may start a sequence."""

    def pause(self) -> float:
        """Finish with the frames so far. Return the mean of the best responses to those since the last pause."""
        responses, self._responses = self._responses, []
        return sum(responses) / len(responses)

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        return {**self.memory, **{f"values_{number}": group.values for number, group in enumerate(self.pupil.groups)}}

    @property
    def weights(self) -> tuple[Prototypes, ...]:
        return self.pupil.groups

    @property
    def summary(self) -> dict[str, Scalar]:
        return {}
