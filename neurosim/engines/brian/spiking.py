"""Leaky integrate-and-fire cells, as parts of a layer's circuit.

A rate is carried by a population. Its cells' resting potentials are spread from reset to threshold, most densely
near it. So they fire out of step, answer at once, and together have an f-I curve that is linear within a tenth.
"""

import brian2
import numpy as np

from neurosim.engines.brian.parts import Parts, Turn
from neurosim.engines.brian.upstream import Projection
from neurosim.model.arrays import IntArray
from neurosim.model.dynamics import SPIKING_DT_MS

FULL_RATE_HZ = 200.0  # of a cell, for a rate of 1
MEMBRANE_MS = 20.0

# For a group that drives spiking cells with `current`, and gets their rate in the last step.
COUNTER = "current : 1\nspikes : 1\nspike_rate : 1"
_CELL = """
dv/dt = (rest + full_drive * x - v) / tau_m : 1
rest : 1 (constant)
x : 1 (linked)
fired : 1
"""
_SPIKES = FULL_RATE_HZ * MEMBRANE_MS / 1000  # in one time constant, for which a cell needs about n + 1/2 + 1/(12 n)
_CONSTANTS = {"full_drive": _SPIKES + 0.5 + 1 / (12 * _SPIKES) - 2 / np.pi, "tau_m": MEMBRANE_MS * brian2.ms}


def transmit(parts: Parts, role: str, cells_role: str, quantity: str, cells: int, turn: Turn) -> None:
    """Let a population fire at each `quantity` of the group with `role`, which gets it back as `spike_rate`."""
    group = parts.groups[parts.key(role)]
    owner = np.repeat(np.arange(len(group)), cells)
    _cells(parts, cells_role, group, "current", owner, cells)
    parts.each_step(group, f"current = {quantity}", turn)
    _count(parts, cells_role, role, owner, cells, turn)


def take_max(parts: Parts, source: str, link: Projection, cells: int) -> None:
    """Each unit is `cells` columns, with one relay for each afferent. The first relay to fire makes the column's
    output cell fire, which resets them all; so the output has the rate of the relay with the largest input.
    """
    relays = _cells(parts, "relays", parts.groups[source], "r", np.repeat(link.pre, cells), cells)
    columns = len(parts.groups[parts.name]) * cells
    options = {"threshold": "v > 1", "reset": "v = 0; fired += 1", "clock": relays.clock}
    parts.group("output", columns, "dv/dt = -v / tau_m : 1\nfired : 1", Turn.SPIKES, _CONSTANTS, **options)
    each, column = np.arange(len(relays)), (link.post[:, None] * cells + np.arange(cells)).ravel()
    parts.connect(parts.key("relays"), "output", each, column, on_pre="v_post += 2")
    parts.connect(parts.key("output"), "relays", column, each, on_pre="v_post = 0")
    _count(parts, "output", "", np.arange(columns) // cells, cells, Turn.SPIKES)


def _cells(
    parts: Parts, role: str, source: brian2.NeuronGroup, variable: str, index: IntArray, cells: int
) -> brian2.NeuronGroup:
    """They run on a finer clock than the rates. The reset keeps what a step overshoots."""
    clock = brian2.Clock(min(SPIKING_DT_MS * brian2.ms, parts.clock.dt))
    group = parts.group(
        role, len(index), _CELL, Turn.POWERS, _CONSTANTS, threshold="v > 1", reset="v -= 1; fired += 1", clock=clock
    )
    group.x = brian2.linked_var(source, variable, index=index)
    group.v = group.rest = np.sin(np.pi / 2 * (np.arange(len(index)) % cells + 0.5) / cells)  # whose mean is 2 / pi
    return group


def _count(parts: Parts, cells_role: str, role: str, owner: IntArray, cells: int, turn: Turn) -> None:
    link = parts.connect(parts.key(cells_role), role, np.arange(len(owner)), owner, on_pre="spikes_post += 1")
    share = 1 / (cells * FULL_RATE_HZ * float(parts.clock.dt))
    parts.each_step(link.target, f"spike_rate = spikes * {share!r}\nspikes = 0", turn)
