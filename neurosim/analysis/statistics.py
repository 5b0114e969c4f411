"""Statistics over units or seeds, their intervals, and the groups that are not independent."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from neurosim.analysis.tuning import correlation
from neurosim.model.arrays import BoolArray, FloatArray, IntArray, Scalar
from neurosim.model.result import Histogram

DRAWS = 1000
_VALUES_AT_ONCE = 2**22


def first_alike(keys: Iterable[Hashable]) -> IntArray:
    """For each key, the place of the first that equals it."""
    first: dict[Hashable, int] = {}
    return np.array([first.setdefault(key, number) for number, key in enumerate(keys)])


def joined_groups(links: Sequence[IntArray]) -> IntArray:
    """Number the groups that arise if each item is joined to the one that each of `links` gives for it."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size, ends = len(links[0]), np.concatenate(links)
    graph = coo_array((np.ones(len(ends)), (np.tile(np.arange(size), len(links)), ends)), (size, size))
    return connected_components(graph, directed=False)[1]


def rank_correlation(pairs: FloatArray, axis: int = -1) -> FloatArray:
    """Spearman's, between `pairs[0]` and `pairs[1]`. A few extreme units would decide Pearson's."""
    from scipy.stats import rankdata

    return correlation(*np.moveaxis(rankdata(pairs, axis=axis), axis, -1))


def cumulative_gaps(values: FloatArray, published: Histogram) -> FloatArray:
    """(value, bin): whether it lies below the bin's end, less the published share that does. The last has no end."""
    below = (values[:, None] < [*published.edges[1:-1], np.inf]) + 0 * values[:, None]
    return below - np.cumsum(published.counts) / sum(published.counts)


def distance(gaps: FloatArray, axis: int = -1) -> FloatArray:
    """Kolmogorov and Smirnov's. The mean of `gaps[i]` is that between two cumulative distributions at one value."""
    return np.abs(gaps.mean(axis)).max(0)


def bootstrap(
    statistic: Callable[..., FloatArray], samples: FloatArray, rng: np.random.Generator, draws: int = DRAWS
) -> tuple[float, float, float]:
    """Return a statistic and the ends of its 95% interval. It is taken along the last axis, which is resampled."""
    count, rounds = samples.shape[-1], min(draws, -(-draws * samples.size // _VALUES_AT_ONCE))
    drawn = [
        statistic(samples[..., rng.integers(count, size=(draws // rounds, count))], axis=-1) for _ in range(rounds)
    ]
    low, high = np.percentile(np.concatenate(drawn), [2.5, 97.5])
    return float(statistic(samples, axis=-1)), float(low), float(high)


def with_ends(key: str, interval: Iterable[Any]) -> dict[str, Scalar]:
    """A value and the ends of its interval, as a summary names them."""
    return {key + end: float(value) for end, value in zip(("", "_low", "_high"), interval, strict=True)}


def mean_interval(samples: FloatArray, overlap: float = 0) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The mean along the first axis, and the ends of Student's 95% interval. A few seeds are too few to bootstrap.

    Splits of one set share pictures, so a part of their variance, `overlap`, does not average out.
    """
    from scipy.special import stdtrit

    mean, count = samples.mean(0), len(samples)
    reach = stdtrit(count - 1, 0.975) * samples.std(0, ddof=1) * np.sqrt(1 / count + overlap)
    return mean, mean - reach, mean + reach


def select_complete_curves(curves: FloatArray) -> tuple[BoolArray, BoolArray]:
    """Return masks of the rows and columns of `curves`, (unit, point), that form its largest part without NaN.

    A mean over these rows has the same units at every point, so it does not jump where a unit has no value.
    """
    is_valid = np.isfinite(curves)
    patterns, row_counts = np.unique(is_valid, axis=0, return_counts=True)
    candidates = np.vstack([patterns, patterns[patterns.any(axis=1)].all(axis=0)])
    is_covered = candidates.astype(np.float32) @ (~patterns).T.astype(np.float32) == 0  # (candidate, pattern)
    point_counts = candidates.sum(axis=1)
    # A single point is no curve, so it counts as less than its area.
    columns = candidates[np.argmax((is_covered @ row_counts) * (point_counts - 0.99))]
    return is_valid[:, columns].all(axis=1), columns


def share_interval(successes: BoolArray) -> tuple[float, float, float]:
    """The share of successes, and the ends of Wilson's 95% interval."""
    from scipy.stats import binomtest

    low, high = binomtest(int(successes.sum()), len(successes)).proportion_ci(method="wilson")
    return float(successes.mean()), low, high


def ratio_interval(upper: FloatArray, lower: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The ratio of the means of paired samples, and the ends of its 95% interval by the delta method."""
    below = lower.mean() or np.nan
    return mean_interval(upper.mean() / below + (upper - upper.mean() / below * lower) / below)
