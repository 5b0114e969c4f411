"""Measures of a whole layer: what a classifier, or a view-tuned unit, can read from it."""

from collections import Counter
from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from neurosim.analysis import decoding, selectivity
from neurosim.analysis.statistics import joined_groups
from neurosim.analysis.time_sequences import assign_blocks
from neurosim.errors import NeurosimError
from neurosim.experiments.common.related_images import (
    SIGNATURE_SHAPE,
    compute_signature,
    find_originals,
    find_sequences,
)
from neurosim.experiments.curves import place_of
from neurosim.experiments.measures.base import (
    Arrays,
    Bench,
    Inputs,
    OfCurve,
    Outputs,
    by_layer,
    numeric_axis,
    per_layer,
    per_unit,
)
from neurosim.experiments.measures.tuning import widths
from neurosim.experiments.sweep import Plan, Value, name_condition
from neurosim.io.pictures import Picture
from neurosim.model.arrays import IntArray
from neurosim.stimuli.photographs import category
from neurosim.stimuli.screen import Materials

MIN_MEMBERS = 3
SHUFFLES = 3
TRIAL_CONDITIONS = ("same", "other")


class Decode(OfCurve):
    """The curve runs along pictures, whose folders are their categories, and then along conditions."""

    kind: Literal["decode"]
    trained: Value | None = None  # by default, each condition has a read-out of its own
    outputs: ClassVar[Outputs] = {"": "conditions", "shuffled": "conditions"}
    axes: ClassVar[tuple[int, ...]] = (2,)

    def check(self, curves: Arrays, plan: Plan) -> None:
        super().check(curves, plan)
        curve = curves[self.curve]
        members = Counter(category(str(name)) for name in curve[curve.dims[1]].to_numpy())
        smallest = min(members, key=members.__getitem__)
        if len(members) < 2 or "" in members or members[smallest] < MIN_MEMBERS:
            fault = (
                "some lie in no folder" if "" in members else f"{smallest} has {members[smallest]} of {members.total()}"
            )
            raise NeurosimError(
                f"needs 2 or more categories, each a folder of {MIN_MEMBERS} or more pictures, but {fault}."
            )
        if self.trained is not None:
            place_of(self.trained, curve[curve.dims[2]])

    def take(self, bench: Bench) -> Sequence[xr.DataArray]:
        curve = bench.arrays[self.curve]
        pictures, conditions = (curve[axis] for axis in curve.dims[1:])
        labels = np.array([category(name) for name in pictures.to_numpy()])
        trained = None if self.trained is None else place_of(self.trained, conditions)
        groups = _group_pictures(pictures.to_numpy().tolist(), labels, bench.rig.plan.materials)
        seeds = bench.rng.integers(2**63, size=1 + SHUFFLES)
        axis, values, numeric = str(conditions.name), conditions.to_numpy(), conditions.dtype.kind == "f"

        def accuracy(seed: int, shuffle: bool) -> xr.DataArray:
            """Every layer gets the same folds."""
            told = np.random.default_rng([seed, 1]).permutation(labels) if shuffle else labels
            right = [
                decoding.held_out_accuracy(units.to_numpy(), told, trained, np.random.default_rng(seed), groups)
                for units in by_layer(curve).values()
            ]
            like = per_layer(curve, "picture", pictures.to_numpy())
            array = per_unit(
                like,
                np.concatenate(right),
                "mean",
                condition=[name_condition(value, axis) for value in values.tolist()],
            )
            return array.assign_coords({axis: ("condition", values)}).assign_attrs(along=axis) if numeric else array

        shuffled = [accuracy(seed, True) for seed in seeds[1:]]
        return [accuracy(seeds[0], False), shuffled[0].copy(data=np.mean(shuffled, axis=0))]


def _group_pictures(names: Sequence[str], labels: NDArray[np.str_], materials: Materials) -> IntArray:
    """Return a group for each picture. Copies share one, and so do the frames of a sequence or of a block of it."""
    items = [Picture(name, SIGNATURE_SHAPE, materials.picture(name)) for name in names]
    signatures = np.array([compute_signature(item.read(0.5)) for item in items])
    originals = find_originals(signatures, [signature.tobytes() for signature in signatures])
    sequences = find_sequences(items, signatures)
    block_counts = [round(MIN_MEMBERS * len(run) / np.sum(labels == labels[run[0]])) for run in sequences]
    groups = joined_groups([originals, assign_blocks(sequences, block_counts, len(names))])
    for label in np.unique(labels):
        if len(np.unique(groups[labels == label])) < 2:
            raise NeurosimError(f"the pictures of {label} are all copies of one image. Add other pictures.")
    return groups


class DecodeTrials(OfCurve):
    """The curve runs along stimuli, which are told apart from single trials, and then along conditions."""

    kind: Literal["decode-trials"]
    outputs: ClassVar[Outputs] = {"": "conditions", "shuffled": "conditions"}
    axes: ClassVar[tuple[int, ...]] = (2,)

    def take(self, bench: Bench) -> Sequence[xr.DataArray]:
        trials = bench.trials(self.curve)
        if min(trials.shape[1:3]) < 2 or trials.count("trial").min() < 2:
            raise NeurosimError("needs 2 or more stimuli, conditions and trials, all on the screen.")
        names = [f"{one} {where}" for one in trials[trials.dims[1]].values for where in trials[trials.dims[2]].values]
        like, seed = per_layer(bench.arrays[self.curve], "case", np.array(names)), bench.rng.integers(2**63)

        def accuracy(shuffle: bool) -> xr.DataArray:
            right = [
                decoding.trial_accuracy(units.to_numpy(), shuffle, np.random.default_rng(seed)).reshape(-1, 2)
                for units in by_layer(trials).values()
            ]
            return per_unit(like, np.concatenate(right), "mean", condition=list(TRIAL_CONDITIONS))

        return [accuracy(False), accuracy(True)]


class ViewTuned(OfCurve):
    """The curve runs along targets, and then along a transformation. One new unit is tuned to each target."""

    kind: Literal["view-tuned"]
    trained: float
    distractors: str
    scale: Literal["linear", "octaves"] = "linear"
    outputs: ClassVar[Outputs] = {"": "members", "margin": "curve"}
    axes: ClassVar[tuple[int, ...]] = (2,)

    @property
    def inputs(self) -> Inputs:
        return {**super().inputs, "distractors": ([self.distractors], "curve")}

    def check(self, curves: Arrays, plan: Plan) -> None:
        super().check(curves, plan)
        curve = curves[self.curve]
        numeric_axis(curve, positive=self.scale == "octaves")
        place_of(self.trained, curve[curve.dims[2]])

    def take(self, bench: Bench) -> Sequence[xr.DataArray]:
        curve, others = bench.arrays[self.curve], by_layer(bench.arrays[self.distractors])
        targets, views = (curve[axis] for axis in curve.dims[1:])
        margins = [
            selectivity.view_margins(
                units.to_numpy(), place_of(self.trained, views), others[layer].to_numpy().reshape(len(units), -1)
            )
            for layer, units in by_layer(curve).items()
        ]
        like = per_layer(curve, "target", targets.to_numpy())
        margin = per_unit(like, np.concatenate(margins), None, None, **{str(views.name): views.to_numpy()})
        # The range is the span around the trained view, even if another view happens to equal it.
        ranges, at_edge = widths(
            margin + 1e-9 * (np.arange(len(views)) == place_of(self.trained, views)), 0, self.scale
        )
        return [per_unit(like, ranges, "mean", at_edge), margin]
