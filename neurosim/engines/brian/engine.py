"""The Brian2 engine: a `Responder` that integrates the rate equations."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from neurosim.engines.brian.circuit import Circuit, Script
from neurosim.engines.brian.drive import make_drive
from neurosim.engines.brian.parts import TARGETS
from neurosim.engines.brian.shown import ShownCircuit
from neurosim.engines.brian.upstream import Wiring, trace_back
from neurosim.errors import NeurosimError
from neurosim.io.resources import require_memory
from neurosim.model.arrays import FloatArray, IntArray, Shape
from neurosim.model.geometry import build_geometry
from neurosim.model.layers import Seeing
from neurosim.model.motion import as_sensed
from neurosim.model.overview import BrianCost
from neurosim.model.responder import SPIKES, Chunk, Selection, check_selection, check_stimuli, selection_key, steps_at
from neurosim.model.stimuli import Stimuli
from neurosim.model.weights import Model

MAX_HOURS = 24
_STEPS_A_RUN = 100


class BrianEngine:
    """Runs `model` on images of `shape`, by default the retina's.

    Brian2's "numpy" `target` needs no compiler. "cython" takes a minute to compile, and then runs faster.
    """

    def __init__(self, model: Model, shape: Shape | None = None, target: str = "numpy") -> None:
        if target not in TARGETS:
            raise NeurosimError(f"There is no target {target!r}. Choose from {', '.join(TARGETS)}.")
        self.model, self.shape, self._target = model, shape or model.network.retina.shape, target
        self.units = build_geometry(model.network, self.shape)
        self._last: dict[object, tuple[Circuit, BrianCost]] = {}
        self.expected_s = 0.0  # how long the last request should take

    def circuit(
        self,
        stimuli: Stimuli,
        units: Selection | None = None,
        equations: Mapping[str, str] | None = None,
        namespace: Mapping[str, Any] | None = None,
    ) -> ShownCircuit:
        """Build the real Brian2 objects for these units, by default for all, and show the first stimulus."""
        check_stimuli(self.model.network, stimuli, self.shape)
        wirings = self._trace_back(dict.fromkeys(self.units) if units is None else units)[0]
        for name in set(equations or ()) - set(wirings):
            raise NeurosimError(f"There are equations for {name!r}, which is not built. Use {', '.join(wirings)}.")
        circuit = self._build(wirings, equations, namespace)
        return ShownCircuit(circuit, as_sensed(self.model.network, stimuli), self.model.network.dt_ms)

    def _trace_back(self, units: Selection) -> tuple[dict[str, Wiring], BrianCost]:
        check_selection(self.units, units)
        self.model.require_weights(units)
        return trace_back(self.model, self.units, units)

    def _build(self, wirings: dict[str, Wiring], *own: Any) -> Circuit:
        network = self.model.network
        drives = {
            name: make_drive(self.model, name, self.units[name], wirings[name].units)
            for name, layer in network.layers.items()
            if isinstance(layer, Seeing) and name in wirings and name not in network.silenced
        }
        return Circuit(network.layers, wirings, drives, network.dt_ms, self._target, *own)

    def respond(self, stimuli: Stimuli, units: Selection, times: FloatArray | None = None) -> Iterator[Chunk]:
        network = self.model.network
        check_stimuli(network, stimuli, self.shape)
        check_selection(self.units, units)
        stimuli = as_sensed(network, stimuli)
        steps = None if times is None else steps_at(times, network.dt_ms)
        each = 1 if steps is None else max(1, int(steps[-1]))
        if steps is None and (
            spiking := [n for n in network.upstream(units) if network.layers[n].circuit == "spiking"]
        ):
            raise NeurosimError(
                f"{self.model.origin}: {spiking[0]} spikes, and so has no steady state. "
                "Add --set recording.duration_ms=250."
            )
        # A search in closed loop asks the same of the same units many times, and building them is slow.
        key = selection_key(units)
        if key not in self._last:
            self._last.clear()
            wirings, cost = self._trace_back(units)
            self._check_time(cost, len(stimuli) * each)
            self._last[key] = self._build(wirings), cost
        circuit, cost = self._last[key]
        self._check_time(cost, len(stimuli) * each)
        places = {
            name: np.arange(len(circuit.units[name])) if one is None else np.searchsorted(circuit.units[name], one)
            for name, one in units.items()
        }
        together = -(-_STEPS_A_RUN // each)
        samples = sum(map(len, places.values())) * together * (1 if steps is None else len(steps))
        require_memory(8 * samples, f"Recording {', '.join(units)}", "Record fewer units or times.")
        runs = (range(first, min(first + together, len(stimuli))) for first in range(0, len(stimuli), together))
        return (self._record(circuit, stimuli, trials, places, steps) for trials in runs)

    def _check_time(self, cost: BrianCost, steps: int) -> None:
        self.expected_s = steps * cost.step_s
        if self.expected_s > 3600 * MAX_HOURS:
            raise NeurosimError(
                f"{self.model.origin}: {steps:,} steps of {cost.synapses:,} synapses would take Brian2 about "
                f"{self.expected_s / 3600:,.0f} hours, and it is given at most {MAX_HOURS}. "
                "Use --engine numba, or fewer stimuli, units or milliseconds."
            )

    def _record(
        self, circuit: Circuit, stimuli: Stimuli, trials: range, places: Mapping[str, IntArray], steps: IntArray | None
    ) -> Chunk:
        idle = circuit.idle_steps
        stops = [0] if steps is None else np.maximum(steps - idle, 0).tolist()
        chunk: Chunk = {name: np.empty((len(trials), len(one), len(stops)), np.float32) for name, one in places.items()}

        # The spikes of a spiking unit are those of its middle output cell.
        cells = {
            name: (2 * places[name] + 1) * (len(circuit.groups[f"{name}.output"]) // len(circuit.units[name])) // 2
            for name in set(circuit.spiking) & set(places)
        }
        chunk |= {name + SPIKES: np.zeros_like(chunk[name]) for name in cells}

        def script() -> Script:
            for row, trial in enumerate(trials):
                if steps is None:
                    yield from circuit.settle(stimuli.settled(trial))
                else:
                    yield from circuit.find_rest(stimuli.blank(trial))
                    circuit.return_to_rest()
                    screens = stimuli.screens(trial, self.model.network.dt_ms)
                    circuit.play(screens, stimuli.seed, stimuli.first + trial, idle)
                for sample, (done, stop) in enumerate(zip([0, *stops], stops, strict=False)):
                    for name in cells:
                        circuit.array(f"{name}.output", "fired")[:] = 0
                    yield from [None] * (stop - done)
                    for name, chosen in cells.items():
                        chunk[name + SPIKES][row, :, sample] = circuit.array(f"{name}.output", "fired")[chosen]
                    for name, chosen in places.items():
                        chunk[name][row, :, sample] = circuit.array(name, "r")[chosen]

        circuit.run(script())
        if not all(np.isfinite(rates).all() for rates in chunk.values()):
            raise NeurosimError(
                f"{self.model.origin}: rates became NaN or infinite in Brian2. Check that pixels run from 0 to 1."
            )
        return {name: rates[..., 0] for name, rates in chunk.items()} if steps is None else chunk
