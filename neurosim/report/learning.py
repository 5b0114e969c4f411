"""Panels that set conditions of learning side by side."""

import numpy as np
import xarray as xr

from neurosim.analysis.statistics import mean_interval
from neurosim.report.plots import intervals
from neurosim.report.style import MONKEY, WIDTH_IN, Sheet, grid_of, label, log_axis

# Told apart by colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#777777", "#56B4E9", "#000000", "#7A5C00", "#7B52AB")
MAX_DOTS = 500
DASHES = ("-", "--", "-.", ":")


def _names(data: xr.DataArray) -> list[str]:
    return data["condition"].to_numpy().tolist()


def conditions(sheet: Sheet) -> None:
    """A line for each row of (condition, member). Members get a dot each, unless they are only yes or no."""
    data, names = sheet.data, _names(sheet.data)
    sheet.figure.set_size_inches(7.5, 1.1 + 0.3 * len(names))
    axes = sheet.figure.add_subplot(xlabel=sheet.label, ylim=(len(names) - 0.4, -0.6))
    axes.set_yticks(range(len(names)), [name.replace("_", " ") for name in names], size="medium")
    middle, reach = intervals(sheet, [f"{sheet.panel.data}_{name}" for name in names])
    digits = 3 - np.searchsorted([0.1, 10, 100], np.nan_to_num(np.abs(middle)).max())
    for place, row in enumerate(data.to_numpy()):
        colour = COLOURS[place % len(COLOURS)]
        axes.barh(place, middle[place], 0.7, color=colour, alpha=0.35)
        row = row[np.isfinite(row)][:MAX_DOTS]
        if data.dims[1] != "draw" and not (row.dtype == bool or (data.dims[1] == "unit" and set(row) <= {0, 1})):
            dots = axes.plot(
                row, place + np.linspace(-0.28, 0.28, len(row)), ".", color=colour, markersize=4 if len(row) < 50 else 2
            )
            sheet.legend.setdefault(f"one {data.dims[1]}", dots[0])
        value = f"{middle[place]:z.{digits}f}".replace("nan", "")
        axes.text(1.09, place, value, ha="right", va="center", transform=axes.get_yaxis_transform())
    points = axes.errorbar(middle, range(len(names)), xerr=reach, fmt="ko", markersize=4, zorder=4)[0]
    sheet.legend[f"{data.attrs.get('statistic', 'mean')}, 95% interval"] = points
    if isinstance(monkey := sheet.panel.monkey.get("all"), float):
        sheet.legend["monkey"] = axes.axvline(monkey, **MONKEY)
    axes.axvline(0, color="grey", linewidth=0.7, zorder=0)
    if sheet.panel.data in ("accuracy", "equilibrium", "roc_area") and "chance" in sheet.summary:
        sheet.legend["chance"] = axes.axvline(float(sheet.summary["chance"]), color="black", linewidth=0.8, ls=":")


def courses(sheet: Sheet) -> None:
    """A curve for each row of (condition, seed, step), in its 95% interval if there are several seeds."""
    along = sheet.data.dims[2]
    sheet.figure.set_size_inches(7.5, 3)
    axes = sheet.figure.add_subplot(xlabel=label(along), ylabel=sheet.label)
    for number, (name, rows) in enumerate(zip(_names(sheet.data), sheet.data.to_numpy(), strict=True)):
        colour, known = COLOURS[number % len(COLOURS)], np.isfinite(rows).all(0)
        x, rows = sheet.data[along].to_numpy()[known], rows[:, known]
        style = DASHES[number % len(DASHES)] + "o" * (len(x) < 10)
        axes.plot(x, rows.mean(0), style, color=colour, markersize=3.5, label=name.replace("_", " "))
        if len(rows) > 1:
            ends = np.array(mean_interval(rows, sheet.data.attrs.get("overlap", 0))[1:])
            ends = ends.clip(0, 1) if 0 <= sheet.data.min() <= sheet.data.max() <= 1 else ends
            axes.fill_between(x, *ends, color=colour, alpha=0.15, linewidth=0)
    if sheet.panel.log and (places := sheet.data[along].to_numpy()).min() > 0:
        log_axis(axes, "x", np.log2(places.max() / places.min()))
        if len(places) < 8:
            axes.set_xticks(places, [f"{one:,.0f}" for one in places])
    if "overlap" not in sheet.data.attrs:  # a read-out's curve starts at chance
        axes.axhline(0, color="grey", linewidth=0.7, zorder=0)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def weights(sheet: Sheet) -> None:
    """Each of (condition, unit, afferent), with its units in the order of their strongest afferent."""
    names = _names(sheet.data)
    rows, columns = grid_of(len(names), 4)
    sheet.figure.set_size_inches(min(WIDTH_IN, 1 + 3 * columns), 0.6 + 2 * rows)
    for number, (name, matrix) in enumerate(zip(names, sheet.data.to_numpy(), strict=True), 1):
        axes = sheet.figure.add_subplot(rows, columns, number, title=name.replace("_", " "), xticks=[], yticks=[])
        in_order, darkest = matrix[np.argsort(matrix.argmax(1), kind="stable")], np.percentile(matrix.max(1), 70)
        axes.imshow(in_order, cmap="Greys", vmin=0, vmax=darkest, aspect="auto", interpolation="nearest")
        axes.spines[:].set_visible(True)
    sheet.figure.supxlabel(sheet.panel.label or "afferents")
    sheet.figure.supylabel("units")
