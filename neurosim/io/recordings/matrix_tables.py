"""Matrices over stimuli in a table: square with labels, a row for each pair, or condensed columns."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from neurosim.errors import NeurosimError, format_name_list
from neurosim.io.recordings.columns import RoleTable
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.labels import (
    Labels,
    convert_to_labels,
    encode_labels,
    join_labels,
    normalize_label,
    sort_counter,
)
from neurosim.io.recordings.matching import BY_ID, BY_ORDER
from neurosim.io.recordings.roles import Role, infer_role
from neurosim.io.recordings.selection import select_valid_rows
from neurosim.io.recordings.square_matrices import MatchedMatrix, convert_to_square, differ_only_by_subject
from neurosim.io.tables.text_table import TextTable
from neurosim.model.arrays import FloatArray, IntArray

_MEMBER_ROLES = (Role.SESSION, Role.BLOCK, Role.TRIAL)  # of the columns that distinguish the matrices of a stack
_VALUE_ROLES = (Role.DISSIMILARITY, Role.SIMILARITY)


def read_table_matrices(
    table: TextTable, name: str, selector: str | None, context: ReadContext
) -> Iterator[MatchedMatrix]:
    """`name` is that of a square matrix, which has no column of its own. `selector` names the column of values."""
    columns = RoleTable.from_table(table, context)
    pair_columns = _find_pair_columns(columns)
    has_id_header = context.matcher.are_ids(np.array(table.names))
    if pair_columns or (len(table) > 2 * len(table.names) and not has_id_header):
        yield from _read_long_table(columns, pair_columns, name, selector)
        return
    members = [c for c in columns.find_columns(*_MEMBER_ROLES) if not context.matcher.is_id(table.names[c])]
    for rows in _split_members(columns, members):
        yield _read_square_table(rows, members, name)


def _find_pair_columns(columns: RoleTable) -> list[int]:
    """Return the two columns of stimulus ids of a table that has a row for each pair, or no columns."""
    table = columns.table
    assigned = columns.find_assigned_columns(Role.STIMULUS)
    with_ids = [
        c for c in table.columns if table.is_text_column(c) and columns.context.matcher.are_ids(table.cells[:, c])
    ]
    named = [c for c in table.columns if infer_role(re.sub(r"(_?[12]|_[abij])$", "", table.keys[c])) == Role.STIMULUS]
    named = named or table.find_columns(["i", "j"])
    return next((candidates for candidates in (assigned, with_ids, named) if len(candidates) == 2), [])


def _split_members(columns: RoleTable, member_columns: list[int]) -> Iterator[RoleTable]:
    if columns.context.options.where:
        columns = columns.select_rows(select_valid_rows(columns))
    if not member_columns:
        yield columns
        return
    members, indices = encode_labels(join_labels(list(columns.table.cells[:, member_columns].T)))
    for index in range(len(members)):
        yield columns.select_rows(indices == index)


def _read_long_table(
    columns: RoleTable, pair_columns: list[int], name: str, selector: str | None
) -> Iterator[MatchedMatrix]:
    table = columns.table
    context = columns.context
    for column in pair_columns:
        columns.set_role(column, Role.STIMULUS)
    member_columns = columns.find_columns(*_MEMBER_ROLES)
    value_columns = _find_value_columns(columns, selector)
    if not pair_columns and len(value_columns) + len(member_columns) + len(
        columns.find_columns(Role.INDEX, Role.IGNORE)
    ) < len(table.names):
        raise NeurosimError(
            f"{table.source_name}: has no two columns of stimulus ids among {columns.format_names(table.columns)}. "
            "Name them with --columns stimulus=NAME,stimulus=NAME."
        )
    if pair_columns:
        columns = columns.select_rows(select_valid_rows(columns))
        member_columns = [c for c in member_columns if _has_few_values(columns, c)]
    for rows in _split_members(columns, member_columns):
        for column in value_columns:
            rows.set_role(column, Role.DISSIMILARITY)
            values = rows.table.read_numbers([column])[:, 0]
            matrix_name = table.names[column] or name
            if pair_columns:
                yield _convert_pairs(rows, pair_columns, values, matrix_name)
            else:
                square = convert_to_square(values, table.source_name)
                indices = context.matcher.match_by_order(len(square), table.source_name)
                yield MatchedMatrix(table.source_name, matrix_name, square, indices, BY_ORDER)


def _has_few_values(columns: RoleTable, column: int) -> bool:
    """A trial number that is different in every row does not divide the table into matrices."""
    return len(set(columns.table.cells[:, column])) * 3 <= len(columns.table)


def _find_value_columns(columns: RoleTable, selector: str | None) -> list[int]:
    """Several columns are accepted only if their names form a series, as those of subjects do."""
    table = columns.table
    if selector:
        columns.context.log.mark_used("--variable")
        return [table.get_column(selector)]
    roles = (Role.UNKNOWN, Role.RESPONSE, Role.CONDITION) if any(table.names) else (Role.INDEX,)
    numeric = [column for column in columns.find_columns(*roles) if not table.is_text_column(column)]
    candidates = columns.find_columns(*_VALUE_ROLES) or numeric
    are_subjects = all(table.names) and differ_only_by_subject([table.names[column] for column in candidates])
    if len(candidates) == 1 or columns.find_columns(*_VALUE_ROLES) or are_subjects:
        return candidates
    raise NeurosimError(
        f"{table.source_name}: any of {columns.format_names(candidates or table.columns)} could hold the "
        "dissimilarities. Select one with --variable."
    )


def _convert_pairs(columns: RoleTable, pair_columns: list[int], values: FloatArray, name: str) -> MatchedMatrix:
    table = columns.table
    labels = np.concatenate([table.read_labels(column) for column in pair_columns])
    stimulus_indices, positions = np.unique(
        columns.context.matcher.match_ids(labels, table.source_name), return_inverse=True
    )
    first, second = positions.reshape(2, -1)
    _, first_rows, counts = np.unique(first * len(stimulus_indices) + second, return_index=True, return_counts=True)
    if (counts > 1).any():
        row = first_rows[counts.argmax()]
        others = columns.format_names(
            columns.find_columns(Role.UNKNOWN, Role.CONDITION, Role.AREA, Role.NEURON, Role.COVARIATE)
        )
        raise NeurosimError(
            f"{table.source_name}: has several rows for the pair {', '.join(table.cells[row, pair_columns])}"
            f"{f', and the columns {others}' if others else ''}. Select one matrix with --where COLUMN=VALUE, or "
            "average them with --columns trial=COLUMN."
        )
    square = np.full((len(stimulus_indices),) * 2, np.nan)
    square[first, second] = values
    return MatchedMatrix(table.source_name, name, np.where(np.isnan(square), square.T, square), stimulus_indices, BY_ID)


def _read_square_table(columns: RoleTable, member_columns: list[int], name: str) -> MatchedMatrix:
    """Rows are put in the order of the columns."""
    table = columns.table
    matcher = columns.context.matcher
    available = [
        c for c in table.columns if c not in member_columns and columns.roles[c] not in (Role.IGNORE, Role.FILTER)
    ]
    text_columns = [column for column in available if table.is_text_column(column)]
    if not text_columns and len(available) == len(table) + 1 and len(table) > 1:
        text_columns = available[:1]
    value_columns = [column for column in available if column not in text_columns]
    id_columns = [column for column in text_columns if matcher.are_ids(table.cells[:, column])] or text_columns
    for column in value_columns:
        columns.set_role(column, Role.DISSIMILARITY, "one stimulus")
    for column in id_columns[:1]:
        columns.set_role(column, Role.STIMULUS)
    values = convert_to_square(table.read_numbers(value_columns), table.source_name)
    header = convert_to_labels(np.array([table.names[column] for column in value_columns]))
    labels = convert_to_labels(table.read_labels(id_columns[0])) if id_columns else header
    if any(header) and len(labels) == len(values):
        values = values[_align_rows(labels, header, table.source_name)]
        labels = header
    is_default_index = not (id_columns and table.names[id_columns[0]]) and sort_counter(labels) is not None
    if is_default_index and (np.diff(labels.astype(int)) < 0).any():
        with suppress(NeurosimError):  # shuffled numbers that are not those of the files are positions
            return MatchedMatrix(
                table.source_name, name, values, matcher.match_unique_ids(labels, table.source_name), BY_ID
            )
    if is_default_index:
        order = np.argsort(labels.astype(int))
        values = values[np.ix_(order, order)]
    if is_default_index or not any(labels) or len(labels) != len(values):
        return MatchedMatrix(
            table.source_name, name, values, matcher.match_by_order(len(values), table.source_name), BY_ORDER
        )
    return MatchedMatrix(table.source_name, name, values, matcher.match_unique_ids(labels, table.source_name), BY_ID)


def _align_rows(row_labels: Labels, column_labels: Labels, source_name: str) -> IntArray:
    row_keys = np.array([normalize_label(label) for label in row_labels])
    column_keys = np.array([normalize_label(label) for label in column_labels])
    if sorted(row_keys) != sorted(column_keys):
        differences = format_name_list(sorted(set(row_keys) ^ set(column_keys) or row_keys))
        raise NeurosimError(f"{source_name}: its rows and columns differ in {differences}. Label both alike.")
    return np.argsort(row_keys)[np.argsort(np.argsort(column_keys))]
