"""Read-outs from features to classes. Each is a few plain arrays, all of which come from its training pictures."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from neurosim.model.arrays import FloatArray, IntArray, Table

Kind = Literal["svm", "one-against-all", "ridge", "s4", "boost", "nearest"]

COST = 100.0  # of an SVM's margin, where a picture's features have a mean squared length of 1
ROUNDS = 100
NEIGHBOURS = 5
PENALTIES = np.logspace(-3, 3, 13)  # of the ridge, at the same length
S4_SHARE = 0.25  # of the training pictures; Serre, Oliva & Poggio (2007)
S4_WIDTHS = (0.5, 2.0, 8.0, 32.0)  # 2 sigma^2, over the mean squared distance between pictures
S4_PENALTIES = np.logspace(-8, 1, 19)
_VOTES_AT_ONCE = 2**22


@dataclass(frozen=True)
class Readout:
    kind: Kind
    arrays: Table

    def scores(self, features: FloatArray, lost: IntArray | None = None) -> FloatArray:
        """(picture, class), highest for the class that is chosen. `lost` features stay at their means."""
        z = _scaled(features, self.arrays)
        if lost is not None:
            z[:, lost] = 0
        scores = _METHODS[self.kind][1](z, self.arrays)
        return np.column_stack([scores, -scores]) if scores.shape[1] == 1 else scores


def fit_readout(kind: Kind, features: FloatArray, labels: IntArray, rng: np.random.Generator) -> Readout:
    """`labels` run from 0, and none is missing. Every class counts alike, however many pictures it has."""
    arrays = _scaling(features)
    arrays |= _METHODS[kind][0](_scaled(features, arrays), labels, rng)
    return Readout(kind, arrays)


def _scaling(features: FloatArray) -> Table:
    """Without a floor, a feature that hardly varies in training would swamp the others on a new picture."""
    mean, spread = features.mean(0, dtype=float), features.std(0, dtype=float)
    spread = np.maximum(spread, 0.1 * spread.mean() or np.inf) * np.sqrt(len(mean))
    return {"mean": mean.astype(np.float32), "spread": spread.astype(np.float32)}


def _scaled(features: FloatArray, arrays: Table) -> FloatArray:
    z = np.subtract(features, arrays["mean"], dtype=np.float32)
    z /= arrays["spread"]
    return z


def _targets(labels: IntArray) -> FloatArray:
    """(picture, problem): 1 for each class against -1 for all the others. Two classes are one problem."""
    return np.where(labels[:, None] == np.arange(labels.max() + 1 if labels.max() > 1 else 1), 1.0, -1.0)


def _balanced(labels: IntArray) -> FloatArray:
    counts = np.bincount(labels)
    return (counts.mean() / counts)[labels]


def _svc(gram: FloatArray, labels: IntArray, weights: FloatArray) -> Any:
    from sklearn import config_context
    from sklearn.svm import SVC

    with config_context(assume_finite=True, skip_parameter_validation=True):
        return SVC(C=COST, kernel="precomputed").fit(gram, labels, weights)


def _fit_against_all(z: FloatArray, labels: IntArray, rng: np.random.Generator) -> Table:
    gram, targets = (z @ z.T).astype(float), _targets(labels)
    duals, offsets = np.zeros(targets.shape, np.float32), np.zeros(targets.shape[1])
    for number, target in enumerate(targets.T):
        svc = _svc(gram, target.astype(int), _balanced(labels))
        duals[svc.support_, number], offsets[number] = svc.dual_coef_[0], svc.intercept_[0]
    return {"weights": z.T @ duals, "offsets": offsets}


def _fit_ridge(z: FloatArray, labels: IntArray, rng: np.random.Generator) -> Table:
    """Leaving one picture out chooses the penalty. Features that outnumber the pictures are fitted in their span."""
    from sklearn.linear_model import RidgeCV

    if wide := z.shape[1] > len(z):
        values, axes = np.linalg.eigh((z @ z.T).astype(float))
        lengths = np.sqrt(np.where(values > 1e-6 * values[-1], values, 0))
    fit = RidgeCV(PENALTIES).fit(axes * lengths if wide else z.astype(float), _targets(labels), _balanced(labels))
    weights = np.atleast_2d(fit.coef_).T
    if wide:
        weights = z.T @ (axes / np.where(lengths, lengths, np.inf) @ weights).astype(np.float32)
    return {"weights": weights.astype(np.float32), "offsets": np.atleast_1d(fit.intercept_)}


def _linear(z: FloatArray, arrays: Table) -> FloatArray:
    return z @ arrays["weights"] + arrays["offsets"]


def _fit_pairs(z: FloatArray, labels: IntArray, rng: np.random.Generator) -> Table:
    """The weights of all pairs would far outnumber the support vectors, so those are kept."""
    if labels.max() == 1:
        return _fit_against_all(z, labels, rng)
    svc = _svc((z @ z.T).astype(float), labels, _balanced(labels))
    duals = svc.dual_coef_.astype(np.float32)
    return {"stored": z[svc.support_], "labels": labels[svc.support_], "duals": duals, "offsets": svc.intercept_}


def _votes(z: FloatArray, arrays: Table) -> FloatArray:
    """The contests that each class wins. The sum of its margins, squeezed under a half, breaks ties."""
    if "weights" in arrays:
        return _linear(z, arrays)
    duals, count = arrays["duals"], len(arrays["duals"]) + 1
    ends, others = np.cumsum([0, *np.bincount(arrays["labels"], minlength=count)]), ~np.eye(count, dtype=bool)
    sides, offsets, scores = np.where(np.tri(count), -1, 1).astype(np.float32), np.zeros((count, count), np.float32), []
    offsets[np.triu_indices(count, 1)] = arrays["offsets"]
    for products in np.array_split(z @ arrays["stored"].T, -(-len(z) * count**2 // _VOTES_AT_ONCE)):
        halves = np.tile(offsets, (len(products), 1, 1))
        for own, some in enumerate(map(slice, ends[:-1], ends[1:], strict=True)):
            halves[:, own, others[own]] += products[:, some] @ duals[:, some].T
        margins = (halves + halves.swapaxes(1, 2)) * sides
        sums = margins.sum(2, dtype=float)
        scores.append((margins > 0).sum(2) + sums / (3 * (np.abs(sums) + 1)))
    return np.concatenate(scores)


def _squared_distances(z: FloatArray, stored: FloatArray) -> FloatArray:
    return np.square(z).sum(1, dtype=float)[:, None] + np.square(stored).sum(1, dtype=float) - 2 * (z @ stored.T)


def _fit_s4(z: FloatArray, labels: IntArray, rng: np.random.Generator) -> Table:
    """Gaussian units store some pictures of each class. Leaving one picture out chooses their width and the ridge."""
    from sklearn.linear_model import RidgeCV

    members = (rng.permutation(np.flatnonzero(labels == one)) for one in range(labels.max() + 1))
    stored = z[np.concatenate([some[: int(np.ceil(S4_SHARE * len(some)))] for some in members])]
    distances, targets = _squared_distances(z, stored), _targets(labels)
    fits = {
        width: RidgeCV(S4_PENALTIES).fit(np.exp(-distances / width), targets, _balanced(labels))
        for width in np.multiply(S4_WIDTHS, distances.mean() or 1)
    }
    width = max(fits, key=lambda one: fits[one].best_score_)
    weights, offsets = np.atleast_2d(fits[width].coef_).T, np.atleast_1d(fits[width].intercept_)
    return {"stored": stored, "width": np.array([width]), "weights": weights, "offsets": offsets}


def _s4(z: FloatArray, arrays: Table) -> FloatArray:
    return _linear(np.exp(-_squared_distances(z, arrays["stored"]) / arrays["width"]), arrays)


def _fit_boost(z: FloatArray, labels: IntArray, rng: np.random.Generator) -> Table:
    from neurosim.analysis.boosting import gentle_boost

    return {"stumps": gentle_boost(z, _targets(labels), _balanced(labels), ROUNDS)}


def _boost(z: FloatArray, arrays: Table) -> FloatArray:
    from neurosim.analysis.boosting import boosted

    return boosted(z, arrays["stumps"])


def _fit_nearest(z: FloatArray, labels: IntArray, rng: np.random.Generator) -> Table:
    return {"stored": z, "labels": labels}


def _nearest(z: FloatArray, arrays: Table) -> FloatArray:
    """Each class's share of the nearest pictures, among which are all that tie with the last."""
    labels, distances = arrays["labels"], _squared_distances(z, arrays["stored"])
    last = min(NEIGHBOURS, int(np.bincount(labels).min())) - 1
    near = distances <= np.partition(distances, last, axis=1)[:, [last]] + 1e-6
    votes = near @ (_balanced(labels)[:, None] * (labels[:, None] == np.arange(labels.max() + 1)))
    return votes / votes.sum(1, keepdims=True)


_METHODS: dict[
    Kind,
    tuple[Callable[[FloatArray, IntArray, np.random.Generator], Table], Callable[[FloatArray, Table], FloatArray]],
] = {
    "svm": (_fit_pairs, _votes),
    "one-against-all": (_fit_against_all, _linear),
    "ridge": (_fit_ridge, _linear),
    "s4": (_fit_s4, _s4),
    "boost": (_fit_boost, _boost),
    "nearest": (_fit_nearest, _nearest),
}
