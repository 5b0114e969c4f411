"""A circuit in a user's hands."""

from typing import Any

import brian2

from neurosim.engines.brian.circuit import Circuit
from neurosim.errors import NeurosimError
from neurosim.model.stimuli import Stimuli


class ShownCircuit:
    """`groups[layer]` holds the units numbered `units[layer]`, and `synapses` is keyed by (source, target)."""

    def __init__(self, circuit: Circuit, stimuli: Stimuli, dt_ms: float) -> None:
        self.network, self.groups, self.synapses = circuit.network, circuit.groups, circuit.synapses
        self.units, self.stimuli = circuit.units, stimuli
        self._circuit, self._dt_ms = circuit, dt_ms
        circuit.run(circuit.find_rest(stimuli.blank(0)))
        circuit.return_to_rest()
        self._play(0, 0)
        # Brian2's `store` and `restore` call these two methods of each object that has them.
        keeper = brian2.BrianObject(clock=next(iter(self.groups.values())).clock, name="trial")
        keeper._full_state, keeper._restore_from_full_state, keeper.active = self._store, self._restore, False
        self.network.add(keeper)

    def show(self, index: int = 0) -> None:
        """Return to rest, and begin a trial of that stimulus at the network's present time."""
        if not 0 <= index < len(self.stimuli):
            raise NeurosimError(f"There is no stimulus {index}. Use from 0 to {len(self.stimuli) - 1}.")
        self._circuit.return_to_rest()
        self._play(index, self._trial + bool(self._circuit.steps_taken))

    def _play(self, index: int, trial: int) -> None:
        self._index: int = index
        self._trial: int = trial
        self._circuit.play(self.stimuli.screens(index, self._dt_ms), self.stimuli.seed, trial)

    def _store(self) -> tuple[Any, ...]:
        return self._index, self._trial, self._circuit.progress()

    def _restore(self, state: tuple[Any, ...]) -> None:
        self._play(*state[:2])
        self._circuit.resume(*state[2])
