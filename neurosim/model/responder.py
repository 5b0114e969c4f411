"""The one way to ask for a response. Experiments know this contract, and no engine."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Protocol

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.model.arrays import FloatArray, IntArray, Shape, Table
from neurosim.model.layers import MAX_SIDE_PX
from neurosim.model.network import Network
from neurosim.model.stimuli import Stimuli

Selection = Mapping[str, IntArray | None]
"""For each layer, the numbers of the units to record, or None for all."""

Chunk = dict[str, FloatArray]
"""For each layer, the responses to the next few stimuli: (stimulus, unit) or (stimulus, unit, time)."""

SPIKES = ".spikes"  # after a spiking layer's name in a chunk: its counts since the time before

Progress = Callable[[str, int, int], None]
"""Told a task's name, how much of it is done, and how much there is."""


class Population(Protocol):
    """The units of one layer, numbered from 0. There may be too many to list, so they are described on demand."""

    @property
    def area(self) -> str: ...

    @property
    def size(self) -> int: ...

    def table(self, units: IntArray) -> Table:
        """Return area, feature, band, x_deg, y_deg and size_deg for these units. A field that is unknown is NaN."""

    def central(self, position_deg: tuple[float, float] = (0, 0)) -> IntArray:
        """Return the units that an electrode meets at this place in the visual field."""


class Responder(Protocol):
    @property
    def units(self) -> Mapping[str, Population]: ...

    def respond(self, stimuli: Stimuli, units: Selection, times: FloatArray | None = None) -> Iterator[Chunk]:
        """Yield steady states in order, or time courses at `times` ms after each stimulus replaces a blank.

        A request that cannot be met is refused by this call, before the first chunk is asked for.
        """


def silent(task: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


def rows_of(chunk: Chunk) -> int:
    return len(next(iter(chunk.values())))


def counted(chunks: Iterable[Chunk], count: int, task: str, progress: Progress) -> Iterator[tuple[slice, Chunk]]:
    """Yield each chunk with its place among `count` stimuli, and report it once it has been dealt with."""
    progress(task, done := 0, count)
    for chunk in chunks:
        yield slice(done, done := done + rows_of(chunk)), chunk
        progress(task, done, count)


def collect(chunks: Iterable[Chunk], count: int = 0, task: str = "", progress: Progress = silent) -> Chunk:
    """Join the responses in memory. `count` stimuli are the whole of the task."""
    parts = [chunk for _, chunk in counted(chunks, count, task, progress)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def selection_key(units: Selection) -> Hashable:
    return tuple((name, None if one is None else one.astype(np.int64).tobytes()) for name, one in units.items())


def check_selection(populations: Mapping[str, Population], units: Selection) -> None:
    for name, chosen in units.items():
        if name not in populations:
            raise NeurosimError(f"There is no layer {name!r} to record. Choose from {', '.join(populations)}.")
        size = populations[name].size
        if chosen is not None and not (
            chosen.ndim == 1 and chosen.size and chosen.dtype.kind == "i" and 0 <= chosen.min() <= chosen.max() < size
        ):
            raise NeurosimError(f"The units chosen in {name} must be a list of whole numbers from 0 to {size - 1}.")


def check_stimuli(network: Network, stimuli: Stimuli, shape: Shape | None) -> None:
    """Refuse stimuli that the network cannot see, or that are not all of `shape`, if one is needed."""
    if not len(stimuli):
        raise NeurosimError("There are no stimuli. Give at least one.")
    if not math.isclose(stimuli.pixels_per_deg, network.retina.pixels_per_deg, rel_tol=1e-3):
        raise NeurosimError(
            f"The stimuli have {stimuli.pixels_per_deg:g} pixels a degree, "
            f"and the retina {network.retina.pixels_per_deg:g}. "
            "Draw them at the retina's scale."
        )
    for name, (rows, columns) in zip(stimuli.table["id"], stimuli.shapes, strict=True):
        if not network.min_side_px <= min(rows, columns) <= max(rows, columns) <= MAX_SIDE_PX:
            raise NeurosimError(
                f"{name}: is too {'small' if min(rows, columns) < network.min_side_px else 'large'}: it reaches the "
                "retina "
                f"as {rows} x {columns} pixels, and each side must have {network.min_side_px} to {MAX_SIDE_PX}. Pad, "
                "crop or rescale it."
            )
        if shape and (rows, columns) != shape:
            raise NeurosimError(
                f"{name}: reaches the retina as {rows} x {columns} pixels, not {shape[0]} x {shape[1]}, "
                "so its units would differ. "
                "Use images of one shape, or global layers in numba, or `extract` with a --grid."
            )


def step_ends(duration_ms: float, step_ms: float) -> FloatArray:
    """The end of each whole step, or bin, of a duration."""
    return np.arange(1, int(duration_ms / step_ms + 1e-9) + 1) * step_ms


def steps_at(times: FloatArray, dt_ms: float) -> IntArray:
    """Return how many time steps have passed at each of these times."""
    steps = np.round(np.asarray(times) / dt_ms).astype(np.int64)
    if not steps.size or steps[0] < 0 or (np.diff(steps) <= 0).any() or not np.allclose(steps * dt_ms, times):
        raise NeurosimError(f"Times must rise from 0 or later in multiples of the time step, dt_ms = {dt_ms}.")
    return steps
