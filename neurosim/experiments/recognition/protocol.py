"""Classes, splits and the read-outs that are tried on them. Keys are explained in docs/classify.md."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from neurosim.analysis.readouts import Kind
from neurosim.experiments.claims import Claim
from neurosim.model.description import Description, Name, Names, Several
from neurosim.model.layers import Rule, Share

Measure = Literal["accuracy", "equilibrium", "roc_area", "d_prime"]
MEASURES: tuple[Measure, ...] = ("accuracy", "equilibrium", "roc_area", "d_prime")  # all but the first need two classes
OF_DICTIONARIES = ("effective_rank", "components_95", "shared_types", "unit_match", "geometry_match")
CORRELATION = "correlation"
MAX_NAMED_TASKS = 12  # more have no keys of their own in the summary


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"pattern is no regular expression: {error}. Correct it.") from None
    return pattern


_Side = Annotated[int, Field(ge=16, le=4096)]
Pattern = Annotated[str, AfterValidator(_compiles)]


class Source(Description):
    """Where features come from, apart from the layers that are read."""

    features: Literal["model", "pixels", "size", "luminance"] = "model"
    grid: PositiveInt | Literal["max"] = 4
    types: PositiveInt | None = None
    dictionary: Literal["model", "random", "training", "common", "spare"] = "model"
    rule: Rule = "imprint"
    half: Literal[1, 2] | None = None
    reordered: bool = False


class Decoder(Source):
    layers: Names = ()
    readout: Kind = "svm"
    turned_deg: Literal[0, 90, 180, 270] = 0
    shuffled: bool = False
    curves: bool = False

    @property
    def source(self) -> Source:
        if self.features != "model":
            return Source(features=self.features)
        return Source(**self.model_dump(include=set(Source.model_fields)))


class DecodingProtocol(Description):
    """Patterns are sought in the pictures' ids, in any letter case. The first condition is the one of record."""

    kind: Literal["decode"]
    description: str = ""
    model: str | None = None
    network: dict[str, Any] = {}  # noqa: RUF012
    silence: Names = ()
    dataset: str | None = None
    pictures: str | None = None
    classes: dict[Name, Pattern] = {}  # noqa: RUF012
    against: Pattern | None = None
    subsets: dict[Name, Pattern] = {}  # noqa: RUF012
    test: Pattern | None = None
    spare: Pattern | None = None
    locations: str | None = None
    observers: str | None = None
    groups: PositiveInt | str | tuple[str, ...] | None = None
    common_shape: tuple[_Side, _Side] | None = None
    splits: Annotated[int, Field(ge=2, le=1000)] = 10
    train: Several[PositiveInt | Share] = (0.5,)
    common_train: PositiveInt | None = None
    train_against: PositiveInt | Share | None = None
    max_test: PositiveInt | None = None
    measure: Measure = "accuracy"
    dictionary_sizes: tuple[PositiveInt, ...] = ()
    deleted: tuple[Share, ...] = ()
    redundancy: bool = False
    keep_readout: bool = False
    conditions: Annotated[dict[Name, Decoder], Field(min_length=1)]
    published: dict[str, dict[str, float]] = {}  # noqa: RUF012
    claims: tuple[Claim, ...] = ()

    @property
    def recordings(self) -> None:
        return None

    @property
    def shows_pictures(self) -> bool:
        return True

    @property
    def main(self) -> Decoder:
        return next(iter(self.conditions.values()))

    def list_estimate_keys(self, tasks: Sequence[str] | None = None) -> list[str]:
        """Return the summary keys that have intervals. Tasks that are named by directories match `*` until known."""
        if tasks is None:
            tasks = [name for name in self.classes if not re.search(self.against or "", name, re.IGNORECASE)] or ["*"]
        details = [str(size) for size in self.train if isinstance(size, int) and len(self.train) > 1]
        details += [f"of_{size}_units" for size in self.dictionary_sizes]
        details += [f"without_{100 * fraction:.0f}_percent" for fraction in self.deleted]
        stems = [*MEASURES, *(f"{self.measure}_{detail}" for detail in dict.fromkeys(details))]
        stems += [f"{measure}_{subset}" for measure in ("accuracy", "d_prime") for subset in self.subsets]
        if self.against and len(tasks) <= MAX_NAMED_TASKS:
            stems += [f"{self.measure}_{task}" for task in tasks]
        if self.redundancy:
            stems += OF_DICTIONARIES
        keys = [*stems, *(f"{stem}_{condition}" for stem in stems for condition in self.conditions)]
        keys += [f"{self.measure}_gain_over_{condition}" for condition in list(self.conditions)[1:]]
        if self.observers:
            correlations = [CORRELATION, f"{CORRELATION}_of_errors", f"{CORRELATION}_of_truth"]
            keys += [*correlations, *(f"{stem}_{subset}" for stem in correlations for subset in self.subsets)]
        return keys

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.keep_readout and (self.against or self.main.features != "model" or self.main.shuffled):
            raise ValueError("keep_readout needs one task, and a first condition that reads the model. Remove it.")
        if self.locations and not (self.test and len(self.classes) == 2):
            raise ValueError("locations needs two classes, the target first, and a test pattern. Add them.")
        if self.train_against and not self.against:
            raise ValueError("train_against is for the class that `against` names. Name one, or remove it.")
        if any(isinstance(size, int) and size < (self.common_train or 0) for size in self.train):
            raise ValueError(f"train is below common_train. Use {self.common_train} or more, or lower common_train.")
        learns = any(one.dictionary not in ("model", "random") for one in self.conditions.values())
        for name, one in self.conditions.items():
            if (one.rule != "imprint" or one.reordered) and not learns:
                raise ValueError(
                    f'conditions.{name} says how to learn, but not from what. Set dictionary to "training".'
                )
            if one.dictionary == "spare" and not self.spare:
                raise ValueError(f"conditions.{name} learns from spare pictures. Mark some, with a spare pattern.")
            if one.dictionary == "common" and not self.common_train:
                raise ValueError(f"conditions.{name} learns from common pictures. Say how many, with common_train.")
            if one.dictionary != "spare" and one.half:
                raise ValueError(f'conditions.{name}.half is of the spare pictures. Set dictionary to "spare".')
            if one.turned_deg and one.features != "model":
                raise ValueError(f"conditions.{name}.turned_deg is for the model's features. Remove it.")
        return self
