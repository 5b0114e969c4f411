"""A protocol's stimuli, drawn for a real rig."""

from dataclasses import dataclass

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.experiments.materials import gather_materials
from neurosim.experiments.protocol import Protocol
from neurosim.experiments.rig import screen_shape
from neurosim.experiments.sweep import Plan
from neurosim.io.pictures import Images
from neurosim.model.arrays import IntArray
from neurosim.model.network import Retina
from neurosim.model.stimuli import Film, Stimuli
from neurosim.stimuli.screen import Screen


@dataclass(frozen=True)
class Drawn:
    stimuli: Stimuli
    order: IntArray  # (stimulus, trial)
    frame_counts: list[int]


def draw_protocol(
    protocol: Protocol, origin: str, retina: Retina, rf_deg: float | None, data: Images | None, seed: int
) -> Drawn:
    """The stimuli are centred on the image, which is the retina's field or as much larger as they need."""
    recording = protocol.recording
    plan = Plan(protocol.blocks, recording.blanks, gather_materials(protocol, data), origin)
    if plan.relative and rf_deg is None:
        raise NeurosimError(
            f"{origin}: its stimuli are sized to a receptive field. Give the field's width, with --rf-deg."
        )
    if rf_deg is not None and not plan.relative:
        raise NeurosimError(f"{origin}: states its sizes in degrees, so --rf-deg has no effect. Remove it.")
    if rf_deg is not None and not 0 < rf_deg < np.inf:
        raise NeurosimError(f"{origin}: the receptive field is {rf_deg:g} degrees wide. Give a width above 0.")
    rf_deg = rf_deg or 1
    background = retina.background if protocol.background is None else protocol.background
    screen = Screen(screen_shape(retina, plan, (0, 0), rf_deg), retina.pixels_per_deg, background, plan.materials, seed)
    plan.check(screen, rf_deg)
    displays = plan.displays(rf_deg)
    recording.check(displays, origin)

    def frames(index: int) -> Film:
        return recording.frames(displays[index], screen)

    table = plan.table(rf_deg)
    table |= {key: np.full(len(plan), getattr(screen, key)) for key in ("pixels_per_deg", "background")}
    stimuli = Stimuli(table, frames, [screen.shape] * len(plan), screen.pixels_per_deg, background, recording.frame_ms)
    return Drawn(stimuli, recording.order(len(plan), seed), list(map(recording.frame_count, displays)))
