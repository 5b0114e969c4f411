"""Measures of a unit's preferences among stimuli, and of how they survive transformations."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

import numpy as np
import xarray as xr
from pydantic import Field

from neurosim.analysis import selectivity
from neurosim.errors import NeurosimError
from neurosim.experiments.measures.base import Arrays, Bench, Inputs, Measure, OfCurve, Outputs, per_unit
from neurosim.experiments.sweep import Plan
from neurosim.model.description import Name, Several

SIGNIFICANT = 0.05


class _Among(OfCurve):
    def check(self, curves: Arrays, plan: Plan) -> None:
        super().check(curves, plan)
        for axis, size in list(curves[self.curve].sizes.items())[1:]:
            if size < 2:
                raise NeurosimError(f"cannot be taken with one value of {axis}. Sweep 2 or more.")


class Sparseness(_Among):
    kind: Literal["sparseness"]

    def take(self, bench: Bench) -> Sequence[xr.DataArray]:
        return [per_unit(curve := bench.arrays[self.curve], selectivity.sparseness(curve.to_numpy()))]


class Retention(_Among):
    kind: Literal["retention"]
    at_sparseness: Annotated[float, Field(gt=0, lt=1)] | None = None
    axes: ClassVar[tuple[int, ...]] = (2,)

    def take(self, bench: Bench) -> Sequence[xr.DataArray]:
        curve = bench.as_listed(self.curve)
        return [per_unit(curve, selectivity.retention(curve.to_numpy(), self.at_sparseness))]


class PreferenceCorrelation(_Among):
    kind: Literal["preference-correlation"]
    axes: ClassVar[tuple[int, ...]] = (2,)

    def take(self, bench: Bench) -> Sequence[xr.DataArray]:
        return [per_unit(curve := bench.arrays[self.curve], selectivity.preference_correlation(curve.to_numpy()))]


class Modulation(OfCurve):
    """The curve runs along one or more parameters that make a family, then samples, then the two versions."""

    kind: Literal["modulation"]
    outputs: ClassVar[Outputs] = {"index": "value", "significant": "value"}
    axes: ClassVar[tuple[int, ...]] = (2, 3, 4)

    def check(self, curves: Arrays, plan: Plan) -> None:
        super().check(curves, plan)
        if curves[self.curve].shape[-1] != 2:
            raise NeurosimError(
                f"compares two versions of a stimulus. Sweep 2 values of {curves[self.curve].dims[-1]}."
            )

    def take(self, bench: Bench) -> Sequence[xr.DataArray]:
        curve = bench.as_listed(self.curve)
        index, p = selectivity.modulation_index(curve.to_numpy().reshape(len(curve), -1, *curve.shape[-2:]), bench.rng)
        return [
            per_unit(curve, index, "mean"),
            per_unit(curve, np.where(np.isnan(index), np.nan, p < SIGNIFICANT), "mean"),
        ]


class ClassPreference(Measure):
    """Each class of stimuli is one or more curves, and is judged by the unit's best response in them."""

    kind: Literal["class-preference"]
    classes: Annotated[dict[Name, Several[str]], Field(min_length=2)]
    outputs: ClassVar[Outputs] = {"best": "conditions", "twice": "conditions"}

    @property
    def inputs(self) -> Inputs:
        return {"classes": ([name for names in self.classes.values() for name in names], "curve")}

    def take(self, bench: Bench) -> Sequence[xr.DataArray]:
        classes = [[bench.arrays[name] for name in names] for names in self.classes.values()]
        best = np.stack([np.max([one.max(one.dims[1:]) for one in curves], axis=0, initial=0) for curves in classes], 1)
        twice = (best >= 2 * np.sort(best, axis=1)[:, -2:-1]) & (best > 0)
        return [per_unit(bench.rates, one.astype(float), "mean", condition=list(self.classes)) for one in (best, twice)]


class Correlation(Measure):
    """Spearman's, over the units of a layer, between two earlier measures."""

    kind: Literal["correlation"]
    of: tuple[str, str]
    outputs: ClassVar[Outputs] = {"": "statistic"}

    @property
    def inputs(self) -> Inputs:
        return {"of": (self.of, "measure")}

    def take(self, bench: Bench) -> Sequence[xr.DataArray]:
        one, other = (bench.arrays[name] for name in self.of)
        return [per_unit(one, np.stack([one, other], axis=1), "rank correlation", pair=np.arange(2))]
