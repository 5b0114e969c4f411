"""The features of a user's own model: a (stimulus, feature) matrix for each layer."""

import re
from dataclasses import replace

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.matching import BY_ID
from neurosim.io.recordings.options import ReaderOptions, ReadLog
from neurosim.io.recordings.responses import read_text_table
from neurosim.io.recordings.roles import Role
from neurosim.io.recordings.sources import Source, open_source
from neurosim.io.recordings.stimulus_vectors import match_stimulus_axis
from neurosim.io.recordings.variable_roles import get_variable_role, record_variables
from neurosim.io.tables.text_table import TextTable
from neurosim.io.variables import Variable, VariableFile
from neurosim.model.arrays import FloatArray

_NOT_LAYER_ROLES = (Role.STIMULUS, Role.IGNORE, Role.FLAG)


def read_features(source: Source, context: ReadContext) -> tuple[dict[str, FloatArray], str]:
    """Return each layer, with NaN for the stimuli that it lacks, and the matching method.

    Of the options, only --order and the roles `stimulus` and `ignore` of --columns apply to features.
    """
    assignments = tuple(c for c in context.options.columns if c.role in (Role.STIMULUS, Role.IGNORE))
    options = ReaderOptions(columns=assignments, order=context.options.order)
    log = ReadLog(context.log.entries, context.log.used_options)
    context = replace(context, options=options, log=log, is_features=True)
    with open_source(source, "features", context) as (contents, selector):
        if isinstance(contents, TextTable):
            table_options = replace(options, neurons=(selector,) if selector else ())
            recordings = read_text_table(contents, replace(context, options=table_options))
            return {"features": recordings.means}, str(recordings.notes["matched"])
        record_variables(contents, context)
        variables = [contents.find_variable(selector)] if selector else _list_layers(contents, context)
        layers = {}
        method = BY_ID
        for variable in variables:
            is_unnamed = contents.source_name.lower().endswith(".npy")
            name = "features" if is_unnamed else re.sub("^responses/", "", variable.name)
            layers[name], method = _read_layer(contents, variable, context)
        return layers, method


def _list_layers(file: VariableFile, context: ReadContext) -> list[Variable]:
    matrices = [v for v in file if v.is_numeric and len(v.full_shape) > 1 and (v.shape[1:] or len(file.variables) == 1)]
    if len(matrices) > 1:
        matrices = [matrix for matrix in matrices if get_variable_role(matrix, context) not in _NOT_LAYER_ROLES]
    matrices = [matrix for matrix in matrices if matrix.name.startswith("responses/")] or matrices
    if not matrices and len(file.variables) != 1:
        raise NeurosimError(f"{file.source_name}: holds no array of features. Give one of shape (stimulus, feature).")
    return matrices or list(file)


def _read_layer(file: VariableFile, variable: Variable, context: ReadContext) -> tuple[FloatArray, str]:
    """The stimulus axis is the one so labelled, or else the first, unless only the last has the right length."""
    values = variable.read()
    if not variable.is_numeric:
        raise NeurosimError(f"{file.source_name}: {variable.name} holds no numbers. Select another, as FILE:NAME.")
    context.log.record_role(variable.name, "features", variable.description)
    labelled_axes = [axis for axis, label in enumerate(variable.axis_labels) if label in ("stimulus", "presentation")]
    axes = labelled_axes or [0, values.ndim - 1]
    lengths = [values.shape[axis] for axis in axes]
    indices, method = match_stimulus_axis(variable, file.list_neighbors(variable), lengths, context)
    values = np.moveaxis(values, axes[lengths.index(len(indices))], 0)
    rows = values.reshape(len(values), -1).astype(np.float32, copy=False)
    if np.array_equal(indices, np.arange(len(context.shown))):
        return rows, method
    features = np.full((len(context.shown), rows.shape[1]), np.nan, np.float32)
    features[indices] = rows
    return features, method
