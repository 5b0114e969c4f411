"""The tables of an NWB file, which is read as plain HDF5."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.errors import NeurosimError
from neurosim.io.recordings.roles import Role, infer_role
from neurosim.io.variables import Variable, VariableFile, wrap_array

EXPORTED_UNITS = "processing/ecephys/units"  # of simulations without spike times
_ELECTRODES = "general/extracellular_ephys/electrodes"


def is_nwb(file: VariableFile) -> bool:
    return file.source_name.lower().endswith(".nwb") or ("units/id" in file and "units/spike_times" in file)


def list_table_columns(file: VariableFile, table: str) -> list[Variable]:
    """Return the columns of `table` that have one value for each row. Lists of text, such as tags, are joined."""
    row_shape = file[f"{table}/id"].full_shape
    columns = []
    for variable in file:
        is_index = variable.name.endswith("_index") and variable.name.removesuffix("_index") in file
        if variable.parent != table or is_index or not (variable.is_numeric or variable.is_text):
            continue
        if f"{variable.name}_index" not in file:
            if variable.full_shape in (row_shape, (*row_shape, 1)):
                columns.append(variable)
        elif variable.is_text:
            joined = [" ".join(entries) for entries in read_ragged_column(file, variable.name)]
            columns.append(wrap_array(file.source_name, variable.name, joined))
        elif table.startswith("intervals/") and len(variable.full_shape) == 1:
            rows = read_ragged_column(file, variable.name)
            if max(map(len, rows), default=0) <= 1:
                first_values = [entries[0] if len(entries) else np.nan for entries in rows]
                columns.append(wrap_array(file.source_name, variable.name, first_values))
    return columns


def read_ragged_column(file: VariableFile, name: str) -> list[NDArray[Any]]:
    return np.split(file[name].read(), file[f"{name}_index"].read()[:-1].astype(int))


def list_unit_columns(file: VariableFile) -> list[Variable]:
    """Return the columns of the units table. If none is an area, the locations of the electrodes are added as one."""
    table = "units" if "units/id" in file else EXPORTED_UNITS
    if f"{table}/id" not in file:
        raise NeurosimError(f"{file.source_name}: has no units table. Give an NWB file with sorted units.")
    columns = list_table_columns(file, table)
    if any(infer_role(column.base_name) == Role.AREA for column in columns):
        return columns
    own_locations = [column for column in columns if column.key == "location" and column.is_text]
    locations = own_locations[0].read().tolist() if own_locations else read_electrode_property(file, "location")
    if locations is None:
        return columns
    areas = [location or "unknown" for location in locations]
    names = ["area"] if own_locations else ["area", "location"]  # either may be named in --where
    return [*columns, *(wrap_array(file.source_name, f"{_ELECTRODES}/{name}", areas) for name in names)]


def read_electrode_property(file: VariableFile, name: str) -> list[str] | None:
    """Return `location` or `group_name` for each unit, from its peak channel, its electrodes or its electrode group."""
    rows = _find_electrode_rows(file)
    if rows is not None and f"{_ELECTRODES}/{name}" in file:
        values = file[f"{_ELECTRODES}/{name}"].read()
        return ["+".join(sorted(set(values[unit_rows]))) for unit_rows in rows]
    if "units/electrode_group" not in file:
        return None
    references = file["units/electrode_group"].dataset
    groups = [references.file[reference] for reference in references[()]]
    return [
        group.name.rpartition("/")[2] if name == "group_name" else str(group.attrs.get(name, "")) for group in groups
    ]


def _find_electrode_rows(file: VariableFile) -> Sequence[NDArray[Any]] | None:
    if "units/peak_channel_id" in file and f"{_ELECTRODES}/id" in file:  # the Allen Institute's layout
        electrode_ids = file[f"{_ELECTRODES}/id"].read()
        return [np.flatnonzero(electrode_ids == channel) for channel in file["units/peak_channel_id"].read()]
    if "units/electrodes_index" in file:
        return read_ragged_column(file, "units/electrodes")
    return list(file["units/electrodes"].read()[:, None]) if "units/electrodes" in file else None
