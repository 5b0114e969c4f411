"""Panels of learnt codes: mosaics of fields, and families of curves."""

import numpy as np

from neurosim.report.learning import COLOURS, DASHES
from neurosim.report.style import MONKEY, WIDTH_IN, Sheet, grid_of, label, log_axis


def fields(sheet: Sheet) -> None:
    """(condition, y, x, colour), each in its own `rows` and `columns`."""
    data = sheet.data
    rows, columns = grid_of(len(data), 2 if len(data) == 4 else 3)
    width = WIDTH_IN if columns != 2 else 8.6
    tallest = float((data["rows"] / data["columns"]).max())
    sheet.figure.set_size_inches(width, rows * (0.35 + min(tallest, 1.1) * width / columns))
    for number, one in enumerate(data, 1):
        title = one["condition"].item().replace("_", " ") if len(data) > 1 else ""
        axes = sheet.figure.add_subplot(
            rows, columns, number, title=title, frameon=False, xticks=[], yticks=[], anchor="NW"
        )
        axes.imshow(one.to_numpy()[: one["rows"].item(), : one["columns"].item()], interpolation="nearest")


def sweeps(sheet: Sheet) -> None:
    """A plot for each of (condition, series, x[, end]), all on one scale. With `log`, x is logarithmic."""
    panel, (_, series, along, *ends) = sheet.panel, sheet.data.dims
    x, least, most, shared = sheet.data[along].to_numpy(), float(sheet.data.min()), float(sheet.data.max()), None
    for _, axes, rows, _ in sheet.plots(label(along), sheet.label, 2.5):
        for number, row in enumerate(rows):
            values = row.to_numpy().reshape(len(x), -1)
            known, colour, name = np.isfinite(values[:, 0]), COLOURS[number % len(COLOURS)], row[series].item()
            style = DASHES[number % len(DASHES)] + "o" * (len(x) < 10)
            (line,) = axes.plot(x[known], values[known, 0], style, color=colour, markersize=3.5)
            if len(rows) > 1:
                sheet.legend[f"{label(series)}: {name}" if name[0].isdigit() else name] = line
            if ends:
                axes.fill_between(x[known], *values[known, 1:].T, color=colour, alpha=0.2, linewidth=0)
        if panel.band:
            sheet.legend["monkey"] = axes.axhspan(*panel.band, color=MONKEY["color"], alpha=0.15, linewidth=0)
        if panel.log and x.min() > 0:
            log_axis(axes, "x", np.log2(x.max() / x.min()))
            if len(x) < 8:
                axes.set_xticks(x, [f"{one:g}" for one in x])
        if panel.log and least > 0 and most > 10 * least:
            log_axis(axes, "y", np.log2(most / least))
        if shared:
            axes.sharey(shared)
        shared = shared or axes
    if shared:
        shared.autoscale(axis="y")
