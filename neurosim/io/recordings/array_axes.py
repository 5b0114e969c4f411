"""Determines the meaning of each axis of an array of responses."""

from collections.abc import Sequence

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.roles import Role, infer_role, split_name
from neurosim.io.recordings.variable_roles import get_variable_role, list_id_vectors, make_id_count_error
from neurosim.io.variables import Variable
from neurosim.model.arrays import BoolArray, FloatArray

AXES = ("stimulus", "repeat", "neuron", "time")
_AXIS_BY_ROLE = {
    Role.STIMULUS: "stimulus",
    Role.TRIAL: "repeat",
    Role.NEURON: "neuron",
    Role.AREA: "neuron",
    Role.TIME_MS: "time",
}
_TIME_WORDS = frozenset({"t", "time", "times", "bin", "bins", "edges", "ms", "tvec", "timeaxis", "psth"})


def find_axes(variable: Variable, values: FloatArray, vectors: Sequence[Variable], context: ReadContext) -> list[str]:
    """Return the name of each axis of `variable.full_shape`, or "" for an axis of length 1 that has none."""
    if context.options.axes:
        return parse_axes(variable, context)
    labelled = _convert_axis_labels(variable, vectors, context)
    if labelled:
        return labelled
    return _restore_unit_axes(_infer_axes(variable, values.reshape(variable.shape), vectors, context), variable)


def parse_axes(variable: Variable, context: ReadContext) -> list[str]:
    """Validate --axes, which may omit the axes of length 1."""
    context.log.mark_used("--axes")
    axes = [_get_axis_name(word) for word in context.options.axes]
    has_rank = len(axes) in (len(variable.shape), len(variable.full_shape))
    if not has_rank or len(set(axes)) < len(axes) or not {"stimulus"} <= set(axes) <= set(AXES):
        raise NeurosimError(
            f"{variable.source_name}: its shape is {variable.shape}, and --axes is {','.join(context.options.axes)}. "
            "Name each axis once, as stimulus, neuron, repeat or time."
        )
    return axes if len(axes) == len(variable.full_shape) else _restore_unit_axes(axes, variable)


def find_vector_axis(vector: Variable, variable: Variable, axes: Sequence[str], context: ReadContext) -> str | None:
    """Return the axis of `variable` along which `vector` runs, or None if it has no axis of that length."""
    indices = [index for index, length in enumerate(variable.full_shape) if (length,) == vector.shape]
    if vector.axis_labels and variable.axis_labels:
        indices = [index for index in indices if variable.axis_labels[index] in vector.axis_labels]
    candidates = [axes[index] for index in indices]
    if len(candidates) <= 1:
        return candidates[0] if candidates else None
    role = get_variable_role(vector, context)
    role_axis = "time" if is_time_vector(vector, context) else _AXIS_BY_ROLE.get(role)
    if role_axis in candidates:
        return role_axis
    if role == Role.FLAG:
        raise NeurosimError(
            f"{vector.source_name}: {vector.name} may mark invalid entries along the axis {' or '.join(candidates)}. "
            f"Set those responses to NaN, and give --columns ignore={vector.name}."
        )
    return min(candidates, key=AXES.index)


def is_time_vector(vector: Variable, context: ReadContext) -> bool:
    """Return whether `vector` is named like a time axis and is evenly spaced."""
    role = get_variable_role(vector, context)
    if role == Role.TIME_MS:
        return True
    if role == Role.IGNORE or not vector.is_numeric or not _TIME_WORDS & set(split_name(vector.base_name)):
        return False
    steps = np.diff(vector.read().ravel().astype(float))
    return bool(steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-3))


def _get_axis_name(word: str) -> str:
    words = split_name(word)
    if words[-1] in ("feature", "features", "unit"):
        return "neuron"
    return "time" if _TIME_WORDS & set(words) else _AXIS_BY_ROLE.get(infer_role(word), word)


def _restore_unit_axes(axes: Sequence[str], variable: Variable) -> list[str]:
    remaining = iter(axes)
    return ["" if length == 1 else next(remaining) for length in variable.full_shape]


def _convert_axis_labels(variable: Variable, vectors: Sequence[Variable], context: ReadContext) -> list[str] | None:
    """Use the dimension names of netCDF and xarray. A dimension that has stimulus ids is the stimulus axis."""
    id_labels = {label for vector in list_id_vectors(vectors, context) for label in vector.axis_labels}
    axes = [_get_axis_name(label) for label in variable.axis_labels]
    if "stimulus" not in axes:
        axes = ["stimulus" if label in id_labels else _get_axis_name(label) for label in variable.axis_labels]
    axes = [
        axis if length > 1 or axis == "neuron" else "" for axis, length in zip(axes, variable.full_shape, strict=False)
    ]
    named_axes = [axis for axis in axes if axis]
    is_complete = {"stimulus"} <= set(named_axes) <= set(AXES) and len(set(named_axes)) == len(named_axes)
    if is_complete:
        return axes
    if named_axes and not all(label.startswith(("dim_", "phony_dim")) for label in variable.axis_labels):
        raise NeurosimError(
            f"{variable.source_name}: the dimensions of {variable.name} are {', '.join(variable.axis_labels)}. State "
            "which is the stimulus, neuron, repeat and time with --axes."
        )
    return None


def _infer_axes(variable: Variable, values: FloatArray, vectors: Sequence[Variable], context: ReadContext) -> list[str]:
    shape = variable.shape
    stimulus_axes = _find_stimulus_axes(variable, vectors, context)
    if len(stimulus_axes) > 1:
        raise _make_axes_error(variable, stimulus_axes[0], "stimuli")
    axes = ["stimulus" if axis == stimulus_axes[0] else "" for axis in range(len(shape))]

    def claim_axis(name: str, lengths: Sequence[int | None]) -> None:
        free_axes = [axis for axis, length in enumerate(shape) if length in lengths and not axes[axis]]
        if len(free_axes) == 1 and name not in axes:
            axes[free_axes[0]] = name

    def list_lengths(*roles: Role) -> list[int]:
        return [vector.shape[0] for vector in vectors if get_variable_role(vector, context) in roles]

    # The elements of a struct array that each have an area may be populations, unless it is named like neurons.
    may_be_populations = variable.cell_axis_count and infer_role(variable.parent.rpartition("/")[2]) != Role.NEURON
    area_lengths = [] if may_be_populations else list_lengths(Role.AREA)
    claim_axis("neuron", list_lengths(Role.NEURON) or [context.unit_count, *area_lengths])
    time_lengths = [vector.shape[0] for vector in vectors if is_time_vector(vector, context)]
    claim_axis("time", [*time_lengths, *(length - 1 for length in time_lengths if len(shape) > 2)])  # or bin edges
    claim_axis("repeat", list_lengths(Role.TRIAL))
    free_axes = [axis for axis, name in enumerate(axes) if not name]
    if len(free_axes) == 2 and "neuron" not in axes:
        orders = [order for order in (free_axes, free_axes[::-1]) if _is_padded(np.isnan(values), *order)]
        if len(orders) == 1:
            axes[orders[0][0]] = "neuron"
    free_axes = [axis for axis, name in enumerate(axes) if not name]
    may_be_time = bool(_TIME_WORDS & set(split_name(variable.base_name))) or bool(context.options.window_ms)
    if len(free_axes) > 1 or (free_axes and "neuron" in axes and "time" not in axes and may_be_time):
        raise _make_axes_error(variable, stimulus_axes[0], "neurons" if "neuron" not in axes else "time bins")
    last_name = next((name for name in ("neuron", "repeat", "time") if name not in axes), "")
    return [name or last_name for name in axes]


def _find_stimulus_axes(variable: Variable, vectors: Sequence[Variable], context: ReadContext) -> list[int]:
    shown = context.shown
    id_vectors = list_id_vectors(vectors, context)
    if not id_vectors:
        context.matcher.require_stimuli()
    lengths = {vector.shape[0] for vector in id_vectors} or {len(shown), shown.count}
    axes = [axis for axis, length in enumerate(variable.shape) if length in lengths]
    if axes:
        return axes
    if id_vectors:
        raise make_id_count_error(id_vectors[0], variable)
    raise NeurosimError(
        f"{variable.source_name}: its shape is {variable.shape}, and no axis has the {shown.count} stimuli of "
        f"{shown.origin}. Add stimulus ids, name them with --columns stimulus=NAME, or give the right stimuli."
    )


def _make_axes_error(variable: Variable, stimulus_axis: int, ambiguous: str) -> NeurosimError:
    example = ["neuron", "repeat", "time"][: len(variable.shape) - 1]
    example.insert(stimulus_axis, "stimulus")
    cause = "an axis may be time bins" if ambiguous == "time bins" else f"more than one axis could be the {ambiguous}"
    return NeurosimError(
        f"{variable.source_name}: its shape is {variable.shape}, and {cause}. Name the axes, as in "
        f"--axes {','.join(example)}."
    )


def _is_padded(is_missing: BoolArray, neuron_axis: int, repeat_axis: int) -> bool:
    """Neurons that were recorded together lack the same repeats, and those are the last."""
    is_shared = (is_missing == is_missing.take([0], neuron_axis)).all()
    steps = np.diff(is_missing.astype(np.int8), axis=repeat_axis)
    return bool(is_shared and steps.any() and (steps >= 0).all() and len(np.unique(is_missing.sum(repeat_axis))) > 1)
