"""The chosen layers of a result, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurosim.model.arrays import FloatArray, IntArray, Table
from neurosim.model.result import Result


@dataclass(frozen=True)
class Flat:
    """`values` are (stimulus, trial, time, unit). `trials` and `time_ms` are None where the result has no such axis."""

    values: FloatArray
    units: Table
    trials: IntArray | None
    time_ms: FloatArray | None
    presentation: IntArray | None


def flatten(result: Result, layers: Sequence[str], spikes: bool = False) -> Flat:
    """Counts of spikes are NaN, like rates, where a stimulus was not shown."""
    values, tables = [], []
    for name in layers:
        one = result.spikes(name) if spikes else result[name]
        columns = {str(key): column.to_numpy() for key, column in one.coords.items() if column.dims == ("unit",)}
        names = columns.pop("id") if "id" in columns else [f"{name}_{number}" for number in columns["unit"]]
        own = {"neuron": np.array(names, object), "layer": np.full(len(names), name, object)}
        tables.append(own | {"number": columns.pop("unit")} | columns)
        whole = one.expand_dims([axis for axis in ("trial", "time_ms") if axis not in one.dims])
        array = whole.transpose("stimulus", "trial", "time_ms", "unit").to_numpy()
        values.append(np.where(array < 0, np.nan, array).astype(np.float32) if spikes else array)
    axes = (one[key].to_numpy() if key in one.coords else None for key in ("trial", "time_ms", "presentation"))
    units = {key: np.concatenate([table[key] for table in tables]) for key in tables[0]}
    return Flat(np.concatenate(values, 3), units, *axes)
