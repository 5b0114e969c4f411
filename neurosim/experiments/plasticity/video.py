"""Masquelier, Serre, Thorpe & Poggio (2007): simple and then complex cells learn from video."""

import itertools
from functools import lru_cache, partial
from typing import Annotated, ClassVar, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from neurosim.analysis.spectra import orientation_vectors
from neurosim.analysis.tuning import correlation
from neurosim.engines import make_learner
from neurosim.errors import NeurosimError
from neurosim.experiments.plasticity.base import Condition, Lab, Run, Task, Trial, learning_curve
from neurosim.experiments.portrait import bars
from neurosim.io import bundled
from neurosim.io.pictures import open_pictures
from neurosim.io.resources import ordered_map, require_memory, thread_count
from neurosim.learning.experience import Experience, make_experience
from neurosim.learning.sequences import starts_of
from neurosim.learning.vectors import Lesson
from neurosim.model.arrays import BoolArray, FloatArray
from neurosim.model.network import Learning, Retina
from neurosim.model.rules import Constants, State, Turn
from neurosim.model.seeds import named_rng
from neurosim.model.weights import Prototypes
from neurosim.stimuli.views import resample

FIELD, COLUMNS, SPACING, RIVALS = 7, 4, 3, 16  # of simple cells: pixels, columns a side, pixels, cells in a column
PATCH = FIELD + (COLUMNS - 1) * SPACING
CENTRE_PX, SURROUND_PX = 1.4 / 1.6, 1.4
LONGEST = 200  # frames at one place
MIN_LIKENESS = 0.5  # the usual correlation of successive frames


class Video(Task):
    """`patch_frames` are cut from the video, and repeated until each layer has seen `frames`."""

    name: Literal["video"]
    side_px: Annotated[int, Field(ge=32, le=2048)] = 120
    stills: bool = False
    turned: bool = True
    patch_frames: Annotated[int, Field(ge=1000, le=5_000_000)] = 100_000
    frames: Annotated[int, Field(ge=1000, le=100_000_000)] = 800_000
    units: Annotated[int, Field(ge=2, le=32)] = 4

    stand_in: ClassVar[str] = "shipped photographs in motion"
    side_by_side: ClassVar[bool] = False  # conditions share their seed's simple cells

    @property
    def makes(self) -> dict[str, tuple[str, ...]]:
        values = ("purity", "pool_size", "overlap", "binary_share", "simple_selectivity")
        return {"conditions": values, "courses": ("learning",), "images": ("simple_cells", "pools")}

    def prepare(self, lab: Lab) -> Run:
        layers = {one: one.pools(self.units, lab.origin, p=6, q=2, r=0.5) for one in lab.conditions.values()}
        require_memory(4096 * self.patch_frames, f"{lab.origin}: the patches", "Lower task.patch_frames.")
        pictures = open_pictures(bundled.PHOTOGRAPHS if lab.pictures is None else lab.pictures)
        are_frames = lab.pictures is not None and not self.stills
        settings = Learning(passes=1 if are_frames else None, trace_frames=500, frames_per_still=48, motion=("shift",))
        seen = make_experience(
            pictures, Retina(field_deg=self.side_px, pixels_per_deg=1), settings, are_frames, lab.seed
        )
        sequences = self._patches(seen, lab)
        lab.summary |= {"clips": int(seen.starts[: self.patch_frames].sum()), "patch_frames": sum(map(len, sequences))}

        @lru_cache(maxsize=1)
        def simple_cells(seed: int) -> tuple[FloatArray, Lesson]:
            rng = named_rng(seed, "patches")
            turns = rng.integers(4, size=len(sequences)) * self.turned
            drawn = [np.rot90(sequences[one], turns[one], (1, 2)) for one in rng.permutation(len(sequences))]
            patches, starts = np.concatenate(drawn), starts_of(drawn)
            passes = -(-self.frames // len(patches))
            column = partial(_column, patches, starts, passes, seed)
            weights, rates = zip(*ordered_map(column, range(COLUMNS**2), thread_count(lab.jobs)), strict=True)
            on, off = np.vstack(weights).reshape(-1, 2, FIELD, FIELD).swapaxes(0, 1)
            return on - off, Lesson(np.hstack(rates), np.tile(np.arange(len(patches)), passes), np.tile(starts, passes))

        def run(seed: int, condition: Condition, show: bool) -> Trial:
            fields, lesson = simple_cells(seed)
            course, tuning = lab.course(layers[condition], condition, lesson, seed), orientation_vectors(fields)
            weights, purities = course[-1], [purity(one, tuning) for one in course]
            scaled = weights / np.maximum(weights.max(1, keepdims=True), 0.01)
            pooled = scaled > 0.5
            values = {
                "purity": purities[-1],
                "pool_size": pooled.sum(1).mean(),
                "overlap": (pooled.sum(0) > 1).sum() / max(pooled.any(0).sum(), 1),
                "binary_share": np.mean((scaled < 0.05) | (scaled > 0.95)),
                "simple_selectivity": np.median(np.abs(tuning)),
            }
            trial = Trial(values, {"learning": learning_curve("frames", len(lesson.order), purities)}, weights=weights)
            if show:
                tiles = [resample(0.5 + one / (2 * np.abs(one).max() or 1), (48, 48)) for one in fields[: 4 * RIVALS]]
                trial.pictures["simple_cells"] = {f"column {n + 1}": tiles[n * RIVALS :][:RIVALS] for n in range(4)}
                cells, angles_deg = np.arange(len(fields))[None], -np.angle(tuning, deg=True) / 2
                places = cells * COLUMNS**2 + cells // RIVALS
                pools = [Prototypes(COLUMNS, one[None], places) for one in weights]
                trial.pictures["pools"] = {"": [bars(one, angles_deg, 0.05) for one in pools]}
            return trial

        return run

    def _patches(self, seen: Experience, lab: Lab) -> list[FloatArray]:
        """Sequences, (frame, y, x), of the difference of Gaussians at fixed random places."""
        from scipy.ndimage import gaussian_filter

        frames, rng, sequences = min(len(seen.stream), self.patch_frames), named_rng(lab.seed, "places"), []
        cuts, likeness, image = seen.starts[:frames] | (np.arange(frames) % LONGEST == 0), [0.0], np.zeros(1)
        for first, stop in itertools.pairwise([*np.flatnonzero(cuts), frames]):
            y, x = rng.integers(self.side_px - PATCH - FIELD + 2, size=(2, self.patch_frames // frames)) + FIELD // 2
            patches = np.empty((len(y), stop - first, PATCH, PATCH), np.float32)
            for index in range(first, stop):
                before, image = image, seen.stream.luminance(index)[0]
                likeness.append(float(correlation(before.ravel(), image.ravel())) if index > first else 0)
                centre, surround = (gaussian_filter(image, one, radius=FIELD // 2) for one in (CENTRE_PX, SURROUND_PX))
                patches[:, index - first] = sliding_window_view(centre - surround, (PATCH, PATCH))[y, x]
                lab.progress("Cutting patches", index + 1, frames)
            sequences += list(patches)
        if np.median(np.nan_to_num(likeness)) < MIN_LIKENESS:
            raise NeurosimError(
                f"{seen.origin}: its pictures are blank, or too unlike one another to be frames. Give video, "
                "or for stills add --set task.stills=true."
            )
        return sequences


def _column(patches: FloatArray, starts: BoolArray, passes: int, seed: int, number: int) -> tuple[FloatArray, ...]:
    """Return one column's weights, (cell, ON and OFF afferent), and with those frozen its rates, (frame, cell)."""
    top, left = SPACING * np.array(divmod(number, COLUMNS))
    signed = patches[:, top : top + FIELD, left : left + FIELD].reshape(len(patches), -1)
    inputs = np.maximum(np.hstack([signed, -signed]), 0)
    constants = Constants.of(Condition(rule="competitive").pools(RIVALS, "", p=1, q=2, r=0.5), inputs.shape[1], 1)
    state = State.fresh(named_rng(seed, f"column {number}").random((RIVALS, inputs.shape[1])), inputs.shape[1])
    turn = Turn(state, inputs, starts)
    for _ in range(passes):
        make_learner("numba", constants)(turn)
    return state.weights, make_learner("numba", constants._replace(rate=0.0))(turn)[0].astype(np.float32)


def purity(weights: FloatArray, tuning: np.typing.NDArray[np.complex128]) -> float:
    """1 if each unit pools simple cells of one orientation, and 0 if of all alike. A unit that pools none counts 0."""
    return float(np.mean(np.abs(weights @ np.exp(1j * np.angle(tuning))) / np.maximum(weights.sum(1), 1)))
