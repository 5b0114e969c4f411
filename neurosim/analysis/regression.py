"""Linear read-outs of many features. They work on Gram matrices, so their cost does not grow with the features."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from neurosim.model.arrays import BoolArray, FloatArray, IntArray

PENALTIES = np.logspace(-3, 3, 13)  # for each feature
COMPONENTS = 30
INNER_FOLDS = 4
_VALUES_AT_ONCE = 2**22
_FEW_NEURONS = 200  # for whom a whole eigendecomposition is the quicker way
_FREE = 1e6  # the weight of a constant feature, whose coefficient then escapes the penalty


class Matrix(Protocol):
    """(stimulus, feature), which may lie on disk."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, key: Any, /) -> Any: ...


@dataclass(frozen=True)
class Gram:
    """Of `count` standardised features: their products and their sums. Adding two joins their features."""

    products: FloatArray  # (stimulus, stimulus)
    sums: FloatArray  # (stimulus,)
    count: int

    def __add__(self, other: Gram) -> Gram:
        return Gram(self.products + other.products, self.sums + other.sums, self.count + other.count)

    def part(self, rows: IntArray, columns: IntArray) -> FloatArray:
        return self.products[rows].take(columns, 1) / max(self.count, 1)


def gram_of(features: Matrix, train: IntArray, rows: IntArray | slice = slice(None)) -> Gram:
    """Standardise on the stimuli `train` of `rows`. Features that do not vary there are left out.

    Elsewhere a feature is held within one range of its training values. One that was all but silent in training
    would otherwise swamp the rest.
    """
    count, total = len(np.arange(features.shape[0])[rows]), 0
    products, sums, step = np.zeros((count, count)), np.zeros(count), max(1024, _VALUES_AT_ONCE // features.shape[0])
    for start in range(0, features.shape[1], step):
        x = np.array(features[:, start : start + step][rows], np.float32)
        low, high = (seen := x[train]).min(0), seen.max(0)
        live = high - low > 1e-6 * np.maximum(-low, high) + 1e-30
        x -= low
        x /= np.where(live, high - low, np.float32(np.inf))
        np.clip(x, -1, 2, out=x)
        x -= x[train].mean(0)
        x /= np.sqrt(np.einsum("sf,sf->f", seen := x[train], seen) / np.float32(len(train))) + ~live
        products += x @ x.T
        sums += x.sum(1)
        total += int(live.sum())
    return Gram(products, sums, total)


def deal_folds(groups: IntArray, folds: int, rng: np.random.Generator) -> IntArray:
    """Return each stimulus's fold. Groups stay whole: largest first, each goes to the emptiest fold."""
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order, filled, of_group = rng.permutation(len(sizes)), np.zeros(folds, int), np.zeros(len(sizes), int)
    for group in order[np.argsort(-sizes[order], kind="stable")]:
        of_group[group] = fold = filled.argmin()
        filled[fold] += sizes[group]
    return of_group[members]


def by_pattern(present: BoolArray) -> list[tuple[BoolArray, IntArray]]:
    """Split the columns of (stimulus, neuron) into those that have the same stimuli: the most numerous first."""
    patterns, which, counts = np.unique(present.T, axis=0, return_inverse=True, return_counts=True)
    return [(patterns[one], np.flatnonzero(which.ravel() == one)) for one in np.argsort(-counts, kind="stable")]


def _centred(gram: FloatArray, cross: FloatArray) -> tuple[FloatArray, FloatArray]:
    """(train, train) and (test, train), as if the features had no mean in training."""
    means = gram.mean(0)
    gram, cross = gram - means, cross - means
    return gram - gram.mean(1, keepdims=True), cross - cross.mean(1, keepdims=True)


class Method(Protocol):
    """Responses, `y`, are (stimulus, neuron), without mean. All neurons share one of the `settings`."""

    @property
    def settings(self) -> FloatArray: ...

    def errors(self, gram: FloatArray, y: FloatArray, groups: IntArray) -> FloatArray:
        """For each setting, the squared error on groups that are left out, summed over neurons."""

    def predict(self, gram: FloatArray, cross: FloatArray, y: FloatArray, setting: int) -> FloatArray:
        """Fit each draw of (draw, stimulus, neuron). Return the same for the stimuli of `cross`."""


class Ridge:
    settings = PENALTIES

    def errors(self, gram: FloatArray, y: FloatArray, groups: IntArray) -> FloatArray:
        """Leaving a group out is exact, and needs no new fit: its residuals solve its own block of the inverse."""
        values, vectors = np.linalg.eigh(_centred(gram, gram[:0])[0] + _FREE)
        order, sizes = np.argsort(groups, kind="stable"), np.unique(groups, return_counts=True)[1]
        blocks = [order[np.repeat(sizes, sizes) == size].reshape(-1, size) for size in np.unique(sizes)]
        rows, turned, errors = [vectors[block] for block in blocks], vectors.T @ y, np.zeros(len(PENALTIES))
        for number, penalty in enumerate(PENALTIES):
            inverse = 1 / (np.maximum(values, 0) + penalty)
            dual = vectors @ (inverse[:, None] * turned)
            for block, own in zip(blocks, rows, strict=True):
                errors[number] += (np.linalg.solve(own * inverse @ own.swapaxes(1, 2), dual[block]) ** 2).sum()
        return errors / len(y)

    def predict(self, gram: FloatArray, cross: FloatArray, y: FloatArray, setting: int) -> FloatArray:
        gram, cross = _centred(gram, cross)
        gram[np.diag_indices_from(gram)] += PENALTIES[setting]
        if len(y) * y.shape[2] > len(cross):
            return np.linalg.solve(gram, cross.T).T @ y
        return (
            (cross @ np.linalg.solve(gram, np.hstack(list(y)))).reshape(len(cross), len(y), y.shape[2]).swapaxes(0, 1)
        )


class PartialLeastSquares:
    """The neurons share the components."""

    settings = np.arange(1.0, COMPONENTS + 1)

    def errors(self, gram: FloatArray, y: FloatArray, groups: IntArray) -> FloatArray:
        folds, errors = deal_folds(groups, INNER_FOLDS, np.random.default_rng(0)), np.zeros(COMPONENTS)
        for fold in np.unique(folds):
            train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            centred, cross = _centred(gram[np.ix_(train, train)], gram[np.ix_(test, train)])
            left = y[test] - y[train].mean(0)
            duals, loadings = _components(centred, y[train] - y[train].mean(0), COMPONENTS)
            for number, (scores, loading) in enumerate(zip(duals @ cross.T, loadings, strict=True)):
                left -= np.outer(scores, loading)
                errors[number] += (left**2).sum()
        return errors / len(y)

    def predict(self, gram: FloatArray, cross: FloatArray, y: FloatArray, setting: int) -> FloatArray:
        gram, cross = _centred(gram, cross)
        fits = (_components(gram, draw, setting + 1) for draw in y)
        return np.array([cross @ duals.T @ loadings for duals, loadings in fits])


def _components(gram: FloatArray, y: FloatArray, count: int) -> tuple[FloatArray, FloatArray]:
    """Return dual weights, (component, stimulus), and loadings, (component, neuron). Those past the rank are 0."""
    duals, scores, loadings = np.zeros((count, len(y))), np.zeros((count, len(y))), np.zeros((count, y.shape[1]))
    left, through = y.astype(float), gram @ y
    for number in range(count):
        mixture = _leading(left, through)
        dual, score = left @ mixture, through @ mixture
        overlap = scores @ score
        score -= overlap @ scores
        if (norm := np.linalg.norm(score)) <= 1e-5 * np.linalg.norm(dual) + 1e-12:
            break
        duals[number], scores[number] = (dual - overlap @ duals) / norm, score / norm
        loadings[number] = loading = scores[number] @ left
        left -= np.outer(scores[number], loading)
        through -= np.outer(gram @ scores[number], loading)
    return duals, loadings


def _leading(left: FloatArray, through: FloatArray) -> FloatArray:
    """The first eigenvector of left' through: the mixture of neurons that covaries most with the features."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    if (neurons := left.shape[1]) <= _FEW_NEURONS or not through.any():
        return np.linalg.eigh(left.T @ through)[1][:, -1]
    product = LinearOperator((neurons, neurons), lambda mixture: through @ mixture @ left, dtype=float)
    return eigsh(product, 1, which="LA", v0=np.ones(neurons), tol=1e-5)[1][:, 0]


METHODS: dict[str, Method] = {"ridge": Ridge(), "pls": PartialLeastSquares()}
