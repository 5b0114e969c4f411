"""Responses from an array whose axes are stimulus, neuron, repeat and time, in any order."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.errors import NeurosimError
from neurosim.io.recordings import assembly
from neurosim.io.recordings.array_axes import AXES, find_axes, find_vector_axis, is_time_vector
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.matching import BY_ORDER
from neurosim.io.recordings.options import matches_pattern
from neurosim.io.recordings.roles import SUBJECT_NAMES, TRIAL_COUNT_NAMES, Role
from neurosim.io.recordings.selection import select_valid_rows
from neurosim.io.recordings.stimulus_vectors import resolve_id_lists
from neurosim.io.recordings.trial_responses import join_trials
from neurosim.io.recordings.variable_roles import (
    build_vector_table,
    get_variable_role,
    read_float_values,
    validate_no_index_lists,
    validate_no_unused_labels,
)
from neurosim.io.variables import Variable
from neurosim.model.arrays import FloatArray, IntArray
from neurosim.model.recordings import Recordings


def read_array_responses(variable: Variable, neighbors: Sequence[Variable], context: ReadContext) -> Recordings:
    """`neighbors` are the other variables that may describe the axes of `variable`."""
    source_name = variable.source_name
    context.log.record_role(variable.name, Role.RESPONSE, variable.description)
    values = read_finite_values(variable)
    neighbors = [neighbor for neighbor in neighbors if get_variable_role(neighbor, context) != Role.IGNORE]
    vectors = [neighbor for neighbor in neighbors if neighbor.is_vector]
    axes = find_axes(variable, values, vectors, context)
    layout = ", ".join(f"{axis} ({length})" for axis, length in zip(axes, values.shape, strict=True) if axis)
    context.log.record_role(variable.name, Role.RESPONSE, layout)

    values = _apply_masks(values, variable, axes, neighbors, context)
    vectors_by_axis: dict[str | None, list[Variable]] = {axis: [] for axis in (*AXES, None)}
    for vector in vectors:
        vectors_by_axis[find_vector_axis(vector, variable, axes, context)].append(vector)
    validate_no_index_lists([*vectors_by_axis[None], *(n for n in neighbors if not n.shape)], context)
    values = _arrange_axes(values, axes)
    if "time" in axes:
        edges = [vector for vector in vectors if vector.shape == (values.shape[-1] + 1,)]
        start_ms = _read_bin_times([*vectors_by_axis["time"], *edges], source_name, context)[: values.shape[-1]]
        values = assembly.average_window(values, start_ms, context, source_name)
    else:
        values = values[..., 0]
    values = _select_repeats(values, vectors_by_axis["repeat"], source_name, context)
    if variable.cell_axis_count and context.find_assigned_role(variable.name, variable.base_name) is None:
        assembly.validate_not_spike_times(values, variable.name, True, source_name)

    trial_vectors = resolve_id_lists(variable, vectors_by_axis["stimulus"], vectors, context)
    trials = build_vector_table(source_name, trial_vectors, values.shape[0], context)
    neurons = build_vector_table(source_name, vectors_by_axis["neuron"], values.shape[2], context)
    recordings = join_trials(values, trials, neurons)
    if recordings.notes["matched"] == BY_ORDER:
        validate_no_unused_labels(neighbors, variable.shape, context)
    return replace(recordings, notes={"layout": layout} | recordings.notes)


def read_finite_values(variable: Variable) -> FloatArray:
    values = read_float_values(variable)
    if np.isinf(values).any():
        raise NeurosimError(f"{variable.source_name}: {variable.name} holds infinite values. Use NaN if missing.")
    return values


def _arrange_axes(values: FloatArray, axes: Sequence[str]) -> FloatArray:
    """Return `values` with the axes `AXES`."""
    named_axes = [axis for axis in axes if axis]
    missing_axes = [axis for axis in AXES if axis not in axes]
    shape = [length for axis, length in zip(axes, values.shape, strict=True) if axis]
    values = values.reshape(shape + [1] * len(missing_axes))
    return values.transpose([[*named_axes, *missing_axes].index(axis) for axis in AXES])


def _apply_masks(
    values: FloatArray, variable: Variable, axes: Sequence[str], neighbors: Sequence[Variable], context: ReadContext
) -> FloatArray:
    """Set to NaN what a matrix of flags marks as invalid, and the repeats beyond a stated number of trials."""
    for neighbor in neighbors:
        is_trial_count = neighbor.key in TRIAL_COUNT_NAMES and "repeat" in axes and neighbor.is_numeric
        is_filter = any(matches_pattern(neighbor.base_name, f.column) for f in context.options.where)
        role = get_variable_role(neighbor, context)
        is_flag = is_filter or role in (Role.FLAG, Role.CONDITION) or (role == Role.UNKNOWN and neighbor.dtype == bool)
        if not ((is_trial_count and neighbor.shape) or (is_flag and len(neighbor.shape) > 1)):
            continue
        shape = _find_broadcast_shape(neighbor, variable)
        if shape is None:
            continue
        if is_trial_count:
            repeat_indices: IntArray = np.indices(values.shape, sparse=True)[list(axes).index("repeat")]
            is_valid = repeat_indices < neighbor.read().reshape(shape)
            context.log.record_role(neighbor.name, "trial count", "later repeats are padding")
        else:
            flags = build_vector_table(variable.source_name, [neighbor], neighbor.read().size, context)
            if role == Role.UNKNOWN:
                flags.set_role(0, Role.FLAG)
            is_valid = select_valid_rows(flags, "responses").reshape(shape)
            if flags.roles[0] == Role.CONDITION and "repeat" in axes:
                _validate_constant(neighbor, neighbor.read().reshape(shape), list(axes).index("repeat"))
        values = np.where(is_valid, values, np.nan)
    return values


def _find_broadcast_shape(mask: Variable, variable: Variable) -> tuple[int, ...] | None:
    """Return the shape in which `mask` broadcasts to `variable`, or None if its axes are not among those."""
    axis_count = len(variable.full_shape)
    if not set(mask.shape) <= set(variable.shape) or not (mask.is_numeric or mask.is_text):
        return None
    subsets = [
        subset
        for subset in combinations(range(axis_count), len(mask.shape))
        if tuple(variable.full_shape[axis] for axis in subset) == mask.shape
    ]
    if len(subsets) != 1:
        raise NeurosimError(
            f"{mask.source_name}: {mask.name} may mark invalid responses, but its shape {mask.shape} does not identify "
            f"axes of {variable.name}. Set those responses to NaN, and give --columns ignore={mask.name}."
        )
    return tuple(length if axis in subsets[0] else 1 for axis, length in enumerate(variable.full_shape))


def _validate_constant(condition: Variable, values: NDArray[Any], repeat_axis: int) -> None:
    first_repeat = values.take([0], repeat_axis)
    if ((values != first_repeat) & (values == values)).any():
        raise NeurosimError(
            f"{condition.source_name}: {condition.name} differs among the repeats, which would be averaged. Select "
            f"some with --where {condition.base_name}=VALUE, or give --columns ignore={condition.name}."
        )


def _select_repeats(
    values: FloatArray, vectors: Sequence[Variable], source_name: str, context: ReadContext
) -> FloatArray:
    """A vector along the repeat axis may show that this axis is a condition."""
    repeats = build_vector_table(source_name, vectors, values.shape[1], context)
    included = select_valid_rows(repeats, "repeats")
    suspect_roles = [Role.CONDITION] if context.options.axes else [Role.CONDITION, Role.COVARIATE, Role.UNKNOWN]
    subject_columns = [c for c in repeats.find_columns(Role.SESSION) if repeats.table.keys[c] in SUBJECT_NAMES]
    for column in [*repeats.find_columns(Role.AREA, *suspect_roles), *subject_columns]:
        _validate_constant(vectors[column], repeats.table.cells[included, column], 0)
    return values[:, included]


def _read_bin_times(vectors: Sequence[Variable], source_name: str, context: ReadContext) -> FloatArray:
    stated = [vector for vector in vectors if get_variable_role(vector, context) == Role.TIME_MS and vector.is_numeric]
    if stated:
        context.log.record_role(stated[0].name, Role.TIME_MS, "the start of each bin")
        return stated[0].read().ravel()
    names = [vector.name for vector in vectors if is_time_vector(vector, context)]
    remedy = "Add a variable time_ms."
    if names:
        remedy = f"Give --columns time_ms={names[0]} if {names[0]} holds their start times in ms, or add time_ms."
    raise NeurosimError(f"{source_name}: does not state when its time bins start. {remedy}")
