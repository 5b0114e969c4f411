"""Models of single cells. Each is fitted once for every fold, and once to all the stimuli."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import xarray as xr

from neurosim.analysis import curvature
from neurosim.analysis.regression import by_pattern
from neurosim.engines import fitted
from neurosim.errors import NeurosimError
from neurosim.experiments.comparison.design import Design
from neurosim.experiments.comparison.predictions import HeldOutPredictions
from neurosim.experiments.comparison.scenes import Scenes
from neurosim.experiments.measures.fits import MIN_STIMULI, element_table
from neurosim.experiments.measures.pictures import TILE_PX, image_rows
from neurosim.experiments.sweep import Plan
from neurosim.io.resources import ordered_map, thread_count
from neurosim.model.arrays import BoolArray, FloatArray, IntArray
from neurosim.model.network import Retina
from neurosim.model.recordings import CELLS, Recordings
from neurosim.model.responder import Progress
from neurosim.model.result import Findings, Panel
from neurosim.model.stimuli import Stimuli
from neurosim.stimuli.figures import Bar, Shape
from neurosim.stimuli.screen import Screen


@dataclass
class Fitter:
    """`predictions` are by the name of their row."""

    recordings: Recordings
    design: Design
    scenes: Scenes
    jobs: int | None
    progress: Progress
    predictions: dict[str, HeldOutPredictions] = field(default_factory=dict)

    def check(self, kinds: tuple[str, ...]) -> None:
        counts = np.isfinite(self.design.means).sum(0)
        if "apc" in kinds and not all(len(one) == 1 and isinstance(one[0], Shape) for one in self.scenes.displays()):
            raise NeurosimError(
                f"{self.scenes.shown.origin}: has no boundary elements for --fit apc. Use --stimuli pasupathy-connor."
            )
        if kinds and counts.min() < MIN_STIMULI:
            raise NeurosimError(
                f"{self.recordings.origin}: the neuron {self.recordings.neurons['id'][counts.argmin()]} saw "
                f"{counts.min()} stimuli, and --fit needs {MIN_STIMULI}. Leave one of the two out."
            )

    def _trainings(self, present: BoolArray) -> list[tuple[IntArray, IntArray]]:
        """What each fit learns from, and what it predicts. The last learns from all."""
        splits = [
            (np.flatnonzero(present & train_mask), np.flatnonzero(present & (self.design.folds == fold)))
            for fold, train_mask in enumerate(self.design.train_masks)
        ]
        return [*splits, (np.flatnonzero(present), np.arange(0))]

    def _per_neuron(self, values: FloatArray, **axes: object) -> xr.DataArray:
        ids = self.recordings.neurons["id"].astype(str)
        labels = {key: ("neuron", np.full(len(ids), CELLS)) for key in ("layer", "area")} | {"number": ("neuron", ids)}
        return xr.DataArray(values, {"neuron": ids, **labels, **axes}, ["neuron", *axes])

    def cadieu(self) -> Findings:
        from neurosim.analysis import subunits

        means, threads, done = self.design.means, thread_count(self.jobs), 0
        predictions = HeldOutPredictions.allocate(means.shape)
        cells = np.zeros((means.shape[1], 2 + len(fitted.SUBUNITS)))
        views = np.zeros(len(cells))
        for at, neurons in self.scenes.sites(self.recordings, exact=True).items():
            views[neurons] = view = self.scenes.view_deg(at, Retina())
            retina = Retina(field_deg=view, pixels_per_deg=fitted.SIDE_PX / view)
            stimuli = self.scenes.stimuli(retina, at, fitted.SIDE_PX)
            inputs = np.array(list(ordered_map(partial(_inputs, stimuli), range(len(stimuli)), threads)))

            def fit(neuron: int, inputs: FloatArray = inputs) -> None:
                for train, test in self._trainings(np.isfinite(rates := means[:, neuron])):
                    low, span = rates[train].min(), np.ptp(rates[train]) or 1
                    cells[neuron] = subunits.fit(inputs[train], (rates[train] - low) / span)
                    predicted = low + span * subunits.predict(inputs, cells[neuron]).astype(float)
                    predictions.store_fold(predicted[:, None], rates[:, None], train, test, np.ix_(test, [neuron]))

            for _ in ordered_map(fit, neurons.tolist(), threads):
                self.progress("Fitting subunits", done := done + 1, len(cells))
        self.predictions["cadieu"] = predictions
        names = ["scale", "bias", *("side {} orientation {} top {} left {}".format(*one) for one in fitted.SUBUNITS)]
        saved = self._per_neuron(cells, parameter=names).assign_coords(view_deg=("neuron", views))
        counts, ids = np.count_nonzero(cells[:, 2:], axis=1), saved["neuron"].to_numpy().tolist()
        arrays = {
            fitted.CELLS: saved.assign_attrs(background=stimuli.background),
            "cadieu_subunits": image_rows(
                [_picture(cell[2:]) for cell in cells], ids, [f"{n} subunits" for n in counts]
            ),
        }
        caption = (
            "Each cell's field. A bar is a V1 subunit, at its place, orientation and size: white ones excite, black "
            "ones inhibit, and contrast is weight."
        )
        panel = Panel(kind="images", data="cadieu_subunits", title="Fitted subunits", caption=caption)
        return Findings({"median_subunits": float(np.median(counts))}, arrays, [panel])

    def apc(self) -> Findings:
        means, findings, plan = self.design.means, Findings(), self.scenes.source
        assert isinstance(plan, Plan)
        for dimensions in 2, 4:
            table, name = element_table(self.scenes.displays(), plan.materials, dimensions), f"apc{dimensions}"
            predictions = HeldOutPredictions.allocate(means.shape)
            cells = np.zeros((means.shape[1], 2 * dimensions + 1))
            for present, neurons in by_pattern(np.isfinite(means)):
                for done, (train, test) in enumerate(trainings := self._trainings(present), 1):
                    low = (rates := means[np.ix_(train, neurons)]).min(0)
                    cells[neurons] = np.column_stack(found := curvature.fit((rates - low).T, table[:, train]))
                    predicted = [
                        floor + amplitude * curvature.predict(table, centre, widths)
                        for floor, centre, widths, amplitude in zip(low, *found, strict=True)
                    ]
                    predictions.store_fold(
                        np.column_stack(predicted), means[:, neurons], train, test, np.ix_(test, neurons)
                    )
                    self.progress(f"Fitting {name}", done, len(trainings))
            self.predictions[name] = predictions
            findings.analysis[f"{name}_parameters"] = self._per_neuron(cells, parameter=curvature.names(dimensions))
        plane = findings.analysis["apc2_parameters"].to_numpy()
        surfaces, axes = curvature.surfaces(plane[:, :2], plane[:, 2:4])
        findings.analysis["apc2_tuning"] = self._per_neuron(surfaces, **axes)
        caption = "Some cells. Curvature runs from concave, below 0, to a sharp angle at 1. 90° is the shape's top."
        findings.panels = [Panel(kind="maps", data="apc2_tuning", title="Angle and curvature", caption=caption)]
        return findings


def _inputs(stimuli: Stimuli, index: int) -> FloatArray:
    return fitted.subunit_inputs(stimuli.luminance(index)[-1])


def _picture(weights: FloatArray) -> FloatArray:
    """The strongest subunits are in front."""
    bars, order = [], np.argsort(np.abs(weights))
    for number in order[weights[order] != 0]:
        side, orientation, top, left = fitted.SUBUNITS[number]
        bars.append(
            Bar(
                x_deg=left + (side - fitted.FIELD_PX) / 2,
                y_deg=(fitted.FIELD_PX - side) / 2 - top,
                orientation_deg=fitted.ORIENTATIONS_DEG[orientation],
                length_deg=0.8 * side,
                width_deg=side / 12,
                contrast=float(weights[number] / np.abs(weights).max()),
            )
        )
    return Screen((2 * TILE_PX, 2 * TILE_PX), 2 * TILE_PX / fitted.FIELD_PX).draw(bars)
