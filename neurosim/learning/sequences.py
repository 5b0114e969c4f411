"""The user's pictures as a network is shown them: which are good, and which follow each other."""

import re
from collections.abc import Iterable, Sequence, Sized

import numpy as np

from neurosim.errors import BadImage, NeurosimError
from neurosim.io.images.decoder import compute_median_interval
from neurosim.io.pictures import Images, Picture, Pictures, as_stimuli, drop_bad_pictures, file_of, open_pictures
from neurosim.model.arrays import BoolArray, FloatArray, IntArray
from neurosim.model.motion import with_history
from neurosim.model.network import Network
from neurosim.model.responder import Progress, check_stimuli
from neurosim.model.stimuli import Stimuli
from neurosim.stimuli.views import Fit

OR_SKIP = "Or add --skip-bad."
_NUMBER = re.compile(r"((?:(?<![^_ /(])-)?\d+)")  # a dash is a sign only where it cannot be a separator
_SHORTEST_RUN = 3  # frames that must usually share a name before names are taken to mark sequences


def open_good(
    images: Images, network: Network, fit: Fit, skip_bad: bool, jobs: int | None, progress: Progress
) -> Pictures:
    """With `skip_bad`, each picture is read once beforehand, and left out if the network cannot be shown it."""

    def look(item: Picture) -> None:
        check_stimuli(network, as_stimuli([item], network.retina, fit), None)
        item.planes(network.retina.background, network.retina.colour)

    try:
        pictures = open_pictures(images, skip_bad=skip_bad)
    except BadImage as error:
        raise NeurosimError(f"{error} {OR_SKIP}") from None
    return drop_bad_pictures(pictures, look, jobs, progress) if skip_bad else pictures


def as_seen(pictures: Pictures, network: Network, fit: Fit) -> Stimuli:
    """One stimulus for each picture. For motion detectors it is a frame, which comes after those before it."""
    stimuli = as_stimuli(pictures.items, network.retina, fit)
    if network.detectors is None:
        return stimuli
    runs = [run for run, _ in sequences(pictures.items)]
    if len(runs) == len(stimuli):
        raise NeurosimError(f"{pictures.origin}: has only stills, and this network sees motion. Give video or frames.")
    order = np.concatenate(runs)
    intervals_ms = compute_frame_intervals(pictures.items, runs)
    return with_history(stimuli.take(order), starts_of(runs), network.detectors, intervals_ms).take(np.argsort(order))


def usual_frame_ms(items: Sequence[Picture]) -> float:
    """Return the median frame interval of one sequence, or the default of `Stimuli` if its file states none."""
    return compute_median_interval([item.frame_ms for item in items if item.frame_ms is not None])


def compute_frame_intervals(items: Sequence[Picture], runs: Iterable[IntArray]) -> FloatArray:
    """Return the time in ms since the previous frame, for each frame of the joined `runs` of indices into `items`.

    The first frame of a run, and any frame without a timestamp, gets the median interval of its own run.
    """
    intervals_ms = [np.empty(0)]
    for run in runs:
        frames = [items[index] for index in run]
        differences = np.diff(np.array([frame.time_ms for frame in frames], float), prepend=np.nan)
        intervals_ms.append(np.where(differences > 0, differences, usual_frame_ms(frames)))
    return np.concatenate(intervals_ms)


def starts_of(runs: Iterable[Sized]) -> BoolArray:
    """Which frames begin a sequence, once these are joined."""
    return np.concatenate([np.arange(len(run)) == 0 for run in runs])


def sequences(items: Sequence[Picture]) -> list[tuple[IntArray, FloatArray]]:
    """A sequence is a video, a stack, a folder, or those files in a folder that differ only in one number.

    Return the places in `items` of each one's frames, in order, and their numbers: from their names, or else from 0.
    """
    if any(item.is_video for item in items):
        return _counted([file_of(item.id) if item.is_video else item.id.rpartition("#")[0] for item in items])
    split = [item.id.lower().rpartition("/") for item in items]
    parts = [_NUMBER.split(re.sub(r"\.[a-z]\w*$", "", name)) for _, _, name in split]
    for place in range(-2, -max(map(len, parts)), -2):  # the last number first
        runs = _runs(
            [(folder, one[:place], one[place + 1 :]) for (folder, _, _), one in zip(split, parts, strict=True)]
        )
        lengths = [len(run) for run in runs]
        if np.median(np.repeat(lengths, lengths)) >= _SHORTEST_RUN:
            numbers = np.array([float(one[place]) if len(one) > -place else 0 for one in parts])
            return [(run[np.argsort(numbers[run], kind="stable")], np.sort(numbers[run])) for run in runs]
    return _counted([folder for folder, _, _ in split])


def _runs(names: Sequence[object]) -> list[IntArray]:
    return np.split(np.arange(len(names)), [n for n in range(1, len(names)) if names[n] != names[n - 1]])


def _counted(names: Sequence[object]) -> list[tuple[IntArray, FloatArray]]:
    return [(run, np.arange(len(run), dtype=float)) for run in _runs(names)]
