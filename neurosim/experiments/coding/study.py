"""One condition at work: its scenes, patches and cells, each made when a measure first asks for it."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import xarray as xr

from neurosim.analysis.gabors import Gabors, fit_gabors
from neurosim.experiments.coding.recipe import Recipe
from neurosim.io.pictures import Images
from neurosim.learning.coding.cells import Cells
from neurosim.learning.coding.fitting import fitted
from neurosim.learning.coding.patches import Patches, patch_shape, sample
from neurosim.learning.coding.scenes import Scenes, open_scenes
from neurosim.learning.coding.stages import Stage
from neurosim.model.arrays import FloatArray
from neurosim.model.responder import Progress
from neurosim.model.seeds import named_rng

HELD_OUT = 5000, 30_000  # patches: the larger they are, the fewer

# Luminance, red against green, and both against blue; or the same of L, M and S.
OPPONENT = np.array([[1, 1, 1], [1, -1, 0], [1, 1, -2]]) / np.sqrt([[3], [2], [6]])

Form = Literal["median", "mean", "angle", "scenes", "draws", "curves"]
"""What a measure gives. Over units, with that statistic or on a circle; a mean for each scene;
an estimate and then its bootstrap draws; or curves, (series, x[, end])."""


class Group(NamedTuple):
    """Measures that are taken together, in the conditions to which they `apply`."""

    take: Callable[[Study], Mapping[str, Any]]
    forms: Mapping[str, Form]
    needs: str = ""
    apply: Callable[[Recipe], bool] = lambda recipe: True


@dataclass
class Study:
    """`shelf` passes the last patches and cells on to the next condition, which may need the same."""

    name: str
    recipe: Recipe
    data: Images | None
    steps: int  # for which each patch is followed
    seed: int
    jobs: int | None
    progress: Progress
    shelf: dict[str, tuple[Hashable, Any]]
    scenes: Scenes | None = field(default=None, init=False)

    def _shared[T](self, what: str, key: Hashable, make: Callable[[], T]) -> T:
        if self.shelf.get(what, [None])[0] != key:
            self.shelf.pop(what, None)
            self.shelf[what] = key, make()
        return self.shelf[what][1]

    def open(self, frames: int) -> Scenes:
        key = self.recipe.scenes, frames
        self.scenes = self._shared("scenes", key, lambda: open_scenes(self.data, self.recipe.scenes, frames, self.seed))
        return self.scenes

    @cached_property
    def _stage(self) -> Stage | None:
        return self.recipe.stage.build(self.recipe.patches.side_px, named_rng(self.seed, "stage"))

    @cached_property
    def patches(self) -> tuple[Patches, Patches]:
        """Those to learn from, as the learner sees them, and the held-out ones, as pixels."""
        recipe, scenes = self.recipe, self.open(self.recipe.patches.frames + self.steps - 1)
        held = int(np.clip(2**24 // np.prod(patch_shape(scenes, recipe.patches)), *HELD_OUT))
        return self._shared(
            "patches",
            (recipe.scenes, recipe.patches, recipe.stage, self.steps),
            lambda: sample(scenes, recipe.patches, self.seed, self.steps, held, self._stage, self.jobs, self.progress),
        )

    @cached_property
    def cells(self) -> Cells:
        recipe, learnt = self.recipe, self.patches[0].values
        parameters, key = recipe.learner.model_dump(exclude_none=True), recipe.model_copy(update={"fields": ""})
        learner = self._shared(
            "cells", key, lambda: fitted(recipe.learner.name, parameters, learnt, self.seed, self.jobs)
        )
        assert self.scenes
        return Cells(learner, patch_shape(self.scenes, recipe.patches), recipe.scenes.whiten, self._stage, self.name)

    def held_out(self, step: int = 0) -> FloatArray:
        """As the learner sees them."""
        return self.cells.inputs(self.patches[1].values[:, step])

    @cached_property
    def fields(self) -> FloatArray:
        """(unit, time, channel, y, x)"""
        return self.cells.on_scenes() if self.recipe.fields == "filters" else self.cells.fields("bases")

    @cached_property
    def colour_shares(self) -> FloatArray:
        """(unit, opponent axis): how much of a unit's held-out variance each axis brings.

        Weights alone would mislead, since the axes differ in variance a hundredfold.
        """
        filters, pixels = self.cells.fields(), self.patches[1].values[:, 0]
        pixels = pixels - pixels.mean(0)
        with_pixels = (pixels @ filters.reshape(len(filters), -1).T.astype(np.float32)).T @ pixels
        by_axis = np.einsum("ac,utcyx->uatyx", OPPONENT, filters)
        shares = np.einsum("uatyx,ac,utcyx->ua", by_axis, OPPONENT, with_pixels.reshape(filters.shape), optimize=True)
        return shares / shares.sum(1, keepdims=True)

    @cached_property
    def planes(self) -> FloatArray:
        """(unit, y, x): each field in its strongest frame and eye, or along its own opponent axis."""
        fields = self.fields
        if self.recipe.in_colour:
            fields = np.einsum("uc,utcyx->utyx", OPPONENT[self.colour_shares.argmax(1)], fields)
        every = fields.reshape(len(fields), -1, *fields.shape[-2:])
        return every[np.arange(len(every)), np.linalg.norm(every, axis=(2, 3)).argmax(1)]

    @cached_property
    def gabors(self) -> Gabors:
        return fit_gabors(self.planes)


def curves(values: Any, series: tuple[str, Any], along: tuple[str, Any]) -> xr.DataArray:
    """From (series, x), or (series, x, 3) with the ends of intervals."""
    coords = {series[0]: np.array(series[1], str), along[0]: np.asarray(along[1], float)}
    coords |= {"end": np.array(["value", "low", "high"])} if np.ndim(values) == 3 else {}
    return xr.DataArray(np.asarray(values, float), coords, list(coords))


def only(where: Any, values: Any) -> FloatArray:
    """NaN for the units to which a measure does not apply."""
    return np.where(where, values, np.nan)
