"""Curves: each unit's mean response above the blank, along some parameters of a sweep."""

from typing import Literal

import numpy as np
import xarray as xr
from pydantic import PositiveFloat

from neurosim.errors import NeurosimError
from neurosim.experiments.sweep import Sweep, Value
from neurosim.model.description import Description, Several

TIME = "time_ms"


class Curve(Description):
    """`at` keeps only some values of a parameter. Parameters that are not `along` are reduced, in the order written."""

    block: str | None = None
    along: Several[str]
    at: dict[str, Several[Value]] = {}  # noqa: RUF012
    reduce: dict[str, Literal["max", "mean", "rms", "best"]] = {}  # noqa: RUF012
    period: PositiveFloat | None = None

    @property
    def parameters(self) -> list[str]:
        return [*self.along, *self.reduce, *(key for key in self.at if key not in (*self.along, *self.reduce))]

    def take(self, rates: xr.DataArray, sweep: Sweep, as_listed: bool = False) -> xr.DataArray:
        """From (unit, stimulus[, time][, trial]). Unless the curve names time, that is averaged over.

        So are values that lie one period apart, such as opposite directions. Numbers ascend along each axis, except
        that with `as_listed` the last axis has the order of the protocol, or of `at`.
        """
        rates = rates.isel(stimulus=sweep.numbers)
        rates = rates.mean(TIME, skipna=False) if TIME in rates.dims and TIME not in self.parameters else rates
        rates = xr.DataArray(
            rates.to_numpy().reshape(len(rates), *sweep.shape, *rates.shape[2:]),
            {**rates.isel(stimulus=0, drop=True).coords, **sweep.axes},
            ["unit", *sweep.axes, *rates.dims[2:]],
        )
        if as_listed and self.along[-1] != TIME:
            rates = rates.isel({self.along[-1]: sweep.sort_as_listed(self.along[-1])})
        for key, wanted in self.at.items():
            places = [place_of(value, rates[key]) for value in wanted]
            rates = rates.isel({key: places if key in (*self.along, *self.reduce) else places[0]}, drop=True)
        for key, how in self.reduce.items():
            if how == "best":
                best = rates.fillna(-np.inf).max([axis for axis in rates.dims if axis not in ("unit", key)]).argmax(key)
                rates = rates.isel({key: best}).drop_vars(key)
            elif how == "rms":
                rates = (rates.clip(min=0) ** 2).mean(key) ** 0.5
            else:
                rates = rates.max(key) if how == "max" else rates.mean(key)
        if self.period and (last := self.along[-1]) != TIME and rates[last].dtype.kind == "f":
            turns = (rates[last].to_numpy().round(6) % self.period).round(6)
            if len(set(turns)) < len(turns):
                rates = rates.assign_coords({last: turns}).groupby(last).mean()
                if as_listed:
                    rates = rates.sel({last: list(dict.fromkeys(turns[np.isfinite(turns)]))})
        return rates.transpose("unit", *self.along, ...).assign_attrs({"period": self.period} if self.period else {})


def place_of(value: Value, axis: xr.DataArray) -> int:
    values = axis.to_numpy()
    numbers = values.dtype.kind == "f" and not isinstance(value, str)
    if not (same := np.isclose(values, value, rtol=1e-3) if numbers else values.astype(str) == value).any():
        listed = ", ".join(f"{one:.4g}" if isinstance(one, float) else one for one in values[:12].tolist())
        raise NeurosimError(f"{axis.name} is never {value!r}. Choose from {listed}{', ...' * (len(values) > 12)}.")
    return int(np.nanargmin(np.abs(values - value)) if numbers else same.argmax())
