"""Selects the trials and neurons to use: by --where, and by the columns that mark invalid ones."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from neurosim.errors import NeurosimError, format_name_list
from neurosim.io.recordings.columns import RoleTable
from neurosim.io.recordings.labels import encode_labels, normalize_label
from neurosim.io.recordings.options import RowFilter, matches_pattern
from neurosim.io.recordings.roles import INCIDENTAL_WORDS, Role, infer_role, split_name
from neurosim.io.tables.cells import is_missing, is_text, normalize_column_name
from neurosim.model.arrays import BoolArray, IntArray

_MAX_CODE_COUNT = 12  # a numeric column with more values is a measurement, not a code
_MAX_LEVEL_COUNT = 6  # of a condition that is named like metadata
_MIN_GROUP_COUNT = 5
_MAX_GROUP_COUNT = 200  # of repeated stimuli that are examined for a crossed factor
_BOOLEANS = {"true": "1", "yes": "1", "y": "1", "false": "0", "no": "0", "n": "0"}
_EXCLUDING_WORD = re.compile(
    r"abort(ed)?|invalid|bad|excluded?|reject(ed)?|discard(ed)?|art[ie]fact|omitted|omission|blank|missing"
)
_INCLUDING_WORD = re.compile(r"valid|good|included?|keep|usable|completed?|fixated")
_BROKEN_FIXATION_WORD = re.compile(r"broken?|breaks?|brk|lost|violation|failure|abort(ed)?")
_HELD_FIXATION_WORD = re.compile(r"correct|ok|held|maintained|success|good|valid")
_FILLER_WORDS = frozenset({"is", "was", "has", "flag", "mask", "trial", "trials", "unit", "units", "stim", "stimulus"})
_ABORTED_VALUE = re.compile(
    r"(^|_)(abort(ed)?|invalid|excluded|rejected|art[ie]fact|fix(ation)?_?(break|broken)|br(oke|eak)_?fix(ation)?|"
    r"no_?fix(ation)?)($|_)"
)
_INVALID_VALUES = frozenset({"noise", "bad"})
_SORTING_VALUES = frozenset(
    {"good", "mua", "sua", "su", "mu", "single", "multi", "single_unit", "multi_unit", "unsorted"}
)
_VALID_VALUES = _SORTING_VALUES | {"", "ok", "valid", "correct", "success", "complete", "completed", "hit", "included"}
_DESCRIPTIVE_ROLES = (Role.FLAG, Role.CONDITION, Role.COVARIATE, Role.METADATA, Role.UNKNOWN)


def select_valid_rows(columns: RoleTable, row_kind: str = "rows") -> BoolArray:
    """Return which rows pass --where and every flag. `row_kind` is the plural noun for them in the summary."""
    included = np.ones(len(columns.table), bool)

    def apply_mask(column: int, mask: BoolArray) -> None:
        reason = f"{row_kind} by {columns.table.get_display_name(column)}"
        columns.context.log.record_exclusion(reason, int((included & ~mask).sum()))
        included[~mask] = False

    for row_filter in columns.context.options.where:
        for column in columns.table.columns:
            names = (columns.table.get_display_name(column), columns.full_names[column])
            if any(matches_pattern(name, row_filter.column) for name in names):
                apply_mask(column, _apply_filter(columns, column, row_filter))
    unresolved = []
    for column in columns.find_columns(*_DESCRIPTIVE_ROLES):
        mask = _read_flag(columns, column)
        if mask is None:
            unresolved.append(column)
        else:
            apply_mask(column, mask)
    if not included.any():
        reasons = ", ".join(columns.context.log.exclusions)
        raise NeurosimError(
            f"{columns.source_name}: everything is excluded ({reasons}). Correct --where, or disregard a flag with "
            "--columns ignore=NAME."
        )
    for column in unresolved:
        _validate_constant_flag(columns, column, included)
    return included


def validate_repeats(columns: RoleTable, stimulus_indices: IntArray, neuron_indices: IntArray | int = 0) -> None:
    """Raise an error if a column distinguishes rows that would be averaged as repeats of one stimulus and neuron."""
    keys = stimulus_indices + (int(stimulus_indices.max()) + 1) * neuron_indices
    key_count = len(np.unique(keys))
    for column in columns.find_columns(Role.CONDITION, Role.COVARIATE, Role.UNKNOWN, Role.PARAMETER):
        role = columns.roles[column]
        values, codes = _encode_values(columns, column)
        if len(np.unique(keys * len(values) + codes)) == key_count:
            columns.set_role(column, Role.METADATA if role == Role.UNKNOWN else role, "constant over repeats")
        elif role in (Role.COVARIATE, Role.UNKNOWN) and not _is_categorical(values, codes, stimulus_indices):
            columns.set_role(column, Role.METADATA, "a continuous value for each trial")
        elif role != Role.PARAMETER or columns.table.keys[column] not in (*columns.context.shown.parameters, "block"):
            raise _make_condition_error(columns, column, values)
    for column in columns.find_columns(Role.METADATA, Role.INDEX, Role.BLOCK):
        if key_count < len(keys) and _is_disguised_condition(columns, column, keys, stimulus_indices):
            raise _make_condition_error(columns, column, _encode_values(columns, column)[0])


def _is_disguised_condition(columns: RoleTable, column: int, keys: IntArray, stimulus_indices: IntArray) -> bool:
    """Return whether a column that is named like metadata has the values of an experimental factor."""
    name = columns.table.names[column]
    is_block = columns.roles[column] == Role.BLOCK
    if not is_block and is_crossed_factor(columns.table.cells[:, column], keys):
        return True
    if infer_role(name) not in (Role.METADATA, Role.BLOCK) or INCIDENTAL_WORDS & set(split_name(name)):
        return False
    values, codes = _encode_values(columns, column)
    has_levels = len(values) <= _MAX_LEVEL_COUNT and len(np.unique(keys * len(values) + codes)) > len(np.unique(keys))
    if is_block:
        return has_levels and all(value.isalpha() and len(value) > 1 for value in values)
    return has_levels and _is_categorical(values, codes, stimulus_indices)


def is_crossed_factor(cells: NDArray[np.object_], keys: IntArray) -> bool:
    """Return whether nearly every group of rows with one key has the same several values, equally often."""
    order = np.argsort(keys, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(keys[order]))[:_MAX_GROUP_COUNT] + 1)[:_MAX_GROUP_COUNT]
    patterns = []
    for rows in groups:
        counts = Counter(cells[rows])
        if len(rows) > 1:
            patterns.append(frozenset(counts) if len(set(counts.values())) == 1 else frozenset())
    if len(patterns) < _MIN_GROUP_COUNT:
        return False
    values, count = Counter(patterns).most_common(1)[0]
    return len(values - {""}) > 1 and count > 0.9 * len(patterns)


def is_selection_name(name: str) -> bool:
    """Return whether a variable of this name lists valid or invalid items, as `good` and `error_trials` do."""
    words = split_name(name)
    names_items = any(infer_role(word) in (Role.STIMULUS, Role.NEURON, Role.TRIAL) for word in words)
    has_polarity = any(_EXCLUDING_WORD.fullmatch(word) or _INCLUDING_WORD.fullmatch(word) for word in words)
    return names_items or (has_polarity and "blank" not in words)


def _make_condition_error(columns: RoleTable, column: int, values: Sequence[str]) -> NeurosimError:
    name = columns.table.get_display_name(column)
    return NeurosimError(
        f"{columns.source_name}: one stimulus has rows for {format_name_list(sorted(values))} in {name}, which would "
        f"be averaged. Select rows with --where {name}=VALUE, or give --columns ROLE={name} with the role neuron, "
        "trial, time_ms or ignore."
    )


def _is_categorical(values: Sequence[str], codes: IntArray, stimulus_indices: IntArray) -> bool:
    """Return whether the values recur across stimuli, as levels of a condition do, and differ by more than jitter."""
    pair_count = len(np.unique(stimulus_indices * len(values) + codes))
    numbers = np.array([float(value) for value in values if re.fullmatch(r"\d+\.\d+|\d{3,}", value)])
    is_jitter = len(numbers) == len(values) and np.ptp(numbers) < 0.05 * numbers.min()
    return (len(values) <= 2 or pair_count >= 2 * len(values)) and not is_jitter


def _apply_filter(columns: RoleTable, column: int, row_filter: RowFilter) -> BoolArray:
    values, codes = _encode_values(columns, column)
    requested = [_normalize_value(value) for value in row_filter.values]
    if set(requested) - set(values):
        raise NeurosimError(
            f"{columns.source_name}: {row_filter} names a value that does not occur. "
            f"{columns.table.get_display_name(column)} has {format_name_list(sorted(values), 8)}."
        )
    columns.context.log.mark_used(row_filter)
    if columns.roles[column] in _DESCRIPTIVE_ROLES:
        columns.set_role(column, Role.FILTER, str(row_filter))
    return np.isin(values, requested, invert=row_filter.is_negated)[codes]


def _read_flag(columns: RoleTable, column: int) -> BoolArray | None:
    """Return which rows the column marks as valid, or None if it is a flag whose meaning is not certain."""
    is_named_flag = columns.roles[column] == Role.FLAG
    all_valid = np.ones(len(columns.table), bool)
    if not is_named_flag and not columns.table.is_text_column(column):
        return all_valid
    values, codes = _encode_values(columns, column)
    words = [normalize_column_name(value) for value in values]
    is_aborted = [bool(_ABORTED_VALUE.search(word)) for word in words]
    is_sorting_label = "noise" in words and set(words) <= _SORTING_VALUES | {"noise", ""}
    if not (is_named_flag or is_sorting_label or any(is_aborted)):
        return all_valid
    if columns.context.shown.blanks and "blank" in split_name(columns.table.names[column]):
        return _read_blank_flag(columns, column, np.array(values)[codes] == "1")
    valid_values = _interpret_boolean(columns.table.names[column], values) if is_named_flag else None
    is_invalid = [aborted or word in _INVALID_VALUES for word, aborted in zip(words, is_aborted, strict=True)]
    if all(invalid or word in _VALID_VALUES for word, invalid in zip(words, is_invalid, strict=True)):
        valid_values = [not invalid for invalid in is_invalid]
    if valid_values is None:
        return None
    invalid_values = [value for value, is_valid in zip(values, valid_values, strict=True) if not is_valid]
    columns.set_role(column, Role.FLAG, f"excludes {format_name_list(invalid_values) or 'nothing'}")
    return np.array(valid_values)[codes]


def _read_blank_flag(columns: RoleTable, column: int, is_blank: BoolArray) -> BoolArray:
    """The blank trials of a protocol are its baseline, and are identified by their empty parameters."""
    table = columns.table
    parameter_cells = table.cells[is_blank][:, table.find_columns(columns.context.shown.parameters)]
    if not all(is_missing(cell) or cell.lower() == "blank" for cell in parameter_cells.flat):
        raise NeurosimError(
            f"{table.source_name}: the rows that {table.names[column]} marks as blank have stimulus parameters. Leave "
            f"those empty to use the rows as the baseline, or exclude them with --where {table.names[column]}=0."
        )
    columns.set_role(column, Role.METADATA, "marks the baseline")
    return np.ones(len(table), bool)


def _interpret_boolean(name: str, values: Sequence[str]) -> list[bool] | None:
    """Return which of `values` mark valid rows, if they are Boolean and `name` states their meaning."""
    words = [word for word in split_name(name) if word not in _FILLER_WORDS]
    other_words = [word for word in words if word not in ("fix", "fixation")]
    # Any further word may reverse the meaning, as in artifact_free.
    if not set(values) <= {"0", "1", ""} or len(other_words) != 1:
        return None
    is_fixation = len(other_words) < len(words)
    if (_BROKEN_FIXATION_WORD if is_fixation else _EXCLUDING_WORD).fullmatch(other_words[0]):
        return [value != "1" for value in values]
    if (_HELD_FIXATION_WORD if is_fixation else _INCLUDING_WORD).fullmatch(other_words[0]) and "" not in values:
        return [value == "1" for value in values]
    return None


def _validate_constant_flag(columns: RoleTable, column: int, included: BoolArray) -> None:
    values = _encode_values(columns.select_rows(included), column)[0]
    name = columns.table.get_display_name(column)
    is_numeric = not any(map(is_text, values))
    is_abort_time = "" in values and any(map(_BROKEN_FIXATION_WORD.fullmatch, split_name(name)))
    row_count = int(included.sum())
    has_fractions = any("." in value for value in values)
    min_value_count = min(_MAX_CODE_COUNT, row_count / 2) if has_fractions else max(_MAX_CODE_COUNT, row_count / 2)
    is_measurement = is_numeric and len(values) > min_value_count and not is_abort_time
    if len(values) == 1 or is_measurement:
        columns.set_role(column, Role.METADATA, "a measurement" if is_measurement else "constant")
        return
    raise NeurosimError(
        f"{columns.source_name}: {name} has the values {format_name_list(sorted(values), 6)}, which may mark invalid "
        f"trials or neurons. Select the valid ones with --where {name}=VALUE, or use all with --columns ignore={name}."
    )


def _encode_values(columns: RoleTable, column: int) -> tuple[list[str], IntArray]:
    """Return the distinct normalized values of a column, and the index of each row among them."""
    cells, cell_indices = encode_labels(columns.table.cells[:, column])
    values, value_indices = encode_labels(np.array([_normalize_value(cell) for cell in cells], object))
    return values, value_indices[cell_indices]


def _normalize_value(cell: str) -> str:
    """Return text in which 0.5 and 0,50 are equal, as are 1 and True."""
    if is_missing(cell):
        return ""
    try:
        return f"{float(cell.replace(',', '.').replace('_', 'x')):.15g}"
    except ValueError:
        label = normalize_label(cell)
        return _BOOLEANS.get(label, label)
