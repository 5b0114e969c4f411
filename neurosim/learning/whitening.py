"""What lets rectified units learn signed weights: decorrelated inputs, and a common spread of drives.

Both are the resting points of local processes, anti-Hebbian inhibition among afferents and synaptic scaling. They are
computed at once, from a sample of windows, and folded into the weights.
"""

from dataclasses import dataclass

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.learning.imprint import Activity, Pupil
from neurosim.model.arrays import FloatArray
from neurosim.model.responder import Progress
from neurosim.model.stimuli import Stimuli
from neurosim.model.weights import Prototypes

SPREAD = 0.1  # the standard deviation of every type's drive
VIEWS, WINDOWS = 400, 30_000
COMPONENTS = 512
MAX_AFFERENTS = 8192  # their covariance takes minutes to diagonalise past this
_AT_ONCE = 500


@dataclass(frozen=True)
class Whitener:
    """`axes` are (afferent, component), across the mean window. `gains` scale them, to a total variance of 1."""

    k: float
    axes: FloatArray
    variances: FloatArray
    gains: FloatArray

    @staticmethod
    def of(k: float, total: FloatArray, products: FloatArray, count: int, strength: float) -> Whitener:
        """From sums over normalised windows. Components weaker than the mean, which are mostly noise, gain least."""
        mean, moments = total / np.linalg.norm(total), products / count
        moments -= np.outer(moments @ mean, mean)
        moments -= np.outer(mean, mean @ moments)
        variances, axes = np.linalg.eigh(moments)
        kept = slice(-min(COMPONENTS, max(len(mean) - 1, 1)), None)
        variances, floor = np.maximum(variances[kept], 1e-12), max(variances.mean(), 1e-12)
        gains = (variances + floor) ** (-strength / 2)
        return Whitener(k, axes[:, kept].astype(np.float32), variances, gains / np.sqrt(gains**2 @ variances))

    def __call__(self, windows: FloatArray) -> FloatArray:
        return _normalised(windows, self.k) @ self.axes * self.gains.astype(np.float32)

    def folded(self, patterns: FloatArray) -> FloatArray:
        """The weights that apply these whitened patterns to plain windows. Half precision keeps files small."""
        along = patterns * self.gains
        along *= SPREAD / np.sqrt(np.maximum(along**2 @ self.variances, 1e-30))[:, None]
        return (along.astype(np.float32) @ self.axes.T).clip(-1e4, 1e4).astype(np.float16)

    def unfolded(self, weights: FloatArray) -> FloatArray:
        return _normalised(weights @ self.axes / self.gains, 1e-30)


def _normalised(rows: FloatArray, k: float) -> FloatArray:
    return rows / (k + np.linalg.norm(rows, axis=-1, keepdims=True))


def calibrate(
    pupil: Pupil, fresh: bool, views: Stimuli, origin: str, activity: Activity, progress: Progress
) -> list[Whitener]:
    """Return a whitener for each group. If `fresh`, each type takes one whitened window, or a random direction."""
    chosen = np.sort(pupil.rng.permutation(len(views))[:VIEWS])
    surveys = [_Survey(pupil, group) for group in pupil.groups]
    for done, (geometry, rates) in enumerate(activity(views.take(chosen)), 1):
        for survey in surveys:
            wanted = -(-max(WINDOWS, len(survey.group)) // len(chosen))
            for count in np.diff([*range(0, wanted, _AT_ONCE), wanted]):
                blank = np.empty((count, len(survey.total)), np.float32)
                survey.add(pupil.sample(Prototypes(survey.group.window, blank), geometry, rates))
        progress(f"Whitening {pupil.name}", done, len(chosen))
    whiteners = []
    for survey in surveys:
        if not survey.count:
            raise NeurosimError(
                f"{origin}: its images are too blank to teach {pupil.name}. Use images with more contrast, "
                "or lower learning.min_activity."
            )
        sums = survey.total, survey.products, survey.count
        whiteners.append(white := Whitener.of(pupil.layer.k, *sums, pupil.layer.plasticity.whitening))
        if fresh and pupil.layer.rule == "random":
            survey.group.values[:] = white.folded(white.unfolded(pupil.rng.normal(size=survey.group.values.shape)))
        elif fresh:
            survey.group.values[:] = white.folded(white(np.resize(survey.examples, survey.group.values.shape)))
    return whiteners


class _Survey:
    """Sums over the windows that are not blank, and a fair sample of them, with one for each type."""

    def __init__(self, pupil: Pupil, group: Prototypes) -> None:
        self._pupil, self.group, size = pupil, group, group.values.shape[1]
        self.total, self.products, self.count = np.zeros(size), np.zeros((size, size)), 0
        self.examples, self._lots = group.values[:0], np.empty(0)

    def add(self, windows: FloatArray) -> None:
        windows = windows[self._pupil.active(windows)]
        x = _normalised(windows, self._pupil.layer.k)
        self.total += x.sum(0)
        self.products += x.T @ x
        self.count += len(x)
        lots = np.append(self._lots, self._pupil.rng.random(len(x)))
        kept = np.argsort(lots)[: len(self.group)]
        self.examples, self._lots = np.concatenate([self.examples, windows])[kept], lots[kept]
