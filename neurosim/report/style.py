"""What all figures share: sizes, colours, labels, and a plot for each layer."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from neurosim.model.arrays import Scalar
from neurosim.model.result import Panel

WIDTH_IN = 10.5
COLUMNS = 6
# Told apart by colour-blind readers.
AREA_COLOURS = {"V1": "#0072B2", "V2": "#009E73", "V4": "#D55E00", "PIT": "#CC79A7", "IT": "#7A5C00"}
OTHER_COLOUR = "#56B4E9"
MONKEY: dict[str, Any] = {"color": "#B3261E", "linewidth": 1.5}
PUBLISHED: dict[str, Any] = {"color": "#444444", "linewidth": 1.5, "linestyle": ":"}
RC: Any = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "axes.titlelocation": "left",
    "figure.labelsize": "medium",
    "xtick.labelsize": "small",
    "ytick.labelsize": "small",
    "legend.frameon": False,
    "legend.fontsize": "small",
    "text.parse_math": False,  # a user's dollar signs are not mathematics
    "svg.fonttype": "none",  # text stays editable
    "pdf.fonttype": 42,
}
_UNITS = {
    "_deg": "°",
    "_ms": "ms",
    "_cpd": "cycles/°",
    "_per_rf": "cycles/field",
    "_rf": "field widths",
    "_octaves": "octaves",
    "_px": "pixels",
    "_cpp": "cycles/pixel",
    "_cpf": "cycles/frame",
    "_ppf": "pixels/frame",
}


@dataclass(frozen=True)
class Sheet:
    """One panel being drawn. What is put in `legend` is listed above it."""

    figure: Figure
    panel: Panel
    arrays: Mapping[str, xr.DataArray]
    summary: Mapping[str, Scalar]
    legend: dict[str, Artist]

    @property
    def data(self) -> xr.DataArray:
        return self.arrays[self.panel.data]

    @property
    def label(self) -> str:
        return self.panel.label or label(self.panel.data)

    def plots(
        self, x_label: str, y_label: str, height_in: float = 2.1
    ) -> Iterator[tuple[str, Axes, xr.DataArray, str]]:
        """Yield each layer with its plot, its part of the data, and its area's colour."""
        parts = layers_of(self.data)
        rows, columns = grid_of(len(parts))
        self.figure.set_size_inches(min(WIDTH_IN, 1 + 3.2 * columns), 0.7 + height_in * rows)
        self.figure.supxlabel(x_label)
        self.figure.supylabel(y_label)
        for number, (layer, part) in enumerate(parts.items(), 1):
            axes = self.figure.add_subplot(rows, columns, number, title=title_of(part))
            axes.locator_params(nbins=4, steps=[1, 2, 5, 10])
            yield layer, axes, part, colour_of(part)


def grid_of(count: int, widest: int = COLUMNS) -> tuple[int, int]:
    """The rows and columns for so many plots, filled evenly."""
    rows = -(-count // widest)
    return rows, -(-count // rows)


def layers_of(data: xr.DataArray) -> dict[str, xr.DataArray]:
    """Conditions stand in for layers where there are none."""
    if "layer" not in data.coords:
        names = data["condition"].to_numpy().tolist()
        spaced = (name.replace("_", " ") for name in names)
        return {
            name: row.assign_coords(layer=text, area=text) for name, text, row in zip(names, spaced, data, strict=True)
        }
    layers = data["layer"].to_numpy()
    return {layer: data[layers == layer] for layer in dict.fromkeys(layers.tolist())}


def title_of(part: xr.DataArray) -> str:
    return ": ".join(dict.fromkeys(str(part[key].to_numpy().flat[0]) for key in ("area", "layer")))


def colour_of(part: xr.DataArray) -> str:
    return AREA_COLOURS.get(str(part["area"].to_numpy().flat[0]), OTHER_COLOUR)


def label(name: object) -> str:
    """Turn `time_ms` into `time (ms)`."""
    if name in ("x_share", "y_share"):
        return f"{str(name)[0]} (patch widths)"
    suffix = next((suffix for suffix in _UNITS if str(name).endswith(suffix)), "")
    return str(name).removesuffix(suffix).replace("_", " ") + (f" ({_UNITS[suffix]})" if suffix else "")


def log_axis(axes: Axes, which: str, octaves: float) -> None:
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_locator(LogLocator(2 if octaves < 4 else 10, (1,) if octaves < 4 or octaves > 7 else (1, 3)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())
    axes.minorticks_off()
