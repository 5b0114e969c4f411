"""Selects the table of stimulus presentations in an NWB file, and the onset of each."""

import re

import numpy as np

from neurosim.errors import NeurosimError, format_name_list
from neurosim.io.recordings.columns import RoleTable
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.nwb_tables import list_table_columns
from neurosim.io.recordings.options import matches_pattern
from neurosim.io.recordings.roles import Role, split_name
from neurosim.io.recordings.selection import select_valid_rows
from neurosim.io.recordings.variable_roles import build_vector_table, holds_stimulus_ids, list_id_vectors
from neurosim.io.variables import Variable, VariableFile
from neurosim.model.arrays import BoolArray, FloatArray, IntArray

_ONSET_NAME = re.compile(
    r"((visual_)?(stim|stimulus|image|img|picture)_?(on|onset|start|presentation|time)|onset)(_?times?)?(_m?s(ec)?)?"
)
_OTHER_EVENT_WORDS = frozenset(
    [
        "stop",
        "end",
        "off",
        "offset",
        "reward",
        "response",
        "choice",
        "saccade",
        "lick",
        "feedback",
        "go",
        "fix",
        "fixation",
        "rt",
        "reaction",
        "duration",
    ]
)
_EVENT_WORDS = frozenset({"on", "onset", "delay", "photodiode"})
_TOLERANCE_S = 1e-6


def read_trial_table(file: VariableFile, context: ReadContext) -> RoleTable:
    """Return the interval table that --variable names, or the only one with stimulus ids.

    --variable is a table, the column of stimulus ids, or TABLE/COLUMN.
    """
    names = [v.parent.removeprefix("intervals/") for v in file if re.fullmatch("intervals/[^/]+/start_time", v.name)]
    tables = {name: list_table_columns(file, f"intervals/{name}") for name in names if name != "invalid_times"}
    if not tables:
        raise NeurosimError(f"{file.source_name}: has no trials or other intervals. Give an NWB file that has them.")
    parts = (context.options.variable or "").removeprefix("intervals/").split("/")
    context.log.mark_used("--variable")
    name = parts.pop(0) if parts[0] in tables else _select_table(file, tables, parts[0], context)
    trials = build_vector_table(file.source_name, tables[name], tables[name][0].full_shape[0], context)
    _validate_no_event_lists(file, name, trials)
    for column in trials.find_columns(Role.INDEX, Role.TIME_MS, Role.RESPONSE, Role.NEURON):
        trials.set_role(column, Role.METADATA)
    if parts and parts[0]:
        trials.assign_role(trials.table.get_column("/".join(parts)), Role.STIMULUS)
    return trials


def read_trial_bounds(trials: RoleTable) -> FloatArray:
    """Return (start or stop, trial), in seconds of the session."""
    table = trials.table
    return table.read_numbers([table.get_column("start_time"), table.get_column("stop_time")]).T


def read_onsets(trials: RoleTable) -> tuple[FloatArray, str]:
    """Return the stimulus onset of each trial in seconds of the session, and the name of its column."""
    table = trials.table
    start_s, stop_s = read_trial_bounds(trials)
    numeric = [c for c in table.columns if not table.is_text_column(c) and c not in trials.assigned_columns]
    named = [column for column in numeric if _ONSET_NAME.fullmatch("_".join(split_name(table.names[column])))]
    candidates = trials.find_assigned_columns(Role.ONSET) or named
    values = table.read_numbers(candidates)
    if len(candidates) > 1 and not np.allclose(values, values[:, :1], rtol=0, atol=1e-3, equal_nan=True):
        raise NeurosimError(
            f"{table.source_name}: any of {trials.format_names(candidates)} could be the stimulus onset. Select one "
            "with --columns onset=NAME."
        )
    if not candidates:
        _validate_no_other_events(trials, numeric, start_s, stop_s)
        trials.set_role(table.get_column("start_time"), Role.ONSET)
        return start_s, "start_time"
    for column in candidates:
        trials.set_role(column, Role.METADATA)
    trials.set_role(candidates[0], Role.ONSET)
    return _convert_to_session_time(trials, candidates[0], start_s, stop_s), table.names[candidates[0]]


def find_enclosing_trials(file: VariableFile, table_name: str) -> IntArray:
    """Return the row of the trials table in which each interval of another table starts, or -1."""
    start_s = file[f"intervals/{table_name}/start_time"].read()
    trial_start_s = file["intervals/trials/start_time"].read()
    order = np.argsort(trial_start_s)
    positions = np.searchsorted(trial_start_s[order], start_s + _TOLERANCE_S, "right") - 1
    rows = order[positions]
    return np.where((positions >= 0) & (start_s < file["intervals/trials/stop_time"].read()[rows]), rows, -1)


def find_valid_presentations(file: VariableFile, presentations: RoleTable) -> BoolArray:
    """Return which presentations do not lie within a trial that a flag of the trials table excludes."""
    table_name = presentations.full_names[0].split("/")[1]
    is_valid = np.ones(len(presentations.table), bool)
    if table_name == "trials" or "intervals/trials/start_time" not in file:
        return is_valid
    rows = find_enclosing_trials(file, table_name)
    if (rows < 0).all():
        return is_valid
    vectors = list_table_columns(file, "intervals/trials")
    trials = build_vector_table(file.source_name, vectors, vectors[0].full_shape[0], presentations.context)
    return select_valid_rows(trials, "trials")[rows] | (rows < 0)


def _validate_no_event_lists(file: VariableFile, table_name: str, trials: RoleTable) -> None:
    """A trial that lists several onsets has several stimuli, and no single window."""
    for variable in file:
        is_onset = variable.parent == f"intervals/{table_name}" and _ONSET_NAME.fullmatch(variable.key)
        is_settled = variable.name in trials.full_names or trials.find_assigned_columns(Role.ONSET)
        if is_onset and not is_settled:
            raise NeurosimError(
                f"{file.source_name}: {variable.base_name} has several onsets in a trial. Add an interval table with a "
                "row for each presentation, or give --columns onset=start_time."
            )


def _select_table(file: VariableFile, tables: dict[str, list[Variable]], column: str, context: ReadContext) -> str:
    def has_column(columns: list[Variable]) -> bool:
        return any(matches_pattern(variable.base_name, column) for variable in columns)

    def has_text_ids(columns: list[Variable]) -> bool:
        return any(holds_stimulus_ids(variable, context) for variable in columns)

    def has_varying_ids(columns: list[Variable]) -> bool:
        return any(len(set(vector.read().tolist())) > 1 for vector in list_id_vectors(columns, context))

    def has_parameters(columns: list[Variable]) -> bool:
        return set(context.shown.parameters) <= {variable.key for variable in columns}

    names = list(tables)
    for predicate in has_column, has_parameters, has_text_ids, has_varying_ids:
        names = [name for name in names if predicate(tables[name])] or names
    if names == ["trials"] and not column:  # presentations within the trials have the true onsets
        nested = [name for name in tables if name != "trials" and (find_enclosing_trials(file, name) >= 0).all()]
        names += [name for name in nested if has_varying_ids(tables[name])]
    if len(names) > 1 and not _have_equal_starts(file, names):
        raise NeurosimError(
            f"{file.source_name}: any of the interval tables {format_name_list(names, 12)} could hold the stimulus "
            "presentations. Select one with --variable."
        )
    return "trials" if "trials" in names else names[0]


def _have_equal_starts(file: VariableFile, names: list[str]) -> bool:
    """Return whether the other tables are copies of the trials table, as far as their times show."""
    starts = [file[f"intervals/{name}/start_time"].read() for name in names]
    return "trials" in names and all(np.array_equal(start, starts[0]) for start in starts)


def _convert_to_session_time(trials: RoleTable, column: int, start_s: FloatArray, stop_s: FloatArray) -> FloatArray:
    """An onset is a time of the session, or a delay after start_time. It is NaN if no stimulus appeared."""
    name = trials.table.names[column]
    values = trials.table.read_numbers([column])[:, 0]
    if "ms" in split_name(name) or "msec" in split_name(name):
        values = values / 1000
    is_present = np.isfinite(values)
    margin_s = 0.1 * (stop_s - start_s)  # a photodiode may precede the logged start slightly
    for onset_s in values, start_s + values:
        is_inside = (start_s - margin_s <= onset_s) & (onset_s <= stop_s + _TOLERANCE_S)
        if is_present.any() and is_inside[is_present].all():
            return onset_s
    raise NeurosimError(
        f"{trials.source_name}: the times in {name} do not lie within their trials, either as seconds of the session "
        "or as seconds after start_time. Name the column of onsets with --columns onset=NAME, or onset=start_time."
    )


def _validate_no_other_events(trials: RoleTable, columns: list[int], start_s: FloatArray, stop_s: FloatArray) -> None:
    """An event within every trial, whose name is not recognized, may be the stimulus onset."""
    table = trials.table
    suspects = []
    for column in columns:
        words = set(split_name(table.names[column]))
        is_other_event = bool(words & _OTHER_EVENT_WORDS) and not (
            words & {"stim", "stimulus"} and words & _EVENT_WORDS
        )
        if is_other_event or table.keys[column] == "id" or trials.roles[column] == Role.PARAMETER:
            continue
        values = table.read_numbers([column])[:, 0]
        is_present = np.isfinite(values)
        is_inside = (start_s + 1e-3 < values) & (values <= stop_s)
        is_event = is_inside[is_present].all() and 2 * is_present.sum() > len(values)
        is_binary = np.isin(values[is_present], (0, 1)).all()
        if is_event or (words & _EVENT_WORDS and not is_binary and not np.allclose(values, start_s)):
            suspects.append(column)
    if suspects:
        raise NeurosimError(
            f"{table.source_name}: {trials.format_names(suspects)} may be the stimulus onset within each trial. "
            f"Name the onset with --columns onset={table.names[suspects[0]]}, or --columns onset=start_time."
        )
