"""How good a read-out's answers are. In a detection task, the target is class 0."""

import numpy as np

from neurosim.model.arrays import BoolArray, FloatArray, IntArray


def confusions(labels: IntArray, chosen: IntArray, classes: int) -> IntArray:
    """Counts: (true class, chosen class)."""
    return np.bincount(labels * classes + chosen, minlength=classes**2).reshape(classes, classes)


def class_accuracy(counts: IntArray) -> float:
    """The share right in each class that was tested, and then the mean over classes."""
    tested = counts.sum(1) > 0
    return float((counts.diagonal()[tested] / counts.sum(1)[tested]).mean())


def d_prime(counts: IntArray) -> float:
    """From two classes' `confusions`. A rate of 0 or 1 is moved by half a picture. One answer to all gives 0."""
    from scipy.special import ndtri

    hits, alarms = ndtri(np.clip(counts[:, 0], 0.5, counts.sum(1) - 0.5) / counts.sum(1))
    return float(hits - alarms) if counts.sum(0).all() else 0.0


def roc(present: BoolArray, evidence: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The false alarms and hits at each criterion. Ties are joined by a straight line."""
    levels = np.unique(-evidence, return_inverse=True)[1]
    counts = (np.bincount(levels[some], minlength=levels.max() + 1) for some in (~present, present))
    alarms, hits = (np.append(0, np.cumsum(one)) / one.sum() for one in counts)
    return alarms, hits


def roc_area(alarms: FloatArray, hits: FloatArray) -> float:
    return float(np.diff(alarms) @ (hits[1:] + hits[:-1]) / 2)


def equilibrium(alarms: FloatArray, hits: FloatArray) -> float:
    """The share right at the criterion where misses equal false alarms."""
    return float(np.interp(1, alarms + hits, hits))
