"""Responses from a table: long, with a row for each response, or wide, with a column for each neuron or stimulus."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from neurosim.errors import NeurosimError, format_name_list
from neurosim.io.recordings import assembly
from neurosim.io.recordings.columns import RoleTable
from neurosim.io.recordings.labels import Labels, convert_to_labels, encode_in_natural_order, sort_counter
from neurosim.io.recordings.matching import BLANK, BY_ID
from neurosim.io.recordings.neuron_ids import identify_neurons, read_neuron_labels
from neurosim.io.recordings.neuron_names import (
    find_neuron_columns,
    list_numeric_candidates,
    parse_time_bins,
    validate_neuron_values,
    validate_single_series,
)
from neurosim.io.recordings.roles import COUNT_NAMES, RESPONSE_NAME_WORDS, Role, infer_role, split_name
from neurosim.io.recordings.selection import select_valid_rows, validate_repeats
from neurosim.io.recordings.stimulus_columns import find_stimulus_column, has_parameter_columns, match_rows
from neurosim.model.arrays import FloatArray, IntArray, Scalar
from neurosim.model.recordings import Recordings

LONG = "long"
BY_NEURON = "wide, with a column for each neuron"
BY_STIMULUS = "wide, with a column for each stimulus"
_BY_REPEAT = "long, with a column for each repeat"
_BY_TIME = "long, with a column for each time bin"
_MAX_CHOICE_COUNT = 4
_REPEAT_NAME = re.compile(r"(rep|repeat|repetition|trial)_?\d+")


@dataclass(frozen=True)
class _Layout:
    """What each of the `value_columns` stands for. `start_ms` are their times if they are time bins."""

    name: str
    value_columns: list[int]
    start_ms: FloatArray | None = None


def read_table_responses(columns: RoleTable) -> Recordings:
    """Read a table that has a header."""
    columns = _sort_by_index(columns)
    layout = _find_stimulus_layout(columns)
    stimulus_column = None if layout else _find_id_column(columns)
    layout = layout or _find_row_layout(columns, stimulus_column is not None or has_parameter_columns(columns))
    included = select_valid_rows(columns)
    if layout.name == BY_STIMULUS:
        columns = columns.select_rows(included)
        header = np.array([columns.table.names[column] for column in layout.value_columns], object)
        stimulus_indices = columns.context.matcher.match_ids(header, columns.source_name)[None]
        method = BY_ID
    else:
        row_stimuli, method = match_rows(columns, stimulus_column, included)
        columns = columns.select_rows(row_stimuli != BLANK)
        stimulus_indices = row_stimuli[row_stimuli != BLANK, None]
    recordings = _assemble_recordings(columns, layout, stimulus_indices, has_exclusions=not included.all())
    names = [columns.table.get_display_name(column) for column in layout.value_columns]
    notes: dict[str, Scalar] = {
        "layout": LONG if layout.name == _BY_REPEAT else layout.name,
        "read": ", ".join(names if len(names) < 9 else [*names[:4], "...", *names[-4:]]),
        "matched": method,
    }
    return replace(recordings, notes=notes)


def _sort_by_index(columns: RoleTable) -> RoleTable:
    """An unnamed first column that counts the rows, as pandas and R write it, states their original order."""
    table = columns.table
    order = sort_counter(convert_to_labels(table.cells[:, 0])) if not table.names[0] else None
    return columns if order is None or 0 in columns.assigned_columns else columns.select_rows(order)


def _find_id_column(columns: RoleTable) -> int | None:
    column = find_stimulus_column(columns)
    if column is not None or has_parameter_columns(columns) or columns.find_columns(Role.NEURON):
        return column
    table = columns.table
    for column in columns.find_columns(Role.INDEX):
        is_row_counter = sort_counter(convert_to_labels(table.cells[:, column])) is not None
        if table.keys[column] == "id" or (not table.names[column] and not is_row_counter):
            columns.set_role(column, Role.STIMULUS)
            return column
    return None


def _find_stimulus_layout(columns: RoleTable) -> _Layout | None:
    """Return the layout with a column for each stimulus, if the header holds stimulus ids."""
    table = columns.table
    matcher = columns.context.matcher
    unassigned = [column for column in table.columns if column not in columns.assigned_columns]
    id_columns = [c for c in unassigned if matcher.is_id(table.names[c]) and not table.is_text_column(c)]
    has_row_ids = bool(columns.find_columns(Role.STIMULUS)) or has_parameter_columns(columns)
    if has_row_ids or any(matcher.are_ids(table.cells[:, c]) for c in unassigned if table.is_text_column(c)):
        return None
    candidates = sorted({*list_numeric_candidates(columns), *id_columns})
    if 2 * len(id_columns) <= len(candidates) and not columns.find_columns(Role.NEURON):
        return None
    if not candidates or columns.find_columns(Role.RESPONSE) or table.find_columns(COUNT_NAMES):
        names = " or ".join(["stimulus", *columns.context.shown.parameters])
        raise NeurosimError(
            f"{table.source_name}: has no column of stimulus ids. Name one {names}, or give --columns stimulus=NAME."
        )
    unmatched = sorted(set(candidates) - set(id_columns))
    if id_columns and unmatched:
        raise NeurosimError(
            f"{table.source_name}: no stimulus of {columns.context.shown.origin} matches the columns "
            f"{columns.format_names(unmatched)}. Correct them, or give --columns ignore=NAME."
        )
    for column in candidates:
        columns.set_role(column, Role.RESPONSE, "one stimulus")
    if not columns.find_columns(Role.NEURON) and columns.roles[0] in (Role.INDEX, Role.UNKNOWN):
        columns.set_role(0, Role.NEURON)
        if not columns.context.is_features:
            validate_single_series(list(dict.fromkeys(table.cells[:, 0])), "rows", columns.context, table.source_name)
    return _Layout(BY_STIMULUS, candidates)


def _find_row_layout(columns: RoleTable, has_row_ids: bool) -> _Layout:
    table = columns.table
    options = columns.context.options
    if options.variable:
        columns.context.log.mark_used("--variable")
        columns.assign_role(table.get_column(options.variable), Role.RESPONSE)
    assigned = columns.find_assigned_columns(Role.RESPONSE)
    has_neuron_column = bool(columns.find_columns(Role.NEURON))
    candidates = assigned or list_numeric_candidates(columns)
    if not candidates and not options.neurons:
        raise _make_no_response_error(columns)
    if has_neuron_column or not options.neurons:
        layout = _find_series_layout(columns, candidates, has_neuron_column)
        if layout:
            return layout
    if has_neuron_column or len(assigned) == 1:
        return _Layout(LONG, [_select_response_column(columns, candidates)])
    neuron_columns = find_neuron_columns(columns)
    duplicates = [name for name, count in Counter(table.names[c] for c in neuron_columns).items() if count > 1]
    if duplicates:
        raise NeurosimError(
            f"{table.source_name}: has several columns named {format_name_list(duplicates)}. Give each neuron its own "
            "name."
        )
    if not has_row_ids and len(neuron_columns) == columns.context.shown.count and not options.neurons:
        if not options.axes:
            raise NeurosimError(
                f"{table.source_name}: has as many columns as there are stimuli, but "
                f"{columns.format_names(neuron_columns, 2)} are not their ids. Name the columns by stimulus, or give "
                "--neurons '*' if they are neurons."
            )
        if [axis.lower() for axis in options.axes] == ["stimulus", "neuron"]:
            columns.context.log.mark_used("--axes")
    return _Layout(BY_NEURON, neuron_columns)


def _find_series_layout(columns: RoleTable, candidates: list[int], has_neuron_column: bool) -> _Layout | None:
    """Return the layout in which the value columns are repeats or time bins, if they are."""
    table = columns.table
    repeat_columns = [column for column in candidates if _REPEAT_NAME.fullmatch(table.keys[column])]
    if has_neuron_column and len(candidates) > 1 and sort_counter([table.keys[c] for c in candidates]) is not None:
        repeat_columns = candidates
    start_ms = parse_time_bins([table.names[column] for column in candidates])
    if repeat_columns and (has_neuron_column or repeat_columns == candidates):
        layout = _Layout(_BY_REPEAT, repeat_columns)
    elif start_ms is not None:
        layout = _Layout(_BY_TIME, candidates, start_ms)
    else:
        return None
    for column in layout.value_columns:
        columns.set_role(column, Role.RESPONSE, "one repeat" if layout.start_ms is None else "one time bin")
    return layout


def _select_response_column(columns: RoleTable, candidates: list[int]) -> int:
    named = [column for column in candidates if columns.roles[column] == Role.RESPONSE]
    if len(named) == 1 and named[0] not in columns.assigned_columns:
        named += [column for column in candidates if column != named[0] and _may_be_response(columns, column, named[0])]
    if len(named or candidates) != 1:
        raise NeurosimError(
            f"{columns.source_name}: any of {columns.format_names(named or candidates)} could be the response. Select "
            "one with --variable."
        )
    (selected,) = named or candidates
    for column in columns.find_columns(Role.RESPONSE, Role.UNKNOWN):
        if columns.roles[column] == Role.RESPONSE or RESPONSE_NAME_WORDS & set(split_name(columns.table.names[column])):
            columns.set_role(column, Role.IGNORE, "another response")
    columns.set_role(selected, Role.RESPONSE)
    return selected


def _may_be_response(columns: RoleTable, column: int, named_column: int) -> bool:
    """A column named `response` may hold the choices of the animal, beside the real responses."""
    table = columns.table
    if table.keys[named_column] not in ("response", "responses", "resp", "value"):
        return False
    is_choice = len(set(table.sample_cells(named_column))) <= _MAX_CHOICE_COUNT < len(set(table.sample_cells(column)))
    return is_choice or bool(RESPONSE_NAME_WORDS & set(split_name(table.names[column])))


def _make_no_response_error(columns: RoleTable) -> NeurosimError:
    spike_columns = columns.find_columns(Role.SPIKE_TIME)
    if spike_columns:
        return assembly.make_spike_time_error(columns.table.names[spike_columns[0]], columns.source_name)
    return NeurosimError(
        f"{columns.source_name}: has no column of responses, only {columns.format_names(columns.table.columns)}. Add "
        "one, or name it with --columns response=NAME."
    )


def _assemble_recordings(
    columns: RoleTable, layout: _Layout, stimulus_indices: IntArray, has_exclusions: bool
) -> Recordings:
    """`stimulus_indices` broadcasts to (row, value column)."""
    table = columns.table
    context = columns.context
    values = table.read_numbers(layout.value_columns)
    if layout.start_ms is not None:
        values = assembly.average_window(values, layout.start_ms, context, table.source_name)[:, None]
    if layout.name == BY_NEURON:
        validate_neuron_values(columns, layout.value_columns, stimulus_indices[:, 0])
        neuron_labels = convert_to_labels(np.array([table.get_display_name(c) for c in layout.value_columns]))[None]
    else:
        neuron_labels = read_neuron_labels(columns, one_per_row=layout.name == BY_STIMULUS)[:, None]
    neurons, neuron_indices = identify_neurons(columns, neuron_labels)
    start_ms, time_indices = _read_bin_times(columns, stimulus_indices[:, 0])
    row_stimuli = np.broadcast_to(stimulus_indices[:, 0], len(table))
    validate_repeats(columns, row_stimuli, np.broadcast_to(neuron_indices[:, 0], len(table)))

    trial_labels = _label_trials(columns, layout, has_exclusions and start_ms is None)
    trial_codes = None if trial_labels is None else encode_in_natural_order(trial_labels)[1]
    stimulus = np.broadcast_to(stimulus_indices, values.shape).ravel()
    neuron = np.broadcast_to(neuron_indices, values.shape).ravel()
    time = np.broadcast_to(time_indices, values.shape).ravel()
    shape = (len(context.shown), len(neurons["id"]), int(time.max()) + 1)
    ranks = assembly.number_repeats(
        np.ravel_multi_index((stimulus, neuron, time), shape),
        None if trial_codes is None else np.broadcast_to(trial_codes, values.shape).ravel(),
        lambda entry: f"{context.shown.table['id'][stimulus[entry]]} for {neurons['id'][neuron[entry]]}",
        table.source_name,
    )
    binned = assembly.allocate_responses((shape[0], int(ranks.max()) + 1, *shape[1:]), table.source_name)
    binned[stimulus, ranks, neuron, time] = values.ravel()
    if start_ms is None:
        responses = binned[..., 0]
    else:
        _validate_complete_bins(columns, (stimulus * binned.shape[1] + ranks) * shape[1] + neuron, len(start_ms))
        responses = assembly.average_window(binned, start_ms, context, table.source_name)
    first_column = layout.value_columns[0]
    if len(layout.value_columns) == 1 and first_column not in columns.assigned_columns and trial_labels is None:
        is_named = table.keys[first_column] in COUNT_NAMES or infer_role(table.names[first_column]) == Role.RESPONSE
        assembly.validate_not_spike_times(responses, table.names[first_column], is_named, table.source_name)
    has_row_stimuli = layout.name != BY_STIMULUS
    stimuli = assembly.collect_stimulus_attributes(columns, row_stimuli) if has_row_stimuli else context.shown.table
    return Recordings(table.source_name, responses, stimuli, neurons)


def _label_trials(columns: RoleTable, layout: _Layout, rows_are_trials: bool) -> Labels | IntArray | None:
    """Return labels that broadcast to (row, value column), or None if nothing distinguishes repeats."""
    trial_labels = assembly.read_trial_labels(columns)
    if layout.name == _BY_REPEAT:
        repeat_labels = np.array([str(column) for column in layout.value_columns], object)[None]
        return repeat_labels if trial_labels is None else trial_labels[:, None] + "/" + repeat_labels
    if trial_labels is None:
        return np.arange(len(columns.table))[:, None] if rows_are_trials else None
    return trial_labels[:, None]


def _read_bin_times(columns: RoleTable, row_stimuli: IntArray) -> tuple[FloatArray | None, IntArray]:
    """Return the distinct start times of the bins, if rows are time bins, and the bin of each row, (row, 1)."""
    for column in columns.find_preferred_columns(Role.TIME_MS):
        times = columns.table.read_numbers([column])[:, 0]
        if np.isnan(times).any():
            columns.table.raise_invalid_cell(int(np.isnan(times).argmax()), column)
        start_ms, bin_indices = np.unique(times, return_inverse=True)
        pair_count = len(np.unique(row_stimuli * len(start_ms) + bin_indices))
        is_timestamp = pair_count < 2 * len(start_ms) and len(row_stimuli) > 1
        if column in columns.assigned_columns or not (is_timestamp or len(start_ms) == 1):
            if not columns.context.options.window_ms:
                raise NeurosimError(
                    f"{columns.source_name}: has time bins, in {columns.table.names[column]}. Select those to average, "
                    "as in --window-ms 70,170."
                )
            return start_ms, bin_indices[:, None]
        columns.set_role(column, Role.METADATA, "the time of each trial")
    return None, np.zeros((1, 1), int)


def _validate_complete_bins(columns: RoleTable, trial_keys: IntArray, bin_count: int) -> None:
    if (np.unique(trial_keys, return_counts=True)[1] != bin_count).any():
        name = columns.format_names(columns.find_columns(Role.TIME_MS))
        raise NeurosimError(
            f"{columns.source_name}: some trials lack a row for some bins of {name}. Give every bin, with 0 for no "
            "spikes or an empty cell for a missing value."
        )
