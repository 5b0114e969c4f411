"""Finding the receptive fields of units that do not state theirs."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from neurosim.model.arrays import FloatArray
from neurosim.model.seeds import named_rng
from neurosim.stimuli.noise import Mask
from neurosim.stimuli.screen import Screen

STRIPS = 32
REPEATS = 12
TAIL = 0.005  # of the effect, left outside the field on each side
SAME_PLACE, SAME_SIZE = 0.15, 1.4  # fields this close, in sizes, and this alike are given the same stimuli

Show = Callable[[Callable[[int], FloatArray], int], FloatArray]
"""Given a function that draws numbered images, and their number, returns (image, unit) responses."""


def map_fields(show: Show, screen: Screen) -> FloatArray:
    """Return x, y and size, (unit, 3). A unit that no strip affects gets the whole screen.

    Noise fills the screen, and one strip at a time is blanked. The field is where that matters.
    """
    edges = [np.linspace(0, side, min(STRIPS, side) + 1).round().astype(int) for side in screen.shape]
    strips = [(axis, start, stop) for axis, ends in enumerate(edges) for start, stop in pairwise(ends)]
    strips += [(0, 0, 0)] * 2  # unchanged twice, which shows a unit's own noise
    rng = named_rng(screen.seed, "mapping")
    noise = [
        screen.draw([Mask(sample=int(rng.integers(2**31)), exponent=0.5, rms_contrast=0.6)]) for _ in range(REPEATS)
    ]

    def draw(number: int) -> FloatArray:
        image, (axis, start, stop) = noise[number // len(strips)].copy(), strips[number % len(strips)]
        np.moveaxis(image, axis, 0)[start:stop] = screen.background
        return image

    responses = show(draw, REPEATS * len(strips)).reshape(REPEATS, len(strips), -1).astype(float)
    effects = ((responses[:, :-1] - responses[:, -1:]) ** 2).mean(0)
    effects = np.where(effects > 4 * effects[-1], effects - effects[-1], 0)[:-1]
    spans = []
    for profiles, ends in zip(np.split(effects, [len(edges[0]) - 1]), edges, strict=True):
        totals = np.cumsum(np.vstack([np.zeros(profiles.shape[1]), profiles]), axis=0).T
        spans.append([np.interp([TAIL, 1 - TAIL], one / one[-1], ends) if one[-1] else ends[[0, -1]] for one in totals])
    (top, bottom), (left, right) = np.transpose(spans, (0, 2, 1))
    x, y = (left + right - screen.shape[1]) / 2, (screen.shape[0] - top - bottom) / 2
    fields = np.stack([x, y, np.maximum(bottom - top, right - left)], axis=1) * screen.pixel_deg
    fields[np.hypot(*fields[:, :2].T) < SAME_PLACE * fields[:, 2], :2] = 0  # within what mapping errs by
    return merged(fields, SAME_PLACE, SAME_SIZE)


def merged(fields: FloatArray, place: float, ratio: float) -> FloatArray:
    """Give their median field to units whose centres lie within `place` sizes, and whose sizes within `ratio`."""
    fields, waiting = fields.copy(), np.argsort(fields[:, 2], kind="stable")
    while len(waiting):
        first, rest = fields[waiting[0]], fields[waiting]
        alike = (np.hypot(*(rest[:, :2] - first[:2]).T) <= place * first[2]) & (rest[:, 2] <= ratio * first[2])
        fields[waiting[alike]], waiting = np.median(rest[alike], axis=0), waiting[~alike]
    return fields
