"""Responses of real cells, matched to the stimuli that they saw."""

from dataclasses import dataclass, field, replace

import numpy as np

from neurosim.model.arrays import FloatArray, IntArray, Scalar, Table

CELLS = "cells"  # their name as a layer
FIELD = ("x_deg", "y_deg", "size_deg")


@dataclass(frozen=True)
class Shown:
    """What responses are matched to. A protocol's stimuli are also known by their `parameters`, and end in blanks.

    `is_directory_listing` is true if the ids are the sorted names of files, which have no order of their own.
    """

    origin: str
    table: Table
    parameters: tuple[str, ...] = ()
    blanks: int = 0
    is_directory_listing: bool = False

    def __len__(self) -> int:
        return len(self.table["id"])

    @property
    def count(self) -> int:
        """Without the blanks."""
        return len(self) - self.blanks


@dataclass(frozen=True)
class Recordings:
    """`responses` is (stimulus, repeat, neuron), with NaN where there is none. It is also a `Population`.

    Both tables have an `id`. `notes` say how the file was understood.
    """

    origin: str
    responses: FloatArray
    stimuli: Table
    neurons: Table
    notes: dict[str, Scalar] = field(default_factory=dict)
    named: bool = True  # whether the neurons' ids are the file's own

    @property
    def means(self) -> FloatArray:
        """(stimulus, neuron)."""
        return mean_of_present(self.responses, 1)

    @property
    def fields(self) -> FloatArray:
        """(neuron, 3): x, y and size, or NaN where unknown."""
        return np.stack([self.neurons.get(key, np.full(self.size, np.nan)) for key in FIELD], axis=1)

    def of_neurons(self, chosen: IntArray) -> Recordings:
        neurons = {key: column[chosen] for key, column in self.neurons.items()}
        return replace(self, responses=self.responses[..., chosen], neurons=neurons)

    def of_stimuli(self, chosen: IntArray) -> Recordings:
        stimuli = {key: column[chosen] for key, column in self.stimuli.items()}
        return replace(self, responses=self.responses[chosen], stimuli=stimuli)

    @property
    def area(self) -> str:
        return CELLS

    @property
    def size(self) -> int:
        return self.responses.shape[2]

    def table(self, units: IntArray) -> Table:
        return {
            "area": np.full(len(units), self.area),
            **{key: column[units].astype(object) for key, column in self.neurons.items() if key in ("id", "area")},
            **dict(zip(FIELD, self.fields[units].T.astype(np.float32), strict=True)),
        }

    def central(self, position_deg: tuple[float, float] = (0, 0)) -> IntArray:
        return np.arange(self.size)


def mean_of_present(values: FloatArray, axis: int | tuple[int, ...]) -> FloatArray:
    """The mean of what is not NaN, or NaN if all is."""
    count = np.isfinite(values).sum(axis)
    return np.nansum(values, axis, float) / np.where(count, count, np.nan)
