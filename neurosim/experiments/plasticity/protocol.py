"""The kind of protocol that learns. Keys are explained in docs/plasticity.md."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from neurosim.errors import suggest
from neurosim.experiments.claims import Claim
from neurosim.experiments.plasticity.base import Condition
from neurosim.experiments.plasticity.faces import Faces
from neurosim.experiments.plasticity.lines import Lines
from neurosim.experiments.plasticity.rearing import Diet, Swap
from neurosim.experiments.plasticity.video import Video
from neurosim.experiments.plasticity.views import Views
from neurosim.experiments.plasticity.walkers import Walkers
from neurosim.model.description import Description, Name
from neurosim.model.result import Panel
from neurosim.model.rules import READ_BY

CONTRASTS = {"difference": "gain_over", "ratio": "ratio_to"}  # how each is written in a summary's key


class LearningProtocol(Description):
    """`contrasts` set the first condition against each other one, seed by seed."""

    kind: Literal["learn"]
    description: str = ""
    seeds: Annotated[int, Field(ge=2, le=10_000)] = 5
    pictures: str | None = None
    task: Annotated[Lines | Video | Faces | Views | Swap | Diet | Walkers, Field(discriminator="name")]
    conditions: Annotated[dict[Name, Condition], Field(min_length=1)]
    contrasts: dict[Name, Literal["difference", "ratio"]] = {}  # noqa: RUF012
    claims: tuple[Claim, ...] = ()
    panels: tuple[Panel, ...] = ()

    @property
    def recordings(self) -> None:
        return None

    @property
    def shows_pictures(self) -> bool:
        return bool(self.task.stand_in)

    @property
    def shown_panels(self) -> list[Panel]:
        plain = [Panel(kind=kind, data=name) for kind, names in self.task.makes.items() for name in names]
        return list(self.panels) or plain

    def list_estimate_keys(self) -> list[str]:
        """Return the summary keys that have intervals."""
        measures = self.task.makes["conditions"]
        controls = list(self.conditions)[1:]
        return [
            *measures,
            *(f"{measure}_{condition}" for measure in measures for condition in self.conditions),
            *(f"{measure}_{CONTRASTS[kind]}_{name}" for measure, kind in self.contrasts.items() for name in controls),
        ]

    @model_validator(mode="after")
    def _check(self) -> Self:
        makes = self.task.makes | {"weights": ("weights",)}
        values = makes["conditions"]
        usual, unread = Condition(rule="random"), {"diet"} if self.task.name != "diet" else set()
        unread |= {"sites"} if self.task.name != "faces" else set()
        for key in (*READ_BY, "diet"):
            rules = {one.rule for one in self.conditions.values() if getattr(one, key) != getattr(usual, key)}
            if rules and (key in unread or not rules & set(READ_BY.get(key, rules))):
                raise ValueError(
                    f"conditions set {key}, which does nothing in this task under {min(rules)}. Remove it."
                )
        for name in set(self.contrasts) - set(values):
            raise ValueError(f"contrasts name {name}, which this task does not measure. {suggest(name, values)}")
        for panel in (panel for panel in self.panels if panel.data not in makes.get(panel.kind, ())):
            hint = suggest(panel.data, makes[panel.kind]) if panel.kind in makes else f"Use {', '.join(makes)}."
            raise ValueError(f"panels draw {panel.data} as {panel.kind}, which this task cannot. {hint}")
        return self
