"""Recorded responses, from any supported source."""

from dataclasses import replace

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io.recordings.assembly import FILE_INDEX
from neurosim.io.recordings.columns import RoleTable
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.neuron_names import validate_no_metadata_labels
from neurosim.io.recordings.nwb import read_nwb_responses
from neurosim.io.recordings.nwb_tables import is_nwb
from neurosim.io.recordings.options import matches_pattern
from neurosim.io.recordings.rasters import read_raster_directory
from neurosim.io.recordings.roles import Role
from neurosim.io.recordings.sources import Source, is_path, open_source
from neurosim.io.recordings.table_responses import BY_NEURON, read_table_responses
from neurosim.io.recordings.units import attach_units, read_units
from neurosim.io.recordings.variable_responses import has_labelled_columns, number_columns, read_variable_responses
from neurosim.io.tables.text_table import TextTable
from neurosim.io.variables import VariableFile, split_part, wrap_array
from neurosim.model.arrays import FloatArray
from neurosim.model.recordings import Recordings

_MISSING_VALUE_CODES = (-1, -99, -999, -9999, -99999)


def read_responses(source: Source, context: ReadContext, units_source: Source | None = None) -> Recordings:
    """Read responses, match them to `context.shown`, and join them to the table of units, if there is one."""
    units = None if units_source is None else read_units(units_source, context)
    if units:
        context = replace(context, unit_labels=units.collect_labels(), unit_count=len(units.columns.table))
    recordings = _read_source(source, context)
    if units:
        recordings = attach_units(recordings, units)
    recordings = _select_neurons(recordings, context)
    responses = _mask_missing_value_codes(recordings, context)
    is_present = np.isfinite(responses)
    if not is_present.any():
        raise NeurosimError(f"{recordings.origin}: every response is missing. Check the file, and the window.")
    notes = dict(recordings.notes)
    if context.log.exclusions:
        notes["excluded"] = context.log.describe_exclusions()
    absent_stimuli = np.flatnonzero(~is_present[: context.shown.count].any(axis=(1, 2)))
    if len(absent_stimuli):
        notes["stimuli_without_responses"] = len(absent_stimuli)
        notes["first_without_responses"] = context.shown.table["id"][absent_stimuli[0]]
    repeat_count = np.flatnonzero(is_present.any(axis=(0, 2)))[-1] + 1
    neurons = {key: column for key, column in recordings.neurons.items() if key != FILE_INDEX}
    return replace(recordings, responses=responses[:, :repeat_count], neurons=neurons, notes=notes)


def read_text_table(table: TextTable, context: ReadContext) -> Recordings:
    """Read a table with or without a header. One that has only numbers is an array, whose axes may be in any order."""
    if any(table.names):
        return read_table_responses(RoleTable.from_table(table, context))
    if not any(map(table.is_text_column, table.columns)):
        values = table.read_numbers(table.columns)
        if not has_labelled_columns(values, context):
            variable = wrap_array(table.source_name, "values", values)
            return read_variable_responses(VariableFile.from_variables(table.source_name, [variable]), context)
    recordings = read_table_responses(RoleTable.from_table(number_columns(table), context))
    return replace(recordings, named=recordings.notes["layout"] == "long")


def _read_source(source: Source, context: ReadContext) -> Recordings:
    if is_path(source) and split_part(source)[0].is_dir():
        return read_raster_directory(split_part(source)[0], context)
    with open_source(source, "responses", context, context.options.variable) as (contents, selector):
        context = replace(context, options=replace(context.options, variable=selector))
        if isinstance(contents, TextTable):
            return read_text_table(contents, context)
        if is_nwb(contents):
            return read_nwb_responses(contents, context)
        return read_variable_responses(contents, context)


def _select_neurons(recordings: Recordings, context: ReadContext) -> Recordings:
    """Apply --neurons to the ids, unless it has selected the columns of a wide table."""
    patterns = [p for p in context.options.neurons if f"--neurons {p}" not in context.log.used_options]
    if not context.options.neurons and recordings.notes["layout"] != BY_NEURON:
        validate_no_metadata_labels(recordings.neurons["id"].tolist(), recordings.origin)
    if not patterns:
        return recordings
    is_selected = np.zeros(recordings.size, bool)
    for pattern in patterns:
        matches = np.array([matches_pattern(neuron_id, pattern) for neuron_id in recordings.neurons["id"]])
        if not matches.any():
            raise NeurosimError(
                f"{recordings.origin}: --neurons {pattern} matches no neuron. The ids look like "
                f"{recordings.neurons['id'][0]}."
            )
        context.log.mark_used(f"--neurons {pattern}")
        is_selected |= matches
    context.log.record_exclusion("neurons by --neurons", int((~is_selected).sum()))
    return recordings.of_neurons(np.flatnonzero(is_selected))


def _mask_missing_value_codes(recordings: Recordings, context: ReadContext) -> FloatArray:
    """A value such as -999 far below all others, or -1 as the only negative value, marks a missing response."""
    responses = recordings.responses
    code = np.fmin.reduce(responses, axis=None)
    is_declared = any(assignment.role == Role.RESPONSE for assignment in context.options.columns)
    if code not in _MISSING_VALUE_CODES or (code == -1 and (is_declared or context.options.baseline_ms)):
        return responses
    is_code = responses == code
    others = responses[~is_code & np.isfinite(responses)]
    if (others < (0 if code == -1 else code / 2)).any():
        return responses
    if code == -1 and (others % 1 == 0).all():
        raise NeurosimError(
            f"{recordings.origin}: -1 among its counts may mark missing responses. Replace it with NaN or an empty "
            f"cell, or give --columns response={_get_response_name(recordings)} if it is a response."
        )
    context.log.record_exclusion(f"responses of {code:g}", int(is_code.sum()))
    return np.where(is_code, np.nan, responses)


def _get_response_name(recordings: Recordings) -> str:
    return str(recordings.notes.get("read", "NAME")).replace(", ", ",")
