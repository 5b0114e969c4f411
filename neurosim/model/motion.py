"""What motion detectors make of stimuli. Both engines take their drives from here."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.model.arrays import BoolArray, FloatArray, IntArray, Shape
from neurosim.model.layers import Moving
from neurosim.model.network import Network
from neurosim.model.stimuli import Film, Stimuli

MEMORY = 4  # time constants after which a frame is forgotten


def motion_drives(layer: Moving, before: FloatArray, now: FloatArray, px_to_deg_s: float) -> FloatArray:
    """From two screens to (band, direction, y, x).

    Over a detector's window, the speed along its direction d is -mean(dI/dt dI/dd) / (k + mean(|grad I|^2)), which is
    a Reichardt detector in the limit of small steps. Its drive is the tanh of that over `speed_deg_s`, or 0.
    """
    from scipy.ndimage import correlate1d, uniform_filter

    def filtered(screen: FloatArray, down: tuple[float, ...], across: tuple[float, ...]) -> FloatArray:
        return correlate1d(correlate1d(screen, down, 0, mode="nearest"), across, 1, mode="nearest")

    smooth, slope = tuple(np.array([1, 4, 6, 4, 1]) / 16), tuple(np.array([-1, -2, 0, 2, 1]) / 8)
    change, middle = filtered(now - before, smooth, smooth), (now + before) / 2
    right, up = filtered(middle, smooth, slope), -filtered(middle, slope, smooth)
    products = np.stack([-change * right, -change * up, right * right + up * up])
    angles, bands = np.deg2rad(layer.directions_deg, dtype=np.float32)[:, None, None], []
    for size in layer.sizes_px:
        rightwards, upwards, energy = uniform_filter(products, size - 4, mode="constant", axes=(1, 2))
        speeds = (np.cos(angles) * rightwards + np.sin(angles) * upwards) / (layer.k + energy)
        bands.append(np.tanh(np.maximum(speeds, 0) * np.float32(px_to_deg_s / layer.speed_deg_s)))
    return np.stack(bands)


class _Timing(NamedTuple):
    frame_ms: float  # the median interval of the whole sequence
    intervals_ms: tuple[float, ...]  # since the previous frame, for each frame of one stimulus


@dataclass(frozen=True, kw_only=True)
class _FrameHistories(Stimuli):
    """Frame sequences that each have their own timing, in place of one `frame_ms` for all."""

    timings: Sequence[_Timing]

    def part(self, start: int, stop: int | None = None) -> Stimuli:
        return _FrameHistories(**_get_stimuli_fields(super().part(start, stop)), timings=self.timings[start:stop])

    def take(self, indices: IntArray) -> Stimuli:
        timings = [self.timings[index] for index in indices]
        return _FrameHistories(**_get_stimuli_fields(super().take(indices)), timings=timings)

    def screens(self, index: int, dt_ms: float) -> Iterator[FloatArray | None]:
        return Stimuli.screens(replace(self, frame_ms=self.timings[index].frame_ms), index, dt_ms)


@dataclass(frozen=True, kw_only=True)
class _Sensed(Stimuli):
    """Gives an engine the detectors' drives in place of each screen. A stimulus's onset is not taken for motion."""

    layer: Moving
    plain: Stimuli

    def blank(self, index: int) -> FloatArray:
        return np.zeros((len(self.layer.sizes_px), self.layer.features, *self.shapes[index]), np.float32)

    def _drives(self, before: FloatArray, now: FloatArray, lag_ms: float) -> FloatArray:
        return motion_drives(self.layer, before, now, 1000 / (lag_ms * self.pixels_per_deg))

    @cached_property
    def _compute_cached_drives(self) -> Callable[[bytes, bytes, Shape, float], FloatArray]:
        """Successive stimuli from `with_history` share all their frames but one."""

        def compute_drives(earlier: bytes, later: bytes, shape: Shape, lag_ms: float) -> FloatArray:
            before, now = (np.frombuffer(pixels, np.float32).reshape(shape) for pixels in (earlier, later))
            return self._drives(before, now, lag_ms)

        return lru_cache(maxsize=3 * _remembered(self.layer, self.frame_ms))(compute_drives)

    def settled(self, index: int) -> FloatArray:
        """Motion has no steady state. These are the rates at the end of the last frame."""
        frames = self.plain.frames(index)
        if isinstance(self.plain, _FrameHistories):
            frame_ms, intervals_ms = self.plain.timings[index]
        else:
            frame_ms = self.frame_ms
            intervals_ms = (frame_ms,) * min(len(frames), _remembered(self.layer, frame_ms))
        recent_frames = [frames[frame] for frame in range(len(frames) - len(intervals_ms), len(frames))]
        grey = [pixels.tobytes() for pixels in self._grey(index, recent_frames)]
        lag = _lag(self.layer, frame_ms)
        rates = self.blank(index)
        for frame in range(1, len(grey)):
            earlier = max(frame - lag, 0)
            # The first frame also stands for the frames before it.
            lag_ms = sum(intervals_ms[earlier + 1 : frame + 1]) + (lag - (frame - earlier)) * frame_ms
            drives = self._compute_cached_drives(grey[earlier], grey[frame], self.shapes[index], lag_ms)
            rates += -math.expm1(-intervals_ms[frame] / self.layer.tau_ms) * (drives - rates)
        return rates

    def screens(self, index: int, dt_ms: float) -> Iterator[FloatArray | None]:
        lag, screens = _lag(self.layer, dt_ms), self.plain.screens(index, dt_ms)
        first = next(screens)
        past = deque([self.plain.blank(index) if first is None else first] * (lag + 1))
        yield None
        for screen in screens:
            past.append(past[-1] if screen is None else screen)
            same = past.popleft() is past[0] and screen is None
            yield None if same else self._drives(past[0][0], past[-1][0], lag * dt_ms)


def _lag(layer: Moving, step_ms: float) -> int:
    return max(round(layer.lag_ms / step_ms), 1)


def _remembered(layer: Moving, frame_ms: float) -> int:
    return math.ceil(MEMORY * layer.tau_ms / frame_ms) + _lag(layer, frame_ms)


def as_sensed(network: Network, stimuli: Stimuli) -> Stimuli:
    """The stimuli as the network's first layer takes them."""
    if network.detectors is None:
        return replace(stimuli, in_colour=network.retina.colour)
    return _Sensed(**_get_stimuli_fields(stimuli), layer=network.detectors, plain=stimuli)


def with_history(frames: Stimuli, starts: BoolArray, layer: Moving, intervals_ms: FloatArray | None = None) -> Stimuli:
    """Replace each frame with the sequence that ends with it, as far back as it affects `layer`.

    `starts` marks the first frame of each sequence. `intervals_ms` is the time since the previous frame, by default
    `frames.frame_ms`.
    """
    for (_, earlier), (index, shape) in itertools.pairwise(enumerate(frames.shapes)):
        if shape != earlier and not starts[index]:
            raise NeurosimError(
                f"{frames.table['id'][index]}: differs in shape from the picture before it, so they are no film. "
                "Give video or frames."
            )
    if intervals_ms is None:
        intervals_ms = np.full(len(frames), frames.frame_ms)
    timings = _compute_timings(intervals_ms, starts, layer)
    shortest_frame_ms = min(timing.frame_ms for timing in timings)  # sets the size of the caches
    read_frame = lru_cache(maxsize=8 * _remembered(layer, shortest_frame_ms))(lambda index: frames.frames(index)[0])

    def get_history(index: int) -> Film:
        frame_count = len(timings[index].intervals_ms)
        return Film(frame_count, lambda offset: read_frame(int(index) - frame_count + 1 + offset))

    histories = replace(frames, frames=get_history, frame_ms=shortest_frame_ms)
    return _FrameHistories(**_get_stimuli_fields(histories), timings=timings)


def _compute_timings(intervals_ms: FloatArray, starts: BoolArray, layer: Moving) -> list[_Timing]:
    unique_timings: dict[_Timing, _Timing] = {}  # at a constant frame rate, nearly all frames share one
    timings = []
    # Differences of timestamps have rounding errors, which would make equal intervals differ.
    for sequence in np.split(intervals_ms.round(6), np.flatnonzero(starts[1:]) + 1):
        frame_ms = float(np.median(sequence))
        history: deque[float] = deque(maxlen=_remembered(layer, frame_ms))
        for interval_ms in sequence.tolist():
            history.append(interval_ms)
            timing = _Timing(frame_ms, tuple(history))
            timings.append(unique_timings.setdefault(timing, timing))
    return timings


def _get_stimuli_fields(stimuli: Stimuli) -> dict[str, Any]:
    return {field.name: getattr(stimuli, field.name) for field in fields(Stimuli)}
