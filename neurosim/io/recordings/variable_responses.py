"""Finds the responses among the variables of a file: one array, the columns of a table, or a struct for each neuron."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neurosim.errors import NeurosimError, format_name_list
from neurosim.io.recordings import assembly
from neurosim.io.recordings.array_axes import parse_axes
from neurosim.io.recordings.array_responses import read_array_responses, read_finite_values
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.neuron_names import derive_name_template
from neurosim.io.recordings.roles import (
    RESPONSE_NAME_WORDS,
    SUMMARY_NAMES,
    TRIAL_COUNT_NAMES,
    Role,
    infer_role,
    is_area_name,
    split_name,
)
from neurosim.io.recordings.stimulus_vectors import resolve_id_lists
from neurosim.io.recordings.table_responses import read_table_responses
from neurosim.io.recordings.variable_roles import (
    build_vector_table,
    get_variable_role,
    holds_stimulus_ids,
    list_id_vectors,
    record_variables,
    validate_no_index_lists,
    validate_no_unused_labels,
)
from neurosim.io.tables.text_table import TextTable
from neurosim.io.variables import Variable, VariableFile, wrap_array
from neurosim.model.arrays import FloatArray
from neurosim.model.recordings import Recordings

_HEADER_NAMES = ("columns", "column_names", "colnames", "header", "headers", "colheaders", "block0_items")


def read_variable_responses(file: VariableFile, context: ReadContext) -> Recordings:
    record_variables(file, context)
    requested = context.options.variable
    if requested:
        context.log.mark_used("--variable")
        context = replace(context, options=replace(context.options, variable=None))
        members = [variable for variable in file if variable.name.startswith(f"{requested.strip('/')}/")]
        if members:
            return _read_selection(VariableFile.from_variables(file.source_name, members), None, context)
    return _read_selection(file, file.find_variable(requested) if requested else None, context)


def number_columns(table: TextTable) -> TextTable:
    """Name the columns of a table without a header by their numbers, counted from 1."""
    return replace(table, names=[str(column + 1) for column in table.columns])


def has_labelled_columns(values: FloatArray, context: ReadContext) -> bool:
    """Return whether a column of the matrix `values` numbers its rows, or an option names a column by number."""
    options = context.options
    if any(name.isdecimal() for name in (*(c.pattern for c in options.columns), *(f.column for f in options.where))):
        return True
    return any(map(context.matcher.is_numbering, values[:, (values % 1 == 0).all(axis=0)].T))


def _read_selection(file: VariableFile, variable: Variable | None, context: ReadContext) -> Recordings:
    variable = variable or _find_response_matrix(file, context)
    if variable is None or (variable.is_vector and len(file.variables) > 1):
        return _read_vectors(file, variable, context)
    neighbors = _reduce_constant_ids(file.list_neighbors(variable), context)
    id_matrices = [n for n in neighbors if len(n.shape) > 1 and _is_id_matrix(n, variable, context)]
    if id_matrices and not any(vector.shape[0] in variable.shape for vector in list_id_vectors(neighbors, context)):
        recordings = _read_per_neuron_trials(variable, id_matrices[0], neighbors, context)
    else:
        recordings = _read_as_table(variable, neighbors, context) or read_array_responses(variable, neighbors, context)
    return replace(recordings, notes={"read": variable.name} | recordings.notes)


def _find_response_matrix(file: VariableFile, context: ReadContext) -> Variable | None:
    """Return the array of responses, or None if the responses are the columns of a table."""
    assigned = [v for v in file if context.find_assigned_role(v.name, v.base_name) == Role.RESPONSE]
    if assigned:
        return assigned[0] if len(assigned) == 1 else None
    if len(file.variables) == 1:
        (variable,) = file
        if get_variable_role(variable, context) == Role.SPIKE_TIME:
            raise assembly.make_spike_time_error(variable.name, file.source_name)
        return variable
    id_lengths = {vector.shape[0] for vector in list_id_vectors(list(file), context)}
    lengths = {*id_lengths, len(context.shown), context.shown.count}
    named = [v for v in file if _is_named_response(v, context) and (v.shape or v.unreadable_content)]
    unnamed = [v for v in file if v.is_numeric and len(v.shape) > 1 and get_variable_role(v, context) == Role.UNKNOWN]
    matrices = [v for v in named if not v.is_vector]
    has_response_vector = any(v.is_vector and v.shape[0] in lengths for v in named)
    candidates = matrices or [v for v in unnamed if lengths & set(v.shape)]
    if not candidates and not id_lengths and not has_response_vector:
        candidates = unnamed
    if len(matrices) > 1:
        candidates = [v for v in matrices if lengths & set(v.shape) or v.unreadable_content] or matrices
    if len(candidates) == 1 and matrices:
        candidates += [
            v for v in unnamed if v.name != candidates[0].name and _may_hold_other_neurons(v) and lengths & set(v.shape)
        ]
    if candidates and not matrices:
        candidates += _list_response_vectors(file, lengths, context)
    if len(candidates) > 1:
        names = format_name_list((variable.name for variable in candidates), 8)
        raise NeurosimError(f"{file.source_name}: any of {names} could be the responses. Select one with --variable.")
    spike_times = [v for v in file if len(v.shape) > 1 and get_variable_role(v, context) == Role.SPIKE_TIME]
    if spike_times and not (candidates or has_response_vector):
        raise assembly.make_spike_time_error(spike_times[0].name, file.source_name)
    return candidates[0] if candidates else None


def _is_named_response(variable: Variable, context: ReadContext) -> bool:
    """A matrix also counts if it lies in a group with such a name, as `responses/c2` does."""
    role = get_variable_role(variable, context)
    is_in_group = any(infer_role(part) == Role.RESPONSE for part in variable.parent.split("/") if part)
    return role == Role.RESPONSE or (is_in_group and role == Role.UNKNOWN and len(variable.shape) > 1)


def _may_hold_other_neurons(variable: Variable) -> bool:
    words = split_name(variable.base_name)
    is_summary = bool(SUMMARY_NAMES & set(words)) or "var" in words
    return not is_summary and (
        any(word.rstrip("0123456789") in RESPONSE_NAME_WORDS for word in words) or any(map(is_area_name, words))
    )


def _list_response_vectors(file: VariableFile, lengths: set[int], context: ReadContext) -> list[Variable]:
    """Return the vectors that are named like responses or like single neurons."""
    vectors = [v for v in file if v.is_vector and v.is_numeric and v.shape[0] in lengths]
    return [
        vector
        for vector in vectors
        if get_variable_role(vector, context) == Role.RESPONSE or derive_name_template(vector.base_name) == "neuron#"
    ]


def _read_vectors(file: VariableFile, response: Variable | None, context: ReadContext) -> Recordings:
    """Read the vectors of one length as the columns of a table."""
    variables = list(file) if response is None else [response, *file.list_neighbors(response)]
    vectors = [variable for variable in variables if variable.is_vector]
    numeric = [v for v in vectors if v.is_numeric and get_variable_role(v, context) in (Role.RESPONSE, Role.UNKNOWN)]
    lengths = {vector.shape[0] for vector in ([response] if response else numeric or vectors)}
    id_vectors = list_id_vectors(vectors, context)
    id_lengths = {vector.shape[0] for vector in id_vectors}
    response_lengths = {v.shape[0] for v in numeric if get_variable_role(v, context) == Role.RESPONSE}
    for preferred in response_lengths, id_lengths, {len(context.shown), context.shown.count}:
        lengths = lengths & preferred or lengths
    if len(lengths) != 1:
        contents = format_name_list((f"{variable.name} ({variable.description})" for variable in variables), 6)
        raise NeurosimError(
            f"{file.source_name}: has no evident array of responses among {contents or 'its variables'}. Select one "
            "with --variable, or save the responses as numbers."
        )
    (length,) = lengths
    columns = [vector for vector in vectors if vector.shape == (length,)]
    if id_vectors:
        columns = resolve_id_lists(response or columns[0], columns, vectors, context)
    else:
        validate_no_unused_labels(variables, [length], context)
    validate_no_index_lists([variable for variable in variables if variable.shape != (length,)], context)
    for vector in vectors:
        if vector.shape != (length,) and get_variable_role(vector, context) == Role.AREA:
            raise NeurosimError(
                f"{file.source_name}: {vector.name} has {vector.shape[0]} entries, and the table has {length} rows. "
                f"Give it in a --units table or as a column, and add --columns ignore={vector.name}."
            )
    table = build_vector_table(file.source_name, columns, length, context)
    if response:
        table.assign_role(0, Role.RESPONSE)
    return read_table_responses(table)


def _read_as_table(variable: Variable, neighbors: Sequence[Variable], context: ReadContext) -> Recordings | None:
    """Read a matrix whose columns are not all neurons: one with a list of column names, or with a row counter."""
    if len(variable.shape) != 2 or not variable.is_numeric:
        return None
    row_count, column_count = variable.shape
    values = read_finite_values(variable).reshape(variable.shape)
    headers = [n for n in neighbors if n.key in _HEADER_NAMES and n.is_text and n.shape == (column_count,)]
    if not headers and not has_labelled_columns(values, context):
        return None
    names = headers[0].read().ravel().tolist() if headers else [str(column + 1) for column in range(column_count)]
    columns = [wrap_array(variable.source_name, name, column) for name, column in zip(names, values.T, strict=True)]
    columns += [n for n in neighbors if n.is_vector and n.shape == (row_count,) and n.key not in _HEADER_NAMES]
    context.log.record_role(variable.name, "table", variable.description)
    recordings = read_table_responses(build_vector_table(variable.source_name, columns, row_count, context))
    return replace(recordings, named=bool(headers))


def _is_id_matrix(candidate: Variable, responses: Variable, context: ReadContext) -> bool:
    """A stack of images is also named like stimuli, but does not share the axes of the responses."""
    role = get_variable_role(candidate, context)
    is_named = role == Role.STIMULUS and len(candidate.shape) == 2 and set(candidate.shape) <= set(responses.shape)
    return is_named or (role != Role.IGNORE and holds_stimulus_ids(candidate, context))


def _reduce_constant_ids(neighbors: Sequence[Variable], context: ReadContext) -> list[Variable]:
    """Replace a matrix of stimulus ids or neuron ids whose rows, or columns, are all equal with one of them."""
    reduced = []
    for neighbor in neighbors:
        is_label = get_variable_role(neighbor, context) in (Role.STIMULUS, Role.NEURON, Role.AREA)
        if is_label and len(neighbor.shape) == 2 and neighbor.cell_axis_count == 2:
            labels = neighbor.read().reshape(neighbor.shape)
            vectors = [matrix[0] for matrix in (labels, labels.T) if (matrix == matrix[0]).all()]
            neighbor = wrap_array(neighbor.source_name, neighbor.name, vectors[0]) if vectors else neighbor
        reduced.append(neighbor)
    return reduced


def _read_per_neuron_trials(
    variable: Variable, ids: Variable, neighbors: Sequence[Variable], context: ReadContext
) -> Recordings:
    """Read responses that each have their own stimulus id, as in a struct array with one element for each neuron."""
    source_name = variable.source_name
    if ids.shape != variable.shape[: len(ids.shape)]:
        raise NeurosimError(
            f"{source_name}: {ids.name} has the shape {ids.shape} and {variable.name} {variable.shape}. Give each "
            f"response an id, or --columns ignore={ids.name}."
        )
    axes = _find_per_neuron_axes(variable, ids, context)
    values = read_finite_values(variable).reshape(variable.shape)
    is_present = np.isfinite(values)
    indices = np.nonzero(is_present)
    neuron_axis = axes.index("neuron") if "neuron" in axes else None
    columns = [wrap_array(source_name, variable.name, values[is_present])]
    for neighbor in neighbors:
        if not (neighbor.is_numeric or neighbor.is_text) or neighbor.key in TRIAL_COUNT_NAMES:
            continue
        is_sibling = neighbor.cell_axis_count and neighbor.parent == variable.parent
        if neuron_axis is not None and neighbor.shape == (variable.shape[neuron_axis],):
            entries = neighbor.read().ravel()[indices[neuron_axis]]
        elif neighbor.shape == variable.shape[: len(neighbor.shape)] and (neighbor.shape[1:] or is_sibling):
            entries = neighbor.read().reshape(neighbor.shape)[indices[: len(neighbor.shape)]]
        else:
            continue
        columns.append(wrap_array(source_name, neighbor.name, np.broadcast_to(entries, indices[0].shape)))
    table = build_vector_table(source_name, columns, len(indices[0]), context)
    for column in table.find_columns(Role.TRIAL):
        table.set_role(column, Role.METADATA)
    for column in table.table.find_columns(["id", "name"]):
        table.set_role(column, Role.NEURON)
    is_named = bool(table.find_columns(Role.NEURON))
    columns_to_add = {Role.TRIAL: np.arange(len(indices[0]))}
    if not is_named:
        columns_to_add[Role.NEURON] = indices[0] * 0 if neuron_axis is None else indices[neuron_axis]
    table = table.add_columns(columns_to_add)
    table.assign_role(0, Role.RESPONSE)
    return replace(read_table_responses(table), named=is_named)


def _find_per_neuron_axes(variable: Variable, ids: Variable, context: ReadContext) -> list[str]:
    if context.options.axes:
        axes = [axis for axis in parse_axes(variable, context) if axis]
        if "time" not in axes:
            return axes
    struct_role = infer_role(variable.parent.rpartition("/")[2]) if variable.parent else Role.UNKNOWN
    if variable.cell_axis_count == 1 and not context.options.axes:
        if struct_role == Role.NEURON:
            return ["neuron", "stimulus", "repeat"][: len(variable.shape)]
        if len(variable.shape) == 2 and struct_role not in (Role.SESSION, Role.BLOCK, Role.TRIAL):
            return ["neuron", "stimulus"]
    example = "neuron,stimulus" if len(variable.shape) == 2 else "repeat,stimulus,neuron"
    raise NeurosimError(
        f"{variable.source_name}: {ids.name} has an id for each entry of {variable.name}, whose shape is "
        f"{variable.shape}. Name its axes, without time, as in --axes {example}."
    )
