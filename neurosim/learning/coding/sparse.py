"""Sparse coding (Olshausen & Field 1996): each patch is a sum of a few bases."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_random_state

from neurosim.learning.coding.linear import (
    Learner,
    UnfitData,
    in_blocks,
    principal_axes,
    require_patches,
    second_moments,
    whole_number,
)
from neurosim.model.arrays import FloatArray

BATCH = 256
STEPS = {"l2": 15, "l1": 40}  # of inference while learning, by the kind of error
RATES = {"l1": (0.5, 100), "cauchy": (2.0, 500)}  # by penalty: the first step, and the batches until it has halved
CORNER = 0.25  # below this many deviations of the data, the L1 error is rounded off to a parabola
USUAL_ALPHA = {("cauchy", "l2"): 0.22, ("cauchy", "l1"): 0.88, ("l1", "l2"): 0.8, ("l1", "l1"): 1.6}


class Objective(NamedTuple):
    """The error of a patch's reconstruction, plus `alpha` times the penalty on its code."""

    penalty: str
    error: str
    alpha: float

    def cost(self, patches: FloatArray, bases: FloatArray, codes: FloatArray) -> FloatArray:
        """For each patch."""
        residuals = patches - codes @ bases
        pulls = self.pull(residuals)
        errors = pulls * (residuals - pulls * (CORNER if self.error == "l1" else 1) / 2)
        return errors.sum(1) + self.alpha * (np.abs(codes) if self.penalty == "l1" else np.log1p(codes**2)).sum(1)

    def pull(self, residuals: FloatArray) -> FloatArray:
        """The slope of the error."""
        return np.clip(residuals / CORNER, -1, 1) if self.error == "l1" else residuals

    def infer(self, patches: FloatArray, bases: FloatArray, steps: int) -> FloatArray:
        """The codes of least cost, by accelerated proximal gradient steps."""
        gram = bases @ bases.T
        steepest = _largest_eigenvalue(gram) / (CORNER if self.error == "l1" else 1)
        rate = 1 / (steepest + 2 * self.alpha * (self.penalty == "cauchy"))
        kept, drive = np.eye(len(gram), dtype=gram.dtype) - rate * gram, patches @ (rate * bases.T)
        codes = ahead = np.zeros_like(drive)
        for step in range(steps):
            if self.error == "l2":
                moved = ahead @ kept
                moved += drive
            else:
                moved = ahead + self.pull(patches - ahead @ bases) @ (rate * bases.T)
            if self.penalty == "l1":
                moved -= moved.clip(-rate * self.alpha, rate * self.alpha)
            else:
                moved -= 2 * rate * self.alpha * ahead / (1 + ahead * ahead)
            codes, ahead = moved, moved + step / (step + 3) * (moved - codes)
        return codes


def _largest_eigenvalue(gram: FloatArray) -> float:
    """With a margin, since the power method approaches it from below."""
    vectors = gram[:, :4]
    for _ in range(16):
        vectors = gram @ (vectors / np.linalg.norm(vectors, axis=0))
    return 1.1 * float(np.linalg.norm(vectors, axis=0).max())


class _Descent:
    """Moves each basis down the error's gradient, over the power of its code. Then its length is 1 again."""

    def __init__(self, objective: Objective, bases: FloatArray) -> None:
        self.bases, self._objective, self._steps = bases, objective, 0
        self._power: FloatArray = np.zeros((len(bases), 1), np.float32)

    def step(self, patches: FloatArray) -> None:
        objective, (rate, halved) = self._objective, RATES[self._objective.penalty]
        codes = objective.infer(patches, self.bases, STEPS[objective.error])
        power, self._steps = (codes * codes).mean(0)[:, None], self._steps + 1
        self._power += (power - self._power) / min(self._steps, 10)
        curvature = np.maximum(np.maximum(power, self._power), self._power.mean() + 1e-6)  # or rare bases would wander
        rate *= (2 * CORNER if objective.error == "l1" else 1) / (len(patches) * (1 + self._steps / halved))
        self.bases = _of_length_1(
            self.bases + rate / curvature * (codes.T @ objective.pull(patches - codes @ self.bases))
        )


class SparseCoding(Learner):
    """`n_units` bases, by default one a feature. `transform` infers codes, and `filters_` predict them linearly.

    The `penalty` is "l1", or Olshausen and Field's "cauchy", log(1 + a^2). The `error` is "l2" or "l1".
    `alpha` is for data of unit variance, to which `X` is scaled. Bases have length 1.
    The search ends when a pass over `X` turns the bases by less than `tol`, as the mean of 1 - cosine.
    """

    stored: ClassVar[tuple[str, ...]] = (*Learner.stored, "scale_")

    def __init__(
        self,
        n_units: int | None = None,
        penalty: str = "l1",
        error: str = "l2",
        alpha: float | None = None,
        max_iter: int = 100,
        tol: float = 0.01,
        random_state: Any = None,
    ) -> None:
        self.n_units, self.penalty, self.error, self.alpha = n_units, penalty, error, alpha
        self.max_iter, self.tol, self.random_state = max_iter, tol, random_state

    @property
    def objective(self) -> Objective:
        if (self.penalty, self.error) not in USUAL_ALPHA or not (self.alpha is None or self.alpha > 0):
            raise UnfitData('penalty must be "cauchy" or "l1", error "l2" or "l1", and alpha above 0.')
        return Objective(self.penalty, self.error, float(self.alpha or USUAL_ALPHA[self.penalty, self.error]))

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        rows, objective, rng = self._accept(X), self.objective, check_random_state(self.random_state)
        require_patches(len(rows), max(units := whole_number(self.n_units or rows.shape[1], "n_units"), rows.shape[1]))
        variances, axes = principal_axes(second_moments(one - self.mean_ for one in in_blocks(rows)))
        self.scale_ = np.sqrt(variances.sum() / rows.shape[1])
        patches = ((rows - self.mean_.astype(rows.dtype)) / float(self.scale_)).astype(np.float32, copy=False)
        bases = _of_length_1((rng.standard_normal((units, len(axes))) * np.sqrt(variances)) @ axes).astype(np.float32)
        descent, passes, turned = _Descent(objective, bases), 0, 1.0
        while passes < self.max_iter and turned > self.tol:
            for batch in np.array_split(rng.permutation(len(patches)), -(-len(patches) // BATCH)):
                descent.step(patches[batch])
            bases, passes, turned = descent.bases, passes + 1, float(1 - (descent.bases * bases).sum(1).mean())
        some = patches[rng.permutation(len(patches))[: 40 * rows.shape[1]]]
        along = some @ axes.T
        weights = np.linalg.lstsq(along.T @ along, along.T @ objective.infer(some, bases, 100), rcond=None)[0]
        self.bases_, self.filters_ = bases.astype(float), weights.T @ axes
        return self._finish(passes, turned <= self.tol or not self.max_iter)

    def transform(self, X: ArrayLike) -> FloatArray:
        rows, scale = self._centred(X), float(self.scale_)
        bases = self.bases_.astype(rows.dtype)
        return np.vstack([self.objective.infer(block / scale, bases, 300) * scale for block in in_blocks(rows)])

    def costs(self, X: ArrayLike) -> FloatArray:
        """Of each patch's best code."""
        return self.objective.cost(self._centred(X) / self.scale_, self.bases_, self.transform(X) / self.scale_)


def _of_length_1(rows: FloatArray) -> FloatArray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
