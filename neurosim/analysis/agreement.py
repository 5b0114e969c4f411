"""How well predictions agree with responses, and responses with themselves.

Each function takes `weights`, (draw, stimulus): how often each stimulus counts in each draw of a bootstrap.
"""

import numpy as np

from neurosim.analysis.statistics import DRAWS
from neurosim.model.arrays import FloatArray, IntArray
from neurosim.model.recordings import mean_of_present

MIN_REPEATED = 10  # stimuli
FOLD_WEIGHT_EXPONENT = 1 / 3  # see `align_fold_predictions`


def resampled(groups: IntArray, rng: np.random.Generator) -> FloatArray:
    """Weights that draw whole groups. The first draw is the sample itself."""
    distinct, members = np.unique(groups, return_inverse=True)
    counts = rng.multinomial(len(distinct), np.full(len(distinct), 1 / len(distinct)), 1 + DRAWS)
    counts[0] = 1
    return counts[:, members].astype(float)


def interval(draws: FloatArray) -> tuple[float, float, float]:
    """The first draw, and the middle 95% of those that have a value."""
    low, high = np.nanpercentile(draws, [2.5, 97.5])
    return float(draws[0]), float(low), float(high)


def _mean(weights: FloatArray, values: FloatArray) -> FloatArray:
    counts = weights @ np.isfinite(values)
    return weights @ np.nan_to_num(values) / np.where(counts > 2, counts, np.nan)


def standardised(values: FloatArray) -> FloatArray:
    """Down each column. NaN stays, and a column that does not vary is 0."""
    values = values - mean_of_present(values, 0)
    spread = np.sqrt(mean_of_present(values**2, 0))
    return values / np.where(spread > 0, spread, 1)


def align_fold_predictions(predicted: FloatArray, train: IntArray, train_responses: FloatArray) -> FloatArray:
    """Remove the offset and gain of one fold's fit from its predictions for all stimuli, (..., stimulus, neuron).

    Both depend on `train_responses`, which are the test responses of the other folds. Pooled over folds, the offsets
    are anticorrelated with the responses, and the gains are lowest in the folds that are predicted best. So the
    predictions are standardized, and weighted by a power `a` of the training correlation. With d unrelated features,
    the pooled covariance is then proportional to chi-squared(d) - (d - 1 + a), whose median is 0 at a = 1/3.
    No test response is used, and an exact fit keeps r = 1.
    """
    fitted = _standardize_stimuli(predicted[..., train, :])
    train_correlation = (fitted * _standardize_stimuli(train_responses)).mean(axis=-2, keepdims=True)
    return _standardize_stimuli(predicted) * np.abs(train_correlation) ** FOLD_WEIGHT_EXPONENT


def _standardize_stimuli(values: FloatArray) -> FloatArray:
    """Return z-scores along the stimulus axis, or 0 where `values` differ only by rounding."""
    centered = values - values.mean(axis=-2, keepdims=True)
    standard_deviation = centered.std(axis=-2, keepdims=True)
    is_constant = standard_deviation <= 1e-12 * np.abs(values).max(axis=-2, keepdims=True)
    return centered / np.where(is_constant, np.inf, standard_deviation)


def correlations(predicted: FloatArray, observed: FloatArray, weights: FloatArray) -> FloatArray:
    """Pearson's r, (draw, neuron), of two (stimulus, neuron) arrays where both have values. It is 0 if one is flat."""
    x, y = standardised(predicted + 0 * observed), standardised(observed + 0 * predicted)
    mean_x, mean_y = _mean(weights, x), _mean(weights, y)
    spread = (_mean(weights, x * x) - mean_x**2) * (_mean(weights, y * y) - mean_y**2)
    return (_mean(weights, x * y) - mean_x * mean_y) / np.sqrt(np.where(spread > 1e-12, spread, np.inf))


def ceilings(responses: FloatArray, weights: FloatArray) -> FloatArray:
    """The r, (draw, neuron), that the true rates would reach with the means of (stimulus, repeat, neuron).

    It is the square root of the Spearman-Brown reliability, taken over all the ways to split the repeats in two.
    That is the share of the means' variance that their standard errors leave. NaN without repeats.
    """
    counts, means = np.isfinite(responses).sum(1), mean_of_present(responses, 1)
    noise = np.nansum((responses - means[:, None]) ** 2, 1) / np.where(counts > 1, counts - 1, np.nan)
    noise = np.where(counts == 1, mean_of_present(noise, 0), noise) / np.maximum(counts, 1)
    means, stimuli = means - mean_of_present(means, 0), np.maximum((counts > 0).sum(0), 2)
    variance = (_mean(weights, means**2) - _mean(weights, means) ** 2) * stimuli / (stimuli - 1)
    reliability = 1 - _mean(weights, noise) / np.where(variance > 0, variance, np.nan)
    return np.where((counts > 1).sum(0) >= MIN_REPEATED, np.sqrt(np.maximum(reliability, 0)), np.nan)


def medians(values: FloatArray, neurons: IntArray) -> FloatArray:
    """Of (draw, neuron), over the `neurons` of each draw that have a value."""
    drawn = np.ma.masked_invalid(np.take_along_axis(values, neurons, 1))
    return np.ma.filled(np.ma.median(drawn, axis=1), np.nan)
