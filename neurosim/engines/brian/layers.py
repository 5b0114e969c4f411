"""A layer's equations: its ideal operation, or a circuit of rate interneurons. See docs/dynamics.md."""

from collections.abc import Collection, Mapping
from typing import Any

import brian2
import numpy as np

from neurosim.engines.brian import spiking
from neurosim.engines.brian.parts import Parts, Turn
from neurosim.engines.brian.upstream import Projection, Wiring
from neurosim.errors import NeurosimError
from neurosim.model.layers import Layer, Pooling, Seeing, Tuning
from neurosim.model.weights import SOFTMAX_K

_SIGMOID = "1 / (1 + exp(-slope * (({dot}) / (norm * (k + sqrt({energy}))) - threshold)))"
_DOT, _NUMERATOR = {"dot": "w * r_pre"}, {"numerator": "r_over_{q}_pre"}
_DOT_AND_ENERGY = _DOT | {"energy": "r_pre**2"}

# The drive f, and what each synapse adds to the sums in it. A circuit's f reads `u`, the rate of its interneuron.
IDEAL = {
    # Afferents past the edge are silent, so each adds its w^2 to `overhang`.
    "gaussian": ("exp(-(overhang + {distance}) / (2 * sigma**2))", {"distance": "(r_pre - w)**2"}),
    "dot-sigmoid": (_SIGMOID, _DOT_AND_ENERGY),
    "weighted": ("({dot}) / (tiny + ({energy})**power)", {"dot": "w * r_pre**{p}", "energy": "r_pre**{q}"}),
    "softmax": ("({numerator}) / (tiny + {denominator})", _NUMERATOR | {"denominator": "r_to_{q}_pre"}),
    "energy": ("(per_position * ({energy}))**power", {"energy": "r_pre**{p}"}),
    "dot-rectified": ("clip(({dot}) / (k + sqrt({energy})) - threshold, 0, 1)", _DOT_AND_ENERGY),
    # Only the unit's own afferent has a weight.
    "divisive": ("clip(scale * (({dot}) / sqrt(k**2 + per_position * ({energy})))**power, 0, 1)", _DOT_AND_ENERGY),
}
NORMALISED = {
    "gaussian": ("exp(-(norm / sigma)**2 * clip(1 - 2 * ({dot}) / (norm**2 + u), 0, 1))", _DOT),
    "dot-sigmoid": (_SIGMOID.replace("{energy}", "u"), _DOT),
}
POOLED = {
    "feedforward": ("({numerator}) / (tiny + u)", _NUMERATOR),
    "feedback": ("{total}", {"total": "y_pre"}),
    "mutual-inhibition": ("(1 + 1 / inhibition) * u", {}),
    "spiking": ("spike_rate", {}),
}
# The interneuron of each unit, likewise.
TUNING_INHIBITION = {
    "feedforward": ("({energy} - u) / tau", {"energy": "r_pre**2"}),
    "feedback": (
        "(norm**2 + u) * (1 - 2 / (1 + {shunted} + norm**2 / (norm**2 + u))) / tau",
        {"shunted": "r_pre**2 / (norm_post**2 + u_post)"},
    ),
    "spiking": ("(norm**2 * spike_rate - u) / tau", {"energy": "r_pre**2"}),
}
POOLING_INHIBITION = {
    "feedforward": ("({powers} - u) / tau", {"powers": "r_to_{q}_pre"}),
    "mutual-inhibition": (
        "(inhibition * ({above} - {active} * u) - u) / tau",  # the sum of [x - u]+, in a form that is linear in u
        {"above": "r_pre * int(r_pre > u_post)", "active": "int(r_pre > u_post)"},
    ),
}
RENAMED = {"r": "power", "gain": "scale"}  # keys of a layer, whose own names are taken in its equations
RELAYS = """
dy/dt = (x * g / (tiny + u) - y) / tau : 1
g = (y + 1e-30)**({q}.0 / ({q} + 1)) : 1
x : 1 (linked)
u : 1 (linked)
tau : second (shared)
"""


def add_layer(
    parts: Parts,
    layer: Layer,
    wiring: Wiring,
    sources: Mapping[str, Wiring],
    delayed: bool,
    exponents: Collection[int],
    extra: str,
    namespace: Mapping[str, Any],
) -> None:
    """A layer without synapses has its `f` set from outside. With `delayed`, something must delay `arriving`.

    For each softmax above it, a unit keeps r^q and r^(q+1), so that no synapse raises them.
    `extra` holds the user's equations, which may define a `gain` and a `bias` for the drive.
    """
    links = {
        source: Projection(np.searchsorted(sources[source].units, one.pre), one.post, one.weights)
        for source, one in wiring.projections.items()
    }
    build = _Layer(parts, layer, wiring, links, namespace)
    f, terms = build.operation()
    own = set(brian2.Equations(extra).names) if extra else set()
    drive = "gain * " * ("gain" in own) + ("arriving" if delayed else "f") + " + bias" * ("bias" in own)
    drive = f"clip({drive}, 0, inf)" if own & {"gain", "bias"} else drive
    equations = [f"f = {f} : 1" if f else "f : 1", *["arriving : 1"] * delayed]
    equations += [f"r_to_{q} : 1\nr_over_{q} : 1" for q in exponents]
    if layer.adaptation:
        drive = f"clip((1 + adaptation) * ({drive}) - adaptation * a, 0, inf)"
        equations += ["da/dt = (r - a) / tau_a : 1", "adaptation : 1 (shared)"]
    if layer.circuit == "spiking" and f:
        equations += [spiking.COUNTER, *[f"dendrite = {NORMALISED[layer.operation][0]} : 1" for _ in terms]]
    equations += ["u : 1 (linked)"] * (build.inhibitory is not None)
    group = build.group("", [f"dr/dt = ({drive} - r) / tau : 1", *equations], terms, Turn.RATE, extra)
    if "gain" in own - group.equations.subexpr_names:
        group.gain = 1
    if build.inhibitory is not None:
        group.u = brian2.linked_var(build.inhibitory, "u")
    if delayed:
        parts.each_step(group, "arriving = f", Turn.SEND)
    if exponents:
        parts.each_step(
            group, "\n".join(f"r_to_{q} = r**{q}\nr_over_{q} = r * r_to_{q}" for q in exponents), Turn.POWERS
        )
    if layer.circuit == "spiking" and f:
        assert not isinstance(layer, Seeing)
        if isinstance(layer, Pooling):
            spiking.take_max(parts, *next(iter(links.items())), layer.cells)
        else:
            spiking.transmit(parts, "", "output", "dendrite", layer.cells, Turn.SPIKES)


class _Layer:
    def __init__(
        self, parts: Parts, layer: Layer, wiring: Wiring, links: dict[str, Projection], namespace: Mapping[str, Any]
    ) -> None:
        self.parts, self.layer, self.wiring, self.links = parts, layer, wiring, links
        self.inhibitory: brian2.NeuronGroup | None = None
        keys = layer.model_dump(include={"k", "slope", "threshold", "inhibition"})
        self.constants = {**keys, "tiny": SOFTMAX_K, "tau_a": layer.adaptation_ms * brian2.ms}
        self.constants |= {new: getattr(layer, key) for key, new in RENAMED.items() if hasattr(layer, key)}
        for name in set(namespace) & set(self.constants):
            raise NeurosimError(f"The namespace has {name}, which {parts.name} uses itself. Rename it.")
        self.constants |= namespace

    def operation(self) -> tuple[str, dict[str, str]]:
        """Make the interneurons, if any. Return the units' drive and their sums; nothing for a layer without input."""
        layer = self.layer
        if isinstance(layer, Seeing) or not (self.links or self.wiring.constants):
            return "", {}
        if layer.circuit == "ideal":
            return IDEAL[layer.operation]
        if isinstance(layer, Tuning):
            change, terms = TUNING_INHIBITION[layer.circuit]
            extra = [spiking.COUNTER, "load = ({energy}) / norm**2 : 1"] * (layer.circuit == "spiking")
            self.inhibitory = self.group("inhibitory", [f"du/dt = {change} : 1", *extra], terms, Turn.RELAYS)
            if layer.circuit == "spiking":
                spiking.transmit(self.parts, "inhibitory", "interneurons", "load", layer.cells, Turn.INHIBITION)
                return "spike_rate", NORMALISED[layer.operation][1]
            return NORMALISED[layer.operation]
        if layer.circuit == "feedback":
            self._relays()
        elif layer.circuit != "spiking":
            change, terms = POOLING_INHIBITION[layer.circuit]
            # A pool of many winners is too stiff for Euler's method.
            method = "exponential_euler" if layer.circuit == "mutual-inhibition" else "euler"
            self.inhibitory = self.group("inhibitory", [f"du/dt = {change} : 1"], terms, Turn.INHIBITION, method=method)
        return POOLED[layer.circuit]

    def _relays(self) -> None:
        """A cell for each afferent, which excites itself and is divided by the sum of all."""
        parts, ((source, link),) = self.parts, self.links.items()
        inhibitory = parts.group("inhibitory", len(self.wiring.units), "u : 1", Turn.INHIBITION, {})
        equations, each = RELAYS.format(**dict(self.layer)), np.arange(len(link.pre))
        relays = parts.group("relays", len(each), equations, Turn.RELAYS, self.constants)
        relays.x = brian2.linked_var(parts.groups[source], "r", index=link.pre)
        relays.u = brian2.linked_var(inhibitory, "u", index=link.post)
        self.links = {parts.key("relays"): Projection(each, link.post)}
        parts.connect(parts.key("relays"), "inhibitory", each, link.post, "u_post = g_pre : 1 (summed)")

    def group(
        self, role: str, equations: list[str], terms: Mapping[str, str], turn: Turn, extra: str = "", **options: Any
    ) -> brian2.NeuronGroup:
        """One cell for each unit, with its synapses. Two Synapses may not sum into one variable, so each has one."""
        sums = {total: [f"{total}_{number}" for number in range(max(len(self.links), 1))] for total in terms}
        text = "\n".join(equations).format(**{total: " + ".join(each) for total, each in sums.items()})
        constants = {name: values for name, values in self.wiring.constants.items() if name in text}
        declared = [f"{one} : 1" for each in sums.values() for one in each] + [f"{c} : 1 (constant)" for c in constants]
        group = self.parts.group(
            role, len(self.wiring.units), "\n".join([text, *declared, "tau : second (shared)", extra]), turn,
            self.constants, **options,
        )  # fmt: skip
        group.set_states(constants)
        for number, (source, link) in enumerate(self.links.items() if terms else ()):
            summed = [f"{total}_{number}_post = {term} : 1 (summed)" for total, term in terms.items()]
            weighted = link.weights is not None and not role
            text = "\n".join(summed + ["w : 1 (constant)"] * weighted).format(**dict(self.layer))
            synapses = self.parts.connect(source, role, link.pre, link.post, text)
            if weighted:
                synapses.w = link.weights
        return group
