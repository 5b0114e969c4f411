"""The choices of a comparison, and the kind of protocol that makes one."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from neurosim.experiments.claims import Claim
from neurosim.model.description import Description, Several


class Options(Description):
    method: Literal["ridge", "pls"] = "ridge"
    folds: Annotated[int, Field(ge=3, le=100)] = 5
    grid: PositiveInt = 4
    layers: tuple[str, ...] = ()
    areas: tuple[str, ...] = ()
    fit: tuple[Literal["cadieu", "apc"], ...] = ()


class ComparisonProtocol(Options):
    """`blocks` names days that are scored again, with runs of so many images kept in one fold."""

    kind: Literal["compare"]
    description: str = ""
    recordings: Literal["cowley", "kriegeskorte"]
    blocks: dict[str, PositiveInt] = {}  # noqa: RUF012
    claims: Several[Claim] | None = None

    def list_estimate_keys(self, layers: Sequence[str] = ("*",)) -> list[str]:
        """Return patterns of the summary keys that have intervals. `layers` also holds the areas, in lower case."""
        rows = [*layers, "all", "pixels", "shuffled"]
        keys = [f"{row}_rsa" for row in (*rows, "highest", "highest_minus_pixels")]
        if self.recordings == "kriegeskorte":
            return [f"{part}_{key}" for part in ("monkey_it", "human_it") for key in (*keys, "other_species_rsa")]
        fits = [row for kind in self.fit for row in (["apc2", "apc4"] if kind == "apc" else [kind])]
        keys += [f"{row}_{score}" for row in (*rows, "best", *fits) for score in ("median_r", "normalised_r")]
        keys += ["best_minus_pixels_median_r", *(f"{row}_minus_best_median_r" for row in fits), "noise_ceiling"]
        return ["best_median_r", *(f"day_*_{key}" for key in keys)]
