"""Measures that set a layer's distribution beside a published one."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

import numpy as np
import xarray as xr
from pydantic import Field

from neurosim.analysis.statistics import cumulative_gaps
from neurosim.experiments.measures.base import Bench, Inputs, Measure, Outputs, by_layer, per_unit
from neurosim.model.result import Histogram


class Distribution(Measure):
    """The largest gap between two cumulative distributions, at the published bins' inner edges.

    A layer without a histogram in `monkey` takes that of the layer that it is a control for.
    """

    kind: Literal["distribution"]
    of: str
    monkey: Annotated[dict[str, Histogram], Field(min_length=1)]
    outputs: ClassVar[Outputs] = {"": "statistic"}

    @property
    def inputs(self) -> Inputs:
        return {"of": ([self.of], "measure")}

    def histogram(self, layer: str) -> Histogram | None:
        return self.monkey.get(layer) or self.monkey.get(layer.rpartition("_")[0])

    def take(self, bench: Bench) -> Sequence[xr.DataArray]:
        values, bins = bench.arrays[self.of], max(len(one.counts) for one in self.monkey.values())
        gaps = []
        for layer, units in by_layer(values).items():
            gap = np.full((len(units), bins), np.nan)
            if published := self.histogram(layer):
                gap[:] = 0
                gap[:, : len(published.counts)] = cumulative_gaps(units.to_numpy(), published)
            gaps.append(gap)
        return [per_unit(values, np.vstack(gaps), "distance", edge=np.arange(bins))]
