"""Responses in an NWB file: from spike times, or from the rates that `export` writes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io.recordings.columns import RoleTable
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.nwb_tables import list_unit_columns, read_electrode_property, read_ragged_column
from neurosim.io.recordings.nwb_trials import find_valid_presentations, read_onsets, read_trial_bounds, read_trial_table
from neurosim.io.recordings.roles import Role
from neurosim.io.recordings.selection import select_valid_rows
from neurosim.io.recordings.stimulus_columns import find_stimulus_column
from neurosim.io.recordings.trial_responses import join_trials
from neurosim.io.recordings.variable_roles import build_vector_table, get_variable_role, record_variables
from neurosim.io.variables import VariableFile
from neurosim.model.arrays import BoolArray, FloatArray
from neurosim.model.recordings import Recordings

_STEADY_RATES = "intervals/trials/rates"
_TIME_COURSES = "processing/ecephys/rates_"
_INVALID_TIMES = "intervals/invalid_times"
_TOLERANCE_S = 1e-9


def read_nwb_responses(file: VariableFile, context: ReadContext) -> Recordings:
    record_variables(file, context)
    has_spikes = "units/spike_times" in file
    if not (has_spikes or _STEADY_RATES in file or any(v.name.startswith(_TIME_COURSES) for v in file)):
        raise NeurosimError(f"{file.source_name}: has no units with spike times. Give an NWB file with sorted units.")
    units = _read_units(file, context)
    trials = read_trial_table(file, context)
    onset_s, onset_name = read_onsets(trials)
    if find_stimulus_column(trials) is None and not trials.table.find_columns(context.shown.parameters):
        raise NeurosimError(
            f"{file.source_name}: none of the columns {trials.format_names(trials.table.columns, 20)} holds stimulus "
            "ids. Select one with --variable."
        )
    windows = _compute_windows(trials, onset_s)
    if has_spikes:
        context.log.record_role("units/spike_times", Role.SPIKE_TIME)
        rates = _compute_spike_rates(file, windows)
    elif _STEADY_RATES in file:
        rates = file[_STEADY_RATES].read()[None].astype(float)
    else:
        layers = dict.fromkeys(units.table.cells[:, units.table.get_column("layer")])
        rates = np.dstack([_average_time_course(file, layer, windows) for layer in layers])
    if _STEADY_RATES not in file:
        context.log.mark_used("--window-ms", "--baseline-ms")
        _validate_exported_windows(file, trials, windows)
    responses = rates[0] - rates[1:].sum(axis=0)
    responses[_find_invalid_responses(file, windows, responses.shape[1], context)] = np.nan
    responses[~find_valid_presentations(file, trials)] = np.nan
    responses[~_read_unit_trial_flags(file, responses.shape, context)] = np.nan
    recordings = join_trials(responses[:, None], trials, units, rows_are_trials=True)
    window_ms = context.options.window_ms
    span = f"{window_ms[0]:g} to {window_ms[1]:g} ms after" if window_ms else "to stop_time from"
    layout = f"NWB: {'spikes a second' if has_spikes else 'mean rates'}, {span} {onset_name}"
    return replace(recordings, notes={"layout": layout} | recordings.notes)


def _read_units(file: VariableFile, context: ReadContext) -> RoleTable:
    """The id of a unit is its `unit_name` or else its `id`, since channel and cluster numbers recur across probes."""
    vectors = list_unit_columns(file)
    units = build_vector_table(file.source_name, vectors, vectors[0].full_shape[0], context)
    if not units.find_assigned_columns(Role.NEURON):
        keys = [vector.key for vector in vectors]
        id_column = keys.index("unit_name" if "unit_name" in keys else "id")
        for column in units.find_columns(Role.NEURON):
            units.set_role(column, Role.METADATA)
        units.assign_role(id_column, Role.NEURON)
    return units


def _read_unit_trial_flags(file: VariableFile, shape: tuple[int, ...], context: ReadContext) -> BoolArray:
    """Return (trial, unit): what the columns of the units table that have a flag for each trial mark as valid."""
    is_valid = np.ones(shape, bool)
    for variable in file:
        has_shape = variable.parent == "units" and variable.full_shape in (shape[::-1], (shape[0] * shape[1],))
        if has_shape and min(shape) > 1 and get_variable_role(variable, context) == Role.FLAG:
            flags = build_vector_table(file.source_name, [variable], is_valid.size, context)
            is_valid &= select_valid_rows(flags, "responses").reshape(shape[::-1]).T
    return is_valid


def _compute_windows(trials: RoleTable, onset_s: FloatArray) -> FloatArray:
    """Return (window, start or stop, trial) in seconds: the response window, and then any baseline."""
    options = trials.context.options
    stop_s = read_trial_bounds(trials)[1]
    windows = [onset_s + np.array(options.window_ms)[:, None] / 1000 if options.window_ms else [onset_s, stop_s]]
    if options.baseline_ms:
        windows.append(onset_s + np.array(options.baseline_ms)[:, None] / 1000)
    return np.array(windows)


def _validate_exported_windows(file: VariableFile, trials: RoleTable, windows: FloatArray) -> None:
    """The trials of an exported simulation are independent, and follow each other without a gap."""
    if not any(variable.name.startswith(_TIME_COURSES) for variable in file):
        return
    start_s, stop_s = read_trial_bounds(trials)
    if (windows < start_s - 1e-6).any() or (windows > stop_s + 1e-6).any():
        duration_ms = 1000 * (stop_s[0] - start_s[0])
        raise NeurosimError(f"{file.source_name}: its trials have no gaps. Keep windows within 0,{duration_ms:g}.")


def _compute_spike_rates(file: VariableFile, windows: FloatArray) -> FloatArray:
    """Return (window, trial, unit). A window outside the `obs_intervals` of a unit is NaN."""
    spike_times = read_ragged_column(file, "units/spike_times")
    observed = read_ragged_column(file, "units/obs_intervals") if "units/obs_intervals" in file else None
    start_s = windows[:, 0]
    stop_s = windows[:, 1]
    rates = np.empty((*start_s.shape, len(spike_times)))
    for unit, times in enumerate(spike_times):
        intervals = np.asarray(observed[unit] if observed and len(observed[unit]) else [[-np.inf, np.inf]], float)
        intervals = intervals[np.argsort(intervals[:, 0])]
        observed_until = np.r_[-np.inf, np.maximum.accumulate(intervals[:, 1])]
        begun_counts = np.searchsorted(intervals[:, 0], start_s + _TOLERANCE_S, "right")
        is_observed = (stop_s - _TOLERANCE_S <= observed_until[begun_counts]) & (stop_s > start_s)
        counts = np.diff(np.searchsorted(np.sort(times), windows), axis=1)[:, 0]
        rates[..., unit] = counts / np.where(is_observed, stop_s - start_s, np.nan)
    return rates


def _average_time_course(file: VariableFile, layer: str, windows: FloatArray) -> FloatArray:
    """Return (window, trial, unit)."""
    values = file[f"{_TIME_COURSES}{layer}/data"].read()
    starting_time = file[f"{_TIME_COURSES}{layer}/starting_time"].dataset
    step_s = 1 / float(starting_time.attrs["rate"])
    times = starting_time[()] + step_s * np.arange(len(values) + 1)
    bounds = np.searchsorted(times, windows - step_s / 2)
    rates = np.full((len(windows), windows.shape[2], values.shape[1]), np.nan)
    for window, trial in np.argwhere(bounds[:, 1] > bounds[:, 0]):
        start, stop = bounds[window, :, trial]
        rates[window, trial] = values[start:stop].mean(axis=0, dtype=float)
    return rates


def _find_invalid_responses(
    file: VariableFile, windows: FloatArray, unit_count: int, context: ReadContext
) -> BoolArray:
    """Return (trial, unit). An invalid interval that is tagged with a probe concerns only the units of that probe."""
    is_invalid = np.zeros((windows.shape[2], unit_count), bool)
    if f"{_INVALID_TIMES}/start_time" not in file or context.find_assigned_role("invalid_times") == Role.IGNORE:
        return is_invalid
    starts_s = file[f"{_INVALID_TIMES}/start_time"].read()
    stops_s = file[f"{_INVALID_TIMES}/stop_time"].read()
    has_tags = f"{_INVALID_TIMES}/tags_index" in file
    all_tags: Sequence[Any] = read_ragged_column(file, f"{_INVALID_TIMES}/tags") if has_tags else [[]] * len(starts_s)
    probes = np.array(read_electrode_property(file, "group_name") or [""] * unit_count, object)
    for start_s, stop_s, tags in zip(starts_s, stops_s, all_tags, strict=True):
        overlaps = ((windows[:, 0] < stop_s) & (start_s < windows[:, 1])).any(axis=0)
        is_tagged = np.isin(probes, [tag for tag in tags if tag])
        is_invalid |= overlaps[:, None] & (is_tagged if is_tagged.any() else True)
    for name in "start_time", "stop_time":
        context.log.record_role(f"{_INVALID_TIMES}/{name}", Role.FLAG, "excludes the trials that overlap it")
    context.log.record_exclusion("trials by invalid_times", int(is_invalid.any(axis=1).sum()))
    return is_invalid
