"""The one sampler of patches, for grey, colour, stereo and video."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from neurosim.analysis.stereo import matches
from neurosim.errors import NeurosimError
from neurosim.io.resources import ordered_map, require_memory, threads_that_fit
from neurosim.learning.coding.scenes import CHANNELS, Scenes, Viewing
from neurosim.model.arrays import FloatArray, IntArray
from neurosim.model.description import Description
from neurosim.model.responder import Progress, silent
from neurosim.model.seeds import named_rng

MIN_MATCH = 0.8  # the correlation at which both eyes can fixate a point
MIN_MATCHED = 0.3  # the share of such points in a stereo pair
FAINT = 0.01  # of a scene's variance: fainter patches are not raised to full contrast
VALUES_AT_ONCE = 2**22


class Sampling(Description):
    """The keys are explained in docs/coding.md."""

    side_px: Annotated[int, Field(ge=2, le=64)] = 12
    frames: Annotated[int, Field(ge=1, le=64)] = 1
    count: Annotated[int, Field(gt=0, le=10_000_000)] = 50_000
    keep_mean: bool = False
    normalise: bool = False
    shift_px: Annotated[float, Field(ge=0, le=64)] = 1.0
    turn_deg: Annotated[float, Field(ge=0, le=180)] = 0.0
    zoom: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    fixation_px: Annotated[int, Field(ge=0)] = 16
    vergence_px: Annotated[float, Field(ge=0, le=64)] = 0.0
    matched: bool = True
    shuffled: bool = False


@dataclass(frozen=True)
class Patches:
    """`values` are (patch, step, feature), and `scene` says where each patch is from."""

    values: FloatArray
    scene: IntArray


def idle_keys(viewing: Viewing, sampling: Sampling, steps: int) -> set[str]:
    """Those that nothing reads, given the others."""
    idle = {
        "patches.shift_px patches.turn_deg patches.zoom": sampling.frames + steps == 2 or viewing.motion == "video",
        "scenes.motion": sampling.frames + steps == 2,
        "patches.shuffled": steps == 1,
        "patches.fixation_px patches.vergence_px patches.matched": viewing.channels != "stereo",
        "scenes.stripes_deg": viewing.source != "stripes",
        "scenes.calibrated": viewing.channels != "cones",
    }
    return {key for keys, unread in idle.items() if unread for key in keys.split()}


def patch_shape(scenes: Scenes, sampling: Sampling) -> tuple[int, int, int, int]:
    """What a patch's features are: (time, channel, y, x)."""
    return sampling.frames, CHANNELS[scenes.channels], sampling.side_px, sampling.side_px


def sample(
    scenes: Scenes,
    sampling: Sampling,
    seed: int,
    steps: int = 1,
    held_out: int = 0,
    stage: Callable[[FloatArray], FloatArray] | None = None,
    jobs: int | None = None,
    progress: Progress = silent,
) -> tuple[Patches, Patches]:
    """Return patches to learn from, through `stage` if there is one, and `held_out` others as they are.

    Each patch is followed for `steps` moments. Scenes give equal shares, and none gives a place twice. A blank one
    gives nothing. Held-out patches come from a quarter of each scene's width, which no other patch touches.
    """
    side, shape = sampling.side_px, patch_shape(scenes, sampling)
    usable = [one for one in scenes.items if min(one.shape) >= side and one.shape[1] >= side * (2 if held_out else 1)]
    if not usable:
        raise NeurosimError(
            f"{scenes.origin}: its scenes are too small for patches of {side} pixels. Give larger ones."
        )
    stage, size = stage or (lambda rows: rows), int(np.prod(shape))
    widths = stage(np.zeros((1, size), np.float32)).shape[1], size
    counts = [
        named_rng(seed, "shares").permutation(np.diff(np.arange(len(usable) + 1) * total // len(usable)))
        for total in (sampling.count, held_out)
    ]
    need = 16 * steps * (sampling.count * widths[0] + held_out * size)
    require_memory(need, f"Learning from {sampling.count:,} patches", "Use fewer or smaller patches.")

    def cut(number: int) -> list[FloatArray]:
        scene, rng, parts = usable[number], named_rng(seed, f"patches {number}"), []
        whole, width = scene.read(), scene.shape[1]
        offsets = _fixations(whole, sampling, scene.id, rng) if scenes.channels == "stereo" and whole.any() else None
        kept = max(width // 4, side) if held_out else 0
        spans = [(kept, width), (0, kept)] if number % 2 else [(0, width - kept), (width - kept, width)]
        for span, shares, through, features in zip(spans, counts, (stage, np.asarray), widths, strict=True):
            blocks = _cut(whole, span, int(shares[number] * whole.any()), sampling, steps, offsets, rng)
            rows = [through(one.reshape(-1, size)) for one in blocks]  # type: ignore[operator]
            parts.append(np.vstack([np.empty((0, features), np.float32), *rows]).reshape(-1, steps, features))
        return parts

    wanted = np.flatnonzero(counts[0] + counts[1]).tolist()
    largest = max(one.frames * one.shape[0] * one.shape[1] for one in usable) * shape[1]
    threads = threads_that_fit(jobs, 64 * largest, f"{scenes.origin}: a scene", "Set scenes.max_rows.")
    found = []
    for parts in ordered_map(cut, wanted, 1 if scenes.in_order else threads):
        found.append(parts)
        progress("Cutting patches", len(found), len(wanted))
    learnt, tested = (
        Patches(np.concatenate(parts), np.repeat(wanted, list(map(len, parts)))) for parts in zip(*found, strict=True)
    )
    if not len(learnt.values) or (held_out and not len(tested.values)):
        raise NeurosimError(f"{scenes.origin}: its scenes are blank, or too small. Give larger ones, with contrast.")
    for step in range(1, steps) if sampling.shuffled else ():
        learnt.values[:, step] = named_rng(seed, f"step {step}").permutation(learnt.values[:, step])
    return learnt, tested


def _fixations(pair: FloatArray, sampling: Sampling, name: str, rng: np.random.Generator) -> FloatArray:
    """How far the right eye is turned from the left to fixate each point, or NaN where it finds no match."""
    if not sampling.matched:
        return rng.uniform(-1, 1, pair.shape[2:]) * pair.shape[3] / 2
    shifts, likeness = matches(*pair[0])
    if np.mean(likeness > MIN_MATCH) < MIN_MATCHED:
        raise NeurosimError(f"{name}: has few points that match the other eye's view. Give rectified stereo pairs.")
    return np.where(likeness > MIN_MATCH, shifts, np.nan)


def _cut(
    scene: FloatArray,
    span: tuple[int, int],
    count: int,
    sampling: Sampling,
    steps: int,
    offsets: FloatArray | None,
    rng: np.random.Generator,
) -> Iterator[FloatArray]:
    """Yield blocks of (patch, step, time, channel, y, x) from the columns in `span`."""
    side, length = sampling.side_px, sampling.frames + steps - 1
    places = max(len(scene) - length + 1, 1), scene.shape[2] - side + 1, max(span[1] - span[0] - side + 1, 0)
    drawn = rng.choice(total := int(np.prod(places)), min(count * (1 if offsets is None else 4), total), replace=False)
    if not len(drawn):
        return
    start, top, left = np.unravel_index(drawn, places)
    lefts = np.repeat(left[:, None] + span[0], scene.shape[1], 1)
    if offsets is not None:
        aside = rng.integers(-sampling.fixation_px, sampling.fixation_px + 1, (2, len(top))) + side // 2
        y, x = np.clip(np.add([top, lefts[:, 0]], aside), 0, np.array(offsets.shape)[:, None] - 1)
        right = lefts[:, 0] + offsets[y, x] + rng.normal(0, sampling.vergence_px, len(y)).round()
        seen = np.flatnonzero((span[0] <= right) & (right <= span[1] - side))[:count]
        start, top, lefts = start[seen], top[seen], np.stack([lefts[seen, 0], right[seen].astype(int)], 1)
    moved = _Mover(scene[0], sampling, length) if len(scene) < length else None
    windows, channels = sliding_window_view(scene, (1, 1, side, side))[..., 0, 0, :, :], np.arange(scene.shape[1])
    at_once = max(VALUES_AT_ONCE // (length * len(channels) * side**2), 1)
    for some in (slice(first, first + at_once) for first in range(0, len(top), at_once)):
        if moved:
            block = moved(top[some], lefts[some], rng)
        else:
            times = start[some, None, None] + np.arange(length)[:, None]
            block = windows[times, channels, top[some, None, None], lefts[some, None]]
        block = np.stack([block[:, step : step + sampling.frames] for step in range(steps)], 1)
        if not sampling.keep_mean:
            block -= block.mean((2, 3, 4, 5) if offsets is None else (2, 4, 5), keepdims=True)
        if sampling.normalise:
            block /= np.sqrt(np.mean(block * block, (2, 3, 4, 5), keepdims=True) + FAINT)
        yield block


class _Mover:
    """A window that shifts, turns and zooms over a still, each at a steady pace that is drawn from a Gaussian."""

    def __init__(self, still: FloatArray, sampling: Sampling, length: int) -> None:
        from scipy.ndimage import spline_filter

        self._splines = [spline_filter(plane, output=np.float32, mode="mirror") for plane in still]
        self._sampling, self._times = sampling, np.arange(length) - (length - 1) / 2

    def __call__(self, tops: IntArray, lefts: IntArray, rng: np.random.Generator) -> FloatArray:
        from scipy.ndimage import map_coordinates

        keys, middle = self._sampling, (self._sampling.side_px - 1) / 2
        across, down, turn, zoom = rng.standard_normal((4, len(tops), 1, 1, 1)) * self._times[:, None, None]
        axis, start = np.arange(keys.side_px) - middle, rng.uniform(-0.5, 0.5, (2, len(tops), 1, 1, 1)) + middle
        # Points are complex numbers, x + iy.
        points = (axis + 1j * axis[:, None]) * np.exp(keys.zoom * zoom + 1j * np.radians(keys.turn_deg) * turn)
        points += keys.shift_px * (across + 1j * down) + start[0] + 1j * (start[1] + tops[:, None, None, None])
        planes = [
            map_coordinates(one, [points.imag, points.real + left[:, None, None, None]], mode="mirror", prefilter=False)
            for one, left in zip(self._splines, lefts.T, strict=True)
        ]
        return np.stack(planes, 2)
