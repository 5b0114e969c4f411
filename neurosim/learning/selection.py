"""The rules that select: each type keeps a memory trace, and one whose memory fades is imprinted afresh."""

import math
from functools import lru_cache

import numpy as np

from neurosim.engines.fast.plan import Pools
from neurosim.learning.imprint import Pupil, Rates
from neurosim.learning.student import Student
from neurosim.model.arrays import BoolArray, FloatArray, Scalar, Shape
from neurosim.model.geometry import Geometry, build_geometry
from neurosim.model.layers import Pooling
from neurosim.model.network import Network
from neurosim.model.weights import Prototypes

_POOLS = "_pools"  # no user's layer can have this name


class _Selection(Student):
    """Watches the types through C units of its own, which take the maximum over squares of `side`, or over all."""

    def __init__(self, pupil: Pupil, side: int | None) -> None:
        super().__init__(pupil)
        network = pupil.network
        pools = Pooling(area="none", operation="max", source=(pupil.name,), window=(side,) if side else "global")
        self._network = network.model_copy(update={"layers": {**network.layers, _POOLS: pools}})
        self._settings, self._pools = network.learning, lru_cache(maxsize=8)(self._make_pools)
        self._borders = np.cumsum([len(group) for group in pupil.groups])[:-1]
        self.memory["replaced"] = np.zeros(network.features(pupil.name), np.int64)

    def _make_pools(self, shape: Shape) -> Pools:
        return Pools(self._network, build_geometry(self._network, shape), _POOLS, self.pupil.groups)

    def _peaks(self, geometry: Geometry, rates: Rates) -> FloatArray:
        """(type, pool)."""
        (pools := self._pools(geometry[self.pupil.name].image_shape)).refresh()
        maps = pools(rates)
        peaks = np.hstack([band.reshape(len(band), -1) for band in maps.values()])
        self._responses.append(float(peaks.max(0).mean()))
        return peaks

    def _replace(self, faded: BoolArray, geometry: Geometry, rates: Rates) -> BoolArray:
        """Return which types found a new pattern in this frame."""
        faded[faded] = self.pupil.imprint(np.flatnonzero(faded), geometry, rates)
        self.memory["replaced"] += faded
        return faded

    @property
    def summary(self) -> dict[str, Scalar]:
        replaced = self.memory["replaced"]
        return {"replacements": int(replaced.sum()), "share_replaced": float((replaced > 0).mean())}


class MemoryTrace(_Selection):
    """Sigala, Serre, Poggio & Giese (2005): what wins often is kept.

    On each frame the winners share a fixed credit, so that an average type's trace stays at 1:

        trace += (credit - trace) / trace_frames

    A type whose trace falls below `survival` is imprinted afresh on the present frame, and starts again at 1.
    Types compete for regions, and not for the whole frame, or bland ones that match everywhere would win everything.
    """

    def __init__(self, pupil: Pupil) -> None:
        positions = build_geometry(pupil.network)[pupil.name].shapes.prod(1).sum()
        regions = pupil.network.learning.winners * min(map(len, pupil.groups))
        super().__init__(pupil, math.ceil(math.sqrt(positions / regions)))
        self.memory["trace"] = np.ones(len(self.memory["replaced"]))

    def see(self, geometry: Geometry, rates: Rates, starts: bool) -> None:
        trace, credits = self.memory["trace"], []
        for rivals in np.split(self._peaks(geometry, rates), self._borders):
            decided = np.ptp(rivals, axis=0) > 1e-3  # on a blank region all types tie
            won = np.bincount(rivals.argmax(0)[decided], minlength=len(rivals)) > 0
            credits.append(won / won.mean() if won.any() else won)
        trace += (np.concatenate(credits) - trace) / (
            self._settings.trace_frames if self.pupil.layer.plasticity.trace else 1
        )
        trace[self._replace(trace < self._settings.survival, geometry, rates)] = 1


def with_candidates(network: Network, name: str) -> Network:
    """The network in which a layer that learns by persistence has all its candidates."""
    layer = network.tuned[name]
    types = tuple(math.ceil(count * layer.plasticity.candidates) for _, count in layer.groups)
    return network.model_copy(update={"layers": {**network.layers, name: layer.model_copy(update={"types": types})}})


class Persistence(_Selection):
    """What stays active, or stays silent, while a sequence lasts is kept.

    With y the response of a type's C unit in standard deviations from its own running mean:

        memory += (y * trace - memory) / min(age, 4 * trace_frames)
        trace += delta * (y - trace)

    Candidates of at least `trace_frames` in age are replaced if their memory is below the mean. That happens only on
    frames that excite the older ones, which are those that hold whatever persists. The best `kept` are the result.
    """

    def __init__(self, pupil: Pupil, kept: list[int]) -> None:
        super().__init__(pupil, None)
        self._kept, size = kept, len(self.memory["replaced"])
        self.memory |= {name: np.zeros(size) for name in ("age", "mean", "variance", "trace", "memory")}

    def see(self, geometry: Geometry, rates: Rates, starts: bool) -> None:
        age, mean, variance, trace, memory = (
            self.memory[key] for key in ("age", "mean", "variance", "trace", "memory")
        )
        own, span, rate = self.pupil.layer.plasticity, self._settings.trace_frames, self._peaks(geometry, rates)[:, 0]
        trace *= not starts
        age += 1
        mean += (rate - mean) / np.minimum(age, 2 * span)
        variance += ((rate - mean) ** 2 - variance) / np.minimum(age, 2 * span)
        y = (rate - mean) / np.sqrt(variance + 1e-12)
        memory += (y * (trace if own.trace else y) - memory) / np.minimum(age, 4 * span)
        trace += (own.delta or 0.3) * (y - trace)
        if (trace if own.trace else y)[age > span].sum() > 0:
            weak = np.concatenate([rivals < rivals.mean() for rivals in np.split(memory, self._borders)])
            reborn = self._replace(weak & (age > span), geometry, rates)
            age[reborn] = trace[reborn] = memory[reborn] = 0

    @property
    def weights(self) -> tuple[Prototypes, ...]:
        """A young candidate's memory is mostly chance, and counts for less."""
        merit = self.memory["memory"] * np.minimum(self.memory["age"] / (2 * self._settings.trace_frames), 1)
        groups = zip(self.pupil.groups, np.split(merit, self._borders), self._kept, strict=True)
        return tuple(group.take(np.argsort(-own, kind="stable")[:count]) for group, own, count in groups)
