"""The steps that read whole stored layers, and compute no S units of their own."""

from collections.abc import Iterator
from functools import partial, reduce
from itertools import cycle

import numpy as np

from neurosim.engines.fast import kernels
from neurosim.engines.fast.compiling import kernel
from neurosim.engines.fast.demand import Box, Demand, Maps, Part, whole
from neurosim.engines.fast.euler import Cells
from neurosim.engines.fast.simd import LANES
from neurosim.engines.fast.steps import AT_ONCE, Step, Stored, read
from neurosim.model.arrays import FloatArray, IntArray
from neurosim.model.geometry import Geometry, window_lead
from neurosim.model.layers import Dividing
from neurosim.model.network import Network
from neurosim.model.weights import SOFTMAX_K, Prototypes, by_window


class _WindowStep(Step):
    """Needs every feature of its sources, in a window around each unit."""

    def __init__(self, network: Network, geometry: Geometry, name: str, demand: Demand, window: int) -> None:
        super().__init__(network, geometry, name, name, demand)
        self._margins = window_lead(window), window // 2
        for band, box in demand.boxes.items():
            under = box.grown(*self._margins)
            self.scratch_bytes += 32 * under.shape[0] * under.shape[1] * network.channels(name)
            for source in network.layers[name].source:
                real = under.overlap(whole(geometry[name].bands[band].shape))
                self._need(source, np.arange(network.features(source)), band, real)

    def _inputs(self, stored: Stored, band: int) -> FloatArray:
        """(channel, row, column) under the windows, with zeros past the edge."""
        under = self.demand.boxes[band].grown(*self._margins)
        rates = [
            read(stored[source], need.features, band, real := need.boxes[band]) for source, need in self.needs.items()
        ]
        if len(rates) == 1 and real == under:
            return rates[0]
        x = np.zeros((sum(map(len, rates)), *under.shape), np.float32)
        np.concatenate(rates, out=x[:, *real.within(under)])
        return x


class DividingStep(_WindowStep):
    def __init__(self, network: Network, geometry: Geometry, name: str, layer: Dividing, demand: Demand) -> None:
        super().__init__(network, geometry, name, demand, layer.window[0])
        self._layer = layer

    def run(self, image: FloatArray | None, stored: Stored, out: Maps, cells: Iterator[Cells] = AT_ONCE) -> None:
        layer, (window,), features = self._layer, self._layer.window, self.demand.features
        for band, box in self.demand.boxes.items():
            x, rates, (height, width) = self._inputs(stored, band), out[band], box.shape
            energy = np.einsum("cyx,cyx->yx", x, x) / (len(x) * window**2)
            energy = reduce(np.add, (energy[down : down + height] for down in range(window)))
            energy = reduce(np.add, (energy[:, right : right + width] for right in range(window)))
            own = (x if len(features) == len(x) else x[features])[:, *box.within(box.grown(*self._margins))]
            scales = layer.gain ** (1 / layer.r) / np.sqrt(layer.k**2 + energy)
            _scale(np.ascontiguousarray(own).reshape(len(own), -1), scales.ravel(), rates.reshape(len(own), -1))
            if layer.r != 1:
                rates **= layer.r


@kernel
def _scale(x: FloatArray, scales: FloatArray, out: FloatArray) -> None:
    for feature in range(len(x)):
        for place in range(len(scales)):
            out[feature, place] = min(x[feature, place] * scales[place], np.float32(1))


class WeightedStep(_WindowStep):
    """sum(w x^p) / (k + sum(x^q)^r), in float64 because the powers leave the range of float32."""

    def __init__(
        self, network: Network, geometry: Geometry, name: str, demand: Demand, groups: tuple[Prototypes, ...]
    ) -> None:
        super().__init__(network, geometry, name, demand, max(group.window for group in groups))
        self._layer = network.tuned[name]
        self._groups = [
            (here, group.values[types].reshape(len(types), -1, group.window, group.window).astype(float))
            for group, here, types in by_window(groups, demand.features)
            if len(types)
        ]

    def run(self, image: FloatArray | None, stored: Stored, out: Maps, cells: Iterator[Cells] = AT_ONCE) -> None:
        layer = self._layer
        for band, box in self.demand.boxes.items():
            under, x = box.grown(*self._margins), self._inputs(stored, band).astype(float)
            powers, energies = x**layer.p, (x**layer.q).sum(0)
            for here, weights in self._groups:
                dot, energy, lead = 0.0, 0.0, window_lead(weights.shape[2])
                for down, right in np.ndindex(weights.shape[2:]):
                    moved = Box(*np.add(box, np.array([down, down, right, right]) - lead)).within(under)
                    dot = dot + np.tensordot(weights[:, :, down, right], powers[:, *moved], 1)
                    energy = energy + energies[moved]
                out[band][here] = dot / (SOFTMAX_K + energy**layer.r)


class PoolStep(Step):
    """Pools a layer that is stored, where it lies."""

    def __init__(self, network: Network, geometry: Geometry, name: str, inner: str, demand: Demand) -> None:
        super().__init__(network, geometry, name, inner, demand)
        signs, self._sheet = network.pooled_signs(name), geometry[inner]
        self._features = demand.features * signs + np.arange(signs)[:, None]
        self._layouts, self._places = {}, dict[int, tuple[IntArray, IntArray]]()
        for band, parts in self._parts.items():
            each_sign = [part for part in parts for _ in range(signs)]
            strides = [(width, height * width, 0) for height, width in (part.box.shape for part in each_sign)]
            self._layouts[band] = self._layout(band, each_sign, strides, LANES)
            for part in parts:
                self._need(inner, np.sort(self._features, axis=None), part.band, part.box)

    def _find(self, source: Demand, parts: list[Part]) -> tuple[IntArray, IntArray]:
        corners = [
            source.find(self._sheet, self._sheet.index(part.band, features, part.box.top, part.box.left))
            for part, features in zip(parts, cycle(self._features))
        ]
        return np.array(corners), np.array([source.boxes[part.band].shape[1] for part in parts])

    def run(self, image: FloatArray | None, stored: Stored, out: Maps, cells: Iterator[Cells] = AT_ONCE) -> None:
        source, rates = stored[self.inner]
        for band, layout in self._layouts.items():
            if band not in self._places:  # how much of the source is stored is known only once the plan is whole
                self._places[band] = self._find(source, layout.parts)
            pool = partial(kernels.pool_stored, rates, *self._places[band], layout.records, layout.pool, out[band])
            self._share(pool, self._blocks(len(out[band]), LANES))
