"""What a measure is, and what it is given."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from neurosim.errors import NeurosimError
from neurosim.experiments.curves import TIME
from neurosim.experiments.rig import Rig
from neurosim.experiments.sweep import Plan
from neurosim.model.arrays import IntArray
from neurosim.model.description import Description, Several
from neurosim.model.result import Form

Inputs = Mapping[str, tuple[Sequence[str], Literal["curve", "block", "measure"]]]
"""For each key of a measure that names other things: those names, and what they are."""

NOT_MEASURED = "not_measured"  # an attribute, which the summary repeats
BY_AREA = "by_area"  # an attribute, for which the summary also has <name>_<area>_<unit>

Outputs = dict[str, Form]
Arrays = Mapping[str, xr.DataArray]


@dataclass(frozen=True)
class Bench:
    """`rates` is (unit, stimulus[, time]), above the blank. `arrays` holds the curves and the measures so far.

    `trials` gives a named curve before averaging, with a last axis of trials. `as_listed` gives one whose last axis
    has the order of the protocol, for measures to which the first condition is the reference.
    """

    rates: xr.DataArray
    arrays: Arrays
    rig: Rig
    rng: np.random.Generator
    trials: Callable[[str], xr.DataArray]
    as_listed: Callable[[str], xr.DataArray]


class Measure(Description):
    """Makes one array for each of `outputs`, named by the measure's name and that suffix.

    The first axis of an array has the coordinates `layer` and `area`. If it has the attribute `statistic`, the runner
    takes that over each layer, with an interval.
    """

    outputs: ClassVar[Outputs] = {"": "value"}
    cell_by_cell: ClassVar[bool] = False  # whether recorded cells may each have seen other values

    def forms(self, name: str) -> Outputs:
        return {f"{name}_{suffix}" if suffix else name: form for suffix, form in self.outputs.items()}

    @property
    @abstractmethod
    def inputs(self) -> Inputs: ...

    def check(self, curves: Arrays, plan: Plan) -> None:
        """Refuse, before anything is recorded, curves whose axes do not suit."""

    @abstractmethod
    def take(self, bench: Bench) -> Sequence[xr.DataArray]: ...

    def needs(self, curves: Arrays, rates: xr.DataArray, plan: Plan) -> list[xr.DataArray]:
        """The arrays in which a recorded cell must lack no stimulus."""
        return [curves[name] for names, kind in self.inputs.values() if kind == "curve" for name in names]

    def take_of_cells(self, bench: Bench) -> Sequence[xr.DataArray]:
        """For recorded cells, whose NaN mark gaps in the recording, and not the edge of the screen."""
        return self.take(bench)


class OfCurve(Measure):
    curve: str
    axes: ClassVar[tuple[int, ...]] = (1,)  # how many parameters the curve may run along

    @property
    def inputs(self) -> Inputs:
        return {"curve": ([self.curve], "curve")}

    def check(self, curves: Arrays, plan: Plan) -> None:
        if curves[self.curve].ndim - 1 not in self.axes:
            counts = " or ".join(map(str, self.axes))
            raise NeurosimError(f"needs a curve along {counts} parameters. Change curves.{self.curve}.along.")


class OfStimuli(Measure):
    """A measure of the responses to every stimulus of some blocks, by default of all."""

    blocks: Several[str] | None = None

    @property
    def inputs(self) -> Inputs:
        return {"blocks": (self.blocks or (), "block")}

    def numbers(self, plan: Plan) -> IntArray:
        return np.concatenate([plan.sweeps[name].numbers for name in self.blocks or plan.sweeps])

    def rates(self, bench: Bench, missing: float = 0) -> xr.DataArray:
        """(unit, stimulus). A stimulus that was not shown counts as `missing`: by default, as a blank."""
        rates = bench.rates.isel(stimulus=self.numbers(bench.rig.plan))
        return (rates.mean(TIME) if TIME in rates.dims else rates).fillna(missing)

    def require_kind(self, plan: Plan, kind: type, words: str) -> None:
        displays = plan.displays(1)
        if not all(
            len(displays[number]) == 1 and isinstance(displays[number][0], kind) for number in self.numbers(plan)
        ):
            raise NeurosimError(f"needs {words}, shown alone. Name such a block in its blocks.")


def numeric_axis(curve: xr.DataArray, axis: int = -1, positive: bool = False) -> NDArray[Any]:
    values = curve[curve.dims[axis]].to_numpy()
    if values.dtype.kind != "f" or len(values) < 3 or not (np.diff(values) > 0).all() or (positive and values[0] <= 0):
        raise NeurosimError(
            f"cannot be taken along these values of {curve.dims[axis]}. Sweep 3 or more numbers{' above 0' * positive}."
        )
    return values


def per_unit(
    like: xr.DataArray,
    values: NDArray[Any],
    statistic: str | None = "median",
    at_edge: NDArray[Any] | None = None,
    **axes: Any,
) -> xr.DataArray:
    """Label `values` with the first axis of `like`. `at_edge` is true where a value is only a lower bound."""
    first = str(like.dims[0])
    coords = {key: column.variable for key, column in like.coords.items() if column.dims == (first,)}
    coords |= {} if at_edge is None else {"at_edge": xr.Variable(first, at_edge)}
    return xr.DataArray(values, coords | axes, [first, *axes], attrs={"statistic": statistic} if statistic else {})


def format_area_key(measure_name: str, area: str) -> str:
    """Return the summary key of a measure that is taken `BY_AREA`, such as latency_v1_ms."""
    stem, _, unit = measure_name.rpartition("_")
    return f"{stem}_{area.lower()}_{unit}" if stem else f"{measure_name}_{area.lower()}"


def by_layer(array: xr.DataArray) -> dict[str, xr.DataArray]:
    layers = array["layer"].to_numpy()
    return {layer: array[layers == layer] for layer in dict.fromkeys(layers.tolist())}


def per_layer(curve: xr.DataArray, name: str, items: NDArray[Any]) -> xr.DataArray:
    """Labels for a measure of whole populations, whose first axis holds the same `items` for each layer."""
    first = xr.concat([units[0] for units in by_layer(curve).values()], "unit", coords="all")
    coords = {key: (name, np.repeat(first[key].to_numpy(), len(items))) for key in ("layer", "area", "rf_deg")}
    return xr.DataArray(np.zeros(len(first) * len(items)), coords | {"item": (name, np.tile(items, len(first)))}, name)


def in_degrees(lengths: NDArray[Any], like: xr.DataArray, axis: object) -> NDArray[Any]:
    """Convert values of a parameter that is relative to each unit's field."""
    if not str(axis).endswith("_rf"):
        return lengths
    return lengths * like["rf_deg"].to_numpy() ** (-1 if str(axis).endswith("_per_rf") else 1)
