"""Measures of a code on held-out patches: how sparse, slow and independent its outputs are."""

import math
from typing import Any

import numpy as np

from neurosim.analysis.densities import gain_controlled, gaussian_log_density, log_density
from neurosim.experiments.coding.study import Group, Study
from neurosim.learning.coding.fitting import fitted
from neurosim.model.arrays import FloatArray, IntArray

MOST_PATCHES = 6000  # whose sparse codes are inferred


def kurtosis(study: Study) -> dict[str, Any]:
    learner, patches = study.cells.learner, study.held_out()
    if study.recipe.learner.name == "sparse":
        outputs = learner.transform(patches[:: -(-len(patches) // MOST_PATCHES)])
    else:
        outputs = learner.outputs(patches) if study.cells.is_linear else learner.transform(patches)
    squares = np.square(outputs - outputs.mean(0), dtype=float)
    return {"kurtosis": np.square(squares).mean(0) / np.where(squares.any(0), squares.mean(0), np.nan) ** 2 - 3}


def _signals(study: Study, step: int) -> FloatArray:
    """A subspace's is its energy."""
    outputs = study.cells.learner.transform(study.held_out(step)).astype(float)
    return outputs**2 if hasattr(study.cells.learner, "subspace_size") else outputs


def slowness(study: Study) -> dict[str, Any]:
    before, after = _signals(study, 0), _signals(study, 1)
    return {"slowness_cost": 2 * (after - before).var(0) / (before.var(0) + after.var(0))}


def sparseness(study: Study) -> dict[str, Any]:
    energies = _signals(study, 0)
    return {"sparseness_cost": np.sqrt(energies).mean(0) / np.sqrt(energies.mean(0))}


def _by_scene(scene: IntArray, values: FloatArray) -> FloatArray:
    """The mean for each scene or, if those are few, for each tenth of the patches."""
    groups = (
        np.unique(scene, return_inverse=True)[1] if len(set(scene)) >= 5 else np.arange(len(scene)) * 10 // len(scene)
    )
    return np.bincount(groups, values) / np.bincount(groups)


def cost(study: Study) -> dict[str, Any]:
    """The share of its cost that learning has saved."""
    learnt, some = study.patches[0].values, slice(None, None, -(-len(study.patches[1].scene) // MOST_PATCHES))
    untrained = fitted("sparse", study.cells.learner.get_params() | {"max_iter": 0}, learnt, study.seed, study.jobs)
    before, after = (
        _by_scene(study.patches[1].scene[some], one.costs(study.held_out()[some]))
        for one in (untrained, study.cells.learner)
    )
    return {"cost_saved": 1 - after / np.where(before > 0, before, np.nan)}


def bits(study: Study) -> dict[str, Any]:
    """Every density is of the same whitened patches, so that the Gaussian's is the same in every condition."""
    learner, size, scene = study.cells.learner, study.cells.subspace_size, study.patches[1].scene
    learnt, tested = learner.outputs(study.patches[0].values[:, 0]), learner.outputs(study.held_out())
    *controlled, jacobian = gain_controlled(learnt, tested)
    densities = {
        "bits_saved": log_density(learnt, tested, size),
        "spherical_bits_saved": log_density(learnt, tested, learnt.shape[1]),
        "controlled_bits_saved": log_density(controlled[0], controlled[1], size) + jacobian,
    }
    gaussian, unit = gaussian_log_density(tested), math.log(2) * learnt.shape[1]
    saved = {name: _by_scene(scene, one - gaussian) / unit for name, one in densities.items()}
    return saved | {"spherical_lead": saved["spherical_bits_saved"] - saved["bits_saved"]}


SUBSPACES = ("isa", "slow-subspaces")
GROUPS = [
    Group(kurtosis, {"kurtosis": "mean"}),
    Group(slowness, {"slowness_cost": "mean"}, "one eye", lambda one: one.scenes.channels != "stereo"),
    Group(sparseness, {"sparseness_cost": "mean"}, "subspaces", lambda one: one.learner.name in SUBSPACES),
    Group(cost, {"cost_saved": "scenes"}, "sparse coding", lambda one: one.learner.name == "sparse"),
    Group(
        bits,
        dict.fromkeys(("bits_saved", "spherical_bits_saved", "spherical_lead", "controlled_bits_saved"), "scenes"),
        "a rotation of white outputs",
        lambda one: one.learner.name in ("pca", "random", "ica", *SUBSPACES),
    ),
]
