"""The user's pictures in time: each flashed or left on, all as one rapid sequence, or videos at their own pace."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io.pictures import Pictures, as_stimuli, file_of
from neurosim.model.arrays import FloatArray
from neurosim.model.network import Retina
from neurosim.model.stimuli import Film, Stimuli
from neurosim.stimuli.views import Fit

MAX_MS = 10**7


def as_films(
    pictures: Pictures, retina: Retina, fit: Fit, dt_ms: float, flash_ms: float | None, frame_ms: float | None
) -> tuple[Stimuli, float]:
    """Return the stimuli, and when the last of them has left the screen, or 0 if they stay on.

    With `frame_ms` each picture lasts that long, and all stills form one sequence. `flash_ms` cuts each one short.
    """
    for option, given in ("--flash-ms", flash_ms), ("--frame-ms", frame_ms):
        if given is not None and not dt_ms <= given <= MAX_MS:
            raise NeurosimError(f"{option} is {given:g}. Use from the time step, {dt_ms:g} ms, to {MAX_MS:,}.")
    if flash_ms and frame_ms and flash_ms > frame_ms:
        raise NeurosimError(f"--flash-ms is {flash_ms:g}, which is longer than a frame. Use at most {frame_ms:g}.")
    items, stills = pictures.items, as_stimuli(pictures.items, retina, fit)
    if not (flash_ms or frame_ms or any(item.is_video for item in items)):
        return stills, 0.0

    def film_of(number: int) -> tuple[str, int]:
        if items[number].is_video:
            return file_of(items[number].id), -1
        return (f"{items[0].id} and on", -1) if frame_ms else (items[number].id, number)

    names, members, onsets = [], [], []
    for (name, _), group in itertools.groupby(range(len(items)), film_of):
        numbers = list(group)
        if other := next((one for one in numbers if stills.shapes[one] != stills.shapes[numbers[0]]), None):
            raise NeurosimError(f"{items[other].id}: differs in shape from the frames before it. Use one shape.")
        names.append(name)
        members.append(numbers)
        onsets.append(_onsets([items[one].time_ms for one in numbers], frame_ms, flash_ms))

    def frames(index: int) -> Film:
        times, blank = onsets[index], stills.blank(members[index][0])
        picture = lru_cache(maxsize=1)(lambda place: stills.frames(members[index][place])[0])

        def draw(step: int) -> FloatArray:
            place = int(np.searchsorted(times, now := step * dt_ms + 1e-6, "right")) - 1
            return picture(place) if place < len(times) - 1 and now < times[place] + (flash_ms or np.inf) else blank

        return Film(math.ceil(times[-1] / dt_ms) + 1 if np.isfinite(times[-1]) else 1, draw)

    table = {"id": np.array(names, object), "frames": np.array(list(map(len, members)))}
    films = replace(
        stills, table=table, frames=frames, shapes=[stills.shapes[one[0]] for one in members], frame_ms=dt_ms
    )
    return films, max((times[-1] for times in onsets if np.isfinite(times[-1])), default=0.0)


def _onsets(stated: Sequence[float | None], frame_ms: float | None, flash_ms: float | None) -> FloatArray:
    """When each picture comes on, and then when the last goes off."""
    if frame_ms or len(stated) == 1:
        return np.array([0, *np.arange(1, len(stated) + 1) * (frame_ms or flash_ms or np.inf)])
    times = np.array(stated, float)
    if not (np.diff(times) > 0).all():
        raise NeurosimError("The same video is listed twice in a row. List it once, or give --frame-ms.")
    return np.append(times, 2 * times[-1] - times[-2]) - times[0]
