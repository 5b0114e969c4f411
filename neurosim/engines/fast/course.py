"""Time courses.

Nothing feeds back, so a delay only shifts a layer's clock: in one turn, each layer takes the step at which the same
moment on the retina reaches it. Rates are kept for later only where routes of unequal delay meet.
"""

from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neurosim.engines.fast.euler import STEADY, Cells, integrate
from neurosim.engines.fast.plan import Plan, Reader
from neurosim.engines.fast.simd import LANES, aligned_zeros
from neurosim.engines.fast.steps import AT_ONCE, FilterStep, Step
from neurosim.model.arrays import FloatArray, IntArray
from neurosim.model.dynamics import Euler, lags, noise_key
from neurosim.model.layers import Tuning
from neurosim.model.network import Network
from neurosim.model.responder import Chunk, Selection
from neurosim.model.stimuli import Stimuli

Planner = Callable[[Selection], tuple[Plan, dict[str, Reader]]]


class _Tap(NamedTuple):
    """Reads recorded S units where a pooling step keeps them."""

    step: str
    size: int
    picks: list[tuple[IntArray, IntArray]]  # for each of its tiles: which of the units lie there, and where

    @staticmethod
    def find(plan: Plan, name: str, units: IntArray) -> _Tap | None:
        for step in (step for step in plan.steps if step.inner == name and step.tiles):
            found = np.array([tiles.find(plan.geometry[name], units) for tiles in step.tiles])
            if (found >= 0).any(0).all():
                return _Tap(step.name, len(units), [(np.flatnonzero(row >= 0), row[row >= 0]) for row in found])
        return None


class TimeCourse:
    """What the trials of one request share. `plan_for` plans for some of the `units`."""

    def __init__(self, network: Network, units: Selection, plan_for: Planner) -> None:
        self.network, self.lags, self._recorded = network, lags(network), list(units)
        # A sample of S units need not be computed a second time, if the pools above them hold them all.
        pooled = {network.inner(name) for name in network.upstream(units) if network.inner(name) != name}
        samples = {
            name: one
            for name, one in units.items()
            if name in pooled and one is not None and isinstance(network.layers[name], Tuning)
        }
        while True:
            self.plan, self.readers = plan, _ = plan_for({n: one for n, one in units.items() if n not in samples})
            self.taps = {name: tap for name, one in samples.items() if (tap := _Tap.find(plan, name, one))}
            if len(self.taps) == len(samples):
                break
            samples = {name: samples[name] for name in self.taps}
        self.eulers = {name: Euler.of(layer, network.dt_ms) for name, layer in network.layers.items()}
        # How many turns ago each source took the step that a layer now sees.
        self.behind = {
            step.name: {
                source: self.lags[source] - min(self.lags[one] for one in network.layers[step.inner].source)
                for source in step.needs
                if source != step.inner
            }
            for step in plan.steps
        }

    @property
    def bytes(self) -> int:
        """About how much memory a trial takes."""
        places = 0
        for step in self.plan.steps:
            for name, size in (step.name, step.demand.size), (step.inner, sum(tiles.size for tiles in step.tiles)):
                euler = self.eulers[name]
                places += size * (1 + isinstance(step, FilterStep) + bool(euler.adaptation) + 2 * bool(euler.kick))
            places += sum(turns * self.plan.demands[source].size for source, turns in self.behind[step.name].items())
        return self.plan.bytes + 4 * places

    @cached_property
    def units(self) -> dict[str, list[IntArray]]:
        """For each step, the numbers of its own units and then of those in its tiles, if they have noise."""
        geometry, none = self.plan.geometry, STEADY.units
        return {
            step.name: [
                np.pad(step.demand.units(geometry[step.name]), (0, LANES)) if self.eulers[step.name].kick else none,
                *(tiles.units(geometry[step.inner]) if self.eulers[step.inner].kick else none for tiles in step.tiles),
            ]
            for step in self.plan.steps
        }

    def record(self, stimuli: Stimuli, index: int, steps: IntArray) -> Chunk:
        """The recorded units after each of these numbers of steps, from rest on the background."""
        trial, lag = _Trial(self, stimuli, index), self.lags
        samples = {name: np.tile(trial.read(name), (len(steps), 1)) for name in self._recorded}
        places = {stop: place for place, stop in enumerate(steps.tolist())}
        ends = {name: int(steps[-1]) - lag[name] for name in samples}
        needs = [(name, [tap.step]) for name, tap in self.taps.items()]
        for name, below in [*needs, *((step.name, list(step.needs)) for step in reversed(self.plan.steps))]:
            ends |= {one: max(ends.get(one, ends[name]), ends[name]) for one in below}
        # Without noise, nothing stirs until the screen changes. With it, each layer starts at its own time 0.
        moving = any(self.eulers[name].kick for step in self.plan.steps for name in (step.name, step.inner))
        screens = stimuli.screens(index, self.network.dt_ms)
        for turn in range(-max(lag[name] for name in ends) if moving else 0, max(ends.values())):
            image = next(screens) if turn >= 0 else None
            if moving := moving or image is not None:
                for step in (step for step in self.plan.steps if turn < ends[step.name]):
                    trial.advance(step, image, turn)
                for name, rates in samples.items():
                    if (place := places.get(turn + 1 + lag[name])) is not None:
                        rates[place] = trial.read(name)
        return {name: np.ascontiguousarray(rates.T)[None] for name, rates in samples.items()}


class _Trial:
    """The state of every unit of a plan. It starts at rest on the background."""

    def __init__(self, course: TimeCourse, stimuli: Stimuli, index: int) -> None:
        self._course, self._noise = course, (stimuli.seed, stimuli.first + index)
        self._cells: dict[str, list[Cells]] = {}
        self._past: dict[tuple[str, str], deque[FloatArray]] = {}
        self.rates: dict[str, FloatArray] = {}
        for step in course.plan.steps:
            own, *tiled = course.units[step.name]
            self._cells[step.name] = cells = [
                self._new(step.name, step.demand.size, own, True),
                *(
                    self._new(step.inner, tiles.size, units, isinstance(step, FilterStep))
                    for tiles, units in zip(step.tiles, tiled, strict=True)
                ),
            ]
            self.rates[step.name] = cells[0].rates[: step.demand.size]
            self._step(step, stimuli.blank(index), self.rates, cells)
            for one in cells:
                one.fatigue[:] = one.rates[: len(one.fatigue)]
            for source, turns in course.behind[step.name].items():
                if turns:
                    self._past[step.name, source] = deque([self.rates[source].copy()] * turns)

    def _new(self, name: str, size: int, units: IntArray, keeps_drives: bool) -> Cells:
        """With `STEADY`'s constants, whose one step lands on the drive."""
        fatigue = aligned_zeros(size) if self._course.eulers[name].adaptation else STEADY.fatigue
        drives = aligned_zeros(size) if keeps_drives else STEADY.drives
        return STEADY._replace(rates=aligned_zeros(size), fatigue=fatigue, drives=drives, units=units)

    def read(self, name: str) -> FloatArray:
        if (tap := self._course.taps.get(name)) is None:
            return self._course.readers[name](self.rates[name])
        rates = np.empty(tap.size, np.float32)
        for cells, (which, places) in zip(self._cells[tap.step][1:], tap.picks, strict=True):
            rates[which] = cells.rates[places]
        return rates

    def advance(self, step: Step, image: FloatArray | None, turn: int) -> None:
        seen = dict(self.rates)
        for source in step.needs:
            if (past := self._past.get((step.name, source))) is not None:
                past.append(self.rates[source].copy())
                seen[source] = past.popleft()
        (own, *tiled), inner = self._cells[step.name], self._timing(step.inner, turn)
        cells = [Cells(*own[:4], *self._timing(step.name, turn)), *(Cells(*one[:4], *inner) for one in tiled)]
        self._step(step, image, seen, cells)

    def _timing(self, name: str, turn: int) -> tuple[Euler, int]:
        euler, now = self._course.eulers[name], turn + self._course.lags[name]
        if not euler.kick or now < 0:
            return euler._replace(kick=0.0), 0
        return euler, noise_key(*self._noise, name, now)

    def _step(self, step: Step, image: FloatArray | None, seen: dict[str, FloatArray], cells: list[Cells]) -> None:
        own, size = cells[0], step.demand.size
        tiled: Iterator[Cells] = iter(cells[1:]) if step.tiles else AT_ONCE
        if image is not None or step.tiles or not isinstance(step, FilterStep):
            self._course.plan.fill(step, image, seen, own.drives[:size], tiled)
        integrate(own.drives, own, 0, size + -size % LANES)
