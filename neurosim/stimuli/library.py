"""The stimuli that a protocol can name, and how their lengths are given relative to a receptive field."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

from neurosim.errors import NeurosimError
from neurosim.stimuli import figures, gratings, noise, photographs
from neurosim.stimuli.screen import Stimulus

KINDS: dict[str, type[Stimulus]] = {
    "bar": figures.Bar,
    "edge": figures.Edge,
    "grating": gratings.Grating,
    "annulus": gratings.Annulus,
    "plaid": gratings.Plaid,
    "polar": gratings.Polar,
    "hyperbolic": gratings.Hyperbolic,
    "white-noise": noise.WhiteNoise,
    "sparse-noise": noise.SparseNoise,
    "mask": noise.Mask,
    "shape": figures.Shape,
    "paperclip": figures.Paperclip,
    "object": photographs.Object,
    "sequence": photographs.Stream,
    "texture": photographs.Texture,
}
ANGLES = {"orientation_deg", "phase_deg", "rotation_deg", "angle_deg"}


@cache
def parameters(kind: str) -> dict[str, tuple[str, int]]:
    """For each key that may be written: the parameter that it sets, and the power of the field's size that scales it.

    `size_rf` is `size_deg` in receptive-field widths, and `frequency_per_rf` is `frequency_cpd` in cycles a field.
    """
    keys = {}
    for name in KINDS[kind].model_fields:
        keys[name] = name, 0
        if name.endswith("_deg") and name not in ANGLES:
            keys[name.removesuffix("deg") + "rf"] = name, 1
        elif name.endswith("_cpd"):
            keys[name.removesuffix("cpd") + "per_rf"] = name, -1
    return keys


def parse_number(value: float | str) -> float | str:
    """Return a quoted finite number as a float, and any other value unchanged."""
    try:
        number = float(value)
    except ValueError:
        return value
    return number if math.isfinite(number) else value


def make_stimulus(kind: str, given: Mapping[str, Any], rf_deg: float, origin: str) -> Stimulus:
    values = {}
    for key, value in given.items():
        name, power = parameters(kind)[key]
        if name in values:
            raise NeurosimError(f'{origin}: {name} is also given relative to the field. Set one of the two to "unset".')
        values[name] = value
        if power:
            relative_value = parse_number(value)
            if isinstance(relative_value, str):
                raise NeurosimError(f"{origin}: {key} is {value!r}. Give a finite number.")
            values[name] = relative_value * rf_deg**power
    return KINDS[kind].parse(values, origin)
