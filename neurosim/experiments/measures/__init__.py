"""The measures that a protocol can name. Each labels the arrays of one function in `analysis`."""

from typing import Annotated

from pydantic import Field

from neurosim.experiments.measures.distributions import Distribution
from neurosim.experiments.measures.fits import AngleCurvature, Kernel
from neurosim.experiments.measures.pictures import BestStimuli, Chart, CriticalFeature, Optimum
from neurosim.experiments.measures.populations import Decode, DecodeTrials, ViewTuned
from neurosim.experiments.measures.preferences import (
    ClassPreference,
    Correlation,
    Modulation,
    PreferenceCorrelation,
    Retention,
    Sparseness,
)
from neurosim.experiments.measures.timing import Latency
from neurosim.experiments.measures.together import MaxIndex, SensoryInteraction, SummationSlope
from neurosim.experiments.measures.tuning import (
    FieldSize,
    Harmonic,
    NakaRushton,
    OrthogonalRatio,
    Peak,
    Summation,
    Width,
)

AnyMeasure = Annotated[
    Width | Peak | Harmonic | OrthogonalRatio | Summation | NakaRushton | FieldSize | Latency
    | MaxIndex | SensoryInteraction | SummationSlope
    | Sparseness | Retention | PreferenceCorrelation | Modulation | ClassPreference | Correlation
    | Distribution | Decode | DecodeTrials | ViewTuned | Kernel | AngleCurvature
    | BestStimuli | Chart | Optimum | CriticalFeature,
    Field(discriminator="kind"),
]  # fmt: skip
