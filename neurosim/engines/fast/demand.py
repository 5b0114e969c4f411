"""Which units a request needs: for each layer some features, and in each band one rectangle."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neurosim.model.arrays import FloatArray, IntArray, Shape
from neurosim.model.geometry import Reach, Sheet

Maps = dict[int, FloatArray]
"""A layer's rates in each needed band: (needed feature, row, column) over that band's rectangle."""


class Box(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int

    @property
    def shape(self) -> Shape:
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    def hull(self, other: Box) -> Box:
        return Box(
            min(self.top, other.top),
            max(self.bottom, other.bottom),
            min(self.left, other.left),
            max(self.right, other.right),
        )

    def overlap(self, other: Box) -> Box:
        return Box(
            max(self.top, other.top),
            min(self.bottom, other.bottom),
            max(self.left, other.left),
            min(self.right, other.right),
        )

    def grown(self, before: int, after: int) -> Box:
        return Box(self.top - before, self.bottom + after, self.left - before, self.right + after)

    def within(self, outer: Box) -> tuple[slice, slice]:
        """Index this box in an array that holds `outer`."""
        return slice(self.top - outer.top, self.bottom - outer.top), slice(
            self.left - outer.left, self.right - outer.left
        )


def whole(shape: Shape) -> Box:
    return Box(0, shape[0], 0, shape[1])


@dataclass(frozen=True)
class Demand:
    features: IntArray  # ascending
    boxes: dict[int, Box]  # by ascending band

    @staticmethod
    def of(sheet: Sheet, units: IntArray | None = None) -> Demand:
        if units is None:
            return Demand(
                np.arange(sheet.features), {number: whole(band.shape) for number, band in enumerate(sheet.bands)}
            )
        band, feature, row, column = sheet.locate(units)
        boxes = {}
        for number in np.unique(band).tolist():
            y, x = row[band == number], column[band == number]
            boxes[number] = Box(int(y.min()), int(y.max()) + 1, int(x.min()), int(x.max()) + 1)
        return Demand(np.unique(feature), boxes)

    def __or__(self, other: Demand) -> Demand:
        both = self.boxes | other.boxes
        boxes = {band: both[band].hull(self.boxes.get(band, both[band])) for band in sorted(both)}
        return Demand(np.union1d(self.features, other.features), boxes)

    @property
    def size(self) -> int:
        return len(self.features) * sum(box.shape[0] * box.shape[1] for box in self.boxes.values())

    def maps(self, flat: FloatArray) -> Maps:
        """View `size` rates, in the order of the layer's units, as maps."""
        maps, start = {}, 0
        for band, box in self.boxes.items():
            stop = start + len(self.features) * box.shape[0] * box.shape[1]
            maps[band], start = flat[start:stop].reshape(-1, *box.shape), stop
        return maps

    def units(self, sheet: Sheet) -> IntArray:
        """The numbers of its `size` units."""
        grids = {
            band: np.ix_(self.features, np.arange(box.top, box.bottom), np.arange(box.left, box.right))
            for band, box in self.boxes.items()
        }
        return np.concatenate([sheet.index(band, *grid).astype(np.uint32).ravel() for band, grid in grids.items()])

    def find(self, sheet: Sheet, units: IntArray) -> IntArray:
        """Return where these units lie among the `size` rates."""
        band, feature, row, column = sheet.locate(units)
        which = np.searchsorted(list(self.boxes), band)
        top, bottom, left, right = np.array(list(self.boxes.values())).T
        sizes = len(self.features) * (bottom - top) * (right - left)
        plane = np.searchsorted(self.features, feature) * (bottom - top)[which]
        places: IntArray = (plane + row - top[which]) * (right - left)[which] + column - left[which]
        return places + (np.cumsum(sizes) - sizes)[which]


class Part(NamedTuple):
    """The rectangle of one source band that a rectangle of windows covers, and the windows' spans within it."""

    band: int
    box: Box
    rows: IntArray
    columns: IntArray


def parts_under(box: Box, reaches: tuple[Reach, ...], live: list[Box]) -> Iterator[Part]:
    """Yield what the windows in `box` pool. Outside `live`, a band's units are silent and can be left out."""
    for reach in reaches:
        rows, columns = reach.rows[box.top : box.bottom], reach.columns[box.left : box.right]
        under = Box(int(rows.min()), int(rows.max()), int(columns.min()), int(columns.max())).overlap(live[reach.band])
        height, width = under.shape
        if height and width:
            yield Part(reach.band, under, np.clip(rows - under.top, 0, height), np.clip(columns - under.left, 0, width))


def one_to_one(band: int, shape: Shape) -> Reach:
    """The windows that copy a band."""
    return Reach(band, *(np.arange(side)[:, None] + np.arange(2) for side in shape))
