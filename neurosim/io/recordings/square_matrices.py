"""A matrix over pairs of stimuli, as a file gives it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.model.arrays import FloatArray, IntArray

_SUBJECT_LABEL = re.compile(
    r"(subject|subj|sub|session|participant|monkey)[\W_]*[^\W_]+|(?<![a-z])[sp]\d+", re.IGNORECASE
)


@dataclass(frozen=True)
class MatchedMatrix:
    """`values` is square, and has a row for each of `stimulus_indices`. `name` is how --columns refers to it."""

    source_name: str
    name: str
    values: FloatArray
    stimulus_indices: IntArray
    method: str


def differ_only_by_subject(names: Sequence[str]) -> bool:
    """Return whether `names` are equal but for a subject or session, as `rdm_s1` and `rdm_s2` are."""
    return len({_SUBJECT_LABEL.sub("", name) for name in names}) == 1


def count_condensed_items(pair_count: int) -> int | None:
    """Return n if `pair_count` is n (n - 1) / 2."""
    root = math.isqrt(8 * pair_count + 1)
    return (root + 1) // 2 if root**2 == 8 * pair_count + 1 else None


def convert_to_square(values: FloatArray, source_name: str) -> FloatArray:
    """Accept a square matrix, or a condensed vector in the order of SciPy and MATLAB."""
    from scipy.spatial.distance import squareform

    values = np.asarray(values, float).squeeze()
    if values.ndim == 1 and count_condensed_items(len(values)):
        values = squareform(values)
    if values.ndim != 2 or values.shape[0] != values.shape[1] or np.isinf(values).any():
        raise NeurosimError(
            f"{source_name}: has the shape {values.shape}, and is not a square or condensed matrix of finite numbers. "
            "Give one matrix, or a stack of them."
        )
    return values
