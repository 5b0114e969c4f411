"""Efficient and slow codes: patches of scenes, learners that are scikit-learn estimators, and measures of fields."""

from typing import Any

from neurosim.analysis.gabors import Gabors, fit_gabors
from neurosim.api.arguments import checked_seed
from neurosim.errors import NeurosimError, suggest
from neurosim.io.pictures import Images
from neurosim.learning.coding.cells import Cells
from neurosim.learning.coding.linear import PCA, ZCA, FastICA, Infomax, RandomRotation
from neurosim.learning.coding.patches import Sampling, idle_keys, sample
from neurosim.learning.coding.scenes import Viewing, open_scenes
from neurosim.learning.coding.slow import SFA, QuadraticSFA
from neurosim.learning.coding.sparse import SparseCoding
from neurosim.learning.coding.subspaces import ISA, SlowSubspaces
from neurosim.model.arrays import FloatArray

__all__ = [
    "ISA", "PCA", "SFA", "ZCA", "Cells", "FastICA", "Gabors", "Infomax", "QuadraticSFA", "RandomRotation",
    "SlowSubspaces", "SparseCoding", "fit_gabors", "sample_patches",
]  # fmt: skip


def sample_patches(
    images: Images | None = None, *, steps: int = 1, seed: int = 0, jobs: int | None = None, **keys: Any
) -> FloatArray:
    """Return (patch, feature), or with `steps` above 1 (sequence, step, feature), for the learners of slowness.

    `keys` are those of a protocol's `scenes` and `patches`. Features run by frame, channel or eye, row and column.
    Without `images`, the scenes are the shipped photographs.
    """
    known = [*Viewing.model_fields, *Sampling.model_fields]
    for key in set(keys) - set(known):
        raise NeurosimError(f"sample_patches: {key} is not a known key. {suggest(key, known)}")
    if not (isinstance(steps, int) and 1 <= steps <= 1000):
        raise NeurosimError(f"sample_patches: steps is {steps}. Use a whole number from 1 to 1000.")
    viewing = Viewing.parse({key: keys[key] for key in keys if key in Viewing.model_fields}, "sample_patches")
    sampling = Sampling.parse({key: keys[key] for key in keys if key in Sampling.model_fields}, "sample_patches")
    for key in {key.partition(".")[2] for key in idle_keys(viewing, sampling, steps)} & set(keys):
        raise NeurosimError(f"sample_patches: {key} does nothing with these channels, frames and steps. Leave it out.")
    scenes = open_scenes(images, viewing, sampling.frames + steps - 1, checked_seed(seed))
    values = sample(scenes, sampling, seed, steps, jobs=jobs)[0].values
    return values if steps > 1 else values[:, 0]
