"""Arranges matched responses as (stimulus, repeat, neuron)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.errors import NeurosimError, format_name_list
from neurosim.io.recordings.columns import RoleTable
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.labels import Labels, collapse_constant_columns, join_labels
from neurosim.io.recordings.options import Window
from neurosim.io.recordings.roles import Role, infer_role
from neurosim.io.resources import require_memory
from neurosim.model.arrays import FloatArray, IntArray, Table

FILE_INDEX = "file_index"  # the column of the neuron table that holds the order of the neurons in the file
_TOLERANCE_MS = 1e-9


def read_trial_labels(columns: RoleTable) -> Labels | None:
    """Return a label for each row that is unique among the repeats of a stimulus, or None without a trial column."""
    trial_columns = columns.find_columns(Role.TRIAL)
    if not trial_columns:
        return None
    table = columns.table
    scope_columns = [
        column for column in table.columns if infer_role(table.names[column]) in (Role.SESSION, Role.BLOCK)
    ]
    return join_labels([*map(table.read_labels, trial_columns), *table.cells[:, scope_columns].T])


def number_repeats(
    keys: IntArray, trial_codes: IntArray | None, describe_entry: Callable[[int], str], source_name: str
) -> IntArray:
    """Number the entries that share a key, from 0.

    Without `trial_codes`, a few repeated keys among many single ones are duplicates, not repeats.
    """
    has_trials = trial_codes is not None
    trial_codes = np.zeros(len(keys), int) if trial_codes is None else trial_codes
    order = np.lexsort((trial_codes, keys))
    is_first = np.r_[True, np.diff(keys[order]) != 0]
    duplicates = order[1:][~is_first[1:] & (np.diff(trial_codes[order]) == 0)]
    if len(duplicates) and (has_trials or 2 * len(np.unique(keys[duplicates])) < is_first.sum()):
        names = format_name_list(dict.fromkeys(map(describe_entry, duplicates[:1000].tolist())), 3)
        raise NeurosimError(
            f"{source_name}: has duplicates of {names}. Remove them; or if they are repeats, number them in a column "
            "named trial, or name that column with --columns trial=NAME."
        )
    ranks = np.empty(len(keys), int)
    ranks[order] = np.arange(len(keys)) - np.flatnonzero(is_first)[np.cumsum(is_first) - 1]
    return ranks


def allocate_responses(shape: tuple[int, ...], source_name: str) -> FloatArray:
    require_memory(40 * int(np.prod(shape, dtype=float)), f"Holding {source_name}", "Give fewer neurons or repeats.")
    return np.full(shape, np.nan)


def collect_stimulus_attributes(columns: RoleTable, stimulus_indices: IntArray) -> Table:
    """Return the table of the stimuli, with every column that has one value for each stimulus."""
    excluded_roles = (Role.RESPONSE, Role.NEURON, Role.TRIAL, Role.TIME_MS)
    described = [column for column, role in enumerate(columns.roles) if role not in excluded_roles]
    shown = columns.context.shown
    return collapse_constant_columns(columns.table.to_columns(described), stimulus_indices, len(shown)) | shown.table


def average_window(binned: FloatArray, start_ms: NDArray[Any], context: ReadContext, source_name: str) -> FloatArray:
    """Average the bins along the last axis that start in --window-ms, and subtract the mean of --baseline-ms."""
    start_ms = np.asarray(start_ms, float)
    bin_ms = np.diff(np.sort(start_ms)).max(initial=0)

    def average_bins(window: Window) -> FloatArray:
        is_inside = (start_ms >= window[0] - _TOLERANCE_MS) & (start_ms < window[1] - _TOLERANCE_MS)
        is_covered = start_ms.min() - bin_ms <= window[0] and window[1] <= start_ms.max() + bin_ms + _TOLERANCE_MS
        if not (is_inside.any() and is_covered):
            raise NeurosimError(
                f"{source_name}: its bins start from {start_ms.min():g} to {start_ms.max():g} ms, which does not cover "
                f"{window[0]:g} to {window[1]:g}. Choose another window."
            )
        return binned[..., is_inside].mean(axis=-1)

    options = context.options
    if not options.window_ms:
        raise NeurosimError(f"{source_name}: has time bins. Select those to average, as in --window-ms 70,170.")
    context.log.mark_used("--window-ms", "--baseline-ms")
    responses = average_bins(options.window_ms)
    return responses - average_bins(options.baseline_ms) if options.baseline_ms else responses


def validate_not_spike_times(responses: FloatArray, name: str, is_named_response: bool, source_name: str) -> None:
    """Raise an error if the repeats in `responses` are really the spikes of a trial.

    The number of spikes differs among the neurons of one stimulus, and their times usually increase.
    """
    counts = np.isfinite(responses).sum(axis=1)
    has_several = counts >= 3
    if has_several.sum() < 5 or len(np.unique(counts[has_several])) < 3:
        return
    is_increasing = ~(np.diff(responses, axis=1) <= 0).any(axis=1)
    differs_by_neuron = (np.ptp(counts, axis=1) > 2).mean() > 0.5
    if is_increasing[has_several].mean() > 0.95 or (differs_by_neuron and not is_named_response):
        raise make_spike_time_error(name, source_name)


def make_spike_time_error(name: str, source_name: str) -> NeurosimError:
    return NeurosimError(
        f"{source_name}: {name} looks like spike times, not responses. Count the spikes of each trial, including "
        f"those with none, or give an NWB file. If it does hold responses, give --columns response={name}."
    )
