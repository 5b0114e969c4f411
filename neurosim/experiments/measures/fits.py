"""Models of a unit, fitted to its responses and to what the stimuli were."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np
import xarray as xr

from neurosim.analysis import curvature, fields
from neurosim.analysis.regression import by_pattern
from neurosim.errors import NeurosimError
from neurosim.experiments.measures.base import Arrays, Bench, OfStimuli, Outputs, per_unit
from neurosim.experiments.sweep import Display, Plan
from neurosim.model.arrays import FloatArray
from neurosim.model.seeds import named_rng
from neurosim.stimuli.figures import Shape
from neurosim.stimuli.noise import Checks, SparseNoise
from neurosim.stimuli.screen import Materials

MIN_STIMULI = 30
MAX_CHECKS = 100
_HELD_OUT = "held-out shapes"


class Kernel(OfStimuli):
    """A linear kernel weighs each check's contrast. An energy kernel is fitted beside one, and ignores the sign."""

    kind: Literal["kernel", "energy-kernel"]
    outputs: ClassVar[Outputs] = {"": "map", "r": "value"}

    def _noise(self, plan: Plan) -> list[Checks]:
        displays = plan.displays(1)
        return [part for number in self.numbers(plan) if isinstance(part := displays[number][0], Checks)]

    def check(self, curves: Arrays, plan: Plan) -> None:
        self.require_kind(plan, Checks, "white or sparse noise")
        noise = self._noise(plan)
        if self.kind == "energy-kernel":
            self.require_kind(plan, SparseNoise, "sparse noise")
        layouts = {(one.checks, one.size_deg, one.x_deg, one.y_deg) for one in noise}
        if len(layouts) > 1 or noise[0].checks > MAX_CHECKS or len({one.sample for one in noise}) < MIN_STIMULI:
            raise NeurosimError(
                f"needs {MIN_STIMULI} or more samples of one grid, with at most {MAX_CHECKS} checks a side."
            )

    def needs(self, curves: Arrays, rates: xr.DataArray, plan: Plan) -> list[xr.DataArray]:
        return [rates.isel(stimulus=self.numbers(plan))]

    def take(self, bench: Bench) -> Sequence[xr.DataArray]:
        rates, noise = self.rates(bench), self._noise(bench.rig.plan)
        # In the order of their samples, so that no pattern is on both sides of the held-out split.
        order = np.argsort([one.sample for one in noise], kind="stable")
        patterns = np.array([one.contrast * one.values(bench.rig.screen.seed) for one in noise])[order]
        maps, r = fields.kernels(
            rates.to_numpy()[:, order],
            np.stack([patterns, np.abs(patterns)] if self.kind == "energy-kernel" else [patterns], axis=1),
        )
        across = (np.arange(noise[0].checks) + 0.5) / noise[0].checks - 0.5
        return [per_unit(rates, maps[:, -1, ::-1], None, y_share=across, x_share=across), per_unit(rates, r)]


class AngleCurvature(OfStimuli):
    """`r` is the fit to all shapes. `held_out_r` is that of a fit to two thirds of them, on the rest."""

    kind: Literal["angle-curvature"]
    dimensions: Literal[2, 4] = 2
    outputs: ClassVar[Outputs] = {
        "r": "value",
        "held_out_r": "value",
        "angle_deg": "angle",
        "curvature": "value",
        "angle_sd": "value",
        "curvature_sd": "value",
        "parameters": "data",
        "tuning": "map",
    }

    def check(self, curves: Arrays, plan: Plan) -> None:
        self.require_kind(plan, Shape, "shapes")
        if len(self.numbers(plan)) < MIN_STIMULI:
            raise NeurosimError(f"needs {MIN_STIMULI} or more shapes.")

    def take(self, bench: Bench) -> Sequence[xr.DataArray]:
        plan, rates = bench.rig.plan, self.rates(bench, np.nan)
        displays = [plan.displays(1)[number] for number in self.numbers(plan)]
        table, dimensions = element_table(displays, plan.materials, self.dimensions), self.dimensions
        numbers, rng = (
            np.array([dict(one)["shape"] for (one,) in displays]),
            named_rng(bench.rig.screen.seed, _HELD_OUT),
        )
        held_out = np.isin(numbers, rng.permutation(np.unique(numbers))[::3])
        fits, r = np.full((len(rates), 2 * dimensions + 1), np.nan), np.full((2, len(rates)), np.nan)
        for seen, units in by_pattern(np.isfinite(rates.to_numpy().T)):
            values, train, test = rates.to_numpy()[units], seen & ~held_out, seen & held_out
            if seen.sum() >= MIN_STIMULI and test.any() and train.any():
                fits[units] = np.column_stack(whole := curvature.fit(values[:, seen], table[:, seen]))
                trained = curvature.fit(values[:, train], table[:, train])
                r[0, units] = curvature.goodness(values[:, seen], table[:, seen], *whole[:2])
                r[1, units] = curvature.goodness(values[:, test], table[:, test], *trained[:2])
        means, widths = fits[:, :dimensions], fits[:, dimensions:-1]
        surfaces, axes = curvature.surfaces(means, widths)
        return [
            *(per_unit(rates, one) for one in r),
            per_unit(rates, np.degrees(means[:, 0]), None),
            *(per_unit(rates, one) for one in (means[:, 1], widths[:, 0], widths[:, 1])),
            per_unit(rates, fits, None, parameter=curvature.names(dimensions)),
            per_unit(rates, surfaces, None, None, **axes),
        ]


def element_table(displays: Sequence[Display], materials: Materials, dimensions: int) -> FloatArray:
    """Of displays that are each one shape."""
    shapes = [part for (part,) in displays if isinstance(part, Shape)]
    elements = [materials.outlines[one.shape - 1].elements + np.radians([one.rotation_deg, 0]) for one in shapes]
    return curvature.element_table(elements, dimensions)
