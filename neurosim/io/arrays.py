"""Labelled arrays and tables in HDF5."""

from collections.abc import Mapping, Sequence
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from neurosim.model.arrays import Table

PACKED = {"compression": "gzip", "compression_opts": 1, "shuffle": True}  # for what is large, and must be quick
LOCAL_SCALE_SUFFIX = "__axis"


def write_array(group: h5py.Group, name: str, values: NDArray[Any]) -> h5py.Dataset:
    if values.dtype.kind in "UO":
        return group.create_dataset(name, data=values.astype(object), dtype=h5py.string_dtype())
    return group.create_dataset(name, data=values, compression="gzip" if values.ndim > 2 else None)


def make_scale(group: h5py.Group, name: str, values: NDArray[Any]) -> h5py.Dataset:
    """Write `values` as the dataset `name`, and return the dimension scale of their axis.

    xarray requires equal values of equally named scales in nested groups. If an ancestor's differ, the scale is a
    second dataset, whose name ends in `LOCAL_SCALE_SUFFIX`.
    """
    dataset = write_array(group, name, values)
    scale = dataset
    inherited = _find_inherited_scale(group, name)
    if inherited is not None and not np.array_equal(read_array(inherited), values):
        scale = make_scale(group, name + LOCAL_SCALE_SUFFIX, values)
        dataset.dims[0].attach_scale(scale)
    else:
        scale.make_scale(name)
    dataset.dims[0].label = name
    scale.dims[0].label = name
    return scale


def _find_inherited_scale(group: h5py.Group, name: str) -> h5py.Dataset | None:
    while group.name != "/":
        group = group.parent
        candidate = group.get(name)
        if isinstance(candidate, h5py.Dataset) and candidate.is_scale:
            return candidate
    return None


def attach(dataset: h5py.Dataset, scales: Sequence[h5py.Dataset]) -> None:
    for axis, scale in zip(dataset.dims, scales, strict=True):
        axis.attach_scale(scale)
        axis.label = scale.name.rpartition("/")[2].removesuffix(LOCAL_SCALE_SUFFIX)


def write_table(group: h5py.Group, table: Table) -> None:
    for name, column in table.items():
        write_array(group, name, column)


def read_array(dataset: h5py.Dataset) -> NDArray[Any]:
    if dataset.dtype.kind == "S":
        return np.asarray(dataset[()], str)
    return np.asarray((dataset.asstr() if h5py.check_string_dtype(dataset.dtype) else dataset)[()])


def read_table(group: Mapping[str, h5py.Dataset]) -> Table:
    return {name: read_array(dataset) for name, dataset in group.items()}


def write_skipped(file: h5py.Group, reasons: Mapping[str, str]) -> None:
    if reasons:
        columns = {"id": np.array(list(reasons), object), "reason": np.array(list(reasons.values()), object)}
        write_table(file.create_group("skipped", track_order=True), columns)


def read_skipped(file: h5py.Group) -> dict[str, str]:
    columns = read_table(file.get("skipped", {}))
    return dict(zip(columns.get("id", ()), columns.get("reason", ()), strict=True))
