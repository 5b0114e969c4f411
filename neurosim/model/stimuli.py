"""A lazy set of stimuli."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.model.arrays import FloatArray, IntArray, Shape, Table

LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601
OPPONENTS = {"luminance": LUMA, "red-green": (1, -1, 0), "blue-yellow": (-0.5, -0.5, 1)}  # from red, green and blue
_OPPONENTS = np.array(list(OPPONENTS.values()), np.float32)


@dataclass(frozen=True)
class Film:
    """Frames, (channel, y, x), that are drawn one at a time, so that a long stimulus needs no more memory."""

    count: int
    draw: Callable[[int], FloatArray]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, frame: int) -> FloatArray:
        return self.draw(range(self.count)[frame])


@dataclass(frozen=True)
class Stimuli:
    """One row of `table` for each stimulus, whose pixels are made only when `frames` is called.

    `table` has an `id` column, and one for each parameter. `frames(i)` is (time, channel, y, x), from 0 to 1,
    and may be called from several threads. Each frame lasts `frame_ms`, and the last one stays on.
    `seed` and a stimulus's place, counted from `first`, decide the noise of a network that has any.
    An engine takes screens of the `OPPONENTS`, (channel, y, x): of the first alone, unless it sets `in_colour`.
    """

    table: Table
    frames: Callable[[int], FloatArray | Film]
    shapes: Sequence[Shape]
    pixels_per_deg: float
    background: float = 0.5
    frame_ms: float = 40.0
    seed: int = 0
    in_colour: bool = False
    first: int = 0

    def __len__(self) -> int:
        return len(self.shapes)

    def pixels(self, index: int) -> FloatArray:
        """Return one stimulus as (time, channel, y, x)."""
        return self._checked(index, self.frames(index))

    def luminance(self, index: int) -> FloatArray:
        """Return one stimulus as (time, y, x)."""
        return self._grey(index, self.frames(index))

    def settled(self, index: int) -> FloatArray:
        """What a network's first layer is left with."""
        frames = self.frames(index)
        return self._screen(index, frames[len(frames) - 1])

    def screens(self, index: int, dt_ms: float) -> Iterator[FloatArray | None]:
        """Yield, without end, the screen of each time step after a blank one, or None if it has not changed."""
        frames, shown, last = self.frames(index), -1, self.blank(index)
        for step in itertools.count():
            image = last
            if (frame := self.frame_at(step * dt_ms, len(frames))) != shown:
                image, shown = self._screen(index, frames[frame]), frame
            yield None if image is last or np.array_equal(image, last) else (last := image)

    def blank(self, index: int) -> FloatArray:
        return self._screen(index, np.full((1, *self.shapes[index]), self.background))

    def _screen(self, index: int, given: FloatArray) -> FloatArray:
        if not self.in_colour:
            return self._grey(index, [given])
        (frame,) = self._checked(index, [given])
        return np.einsum("oc,cyx->oyx", _OPPONENTS if len(frame) == 3 else np.eye(3, 1, dtype=np.float32), frame)

    def _grey(self, index: int, given: Any) -> FloatArray:
        frames = self._checked(index, given)
        return frames[:, 0] if frames.shape[1] == 1 else np.einsum("tcyx,c->tyx", frames, LUMA)

    def _checked(self, index: int, given: Any) -> FloatArray:
        frames, name = np.asarray(given, np.float32), self.table["id"][index]
        if frames.shape[1:] not in [(channels, *self.shapes[index]) for channels in (1, 3)]:
            raise NeurosimError(
                f"{name}: its frames are {frames.shape}, but {self.shapes[index]} pixels were announced. "
                "Give (time, 1 or 3 channels, y, x)."
            )
        if not np.isfinite(frames).all():
            raise NeurosimError(f"{name}: holds NaN or infinite pixels. Replace them with the background.")
        return frames

    def frame_at(self, time_ms: float, frames: int) -> int:
        return min(int(time_ms / self.frame_ms + 1e-9), frames - 1)

    def part(self, start: int, stop: int | None = None) -> Stimuli:
        """A run of them, each with the noise that it has among all."""
        return replace(
            self,
            table={name: column[start:stop] for name, column in self.table.items()},
            frames=lambda index: self.frames(start + index),
            shapes=self.shapes[start:stop],
            first=self.first + start,
        )

    def drawn(self) -> Stimuli:
        """With every frame in memory, so that they can be sent to another process."""
        films = [self.frames(index) for index in range(len(self))]
        lists = [[film[frame] for frame in range(len(film))] for film in films]
        return replace(self, frames=lists.__getitem__)  # type: ignore[arg-type]

    def take(self, indices: IntArray) -> Stimuli:
        return replace(
            self,
            table={name: column[indices] for name, column in self.table.items()},
            frames=lambda index: self.frames(int(indices[index])),
            shapes=[self.shapes[index] for index in indices],
        )
