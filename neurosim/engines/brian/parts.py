"""The Brian2 objects of one network while they are made, and the order in which a time step runs them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import brian2

from neurosim.model.arrays import IntArray

TARGETS = {"numpy": brian2.NumpyCodeObject, "cython": brian2.CythonCodeObject}


class Turn(IntEnum):
    """Within one layer. All of them come after those of the layers below, so a layer sees rates of the same step."""

    SUM_INHIBITION = 0
    INHIBITION = 1
    RELAYS = 2
    SUM = 3
    SPIKES = 4
    SEND = 5
    DELAY = 6
    RATE = 7
    NOISE = 8
    POWERS = 9


@dataclass
class Parts:
    """Makes objects for the layer `name`. Brian2 would settle ties of order by name, so every order is set."""

    clock: brian2.Clock
    target: str = "numpy"
    name: str = ""
    depth: int = 0
    groups: dict[str, brian2.NeuronGroup] = field(default_factory=dict)
    synapses: dict[tuple[str, str], brian2.Synapses] = field(default_factory=dict)

    def order(self, turn: Turn) -> int:
        return len(Turn) * self.depth + turn

    def key(self, role: str) -> str:
        """A group is known as `<layer>.<role>`, or without a role as the layer."""
        return f"{self.name}.{role}" if role else self.name

    def group(
        self, role: str, size: int, equations: str, turn: Turn, constants: Mapping[str, Any], **options: Any
    ) -> brian2.NeuronGroup:
        key = self.key(role)
        options = {"method": "euler", "clock": self.clock} | options
        self.groups[key] = brian2.NeuronGroup(
            size, equations, namespace=dict(constants), order=self.order(turn), name=f"{role or 'layer'}_{self.name}",
            codeobj_class=TARGETS[self.target], **options,
        )  # fmt: skip
        return self.groups[key]

    def connect(
        self, source: str, role: str, pre: IntArray, post: IntArray, equations: str = "", **options: Any
    ) -> brian2.Synapses:
        """From the group known as `source` onto this layer's group with `role`."""
        key = self.key(role)
        start, end = self.groups[source], self.groups[key]
        link = self.synapses[source, key] = brian2.Synapses(
            start, end, equations or None, clock=start.clock, name=f"link_{len(self.synapses)}_onto_{end.name}",
            codeobj_class=TARGETS[self.target], **options,
        )  # fmt: skip
        link.connect(i=pre, j=post)
        for updater in link.summed_updaters.values():
            updater.order = self.order(Turn.SUM_INHIBITION if role else Turn.SUM)
        return link

    def each_step(self, group: brian2.NeuronGroup, code: str, turn: Turn) -> None:
        group.run_regularly(code, when="groups", order=self.order(turn), codeobj_class=TARGETS[self.target])
