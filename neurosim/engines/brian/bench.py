"""Several circuits side by side on the same given afferents, with no network below them."""

from collections.abc import Sequence
from typing import NamedTuple

import brian2
import numpy as np

from neurosim.engines.brian.circuit import Circuit, Script
from neurosim.engines.brian.upstream import Projection, Wiring, require_room
from neurosim.model.arrays import FloatArray, IntArray
from neurosim.model.layers import Gabors, Layer, Pooling, Tuning
from neurosim.model.overview import BrianCost
from neurosim.model.responder import Progress, silent
from neurosim.model.weights import Prototypes

_INPUTS = "afferents"


class Case(NamedTuple):
    """One unit's afferents, and for tuning its weights."""

    x: FloatArray
    w: FloatArray | None = None


class Benched(NamedTuple):
    rates: FloatArray  # (case, time), after each step
    spikes: dict[str, tuple[IntArray, FloatArray, int]]  # of each population of the watched case: cells, ms, its size


def run_bench(
    layers: Sequence[Tuning | Pooling],
    cases: Sequence[Case],
    strengths: Sequence[float],
    steps: int,
    dt_ms: float,
    watched: int,
    origin: str,
    progress: Progress = silent,
) -> list[Benched]:
    """Give each layer a unit for each case. From silence, hold its afferents at each strength for `steps`."""
    x, cost = np.concatenate([case.x for case in cases]), BrianCost()
    for layer in layers:
        cost = cost.plus(layer, len(cases), len(x), dt_ms)
    require_room(origin, cost, "Use fewer patterns or cells, or a layer with smaller pools.")
    tested = {f"tested{number}": layer for number, layer in enumerate(layers)}
    described: dict[str, Layer] = {_INPUTS: Gabors(area="V1", operation="gabor", sizes_px=(3,), tau_ms=dt_ms)}
    wirings = {_INPUTS: Wiring(np.arange(len(x)))} | {name: _wire(layer, cases) for name, layer in tested.items()}
    circuit = Circuit(described | tested, wirings, {_INPUTS: np.asarray}, dt_ms)
    circuit.run(circuit.find_rest(0 * x))
    monitors = {
        (name, role): brian2.SpikeMonitor(circuit.groups[f"{name}.{role}"], codeobj_class=brian2.NumpyCodeObject)
        for name in circuit.spiking
        for role in ("interneurons", "output")
        if f"{name}.{role}" in circuit.groups
    }
    circuit.network.add(monitors.values())
    done = {name: Benched(np.empty((len(cases), len(strengths) * steps)), {}) for name in tested}

    def script() -> Script:
        circuit.return_to_rest()
        circuit.play((None if step else strength * x for strength in strengths for step in range(steps)), 0, 0)
        for step in range(len(strengths) * steps):
            yield
            for name, one in done.items():
                one.rates[:, step] = circuit.array(name, "r")
            progress(origin, step + 1, len(strengths) * steps)

    circuit.run(script())
    for (name, role), monitor in monitors.items():
        case, cell = np.divmod(monitor.i[:], cells := tested[name].cells)
        done[name].spikes[role] = cell[case == watched], 1000 * monitor.t_[:][case == watched], cells
    return list(done.values())


def _wire(layer: Tuning | Pooling, cases: Sequence[Case]) -> Wiring:
    post, units = np.repeat(np.arange(len(cases)), [len(case.x) for case in cases]), np.arange(len(cases))
    if isinstance(layer, Pooling):
        return Wiring(units, {_INPUTS: Projection(np.arange(len(post)), post)})
    stored = [Prototypes(1, case.w[None]) for case in cases if case.w is not None]
    weights, norm = np.hstack([one.values[0] for one in stored]), np.hstack([one.norms for one in stored])
    constants = {"overhang": 0 * norm, "norm": norm, "sigma": np.hstack([one.sigmas(layer) for one in stored])}
    return Wiring(units, {_INPUTS: Projection(np.arange(len(post)), post, weights)}, constants)
