"""Panels of pictures: maps, rows of images, and charts of stimuli."""

from collections import Counter

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from neurosim.report.style import WIDTH_IN, Sheet, label, layers_of, title_of

EXAMPLE_MAPS = 6


def maps(sheet: Sheet) -> None:
    """A row of units for each layer, evenly spaced through the sample. Each map is scaled to its own largest value."""
    parts, (down, across) = layers_of(sheet.data), sheet.data.dims[1:]
    columns = min(EXAMPLE_MAPS, max(map(len, parts.values())))
    sheet.figure.set_size_inches(1.8 + 1.4 * columns, 0.6 + 1.45 * len(parts))
    grid = sheet.figure.subplots(len(parts), columns, squeeze=False, sharex=True, sharey=True)
    places = [_places(sheet.data[axis].to_numpy()) for axis in (across, down)]
    for row, units in zip(grid, parts.values(), strict=True):
        chosen = np.unique((2 * np.arange(columns) + 1) * len(units) // (2 * columns))
        for axes, unit in zip(row, units[chosen], strict=False):
            values = np.ma.masked_invalid(unit.to_numpy())
            axes.set_facecolor("0.75")
            axes.pcolormesh(
                *places, values / (np.abs(values).max() or 1), cmap="RdBu_r", vmin=-1, vmax=1, rasterized=True
            )
            field = f", {float(unit['rf_deg']):.2g}°" if str(across).endswith(("_rf", "_share")) else ""
            axes.set_title(f"unit {unit['number'].item()}{field}", fontsize="x-small", pad=2)
            axes.set_box_aspect(1)
            axes.spines[:].set_visible(True)
            axes.locator_params(nbins=3)
        for axes in row[len(chosen) :]:
            axes.set_visible(False)
        row[0].set_ylabel(title_of(units))
    sheet.figure.supxlabel(label(across))
    sheet.figure.supylabel(label(down))
    colours = ScalarMappable(Normalize(-1, 1), "RdBu_r")
    sheet.figure.colorbar(
        colours,
        ax=grid,
        label=sheet.panel.label or "share of peak",
        shrink=min(1, 1.5 / len(parts)),
        aspect=14,
        pad=0.015,
        ticks=[-1, 0, 1],
    )


def _places(axis: np.typing.NDArray[np.generic]) -> np.typing.NDArray[np.generic]:
    return axis if axis.dtype.kind == "f" and np.isfinite(axis).all() else np.arange(len(axis))


def images(sheet: Sheet) -> None:
    """Grey images from 0 to 1, (image, y, x), in the rows that the coordinate `row` names, each over its `note`.

    Short rows stand side by side.
    """
    data = sheet.data
    counts = Counter(data["row"].to_numpy().tolist())
    noted = "note" in data.coords and any(data["note"].to_numpy())
    longest, gap = max(counts.values()), 2 + 0.22 * data.shape[1] * noted
    margin = 0.2 + 0.075 * max(map(len, counts))
    blocks = max(1, min(len(counts), int(WIDTH_IN // (margin + 0.7 * longest)))) if noted else 1
    rows, inches = (
        -(-len(counts) // blocks),
        min(1.2 if noted or longest <= 5 else 0.8, (WIDTH_IN / blocks - margin) / longest),
    )
    height, width = data.shape[1] + round(gap), data.shape[2] + 2
    across = margin + inches * longest
    sheet.figure.set_layout_engine("none")
    sheet.figure.set_size_inches(blocks * across, inches * rows * height / width)
    for block in range(blocks):
        names, mosaic = list(counts)[block * rows : (block + 1) * rows], np.ones((rows * height, longest * width))
        place = ((block + margin / across) / blocks, 0, (1 - margin / across) / blocks, 1)
        axes = sheet.figure.add_axes(place, frameon=False, xticks=[])
        for row, name in enumerate(names):
            for column, image in enumerate(data[data["row"].to_numpy() == name]):
                top, bottom, left = row * height, row * height + data.shape[1], column * width
                mosaic[top:bottom, left : left + data.shape[2]] = image
                if noted:
                    axes.text(left + width / 2, bottom + 3, image["note"].item(), ha="center", va="top", size="x-small")
        axes.imshow(mosaic, cmap="gray", vmin=0, vmax=1)
        axes.set_yticks(np.arange(len(names)) * height + data.shape[1] / 2, names)
        axes.tick_params(length=0)


def chart(sheet: Sheet) -> None:
    """Each stimulus in a frame whose colour is one unit's response to it."""
    icons, units = sheet.arrays[f"{sheet.panel.data}_icons"].to_numpy(), sheet.data
    columns, frame = min(len(icons), 4 * round(np.sqrt(2.2 * len(icons)) / 4) or 4), icons.shape[1] // 7
    rows, side = -(-len(icons) // columns), icons.shape[1] + 2 * frame
    inches = min(0.6, (WIDTH_IN - 1) / columns)
    sheet.figure.set_size_inches(1 + inches * columns, len(units) * (0.45 + inches * rows))
    for number, unit in enumerate(units, 1):
        scale = Normalize(float(unit.min()), float(unit.max()))
        cells = np.ones((rows * columns, side, side, 3))
        cells[: len(icons)] = colormaps["YlOrRd"](scale(unit.to_numpy()))[:, None, None, :3]
        cells[: len(icons), frame:-frame, frame:-frame] = icons[..., None]
        axes = sheet.figure.add_subplot(len(units), 1, number, frameon=False, xticks=[], yticks=[])
        axes.imshow(cells.reshape(rows, columns, side, side, 3).swapaxes(1, 2).reshape(rows * side, -1, 3))
        axes.set_title(f"{title_of(unit)}, unit {unit['number'].item()}")
        sheet.figure.colorbar(ScalarMappable(scale, "YlOrRd"), ax=axes, label="response", shrink=0.6, pad=0.01)
