"""Reading a label out of a population."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.analysis.detection import equilibrium, roc
from neurosim.analysis.tuning import correlation
from neurosim.model.arrays import BoolArray, FloatArray, IntArray

FOLDS = 10
ROUNDS = 10
PENALTIES = np.logspace(-3, 2, 11)  # for each unit


def held_out_accuracy(
    rates: FloatArray,
    labels: NDArray[Any],
    trained: int | None,
    rng: np.random.Generator,
    groups: IntArray | None = None,
) -> FloatArray:
    """Classify each stimulus with a read-out that saw other stimuli only. Return (stimulus, condition): 1 if right.

    `rates` is (unit, stimulus, condition). Linear one-against-all classifiers learn in the condition `trained`, or if
    that is None in the condition that they are tested in. Scaling and the ridge penalty come from the training folds.
    Stimuli with equal `groups` share a fold.
    """
    from sklearn.linear_model import RidgeClassifierCV
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    shown, right = np.isfinite(rates.sum((0, 1))), np.full(rates.shape[1:], np.nan)
    groups = np.arange(len(labels)) if groups is None else groups
    fold_count = min(FOLDS, *(len(np.unique(groups[labels == label])) for label in np.unique(labels)))
    is_grouped = len(np.unique(groups)) < len(groups)
    splitter_class = StratifiedGroupKFold if is_grouped else StratifiedKFold
    splitter = splitter_class(fold_count, shuffle=True, random_state=int(rng.integers(2**31)))
    for train, test in splitter.split(labels, labels, groups if is_grouped else None):
        for source in np.flatnonzero(shown) if trained is None else [trained] * int(shown[trained]):
            seen = rates[:, train, source].T
            mean, spread = seen.mean(0), seen.std(0)
            # Without a floor, a unit that hardly varies in training would swamp the others in another condition.
            spread = np.maximum(spread, 0.1 * spread.mean() + 1e-30)
            classifier = RidgeClassifierCV(PENALTIES * len(rates)).fit((seen - mean) / spread, labels[train])
            for condition in [source] if trained is None else np.flatnonzero(shown):
                right[test, condition] = (
                    classifier.predict((rates[:, test, condition].T - mean) / spread) == labels[test]
                )
    return right


def trial_accuracy(rates: FloatArray, shuffle: bool, rng: np.random.Generator) -> FloatArray:
    """Name the stimulus of one trial by the mean pattern of the others that it correlates with most.

    `rates` is (unit, stimulus, condition, trial), with NaN for missing trials. Units need not have been recorded
    together: each round pairs their trials anew. With `shuffle`, it also deals each unit's trials out among stimuli.
    Return (stimulus, condition, 2): the share right after training in that same condition, and in each other one.
    """
    (units, stimuli, conditions, _), trials = rates.shape, int(np.isfinite(rates).sum(3).min())
    right = np.zeros((stimuli, conditions, conditions))  # tested, trained
    for _ in range(ROUNDS):
        drawn = np.take_along_axis(rates, np.argsort(rng.random(rates.shape) + 0 * rates)[..., :trials], 3)
        drawn = drawn.transpose(2, 0, 1, 3)
        if shuffle:
            drawn = rng.permuted(drawn.reshape(conditions, units, -1), axis=2).reshape(drawn.shape)
        for trial, trained in np.ndindex(trials, conditions):
            seen = np.delete(drawn[trained], trial, 2)
            mean, spread = seen.mean((1, 2)), np.where((spread := seen.std((1, 2))) > 0, spread, np.inf)
            tested, learnt = ((one.T - mean) / spread for one in (drawn[..., trial].swapaxes(0, 1), seen.mean(2)))
            right[..., trained] += correlation(tested[:, :, None], learnt).argmax(2) == np.arange(stimuli)[:, None]
    same = np.einsum("scc->sc", right)
    return np.stack([same, (right.sum(2) - same) / (conditions - 1)], axis=2) / (ROUNDS * trials)


def equilibrium_error(seen: FloatArray, seen_labels: BoolArray, new: FloatArray, new_labels: BoolArray) -> float:
    """The error on `new` rows where misses equal false alarms, of a ridge read-out that learnt from the `seen` ones.

    The penalty is chosen by holding out runs of rows, since neighbours may show the same person.
    """
    from sklearn.linear_model import RidgeClassifierCV

    mean, spread = seen.mean(0, dtype=float), seen.std(0, dtype=float) + 1e-12
    classifier = RidgeClassifierCV(PENALTIES * seen.shape[1], cv=3, scoring="roc_auc")
    classifier.fit((seen - mean) / spread, seen_labels)
    return 1 - equilibrium(*roc(new_labels, classifier.decision_function((new - mean) / spread)))
