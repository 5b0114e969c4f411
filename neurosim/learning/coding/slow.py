"""Slow feature analysis (Wiskott & Sejnowski 2002). Rows of `X` follow each other in time, or it has three axes."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from neurosim.io.resources import require_memory
from neurosim.learning.coding.linear import (
    Dimensions,
    Learner,
    UnfitData,
    in_blocks,
    principal_axes,
    require_patches,
    second_moments,
)
from neurosim.model.arrays import FloatArray, IntArray


def successors(X: ArrayLike, count: int, starts: ArrayLike | None) -> IntArray:
    """The rows that follow another of their sequence. `starts` is true for each row that begins one."""
    length = np.shape(X)[1] if getattr(X, "ndim", 2) == 3 else count
    begins = np.arange(count) % length == 0 if starts is None else np.asarray(starts)
    if begins.shape != (count,) or begins.dtype != bool:
        raise UnfitData(f"starts must be true or false for each of the {count:,} rows.")
    return np.flatnonzero(~begins[1:]) + 1


def _slowest(changes: FloatArray, count: int | None) -> tuple[FloatArray, FloatArray]:
    """Of white signals whose steps have these second moments: the mean squared steps, and the directions as rows."""
    if count is not None and not 0 < count <= len(changes):
        raise UnfitData(f"n_units is {count}, and the signals span {len(changes)} dimensions. Use at most that many.")
    deltas, directions = np.linalg.eigh(changes)
    return deltas[:count], directions.T[:count]


class SFA(Learner):
    """The `n_units` slowest linear functions. `deltas_` are their mean squared steps, which are 2 for white noise."""

    in_time: ClassVar[bool] = True

    def __init__(self, n_units: int | None = None, n_components: Dimensions = None) -> None:
        self.n_units, self.n_components = n_units, n_components

    def fit(self, X: ArrayLike, y: object = None, starts: ArrayLike | None = None) -> Self:
        white = self._whiten(self._accept(X), self.n_components)
        require_patches(len(later := successors(X, len(white), starts)) + 1, white.shape[1], "steps in time")
        changes = second_moments(white[rows] - white[rows - 1] for rows in in_blocks(later))
        self.deltas_, directions = _slowest(changes, self.n_units)
        self._rotate(directions)
        return self


class QuadraticSFA(SFA):
    """The slowest quadratic functions of the principal components, z, which `filters_` give.

    Unit k is z @ `forms_[k]` @ z + `slopes_[k]` @ z + `offsets_[k]`, with the sign that gives it a longer upper tail.
    """

    stored: ClassVar[tuple[str, ...]] = (*Learner.stored, "forms_", "slopes_", "offsets_")

    def fit(self, X: ArrayLike, y: object = None, starts: ArrayLike | None = None) -> Self:
        white = self._whiten(self._accept(X), self.n_components)
        size, later = white.shape[1], successors(X, len(white), starts)
        first, second = np.triu_indices(size)
        require_patches(len(later) + 1, terms := size + len(first), "steps in time")
        require_memory(64 * terms**2, f"A quadratic expansion of {size} dimensions", "Lower n_components.")
        means = np.append(np.zeros(size), first == second)  # since the signals are white

        def expanded(z: FloatArray) -> FloatArray:
            return np.hstack([z, *(z[:, [one]] * z[:, one:].astype(float) for one in range(size))]) - means

        variances, axes = principal_axes(second_moments(map(expanded, in_blocks(white))))
        sphering = axes / np.sqrt(variances[:, None])
        changes = second_moments(expanded(white[rows]) - expanded(white[rows - 1]) for rows in in_blocks(later))
        self.deltas_, directions = _slowest(sphering @ changes @ sphering.T, self.n_units)
        weights = directions @ sphering
        skews = sum(((expanded(block) @ weights.T) ** 3).sum(0) for block in in_blocks(white[:20_000]))
        weights *= np.where(np.asarray(skews) < 0, -1, 1)[:, None]
        forms = np.zeros((len(weights), size, size))
        forms[:, first, second] = weights[:, size:] / 2
        self.forms_, self.slopes_, self.offsets_ = forms + forms.swapaxes(1, 2), weights[:, :size], -weights @ means
        return self

    def transform(self, X: ArrayLike) -> FloatArray:
        z = self.outputs(X)
        squares = np.stack([((z @ form) * z).sum(1) for form in self.forms_.astype(z.dtype)], 1)
        return (squares + z @ self.slopes_.T + self.offsets_).astype(z.dtype)
