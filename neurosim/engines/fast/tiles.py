"""Where a kernel finds its input, and where the S units that it computes lie in time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neurosim.engines.fast.demand import Part
from neurosim.engines.fast.pooling import Pool
from neurosim.engines.fast.simd import LANES
from neurosim.model.arrays import IntArray
from neurosim.model.geometry import Sheet


@dataclass(frozen=True)
class Layout:
    """The arguments of one kernel call that do not depend on the image."""

    parts: list[Part]
    records: Any  # PART, one for each of `parts`
    pool: Pool
    canvas_size: int


@dataclass(frozen=True)
class Tiles:
    """The S units that one kernel call pools, in the order of their tiles: by block of `lanes` features, then part."""

    layout: Layout
    features: IntArray  # (part, feature)
    lanes: int

    @property
    def _sizes(self) -> list[int]:
        return (-(-self.layout.records["height"] * self.layout.records["pitch"] * self.lanes // LANES) * LANES).tolist()

    @property
    def size(self) -> int:
        return sum(self._sizes) * -(-self.features.shape[1] // self.lanes)

    def units(self, sheet: Sheet) -> IntArray:
        """The number of the unit in each place. Places between rows, and past the last feature, have any."""
        blocks = np.pad(self.features, ((0, 0), (0, -self.features.shape[1] % self.lanes))).astype(np.int64)
        numbers = [np.empty((blocks.shape[1] // self.lanes, 0), np.uint32)]
        for part, features, pitch, size in zip(
            self.layout.parts, blocks, self.layout.records["pitch"], self._sizes, strict=True
        ):
            row, column = np.divmod(np.arange(size // self.lanes), pitch)
            places = sheet.index(part.band, 0, row + part.box.top, column + part.box.left).astype(np.uint32)
            planes = (features * sheet.shapes[part.band].prod()).astype(np.uint32).reshape(-1, 1, self.lanes)
            numbers.append((planes + places[:, None]).reshape(len(planes), -1))
        return np.hstack(numbers).ravel()

    def find(self, sheet: Sheet, units: IntArray) -> IntArray:
        """The place of each of these units, or -1."""
        (band, feature, row, column), places, start = sheet.locate(units), np.full(len(units), -1), 0
        for part, features, pitch, size in zip(
            self.layout.parts, self.features, self.layout.records["pitch"], self._sizes, strict=True
        ):
            y, x, (height, width) = row - part.box.top, column - part.box.left, part.box.shape
            here = (band == part.band) & np.isin(feature, features) & (y >= 0) & (y < height) & (x >= 0) & (x < width)
            block, lane = np.divmod(np.searchsorted(features, feature[here]), self.lanes)
            places[here] = block * sum(self._sizes) + start + (y[here] * pitch + x[here]) * self.lanes + lane
            start += size
        return places
