"""Finds the stimulus of each row of a table."""

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io.recordings.columns import RoleTable
from neurosim.io.recordings.labels import convert_to_labels, encode_labels, parse_integer
from neurosim.io.recordings.matching import BLANK, BY_ID, BY_ORDER
from neurosim.io.recordings.roles import PRIMARY_STIMULUS_NAMES, Role
from neurosim.model.arrays import BoolArray, IntArray

_MIN_ID_COUNT = 5  # fewer distinct values are no evidence of ids
_UNCLAIMED_ROLES = (Role.UNKNOWN, Role.INDEX, Role.CONDITION, Role.COVARIATE, Role.METADATA, Role.FLAG, Role.FILTER)


def find_stimulus_column(columns: RoleTable) -> int | None:
    """Return the column of stimulus ids, or None. Other columns that are named like one become covariates."""
    candidates = columns.find_assigned_columns(Role.STIMULUS) or _list_candidates(columns)
    if len(candidates) > 1:
        _validate_equivalent_ids(columns, candidates)
    for column in columns.find_columns(Role.STIMULUS):
        if column not in candidates[:1]:
            is_parameter = columns.table.keys[column] in columns.context.shown.parameters
            columns.set_role(column, Role.PARAMETER if is_parameter else Role.COVARIATE)
    if not candidates:
        return None
    columns.set_role(candidates[0], Role.STIMULUS)
    return candidates[0]


def has_parameter_columns(columns: RoleTable) -> bool:
    parameters = columns.context.shown.parameters
    return bool(parameters) and all(columns.table.find_columns([key]) for key in parameters)


def match_rows(
    columns: RoleTable, stimulus_column: int | None, included: BoolArray, allow_empty: bool = False
) -> tuple[IntArray, str]:
    """Return the stimulus index of each row, which is `BLANK` for excluded and blank rows, and the matching method.

    An empty id is an error unless `allow_empty`, since in a spreadsheet it may be part of a merged cell.
    """
    context = columns.context
    table = columns.table.select_rows(included)
    indices = np.full(len(included), BLANK)
    if stimulus_column is not None:
        labels = table.cells[:, stimulus_column] if allow_empty else table.read_labels(stimulus_column)
        indices[included] = context.matcher.match_ids(labels, table.source_name, allow_blanks=True)
        context.log.record_exclusion("blank trials", int((indices[included] == BLANK).sum()))
        if (indices == BLANK).all():
            name = table.get_display_name(stimulus_column)
            raise NeurosimError(f"{table.source_name}: {name} has only blank trials. Give --columns stimulus=NAME.")
        return indices, BY_ID
    if has_parameter_columns(columns):
        indices[included] = context.matcher.match_parameters(table)
        return indices, f"by {', '.join(context.shown.parameters)}"
    _validate_no_other_ids(columns)
    if len(included) in (len(context.shown), context.shown.count):
        indices[included] = context.matcher.match_by_order(len(included), table.source_name)[included]
    else:
        indices[included] = context.matcher.match_by_order(len(table), table.source_name)
    return indices, BY_ORDER


def _list_candidates(columns: RoleTable) -> list[int]:
    table = columns.table
    named = columns.find_columns(Role.STIMULUS)
    text_columns = [column for column in columns.find_columns(*_UNCLAIMED_ROLES) if table.is_text_column(column)]
    for group in named, text_columns:
        id_columns = [column for column in group if columns.context.matcher.are_ids(table.cells[:, column])]
        if id_columns:
            return _prefer_finest_id_column(columns, id_columns)
    if has_parameter_columns(columns):
        return []
    varying = [column for column in named if len(set(table.sample_cells(column))) > 1]
    numeric = [column for column in varying if not table.is_text_column(column)]
    primary = [column for column in varying if table.keys[column] in PRIMARY_STIMULUS_NAMES]
    return [column for column in primary if column in numeric] or primary or numeric or varying or named[:1]


def _prefer_finest_id_column(columns: RoleTable, candidates: list[int]) -> list[int]:
    """Sort by the number of distinct ids, so that `car_upper` is preferred to the `car` that it determines."""
    if len(candidates) == 1:
        return candidates
    cells = columns.table.cells
    candidates = sorted(candidates, key=lambda column: -len(set(cells[:, column])))
    finest_count = len(set(cells[:, candidates[0]]))
    if len(set(map(tuple, cells[:, candidates]))) == finest_count:
        return candidates[:1]
    return candidates


def _validate_equivalent_ids(columns: RoleTable, candidates: list[int]) -> None:
    """Two numberings of the same stimuli match different files, unless they are equal."""
    if len({encode_labels(columns.table.cells[:, column])[1].tobytes() for column in candidates}) > 1:
        raise NeurosimError(
            f"{columns.source_name}: any of {columns.format_names(candidates)} could hold the stimulus ids. Select one "
            "with --columns stimulus=NAME."
        )
    numberings = {tuple(convert_to_labels(columns.table.cells[:, column])) for column in candidates}
    if len(numberings) > 1:
        raise NeurosimError(
            f"{columns.source_name}: {columns.format_names(candidates)} number the stimuli differently. Select the "
            "numbers of the files with --columns stimulus=NAME."
        )


def _validate_no_other_ids(columns: RoleTable) -> None:
    """Before rows are matched by order, raise an error for any column that may be their real order."""
    table = columns.table
    shown = columns.context.shown
    missing_parameters = [key for key in shown.parameters if not table.find_columns([key])]
    if len(missing_parameters) < len(shown.parameters):
        raise NeurosimError(
            f"{table.source_name}: has no column {missing_parameters[0]}, which {shown.origin} sweeps. Add it, or give "
            f"that parameter one value, as with --set sweep.{missing_parameters[0]}=VALUE."
        )
    for column in columns.find_columns(Role.UNKNOWN, Role.INDEX, Role.CONDITION, Role.COVARIATE, Role.TRIAL):
        labels = convert_to_labels(table.cells[:, column])
        if column in columns.assigned_columns or len(labels) < _MIN_ID_COUNT or len(set(labels)) < len(labels):
            continue
        numbers = [parse_integer(label) for label in labels]
        is_unsorted_integers = None not in numbers and (np.diff(np.array(numbers)) < 0).any()
        if is_unsorted_integers or table.is_text_column(column):
            name = table.get_display_name(column)
            raise NeurosimError(
                f"{table.source_name}: has no stimulus ids that match {shown.origin}, but {name} holds a different "
                f"value in each row, such as {labels[0]}. Give --columns stimulus={name} if those are ids, or "
                f"--columns ignore={name} to match by order."
            )
