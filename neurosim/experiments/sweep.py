"""Sweeps: every combination of some stimulus parameters. A protocol shows one or more, and then blanks."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Discriminator, Field, Tag, model_validator

from neurosim.errors import NeurosimError, suggest
from neurosim.model.arrays import Table
from neurosim.model.description import Description, Name, Several
from neurosim.stimuli.library import KINDS, make_stimulus, parameters, parse_number
from neurosim.stimuli.screen import Materials, Screen, Stimulus

MAX_STIMULI = 1_000_000
ABSENT = "absent"

Value = float | str
Display = tuple[Stimulus, ...]
"""What is on the screen at once, from back to front."""


class Steps(Description):
    """`count` evenly spaced values, both ends included. Without ends, they are taken from the pictures or shapes."""

    start: float | None = None
    stop: float | None = None
    count: Annotated[int, Field(gt=0, le=MAX_STIMULI)]
    log: bool = False
    absent: bool = False
    below_nyquist: bool = False  # spatial frequencies that the model's retina cannot hold are left out

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.start is None) != (self.stop is None):
            raise ValueError("start needs a stop, and stop a start. Give both.")
        if self.log and not min(self.start or 0, self.stop or 0) > 0:
            raise ValueError("log needs a start and a stop above 0.")
        return self


def _form(value: object) -> str:
    if isinstance(value, dict) and value and all(isinstance(one, dict) for one in value.values()):
        return "conditions"
    return "steps" if isinstance(value, dict | Steps) else "values"


Values = Annotated[
    Annotated[Steps, Tag("steps")]
    | Annotated[Several[Value], Tag("values")]
    | Annotated[dict[Name, dict[str, Value]], Tag("conditions")],
    Discriminator(_form),
]


class Block(Description):
    """One kind of stimulus, or several named parts that are shown together."""

    stimulus: str | Annotated[dict[Name, str], Field(min_length=1)]
    fixed: dict[str, Value] = {}  # noqa: RUF012
    sweep: dict[Name, Values] = {}  # noqa: RUF012

    @property
    def parts(self) -> dict[str, str]:
        """Each part's kind, by the prefix of its keys."""
        return {"": self.stimulus} if isinstance(self.stimulus, str) else {f"{n}_": k for n, k in self.stimulus.items()}

    @property
    def keys(self) -> list[str]:
        """Every parameter that is set. Those of conditions replace fixed ones."""
        named = [key for one in self.sweep.values() if isinstance(one, dict) for given in one.values() for key in given]
        return [*self.fixed, *(key for key, values in self.sweep.items() if not isinstance(values, dict)), *named]

    def targets(self, key: str) -> list[tuple[str, str]]:
        """The parts that a key sets, and its name there. Without a part's prefix, it sets every part that has it."""
        return [
            (prefix, name)
            for prefix, kind in self.parts.items()
            for name in {key, key.removeprefix(prefix)}
            if name in parameters(kind)
        ]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for kind in self.parts.values():
            if kind not in KINDS:
                raise ValueError(f"stimulus is {kind!r}. {suggest(kind, KINDS)}")
        for key in self.keys:
            section = "fixed" if key in self.fixed else "sweep"
            if not self.targets(key):
                known = [prefix + name for prefix, kind in self.parts.items() for name in parameters(kind)]
                kinds = " or ".join(dict.fromkeys(self.parts.values()))
                raise ValueError(f"{section}.{key} is not a parameter of {kinds}. {suggest(key, known)}")
            if key in self.fixed and key in self.sweep:
                raise ValueError(f'fixed.{key} is swept, too. Set one of the two to "unset".')
        return self


@dataclass(frozen=True)
class Sweep:
    """A block, spelt out. Its stimuli are numbered from `start`, with the last axis running fastest."""

    block: Block
    axes: dict[str, NDArray[Any]]  # an absent part is NaN among numbers
    start: int
    listed: dict[str, list[Value]]  # the values of each axis, in the order of the protocol

    def sort_as_listed(self, key: str) -> list[int]:
        """Return the indices along the axis `key` in listed order. Values that were not listed come last."""
        ranks = {name_condition(value, key): rank for rank, value in reversed(list(enumerate(self.listed[key])))}
        names = [name_condition(value, key) for value in self.axes[key].tolist()]
        return sorted(range(len(names)), key=lambda index: ranks.get(names[index], math.inf))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def numbers(self) -> range:
        return range(self.start, self.start + math.prod(self.shape))

    def settings(self) -> Iterator[dict[str, dict[str, Value]]]:
        """Yield, for each stimulus, the keys of each part that is present."""
        block = self.block
        targets = {key: block.targets(key) for key in block.keys}
        for values in itertools.product(*(axis.tolist() for axis in self.axes.values())):
            given = dict(block.fixed)
            for key, value in zip(self.axes, values, strict=True):
                given |= swept[value] if isinstance(swept := block.sweep[key], dict) else {key: value}
            parts: dict[str, dict[str, Value]] = {prefix: {} for prefix in block.parts}
            for key in sorted(given, key=len):  # a part's own key is longer than the shared one, and so replaces it
                for prefix, name in targets[key]:
                    parts[prefix][name] = given[key]
            yield {prefix: own for prefix, own in parts.items() if all(v == v and v != ABSENT for v in own.values())}


def list_explicit_values(
    key: str, values: Steps | Sequence[Value] | Mapping[str, object], nyquist_cpd: float = math.inf
) -> list[Value] | None:
    """Return the values of a swept parameter in listed order, or None if they depend on the pictures or shapes."""
    if isinstance(values, Mapping):
        return list(values)
    if not isinstance(values, Steps):
        if list(values) == ["all"]:
            return None
        return list(values) if key.endswith("picture") else [parse_number(value) for value in values]
    if values.start is None or values.stop is None:
        return None
    spaced = (np.geomspace if values.log else np.linspace)(values.start, values.stop, values.count)
    if values.below_nyquist and spaced.min() < nyquist_cpd:
        spaced = spaced[spaced < nyquist_cpd]
    listed: list[Value] = (spaced.round(10) + 0.0).tolist()
    return [*listed, ABSENT] if values.absent else listed


def _make_axis(listed: Sequence[Value]) -> NDArray[Any]:
    """Numbers are sorted, and an absent part comes last."""
    present = [value for value in dict.fromkeys(listed) if value != ABSENT]
    if any(isinstance(value, str) for value in present):
        return np.array([*present, ABSENT] if ABSENT in listed else present, str)
    return np.array([*sorted(present), np.nan] if ABSENT in listed else sorted(present), float)


def name_condition(value: Value, key: str) -> str:
    """Return the name, in summary keys, of one value of the parameter `key`."""
    if isinstance(value, str):
        return value
    if np.isnan(value):
        return ABSENT
    return f"{value:g}_ms" if key.endswith("_ms") else f"{value:g}"


class Plan:
    """All the stimuli of a protocol. Lengths that are relative to a receptive field wait for `displays`."""

    def __init__(
        self, blocks: Mapping[str, Block], blanks: int, materials: Materials, origin: str, nyquist_cpd: float = math.inf
    ) -> None:
        self.materials, self.origin, self.blanks, self._nyquist_cpd = materials, origin, blanks, nyquist_cpd
        self.sweeps: dict[str, Sweep] = {}
        self.count = 0
        for name, block in blocks.items():
            listed = {key: self._list_values(key, values) for key, values in block.sweep.items()}
            axes = {
                key: np.array(values) if isinstance(block.sweep[key], dict) else _make_axis(values)
                for key, values in listed.items()
            }
            if (count := self.count + math.prod(map(len, axes.values()))) > MAX_STIMULI:
                raise NeurosimError(f"{origin}: it has {count:,} stimuli or more. Use at most {MAX_STIMULI:,}.")
            self.sweeps[name], self.count = Sweep(block, axes, self.count, listed), count
        self.relative = any(key.endswith("_rf") for block in blocks.values() for key in block.keys)
        self._last: tuple[float, list[Display]] | None = None

    def __len__(self) -> int:
        return self.count + self.blanks

    def _list_values(self, key: str, values: Steps | Sequence[Value] | Mapping[str, object]) -> list[Value]:
        listed = list_explicit_values(key, values, self._nyquist_cpd)
        if listed is not None:
            return listed
        available = self._all(key)
        if not isinstance(values, Steps):
            return available
        listed = [available[step * len(available) // values.count] for step in range(values.count)]
        return [*listed, ABSENT] if values.absent else listed

    def _all(self, key: str) -> list[Value]:
        if key.endswith("picture"):
            return list(self.materials.pictures)
        if key.endswith("shape"):
            return list(range(1, len(self.materials.outlines) + 1))
        raise NeurosimError(f"{self.origin}: sweep.{key} has no list to take values from. Give a start and a stop.")

    @cached_property
    def _settings(self) -> list[tuple[str, dict[str, dict[str, Value]]]]:
        return [(name, parts) for name, sweep in self.sweeps.items() for parts in sweep.settings()]

    def displays(self, rf_deg: float) -> list[Display]:
        """Every stimulus and blank, for a receptive field of this size."""
        if self._last is None or (self.relative and self._last[0] != rf_deg):
            kinds = {name: sweep.block.parts for name, sweep in self.sweeps.items()}
            shown = [
                tuple(make_stimulus(kinds[name][prefix], own, rf_deg, self.origin) for prefix, own in parts.items())
                for name, parts in self._settings
            ]
            self._last = rf_deg, shown + [()] * self.blanks
        return self._last[1]

    def check(self, screen: Screen, rf_deg: float) -> None:
        for part in itertools.chain.from_iterable(self.displays(rf_deg)):
            try:
                part.check(screen)
            except NeurosimError as error:
                scaled = f"for a receptive field of {rf_deg:.2g} degrees, " if self.relative else ""
                raise NeurosimError(f"{self.origin}: {scaled}{error}") from None

    def reach_deg(self, rf_deg: float) -> tuple[float, float]:
        """How far stimuli reach along x and y."""
        extents = [part.extent_deg for display in self.displays(rf_deg) for part in display]
        x, y = np.nan_to_num([(0, 0), *extents], posinf=0).max(0).tolist()
        return x, y

    def table(self, rf_deg: float | None = None) -> Table:
        """Every parameter of every stimulus. Relative ones keep their names, unless the field's size is given."""
        rows: list[dict[str, Any]] = []
        for number, ((name, parts), display) in enumerate(
            zip(self._settings, self.displays(rf_deg or 1), strict=False)
        ):
            sweep = self.sweeps[name]
            place = np.unravel_index(number - sweep.start, sweep.shape) if sweep.shape else ()
            row: dict[str, Any] = {"id": f"{name}-{number - sweep.start}", "block": name}
            for (key, axis), index in zip(sweep.axes.items(), place, strict=True):
                row |= {key: str(axis[index])} if isinstance(sweep.block.sweep[key], dict) else {}
            for (prefix, own), part in zip(parts.items(), display, strict=True):
                kind = sweep.block.parts[prefix]
                written = {} if rf_deg else {parameters(kind)[key][0]: key for key in own}
                values = {"kind": kind, **dict(part), **part.labels(self.materials)}
                row |= {prefix + written.get(key, key): value for key, value in values.items() if value is not None}
            rows.append(row)
        rows += [{"id": "blank" + f"-{number}" * (self.blanks > 1), "block": "blank"} for number in range(self.blanks)]
        texts = {key: isinstance(value, str) for row in rows for key, value in row.items()}
        return {
            key: np.array([row.get(key, "" if text else np.nan) for row in rows], object if text else float)
            for key, text in texts.items()
        }
