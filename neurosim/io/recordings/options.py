"""The options that state how a file is read, and the record of how it was read."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple

from neurosim.errors import NeurosimError, suggest
from neurosim.io.recordings.roles import ASSIGNABLE_ROLES, Role
from neurosim.io.tables.cells import format_cell, normalize_column_name

type Window = tuple[float, float]
type Order = Literal["natural", "alphabetical"]
type Assignments = str | Sequence[str] | Mapping[str, Any]
"""KEY=VALUE texts with commas between them, or a mapping from each key to one value or a list of values."""


class ColumnAssignment(NamedTuple):
    """One entry of --columns. `pattern` is a name, which may contain wildcards."""

    role: Role
    pattern: str

    def __str__(self) -> str:
        return f"--columns {self.role}={self.pattern}"


class RowFilter(NamedTuple):
    """The entries of --where for one column. Rows must have one of `values`, or none of them if `is_negated`."""

    column: str
    values: tuple[str, ...]
    is_negated: bool = False

    def __str__(self) -> str:
        return f"--where {self.column}{'!=' if self.is_negated else '='}{','.join(self.values)}"


@dataclass(frozen=True)
class ReaderOptions:
    """`group_column` is a column that --groups names, and so holds no responses."""

    variable: str | None = None
    axes: tuple[str, ...] = ()
    window_ms: Window | None = None
    baseline_ms: Window | None = None
    columns: tuple[ColumnAssignment, ...] = ()
    neurons: tuple[str, ...] = ()
    where: tuple[RowFilter, ...] = ()
    order: Order | None = None
    group_column: str | None = None

    def list_effects(self) -> list[str]:
        """Return the options that a reader must use, each as `ReadLog.mark_used` names it."""
        is_set = {
            "--variable": self.variable,
            "--axes": self.axes,
            "--window-ms": self.window_ms,
            "--baseline-ms": self.baseline_ms,
            "--order": self.order,
        }
        names = [name for name, value in is_set.items() if value]
        return [*names, *map(str, (*self.columns, *self.where)), *(f"--neurons {p}" for p in self.neurons)]


class RoleEntry(NamedTuple):
    """The role of one column, variable or page of a file."""

    name: str
    role: str
    detail: str = ""


@dataclass
class ReadLog:
    """The role of everything that was read, the options that had an effect, and the rows that were excluded."""

    entries: dict[str, RoleEntry] = field(default_factory=dict)
    used_options: set[str] = field(default_factory=set)
    exclusions: dict[str, int] = field(default_factory=dict)

    def record_role(self, name: str, role: str, detail: str = "") -> None:
        self.entries[name] = RoleEntry(name, str(role), detail)

    def mark_used(self, *options: object) -> None:
        self.used_options.update(map(str, options))

    def record_exclusion(self, reason: str, count: int) -> None:
        if count:
            self.exclusions[reason] = self.exclusions.get(reason, 0) + int(count)

    def describe_exclusions(self) -> str:
        return ", ".join(f"{count} {reason}" for reason, count in self.exclusions.items())

    def validate_options_used(self, options: ReaderOptions, source_name: str) -> None:
        """Raise an error for the first of `options` that had no effect on any file."""
        unused = [option for option in options.list_effects() if option not in self.used_options]
        if not unused:
            return
        option_name = unused[0].split()[0]
        causes = {
            "--variable": "has no variable, sheet or column to select",
            "--axes": "is not an array",
            "--window-ms": "has no times for a window to select",
            "--baseline-ms": "has no times for a window to select",
            "--order": "is not matched to image files by order",
            "--neurons": "has no neuron of that name",
        }
        cause = causes.get(option_name, "has no such column or variable, or none that can have that role")
        raise NeurosimError(
            f"{source_name}: {cause}, so {unused[0]} has no effect. Remove or correct it; `neurosim inspect` lists the "
            "file's contents."
        )


def matches_pattern(name: str, pattern: str) -> bool:
    """Compare without letter case or punctuation, or with the wildcards *, ? and [...]."""
    if has_wildcards(pattern) and fnmatchcase(name.casefold(), pattern.casefold()):
        return True
    is_plain_name = "*" not in pattern and "?" not in pattern and bool(normalize_column_name(pattern))
    return name == pattern or (is_plain_name and normalize_column_name(name) == normalize_column_name(pattern))


def has_wildcards(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


def parse_columns(assignments: Assignments | None) -> tuple[ColumnAssignment, ...]:
    parsed = []
    for key, pattern in _parse_assignments(assignments, "--columns", "stimulus=image_file"):
        role = normalize_column_name(key)
        if role not in ASSIGNABLE_ROLES:
            raise NeurosimError(f"--columns {key}={pattern}: {key} is not a role. {suggest(key, ASSIGNABLE_ROLES)}")
        parsed.append(ColumnAssignment(Role(role), pattern))
    return tuple(parsed)


def parse_where(assignments: Assignments | None) -> tuple[RowFilter, ...]:
    if isinstance(assignments, Mapping) and not all(map(_to_list, assignments.values())):
        raise NeurosimError("--where has an empty list of values. Give one or more for each column.")
    values_by_key: dict[str, list[str]] = {}
    for key, value in _parse_assignments(assignments, "--where", "correct=1"):
        values_by_key.setdefault(key, []).append(value)
    return tuple(
        RowFilter(key.removesuffix("!").strip(), tuple(values), key.endswith("!"))
        for key, values in values_by_key.items()
    )


def parse_order(order: str | None) -> Order | None:
    match order and order.lower():
        case None:
            return None
        case "natural":
            return "natural"
        case "alphabetical":
            return "alphabetical"
    raise NeurosimError(f"--order is {order}. Use natural (2.png before 10.png) or alphabetical (10.png first).")


def _parse_assignments(assignments: Assignments | None, option: str, example: str) -> list[tuple[str, str]]:
    """Return (key, value) pairs. In text, an entry without = is another value of the preceding key."""
    if isinstance(assignments, Mapping):
        return [(str(key), format_cell(value)) for key, entry in assignments.items() for value in _to_list(entry)]
    pairs: list[tuple[str, str]] = []
    for text in _to_list(assignments or ()):
        key = ""
        for entry in str(text).split(","):
            new_key, separator, value = entry.partition("=")
            key = new_key.strip() if separator else key
            if not key or key.endswith(("<", ">", "~")) or (not separator and re.search("[<>]", entry)):
                raise NeurosimError(f"{option} is {text}. Write it like {option} {example}.")
            pairs.append((key, (value.removeprefix("=") if separator else entry).strip()))
    return pairs


def _to_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
