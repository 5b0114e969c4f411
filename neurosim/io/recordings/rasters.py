"""A directory of rasters of the Neural Decoding Toolbox: one .mat or CSV file for each neuron."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from natsort import natsorted

from neurosim.errors import NeurosimError
from neurosim.io.recordings.assembly import average_window
from neurosim.io.recordings.columns import RoleTable
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.neuron_names import parse_time_bins
from neurosim.io.recordings.roles import Role, infer_role
from neurosim.io.recordings.table_responses import read_table_responses
from neurosim.io.tables.reading import read_table
from neurosim.io.tables.text_table import TextTable
from neurosim.io.variables import open_variables
from neurosim.model.arrays import Table
from neurosim.model.recordings import Recordings

_RASTER_NAME = re.compile(r"(labels|site_info|time)\.(.+)")
_SITE_ROLES = (Role.AREA, Role.FLAG)  # of the site information that is used


def list_raster_files(directory: Path) -> list[Path]:
    """Return the .mat files of `directory`, and each CSV file that has no .mat file of the same name."""
    paths = [path for path in directory.iterdir() if not path.name.startswith(".")]
    by_stem = {path.stem: path for suffix in (".csv", ".mat") for path in paths if path.suffix.lower() == suffix}
    return natsorted(by_stem.values())


def read_raster_directory(directory: Path, context: ReadContext) -> Recordings:
    """Return spikes a second in --window-ms. --variable names the label that holds the stimulus ids."""
    paths = list_raster_files(directory)
    if not paths:
        raise NeurosimError(f"{directory}: is a directory without .mat or CSV rasters. Give the file of responses.")
    tables = []
    for path in paths:
        table = _read_matlab_raster(path, context) if path.suffix.lower() == ".mat" else _read_csv_raster(path, context)
        trial_count = len(table["response"])
        table["neuron"] = np.full(trial_count, path.stem.removesuffix("_raster_data"))
        table["trial"] = np.arange(trial_count)
        tables.append(table)
    names = dict.fromkeys(name for table in tables for name in table)
    merged = [
        (name, np.concatenate([table.get(name, np.full(len(table["trial"]), "")).astype(object) for table in tables]))
        for name in names
    ]
    label = context.options.variable
    context = replace(context, options=replace(context.options, variable=None))
    columns = RoleTable.from_table(TextTable.from_columns(str(directory), merged), context)
    columns.assign_role(columns.table.get_column("response"), Role.RESPONSE)
    if label:
        context.log.mark_used("--variable")
        columns.assign_role(columns.table.get_column(label), Role.STIMULUS)
    return read_table_responses(columns)


def _read_matlab_raster(path: Path, context: ReadContext) -> Table:
    """`raster_data` has shape (trial, millisecond)."""
    with open_variables(path) as file:
        raster = file.find_variable("raster_data").read().astype(float)
        onset_bin = float(file.find_variable("alignment_event_time").read().item())  # counted from 1
        start_ms = np.arange(raster.shape[1]) + 1 - onset_bin
        table: Table = {"response": 1000 * average_window(raster, start_ms, context, str(path))}
        for variable in file:
            if variable.parent == "raster_labels" and variable.shape == (len(raster),):
                table.setdefault(variable.base_name, variable.read().ravel())
            elif variable.parent == "raster_site_info" and _is_used_site_info(variable.base_name, context):
                table.setdefault(variable.base_name, np.resize(variable.read(), len(raster)))
        return table


def _read_csv_raster(path: Path, context: ReadContext) -> Table:
    """The columns are `site_info.NAME`, `labels.NAME`, and `time.START_END` in ms."""
    raster = read_table(path, lambda name: bool(_RASTER_NAME.fullmatch(name)))
    time_columns = [column for column in raster.columns if raster.names[column].startswith("time.")]
    start_ms = parse_time_bins([raster.names[column] for column in time_columns])
    if start_ms is None:
        raise NeurosimError(
            f"{path}: has no adjacent time bins, such as time.0_1. Move it out of the raster directory."
        )
    mean_counts = average_window(raster.read_numbers(time_columns), start_ms, context, str(path))
    table: Table = {"response": 1000 * mean_counts / np.diff(start_ms).mean()}
    for column in raster.columns:
        group, _, name = raster.names[column].partition(".")
        if group == "labels" or (group == "site_info" and _is_used_site_info(name, context)):
            table.setdefault(name, raster.cells[:, column])
    return table


def _is_used_site_info(name: str, context: ReadContext) -> bool:
    is_filtered = any(row_filter.column == name for row_filter in context.options.where)
    return is_filtered or (context.find_assigned_role(name) or infer_role(name)) in _SITE_ROLES
