"""From scenes to fitted cells, for protocols and for a network's first layer alike."""

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.learning.coding.cells import IN_TIME, WIDENED, Cells, make_learner
from neurosim.learning.coding.patches import Sampling, sample
from neurosim.learning.coding.scenes import Viewing, scenes_of
from neurosim.model.arrays import FloatArray, Scalar
from neurosim.model.layers import LearntFilters
from neurosim.model.responder import Progress
from neurosim.model.seeds import named_rng
from neurosim.model.stimuli import Stimuli
from neurosim.model.weights import Prototypes

if TYPE_CHECKING:
    from neurosim.learning.coding.linear import Learner


def fitted(name: str, parameters: Mapping[str, Any], patches: FloatArray, seed: int, jobs: int | None) -> Learner:
    """Fit a learner to (patch, step, feature). The caller must tell the user if it did not converge."""
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    learner = make_learner(name, {**parameters, "random_state": int(named_rng(seed, "learner").integers(2**31))})
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), threadpool_limits(jobs):
        return learner.fit(patches if learner.in_time else patches[:, 0])


def as_weights(cells: Cells) -> tuple[Prototypes, ...]:
    filters = cells.grey_filters()
    return (Prototypes(filters.shape[1], filters.reshape(len(filters), -1).astype(np.float32)),)


def learn_filters(
    name: str, layer: LearntFilters, views: Stimuli, origin: str, seed: int, jobs: int | None, progress: Progress
) -> tuple[tuple[Prototypes, ...], dict[str, Scalar]]:
    """Return a first layer's weights, and what the summary should say. Slow rules see each view shifted."""
    side, sparse = min(layer.sizes_px), layer.rule == "sparse"
    scenes = scenes_of(views, origin, Viewing(whiten=sparse), seed)
    if layer.rule == "zca":
        raise NeurosimError("zca has a filter for each pixel. Take those of a protocol, with --from RESULT:zca.")
    learnt = side - 2 * WIDENED * sparse
    if not 2 <= learnt <= 64:
        low, high = (bound + side - learnt for bound in (3, 63))
        raise NeurosimError(
            f"sizes_px starts at {side}. The rule {layer.rule} learns filters of {low} to {high} pixels."
        )
    sampling = Sampling(side_px=learnt, count=layer.patches, normalise=layer.subspace_size > 1)
    patches = sample(scenes, sampling, seed, 1 + (layer.rule in IN_TIME), jobs=jobs, progress=progress)[0]
    parameters = {"n_components": layer.types, "n_units": layer.types}
    parameters |= layer.model_dump(include={"subspace_size", "max_iter"}, exclude_none=True)
    learner = fitted(layer.rule, parameters, patches.values, seed, jobs)
    summary: dict[str, Scalar] = {f"{name}_rule": layer.rule, f"{name}_patches": len(patches.values)}
    summary |= {} if learner.converged_ else {"warning": learner.complaint}
    return as_weights(Cells(learner, (learnt, learnt), sparse)), summary
