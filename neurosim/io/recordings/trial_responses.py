"""Joins an array of responses to the tables that describe its trials and neurons."""

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io.recordings import assembly
from neurosim.io.recordings.columns import RoleTable
from neurosim.io.recordings.labels import convert_to_labels, encode_in_natural_order, join_labels
from neurosim.io.recordings.matching import BLANK
from neurosim.io.recordings.neuron_ids import find_area_column
from neurosim.io.recordings.roles import NEURON_NAMES, Role
from neurosim.io.recordings.selection import select_valid_rows, validate_repeats
from neurosim.io.recordings.stimulus_columns import find_stimulus_column, match_rows
from neurosim.model.arrays import FloatArray, Table
from neurosim.model.recordings import Recordings


def join_trials(values: FloatArray, trials: RoleTable, neurons: RoleTable, rows_are_trials: bool = False) -> Recordings:
    """`values` has shape (row of `trials`, repeat, row of `neurons`).

    With `rows_are_trials`, rows of one stimulus are repeats even if they are few and no column numbers them.
    """
    shown = trials.context.shown
    source_name = trials.source_name
    neuron_table, is_named = _describe_neurons(neurons)
    is_valid_neuron = select_valid_rows(neurons, "neurons")
    stimulus_column = find_stimulus_column(trials)
    included = select_valid_rows(trials, "trials")
    row_stimuli, method = match_rows(trials, stimulus_column, included, allow_empty=True)
    rows = np.flatnonzero(row_stimuli != BLANK)
    row_stimuli = row_stimuli[rows]
    trials = trials.select_rows(rows)
    validate_repeats(trials, row_stimuli)

    trial_labels = rows if rows_are_trials or not included.all() else assembly.read_trial_labels(trials)
    trial_codes = None if trial_labels is None else encode_in_natural_order(trial_labels)[1]
    ranks = assembly.number_repeats(
        row_stimuli, trial_codes, lambda row: shown.table["id"][row_stimuli[row]], source_name
    )
    repeat_count = values.shape[1]
    shape = (len(shown), repeat_count * (int(ranks.max()) + 1), int(is_valid_neuron.sum()))
    responses = assembly.allocate_responses(shape, source_name)
    repeats = ranks[:, None] * repeat_count + np.arange(repeat_count)
    responses[row_stimuli[:, None], repeats] = values[rows][..., is_valid_neuron]
    neuron_table = {key: column[is_valid_neuron] for key, column in neuron_table.items()}
    stimuli = assembly.collect_stimulus_attributes(trials, row_stimuli)
    return Recordings(source_name, responses, stimuli, neuron_table, {"matched": method}, is_named)


def _describe_neurons(neurons: RoleTable) -> tuple[Table, bool]:
    """Return the ids and areas of the neurons, and whether the ids are from the file."""
    table = neurons.table
    area_column = find_area_column(neurons)
    id_columns = neurons.find_assigned_columns(Role.NEURON)
    id_columns = id_columns or [c for c in table.find_columns(NEURON_NAMES) if neurons.roles[c] == Role.NEURON]
    id_columns = id_columns or table.find_columns(["id", "ids", "name", "names"])
    scopes = [*([] if area_column is None else [area_column]), *neurons.find_columns(Role.SESSION)]
    combinations = [*([column] for column in id_columns), id_columns[::-1], [*scopes, *id_columns[::-1]]]
    described: Table = {"id": convert_to_labels(np.arange(len(table))), assembly.FILE_INDEX: np.arange(len(table))}
    if area_column is not None:
        described["area"] = convert_to_labels(table.cells[:, area_column])
    for combination in combinations if id_columns else ():
        ids = join_labels(list(table.cells[:, combination].T))
        if len(set(ids)) == len(ids):
            for column in set(combination) & set(id_columns):
                neurons.set_role(column, Role.NEURON)
            return described | {"id": ids}, True
    if neurons.find_assigned_columns(Role.NEURON):
        raise NeurosimError(f"{table.source_name}: {neurons.format_names(id_columns)} has duplicates. Give unique ids.")
    return described, False
