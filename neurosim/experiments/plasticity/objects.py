"""IT in two stages on top of any model: units that each store one view, and units that learn which of those to pool."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat

from neurosim.experiments.plasticity.base import Lab, Task
from neurosim.io import bundled
from neurosim.io.pictures import Picture, open_pictures
from neurosim.io.resources import require_memory
from neurosim.learning.vectors import rates_of
from neurosim.model.arrays import FloatArray
from neurosim.model.description import Several
from neurosim.model.layers import Tuning
from neurosim.model.responder import counted
from neurosim.model.stimuli import Stimuli
from neurosim.stimuli.screen import Materials, Reader, Screen, Stimulus
from neurosim.stimuli.toys import toys
from neurosim.stimuli.views import resample

TILE_PX = 96


class OnModel(Task):
    """`areas` feed the view-tuned units, whose sigma is `width` times the usual distance between stored views."""

    areas: Several[str] = ("PIT",)
    grid: Annotated[int, Field(ge=1, le=64)] = 1
    width: PositiveFloat = 1.0
    spare_units: Annotated[float, Field(ge=1, le=100)] = 1.5

    uses_model: ClassVar[bool] = True
    stand_in: ClassVar[str] = "made-up objects"

    def features(self, lab: Lab, stimuli: Stimuli) -> FloatArray:
        """(stimulus, feature). A model that lacks the areas gives its last one."""
        subject = lab.subject
        layers = lab.layers or subject.select((), subject.without_lacking(self.areas) or list(subject.areas)[-1:])
        responder = subject.on_grid(stimuli.shapes[0], self.grid, lab.jobs)
        size = sum(responder.units[name].size for name in layers)
        require_memory(
            24 * len(stimuli) * (size + 2 * len(stimuli)), f"{lab.origin}: the responses", "Use fewer views."
        )
        features = np.empty((len(stimuli), size), np.float32)
        for rows, chunk in counted(
            responder.respond(stimuli, dict.fromkeys(layers)), len(stimuli), "Views", lab.progress
        ):
            features[rows] = np.hstack([chunk[name] for name in layers])
        if not np.ptp(features, axis=0).any():
            raise lab.refusal(f"{', '.join(layers)} answer all the views alike. Use other layers or pictures.")
        lab.summary["afferent_layers"] = ", ".join(layers)
        return features

    def view_tuned(self, features: FloatArray, stored: FloatArray) -> FloatArray:
        """(stimulus, stored view)."""
        spread = float(np.sqrt(2 * stored.var(0, dtype=float).sum()))
        layer = Tuning(
            area="IT", operation="gaussian", source=("pit",), types=(1,), sigma=self.width, relative_sigma=False
        )
        return rates_of(layer, stored / spread, features / spread).astype(np.float32)


def without_masks(items: list[Picture]) -> list[Picture]:
    """Sets such as ETH-80 keep a silhouette of each view in a folder beside it."""
    return [item for item in items if not re.search(r"(^|/)(map|mask)s?/", item.id.lower())]


def chosen_objects(lab: Lab, count: int) -> Materials:
    """Evenly spaced through the user's pictures, or one of each category of the made-up objects."""
    readers: Mapping[str, Reader] = toys()
    if lab.pictures is not None:
        readers = {item.id: item.read for item in without_masks(open_pictures(lab.pictures).items)}
    if len(readers) < count:
        raise lab.refusal(f"needs {count} pictures, and has {len(readers)}. Give more, or lower task.objects.")
    names = [list(readers)[step * len(readers) // count] for step in range(count)]
    lab.summary["objects"] = ", ".join(names)
    return Materials({name: readers[name] for name in names}, outlines=bundled.outlines())


def drawn(lab: Lab, materials: Materials, displays: Sequence[Sequence[Stimulus]]) -> Stimuli:
    retina = lab.subject.retina
    screen = Screen(retina.shape, retina.pixels_per_deg, retina.background, materials, lab.seed)
    parts = [part for display in displays for part in display]
    reach = np.nan_to_num([0, *(one for part in parts for one in part.extent_deg)], posinf=0).max()
    if reach > retina.field_deg / 2:
        raise lab.refusal(f"its stimuli reach past the field. Add --set retina.field_deg={np.ceil(20 * reach) / 10:g}.")
    for part in parts:
        part.check(screen)
    return Stimuli(
        {"id": np.full(len(displays), lab.origin, object)},
        lambda index: screen.draw(displays[index])[None, None],
        [retina.shape] * len(displays),
        retina.pixels_per_deg,
        retina.background,
    )


def tiles(stimuli: Stimuli, numbers: Sequence[int]) -> list[FloatArray]:
    return [resample(stimuli.luminance(int(number))[0], (TILE_PX, TILE_PX)) for number in numbers]
