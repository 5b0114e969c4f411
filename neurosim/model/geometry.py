"""Where every unit lies, and which positions feed it. Computed once for an image shape; everything else reads it.

A layer's units are numbered by band, then feature, then row, then column.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from neurosim.model.arrays import FloatArray, IntArray, Shape, Table
from neurosim.model.layers import Dividing, Pooling, Seeing, Tuning
from neurosim.model.network import Network


@dataclass(frozen=True)
class Axis:
    """The rows, or the columns, of one band, in pixels of the image."""

    centre: FloatArray  # (position,): the regular grid, as if the image had no edge
    low: IntArray  # (group, position): the first pixel of the receptive field
    high: IntArray  # (group, position): its last

    def __len__(self) -> int:
        return len(self.centre)


@dataclass(frozen=True)
class Reach:
    """The positions of one source band that each row and column of a pooling band takes in."""

    band: int
    rows: IntArray  # (row, 2): start and stop, which are equal where it takes none
    columns: IntArray


@dataclass(frozen=True)
class Band:
    rows: Axis
    columns: Axis
    reaches: tuple[Reach, ...] = ()

    @property
    def shape(self) -> Shape:
        return len(self.rows), len(self.columns)


@dataclass(frozen=True)
class Sheet:
    """The units of one layer. Features with the same window form a group and have the same fields."""

    area: str
    group: IntArray  # (feature,)
    bands: tuple[Band, ...]
    image_shape: Shape
    pixels_per_deg: float

    @property
    def features(self) -> int:
        return len(self.group)

    @cached_property
    def shapes(self) -> IntArray:
        return np.array([band.shape for band in self.bands])

    @cached_property
    def starts(self) -> IntArray:
        """The number of each band's first unit, and after them the number of units."""
        return np.concatenate([[0], np.cumsum(self.features * self.shapes.prod(1))])

    @property
    def size(self) -> int:
        return int(self.starts[-1])

    def index(
        self, band: IntArray | int, feature: IntArray | int, row: IntArray | int, column: IntArray | int
    ) -> IntArray:
        height, width = self.shapes[band, 0], self.shapes[band, 1]
        return np.asarray(self.starts[band] + (feature * height + row) * width + column)

    def locate(self, units: IntArray) -> tuple[IntArray, IntArray, IntArray, IntArray]:
        """Return the band, feature, row and column of each unit."""
        band = np.searchsorted(self.starts, units, side="right") - 1
        rest, column = np.divmod(units - self.starts[band], self.shapes[band, 1])
        feature, row = np.divmod(rest, self.shapes[band, 0])
        return band, feature, row, column

    def fields_px(self, units: IntArray) -> IntArray:
        """Return the top, bottom, left and right pixel, (4, unit), that can affect each unit."""
        band, feature, row, column = self.locate(units)
        fields = np.empty((4, len(units)), np.int64)
        for number in np.unique(band):
            here, rows, columns = band == number, self.bands[number].rows, self.bands[number].columns
            y, x = (self.group[feature[here]], row[here]), (self.group[feature[here]], column[here])
            fields[:, here] = rows.low[y], rows.high[y], columns.low[x], columns.high[x]
        return fields

    def table(self, units: IntArray) -> Table:
        """Describe these units. Positions count from the image's centre, with y upwards."""
        band, feature, _, _ = self.locate(units)
        top, bottom, left, right = self.fields_px(units)
        degrees = {
            "x_deg": (left + right + 1 - self.image_shape[1]) / 2,
            "y_deg": (self.image_shape[0] - 1 - top - bottom) / 2,
            "size_deg": np.maximum(bottom - top, right - left) + 1,
        }
        return {
            "area": np.full(len(units), self.area),
            "feature": feature.astype(np.int32),
            "band": band.astype(np.int32),
            **{name: (pixels / self.pixels_per_deg).astype(np.float32) for name, pixels in degrees.items()},
        }

    def central(self, position_deg: tuple[float, float] = (0, 0)) -> IntArray:
        """Return one unit for each band and feature: the one whose field is nearest this place."""
        units, shifts = [], (-position_deg[1] * self.pixels_per_deg, position_deg[0] * self.pixels_per_deg)
        for number, band in enumerate(self.bands):
            row, column = (
                np.abs(axis.low + axis.high + 1 - side - 2 * shift).argmin(1)[self.group]
                for axis, side, shift in zip((band.rows, band.columns), self.image_shape, shifts, strict=True)
            )
            units.append(self.index(number, np.arange(self.features), row, column))
        return np.concatenate(units)

    def on_grid(self, cells: int) -> Sheet:
        """The sheet that results from averaging each band down to `cells` x `cells`."""

        def coarse(axis: Axis) -> Axis:
            spans = grid_spans(len(axis), cells)
            return Axis((axis.centre[spans[:, 0]] + axis.centre[spans[:, 1] - 1]) / 2, *_covered(axis, spans))

        return replace(self, bands=tuple(Band(coarse(band.rows), coarse(band.columns)) for band in self.bands))


Geometry = dict[str, Sheet]


def grid_spans(positions: int, cells: int) -> IntArray:
    """Return the start and stop, (cell, 2), of equal cells. Neighbours share a position that their border cuts."""
    edges = np.arange(cells + 1) * positions
    return np.stack([edges[:-1] // cells, -(-edges[1:] // cells)], axis=1)


def window_lead(window: int) -> int:
    """How many positions of a tuning window lie before its unit."""
    return (window - 1) // 2


def build_geometry(network: Network, shape: Shape | None = None) -> Geometry:
    """Lay out every layer for images of `shape`, by default the retina's."""
    shape = shape or network.retina.shape
    sheets: Geometry = {}
    for name in network.order:
        layer, sources = network.layers[name], [sheets[source] for source in network.layers[name].source]
        group: IntArray
        if isinstance(layer, Seeing):
            group = np.zeros(network.features(name), np.int64)
            bands = [Band(_filter_axis(size, shape[0]), _filter_axis(size, shape[1])) for size in layer.sizes_px]
        elif isinstance(layer, Tuning | Dividing):
            counts = [count for _, count in layer.groups] if isinstance(layer, Tuning) else network.features(name)
            group = np.repeat(np.arange(len(layer.window)), counts)
            bands = [
                Band(_tuning_axis(layer, [b.rows for b in below]), _tuning_axis(layer, [b.columns for b in below]))
                for below in zip(*(source.bands for source in sources), strict=True)
            ]
        else:
            group, bands = sources[0].group[:: network.pooled_signs(name)], _pooling_bands(layer, sources[0])
        sheets[name] = Sheet(layer.area, group, tuple(bands), shape, network.retina.pixels_per_deg)
    return sheets


def _filter_axis(size: int, side: int) -> Axis:
    pixels = np.arange(side)
    return Axis(
        pixels.astype(float), np.maximum(pixels - size // 2, 0)[None], np.minimum(pixels + size // 2, side - 1)[None]
    )


def _tuning_axis(layer: Tuning | Dividing, below: list[Axis]) -> Axis:
    low, high = np.vstack([axis.low for axis in below]).min(0), np.vstack([axis.high for axis in below]).max(0)
    first = np.arange(len(low)) - np.array([window_lead(window) for window in layer.window])[:, None]
    last = first + np.array(layer.window)[:, None] - 1
    return Axis(below[0].centre, low[np.maximum(first, 0)], high[np.minimum(last, len(low) - 1)])


def _pooling_bands(layer: Pooling, source: Sheet) -> list[Band]:
    bands = []
    for members, window, stride in layer.pools(len(source.bands)):
        below = [source.bands[member] for member in members]
        finest = max(below, key=lambda band: band.shape[0] * band.shape[1])
        steps = window, stride, max(window - stride, 0) // 2 * layer.centred
        rows, row_spans = _pooling_axis(finest.rows, [band.rows for band in below], *steps)
        columns, column_spans = _pooling_axis(finest.columns, [band.columns for band in below], *steps)
        bands.append(Band(rows, columns, tuple(map(Reach, members, row_spans, column_spans, strict=True))))
    return bands


def _pooling_axis(finest: Axis, below: list[Axis], window: int, stride: int, lead: int) -> tuple[Axis, list[IntArray]]:
    """Windows start `lead` before each stride of the finest grid, and are cut off at its edges.

    Other bands' units join their nearest neighbour.
    """
    starts = np.arange(0, len(finest), stride)
    borders = (finest.centre[1:] + finest.centre[:-1]) / 2
    windows = np.stack([starts, starts + window], axis=1) - lead
    spans: list[IntArray] = [np.searchsorted(np.searchsorted(borders, axis.centre), windows) for axis in below]
    low, high = zip(*map(_covered, below, spans, strict=True), strict=True)
    step = finest.centre[1] - finest.centre[0] if len(finest) > 1 else 0
    return Axis(
        finest.centre[starts] + step * (window - 1 - 2 * lead) / 2, np.min(low, axis=0), np.max(high, axis=0)
    ), spans


def _covered(axis: Axis, spans: IntArray) -> tuple[IntArray, IntArray]:
    """The first and last pixel under each span. An empty span lies inside out, so that a union ignores it."""
    start, stop = spans.T
    low, high = axis.low[:, np.minimum(start, len(axis) - 1)], axis.high[:, stop - 1]
    return np.where(start < stop, low, np.iinfo(np.int32).max), np.where(start < stop, high, -1)
