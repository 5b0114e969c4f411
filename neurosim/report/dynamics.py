"""Panels of what happens in time: all layers on one pair of axes, and rasters."""

import numpy as np

from neurosim.analysis.statistics import mean_interval, select_complete_curves
from neurosim.report.learning import COLOURS, DASHES
from neurosim.report.style import AREA_COLOURS, WIDTH_IN, Sheet, grid_of, label, layers_of, log_axis, title_of

PSTH_BINS = 25


def lines(sheet: Sheet) -> None:
    """Each layer's mean, in its 95% interval if it has several rows. The `against` array's mean is drawn in grey."""
    panel, data = sheet.panel, sheet.data
    along = str(data.attrs.get("along", data.dims[1]))
    values = data[along].to_numpy()
    numeric = values.dtype.kind in "fi" and (along == "time_ms" or "along" not in data.attrs)
    x = values if numeric else np.arange(len(values))
    sheet.figure.set_size_inches(8, 3.3)
    axes = sheet.figure.add_subplot(xlabel=panel.against_label or label(along), ylabel=sheet.label)
    areas: list[str] = []
    for number, (name, part) in enumerate(layers_of(data).items()):
        rows, area = part.to_numpy().astype(float), str(part["area"].to_numpy()[0])
        rows = rows[np.isfinite(rows).any(1)]
        title = title_of(part)
        columns = np.ones(len(x), bool)
        if len(rows):
            complete_rows, columns = select_complete_curves(rows)
            if not complete_rows.all():
                title += f" ({complete_rows.sum()} of {len(rows)} units)"
            rows = rows[np.ix_(complete_rows, columns)]
        if panel.align:
            rows = rows / np.maximum(np.abs(rows).max(1, keepdims=True), 1e-30)
        ideal = name.startswith("ideal ")
        colour = "black" if ideal else AREA_COLOURS.get(area, COLOURS[number % len(COLOURS)])
        areas.append("ideal" if ideal else area)
        dash = DASHES[(areas.count(areas[-1]) - 1 + ideal) % len(DASHES)]
        if len(rows):
            marker = "o" if len(x) < 10 and not ideal else ""
            # Lines that coincide show one within the other.
            width = 1.5 if ideal or len(rows) > 1 else max(3.5 - 1.3 * number, 1.2)
            style = {"marker": marker, "markersize": 2.5 + width, "linewidth": width, "color": colour}
            axes.plot(x[columns], rows.mean(0), dash, label=title, **style)  # type: ignore[arg-type]
        if len(rows) > 1:
            axes.fill_between(x[columns], *mean_interval(rows)[1:], color=colour, alpha=0.15, linewidth=0)
    if panel.against:
        control = label(panel.against.removeprefix(f"{panel.data}_"))
        axes.plot(x, sheet.arrays[panel.against].to_numpy().mean(0), ":", color="grey", label=control)
    if not numeric:
        axes.set_xticks(x, [one if isinstance(one, str) else f"{one:g}".replace("nan", "none") for one in values])
    elif panel.log and x.min() > 0:
        log_axis(axes, "x", np.log2(x.max() / x.min()))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def raster(sheet: Sheet) -> None:
    """Spike times with the coordinates `row` and `rows`, over their histogram."""
    parts, duration = layers_of(sheet.data), sheet.data.attrs["duration_ms"]
    bands, columns = grid_of(len(parts))
    sheet.figure.set_size_inches(min(WIDTH_IN, 1 + 4.5 * columns), 0.4 + 2.8 * bands)
    grid = sheet.figure.add_gridspec(2 * bands, columns, height_ratios=[2, 1] * bands)
    for number, part in enumerate(parts.values()):
        band, column = divmod(number, columns)
        rows, times = int(part["rows"][0]), part.to_numpy()
        colour = AREA_COLOURS.get(str(part["area"].to_numpy()[0]), "black")
        dots = sheet.figure.add_subplot(grid[2 * band, column], title=title_of(part), ylim=(-1, rows), yticks=[])
        dots.plot(times, part["row"], "|", color=colour, markersize=min(8, 90 / rows), markeredgewidth=0.7)
        dots.tick_params(labelbottom=False)
        counts, edges = np.histogram(times[np.isfinite(times)], PSTH_BINS, (0, duration))
        psth = sheet.figure.add_subplot(grid[2 * band + 1, column], sharex=dots, xlim=(0, duration))
        psth.stairs(1000 * counts / (rows * edges[1]), edges, fill=True, color=colour, alpha=0.7)
        psth.locator_params(nbins=4, steps=[1, 2, 5, 10])
        psth.set_ylabel("" if column else "spikes/s")
    sheet.figure.supxlabel("time (ms)")
