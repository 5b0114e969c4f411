"""One step fills one layer's maps. It lays its input out for a kernel, and pools what the kernel computes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from neurosim.engines.fast import kernels
from neurosim.engines.fast.demand import Box, Demand, Maps, Part, one_to_one, parts_under, whole
from neurosim.engines.fast.euler import STEADY, Cells
from neurosim.engines.fast.filtering import FILTERS, filter_pool, pack_filters
from neurosim.engines.fast.kernels import PART, Tuner
from neurosim.engines.fast.packing import dense_schedule
from neurosim.engines.fast.pooling import Pool
from neurosim.engines.fast.simd import LANES, aligned_zeros
from neurosim.engines.fast.tiles import Layout, Tiles
from neurosim.io.resources import ordered_map
from neurosim.model.arrays import FloatArray, IntArray
from neurosim.model.filters import feature_filters, live_range, sensor
from neurosim.model.geometry import Geometry, window_lead
from neurosim.model.layers import Filtering, Pooling, Tuning
from neurosim.model.network import Network
from neurosim.model.weights import SOFTMAX_K, Model

Stored = Mapping[str, tuple[Demand, FloatArray]]
"""Flat rates, after which `LANES` more places may be read."""

AT_ONCE = repeat(STEADY)
SHARED_COPY = 2**20  # numbers


class Step(ABC):
    """Computes `demand` of the layer `name` from the units of `inner`: the layer itself, or the one that it pools.

    If it computes the units that it pools, `tiles` lists them, and in time `run` takes their `cells` in that order.
    """

    def __init__(self, network: Network, geometry: Geometry, name: str, inner: str, demand: Demand) -> None:
        self.name, self.inner, self.demand = name, inner, demand
        layer, sheet = network.layers[name], geometry[name]
        self._q, self._r, self._gains = 0, 1.0, [0.0] * len(sheet.bands)
        if isinstance(layer, Pooling) and layer.operation == "energy":
            self._q, self._r, self._gains = layer.p, layer.r, layer.energy_gains(len(geometry[inner].bands))
        elif isinstance(layer, Pooling) and layer.operation == "softmax":
            self._q = layer.q
        live = self._live([whole(band.shape) for band in geometry[inner].bands])
        self._parts = {
            band: list(
                parts_under(box, sheet.bands[band].reaches or (one_to_one(band, sheet.bands[band].shape),), live)
            )
            for band, box in demand.boxes.items()
        }
        self.needs: dict[str, Demand] = {}
        self.tiles: list[Tiles] = []
        self.scratch_bytes, self.threads = 0, 1

    @abstractmethod
    def run(self, image: FloatArray | None, stored: Stored, out: Maps, cells: Iterator[Cells] = AT_ONCE) -> None:
        """In time, `image` is None while it stays as it was."""

    def _share[T, R](self, work: Callable[[T], R], pieces: Sequence[T]) -> list[R]:
        """Spread the pieces over the step's `threads`."""
        alone = min(self.threads, len(pieces)) <= 1
        return list(map(work, pieces) if alone else ordered_map(work, pieces, self.threads))

    def _slices(self, length: int, weight: int = 1) -> list[slice]:
        """For each thread that is worth starting, its share of `length` things that each hold `weight` numbers."""
        each = max(-(-length // self.threads), -(-SHARED_COPY // max(weight, 1)))
        return [slice(at, at + each) for at in range(0, length, each)]

    def _blocks(self, features: int, size: int) -> list[IntArray]:
        """For each thread, the first feature of each of its blocks."""
        firsts = np.arange(0, features, size)
        return [firsts] if self.threads == 1 else np.array_split(firsts, min(self.threads, len(firsts)))

    def _live(self, bands: list[Box]) -> list[Box]:
        return bands

    def _need(self, source: str, features: IntArray, band: int, box: Box) -> None:
        if len(features):
            more = Demand(features, {band: box})
            self.needs[source] = self.needs[source] | more if source in self.needs else more

    def _layout(
        self, band: int, parts: list[Part], strides: list[tuple[int, int, int]], lanes: int, empty: float = 0
    ) -> Layout:
        """`strides` holds each part's pitch, plane and size in the canvas. `lanes` channels are pooled at once."""
        records, start = np.zeros(len(parts), PART), 0
        spans: list[IntArray] = [np.empty((0, 2), np.int64)]
        for number, (part, (pitch, plane, size)) in enumerate(zip(parts, strides, strict=True)):
            rows = sum(map(len, spans))
            records[number] = (start, pitch, plane, *part.box.shape, rows, rows + len(part.rows), 0, 0, 0)
            spans += [part.rows, part.columns]
            start += size
        tile, cells = int(records["plane"].max(initial=0)), int(np.prod(self.demand.boxes[band].shape))
        self.scratch_bytes = max(self.scratch_bytes, 8 * start + (4 * tile + 16 * cells) * max(lanes, LANES))
        pool = Pool(np.concatenate(spans), self._q, SOFTMAX_K, float(empty), self._gains[band], self._r)
        return Layout(parts, records, pool, start)


class SilentStep(Step):
    """Leaves its maps at 0, and so needs nothing."""

    def run(self, image: FloatArray | None, stored: Stored, out: Maps, cells: Iterator[Cells] = AT_ONCE) -> None:
        pass


class SensingStep(Step):
    """Copies the drives of motion detectors or opponent cells."""

    def __init__(self, network: Network, geometry: Geometry, name: str, demand: Demand) -> None:
        super().__init__(network, geometry, name, name, demand)
        self._sense = sensor(network, name)

    def run(self, image: FloatArray | None, stored: Stored, out: Maps, cells: Iterator[Cells] = AT_ONCE) -> None:
        if image is not None:
            drives = self._sense(image)
            for band, box in self.demand.boxes.items():
                out[band][:] = drives[band, self.demand.features, box.top : box.bottom, box.left : box.right]


class FilterStep(Step):
    def __init__(self, model: Model, geometry: Geometry, name: str, inner: str, demand: Demand, in_time: bool) -> None:
        network, layer = model.network, model.network.layers[inner]
        assert isinstance(layer, Filtering)
        self._sizes = layer.sizes_px
        super().__init__(network, geometry, name, inner, demand)
        # At rest, pooling both signs of a filter is pooling its absolute value: one of the two is always silent.
        each_sign = name == inner or in_time
        negative = 0.0 if each_sign and layer.rectify == "half" else -1.0
        signs = layer.signs if each_sign else 1
        banks = [feature_filters(bank, signs) for bank in model.filter_banks(inner)]
        members = signs * layer.pooled_filters if name != inner else 1
        self._calls = {}
        for band, once in self._parts.items():
            parts = [part for part in once for _ in range(members)]
            features = demand.features * members + np.arange(len(parts))[:, None] % members
            shapes = [(height, _pitch(width)) for height, width in (self._pixels(part).shape for part in parts)]
            layout = self._layout(
                band, parts, [(width, height * width, height * width) for height, width in shapes], FILTERS
            )
            if parts:
                own = [banks[part.band][some] for part, some in zip(parts, features, strict=True)]
                filters, taps = pack_filters(own, layout.records["pitch"], negative, layer.normalise)
                _number_rows(layout.records, taps)
                layout.records["size"] = [self._sizes[part.band] for part in parts]
                self._calls[band] = layout, filters
                self.tiles += [Tiles(layout, features, FILTERS)] * (name != inner)

    def _live(self, bands: list[Box]) -> list[Box]:
        return [
            Box(*live_range(size, box.bottom), *live_range(size, box.right))
            for size, box in zip(self._sizes, bands, strict=True)
        ]

    def _pixels(self, part: Part) -> Box:
        return part.box.grown(self._sizes[part.band] // 2, self._sizes[part.band] // 2)

    def run(self, image: FloatArray | None, stored: Stored, out: Maps, cells: Iterator[Cells] = AT_ONCE) -> None:
        def fill(call: tuple[int, Cells]) -> None:
            (layout, filters), canvas = self._calls[call[0]], np.empty(0, np.float32)
            if image is not None:
                canvas = aligned_zeros(layout.canvas_size + 2 * image.shape[2])
                for part, (start, pitch, plane, *_) in zip(layout.parts, layout.records.tolist(), strict=True):
                    crop = image[0, *self._pixels(part).within(whole(image.shape[1:]))]
                    canvas[start : start + plane].reshape(-1, pitch)[:, : crop.shape[1]] = crop
            filter_pool(canvas, layout.records, filters, call[1], layout.pool, out[call[0]])

        self._share(fill, list(zip(self._calls, cells, strict=False))[::-1])  # the largest filters first


class Call(NamedTuple):
    """What the threads of one `tune_pool` share."""

    canvas: FloatArray
    parts: Any
    schedule: IntArray
    tuner: Tuner
    cells: Cells
    pool: Pool
    out: FloatArray


class TuningStep(Step):
    """`tuners` holds the packed prototypes of the needed types, by window, and `channels` the inputs that they read."""

    def __init__(
        self,
        network: Network,
        geometry: Geometry,
        name: str,
        inner: str,
        demand: Demand,
        tuners: list[tuple[int, Tuner]],
        channels: IntArray,
    ) -> None:
        super().__init__(network, geometry, name, inner, demand)
        layer = network.layers[inner]
        assert isinstance(layer, Tuning)
        self.tuners = tuners
        self._bands = [whole(band.shape) for band in geometry[inner].bands]
        self._features = {}
        for source in layer.source:
            self._features[source] = channels[(channels >= 0) & (channels < network.features(source))]
            channels = channels - network.features(source)
        self._calls = [{band: self._plan(band, tuner) for band in self._parts} for _, tuner in tuners]
        groups = np.split(demand.features, np.cumsum([types for types, _ in tuners])[:-1])
        for own, (_, tuner), calls in zip(groups, tuners, self._calls, strict=True) if name != inner else ():
            lanes = kernels.BLOCK if tuner.dense else LANES
            self.tiles += [Tiles(one, np.tile(own, (len(one.parts), 1)), lanes) for one, _ in calls.values()]
        for part in (part for parts in self._parts.values() for part in parts):
            for source, features in self._features.items():
                widest = max(tuner.window for _, tuner in tuners)
                self._need(source, features, part.band, self._inputs(part, widest)[1])

    def _inputs(self, part: Part, window: int) -> tuple[Box, Box]:
        """The source positions under a part's windows, and those of them that exist."""
        under = part.box.grown(window_lead(window), window // 2)
        return under, under.overlap(self._bands[part.band])

    def _strides(self, parts: list[Part], tuner: Tuner) -> list[tuple[int, int, int]]:
        strides = []
        for part in parts:
            under, real = self._inputs(part, tuner.window)
            # The zeros right of one row are the zeros left of the next, so fewer lanes fall between rows.
            pitch = under.shape[1] - min(real.left - under.left, under.right - real.right)
            plane = under.shape[0] * pitch
            strides.append(
                (pitch, plane, plane * tuner.channels + (tuner.window + LANES) * (tuner.channels if tuner.dense else 1))
            )
        return strides

    def _plan(self, band: int, tuner: Tuner) -> tuple[Layout, IntArray]:
        strides = self._strides(self._parts[band], tuner)
        schedules: list[IntArray] = [np.empty((0, kernels.PLACES + 4), np.int64)]
        for part, (pitch, _, _) in zip(self._parts[band], strides, strict=True) if tuner.dense else ():
            under, real = self._inputs(part, tuner.window)
            schedules.append(dense_schedule(part.box.shape, pitch, tuner.window, real.within(under)))
        empty = -np.inf if tuner.output == kernels.NEGATIVE_DISTANCE else 0
        layout = self._layout(band, self._parts[band], strides, kernels.BLOCK if tuner.dense else LANES, empty)
        if tuner.dense:
            _number_rows(layout.records, [len(schedule) for schedule in schedules[1:]])
        return layout, np.concatenate(schedules)

    def run(self, image: FloatArray | None, stored: Stored, out: Maps, cells: Iterator[Cells] = AT_ONCE) -> None:
        first = 0
        for group, ((types, tuner), calls) in enumerate(zip(self.tuners, self._calls, strict=True)):
            for band, (layout, schedule) in calls.items():
                canvas = aligned_zeros(layout.canvas_size)
                for part, (start, pitch, plane, height, *_) in zip(layout.parts, layout.records.tolist(), strict=True):
                    steps = (1, pitch * tuner.channels, tuner.channels) if tuner.dense else (plane, pitch, 1)
                    shape = tuner.channels, height + tuner.window - 1, pitch
                    maps = np.ndarray(shape, np.float32, canvas, 4 * start, [4 * step for step in steps])
                    self._fill(maps, part, tuner.window, stored)
                rates = out[band][first : first + types]
                call = Call(canvas, layout.records, schedule, tuner, next(cells), layout.pool, rates)
                self._share(self._tuner(group, call), self._blocks(types, kernels.BLOCK if tuner.dense else LANES))
                if tuner.output == kernels.NEGATIVE_DISTANCE:
                    np.abs(rates, out=rates)
            first += types

    def _tuner(self, group: int, call: Call) -> Callable[[IntArray], object]:
        """Prepare what the threads share. Each passes the first types of its blocks to the result."""
        return partial(kernels.tune_pool, *call)

    def _fill(self, maps: FloatArray, part: Part, window: int, stored: Stored) -> None:
        under, real = self._inputs(part, window)
        first = 0
        for source, features in self._features.items():
            if len(features):
                own = maps[first : first + len(features), *real.within(under)]
                rates = read(stored[source], features, part.band, real)
                pieces = [(own[some], rates[some]) for some in self._slices(len(own), own[0].size)]
                self._share(lambda piece: np.copyto(*piece), pieces)
                first += len(features)


def read(layer: tuple[Demand, FloatArray], features: IntArray, band: int, box: Box) -> FloatArray:
    demand, flat = layer
    rates = demand.maps(flat)[band][:, *box.within(demand.boxes[band])]
    return rates if len(features) == len(rates) else rates[np.searchsorted(demand.features, features)]


def _pitch(width: int) -> int:
    """Rows that lie a multiple of 512 bytes apart would evict each other from the cache."""
    return width + 16 * (width > 100 and (width + 8) % 128 < 16)


def _number_rows(records: Any, counts: list[int]) -> None:
    records["stop"] = np.cumsum(counts)
    records["first"] = records["stop"] - counts
