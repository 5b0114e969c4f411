"""Random choices that depend on a seed and a name alone."""

import numpy as np

from neurosim.model.arrays import IntArray


def named_rng(seed: int, name: str) -> np.random.Generator:
    """A random stream of its own for each name, so that what one draws does not depend on the others."""
    return np.random.default_rng([seed, *name.encode()])


def sample_units(candidates: IntArray | int, count: int, seed: int, layer: str) -> IntArray:
    """Draw up to `count` units, in order. A layer's sample does not depend on what else is recorded."""
    size = candidates if isinstance(candidates, int) else len(candidates)
    return np.sort(named_rng(seed, layer).choice(candidates, min(count, size), replace=False))
