"""The vectors beside an array that identify the stimuli along one of its axes."""

from collections.abc import Sequence

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.matching import BY_ID, find_first_number
from neurosim.io.recordings.roles import PRIMARY_STIMULUS_NAMES, Role, split_name
from neurosim.io.recordings.stimulus_columns import find_stimulus_column, match_rows
from neurosim.io.recordings.variable_roles import (
    build_vector_table,
    get_variable_role,
    holds_stimulus_ids,
    list_id_vectors,
    make_id_count_error,
    validate_no_unused_labels,
)
from neurosim.io.variables import Variable, wrap_array
from neurosim.model.arrays import IntArray


def match_stimulus_axis(
    variable: Variable, neighbors: Sequence[Variable], lengths: Sequence[int], context: ReadContext
) -> tuple[IntArray, str]:
    """Match an axis of `variable` that has each stimulus once. Its length is the first of `lengths` that fits.

    Return the stimulus indices and the matching method.
    """
    shown = context.shown
    id_vectors = list_id_vectors(neighbors, context)
    valid_lengths = {vector.shape[0] for vector in id_vectors} or {len(shown), shown.count}
    length = next((length for length in lengths if length in valid_lengths), lengths[0])
    if id_vectors and length not in valid_lengths:
        raise make_id_count_error(id_vectors[0], variable)
    vectors = [neighbor for neighbor in neighbors if neighbor.is_vector and neighbor.shape == (length,)]
    if variable.axis_labels and "stimulus" in variable.axis_labels:
        vectors = [vector for vector in vectors if vector.axis_labels in ((), ("stimulus",))]
    vectors = resolve_id_lists(variable, vectors, neighbors, context)
    columns = build_vector_table(variable.source_name, vectors, length, context)
    id_column = find_stimulus_column(columns)
    if id_column is not None:
        return context.matcher.match_unique_ids(columns.table.cells[:, id_column], variable.source_name), BY_ID
    validate_no_unused_labels(neighbors, variable.shape, context)
    return match_rows(columns, None, np.ones(length, bool))


def resolve_id_lists(
    variable: Variable, trial_vectors: list[Variable], neighbors: Sequence[Variable], context: ReadContext
) -> list[Variable]:
    """If the trials have stimulus numbers and another vector lists the ids, replace the numbers with those ids."""
    id_vectors = list_id_vectors(neighbors, context)
    trial_names = {vector.name for vector in trial_vectors}
    trial_ids = [vector for vector in id_vectors if vector.name in trial_names]
    if id_vectors and not trial_ids:
        raise make_id_count_error(id_vectors[0], variable)
    numeric_ids = [vector for vector in trial_ids if vector.is_numeric]
    if not numeric_ids:
        return trial_vectors
    numbers = next((vector for vector in numeric_ids if vector.key in PRIMARY_STIMULUS_NAMES), numeric_ids[0])
    text_ids = [vector for vector in trial_ids if holds_stimulus_ids(vector, context)]
    if text_ids:
        _validate_numbers_agree(numbers, text_ids[0], context)
        return trial_vectors
    id_lists = [v for v in neighbors if v.name != numbers.name and _is_id_list(v, numbers, trial_names, context)]
    if not id_lists:
        return trial_vectors
    context.log.record_role(id_lists[0].name, "stimulus list", f"indexed by {numbers.name}")
    resolved = _look_up_ids(numbers, id_lists[0])
    return [resolved if v.name == numbers.name else v for v in trial_vectors if v.name != id_lists[0].name]


def _is_id_list(candidate: Variable, numbers: Variable, trial_names: set[str], context: ReadContext) -> bool:
    if not candidate.is_vector or get_variable_role(candidate, context) == Role.IGNORE:
        return False
    if candidate.is_text:
        is_unique = len(set(candidate.read().flat)) == candidate.shape[0]
        return is_unique and holds_stimulus_ids(candidate, context)
    if candidate.name in trial_names or candidate.key not in PRIMARY_STIMULUS_NAMES:
        return False
    is_index = bool({"index", "idx"} & set(split_name(numbers.base_name)))
    return is_index or not np.isin(numbers.read(), [*candidate.read().flat, -1]).all()


def _look_up_ids(numbers: Variable, id_list: Variable) -> Variable:
    ids = id_list.read().ravel().astype(str)
    indices = numbers.read().ravel().astype(float)
    is_shown = indices >= 0
    indices -= find_first_number(indices.tolist(), len(ids), numbers.source_name)
    if not np.isin(indices[is_shown], np.arange(len(ids))).all():
        raise NeurosimError(
            f"{numbers.source_name}: {numbers.name} does not index the {len(ids)} ids of {id_list.name}. Give an id "
            f"for each trial, or --columns ignore={id_list.name}."
        )
    labels = np.where(is_shown, ids[np.where(is_shown, indices, 0).astype(int)], "")
    return wrap_array(numbers.source_name, numbers.name, labels)


def _validate_numbers_agree(numbers: Variable, ids: Variable, context: ReadContext) -> None:
    """With as many trials as ids, shuffled numbers may index those ids, unless they number the same stimuli."""
    values = numbers.read().ravel()
    labels = ids.read().ravel()
    is_shuffled_index = np.isin(values, np.arange(len(labels) + 1)).all() and (np.diff(values.astype(float)) < 0).any()
    if not is_shuffled_index or len(set(labels)) < len(labels) or len(set(values)) < len(values) / 2:
        return
    stimulus_indices = context.matcher.match_ids(labels, ids.source_name, allow_blanks=True)
    if not np.array_equal(np.argsort(values), np.argsort(stimulus_indices)):
        raise NeurosimError(
            f"{ids.source_name}: {numbers.name} may index the list {ids.name}. Give --columns stimulus={numbers.name} "
            f"if so, or --columns stimulus={ids.name} if that has the id of each row."
        )
