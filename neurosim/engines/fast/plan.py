"""The steps that answer one request on images of one shape."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from neurosim.engines.fast.demand import Demand, Maps
from neurosim.engines.fast.euler import Cells
from neurosim.engines.fast.kernels import Tuner
from neurosim.engines.fast.nearest import Sketch, sketch
from neurosim.engines.fast.packing import pack_tuners, pack_values
from neurosim.engines.fast.screening import Screen, screen
from neurosim.engines.fast.simd import LANES
from neurosim.engines.fast.skipping import ScreeningStep, SketchingStep, can_skip
from neurosim.engines.fast.steps import AT_ONCE, FilterStep, SensingStep, SilentStep, Step, TuningStep
from neurosim.engines.fast.stored import DividingStep, PoolStep, WeightedStep
from neurosim.model.arrays import FloatArray, IntArray
from neurosim.model.geometry import Geometry
from neurosim.model.layers import Dividing, Filtering, Seeing, Tuning
from neurosim.model.network import Network
from neurosim.model.weights import Model, Prototypes, by_window

Rates = dict[str, FloatArray]
"""For each layer of a plan, the rates of its demand, flat."""

Reader = Callable[[FloatArray], FloatArray]
"""Picks the recorded units out of one layer's `Rates`."""


SHARED_BYTES = 2**16  # a step that lays out less is done before a thread has started


class Packer:
    """Packs some types of a layer once, for the plans of all shapes. The layers `as_distance` give distances."""

    def __init__(self, model: Model, as_distance: Collection[str]) -> None:
        self._model, self._as_distance = model, as_distance
        self._known: dict[Hashable, Any] = {}

    def _once[T](self, what: str, name: str, features: IntArray, make: Callable[[], T]) -> T:
        if (key := (what, name, features.tobytes())) not in self._known:
            self._known[key] = make()
        return self._known[key]

    def tuners(self, name: str, features: IntArray) -> tuple[list[tuple[int, Tuner]], IntArray]:
        layer, groups = self._model.network.tuned[name], self._model.weights[name]
        return self._once(
            "tuners", name, features, lambda: pack_tuners(layer, groups, features, name in self._as_distance)
        )

    def sketches(self, name: str, features: IntArray) -> list[Sketch | None]:
        def make() -> list[Sketch | None]:
            layer, groups = self._model.network.tuned[name], by_window(self._model.weights[name], features)
            return [sketch(layer, group.take(types)) for group, _, types in groups if len(types)]

        return self._once("sketches", name, features, make)

    def screens(self, name: str, features: IntArray) -> list[Screen]:
        return self._once("screens", name, features, lambda: [screen(one) for _, one in self.tuners(name, features)[0]])


class Plan:
    """Works back from `wanted` to what it needs.

    A pooling layer computes its S units itself, so they are stored only if something else reads them.
    """

    def __init__(
        self, model: Model, geometry: Geometry, wanted: Mapping[str, Demand], pack: Packer, in_time: bool
    ) -> None:
        self.geometry, self.demands = geometry, dict(wanted)
        self.steps: list[Step] = []
        for name in reversed(model.network.order):
            if name in self.demands:
                step = _step(model, geometry, name, self.demands[name], pack, in_time)
                self.steps.insert(0, step)
                for source, need in step.needs.items():
                    self.demands[source] = self.demands[source] | need if source in self.demands else need

    @property
    def bytes(self) -> int:
        """About how much memory one image takes."""
        return sum(4 * step.demand.size for step in self.steps) + max(step.scratch_bytes for step in self.steps)

    def use(self, threads: int) -> None:
        """For each image at rest."""
        for step in self.steps:
            step.threads = threads if step.scratch_bytes >= SHARED_BYTES else 1

    def fill(
        self, step: Step, image: FloatArray | None, rates: Rates, flat: FloatArray, cells: Iterator[Cells] = AT_ONCE
    ) -> None:
        """Write what one layer settles at, while its sources stay at `rates`, into `flat`, which starts as zeros."""
        stored = {source: (self.demands[source], rates[source]) for source in step.needs}
        step.run(image, stored, step.demand.maps(flat), cells)

    def settle(self, image: FloatArray, known: Rates | None = None) -> Rates:
        rates = dict(known or {})
        for step in (step for step in self.steps if step.name not in rates):
            fresh = np.empty if isinstance(step, TuningStep | DividingStep) else np.zeros  # those write every rate
            rates[step.name] = fresh(step.demand.size + LANES, np.float32)[:-LANES]
            self.fill(step, image, rates, rates[step.name])
        return rates

    def settle_again(self, image: Callable[[], FloatArray], known: Rates) -> Rates:
        """`known` keeps the whole layers that were filtered from this image, which no learning changes."""
        filtered = {step.name: step.demand.size for step in self.steps if isinstance(step, FilterStep | SensingStep)}
        if any(size < self.geometry[name].size for name, size in filtered.items()):
            return self.settle(image())
        rates = self.settle(image() if set(filtered) - set(known) else np.empty(0), known)
        known |= {name: rates[name] for name in filtered}
        return rates


def _step(model: Model, geometry: Geometry, name: str, demand: Demand, pack: Packer, in_time: bool) -> Step:
    network = model.network
    layer = network.layers[inner := network.inner(name)]
    if {name, inner} & network.silenced:
        return SilentStep(network, geometry, name, inner, demand)
    if isinstance(layer, Filtering):
        return FilterStep(model, geometry, name, inner, demand, in_time)
    if isinstance(layer, Seeing) and inner == name:
        return SensingStep(network, geometry, name, demand)
    if isinstance(layer, Dividing) and inner == name:
        return DividingStep(network, geometry, name, layer, demand)
    if isinstance(layer, Tuning) and layer.operation != "weighted":
        arguments = network, geometry, name, inner, demand, *pack.tuners(inner, demand.features)
        if in_time or not can_skip(network.layers[name], layer):
            return TuningStep(*arguments)
        if layer.afferents == "all":
            return SketchingStep(*arguments, sketches=pack.sketches(inner, demand.features))
        return ScreeningStep(*arguments, screens=pack.screens(inner, demand.features))
    if inner == name:
        return WeightedStep(network, geometry, name, demand, model.weights[name])
    return PoolStep(network, geometry, name, inner, demand)


class Pools:
    """Computes one pooling layer from the whole rates of its S units' sources, while their weights keep changing."""

    def __init__(self, network: Network, geometry: Geometry, name: str, groups: tuple[Prototypes, ...]) -> None:
        tuned, demand = network.inner(name), Demand.of(geometry[name])
        layer = network.layers[tuned]
        assert isinstance(layer, Tuning)
        self._layer, self._groups = layer, groups
        self._sources = {source: Demand.of(geometry[source]) for source in layer.source}
        self._step = TuningStep(network, geometry, name, tuned, demand, *pack_tuners(layer, groups, demand.features))

    def refresh(self) -> None:
        """Take the groups' values as they are now."""
        self._step.tuners = [
            (types, pack_values(self._layer, group, tuner.places, tuner.channels))
            for group, (types, tuner) in zip(self._groups, self._step.tuners, strict=True)
        ]

    def __call__(self, rates: Mapping[str, FloatArray]) -> Maps:
        out = self._step.demand.maps(np.zeros(self._step.demand.size, np.float32))
        self._step.run(None, {name: (one, rates[name]) for name, one in self._sources.items()}, out)
        return out
