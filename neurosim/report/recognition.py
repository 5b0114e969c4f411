"""Panels of a read-out's answers: by task or subset, by class, and beside people's."""

import json

import numpy as np

from neurosim.analysis.statistics import mean_interval
from neurosim.report.learning import COLOURS
from neurosim.report.style import WIDTH_IN, Sheet

MAX_SIDE_BY_SIDE = 12  # more groups than this are ranked, with one dot for each condition
MAX_NAMED, MAX_WRITTEN = 120, 12  # classes of a confusion matrix that are named; and whose shares are written in
MARKERS = "sD^vP"


def groups(sheet: Sheet) -> None:
    """Each mean of (condition, split, group), and the values in the attribute `published`: by name, and then group."""
    data = sheet.data
    names, published = data[data.dims[2]].to_numpy().tolist(), json.loads(data.attrs["published"])
    middle, low, high = mean_interval(data.to_numpy().swapaxes(0, 1), data.attrs["overlap"])
    high = np.minimum(high, 1) if data.max() <= 1 and sheet.panel.data != "d_prime_by_subset" else high
    many, count = len(names) > MAX_SIDE_BY_SIDE, len(data) + len(published)
    order = np.argsort(-middle[0], kind="stable") if many else np.arange(len(names))
    sheet.figure.set_size_inches(min(WIDTH_IN, 5.5 + 1.1 * len(names)), 4.4 if many else 3.6)
    axes = sheet.figure.add_subplot(ylabel=sheet.label, xlim=(-0.6, len(names) - 0.4))
    places = np.arange(len(names)) + (np.arange(count)[:, None] - (count - 1) / 2) * (
        0 if many else min(0.7 / count, 0.12)
    )
    for number, name in enumerate(data["condition"].to_numpy().tolist()):
        style = {"color": COLOURS[number % len(COLOURS)], "markersize": 3 if many else 5, "linewidth": 1}
        reach = None if many else np.array([middle - low, high - middle])[:, number].clip(0)
        mark = "o" if number < len(COLOURS) else "X"
        axes.errorbar(places[number], middle[number][order], reach, fmt=mark, label=name.replace("_", " "), **style)  # type: ignore[arg-type]
    for number, (name, values) in enumerate(published.items()):
        marks = [values.get(names[one], np.nan) for one in order]
        axes.plot(
            places[len(data) + number], marks, "k" + MARKERS[number % len(MARKERS)], mfc="white", ms=5, label=name
        )
    ticks = [names[one].replace("_", " ")[:24] for one in order]
    axes.set_xticks(range(len(names)), ticks, rotation=90 * many, size=6 if many else "medium")
    for border in () if many else np.arange(len(names) - 1) + 0.5:
        axes.axvline(border, color="0.88", linewidth=0.7)
    axes.legend(loc="lower left" if many else "upper left", bbox_to_anchor=(not many, 1), ncols=5 if many else 1)


def confusions(sheet: Sheet) -> None:
    """Counts, (shown, chosen), as shares of each row."""
    counts, names = sheet.data.to_numpy(), [name[:24] for name in sheet.data["shown"].to_numpy().tolist()]
    shares, side = counts / counts.sum(1, keepdims=True), min(WIDTH_IN - 1, 2.6 + 0.35 * len(names))
    sheet.figure.set_size_inches(side + 1, side)
    axes = sheet.figure.add_subplot(xlabel="chosen", ylabel="shown")
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    ticks, size = range(len(names) * (len(names) <= MAX_NAMED)), min(9, 560 / len(names))
    axes.set_xticks(ticks, names[: len(ticks)], rotation=90 * (len(names) > 2), size=size)
    axes.set_yticks(ticks, names[: len(ticks)], size=size)
    axes.spines[:].set_visible(True)
    for (row, column), share in np.ndenumerate(shares) if len(names) <= MAX_WRITTEN else ():
        axes.text(
            column, row, f"{share:.2f}", ha="center", va="center", size=8, color="white" if share > 0.6 else "black"
        )
    sheet.figure.colorbar(image, ax=axes, label="share of those shown", shrink=min(0.8, 3 / side))


def answers(sheet: Sheet) -> None:
    """(picture, 2): how often observers and the model named the target, with a plot for each `subset`."""
    data, rng = sheet.data, np.random.default_rng(0)
    subsets, classes = (data[key].to_numpy() for key in ("subset", "class"))
    names = list(dict.fromkeys(subsets.tolist()))
    sheet.figure.set_size_inches(min(WIDTH_IN, 1.5 + 2.6 * len(names)), 3.3)
    for axes, name in zip(sheet.figure.subplots(1, len(names), squeeze=False, sharey=True)[0], names, strict=True):
        for own, colour in zip(dict.fromkeys(classes.tolist()), COLOURS, strict=False):
            points = data.to_numpy()[(subsets == name) & (classes == own)]
            points = points + rng.uniform(-0.025, 0.025, points.shape)
            sheet.legend[own] = axes.plot(*points.T, ".", color=colour, alpha=0.55, markeredgewidth=0)[0]
        r = sheet.summary.get(f"correlation_{name}", sheet.summary.get("correlation", np.nan))
        axes.set(
            title=f"{name}: r = {r:.2f}", xlim=(-0.05, 1.05), ylim=(-0.05, 1.05), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1]
        )
    sheet.figure.supxlabel(f'share of observers who said "{sheet.label}"')
    sheet.figure.supylabel("share of the model's runs")
