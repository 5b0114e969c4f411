"""One condition of a coding protocol. The keys are explained in docs/coding.md."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from neurosim.analysis.energy import STRIDE, Kind
from neurosim.learning.coding.cells import IN_TIME
from neurosim.learning.coding.patches import Sampling, idle_keys
from neurosim.learning.coding.scenes import CHANNELS, Viewing
from neurosim.learning.coding.stages import Staging
from neurosim.model.description import Description, Several
from neurosim.model.layers import FilterRule


class Method(Description):
    """A learner, and those of its parameters that differ from the estimator's own."""

    name: Literal[FilterRule, "quadratic-sfa"] = "ica"
    n_components: PositiveInt | Annotated[float, Field(gt=0, le=1)] | None = None
    n_units: Annotated[int, Field(gt=0, le=10_000)] | None = None
    subspace_size: PositiveInt | None = None
    penalty: Literal["cauchy", "l1"] | None = None
    error: Literal["l2", "l1"] | None = None
    alpha: PositiveFloat | None = None
    max_iter: NonNegativeInt | None = None
    tol: PositiveFloat | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.max_iter == 0 and self.name in ("ica", "infomax"):
            raise ValueError('max_iter is 0. For filters that have not learnt, use the name "random".')
        return self


class Filters(Description):
    """Fixed quadrature pairs, of every wavelength and of envelopes in even steps."""

    kind: Kind = "gabor"
    wavelengths_px: Several[Annotated[float, Field(ge=2.5, le=64)]] = (4, 6, 8, 12, 16)
    patches_px: Several[Annotated[int, Field(ge=32, le=1024, multiple_of=2 * STRIDE)]] = (64, 128, 256, 512)
    steps_per_octave: Annotated[int, Field(ge=1, le=12)] = 3
    aspect: Annotated[float, Field(ge=0.25, le=4)] = 1.0
    views: Annotated[int, Field(ge=2, le=1000)] = 48

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key, values in ("wavelengths_px", self.wavelengths_px), ("patches_px", self.patches_px):
            if sorted(set(values)) != list(values):
                raise ValueError(f"{key} must rise.")
        if self.patches_px[0] < 2 * self.wavelengths_px[-1]:
            raise ValueError("patches_px must each hold two of the longest wavelength.")
        return self


class Threshold(Description):
    """Cells whose potential is a sinusoid about a mean, and whose rate is a power of its excess over a threshold."""

    cells: Annotated[int, Field(ge=100, le=1_000_000)] = 5000
    law: Literal["cauchy", "gaussian"] = "cauchy"
    scale: PositiveFloat = 2.2
    exponent: Annotated[float, Field(gt=0, le=10)] = 1.0
    rectify: bool = True


class Recipe(Description):
    scenes: Viewing = Viewing()
    patches: Sampling = Sampling()
    stage: Staging = Staging()
    learner: Method = Method()
    fields: Literal["filters", "bases"] = "filters"
    filters: Filters = Filters()
    threshold: Threshold = Threshold()

    @property
    def is_linear(self) -> bool:
        return self.learner.name != "quadratic-sfa" and not self.stage.rectify

    @property
    def in_colour(self) -> bool:
        return CHANNELS[self.scenes.channels] == 3

    def steps(self, measures: Sequence[str]) -> int:
        """For how many moments each patch is followed."""
        return 2 if "slowness_cost" in measures or self.learner.name in IN_TIME else 1

    def idle_keys(self, steps: int) -> set[str]:
        """Those that nothing reads, given the others."""
        own = {"cones": {"s_share"}, "gabors": {"wavelength_px", "orientations", "places"}}
        stage = {f"stage.{key}" for kind, keys in own.items() if kind != self.stage.kind for key in keys}
        return stage | idle_keys(self.scenes, self.patches, steps)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.stage.kind == "cones" and not (self.in_colour and self.patches.frames == 1):
            raise ValueError("stage.kind is cones, which needs stills in colour. Set scenes.channels to cones.")
        if self.stage.kind == "gabors" and (self.scenes.channels != "grey" or self.patches.frames > 1):
            raise ValueError("stage.kind is gabors, which needs grey stills. Set scenes.channels to grey.")
        if self.stage.kind != "gabors" and (self.stage.rectify or self.stage.gain_control):
            raise ValueError("stage.rectify and stage.gain_control act on filters. Set stage.kind to gabors.")
        if self.scenes.channels == "stereo" and (self.patches.frames > 1 or self.learner.name in IN_TIME):
            raise ValueError("scenes.channels is stereo, whose pairs are stills. Use one frame, and another learner.")
        if self.scenes.source != "pictures" and self.scenes.channels != "grey" and not self.scenes.pictures:
            raise ValueError(f"scenes.source is {self.scenes.source}, which is grey. Set scenes.channels to grey.")
        return self
