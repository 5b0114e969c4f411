"""Identifies the neurons of a table, so that two neurons are never merged."""

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io.recordings.assembly import FILE_INDEX
from neurosim.io.recordings.columns import RoleTable
from neurosim.io.recordings.labels import (
    Labels,
    collapse_constant_columns,
    encode_in_natural_order,
    encode_labels,
    join_labels,
    normalize_label,
)
from neurosim.io.recordings.roles import NEURON_NAMES, SUBJECT_NAMES, SUMMARY_NAMES, Role, is_area_name
from neurosim.io.tables.cells import normalize_column_name
from neurosim.model.arrays import IntArray, Table


def list_neuron_id_columns(columns: RoleTable) -> list[int]:
    """Return the columns of neuron ids. Those with usual names come first, in the priority of `NEURON_NAMES`."""
    named = [column for column in columns.table.find_columns(NEURON_NAMES) if columns.roles[column] == Role.NEURON]
    return list(dict.fromkeys([*named, *columns.find_columns(Role.NEURON)]))


def read_neuron_labels(columns: RoleTable, one_per_row: bool = False) -> Labels:
    """Return the neuron of each row. Without a neuron column, the rows are one neuron, or one each if `one_per_row`.

    Columns such as channel and unit identify a neuron together, unless the first does so alone.
    """
    table = columns.table
    assigned = columns.find_assigned_columns(Role.NEURON)
    neuron_columns = list_neuron_id_columns(columns)
    if not neuron_columns:
        return join_labels([np.arange(len(table)) if one_per_row else np.zeros(len(table), int)])
    first_labels = join_labels([table.read_labels((assigned or neuron_columns)[0])])
    joined_labels = join_labels([table.read_labels(column) for column in reversed(neuron_columns)])
    labels = first_labels if len(set(first_labels)) == len(set(joined_labels)) else joined_labels
    _validate_labels(encode_labels(labels)[0], table.source_name)
    return labels


def find_area_column(columns: RoleTable) -> int | None:
    """Return the column of cortical areas, which is recognized by its name or by its values."""
    table = columns.table
    for column in columns.find_preferred_columns(Role.AREA):
        is_measurement = not table.is_text_column(column) and any("." in cell for cell in table.sample_cells(column))
        if column in columns.assigned_columns or not is_measurement:
            return column
        columns.set_role(column, Role.UNKNOWN)
    for column in columns.find_columns(Role.UNKNOWN, Role.CONDITION, Role.SESSION, Role.FILTER):
        values = set(table.sample_cells(column))
        if values and all(map(is_area_name, values)):
            columns.set_role(column, Role.AREA, "recognized by its values")
            return column
    return None


def identify_neurons(columns: RoleTable, labels: Labels) -> tuple[Table, IntArray]:
    """Return the table of the neurons, in natural order, and the index in it of each of `labels`.

    `labels` has shape (row, 1) or (1, value column). An id that occurs in several areas is prefixed with its area.
    """
    table = columns.table
    area_column = find_area_column(columns)
    areas = None
    if area_column is not None:
        spellings, area_indices = encode_labels(table.read_labels(area_column))
        first_spellings = {normalize_label(area): area for area in reversed(spellings)}
        areas = np.array([first_spellings[normalize_label(area)] for area in spellings], object)[area_indices, None]
        qualified_labels = areas + "/" + labels
        if len(set(qualified_labels.flat)) > len(set(labels.flat)):
            labels = qualified_labels
    ids, indices = encode_in_natural_order(labels)
    neurons: Table = {"id": ids, FILE_INDEX: np.unique(indices, return_index=True)[1]}
    if areas is not None:
        owners, areas = np.broadcast_arrays(indices, areas)
        neurons |= collapse_constant_columns({"area": areas}, owners.ravel(), len(ids))
    _validate_sessions(columns, np.broadcast_to(indices[:, 0], len(table)), len(ids))
    return neurons, indices


def _validate_labels(labels: list[str], source_name: str) -> None:
    spellings: dict[str, str] = {}
    for label in sorted(labels):
        first_spelling = spellings.setdefault(normalize_label(label), label)
        if first_spelling != label:
            raise NeurosimError(
                f"{source_name}: has the neurons {first_spelling} and {label}. Use one spelling if they are the same "
                "neuron, or distinct names if not."
            )
        if normalize_column_name(label) in SUMMARY_NAMES:
            raise NeurosimError(f"{source_name}: has a row for {label}, which is not a neuron. Remove it.")


def _validate_sessions(columns: RoleTable, row_neurons: IntArray, neuron_count: int) -> None:
    """A column of a wide table is one neuron in all sessions, but not in two animals."""
    table = columns.table
    has_neuron_column = bool(columns.find_columns(Role.NEURON))
    for column in columns.find_columns(Role.SESSION):
        if not (has_neuron_column or table.keys[column] in SUBJECT_NAMES):
            continue
        if not collapse_constant_columns({"": table.cells[:, column]}, row_neurons, neuron_count):
            name = table.names[column]
            separation = f"--columns neuron={name}" if has_neuron_column else f"--where {name}=VALUE"
            raise NeurosimError(
                f"{table.source_name}: one neuron id occurs with several values of {name}. Give {separation} if those "
                f"are different neurons, or --columns ignore={name} if they are one."
            )
