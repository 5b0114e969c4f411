"""The stimuli of a comparison, as a model sees them: whole, or around one cell's field."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from neurosim.analysis.statistics import first_alike
from neurosim.errors import NeurosimError
from neurosim.experiments.common.related_images import compute_signature, find_originals, find_sequences
from neurosim.experiments.mapping import merged
from neurosim.experiments.materials import gather_materials
from neurosim.experiments.protocol import Protocol
from neurosim.experiments.recorded import NOMINAL_RF_DEG, shown_by
from neurosim.experiments.sweep import Display, Plan
from neurosim.io.pictures import Pictures, as_stimuli
from neurosim.io.resources import ordered_map, thread_count
from neurosim.model.arrays import FloatArray, IntArray, Scalar
from neurosim.model.layers import MAX_SIDE_PX
from neurosim.model.network import Retina
from neurosim.model.recordings import Recordings, Shown
from neurosim.model.stimuli import Stimuli
from neurosim.stimuli.photographs import Object
from neurosim.stimuli.screen import Materials, Screen
from neurosim.stimuli.views import fit_picture

COMPARED_PX = 32  # drawn stimuli that are equal at this resolution are copies
VIEW = 1.5  # the width that the model sees, in widths of a cell's field
SAME_PLACE, SAME_SIZE = 0.25, 1.5  # fields this close, in sizes, and this alike share one view


class Field(NamedTuple):
    """From the centre of the stimuli."""

    x_deg: float
    y_deg: float
    size_deg: float


@dataclass(frozen=True)
class Scenes:
    """Pictures, or a protocol's plan. `numbers` are those that are in use.

    `size_deg` is the longer side of each picture, or the span of the largest of the plan's stimuli.
    """

    shown: Shown
    source: Pictures | Plan
    numbers: IntArray
    size_deg: float | None = None
    center_deg: tuple[float, float] | None = None
    background: float | None = None
    seed: int = 0
    summary: Mapping[str, Scalar] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.size_deg is not None and not 0.05 <= self.size_deg <= 180:
            raise NeurosimError(f"--size-deg is {self.size_deg:g}. Give the stimuli's width in degrees, 0.05 to 180.")
        if self.size_deg and isinstance(self.source, Plan) and not (self.source.relative and self._reach(1)):
            raise NeurosimError(f"{self.shown.origin}: states its own sizes. Leave --size-deg out, or use --set.")

    @staticmethod
    def of_pictures(pictures: Pictures) -> Scenes:
        shown = Shown(pictures.origin, {"id": np.array([item.id for item in pictures.items], object)})
        return Scenes(shown, pictures, np.arange(len(shown)), summary=pictures.summary)

    @staticmethod
    def of_protocol(protocol: Protocol, origin: str, seed: int) -> Scenes:
        plan = Plan(protocol.blocks, protocol.recording.blanks, gather_materials(protocol, None), origin)
        if any(part.moves for display in plan.displays(1) for part in display):
            raise NeurosimError(f"{origin}: its stimuli move, and a comparison is of steady responses. Use still ones.")
        return Scenes(shown_by(plan), plan, np.arange(plan.count), background=protocol.background, seed=seed)

    def _reach(self, rf_deg: float) -> float:
        assert isinstance(self.source, Plan)
        return max(self.source.reach_deg(rf_deg))

    def _rf_deg(self, at: Field | None) -> float:
        """What a plan's stimuli are sized to."""
        return self.size_deg / (2 * self._reach(1)) if self.size_deg else at.size_deg if at else NOMINAL_RF_DEG

    def displays(self, at: Field | None = None) -> Sequence[Display]:
        every: Sequence[Display]
        if isinstance(self.source, Plan):
            every = self.source.displays(self._rf_deg(at))
        else:
            size = self.size_deg or Retina().field_deg
            every = [(Object(picture=item.id, size_deg=size, aperture="none"),) for item in self.source.items]
        return [every[number] for number in self.numbers]

    def view_deg(self, at: Field | None, retina: Retina) -> float:
        if at or not isinstance(self.source, Plan):
            return VIEW * at.size_deg if at else self.size_deg or retina.field_deg
        rf_deg = self._rf_deg(None)
        return max(2 * self._reach(rf_deg), VIEW * rf_deg * self.source.relative) or retina.field_deg

    def side_px(self, at: Field | None, retina: Retina) -> int:
        if (side := round(self.view_deg(at, retina) * retina.pixels_per_deg)) > MAX_SIDE_PX:
            raise NeurosimError(f"{self.shown.origin}: would be {side:,} pixels wide. Check the sizes in degrees.")
        return max(side, 1)

    def stimuli(self, retina: Retina, at: Field | None, side_px: int) -> Stimuli:
        """Pictures of no stated size fill the retina, as in `extract`."""
        if isinstance(self.source, Plan):
            materials = self.source.materials
        elif self.size_deg is None:
            return as_stimuli(self.source.items, retina, retina.fit).take(self.numbers)
        else:
            materials = Materials({item.id: item.read for item in self.source.items})
        background = retina.background if self.background is None else self.background
        screen = Screen((side_px, side_px), retina.pixels_per_deg, background, materials, self.seed)
        screen, displays = replace(screen, centre_deg=(-at.x_deg, -at.y_deg)) if at else screen, self.displays(at)
        if isinstance(self.source, Plan):
            self.source.check(screen, self._rf_deg(at))

        def frames(index: int) -> FloatArray:
            if isinstance(self.source, Plan) or not retina.colour:
                return screen.draw(displays[index])[None, None]
            item = self.source.items[self.numbers[index]]
            planes = cache(partial(item.planes, colour=True))
            readers = [partial(_plane, planes, number) for number in range(len(planes(0)))]
            screens = [replace(screen, materials=Materials({item.id: read})) for read in readers]
            return np.array([[one.draw(displays[index]) for one in screens]])

        table = {"id": self.shown.table["id"][self.numbers]}
        return Stimuli(table, frames, [screen.shape] * len(displays), screen.pixels_per_deg, background)

    def thumbnails(self, at: Field | None, side_px: int, jobs: int | None) -> FloatArray:
        """(stimulus, y, x)."""
        stimuli = self.stimuli(Retina(), at, self.side_px(at, Retina()))

        def small(index: int) -> FloatArray:
            return fit_picture(stimuli.luminance(index)[-1], "field", side_px, stimuli.background)

        return np.array(list(ordered_map(small, range(len(stimuli)), thread_count(jobs))))

    def find_related_stimuli(self, jobs: int | None) -> tuple[IntArray, list[IntArray]]:
        """Return the index of the first copy of each stimulus, and the sequences of frames."""
        if isinstance(self.source, Plan):
            return first_alike(image.tobytes() for image in self.thumbnails(None, COMPARED_PX, jobs)), []
        if not self.source.items:
            return np.arange(len(self.numbers)), []

        def describe_image(index: int) -> tuple[FloatArray, bytes]:
            luminance = items[index].read(Retina().background)
            return compute_signature(luminance), hashlib.sha256(luminance.tobytes()).digest()

        items = [self.source.items[index] for index in self.numbers]
        descriptions = list(ordered_map(describe_image, range(len(items)), thread_count(jobs)))
        signatures = np.array([signature for signature, _ in descriptions])
        return find_originals(signatures, [digest for _, digest in descriptions]), find_sequences(items, signatures)

    def fields(self, recordings: Recordings) -> FloatArray | None:
        """(neuron, 3), from the centre of the stimuli. A plan's are centred on each field, unless `center_deg` says."""
        fields, is_plan = recordings.fields.astype(float), isinstance(self.source, Plan)
        if np.isnan(fields[:, 2]).any():
            return None
        if self.size_deg is None and not is_plan:
            raise NeurosimError(f"{self.shown.origin}: fields in degrees need the images' size. Give --size-deg.")
        centre = self.center_deg or (fields[:, :2] if is_plan else (0, 0))
        fields[:, :2] = np.nan_to_num(fields[:, :2] - centre)
        gaps = np.abs(fields[:, :2]).max(1) - fields[:, 2] / 2
        for neuron in np.flatnonzero(gaps >= self.view_deg(None, Retina()) / 2):
            raise NeurosimError(
                f"{self.shown.origin}: lies outside the field of the neuron {recordings.neurons['id'][neuron]}. "
                "Say where the stimuli were, with --center-deg X,Y, or leave that neuron out."
            )
        return fields

    def sites(self, recordings: Recordings, exact: bool = False) -> dict[Field | None, IntArray]:
        """The neurons that share each view: those whose fields are alike, or if `exact` the same."""
        if (fields := self.fields(recordings)) is None:
            return {None: np.arange(recordings.size)}
        distinct, which = np.unique(
            fields if exact else merged(fields, SAME_PLACE, SAME_SIZE), axis=0, return_inverse=True
        )
        return {Field(*one): np.flatnonzero(which.ravel() == site) for site, one in enumerate(distinct.tolist())}


def _plane(planes: Callable[[float], FloatArray], number: int, background: float) -> FloatArray:
    return np.take(planes(background), number, 0, mode="clip")


def around(sites: Sequence[Field | None]) -> Field | None:
    """One view of them all: their own if there is one, and otherwise the whole stimulus."""
    return sites[0] if len(sites) == 1 else None
