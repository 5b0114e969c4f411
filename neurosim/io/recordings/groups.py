"""The group of each stimulus, which keeps related stimuli on one side of a split."""

from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from neurosim.errors import NeurosimError, suggest
from neurosim.io.recordings.columns import RoleTable
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.labels import Labels, collapse_constant_columns, convert_to_labels
from neurosim.io.recordings.roles import Role
from neurosim.io.recordings.sources import Source, is_path, is_table_source, open_source
from neurosim.io.recordings.stimulus_columns import find_stimulus_column, match_rows
from neurosim.io.recordings.variable_roles import build_longest_table
from neurosim.io.tables.cells import normalize_column_name
from neurosim.io.tables.text_table import TextTable
from neurosim.model.arrays import Table


def read_groups(groups: str | int | Path | Sequence[Any], context: ReadContext, stimuli: Table) -> Labels:
    """Return a label for each stimulus, which is empty if it has none.

    `groups` is a column of `stimuli`, "folder", a run length, a table, or a label for each stimulus.
    """
    shown = context.shown
    labels = np.full(len(shown), "", object)
    if not (is_path(groups) or isinstance(groups, Integral)):
        if is_table_source(groups):
            return _read_group_table(groups, context)
        values = np.asarray(groups)
        if values.shape != (shown.count,):
            raise NeurosimError(f"groups has {values.size} labels. Give one for each stimulus of {shown.origin}.")
        labels[context.matcher.match_by_order(shown.count, "groups")] = convert_to_labels(values)
        return labels
    text = str(groups)
    if text.isdecimal() and int(text):
        labels[context.matcher.get_stated_order()] = convert_to_labels(np.arange(len(shown)) // int(text))
        return labels
    directories = [stimulus_id.rpartition("/")[0] or "top" for stimulus_id in shown.table["id"]]
    columns = {"folder": np.array(directories)} | stimuli
    if normalize_column_name(text) in columns:
        return convert_to_labels(columns[normalize_column_name(text)])
    if not Path(text).suffix:
        raise NeurosimError(
            f"--groups {text}: no such column has one value for each stimulus. {suggest(text, columns)}"
        )
    return _read_group_table(text, context)


def _read_group_table(source: Source, context: ReadContext) -> Labels:
    with open_source(source, "groups", context) as (contents, selector):
        if isinstance(contents, TextTable):
            columns = RoleTable.from_table(contents, context)
        else:
            columns = build_longest_table(contents, None, context)
    table = columns.table
    id_column = find_stimulus_column(columns)
    if id_column is not None and len(table.names) == 1:
        raise NeurosimError(f"{table.source_name}: has only stimulus ids. Add a column named group.")
    others = [c for c in table.columns if c != id_column and columns.roles[c] != Role.IGNORE]
    others = [c for c in others if columns.roles[c] != Role.INDEX or not any(table.names)] or others
    selected = [table.get_column(selector)] if selector else table.find_columns(["group"]) or others
    if len(selected) != 1:
        raise NeurosimError(
            f"{table.source_name}: any of {columns.format_names(selected)} could hold the groups. Select one, as "
            "FILE:COLUMN."
        )
    columns.set_role(selected[0], Role.METADATA, "the groups")
    stimulus_indices = match_rows(columns, id_column, np.ones(len(table), bool))[0]
    rows = stimulus_indices >= 0
    labels = {"group": table.read_labels(selected[0])[rows]}
    collapsed = collapse_constant_columns(labels, stimulus_indices[rows], len(context.shown))
    if not collapsed:
        raise NeurosimError(f"{table.source_name}: puts a stimulus in several groups. Give each one row.")
    return collapsed["group"]
