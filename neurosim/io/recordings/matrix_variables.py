"""Matrices over stimuli among the variables of a file: one matrix, a stack, or a variable for each subject."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from neurosim.errors import NeurosimError, format_name_list
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.matching import BY_ID
from neurosim.io.recordings.roles import Role, split_name
from neurosim.io.recordings.selection import select_valid_rows
from neurosim.io.recordings.square_matrices import (
    MatchedMatrix,
    convert_to_square,
    count_condensed_items,
    differ_only_by_subject,
)
from neurosim.io.recordings.stimulus_vectors import match_stimulus_axis
from neurosim.io.recordings.variable_roles import (
    build_vector_table,
    get_variable_role,
    holds_stimulus_ids,
    list_id_vectors,
    read_float_values,
    record_variables,
)
from neurosim.io.variables import Variable, VariableFile
from neurosim.model.arrays import BoolArray, FloatArray

_MATRIX_WORDS = frozenset({"rdm", "rdms", "dissimilarity", "dissimilarities", "distances"})


def read_variable_matrices(file: VariableFile, selector: str | None, context: ReadContext) -> Iterator[MatchedMatrix]:
    record_variables(file, context)
    if selector:
        context.log.mark_used("--variable")
    titled = _find_titled_matrices(file)
    member_index = None
    if selector and selector in titled:
        variable, member_index = titled[selector]
        variables = [variable]
    else:
        variables = [file.find_variable(selector)] if selector else _find_matrix_variables(file, context)
    for variable in variables:
        titles = [title for title, (owner, _) in titled.items() if owner.name == variable.name]
        if not selector and len(titles) > 1 and not differ_only_by_subject(titles):
            raise NeurosimError(
                f"{file.source_name}: any of {format_name_list(titles, 8)} could be meant. Select one with --variable, "
                f"or average them with --variable {variable.name}."
            )
        context.log.record_role(variable.name, Role.DISSIMILARITY, variable.description)
        neighbors = _list_own_neighbors(file, variable, context)
        stack, stack_shape = _read_stack(variable)
        included = _select_members(variable, stack_shape, neighbors, context)
        for index in np.flatnonzero(included).tolist() if member_index is None else [member_index]:
            yield _match_member(variable, stack, index, neighbors, context)


def _find_titled_matrices(file: VariableFile) -> dict[str, tuple[Variable, int]]:
    """The RSA toolbox keeps several matrices in a struct array, each with a `name` and an `RDM`."""
    titled: dict[str, tuple[Variable, int]] = {}
    for variable in file:
        title_name = f"{variable.parent}/name"
        if variable.key == "rdm" and variable.cell_axis_count and title_name in file:
            titles = file[title_name].read().ravel().tolist()
            titled |= {title: (variable, index) for index, title in enumerate(titles)}
    return titled


def _find_matrix_variables(file: VariableFile, context: ReadContext) -> list[Variable]:
    """Several variables are accepted only if their names differ just in a number, as those of subjects do."""
    roles = {variable.name: get_variable_role(variable, context) for variable in file}
    assigned = [v for v in file if roles[v.name] in (Role.DISSIMILARITY, Role.SIMILARITY)]
    if assigned or len(file.variables) == 1:
        return assigned or list(file)
    counts = {context.shown.count, *(vector.shape[0] for vector in list_id_vectors(list(file), context))}
    pair_counts = {count * (count - 1) // 2 for count in counts}
    numeric = [v for v in file if v.is_numeric and v.shape and roles[v.name] not in (Role.IGNORE, Role.STIMULUS)]
    fitting = [v for v in numeric if pair_counts & set(v.shape) or any(v.shape.count(n) > 1 for n in counts)]
    square = [v for v in numeric if len(set(v.shape)) < len(v.shape)]
    candidates = fitting or square
    candidates = [v for v in candidates if _MATRIX_WORDS & set(split_name(v.name))] or candidates
    if len(candidates) == 1 or differ_only_by_subject([candidate.name for candidate in candidates]):
        return candidates
    names = format_name_list((candidate.name for candidate in candidates), 8)
    cause = f"any of {names} could be meant" if candidates else f"holds no matrix of {context.shown.count} stimuli"
    raise NeurosimError(
        f"{file.source_name}: {cause}. Select one with --variable, or several to average with "
        "--columns dissimilarity=PATTERN."
    )


def _list_own_neighbors(file: VariableFile, variable: Variable, context: ReadContext) -> list[Variable]:
    """Leave out the variables that are numbered for another subject, as `labels_2` is beside `rdm_1`."""
    numbers = re.findall(r"\d+", variable.name)
    neighbors = file.list_neighbors(variable)
    same_number = [n for n in neighbors if re.findall(r"\d+", n.name) == numbers]
    if numbers and list_id_vectors(same_number, context):
        return same_number
    template = re.sub(r"\d+", "#", variable.name)
    other_numbers = [re.findall(r"\d+", v.name) for v in file if re.sub(r"\d+", "#", v.name) == template]
    return [
        n for n in neighbors if re.findall(r"\d+", n.name) == numbers or re.findall(r"\d+", n.name) not in other_numbers
    ]


def _select_members(
    variable: Variable, stack_shape: tuple[int, ...], neighbors: Sequence[Variable], context: ReadContext
) -> BoolArray:
    """Return which matrices to average. A vector along the stack may exclude some, or show that they are not alike."""
    included = np.ones(stack_shape, bool)
    id_names = {vector.name for vector in list_id_vectors(neighbors, context)}
    for axis, length in enumerate(stack_shape):
        vectors = [n for n in neighbors if n.is_vector and n.shape == (length,) and n.name not in id_names]
        members = build_vector_table(variable.source_name, vectors, length, context)
        is_valid = select_valid_rows(members, "matrices")
        included &= is_valid.reshape([-1 if other == axis else 1 for other in range(len(stack_shape))])
        factor_roles = (Role.AREA, Role.NEURON, Role.TIME_MS, Role.CONDITION, Role.COVARIATE, Role.UNKNOWN)
        for column in members.find_columns(*factor_roles):
            labels = list(dict.fromkeys(members.table.cells[is_valid, column]))
            name = members.table.names[column]
            is_title = name == "name" and variable.key == "rdm"  # which the caller has checked
            is_property = members.roles[column] == Role.UNKNOWN and not members.table.is_text_column(column)
            if len(labels) > 1 and not (is_title or is_property or differ_only_by_subject(labels)):
                raise NeurosimError(
                    f"{variable.source_name}: its matrices differ in {name} ({format_name_list(labels)}), and would be "
                    f"averaged. Select with --where {name}=VALUE, or average them with --columns ignore={name}."
                )
    return included.ravel()


def _read_stack(variable: Variable) -> tuple[FloatArray, tuple[int, ...]]:
    """Return (matrix, pair) or (matrix, row, column), and the shape of the axes that index the matrices."""
    values = read_float_values(variable).reshape(variable.shape)
    shape = variable.shape
    if len(shape) < 2 or (len(shape) == 2 and shape[0] == shape[1]):
        return values[None], ()
    if shape[-2] == shape[-1] and len(shape) > 2:
        is_first_symmetric = np.allclose(values, values.swapaxes(-1, -2), equal_nan=True)
        if shape[0] != shape[1] or is_first_symmetric:
            return values.reshape(-1, *shape[-2:]), shape[:-2]
    if shape[0] == shape[1] and len(shape) > 2:
        return np.moveaxis(values.reshape(*shape[:2], -1), -1, 0), shape[2:]
    pair_axes = [axis for axis, length in enumerate(shape) if count_condensed_items(length) and length == max(shape)]
    if not pair_axes:
        return convert_to_square(values, variable.source_name)[None], ()
    values = np.moveaxis(values, pair_axes[0], -1)
    return values.reshape(-1, values.shape[-1]), values.shape[:-1]


def _match_member(
    variable: Variable, stack: FloatArray, index: int, neighbors: Sequence[Variable], context: ReadContext
) -> MatchedMatrix:
    """Match one matrix of `stack` by its own row of a matrix of labels, or else by the labels that all share."""
    values = stack[index]
    for labels in neighbors:
        is_named = get_variable_role(labels, context) == Role.STIMULUS or labels.key in ("labels", "order", "ids")
        if (
            len(labels.shape) != 2
            or len(stack) not in labels.shape
            or get_variable_role(labels, context) == Role.IGNORE
        ):
            continue
        if is_named or holds_stimulus_ids(labels, context):
            all_labels = labels.read().reshape(labels.shape)
            own_labels = (all_labels if len(all_labels) == len(stack) else all_labels.T)[index]
            own_labels = own_labels[(own_labels != "") & (own_labels == own_labels)]  # without the padding
            count = len(own_labels)
            values = values[:count, :count] if values.ndim == 2 else values[: count * (count - 1) // 2]
            context.log.record_role(labels.name, Role.STIMULUS, "one row for each matrix")
            square = convert_to_square(values, variable.source_name)
            if len(square) != count:
                raise NeurosimError(f"{variable.source_name}: {labels.name} has {count} ids for {len(square)} stimuli.")
            indices = context.matcher.match_unique_ids(own_labels, variable.source_name)
            return MatchedMatrix(variable.source_name, variable.name, square, indices, BY_ID)
    square = convert_to_square(values, variable.source_name)
    axis_ids = [
        n for label in variable.axis_labels[-2:] for n in list_id_vectors(neighbors, context) if n.name == label
    ]
    if len(axis_ids) == 2:  # the rows and the columns of a DataArray each have their own order
        rows, columns = (context.matcher.match_unique_ids(ids.read(), variable.source_name) for ids in axis_ids)
        if set(rows) == set(columns):
            square = square[np.ix_(np.argsort(rows), np.argsort(columns))]
            return MatchedMatrix(variable.source_name, variable.name, square, np.sort(rows), BY_ID)
    descriptors = [n for n in neighbors if n.shape != (len(stack),) or len(stack) == len(square)]
    indices, method = match_stimulus_axis(variable, descriptors, [len(square)], context)
    return MatchedMatrix(variable.source_name, variable.name, square, indices, method)
