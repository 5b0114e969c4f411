"""The kind of protocol that learns a code. Keys are explained in docs/coding.md."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from neurosim.errors import suggest
from neurosim.experiments.claims import Claim
from neurosim.experiments.coding import envelopes, fields, outputs, probes, threshold
from neurosim.experiments.coding.recipe import Recipe
from neurosim.model.description import Description, Name, Several
from neurosim.model.result import Histogram, Panel

OF_CELLS = {name: group for module in (fields, outputs, probes) for group in module.GROUPS for name in group.forms}
OF_SCENES = {name: group for group in envelopes.GROUPS for name in group.forms}
MEASURES = OF_CELLS | OF_SCENES | {name: group for group in threshold.GROUPS for name in group.forms}
FIELDS = "fields"  # the picture of them
PANELS = {
    "median": ("conditions", "histogram", "scatter"),
    "mean": ("conditions", "histogram", "scatter"),
    "angle": ("histogram", "scatter"),
    "scenes": ("conditions",),
    "draws": ("conditions",),
    "curves": ("sweeps",),
    FIELDS: ("fields",),
}


class CodingProtocol(Description):
    """Measures of whole scenes are also given as gains over the condition `baseline`, scene by scene."""

    kind: Literal["code"]
    description: str = ""
    conditions: Annotated[dict[Name, Recipe], Field(min_length=1)]
    measures: Several[str]
    baseline: Name | None = None
    monkey: dict[str, float | Histogram] = {}  # noqa: RUF012
    claims: tuple[Claim, ...] = ()
    panels: tuple[Panel, ...] = ()

    @property
    def recordings(self) -> None:
        return None

    @property
    def learns(self) -> bool:
        return any(name in OF_CELLS for name in self.measures)

    @property
    def shows_pictures(self) -> bool:
        return self.learns or any(name in OF_SCENES for name in self.measures)

    @property
    def forms(self) -> dict[str, str]:
        forms: dict[str, str] = {FIELDS: FIELDS} if self.learns else {}
        forms |= {name: MEASURES[name].forms[name] for name in self.measures}
        return forms | {f"{name}_gain": form for name, form in forms.items() if form == "scenes" and self.baseline}

    @property
    def shown_panels(self) -> list[Panel]:
        """With the monkey's values drawn in."""
        plain = [Panel(kind=PANELS[form][0], data=name) for name, form in self.forms.items()]
        return [
            one.model_copy(update={"monkey": {"all": self.monkey[one.data]} | one.monkey})
            if one.data in self.monkey and one.kind != "scatter"
            else one
            for one in self.panels or plain
        ]

    def list_estimate_keys(self) -> list[str]:
        """Return the summary keys that have intervals."""
        stems = [name for name, form in self.forms.items() if form not in (FIELDS, "angle", "curves")]
        stems += [f"{name}_distance" for name, values in self.monkey.items() if isinstance(values, Histogram)]
        return [*stems, *(f"{stem}_{condition}" for stem in stems for condition in self.conditions)]

    def _check_idle(self) -> None:
        """A key that is set must act in one of the conditions that have it."""
        filters = any(name in OF_SCENES for name in self.measures)
        read = dict.fromkeys(("patches", "stage", "learner"), self.learns) | {"filters": filters}
        read |= {"scenes": self.shows_pictures, "threshold": not set(self.measures) <= {*OF_CELLS, *OF_SCENES}}
        acts: dict[str, bool] = {}
        for recipe in self.conditions.values():
            idle = recipe.idle_keys(2 if filters else recipe.steps(self.measures))
            for table, is_read in read.items():
                for key in (f"{table}.{one}" for one in getattr(recipe, table).model_dump(exclude_defaults=True)):
                    acts[key] = acts.get(key, False) or (is_read and key not in idle)
        for key in (key for key, does in acts.items() if not does):
            raise ValueError(f"{key} does nothing with these scenes, learners and measures. Leave it out.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in self.measures:
            if name not in MEASURES:
                raise ValueError(f"measures name {name}, which is none. {suggest(name, MEASURES)}")
            if not any(map(MEASURES[name].apply, self.conditions.values())):
                raise ValueError(f"measures name {name}, which needs {MEASURES[name].needs}. No condition has that.")
        if self.baseline and self.baseline not in self.conditions:
            raise ValueError(f"baseline is {self.baseline}. {suggest(self.baseline, self.conditions)}")
        self._check_idle()
        forms = self.forms
        for name in set(self.monkey) - {name for name, form in forms.items() if form in ("median", "mean", "draws")}:
            raise ValueError(f"monkey names {name}, which is no measure of units here. Add it to measures.")
        for panel in self.panels:
            for name in (panel.data, panel.against or "")[: 1 + (panel.kind == "scatter")]:
                if name not in forms:
                    raise ValueError(f"panels name {name or 'no against'}. {suggest(name, forms)}")
                if panel.kind not in (kinds := PANELS[forms[name]]):
                    raise ValueError(f"panels draw {name} as {panel.kind}. Use {' or '.join(kinds)}.")
        return self
