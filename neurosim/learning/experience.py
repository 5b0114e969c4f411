"""What a network sees while it learns: sequences of frames, made as they are needed."""

import math
import threading
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from weakref import finalize

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io.pictures import Picture, Pictures, as_stimuli
from neurosim.io.resources import require_disk
from neurosim.learning.sequences import compute_frame_intervals, sequences, starts_of
from neurosim.model.arrays import BoolArray, FloatArray, IntArray
from neurosim.model.layers import Moving
from neurosim.model.motion import with_history
from neurosim.model.network import Learning, Retina
from neurosim.model.responder import Progress, silent
from neurosim.model.seeds import named_rng
from neurosim.model.stimuli import Stimuli
from neurosim.stimuli.motion import Pose, cut_out, glimpse, laid_over, path, view
from neurosim.stimuli.views import Fit

TRACE_SPANS = 3  # a short stream is repeated until it lasts this many time constants, or no trace could fade
MAX_FRAMES = 50_000_000  # with every pass


@dataclass(frozen=True)
class Experience:
    origin: str
    views: Stimuli  # each picture once, for imprinting
    stream: Stimuli  # frames in the order of time
    starts: BoolArray  # which of those begin a sequence

    def shuffled(self, rng: np.random.Generator) -> Experience:
        """The same frames, dealt out over all the sequences. Those keep their number and lengths."""
        return replace(self, stream=self.stream.take(rng.permutation(len(self.stream))))

    def reordered(self, rng: np.random.Generator) -> Experience:
        """The same sequences, each whole, in another order."""
        runs = np.split(np.arange(len(self.starts)), np.flatnonzero(self.starts)[1:])
        runs = [runs[number] for number in rng.permutation(len(runs))]
        return replace(self, stream=self.stream.take(np.concatenate(runs)), starts=starts_of(runs))


def learning_fit(retina: Retina) -> Fit:
    """Pictures fill the field, or the edge between picture and background would be learnt as a feature."""
    return "fill" if retina.fit == "field" else "rows"


def make_experience(
    pictures: Pictures, retina: Retina, settings: Learning, are_frames: bool, seed: int, progress: Progress = silent,
    detectors: Moving | None = None,
) -> Experience:  # fmt: skip
    """Video, and any pictures if `are_frames`, are shown in order. Each still is set in motion for a few frames.

    For a network's motion `detectors`, each frame comes with those before it.
    """
    items, rng = pictures.items, np.random.default_rng(seed)
    views = as_stimuli(items, retina, learning_fit(retina))
    moving = np.array([are_frames or item.is_video for item in items])
    shown, stills, each = np.flatnonzero(moving), np.flatnonzero(~moving), settings.frames_per_still
    runs = [shown[run] for run, _ in sequences([items[number] for number in shown])] if len(shown) else []
    in_order = np.concatenate([shown[:0], *runs])
    if "background" in settings.motion and len(stills) == 1:
        raise NeurosimError(f"{pictures.origin}: is one picture, so it has no other background. Add some scenes.")
    count = min(len(stills), settings.max_stills)
    length = len(in_order) + count * each
    passes = settings.passes or math.ceil(TRACE_SPANS * settings.trace_frames / length)
    if passes * length > MAX_FRAMES:
        raise NeurosimError(
            f"{pictures.origin}: would give {passes * length:,} frames. Use at most {MAX_FRAMES:,}, in fewer passes."
        )
    numbers = np.concatenate([np.append(in_order, rng.permutation(stills)[:count].repeat(each)) for _ in range(passes)])
    starts = starts_of([*runs, *[range(each)] * count])
    if settings.order == "shuffled" and any(item.is_video for item in items):
        views = _spooled(views, 3 if retina.colour else 1, progress)
    animate = _Animator(items, stills, retina, settings, seed)

    def frames(index: int) -> FloatArray:
        number, step = int(numbers[index]), (index % length - len(in_order)) % each
        return np.asarray(views.frames(number)) if moving[number] else animate(number, index - step, step)[None]

    shapes = [views.shapes[number] if moving[number] else retina.shape for number in numbers]
    stream = Stimuli({"id": views.table["id"][numbers]}, frames, shapes, retina.pixels_per_deg, retina.background)
    starts = np.tile(starts, passes)
    if detectors:
        intervals_ms = np.append(compute_frame_intervals(items, runs), np.full(count * each, Stimuli.frame_ms))
        stream = with_history(stream, starts, detectors, np.tile(intervals_ms, passes))
    experience = Experience(pictures.origin, stream if detectors else views, stream, starts)
    return experience.shuffled(named_rng(seed, "order")) if settings.order == "shuffled" else experience


class _Animator:
    """Each sequence and each frame draws from a random stream of its own, so frames can be made in any order."""

    def __init__(
        self, items: Sequence[Picture], stills: IntArray, retina: Retina, settings: Learning, seed: int
    ) -> None:
        self._items, self._stills, self._retina, self._settings = items, stills, retina, settings
        self._seed, self._prepared = seed, lru_cache(maxsize=4)(self._prepare)

    def _prepare(self, number: int, first: int) -> tuple[FloatArray, list[Pose]]:
        item, settings = self._items[number], self._settings
        poses = path(item.shape, settings.motion, settings.frames_per_still, named_rng(self._seed, f"path {first}"))
        if "background" in settings.motion:
            on_black, on_white = (item.planes(behind, self._retina.colour) for behind in (0, 1))
            return np.array(list(map(cut_out, *np.broadcast_arrays(on_black, on_white), strict=True))), poses
        return np.ascontiguousarray(item.planes(self._retina.background, self._retina.colour)), poses

    def __call__(self, number: int, first: int, step: int) -> FloatArray:
        """One `step` of the sequence that shows picture `number` from the frame `first` on: (channel, y, x)."""
        (planes, poses), retina = self._prepared(number, first), self._retina
        if "background" not in self._settings.motion:
            return np.array([view(plane, retina.shape[0], poses[step]) for plane in planes])
        rng = named_rng(self._seed, f"scene {first + step}")
        other = self._items[int(rng.choice(self._stills[self._stills != number]))]
        scene = [glimpse(one, retina.shape, deepcopy(rng)) for one in other.planes(retina.background, retina.colour)]
        channels = range(max(len(scene), len(planes)))
        return np.array([laid_over(scene[n % len(scene)], planes[n % len(planes)], poses[step]) for n in channels])


def _spooled(views: Stimuli, channels: int, progress: Progress) -> Stimuli:
    """Video decodes quickly only in order, so frames that will be shuffled are first copied to a temporary file."""
    ends = 4 * channels * np.cumsum([0, *(rows * columns for rows, columns in views.shapes)])
    require_disk(int(ends[-1]), Path(gettempdir(), "shuffled frames"), "Use a shorter video, or set TMPDIR.")
    file, lock = TemporaryFile(), threading.Lock()  # noqa: SIM115

    def frames(index: int) -> FloatArray:
        with lock:
            file.seek(ends[index])
            pixels = file.read(ends[index + 1] - ends[index])
        return np.frombuffer(pixels, np.float32).reshape(1, channels, *views.shapes[index])

    finalize(frames, file.close)
    for index in range(len(views)):
        file.write(np.broadcast_to(views.pixels(index), (1, channels, *views.shapes[index])).tobytes())
        progress("Copying frames", index + 1, len(views))
    return replace(views, frames=frames)
