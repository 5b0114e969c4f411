"""The units and synapses upstream of chosen ones. Leaving out the others is exact, because nothing feeds back."""

from dataclasses import dataclass, field

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io.resources import require_memory
from neurosim.model.arrays import FloatArray, IntArray
from neurosim.model.geometry import Geometry, window_lead
from neurosim.model.layers import Dividing, Pooling, Tuning
from neurosim.model.overview import BrianCost
from neurosim.model.responder import Selection
from neurosim.model.weights import Model, Prototypes, by_window
from neurosim.model.wiring import count_synapses, pooling_afferents, tuning_afferents

MAX_SYNAPSES = 10**8
REMEDY = "Use --engine numba, standard-small or ventral-small, or a few units of a lower area (--areas V2 --count 5)."


@dataclass
class Projection:
    pre: IntArray  # numbers of the source's units
    post: IntArray  # places in the target group
    weights: FloatArray | None = None


@dataclass
class Wiring:
    """One layer: the numbers of its units, its synapses by source, and its units' constants by name."""

    units: IntArray
    projections: dict[str, Projection] = field(default_factory=dict)
    constants: dict[str, FloatArray] = field(default_factory=dict)


def trace_back(model: Model, geometry: Geometry, chosen: Selection) -> tuple[dict[str, Wiring], BrianCost]:
    """Return the wiring from the bottom up. Each layer is counted, and refused if need be, before it is spelt out."""
    network, layers = model.network, model.network.upstream(chosen)
    ideal = [name for name in layers if network.layers[name].circuit == "ideal" and name not in network.silenced]
    if hard := [name for name in ideal if network.layers[name].operation == "max"]:
        raise NeurosimError(
            f"{model.origin}: Brian2's synapses only sum, so they cannot take the hard max of {', '.join(hard)}. "
            f"Use --engine numba, or add {' '.join(f'--set layers.{name}.operation=softmax' for name in hard)}, "
            "or give each a circuit, such as mutual-inhibition."
        )
    needed = {name: np.zeros(geometry[name].size, bool) for name in layers}
    for name, some in chosen.items():
        needed[name][slice(None) if some is None else some] = True
    wirings: dict[str, Wiring] = {}
    counts: dict[str, int] = {}
    cost = BrianCost()
    while waiting := [name for name in layers if name not in wirings]:
        ready = [name for name in waiting if not any(name in network.layers[above].source for above in waiting)]
        for name in (name for name in ready if name not in counts):
            some = None if needed[name].all() else np.flatnonzero(needed[name])
            counts[name] = 0 if name in network.silenced else count_synapses(network, geometry, name, some)
            cost = cost.plus(network.layers[name], int(needed[name].sum()), counts[name], network.dt_ms)
        require_room(model.origin, cost)
        name = min(ready, key=counts.__getitem__)  # the smallest first, so that a refusal comes soon
        units = np.flatnonzero(needed[name])
        wirings[name] = wire(model, geometry, name, units) if counts[name] else Wiring(units)
        for source, projection in wirings[name].projections.items():
            needed[source][projection.pre] = True
    return {name: wirings[name] for name in layers if len(wirings[name].units)}, cost


def require_room(origin: str, cost: BrianCost, remedy: str = REMEDY) -> None:
    if cost.synapses > MAX_SYNAPSES:
        raise NeurosimError(
            f"{origin}: these units need over {cost.synapses:,} synapses, and Brian2 is given at most "
            f"{MAX_SYNAPSES:,}. {remedy}"
        )
    require_memory(cost.bytes, f"{origin}: a circuit of {cost.synapses:,} synapses", remedy)


def wire(model: Model, geometry: Geometry, name: str, units: IntArray) -> Wiring:
    layer, sheet = model.network.layers[name], geometry[name]
    if isinstance(layer, Pooling):
        wiring = Wiring(units, {layer.source[0]: Projection(*pooling_afferents(model.network, geometry, name, units))})
        if layer.operation == "energy":
            gains = layer.energy_gains(len(geometry[layer.source[0]].bands))
            wiring.constants["per_position"] = np.array(gains)[sheet.locate(units)[0]]
        return wiring
    if not isinstance(layer, Tuning | Dividing):
        return Wiring(units)
    band, feature, row, column = sheet.locate(units)
    pieces: dict[str, list[tuple[IntArray, IntArray, FloatArray]]] = {source: [] for source in layer.source}
    overhang, sigma, norm = np.zeros((3, len(units)))
    for group, here, types in by_window(_weights(model, name), feature):
        prototypes, absent = group.take(types), True
        for afferents in tuning_afferents(layer, geometry, prototypes, band[here], row[here], column[here]):
            post = np.repeat(here, afferents.present.sum(1))
            pieces[afferents.source].append((afferents.units, post, prototypes.values[afferents.present]))
            absent = absent & ~afferents.present  # type: ignore[assignment]
        overhang[here] = np.square(prototypes.values * absent, dtype=np.float64).sum(1)
        if isinstance(layer, Tuning):
            sigma[here], norm[here] = prototypes.sigmas(layer), prototypes.norms
    projections = {
        source: Projection(*map(np.concatenate, zip(*parts, strict=True))) for source, parts in pieces.items()
    }
    present = {source: one for source, one in projections.items() if len(one.pre)}
    if isinstance(layer, Dividing):
        return Wiring(units, present, {"per_position": np.full(len(units), 1 / group.values.shape[1])})
    return Wiring(units, present, {"overhang": overhang, "sigma": sigma, "norm": norm})


def _weights(model: Model, name: str) -> tuple[Prototypes, ...]:
    """A unit that is normalised has a weight of 1 on its own feature and place, and 0 on the rest of its pool."""
    if not isinstance(layer := model.network.layers[name], Dividing):
        return model.weights[name]
    (window,), own = layer.window, np.arange(model.network.features(name))
    values = np.zeros((len(own), len(own), window, window), np.float32)
    values[own, own, window_lead(window), window_lead(window)] = 1
    return (Prototypes(window, values.reshape(len(own), -1)),)
