"""Matches the rows of a file to stimuli: by id, by the parameters of a protocol, or by order."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.errors import NeurosimError, format_name_list
from neurosim.io.images.pixels import IMAGE_SUFFIXES
from neurosim.io.pictures import file_of
from neurosim.io.recordings.labels import convert_to_labels, encode_labels, parse_integer
from neurosim.io.recordings.options import Order, ReadLog
from neurosim.io.tables.cells import is_missing, normalize_column_name
from neurosim.io.tables.text_table import TextTable
from neurosim.model.arrays import IntArray
from neurosim.model.recordings import Shown

BLANK = -1  # the index of a trial without a stimulus
BY_ID = "by id"
BY_ORDER = "by order, since the file has no stimulus ids"
_MAX_DIRECTORY_DEPTH = 6  # of the directories that may distinguish equal file names
_MIN_NUMBERING_LENGTH = 10
_BLANK_LABEL = re.compile(r"(blank|gr[ae]y)(_screen)?|omitted|omission|spontaneous|no_?stim(ulus)?|no_?image")


class StimuliRequiredError(NeurosimError):
    """A file is inspected without stimuli, and the next step is to match it to them."""


@dataclass(frozen=True)
class StimulusMatcher:
    """`shown` is empty if a file is inspected without its stimuli."""

    shown: Shown
    order: Order | None
    log: ReadLog

    @cached_property
    def _ids(self) -> list[str]:
        return self.shown.table["id"].tolist()

    @cached_property
    def _stems(self) -> set[str]:
        return {_normalize_id(stimulus_id, 1, True) for stimulus_id in self._ids}

    @cached_property
    def _id_numbers(self) -> list[int | str]:
        """The number in each file name, or the id itself if that has not exactly one."""
        digit_runs = [re.findall(r"\d+", _normalize_id(stimulus_id, 1, True)) for stimulus_id in self._ids]
        return [int(runs[0]) if len(runs) == 1 else name for runs, name in zip(digit_runs, self._ids, strict=True)]

    def is_id(self, label: str) -> bool:
        """Return whether `label` names a stimulus. A bare number could be anything, and is not counted."""
        if not self._ids:
            return _normalize_id(label, 1, True) != _normalize_id(label, 1, False)  # it has an image suffix
        return parse_integer(label) is None and _normalize_id(label, 1, True) in self._stems

    def are_ids(self, labels: NDArray[Any]) -> bool:
        """Return whether most of the distinct `labels` name stimuli."""
        distinct = [label for label in dict.fromkeys(map(str, labels.flat)) if not self._is_blank(label)]
        sample = distinct[:: 1 + len(distinct) // 500]
        return 2 * sum(self.is_id(label.strip()) for label in sample) > len(sample)

    def is_numbering(self, values: NDArray[Any]) -> bool:
        """Return whether `values` are distinct integers that are consecutive, or are numbers in the stimulus ids."""
        if len(values) < _MIN_NUMBERING_LENGTH or len(set(values.tolist())) < len(values):
            return False
        numbers = [parse_integer(label) for label in convert_to_labels(values)]
        if None in numbers:
            return False
        return np.ptp(np.array(numbers)) == len(numbers) - 1 or set(numbers) <= set(self._id_numbers)

    def match_ids(self, labels: NDArray[Any], source_name: str, allow_blanks: bool = False) -> IntArray:
        """Return the stimulus index of each label, or `BLANK`.

        Directories, letter case and suffixes may differ, provided that each label matches one stimulus.
        """
        self.require_stimuli()
        distinct, indices = encode_labels(convert_to_labels(labels))
        is_stimulus = np.array([not (allow_blanks and self._is_blank(label)) for label in distinct])
        matches = np.full(len(distinct), BLANK)
        if is_stimulus.any():
            matches[is_stimulus] = self._match_labels(np.array(distinct, object)[is_stimulus].tolist(), source_name)
        return matches[indices]

    def match_unique_ids(self, labels: NDArray[Any], source_name: str) -> IntArray:
        matches = self.match_ids(labels, source_name)
        duplicates = np.flatnonzero(np.bincount(matches) > 1)
        if len(duplicates):
            names = format_name_list(self.shown.table["id"][duplicates])
            raise NeurosimError(f"{source_name}: has duplicates of {names}. Give each stimulus once.")
        return matches

    def match_by_order(self, count: int, source_name: str) -> IntArray:
        """Return the stimulus index of each of `count` rows that have no ids."""
        self.require_stimuli()
        shown = self.shown
        if count not in (len(shown), shown.count):
            raise NeurosimError(
                f"{source_name}: has {count} stimuli and no ids, but {shown.origin} has {shown.count}. Name the column "
                "of ids with --columns stimulus=NAME, add one, or give the stimuli that were shown."
            )
        differences = np.flatnonzero(self._alphabetical_order != np.arange(len(shown)))
        if len(differences) and self.order is None:
            row = differences[0]
            raise NeurosimError(
                f"{source_name}: has no stimulus ids, and its stimulus {row + 1} is {self._ids[row]} in natural order "
                f"but {self._ids[self._alphabetical_order[row]]} in alphabetical order. Add ids, or give "
                "--order natural or --order alphabetical."
            )
        return self.get_stated_order()[:count]

    def get_stated_order(self) -> IntArray:
        """Return the stimulus indices in the order that --order states, by default the natural one."""
        self.log.mark_used("--order")
        if self.order == "alphabetical" and not self.shown.is_directory_listing:
            raise NeurosimError(f"{self.shown.origin}: has an order of its own. Remove --order alphabetical.")
        return self._alphabetical_order if self.order == "alphabetical" else np.arange(len(self.shown))

    def match_parameters(self, table: TextTable) -> IntArray:
        """Return the stimulus index of each row of `table`, which has a column for every swept parameter."""
        shown = self.shown
        encoded = [self._encode_parameter(table, key) for key in shown.parameters]
        recorded_codes, protocol_codes = zip(*encoded, strict=True)
        index_by_codes: dict[tuple[int, ...], int] = {}
        for index, codes in enumerate(zip(*protocol_codes, strict=True)):
            index_by_codes.setdefault(codes, index)
        matches = np.array([index_by_codes.get(codes, -1) for codes in zip(*recorded_codes, strict=True)])
        if (matches < 0).any():
            raise NeurosimError(
                f"{table.source_name}: row {table.line_numbers[matches.argmin()]} has values that {shown.origin} does "
                "not show together. Correct it."
            )
        return matches

    def require_stimuli(self) -> None:
        if not self._ids:
            raise StimuliRequiredError("The file is not matched to stimuli. Add --stimuli to check that.")

    @cached_property
    def _alphabetical_order(self) -> IntArray:
        if not self.shown.is_directory_listing:
            return np.arange(len(self.shown))
        file_names = [file_of(stimulus_id) for stimulus_id in self._ids]  # frames keep their order
        return np.array(sorted(range(len(file_names)), key=file_names.__getitem__))

    def _is_blank(self, label: str) -> bool:
        is_marker = is_missing(label) or label in ("-1", "-1.0") or _BLANK_LABEL.fullmatch(normalize_column_name(label))
        return bool(is_marker) and not self.is_id(label) and len(self.shown.parameters) != 1

    def _match_labels(self, labels: list[str], source_name: str) -> list[int]:
        closest: list[list[int]] = []
        for label_keys, stimulus_keys in self._generate_keys(labels, source_name):
            indices_by_key: dict[object, list[int]] = {}
            for index, key in enumerate(stimulus_keys):
                indices_by_key.setdefault(key, []).append(index)
            matches = [indices_by_key.get(key, []) for key in label_keys]
            if all(len(match) == 1 for match in matches) and len({match[0] for match in matches}) == len(matches):
                return [match[0] for match in matches]
            if not closest or matches.count([]) < closest.count([]):
                closest = matches
        raise self._make_mismatch_error(labels, closest, source_name)

    def _generate_keys(self, labels: list[str], source_name: str) -> Iterator[tuple[Sequence[Any], Sequence[Any]]]:
        """Yield keys for the labels and for the stimuli, from the strictest comparison to the most lenient."""
        ids = self._ids
        yield labels, ids
        labels = [re.sub(r"^'(?=[-+=@])", "", label) for label in labels]  # the escape of formulas in spreadsheets
        yield labels, ids
        max_depth = min(_MAX_DIRECTORY_DEPTH, 1 + max(stimulus_id.count("/") for stimulus_id in ids))
        for depth in range(max_depth, 0, -1):
            for drop_suffix in False, True:
                label_keys = [_normalize_id(label, depth, drop_suffix) for label in labels]
                yield label_keys, [_normalize_id(stimulus_id, depth, drop_suffix) for stimulus_id in ids]
        numbers = [label if parse_integer(label) is None else parse_integer(label) for label in labels]
        if len(self.shown.parameters) == 1:
            values = self.shown.table[self.shown.parameters[0]].tolist()
            yield numbers, [value if value == value else name for value, name in zip(values, ids, strict=True)]
            return
        is_stack = all(re.fullmatch(rf"(.*#)?{index}", stimulus_id) for index, stimulus_id in enumerate(ids))
        if not (is_stack or self.shown.parameters):
            yield numbers, self._id_numbers
        if (is_stack or self.order) and all(isinstance(number, int) for number in numbers):
            order = self.get_stated_order() if self.order else np.arange(len(ids))
            first_number = find_first_number(numbers, len(ids), source_name)
            yield numbers, (np.argsort(order) + first_number).tolist()

    def _make_mismatch_error(self, labels: list[str], matches: list[list[int]], source_name: str) -> NeurosimError:
        ids = self.shown.table["id"]
        pairs = list(zip(labels, matches, strict=True))
        unmatched = [label for label, match in pairs if not match]
        if unmatched:
            remedy = "Correct the ids, or exclude their rows with --where COLUMN!=ID."
            if self.shown.is_directory_listing and all(parse_integer(label) is not None for label in labels):
                remedy += " If the numbers are positions in the list of files, give --order natural or alphabetical."
            return NeurosimError(
                f"{source_name}: no stimulus of {self.shown.origin} matches {format_name_list(unmatched)}. Its ids "
                f"look like {format_name_list(ids[:2])}. {remedy}"
            )
        for label, match in pairs:
            if len(match) > 1:
                names = format_name_list(ids[match])
                return NeurosimError(f"{source_name}: {label} could be any of {names}. Write ids in full.")
        shared_match = next(match for match in matches if matches.count(match) > 1)
        names = format_name_list(label for label, match in pairs if match == shared_match)
        return NeurosimError(f"{source_name}: {names} all match {ids[shared_match[0]]}. Give each stimulus one id.")

    def _encode_parameter(self, table: TextTable, key: str) -> tuple[list[int], list[int]]:
        """Return the index of the value of `key` in each row and in each stimulus. Empty cells denote the blank."""
        swept = self.shown.table[key]
        values, protocol_codes = np.unique(swept.astype(str), return_inverse=True)
        column = table.get_column(key)
        cells, rows, indices = np.unique(table.cells[:, column].astype(str), return_index=True, return_inverse=True)
        cells = np.where(np.isin(np.strings.lower(cells), ["blank", "absent"]), "", cells)
        if swept.dtype.kind == "f":
            distinct = TextTable(table.source_name, [key], cells[:, None].astype(object), table.line_numbers[rows])
            numbers = distinct.read_numbers([0])
            is_equal = np.isclose(numbers, values.astype(float), rtol=5e-3, atol=1e-6, equal_nan=True)
            distances = np.where(is_equal, np.nan_to_num(np.abs(numbers - values.astype(float))), np.inf)
            nearest = distances.argmin(axis=1)
        else:
            is_equal = np.strings.lower(cells)[:, None] == np.strings.lower(np.where(values == "blank", "", values))
            nearest = is_equal.argmax(axis=1)
        unmatched = np.flatnonzero(~is_equal.any(axis=1))
        if len(unmatched):
            raise NeurosimError(
                f"{table.describe_cell(rows[unmatched[0]], column)} holds {cells[unmatched[0]]}, which "
                f"{self.shown.origin} does not sweep. List your values, as with --set sweep.{key}=[...]."
            )
        return nearest[indices].tolist(), protocol_codes.tolist()


def find_first_number(numbers: Sequence[Any], count: int, source_name: str) -> int:
    """Return whether `numbers` index `count` items from 0, as in Python, or from 1, as in MATLAB."""
    if 0 not in numbers and count not in numbers:
        raise NeurosimError(f"{source_name}: its stimulus numbers may count from 0 or from 1. Replace them with ids.")
    return 0 if 0 in numbers else 1


def _normalize_id(label: str, depth: int, drop_suffix: bool) -> str:
    """Return the last `depth` components of the path `label`, in lower case."""
    parts = unicodedata.normalize("NFC", label).casefold().replace("\\", "/").split("/")
    stem, dot, suffix = parts[-1].rpartition(".")
    file_name = stem if drop_suffix and dot + suffix in IMAGE_SUFFIXES else parts[-1]
    return "/".join([*parts[-depth:-1], file_name])
