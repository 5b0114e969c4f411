"""One comparison, from matched stimuli and recordings to a result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from neurosim.analysis import similarity
from neurosim.errors import NeurosimError, format_name_list
from neurosim.experiments.comparison.candidates import BEST, Candidates, FeatureFile
from neurosim.experiments.comparison.design import MIN_GROUPS, Design, Grouping, group_stimuli
from neurosim.experiments.comparison.fits import Fitter
from neurosim.experiments.comparison.geometry import compare_geometry, sample_stimuli
from neurosim.experiments.comparison.options import Options
from neurosim.experiments.comparison.predictions import SHUFFLES, Predictions
from neurosim.experiments.comparison.scenes import Field, Scenes, around
from neurosim.experiments.comparison.scores import score, with_interval
from neurosim.experiments.measures.pictures import TILE_PX, image_rows
from neurosim.experiments.outcome import Outcome, Responses
from neurosim.experiments.protocol import EXAMPLES
from neurosim.experiments.subject import Subject
from neurosim.io.recordings.labels import normalize_label
from neurosim.io.resources import require_memory, thread_count
from neurosim.io.tables.cells import normalize_column_name
from neurosim.io.toml import to_toml
from neurosim.jobs.work import HERE, Work
from neurosim.model.arrays import FloatArray, IntArray, Scalar
from neurosim.model.network import Retina
from neurosim.model.recordings import Recordings
from neurosim.model.responder import Progress, silent
from neurosim.model.result import Findings, Panel
from neurosim.model.seeds import sample_units
from neurosim.model.summary import extend_summary

MIN_STIMULI, MAX_STIMULI = 10, 30_000
EXAMPLE_VIEWS, EXAMPLES_A_VIEW = 4, 10
INTERVALS = (
    "Intervals are 95%, from resampling the stimuli and, for r, the neurons. For shuffles they are the shuffles' own."
)

Labels = NDArray[Any] | None
"""The group of each stimulus. An empty label is a group of one."""


@dataclass(frozen=True)
class Compared:
    outcome: Outcome
    best: FloatArray | None = None  # the best layer's median r, in every draw


@dataclass(frozen=True)
class Comparer:
    sources: Sequence[Subject | FeatureFile]
    options: Options = field(default_factory=Options)
    seed: int = 0
    jobs: int | None = None
    progress: Progress = silent
    work: Work = HERE

    def with_responses(self, scenes: Scenes, recordings: Recordings, labels: Labels = None) -> Compared:
        """Neurons of several areas are compared apart, since different layers will suit them."""
        if not self.sources:
            self._validate_defaults(["method", "layers", "areas", "grid"], "no model or --features is given")
        elif all(isinstance(source, FeatureFile) for source in self.sources):
            self._validate_defaults(["grid"], "--features are used as they are")
        areas = np.array([normalize_column_name(str(area)) or "other" for area in recordings.neurons.get("area", [""])])
        if len(distinct := dict.fromkeys(areas.tolist())) == 1:
            with threadpool_limits(thread_count(self.jobs)):
                return self._responses(scenes, recordings, labels)
        parts = {area: recordings.of_neurons(np.flatnonzero(areas == area)) for area in distinct}
        compared = {area: self.with_responses(scenes, part, labels) for area, part in parts.items()}
        return self.joined(compared, recordings.origin)

    def with_matrix(
        self, scenes: Scenes, matrix: FloatArray, origin: str, labels: Labels = None, **references: FloatArray
    ) -> Compared:
        self._validate_defaults(["method", "folds"], "nothing is fitted to --rdm")
        scenes = self._used(scenes, np.isfinite(matrix + np.diag(np.full(len(matrix), np.nan))).any(1), origin)
        candidates, pairs = self._candidates(scenes), np.ix_(scenes.numbers, scenes.numbers)
        grouping = self._group_stimuli(scenes, labels, matrix[pairs])
        findings = Findings({"stimuli": len(scenes.numbers), **scenes.summary, **grouping.summary})
        chosen = scenes.numbers[sample_stimuli(len(scenes.numbers), self.seed)]
        recorded = _labelled(matrix[np.ix_(chosen, chosen)], scenes.shown.table["id"][chosen])
        others = {name: one[pairs] for name, one in references.items()}
        findings.add(self._examples(scenes, [None]) if self.sources else Findings())
        with candidates.features(None) as features, threadpool_limits(thread_count(self.jobs)):
            findings.add(compare_geometry(recorded, grouping, candidates, features, others, self.seed))
        stimuli = {key: column[scenes.numbers] for key, column in scenes.shown.table.items()}
        return Compared(self._outcome(findings, candidates, origin, scenes, Responses(stimuli)))

    def joined(self, parts: Mapping[str, Compared], origin: str, apart: Sequence[str] = ()) -> Compared:
        """The summary has each part's keys after its name, and the mean of their best scores, save those `apart`."""
        summary: dict[str, Scalar] = {}
        for name, part in parts.items():
            extend_summary(summary, {f"{name}_{key}": value for key, value in part.outcome.findings.summary.items()})
        draws = [part.best for name, part in parts.items() if part.best is not None and name not in apart]
        if draws:
            extend_summary(summary, with_interval(f"{BEST}_median_r", np.mean(draws, axis=0)))
        outcomes = {}
        for name, part in parts.items():
            title = f"{name.replace('_', ' ')}: {part.outcome.attributes['title']}"
            outcomes[name] = replace(part.outcome, attributes={**part.outcome.attributes, "title": title})
        rows = [f"{name}_{row}" for name in parts for row in (BEST, "highest", "other_species")] + [BEST]
        attributes = self._attributes(origin) | {"rows": ",".join(rows)}
        return Compared(Outcome(attributes, Findings(summary), None, outcomes))

    def _responses(self, scenes: Scenes, recordings: Recordings, labels: Labels) -> Compared:
        scenes = self._used(scenes, np.isfinite(recordings.responses).any((1, 2)), recordings.origin)
        recordings, candidates = recordings.of_stimuli(scenes.numbers), self._candidates(scenes)
        grouping = self._group_stimuli(scenes, labels, recordings.means)
        design = grouping.make_design(recordings.means, self.options.folds, self.seed)
        groups = grouping.groups
        kept, notes = _usable(recordings, design)
        everyone, recordings = recordings, recordings.of_neurons(kept)
        design = replace(design, means=recordings.means)
        size = 8 * len(groups) * ((len(candidates.rows) + 8) * len(groups) + (8 * SHUFFLES + 50) * len(kept))
        require_memory(size, f"Comparing {len(groups):,} stimuli and {len(kept):,} neurons", "Give fewer of either.")
        sites, fitter = scenes.sites(recordings), Fitter(recordings, design, scenes, self.jobs, self.progress)
        fitter.check(self.options.fit)
        counts = {"stimuli": len(groups), "neurons": len(kept), "repeats": recordings.responses.shape[1]}
        summary = grouping.summary | {"folds": design.fold_count} | ({"views": len(sites)} if None not in sites else {})
        findings = Findings({**counts, **recordings.notes, **notes, **scenes.summary, **summary})
        findings.add(self._examples(scenes, list(sites)))

        predictions = None
        geometry = Findings()
        if self.sources:
            predictions, geometry = self._predict(scenes, design, grouping, candidates, sites)
        with threadpool_limits(1):
            fits = [getattr(fitter, kind)() for kind in dict.fromkeys(self.options.fit)]
        scored, draws = score(recordings, design, predictions, fitter.predictions, candidates)
        for more in scored, *fits, geometry:
            findings.add(more)
        outcome = self._outcome(findings, candidates, recordings.origin, scenes, Responses.of_cells(everyone))
        return Compared(outcome, draws.get(BEST))

    def _predict(
        self,
        scenes: Scenes,
        design: Design,
        grouping: Grouping,
        candidates: Candidates,
        sites: Mapping[Field | None, IntArray],
    ) -> tuple[Predictions, Findings]:
        predictions, steps, whole = Predictions(design, candidates), count(1), around(list(sites))
        total = len(sites) * design.fold_count * len(candidates.distinct)
        for at in dict.fromkeys([*sites, whole]):
            with candidates.features(at) as features:
                if at in sites:
                    predictions.add_site(features, sites[at], lambda: self.progress("Fitting", next(steps), total))
                if at == whole:
                    chosen = sample_stimuli(len(design.means), self.seed)
                    ids = scenes.shown.table["id"][scenes.numbers[chosen]]
                    recorded = _labelled(similarity.of_responses(design.means[chosen]), ids)
                    geometry = compare_geometry(recorded, grouping, candidates, features, {}, self.seed)
        return predictions, geometry

    def _validate_defaults(self, option_names: Sequence[str], reason: str) -> None:
        for name in option_names:
            if getattr(self.options, name) != Options.model_fields[name].default:
                raise NeurosimError(f"--{name} has no effect, because {reason}. Remove it.")

    def _candidates(self, scenes: Scenes) -> Candidates:
        return Candidates(self.sources, scenes, self.options, self.jobs, self.progress, self.work)

    @staticmethod
    def _used(scenes: Scenes, present: Any, origin: str) -> Scenes:
        numbers = scenes.numbers[present[scenes.numbers]]
        if not MIN_STIMULI <= len(numbers) <= MAX_STIMULI:
            raise NeurosimError(f"{origin}: has {len(numbers):,} stimuli. Give from {MIN_STIMULI} to {MAX_STIMULI:,}.")
        return replace(scenes, numbers=numbers)

    def _group_stimuli(self, scenes: Scenes, labels: Labels, signals: FloatArray) -> Grouping:
        originals, sequences = scenes.find_related_stimuli(self.jobs)
        normalized_labels = None if labels is None else np.array(list(map(normalize_label, labels[scenes.numbers])))
        return group_stimuli(originals, sequences, normalized_labels, signals, scenes.shown.origin)

    def _examples(self, scenes: Scenes, sites: Sequence[Field | None]) -> Findings:
        images, rows = [], []
        few = replace(scenes, numbers=sample_units(scenes.numbers, EXAMPLES_A_VIEW, self.seed, EXAMPLES))
        for at in sites[:: -(-len(sites) // EXAMPLE_VIEWS)]:
            place = f" at {at.x_deg:.2g}, {at.y_deg:.2g}" if at else ""
            images += list(few.thumbnails(at, TILE_PX, self.jobs))
            rows += [f"{scenes.view_deg(at, Retina()):.3g}°{place}"] * len(few.numbers)
        caption = "A random few, as the model saw them" + " around some of the cells' fields" * (None not in sites)
        panel = Panel(kind="images", data=EXAMPLES, title="Stimuli", caption=f"{caption}.")
        return Findings({}, {EXAMPLES: image_rows(images, rows)}, [panel])

    def _attributes(self, origin: str) -> dict[str, Scalar]:
        models = ", ".join(source.origin for source in self.sources) or "none"
        only = self.sources[0] if len(self.sources) == 1 else None
        title = " beside ".join(
            filter(None, [", ".join(Path(one.origin).name for one in self.sources), Path(origin).name])
        )
        described = {"kind": "compare", "name": "compare", "title": title, "model": models, "engine": "numba"}
        own: dict[str, Scalar] = {"seed": self.seed, "options": to_toml(self.options), "note": INTERVALS}
        attributes: dict[str, Scalar] = {**described, **(only.attributes if isinstance(only, Subject) else {}), **own}
        for number, source in enumerate(() if only else self.sources, 1):
            attributes |= {f"{key}_{number}": value for key, value in getattr(source, "attributes", {}).items()}
        return attributes

    def _outcome(
        self, findings: Findings, candidates: Candidates, origin: str, scenes: Scenes, responses: Responses
    ) -> Outcome:
        findings.summary |= candidates.summary
        ends = ("_median_r", "_rsa")
        rows = dict.fromkeys(key.removesuffix(end) for key in findings.summary for end in ends if key.endswith(end))
        placed = {"size_deg": scenes.size_deg, "center_deg": scenes.center_deg}
        attributes = self._attributes(origin) | {
            "rows": ",".join(rows),
            "stimuli": scenes.shown.origin,
            "responses": origin,
        }
        return Outcome(attributes | {key: str(one) for key, one in placed.items() if one}, findings, responses)


def _labelled(matrix: FloatArray, ids: NDArray[Any]) -> xr.DataArray:
    return xr.DataArray(matrix, {"stimulus": ids.astype(str), "other": ids.astype(str)})


def _usable(recordings: Recordings, design: Design) -> tuple[IntArray, dict[str, Scalar]]:
    """The neurons that can be scored, and what the summary says of the others."""
    present = np.isfinite(design.means)
    varied = np.fmax.reduce(design.means) > np.fmin.reduce(design.means)
    usable = varied & (present.sum(0) >= MIN_STIMULI) & np.array([design.can_predict(one) for one in present.T])
    fault = f"no variance, or fewer than {MIN_STIMULI} stimuli in {MIN_GROUPS} groups"
    if not usable.any():
        area = "".join(f" of {name}" for name in recordings.neurons.get("area", [])[:1])
        raise NeurosimError(f"{recordings.origin}: every neuron{area} has {fault}. Check the file, and --groups.")
    left_out = {"neurons_left_out": f"{format_name_list(recordings.neurons['id'][~usable])}: {fault}"}
    return np.flatnonzero(usable), {} if usable.all() else dict(left_out)
