"""The kinds of layer, as users describe them."""

import math
from abc import abstractmethod
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from neurosim.model.description import Description, Name, Several

MAX_SIDE_PX = 16_384
MAX_TYPES = 1_000_000
MAX_DELAY_MS = 1000
MAX_Q = 64  # x^q must fit in a float64 for every rate that matters
MAX_MAGNITUDE = 1e6  # squares and products of such constants stay finite in float32

Bounded = Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
Scale = Annotated[float, Field(ge=1 / MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
Gain = Annotated[float, Field(ge=0, le=MAX_MAGNITUDE)]
Extent = Annotated[int, Field(gt=0, le=MAX_SIDE_PX)]
Share = Annotated[float, Field(gt=0, lt=1)]
Exponent = Annotated[int, Field(ge=1, le=MAX_Q)]

HebbianRule = Literal["foldiak", "previous-frame", "einhauser", "masquelier", "competitive"]
Rule = Literal["imprint", "random", "trace", "persistence", HebbianRule]
FilterRule = Literal["pca", "zca", "random", "ica", "infomax", "sparse", "isa", "sfa", "slow-subspaces"]
CircuitName = Literal["feedforward", "feedback", "mutual-inhibition", "spiking"]


class _Layer(Description):
    area: Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]
    tau_ms: PositiveFloat = 5.0
    delay_ms: Annotated[float, Field(ge=0, le=MAX_DELAY_MS)] = 0.0
    adaptation: Annotated[float, Field(ge=0, le=10)] = 0.0
    adaptation_ms: PositiveFloat = 100.0
    noise: Annotated[float, Field(ge=0, le=1)] = 0.0
    recorded: bool | None = None


class Wired(_Layer):
    """A layer with synapses. In Brian2, a `circuit` of interneurons can take the place of its formula."""

    circuit: Literal["ideal", CircuitName] = "ideal"
    inhibition_ms: PositiveFloat | None = None
    inhibition: Annotated[float, Field(gt=0, le=1e4)] = 20.0
    cells: Annotated[int, Field(gt=0, le=10_000)] = 32

    @property
    def interneuron_ms(self) -> float:
        """Spikes need a slower synapse to be averaged."""
        return self.inhibition_ms or (10.0 if self.circuit == "spiking" else 2.0)


class Seeing(_Layer):
    """A layer on the retina, with a unit at every pixel and one band for each of `sizes_px`."""

    sizes_px: Several[Annotated[int, Field(ge=3, le=255)]]

    @property
    def source(self) -> tuple[str, ...]:
        return ()

    @property
    def circuit(self) -> str:
        return "ideal"

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if any(size % 2 == 0 for size in self.sizes_px):
            raise ValueError("sizes_px holds an even size, which has no centre pixel. Use odd sizes.")
        return self


class Moving(Seeing):
    """Motion detectors, which compare the screen with that of `lag_ms` earlier. A direction of 90 is upwards."""

    operation: Literal["motion"]
    directions_deg: Several[Bounded] = (0.0, 90.0, 180.0, 270.0)
    lag_ms: Annotated[float, Field(gt=0, le=MAX_DELAY_MS)] = 40.0
    speed_deg_s: Scale = 2.5
    k: Annotated[float, Field(ge=1e-9, le=MAX_MAGNITUDE)] = 1e-3

    @property
    def features(self) -> int:
        return len(self.directions_deg)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if min(self.sizes_px) < 5:
            raise ValueError("sizes_px must be 5 or more, which is the reach of one smoothed gradient.")
        return self


class Opponents(Seeing):
    """An ON and an OFF cell at each pixel for luminance, red against green, and blue against yellow."""

    operation: Literal["opponent"]
    sizes_px: tuple[Literal[1]] = (1,)
    gains: tuple[Gain, Gain, Gain] = (1.0, 1.0, 1.0)

    @property
    def features(self) -> int:
        return 2 * len(self.gains)


class Filtering(Seeing):
    """Simple cells on the retina: one band for each filter size, one feature for each filter and sign."""

    rectify: Literal["half", "full"] = "half"
    normalise: bool = True

    @property
    @abstractmethod
    def filters(self) -> int: ...

    @property
    def features(self) -> int:
        return self.filters * self.signs

    @property
    def signs(self) -> int:
        """How many features share a filter: its two opposite phases, or their sum alone."""
        return 2 if self.rectify == "half" else 1

    @property
    def pooled_filters(self) -> int:
        """How many neighbouring filters a complex cell takes in."""
        return 1


class LearntFilters(Filtering):
    """Filters that are learnt at the smallest size, and enlarged to the others."""

    operation: Literal["filters"]
    types: Annotated[int, Field(gt=0, le=10_000)]
    subspace_size: PositiveInt = 1
    rule: FilterRule = "ica"
    patches: Annotated[int, Field(gt=0, le=10_000_000)] = 50_000
    max_iter: PositiveInt | None = None

    @property
    def filters(self) -> int:
        return self.types

    @property
    def pooled_filters(self) -> int:
        return self.subspace_size

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.types % self.subspace_size:
            raise ValueError(f"types is {self.types}. Use a multiple of subspace_size, {self.subspace_size}.")
        if self.max_iter and self.rule in ("pca", "zca", "random", "sfa"):
            raise ValueError(f"max_iter does nothing under the rule {self.rule}. Leave it out.")
        if self.subspace_size > 1 and self.rule not in ("isa", "slow-subspaces", "random"):
            raise ValueError(f"rule is {self.rule}, which learns no subspaces. Use isa or slow-subspaces.")
        return self


class Gabors(Filtering):
    operation: Literal["gabor"]
    orientations_deg: Several[Bounded] = (90.0, -45.0, 0.0, 45.0)
    wavelengths_px: Several[Annotated[float, Field(ge=2, le=MAX_MAGNITUDE)]] | None = None
    sigma_over_wavelength: Annotated[float, Field(ge=0.01, le=MAX_MAGNITUDE)] = 0.8
    aspect: Scale = 0.3
    phase_deg: Several[Bounded] = (0.0,)

    @property
    def filters(self) -> int:
        return len(self.orientations_deg) * len(self.phase_deg)

    @property
    def pooled_filters(self) -> int:
        return len(self.phase_deg)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.wavelengths_px is None and max(self.sizes_px) > 99:
            raise ValueError("sizes_px goes past 99, where the published wavelengths fail. Give wavelengths_px.")
        if self.wavelengths_px and len(self.wavelengths_px) != len(self.sizes_px):
            raise ValueError(f"wavelengths_px needs one value for each of the {len(self.sizes_px)} sizes.")
        return self


class Plasticity(Description):
    """The constants of one layer's rule. Those that are None have the rule's own defaults."""

    trace: bool = True
    delta: Annotated[float, Field(gt=0, le=1)] | None = None
    rate: Annotated[float, Field(gt=0, le=0.2)] | None = None
    adaptation_frames: Gain | None = None
    self_excitation: Gain = 0.0
    sharpness: Annotated[int, Field(ge=0, le=MAX_Q)] | None = None
    sites: Annotated[int, Field(gt=0, le=10_000)] = 16
    candidates: Annotated[float, Field(ge=1, le=100)] = 2.5
    whitening: Annotated[float, Field(ge=0, le=1)] = 1.0


class Tuning(Wired):
    """Units with weights: each type applies its own to a window on its sources, at every position and band.

    S units compare the window with a stored pattern. `weighted` units are C units whose pools are learnt.
    """

    operation: Literal["gaussian", "dot-sigmoid", "dot-rectified", "weighted"]
    source: Several[Name]
    types: Several[Annotated[int, Field(gt=0, le=MAX_TYPES)]]
    window: Several[Annotated[int, Field(gt=0, le=255)]] = (1,)
    afferents: PositiveInt | Literal["all"] = "all"
    sigma: Annotated[float, Field(ge=1e-3, le=MAX_MAGNITUDE)] = 1 / 3
    relative_sigma: bool = True
    slope: Scale = 20.0
    threshold: Bounded = 0.85
    k: Scale = 0.01
    p: Exponent = 33
    q: Exponent = 32
    r: Annotated[float, Field(ge=0, le=1)] = 1.0
    rule: Rule = "imprint"
    plasticity: Plasticity = Plasticity()
    imprint_band: NonNegativeInt | None = None

    @property
    def groups(self) -> list[tuple[int, int]]:
        """(window, number of types), in the order of the layer's features."""
        return list(zip(self.window, _repeat(self.types, len(self.window)), strict=True))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.types) not in (1, len(self.window)):
            raise ValueError(f"types needs one value, or one for each of the {len(self.window)} windows.")
        if self.operation == "weighted" and self.afferents != "all":
            raise ValueError('afferents are what weighted units learn to choose. Use "all".')
        if self.operation == "weighted" and self.rule in ("trace", "persistence"):
            raise ValueError(f"rule is {self.rule}, which selects patterns and cannot learn a pool. Use foldiak.")
        if self.operation == "weighted" and self.circuit != "ideal":
            raise ValueError('circuit is for tuning and pooling, and weighted units have none. Use "ideal".')
        if self.operation == "dot-rectified" and (self.afferents, self.circuit) != ("all", "ideal"):
            raise ValueError('operation is dot-rectified, which takes "all" afferents and no circuit. Remove those.')
        if self.operation == "dot-rectified" and self.rule not in ("imprint", "random", "foldiak", "previous-frame"):
            raise ValueError(f"rule is {self.rule}, which cannot learn signed weights. Use foldiak or imprint.")
        if self.circuit == "mutual-inhibition":
            raise ValueError("circuit is mutual-inhibition, which takes a max. Use feedforward, feedback or spiking.")
        return self


class Pooling(Wired):
    """C units: each pools one feature of its source over neighbouring positions and bands."""

    operation: Literal["softmax", "max", "energy"]
    source: Annotated[Several[Name], Field(max_length=1)]
    window: Several[Extent] | Literal["global"]
    stride: Several[Extent] | None = None
    bands: Several[Several[NonNegativeInt]] | None = None
    centred: bool = False
    q: Exponent = 32
    p: Exponent = 2
    r: Annotated[float, Field(gt=0, le=1)] = 0.5

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.operation == "energy" and (self.window == "global" or self.circuit != "ideal"):
            raise ValueError("operation is energy, which has no global window and no circuit. Use softmax.")
        return self

    def energy_gains(self, source_bands: int) -> list[float]:
        """For each band, what makes a sum the mean over a whole window's positions and bands."""
        return [1 / (len(bands) * window**2) for bands, window, _ in self.pools(source_bands)]

    def pools(self, source_bands: int) -> list[tuple[tuple[int, ...], int, int]]:
        """(source bands, window, stride) for each band. A global window is one that no map can exceed."""
        every = tuple(range(source_bands))
        if self.window == "global":
            return [(bands, MAX_SIDE_PX, MAX_SIDE_PX) for bands in self.bands or [every]]
        groups = self.bands or [(band,) for band in every]
        windows, strides = _repeat(self.window, len(groups)), _repeat(self.stride or self.window, len(groups))
        return list(zip(groups, windows, strides, strict=True))


class Dividing(Wired):
    """Divisive normalisation: each unit relays one afferent, over the activity of all features in a window."""

    operation: Literal["divisive"]
    source: Several[Name]
    window: Annotated[Several[Annotated[int, Field(gt=0, le=255)]], Field(max_length=1)] = (1,)
    k: Scale = 0.05
    r: Annotated[float, Field(gt=0, le=2)] = 1.0
    gain: Scale = 0.25
    circuit: Literal["ideal"] = "ideal"

    @model_validator(mode="after")
    def _validate_gain(self) -> Self:
        if abs(math.log10(self.gain)) > 25 * self.r:
            raise ValueError(
                f"r is {self.r:g}, so gain^(1/r) exceeds the range of float32. Raise r, or set gain nearer 1."
            )
        return self


Layer = Gabors | LearntFilters | Moving | Opponents | Tuning | Pooling | Dividing


def _repeat(values: tuple[int, ...], count: int) -> tuple[int, ...]:
    return values * count if len(values) == 1 else values
