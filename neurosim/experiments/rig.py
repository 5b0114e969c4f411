"""The rig: it sizes the screen, picks units, centres stimuli on their fields, and presents them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from neurosim.errors import NeurosimError
from neurosim.experiments.mapping import map_fields
from neurosim.experiments.subject import Subject
from neurosim.experiments.sweep import Plan
from neurosim.experiments.trials import Recording
from neurosim.io.resources import require_memory
from neurosim.jobs.work import HERE, Work
from neurosim.model.arrays import FloatArray, IntArray, Shape, Table
from neurosim.model.description import Description, Several
from neurosim.model.layers import MAX_SIDE_PX
from neurosim.model.network import Retina
from neurosim.model.recordings import FIELD
from neurosim.model.responder import Progress
from neurosim.model.seeds import sample_units
from neurosim.model.stimuli import Film, Stimuli
from neurosim.stimuli.screen import Screen


class Units(Description):
    layers: Several[str] | None = None
    areas: Several[str] | None = None
    count: PositiveInt = 200
    position_deg: tuple[float, float] = (0.0, 0.0)
    features: Several[NonNegativeInt] | None = None
    bands: Several[NonNegativeInt] | None = None
    centred: bool = True  # stimuli are centred on each unit's field, and otherwise on `position_deg`
    min_rf_deg: NonNegativeFloat = 0.0  # smaller fields get the stimuli of one this size
    min_rf_px: NonNegativeInt = 0
    min_response: Annotated[float, Field(ge=0, lt=1)] = 0.005
    driven_by: str | None = None  # the block that must raise a unit by that much; by default any


@dataclass(frozen=True)
class Site:
    """Units that are given the same pixels, because their fields coincide. `units` counts over all layers."""

    screen: Screen
    rf_deg: float
    units: IntArray


def screen_shape(retina: Retina, plan: Plan, position_deg: tuple[float, float], rf_deg: float) -> Shape:
    """The retina, enlarged on both sides until it holds every stimulus, and has its usual room around the position."""
    side = retina.shape[0]
    width, height = (
        side + 2 * math.ceil(max(0, reach * retina.pixels_per_deg - side / 2) + abs(at) * retina.pixels_per_deg - 1e-6)
        for reach, at in zip(plan.reach_deg(rf_deg), position_deg, strict=True)
    )
    if max(width, height) > MAX_SIDE_PX:
        raise NeurosimError(
            f"{plan.origin}: its stimuli need a field of {max(width, height) / retina.pixels_per_deg:.0f} degrees. "
            f"Keep them within {MAX_SIDE_PX / retina.pixels_per_deg:.0f}."
        )
    return height, width


class Rig:
    """`counts` says how many units to sample in each layer, or None for all of those at the position.

    `labels` describes the units, one layer after another.
    """

    def __init__(
        self,
        subject: Subject,
        plan: Plan,
        units: Units,
        counts: Mapping[str, int | None],
        background: float | None,
        seed: int,
        progress: Progress,
    ) -> None:
        self.subject, self.plan, self.progress, retina = subject, plan, progress, subject.retina
        # What is relative to a field needs no room of its own: a unit sees nothing outside its field.
        shape = screen_shape(retina, plan, units.position_deg, 1e-9) if subject.any_size else retina.shape
        grey = retina.background if background is None else background
        self.screen = Screen(shape, retina.pixels_per_deg, grey, plan.materials, seed)
        self.responder = subject.responder(shape)
        self.units = {name: self._sample(name, count, units) for name, count in counts.items()}
        tables = [self.responder.units[name].table(chosen) for name, chosen in self.units.items()]
        self.labels: Table = {
            "layer": np.repeat(list(self.units), [len(chosen) for chosen in self.units.values()]),
            "area": np.concatenate([table["area"] for table in tables]),
            "number": np.concatenate(list(self.units.values())),
        }
        self.fields = np.vstack([np.stack([one[key] for key in FIELD], 1) for one in tables])
        self.sites = self._sites(units)
        for site in self.sites:
            plan.check(site.screen, site.rf_deg)

    def _sample(self, name: str, count: int | None, units: Units) -> IntArray:
        population = self.responder.units[name]
        found = population.central(units.position_deg)
        for key, wanted in ("feature", units.features), ("band", units.bands):
            found = found[np.isin(population.table(found)[key], wanted)] if wanted else found
            if not len(found):
                raise NeurosimError(f"{self.plan.origin}: {name} has none of units.{key}s. Choose lower numbers.")
        return sample_units(found, count or len(found), self.screen.seed, name)

    def _sites(self, units: Units) -> list[Site]:
        """Largest fields first: if an engine cannot hold them, that is known at once."""
        unknown = np.flatnonzero(np.isnan(self.fields).any(1))
        if len(unknown) and (units.centred or self.plan.relative):
            show = partial(self.show_images, unknown, task="Mapping fields")
            self.fields[unknown] = map_fields(show, replace(self.screen, background=self.subject.retina.background))
        centres, sizes = np.nan_to_num(self.fields[:, :2]).astype(float), self.fields[:, 2].astype(float)
        # A field that spans the screen has no centre of its own.
        own = units.centred & (sizes < max(self.screen.span_deg) - self.screen.pixel_deg)
        origins = np.where(own[:, None], centres, units.position_deg)
        least = max(units.min_rf_deg, units.min_rf_px * self.screen.pixel_deg)
        scales = np.maximum(np.fmin(sizes, min(self.screen.span_deg)), least)
        which = np.unique(
            np.column_stack([origins, scales * self.plan.relative]).round(5), axis=0, return_inverse=True
        )[1]
        sites = []
        for members in (np.flatnonzero(which.ravel() == site) for site in range(which.max() + 1)):
            x, y = origins[members[0]].tolist()
            seen = (2 * np.abs(centres[members] - (x, y)).max(1) + sizes[members]).max()
            screen = replace(self.screen, centre_deg=(x, y), seen_deg=seen if self.subject.is_network else math.inf)
            sites.append(Site(screen, float(scales[members].max()), members))
        self.labels |= {"rf_deg": scales, "centre_x_deg": origins[:, 0], "centre_y_deg": origins[:, 1]}
        return sorted(sites, key=lambda site: -site.rf_deg)

    def site_of(self, unit: int) -> Site:
        return next(site for site in self.sites if unit in site.units)

    def record(self, recording: Recording, work: Work = HERE) -> FloatArray:
        """Return (stimulus, trial, unit[, time]). A stimulus that does not lie whole on a site's screen gives NaN.

        A network starts each trial at rest, so unless it has noise each stimulus is computed once.
        """
        plan, times = self.plan, recording.times
        axes = (len(plan), recording.trials, len(self.fields), *(() if times is None else times.shape))
        require_memory(
            48 * math.prod(axes), f"{plan.origin}: the recording", "Use fewer stimuli, trials, units or bins."
        )
        model = self.subject.model
        recording.check(plan.displays(self.sites[0].rf_deg), plan.origin, model.network.dt_ms if model else 0)
        order = recording.order(len(plan), self.screen.seed)
        varies = model is None or (times is not None and model.network.is_noisy(self.units))
        turns = order if varies else np.arange(len(plan))[:, None]
        stimulus, trial = np.unravel_index(np.argsort(turns, axis=None), turns.shape)
        rates = np.full((*turns.shape, *axes[2:]), np.nan, np.float32)
        for number, site in enumerate(self.sites):
            displays = plan.displays(site.rf_deg)
            whole = np.array([all(map(site.screen.holds, display)) for display in displays])[stimulus]
            shown, trials = stimulus[whole], trial[whole]
            frames = [partial(recording.frames, displays[index], site.screen) for index in shown]
            for rows, chunk in self._show(site.units, frames, recording, work, number):
                rates[shown[rows, None], trials[rows, None], site.units] = chunk
                self.progress(plan.origin, number * turns.size + rows.stop, len(self.sites) * turns.size)
        self.progress(plan.origin, 1, 1)
        return np.broadcast_to(rates, axes)

    def show_images(self, units: IntArray, draw: Callable[[int], FloatArray], count: int, task: str = "") -> FloatArray:
        """Return the steady responses, (image, unit), to whole screens."""

        def frames(index: int) -> FloatArray:
            return draw(index)[None, None]

        rates = np.empty((count, len(units)), np.float32)
        for rows, chunk in self._show(units, [partial(frames, index) for index in range(count)], Recording()):
            rates[rows] = chunk
            if task:
                self.progress(task, rows.stop, count)
        return rates

    def _show(
        self,
        units: IntArray,
        frames: Sequence[Callable[[], FloatArray | Film]],
        recording: Recording,
        work: Work = HERE,
        site: int = 0,
    ) -> Iterator[tuple[slice, FloatArray]]:
        """Yield which stimuli are done, and the responses to them."""
        screen, layers, done = self.screen, self.labels["layer"][units], 0
        stimuli = Stimuli(
            {"id": np.full(len(frames), self.plan.origin, object)},
            lambda index: frames[index](),
            [screen.shape] * len(frames),
            screen.pixels_per_deg,
            screen.background,
            recording.frame_ms,
            screen.seed,
        )
        model = self.subject.model
        step_ms = model.network.dt_ms if model else min(recording.bin_ms, recording.frame_ms)
        selection = {name: self.labels["number"][units[layers == name]] for name in dict.fromkeys(layers.tolist())}

        def compute(start: int) -> Iterator[FloatArray]:
            for chunk in work.respond(self.responder, stimuli.part(start), selection, recording.sample_times(step_ms)):
                yield recording.binned(np.concatenate([chunk[name] for name in selection], axis=1), step_ms)

        for rates in work.stream([self.plan.origin, site], len(stimuli), compute, len):
            yield slice(done, done := done + len(rates)), rates
