"""Recorded cells in a protocol: its curves and measures are taken from their responses, in place of a model's."""

from collections.abc import Collection
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.experiments.findings import analyse
from neurosim.experiments.protocol import EXAMPLES, Protocol
from neurosim.experiments.rig import Rig, Units
from neurosim.experiments.subject import Subject
from neurosim.experiments.sweep import ABSENT, Block, Plan, Value
from neurosim.io.recordings.columns import RoleTable
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.options import ReaderOptions
from neurosim.io.recordings.roles import Role
from neurosim.io.recordings.selection import select_valid_rows
from neurosim.io.recordings.sources import Source, is_table_source, open_source
from neurosim.io.tables.text_table import TextTable
from neurosim.model.network import Retina
from neurosim.model.recordings import CELLS, Recordings, Shown
from neurosim.model.responder import silent
from neurosim.model.result import Findings

NOMINAL_RF_DEG = 3.0  # to which stimuli are drawn where a cell's field is not known
_SCREEN = Retina(pixels_per_deg=64)  # for pictures of the stimuli, and fine enough for any that a monkey resolves


def shown_by(plan: Plan, without: Collection[str] = ()) -> Shown:
    """A plan's stimuli are known by what it sweeps, and where that is not enough by their block."""
    table = {key: column for key, column in plan.table().items() if key not in without}
    swept = [key for key in dict.fromkeys(k for one in plan.sweeps.values() for k in one.axes) if key in table]
    distinct = set(zip(*(table[key][: plan.count].astype(str) for key in swept), strict=True))
    blocks = ["block"] * (len(distinct) < plan.count and len(plan.sweeps) > 1)
    return Shown(plan.origin, table, (*swept, *blocks), plan.blanks)


def sweep_as_recorded(
    protocol: Protocol, plan: Plan, source: Source, options: ReaderOptions
) -> tuple[Protocol, list[str]]:
    """If a table identifies stimuli by their parameters, sweep its own values.

    Also return the swept parameters that the table lacks, which are assumed constant for each neuron.
    """
    table = _read_parameter_table(source, ReadContext(shown_by(plan), options))
    if table is None:
        return protocol, []
    curve_axes = [curve.along for curve in protocol.curves.values()]
    if curve_axes and not any(len(table.find_columns(axes)) >= len(axes) for axes in curve_axes):
        raise NeurosimError(
            f"{table.source_name}: lacks {' or '.join(curve_axes[0])}, which {plan.origin} measures. Add that column."
        )
    blocks = {}
    for name, sweep in plan.sweeps.items():
        rows = table
        if len(plan.sweeps) > 1 and table.find_columns(["block"]):
            rows = table.select_rows(np.strings.lower(table.cells[:, table.get_column("block")].astype(str)) == name)
        values: dict[str, Any] = {}
        for key, axis in sweep.axes.items():
            declared = sweep.block.sweep[key]
            values[key] = declared if isinstance(declared, dict) else _list_recorded_values(rows, key, axis.tolist())
        blocks[name] = Block.parse(sweep.block.model_dump() | {"sweep": values}, table.source_name)
    missing_keys = [key for key in shown_by(plan).parameters if key != "block" and not table.find_columns([key])]
    return protocol.model_copy(update={"blocks": blocks}), missing_keys


def _read_parameter_table(source: Source, context: ReadContext) -> TextTable | None:
    """Return the valid rows of `source`, if it is a table that has parameter columns and no stimulus ids."""
    if not is_table_source(source):
        return None
    with open_source(source, "responses", context, context.options.variable) as (table, _):
        assert isinstance(table, TextTable)
    columns = RoleTable.from_table(table, context)
    has_ids = columns.find_assigned_columns(Role.STIMULUS) or any(map(context.matcher.are_ids, table.cells.T))
    if has_ids or not table.find_columns(context.shown.parameters):
        return None
    return table.select_rows(select_valid_rows(columns))


def _list_recorded_values(table: TextTable, key: str, protocol_values: list[Any]) -> list[Value]:
    if not table.find_columns([key]):
        return protocol_values[:1]
    if isinstance(protocol_values[0], str):
        return protocol_values
    column = table.get_column(key)
    is_blank = np.isin(np.strings.lower(table.cells[:, column].astype(str)), ["blank", ABSENT])
    values = np.unique(table.select_rows(~is_blank).read_numbers([column]))
    if key.startswith("size_") and (values <= 0).any():
        raise NeurosimError(f"{table.source_name}: has a {key} of {values[0]:g}. Write blank where nothing was shown.")
    recorded_values = values[np.isfinite(values)].tolist() or protocol_values[:1]
    has_absent = any(value == ABSENT or value != value for value in protocol_values)
    return [*recorded_values, ABSENT] if has_absent else recorded_values


def analyse_cells(protocol: Protocol, plan: Plan, recordings: Recordings, seed: int) -> Findings:
    """Lengths that are relative to a field are given in degrees only for cells whose fields are known."""
    if protocol.recording.duration_ms:
        raise NeurosimError(f"{plan.origin}: records time courses. Give responses to a protocol of steady ones.")
    sizes, zeros = recordings.fields[:, 2], np.zeros(recordings.size)
    fields = {"x_deg": zeros, "y_deg": zeros, "size_deg": np.where(np.isnan(sizes), NOMINAL_RF_DEG, sizes)}
    # The rig only lays the stimuli out. It presents none.
    replay: Any = SimpleNamespace(
        units={CELLS: replace(recordings, neurons={"id": recordings.neurons["id"], **fields})}
    )
    subject = Subject(recordings.origin, _SCREEN, [CELLS], {CELLS: [CELLS]}, lambda _: replay, {})
    rig = Rig(subject, plan, Units(), {CELLS: None}, protocol.background, seed, silent)
    rig.labels |= {"rf_deg": sizes, "number": recordings.neurons["id"].astype(str)}
    findings = analyse(protocol, rig, recordings.responses, recordings.responses, of_cells=True)
    del findings.analysis[EXAMPLES]
    empty = {name for name, array in findings.analysis.items() if array.isnull().all()}
    unmarked = {"monkey": {}, "published": {}, "caption": ""}
    panels = [panel.model_copy(update=unmarked) for panel in findings.panels[1:] if panel.data not in empty]
    return Findings(recordings.notes | findings.summary, findings.analysis, panels)
