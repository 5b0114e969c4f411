"""Measures of time courses."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import xarray as xr

from neurosim.analysis.tuning import onset
from neurosim.errors import NeurosimError
from neurosim.experiments.curves import TIME
from neurosim.experiments.measures.base import BY_AREA, Arrays, Bench, OfCurve, numeric_axis, per_unit
from neurosim.experiments.sweep import Plan
from neurosim.model.layers import Share


class Latency(OfCurve):
    """When a response rises through `share` of its peak. The summary also gives it for each area."""

    kind: Literal["latency"]
    share: Share = 0.1

    def check(self, curves: Arrays, plan: Plan) -> None:
        if curves[self.curve].dims[1:] != (TIME,):
            raise NeurosimError(f"needs a curve along {TIME} alone. Change curves.{self.curve}.along.")
        numeric_axis(curves[self.curve])

    def take(self, bench: Bench) -> Sequence[xr.DataArray]:
        curve = bench.arrays[self.curve]
        ends = numeric_axis(curve)
        middles = ends - np.diff(ends).min() / 2
        return [per_unit(curve, onset(curve.to_numpy(), middles, self.share)).assign_attrs({BY_AREA: True})]
