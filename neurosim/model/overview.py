"""A network's sizes, for `show`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from neurosim.model.arrays import Scalar
from neurosim.model.dynamics import SPIKING_DT_MS, delay_steps
from neurosim.model.geometry import build_geometry
from neurosim.model.layers import Layer, Pooling, Seeing
from neurosim.model.result import Verdict
from neurosim.model.weights import Model
from neurosim.model.wiring import count_synapses

BRIAN_BYTES_PER_SYNAPSE = 100  # at the peak of building; a running circuit takes less
BRIAN_NS_PER_SYNAPSE = 12  # a step, on the NumPy target; a unit costs about the same


class BrianCost(NamedTuple):
    synapses: int = 0
    bytes: int = 0
    step_s: float = 0.0

    def plus(self, layer: Layer, units: int, afferents: int, dt_ms: float) -> BrianCost:
        """A circuit's interneurons have synapses of their own, and spiking cells take many steps to the rates' one."""
        synapses = afferents * (1 if layer.circuit == "ideal" else 2)
        steps, waiting = float(units + synapses), 0
        if not isinstance(layer, Seeing):
            waiting = units * delay_steps(layer, dt_ms)
            if layer.circuit == "spiking":
                cells = layer.cells * (afferents if isinstance(layer, Pooling) else 2 * units)
                synapses, units = synapses + 2 * cells, units + cells
                steps += cells * max(dt_ms / SPIKING_DT_MS, 1) / 2
        return BrianCost(
            self.synapses + synapses,
            self.bytes + BRIAN_BYTES_PER_SYNAPSE * (units + synapses) + 16 * waiting,
            self.step_s + 1e-9 * BRIAN_NS_PER_SYNAPSE * steps + 1e-4,
        )


class Overview(NamedTuple):
    summary: Mapping[str, Scalar]  # flat keys: totals, and `<layer>_<property>`
    layers: Sequence[str]
    claims: Sequence[Verdict] = ()


def overview(model: Model) -> Overview:
    network, geometry = model.network, build_geometry(model.network)
    synapses = {name: count_synapses(network, geometry, name) for name in geometry}
    units = sum(sheet.size for sheet in geometry.values())
    cost = BrianCost()
    for name, sheet in geometry.items():
        cost = cost.plus(network.layers[name], sheet.size, synapses[name], network.dt_ms)
    summary: dict[str, Scalar] = {
        "description": network.description,
        "field_deg": network.retina.field_deg,
        "field_px": network.retina.shape[0],
        "units": units,
        "synapses": sum(synapses.values()),
        "all_rates_mb": round(4 * units / 1e6),
        "brian2_mb": round(cost.bytes / 1e6),
        "brian2_s_a_step": round(cost.step_s, 4),
        "learnt_layers": ", ".join(name for name in geometry if name in model.weights) or "none",
        "weights_hash": model.weights_hash,
    }
    summary |= {"silenced": ", ".join(n for n in geometry if n in network.silenced)} if network.silence else {}
    for name, sheet in geometry.items():
        layer, sizes = network.layers[name], sheet.table(sheet.central())["size_deg"]
        row: dict[str, Scalar] = {
            "area": layer.area,
            "operation": layer.operation + f", {layer.circuit}" * (layer.circuit != "ideal"),
            "source": ", ".join(layer.source) or "retina",
            "features": sheet.features,
            "bands": len(sheet.bands),
            "units": sheet.size,
            "synapses": synapses[name],
            "field_deg": f"{sizes.min():.1f}-{sizes.max():.1f}",
            "tau_ms": layer.tau_ms,
            "delay_ms": layer.delay_ms,
        }
        summary |= {f"{name}_{key}": value for key, value in row.items()}
    return Overview(summary, network.order)
