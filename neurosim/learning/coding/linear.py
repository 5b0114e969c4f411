"""Whitening, and the learners that end there or rotate on from it. Rows of `X` are patches."""

import math
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import decomposition
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, check_is_fitted, check_random_state

from neurosim.errors import NeurosimError
from neurosim.io.resources import one_blas
from neurosim.model.arrays import FloatArray

PER_DIMENSION = 20  # with far fewer patches, each filter comes to pick out single ones
NULL = 1e-10  # of the largest variance: smaller ones are rounding
ROWS_AT_ONCE = 4096
FIXED_POINT_STEPS = 400

Dimensions = int | float | None
"""How many principal components to keep: a whole number, a float's share of the variance, or all that have any."""


class UnfitData(NeurosimError, ValueError):
    """scikit-learn expects a `ValueError`."""


def whole_number(value: Any, name: str) -> int:
    if not isinstance(value, int | np.integer) or value < 1:
        raise UnfitData(f"{name} is {value}. Give a whole number from 1 up.")
    return int(value)


def in_blocks(rows: Any) -> Iterator[Any]:
    return (rows[start : start + ROWS_AT_ONCE] for start in range(0, len(rows), ROWS_AT_ONCE))


def second_moments(blocks: Iterable[FloatArray]) -> FloatArray:
    total, count = np.zeros(()), 0
    for block in (np.asarray(one, float) for one in blocks):
        total, count = total + block.T @ block, count + len(block)
    return total / count


def principal_axes(covariance: FloatArray, wanted: Dimensions = None) -> tuple[FloatArray, FloatArray]:
    """The variances, from the largest down, and their axes as rows."""
    variances, axes = (one.T[::-1] for one in np.linalg.eigh(covariance))
    kept = rank = int((variances > NULL * variances[0]).sum())
    if isinstance(wanted, float) and 0 < wanted <= 1:
        kept = min(int(np.searchsorted(np.cumsum(variances[:rank]) / variances[:rank].sum(), wanted)) + 1, rank)
    elif wanted is not None:
        kept = whole_number(wanted, "n_components")
    if kept > rank:
        raise UnfitData(
            f"the patches are rank-deficient: they span {rank} dimensions, and {kept} were asked for. "
            f"Set n_components to at most {rank}, or give more varied scenes."
        )
    # The sign of an axis is arbitrary, and differs between libraries.
    axes = axes[:kept] * np.sign(np.take_along_axis(axes[:kept], np.abs(axes[:kept]).argmax(1)[:, None], 1))
    return variances[:kept], axes


def require_patches(count: int, dimensions: int, what: str = "patches") -> None:
    if count < (needed := dimensions * min(dimensions, PER_DIMENSION)):
        raise UnfitData(
            f"{count:,} {what} are too few for {dimensions:,} dimensions, which need {needed:,}. "
            "Use more patches or more scenes, or lower n_components."
        )


def random_rotation(size: int, random_state: Any) -> FloatArray:
    q, r = np.linalg.qr(check_random_state(random_state).standard_normal((size, size)))
    return q * np.sign(np.diag(r))


class Learner(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """After `fit`, `filters_` turn a patch less `mean_` into outputs, and `bases_` turn those back into the patch.

    Both are (unit, feature). `n_iter_` and `converged_` tell how the search ended.
    """

    stored: ClassVar[tuple[str, ...]] = ("mean_", "filters_", "bases_")  # all that `transform` reads
    in_time: ClassVar[bool] = False
    max_iter: int
    mean_: FloatArray
    filters_: FloatArray
    bases_: FloatArray

    def _rows(self, X: Any) -> Any:
        """Sequences, (sequence, step, feature), are joined."""
        return X.reshape(-1, X.shape[2]) if self.in_time and getattr(X, "ndim", 2) == 3 else X

    def _accept(self, X: ArrayLike) -> FloatArray:
        rows = check_array(self._rows(X), dtype=[np.float64, np.float32], ensure_min_samples=2)
        if not np.ptp(rows, axis=0).any():
            raise UnfitData("the patches are all alike, so there is nothing to learn. Give scenes with some contrast.")
        self.n_features_in_, self.mean_ = rows.shape[1], rows.mean(0, dtype=float)
        self.n_iter_, self.converged_ = 1, True
        return rows

    def _centred(self, X: ArrayLike) -> FloatArray:
        check_is_fitted(self)
        rows = check_array(self._rows(X), dtype=[np.float64, np.float32])
        if rows.shape[1] != len(self.mean_):
            name, given = type(self).__name__, rows.shape[1]
            raise UnfitData(f"X has {given} features, but {name} is expecting {len(self.mean_)} features as input.")
        return rows - self.mean_.astype(rows.dtype)

    def _whiten(self, rows: FloatArray, wanted: Dimensions, multiple: int = 1) -> FloatArray:
        """Start from principal components of unit variance, and return their outputs."""
        require_patches(len(rows), wanted if isinstance(wanted, int) else min(rows.shape[1], len(rows) - 1))
        variances, axes = principal_axes(second_moments(one - self.mean_ for one in in_blocks(rows)), wanted)
        if not (kept := len(axes) - len(axes) % multiple) or (kept < len(axes) and wanted == len(axes)):
            raise UnfitData(
                f"{len(axes)} dimensions do not make subspaces of {multiple}. Set n_components to a multiple."
            )
        spreads = np.sqrt(variances[:kept, None])
        self.filters_, self.bases_ = axes[:kept] / spreads, axes[:kept] * spreads
        return np.vstack([((one - self.mean_) @ self.filters_.T).astype(np.float32) for one in in_blocks(rows)])

    def _rotate(self, unmixing: FloatArray) -> None:
        self.filters_, self.bases_ = unmixing @ self.filters_, np.linalg.pinv(unmixing).T @ self.bases_

    def _finish(self, iterations: int, converged: bool) -> Self:
        self.n_iter_, self.converged_ = int(iterations), bool(converged)
        if not converged:
            warnings.warn(self.complaint, ConvergenceWarning, stacklevel=3)
        return self

    @property
    def complaint(self) -> str:
        return (
            f"{type(self).__name__} did not converge in {self.n_iter_:,} iterations, so its fields may be unfinished. "
            "Raise max_iter, or use more patches. Gaussian input has no solution."
        )

    def outputs(self, X: ArrayLike) -> FloatArray:
        """(patch, unit), of the linear filters."""
        rows = self._centred(X)
        return rows @ self.filters_.T.astype(rows.dtype)

    def transform(self, X: ArrayLike) -> FloatArray:
        return self.outputs(X)


class PCA(Learner):
    """Principal components, each with unit variance."""

    def __init__(self, n_components: Dimensions = None) -> None:
        self.n_components = n_components

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        self._whiten(self._accept(X), self.n_components)
        return self


class ZCA(PCA):
    """The whitening that stays nearest to the input, with one unit for each feature."""

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        super().fit(X)
        self._rotate(self.bases_.T / np.linalg.norm(self.bases_, axis=1))
        return self


class RandomRotation(Learner):
    """A control: white outputs in random directions."""

    def __init__(self, n_components: Dimensions = None, random_state: Any = None) -> None:
        self.n_components, self.random_state = n_components, random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        self._rotate(random_rotation(self._whiten(self._accept(X), self.n_components).shape[1], self.random_state))
        return self


class _Independent(Learner):
    def _keep(self, unmixing: FloatArray, white: FloatArray) -> None:
        """With unit variance and a longer positive tail, and the largest bases first."""
        unmixing = unmixing / np.linalg.norm(unmixing, axis=1, keepdims=True)
        outputs = white @ unmixing.T.astype(np.float32)
        self._rotate(unmixing * np.where((outputs * outputs * outputs).mean(0) < 0, -1, 1)[:, None])
        order = np.argsort(-np.linalg.norm(self.bases_, axis=1), kind="stable")
        self.filters_, self.bases_ = self.filters_[order], self.bases_[order]


def fast_ica(white: FloatArray, max_iter: int, tol: float, random_state: Any) -> Any:
    start = random_rotation(white.shape[1], random_state).astype(np.float32)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), one_blas():
        return decomposition.FastICA(whiten=False, max_iter=max_iter, tol=tol, w_init=start).fit(white)


def _picard(white: FloatArray, start: FloatArray, max_iter: int, tol: float | None, **options: Any) -> tuple[Any, ...]:
    """The unmixing matrix, the iterations, and whether the gradient fell below `tol`, or half its sampling error."""
    from picard import picard

    with warnings.catch_warnings(record=True, action="always") as caught, one_blas():
        _, unmixing, _, iterations = picard(
            np.ascontiguousarray(white.T), whiten=False, centering=False, max_iter=max_iter, check_fun=False,
            tol=tol or 0.5 / math.sqrt(len(white)), w_init=start, return_n_iter=True, **options,
        )  # fmt: skip
    return unmixing, iterations + 1, not any("converge" in str(one.message) for one in caught)


class FastICA(_Independent):
    """Independent components by scikit-learn's symmetric FastICA, with log cosh.

    Its steps can cycle without end. So after 400, Picard goes on to the same fixed points by descent.
    """

    def __init__(
        self, n_components: Dimensions = None, max_iter: int = 800, tol: float = 1e-5, random_state: Any = None
    ) -> None:
        self.n_components, self.max_iter, self.tol, self.random_state = n_components, max_iter, tol, random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        white = self._whiten(self._accept(X), self.n_components)
        found = fast_ica(white, min(self.max_iter, FIXED_POINT_STEPS), self.tol, self.random_state)
        unmixing, more, converged = found.components_.astype(float), 0, found.n_iter_ < found.max_iter
        if not converged and self.max_iter > found.n_iter_:
            unmixing, more, converged = _picard(white, unmixing, self.max_iter - found.n_iter_, None, ortho=True)
        self._keep(unmixing, white)
        return self._finish(found.n_iter_ + more, converged)


class Infomax(_Independent):
    """Bell & Sejnowski's objective, with logistic outputs, maximised by Picard. It finds only sparse sources.

    The search ends when no element of the relative gradient exceeds `tol`, by default half of its sampling error.
    """

    def __init__(
        self, n_components: Dimensions = None, max_iter: int = 500, tol: float | None = None, random_state: Any = None
    ) -> None:
        self.n_components, self.max_iter, self.tol, self.random_state = n_components, max_iter, tol, random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        from picard.densities import Tanh

        white = self._whiten(self._accept(X), self.n_components)
        start = 2 * fast_ica(white, 50, 1e-3, self.random_state).components_  # a logistic's deviation is near 2
        logistic = {"fun": Tanh({"alpha": 0.5}), "ortho": False, "extended": False}
        unmixing, iterations, converged = _picard(white, start, self.max_iter, self.tol, **logistic)
        self._keep(unmixing, white)
        return self._finish(iterations, converged)
