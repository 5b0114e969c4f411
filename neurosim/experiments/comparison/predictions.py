"""Held-out predictions. Scaling, the penalty and the best layer all come from the training folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from neurosim.analysis.agreement import align_fold_predictions
from neurosim.analysis.regression import METHODS, Gram, by_pattern, gram_of
from neurosim.experiments.comparison.candidates import BEST, Candidates, Features, Row
from neurosim.experiments.comparison.design import Design
from neurosim.model.arrays import FloatArray, IntArray

SHUFFLES = 20
SEARCHES = 8  # where neurons lack different stimuli, choosing a setting may cost this many times that of a full set


@dataclass(frozen=True)
class HeldOutPredictions:
    """Two arrays of (stimulus, neuron): `values` in the recorded units, and `aligned` across folds for scoring."""

    values: FloatArray
    aligned: FloatArray

    @staticmethod
    def allocate(shape: tuple[int, ...]) -> HeldOutPredictions:
        return HeldOutPredictions(np.full(shape, np.nan, np.float32), np.full(shape, np.nan, np.float32))

    def store_fold(
        self, predicted: FloatArray, responses: FloatArray, train: IntArray, test: IntArray, cells: tuple[IntArray, ...]
    ) -> None:
        """Store the rows `test` of one fit's predictions, (stimulus, neuron), at the index `cells`."""
        self.values[cells] = predicted[test]
        self.aligned[cells] = align_fold_predictions(predicted, train, responses[train])[test]


@dataclass(frozen=True)
class _Batch:
    """Neurons that saw the same stimuli, in one fold. `train` and `test` count within a site's stimuli."""

    neurons: IntArray
    train: IntArray
    test: IntArray
    groups: IntArray
    shuffles: IntArray  # (shuffle, stimulus): whose responses each stimulus is given
    means: FloatArray  # (stimulus, neuron)

    def targets(self, shuffled: bool = False) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return (draw, stimulus, neuron), standardised, and the mean and spread that undo that."""
        y = self.means[self.shuffles[:, self.train] if shuffled else self.train[None]]
        mean, spread = y.mean(1, keepdims=True), y.std(1, keepdims=True)
        return (y - mean) / np.where(spread > 0, spread, 1), mean, spread


class Predictions:
    """`shuffled` pairs aligned predictions with responses, each (shuffle, stimulus, neuron)."""

    def __init__(self, design: Design, candidates: Candidates) -> None:
        self.design, self.rows, self.contests = design, candidates.distinct, candidates.contests(BEST)
        self.method = METHODS[candidates.options.method]
        self.of_row = {row.name: HeldOutPredictions.allocate(design.means.shape) for row in self.rows}
        self.errors = {row.name: np.zeros(design.fold_count) for row in self.rows}
        self.shuffled = np.full((2, SHUFFLES, *design.means.shape), np.nan, np.float32)

    def add_site(self, features: Features, neurons: IntArray, step: Callable[[], None]) -> None:
        """Predict these neurons from every row. The shuffles take the layer and the setting that did best."""
        stimuli = np.flatnonzero(np.isfinite(self.design.means[:, neurons]).any(1))
        for fold in range(self.design.fold_count):
            train = np.flatnonzero(self.design.train_masks[fold, stimuli])
            batches = self._batches(stimuli, neurons, fold)
            grams: dict[str, Gram] = {}
            chosen = {}
            for row in self.rows:
                grams |= {name: gram_of(features[name], train, stimuli) for name in row.layers if name not in grams}
                gram = reduce(add, (grams[name] for name in row.layers))
                errors = self._errors(gram, batches, len(train))
                chosen[row.name] = errors.min(), int(errors.argmin())
                self.errors[row.name][fold] += errors.min()
                for batch in batches:
                    predicted = self._predict(gram, batch, chosen[row.name][1])[0]
                    cells = np.ix_(stimuli[batch.test], batch.neurons)
                    self.of_row[row.name].store_fold(predicted, batch.means, batch.train, batch.test, cells)
                step()
            best = min((row.name for row in self.contests[BEST]), key=chosen.__getitem__)
            for batch in batches:
                predicted = self._predict(grams[best], batch, chosen[best][1], shuffled=True)
                self.shuffled[:, :, stimuli[batch.test, None], batch.neurons] = (
                    align_fold_predictions(predicted, batch.train, batch.means[batch.shuffles[:, batch.train]])[
                        :, batch.test
                    ],
                    batch.means[batch.shuffles[:, batch.test]],
                )

    def _batches(self, stimuli: IntArray, neurons: IntArray, fold: int) -> list[_Batch]:
        design, batches = self.design, []
        means, held_out = design.means[np.ix_(stimuli, neurons)], design.folds[stimuli] == fold
        keys = design.draw_shuffle_keys(SHUFFLES)[:, stimuli]
        for present, these in by_pattern(np.isfinite(means)):
            shuffles, seen = np.zeros(keys.shape, int), np.flatnonzero(present)
            shuffles[:, seen] = seen[np.argsort(keys[:, seen])]
            train = np.flatnonzero(present & design.train_masks[fold, stimuli])
            test = np.flatnonzero(present & held_out)
            groups = design.groups[stimuli[train]]
            batches.append(_Batch(neurons[these], train, test, groups, shuffles, means[:, these]))
        return batches

    def _errors(self, gram: Gram, batches: Sequence[_Batch], training: int) -> FloatArray:
        errors, budget = np.zeros(len(self.method.settings)), SEARCHES * max(training, 300) ** 3
        for batch in batches:
            if (budget := budget - len(batch.train) ** 3) >= 0:
                errors += self.method.errors(gram.part(batch.train, batch.train), batch.targets()[0][0], batch.groups)
        return errors

    def _predict(self, gram: Gram, batch: _Batch, setting: int, shuffled: bool = False) -> FloatArray:
        """Return (draw, stimulus, neuron) for all stimuli of the site, including the training stimuli."""
        y, mean, standard_deviation = batch.targets(shuffled)
        cross_gram = gram.part(np.arange(len(batch.means)), batch.train)
        return mean + standard_deviation * self.method.predict(cross_gram[batch.train], cross_gram, y, setting)

    def best_of(self, rows: Sequence[Row]) -> tuple[HeldOutPredictions, list[str]]:
        """Take each fold from the row with the lowest error in its training folds. Also return those rows."""
        names = [rows[best].name for best in np.argmin([self.errors[row.name] for row in rows], axis=0)]
        predictions = HeldOutPredictions.allocate(self.design.means.shape)
        for fold, name in enumerate(names):
            test_mask = self.design.folds == fold
            predictions.values[test_mask] = self.of_row[name].values[test_mask]
            predictions.aligned[test_mask] = self.of_row[name].aligned[test_mask]
        return predictions, names
