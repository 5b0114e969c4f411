"""The table of units: the receptive field and the area of each neuron."""

import re
from dataclasses import dataclass, replace

import numpy as np

from neurosim.errors import NeurosimError, format_name_list
from neurosim.io.recordings.assembly import FILE_INDEX
from neurosim.io.recordings.columns import RoleTable
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.labels import (
    Labels,
    convert_to_labels,
    encode_in_natural_order,
    join_labels,
    normalize_label,
    sort_counter,
)
from neurosim.io.recordings.neuron_ids import find_area_column, list_neuron_id_columns
from neurosim.io.recordings.nwb_tables import is_nwb, list_unit_columns
from neurosim.io.recordings.roles import Role, split_name
from neurosim.io.recordings.selection import select_valid_rows
from neurosim.io.recordings.sources import Source, open_source
from neurosim.io.recordings.table_responses import BY_STIMULUS, LONG
from neurosim.io.recordings.variable_roles import build_longest_table, build_vector_table
from neurosim.io.tables.text_table import TextTable
from neurosim.model.arrays import BoolArray, IntArray, Table
from neurosim.model.recordings import Recordings

MAX_FIELD_DEG = 180
_FIELD_ROLES = (Role.X_DEG, Role.Y_DEG, Role.SIZE_DEG, Role.RADIUS_DEG)
_ROLE_BY_WORD = {
    **dict.fromkeys(["x", "azimuth"], Role.X_DEG),
    **dict.fromkeys(["y", "elevation"], Role.Y_DEG),
    **dict.fromkeys(["size", "diameter", "diam", "width"], Role.SIZE_DEG),
    "radius": Role.RADIUS_DEG,
}
_FIELD_WORDS = frozenset({"rf", "prf", "receptive", "field"})
_FILLER_WORDS = _FIELD_WORDS | {"center", "centre", "pos", "position", "in", "deg", "degs", "degree", "degrees", "dva"}
_OTHER_PROPERTIES = (
    "number",
    "feature",
    "band",
    "layer",
    "amplitude",
    "amp",
    "ch",
    "n_spikes",
    "sh",
)  # of export and phy
_GEOMETRY_WORDS = _FIELD_WORDS | {"deg", "degrees", "dva", "ecc", "eccentricity"}


@dataclass(frozen=True)
class UnitsTable:
    """`properties` are the columns that join the neuron table. `included` is false for units that a flag excludes."""

    columns: RoleTable
    properties: Table
    included: BoolArray

    def collect_labels(self) -> tuple[frozenset[str], ...]:
        return tuple(frozenset(map(normalize_label, labels)) for _, labels in _list_id_candidates(self))


def read_units(source: Source, context: ReadContext) -> UnitsTable:
    with open_source(source, "units", context) as (contents, selector):
        is_nwb_file = not isinstance(contents, TextTable) and is_nwb(contents)
        if isinstance(contents, TextTable):
            columns = RoleTable.from_table(contents, context)
        elif is_nwb_file:
            vectors = list_unit_columns(contents)
            columns = build_vector_table(contents.source_name, vectors, vectors[0].full_shape[0], context)
        else:
            columns = build_longest_table(contents, selector, context)
    return interpret_units(columns, is_nwb_file)


def interpret_units(columns: RoleTable, is_nwb_file: bool = False) -> UnitsTable:
    """In an NWB file, a bare x or y is the position of an electrode, and unknown columns are sorting metrics."""
    for column in columns.table.columns:
        role = infer_field_role(columns.table.names[column])
        is_explicit = (
            bool(_GEOMETRY_WORDS & set(split_name(columns.table.names[column])))
            or "rf" in columns.table.keys[column][:2]
        )
        if role and column not in columns.assigned_columns and (is_explicit or not is_nwb_file):
            columns.set_role(column, role)
    area_column = find_area_column(columns)
    included = select_valid_rows(columns, "neurons")
    selected = columns.select_rows(included)
    properties: Table = {}
    for key, values in _read_fields(selected, is_nwb_file).items():
        properties[key] = np.full(len(included), np.nan)
        properties[key][included] = values
    if area_column is not None:
        selected.table.read_labels(area_column)
        properties["area"] = columns.table.cells[:, area_column]
    if not properties and not columns.find_columns(Role.FLAG, Role.FILTER):
        raise _make_missing_field_error(columns, Role.SIZE_DEG)
    return UnitsTable(columns, properties, included)


def infer_field_role(name: str) -> Role | None:
    words = [word.removeprefix("rf") for word in split_name(name) if word not in _FILLER_WORDS]
    return _ROLE_BY_WORD.get(words[0]) if len(words) == 1 else None


def attach_units(recordings: Recordings, units: UnitsTable) -> Recordings:
    """Join by id if both have ids. Otherwise join by order, which must then be unambiguous."""
    has_ids = any(column is None or _is_named_id(units, column) for column, _ in _list_id_candidates(units))
    rows = _match_by_id(recordings, units, has_ids) if recordings.named else None
    method = "by id"
    neurons = dict(recordings.neurons)
    if rows is None:
        rows, ids = _match_by_order(recordings, units)
        method = "by order"
        if ids is not None:
            neurons["id"] = ids[rows]
    neurons |= {key: values[rows] for key, values in units.properties.items()}
    joined = replace(recordings, neurons=neurons, notes=recordings.notes | {"units_matched": method})
    return joined.of_neurons(np.flatnonzero(units.included[rows]))


def _read_fields(columns: RoleTable, is_nwb_file: bool) -> Table:
    table = columns.table
    column_by_key: dict[str, int] = {}
    for roles in [Role.X_DEG], [Role.Y_DEG], [Role.SIZE_DEG, Role.RADIUS_DEG]:
        candidates = columns.find_columns(*roles)
        for is_preferred in (
            lambda column: column in columns.assigned_columns,
            lambda column: bool(_GEOMETRY_WORDS & set(split_name(table.names[column]))),
        ):
            candidates = list(filter(is_preferred, candidates)) or candidates
        if len(candidates) > 1:
            raise NeurosimError(
                f"{table.source_name}: any of {columns.format_names(candidates)} could be {roles[0]}. Select one with "
                f"--columns {roles[0]}=NAME."
            )
        for column in columns.find_columns(*roles):
            if column in candidates:
                column_by_key[roles[0]] = column
            else:
                columns.set_role(column, Role.METADATA)
    if len(column_by_key) < 3:
        _validate_no_other_fields(columns, is_nwb_file)
    if column_by_key and set(column_by_key) != {Role.SIZE_DEG} and len(column_by_key) < 3:
        missing_role = next(role for role in (Role.SIZE_DEG, Role.Y_DEG, Role.X_DEG) if role not in column_by_key)
        raise _make_missing_field_error(columns, missing_role)
    fields: Table = {}
    for (key, column), values in zip(
        column_by_key.items(), table.read_numbers(list(column_by_key.values())).T, strict=True
    ):
        values = 2 * values if columns.roles[column] == Role.RADIUS_DEG else values
        is_valid = (np.abs(values) <= MAX_FIELD_DEG) & ((values > 0) | (key != Role.SIZE_DEG))
        if not is_valid.all():
            row = int(is_valid.argmin())
            raise NeurosimError(
                f"{table.describe_cell(row, column)} holds {table.cells[row, column]!r}. Give it in degrees."
            )
        fields[str(key)] = values
    return fields


def _validate_no_other_fields(columns: RoleTable, is_nwb_file: bool) -> None:
    """While the receptive fields are incomplete, any numeric column without a role may be part of them."""
    table = columns.table
    suspects = []
    for column in columns.find_columns(Role.UNKNOWN, Role.CONDITION, Role.COVARIATE):
        is_named = bool(_GEOMETRY_WORDS & set(split_name(table.names[column])))
        cells = table.sample_cells(column)
        may_be_ids = len(set(cells)) == len(table) and all(cell.isdecimal() for cell in cells) and not is_named
        is_id_column = may_be_ids and not columns.find_columns(Role.NEURON) and column == 0
        is_other_property = table.keys[column] in _OTHER_PROPERTIES
        is_numeric = bool(cells) and not table.is_text_column(column)
        if is_named or (is_numeric and not (is_nwb_file or is_id_column or is_other_property)):
            suspects.append(column)
    if suspects:
        raise NeurosimError(
            f"{table.source_name}: {columns.format_names(suspects)} may describe receptive fields. Name those in "
            f"degrees with --columns x_deg=NAME,y_deg=NAME,size_deg=NAME, or give "
            f"--columns ignore={table.get_display_name(suspects[0])}."
        )


def _make_missing_field_error(columns: RoleTable, role: Role) -> NeurosimError:
    return NeurosimError(
        f"{columns.source_name}: has no column {role}. Give neuron, x_deg, y_deg and size_deg, or area; or name a "
        f"column with --columns {role}=NAME."
    )


def _list_id_candidates(units: UnitsTable) -> list[tuple[int | None, Labels]]:
    """Return (column, labels) for each way to identify the rows, best first. Joined labels have no column."""
    columns = units.columns
    table = columns.table
    named = list_neuron_id_columns(columns)
    others = columns.find_columns(Role.UNKNOWN, Role.INDEX, Role.CONDITION, Role.COVARIATE, Role.FILTER)
    others.sort(key=lambda column: table.keys[column] not in ("id", "name"))
    candidates: list[tuple[int | None, Labels]] = []
    for column in columns.find_assigned_columns(Role.NEURON) + named + others:
        candidates.append((column, convert_to_labels(table.cells[:, column])))
    for scopes in [], columns.find_columns(Role.AREA), columns.find_columns(Role.SESSION):
        for id_columns in named[::-1], named[:1]:
            if id_columns and len(scopes) + len(id_columns) > 1:
                candidates.append((None, join_labels(list(table.cells[:, [*scopes, *id_columns]].T))))
    return candidates


def _is_named_id(units: UnitsTable, column: int) -> bool:
    return units.columns.roles[column] == Role.NEURON or units.columns.table.keys[column] in ("id", "name")


def _match_by_id(recordings: Recordings, units: UnitsTable, has_ids: bool) -> IntArray | None:
    """Return the row of each neuron, or None if no column of `units` could hold ids."""
    columns = units.columns
    neuron_ids = recordings.neurons["id"]
    keys = [normalize_label(neuron_id) for neuron_id in neuron_ids]
    best_missing: list[str] | None = None
    duplicates: list[str] = []
    for column, labels in _list_id_candidates(units):
        is_declared = column is None or _is_named_id(units, column)
        row_by_key = {normalize_label(label): row for row, label in enumerate(labels)}
        is_unique = len(row_by_key) == len(labels)
        missing = [neuron_id for neuron_id, key in zip(neuron_ids, keys, strict=True) if key not in row_by_key]
        is_row_counter = column is not None and columns.roles[column] == Role.INDEX and not is_declared
        if is_unique and not missing and (is_declared or not (has_ids and is_row_counter)):
            if column is not None:
                columns.set_role(column, Role.NEURON)
            return np.array([row_by_key[key] for key in keys])
        if is_declared and not is_unique:
            duplicates = duplicates or [label for label in dict.fromkeys(labels) if (labels == label).sum() > 1]
        may_be_ids = is_declared or (is_unique and sort_counter(labels) is None and not _is_measurement(labels))
        if may_be_ids and is_unique and (best_missing is None or len(missing) < len(best_missing)):
            best_missing = missing
    if duplicates and (best_missing is None or len(best_missing) == len(keys)):
        raise NeurosimError(
            f"{columns.source_name}: has duplicates of the neurons {format_name_list(duplicates)}. Give each one row."
        )
    if best_missing is not None:
        raise NeurosimError(
            f"{columns.source_name}: has no row for the neurons {format_name_list(best_missing)}. Add them, with "
            f"the ids of {recordings.origin}; or select neurons with --neurons."
        )
    return None


def _is_measurement(labels: Labels) -> bool:
    return any(re.fullmatch(r"-?\d*[.,]\d+(e-?\d+)?|-\d+", label) for label in labels)


def _match_by_order(recordings: Recordings, units: UnitsTable) -> tuple[IntArray, Labels | None]:
    """Return the row of each neuron, and the ids of the rows if the recordings have none."""
    columns = units.columns
    file_indices = recordings.neurons[FILE_INDEX]
    row_count = len(columns.table)
    if recordings.named and recordings.notes["layout"] in (LONG, BY_STIMULUS):
        raise NeurosimError(f"{columns.source_name}: has no column of neuron ids. Add one, named neuron.")
    excluded_count = sum(
        count for reason, count in columns.context.log.exclusions.items() if reason.startswith("neurons")
    )
    if row_count != recordings.size and not (excluded_count and file_indices.max() < row_count):
        raise NeurosimError(
            f"{columns.source_name}: has {row_count} rows, and {recordings.origin} has {recordings.size} neurons. Name "
            "the neurons in both files, or give a row for each."
        )
    rows = np.argsort(np.argsort(file_indices)) if row_count == recordings.size else file_indices
    for column, labels in _list_id_candidates(units):
        if len(set(labels)) < row_count or _is_measurement(labels) or row_count < 2:
            continue
        is_declared = column is None or _is_named_id(units, column)
        order = sort_counter(labels)
        is_sorted = (np.diff(encode_in_natural_order(labels)[1]) > 0).all() or labels.tolist() == sorted(labels)
        if not is_sorted and (order is None or recordings.named):
            name = columns.format_names(columns.find_columns(Role.NEURON) if column is None else [column])
            raise NeurosimError(
                f"{columns.source_name}: the ids in {name} are not sorted, and {recordings.origin} does not have them. "
                f"Add the ids there, or give --columns ignore={name.split(', ')[0]} if the rows are in its order."
            )
        has_new_ids = not recordings.named and (is_declared or columns.table.is_text_column(column or 0))
        if has_new_ids or order is not None:
            return rows if order is None else order[rows], labels if has_new_ids else None
    return rows, None
