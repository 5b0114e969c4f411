"""The kind of protocol that tests circuits. Keys are explained in docs/dynamics.md."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from neurosim.experiments.claims import Claim
from neurosim.model.description import Description, Name, Several

MEASURES = ("error", "settling_ms")
KEYS = (
    "circuit",
    "operation",
    "tau_ms",
    "inhibition_ms",
    "inhibition",
    "cells",
    "q",
    "sigma",
    "slope",
    "threshold",
    "k",
)


class CircuitProtocol(Description):
    """Each of `circuits` is the model's `layer` with some keys changed."""

    kind: Literal["circuits"]
    description: str = ""
    model: str | None = None
    pictures: str = "photographs"
    layer: Several[Name]  # the first of these that has circuits
    patterns: Annotated[int, Field(ge=5, le=10_000)] = 60
    duration_ms: Annotated[float, Field(ge=100, le=10_000)] = 200.0
    circuits: Annotated[dict[Name, dict[str, Any]], Field(min_length=1)]
    claims: tuple[Claim, ...] = ()

    @property
    def recordings(self) -> None:
        return None

    @property
    def shows_pictures(self) -> bool:
        return True

    def list_estimate_keys(self) -> list[str]:
        """Return the summary keys that have intervals."""
        return [f"{circuit}_{measure}" for circuit in self.circuits for measure in MEASURES]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, keys in self.circuits.items():
            for key in set(keys) - set(KEYS):
                raise ValueError(f"circuits.{name}.{key} is not a key of a circuit. Choose from {', '.join(KEYS)}.")
        return self
