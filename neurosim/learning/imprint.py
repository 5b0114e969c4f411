"""Imprinting: a type stores the activity of its afferents at one random place of one image."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.model.arrays import BoolArray, FloatArray, IntArray
from neurosim.model.geometry import Geometry, window_lead
from neurosim.model.layers import Tuning
from neurosim.model.network import Network
from neurosim.model.responder import Progress
from neurosim.model.stimuli import Stimuli
from neurosim.model.weights import Prototypes, afferent_count, by_window
from neurosim.model.wiring import tuning_afferents

Rates = Mapping[str, FloatArray]
Activity = Callable[[Stimuli], Iterator[tuple[Geometry, Rates]]]
"""Yields, for each stimulus, its geometry and the whole rates of a layer's sources."""

_TRIES = 20  # places tried in one image before a type moves on to another


@dataclass(frozen=True)
class Pupil:
    """A tuning layer while it learns. Its `groups` are changed in place."""

    network: Network
    name: str
    layer: Tuning
    groups: tuple[Prototypes, ...]
    rng: np.random.Generator

    @staticmethod
    def untaught(network: Network, name: str, rng: np.random.Generator) -> Pupil:
        """Give each type its random afferents, which it keeps, and no weights yet."""
        layer, groups = network.tuned[name], []
        for window, types in layer.groups:
            count, afferents = afferent_count(network, name, window), None
            if layer.afferents != "all":
                available = window * window * network.channels(name)
                afferents = np.array(
                    [np.sort(rng.choice(available, count, replace=False)) for _ in range(types)], np.int32
                )
            groups.append(Prototypes(window, np.zeros((types, count), np.float32), afferents))
        return Pupil(network, name, layer, tuple(groups), rng)

    def imprint(self, features: IntArray, geometry: Geometry, rates: Rates) -> BoolArray:
        """Imprint these types on the present image. Return which of them found a place that is not blank."""
        done = np.zeros(len(features), bool)
        for group, waiting, types in by_window(self.groups, features):
            for _ in range(_TRIES):
                if not len(waiting):
                    break
                patterns = self.sample(group.take(types), geometry, rates)
                active = self.active(patterns)
                group.values[types[active]] = patterns[active]
                done[waiting[active]] = True
                waiting, types = waiting[~active], types[~active]
        return done

    def active(self, windows: FloatArray) -> BoolArray:
        return np.sqrt(np.square(windows).mean(1)) > self.network.learning.min_activity

    def sample(self, prototypes: Prototypes, geometry: Geometry, rates: Rates) -> FloatArray:
        """Draw a band and then a place in it for each type, where its whole window fits if there is such a place."""
        shapes, window, count = geometry[self.name].shapes, prototypes.window, len(prototypes)
        bands = np.arange(len(shapes)) if self.layer.imprint_band is None else np.array([self.layer.imprint_band])
        roomy = bands[shapes[bands].min(1) >= window]
        band = self.rng.choice(roomy if len(roomy) else bands, count)
        room = shapes[band] - window + 1
        row, column = np.where(
            room > 0, self.rng.integers(np.maximum(room, 1)) + window_lead(window), (shapes[band] - 1) // 2
        ).T
        return patterns_at(self.layer, geometry, rates, prototypes, band, row, column)


def patterns_at(
    layer: Tuning, geometry: Geometry, rates: Rates, prototypes: Prototypes, *places: IntArray
) -> FloatArray:
    """What each type's afferents hold, at its own band, row and column."""
    patterns = np.zeros_like(prototypes.values)
    for afferents in tuning_afferents(layer, geometry, prototypes, *places):
        patterns[afferents.present] = rates[afferents.source][afferents.units]
    return patterns


def dealt(groups: Sequence[Prototypes], rng: np.random.Generator) -> tuple[Prototypes, ...]:
    """Random weights with the distribution of real ones: the same values, dealt out anew."""
    return tuple(replace(one, values=rng.permutation(one.values.ravel()).reshape(one.values.shape)) for one in groups)


def imprint_all(
    pupil: Pupil, waiting: IntArray, views: Stimuli, origin: str, activity: Activity, progress: Progress
) -> None:
    """Spread these types evenly over the images, at random. A type that finds its image blank takes another."""
    total, usable = len(waiting), np.arange(len(views))
    while len(waiting):
        if not len(usable):
            raise NeurosimError(
                f"{origin}: its images are too blank to imprint {pupil.name}. Use images with more contrast, "
                "or lower learning.min_activity."
            )
        chosen = np.resize(pupil.rng.permutation(usable), len(waiting))
        images, left, blank = np.unique(chosen), [], []
        done = total - len(waiting)
        for image, (geometry, rates) in zip(images, activity(views.take(images)), strict=True):
            features = waiting[chosen == image]
            found = pupil.imprint(features, geometry, rates)
            left.append(features[~found])
            blank += [] if found.any() else [image]
            progress(f"Imprinting {pupil.name}", done := done + int(found.sum()), total)
        waiting, usable = np.concatenate(left), np.setdiff1d(usable, blank)
