"""Panels of numbers. They know the shape of an analysis array, and no protocol."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from neurosim.analysis.statistics import select_complete_curves
from neurosim.model.arrays import FloatArray
from neurosim.model.result import Histogram, bound_sign
from neurosim.report.style import MONKEY, PUBLISHED, WIDTH_IN, Sheet, colour_of, label, layers_of, log_axis, title_of

EXAMPLE_UNITS = 4
MAX_POINTS = 3000
BINS = 24


def curves(sheet: Sheet) -> None:
    panel, along = sheet.panel, sheet.data.dims[1]
    x, period = sheet.data[along].to_numpy(), sheet.data.attrs.get("period")
    x_label = label(along) + ", from the peak" * bool(panel.align and period)
    mean_label = "mean" if sheet.data.isnull().any() else "mean of all"
    for _, axes, units, colour in sheet.plots(x_label, panel.label or ("share of peak" if panel.align else "response")):
        shown, rates = x, units.to_numpy()
        rates = rates[np.isfinite(rates).any(1)]
        if not len(rates):
            continue
        ranked = np.argsort(np.nanmax(rates, axis=1))
        if panel.align:
            rates = rates / np.maximum(np.nanmax(np.abs(rates), axis=1, keepdims=True), 1e-30)
        if panel.align and period:
            steps = np.arange(-(len(x) // 2), len(x) // 2 + 1)
            rates = np.take_along_axis(rates, (np.nanargmax(rates, axis=1)[:, None] + steps) % len(x), 1)
            shown = steps * (x[1] - x[0])
        for unit in np.unique(ranked[np.linspace(len(ranked) // 2, len(ranked) - 1, EXAMPLE_UNITS).astype(int)]):
            sheet.legend["single units"] = axes.plot(shown, rates[unit], color=colour, linewidth=1, alpha=0.8)[0]
        rows, columns = select_complete_curves(rates)
        mean = rates[np.ix_(rows, columns)].mean(0)
        sheet.legend[mean_label] = axes.plot(shown[columns], mean, color="black", linewidth=1.8)[0]
        if not rows.all():
            axes.set_title(f"{title_of(units)}\nmean of {rows.sum()} of {len(rows)} units")
        if axes.get_ylim()[0] < -0.1 * axes.get_ylim()[1]:
            axes.axhline(0, color="grey", linewidth=0.7, zorder=0)
        axes.set_ylim(bottom=min(0, axes.get_ylim()[0]))
        if x.dtype.kind != "f":
            axes.set_xticks(range(0, len(x), -(-len(x) // 12)))
            axes.tick_params("x", rotation=90)
        elif panel.log and np.nanmin(shown) > 0:
            log_axis(axes, "x", np.log2(np.nanmax(x) / np.nanmin(x)))


def histograms(sheet: Sheet) -> None:
    panel, values = sheet.panel, sheet.data.to_numpy()
    marks = [
        one.edges if isinstance(one, Histogram) else [one]
        for one in (*panel.monkey.values(), *panel.published.values())
    ]
    every = np.concatenate([values[np.isfinite(values)], *marks])
    every = every if len(every) else np.ones(1)
    if log := panel.log and every.min() > 0:
        bins = np.exp(np.histogram_bin_edges(np.log(every), BINS))
    else:
        bins = np.histogram_bin_edges([min(0, every.min()), max(0, every.max())], BINS)
    for layer, axes, units, colour in sheet.plots(sheet.label, "share of units"):
        units = units[np.isfinite(units.to_numpy())]
        monkey, edges = panel.monkey.get(layer, panel.monkey.get("all")), bins
        if isinstance(monkey, Histogram):
            edges = np.array(monkey.edges)
            sheet.legend["monkey"] = axes.stairs(
                np.divide(monkey.counts, sum(monkey.counts)), edges, zorder=3, **MONKEY
            )
        elif monkey is not None:
            sheet.legend["monkey"] = axes.axvline(monkey, **MONKEY)
        if layer in panel.published:
            sheet.legend["published model"] = axes.axvline(panel.published[layer], zorder=4, **PUBLISHED)
        if len(units):
            # Units beyond a published histogram's range count in its end bins.
            shares = np.histogram(np.clip(units.to_numpy(), edges[0], edges[-1]), edges)[0] / len(units)
            axes.stairs(shares, edges, fill=True, color=colour, alpha=0.7)
            if statistic := units.attrs.get("statistic"):
                middle = float(getattr(np, statistic)(units.to_numpy()))
                bound = bound_sign(float(units["at_edge"].mean()), "≥ ") if "at_edge" in units.coords else ""
                sheet.legend[statistic] = axes.axvline(middle, color="black", linewidth=1.2)
                axes.set_title(f"{title_of(units)}\n{statistic} {bound}{middle:.3g}")
        if log:
            log_axis(axes, "x", np.log2(bins[-1] / bins[0]))


def intervals(sheet: Sheet, keys: list[str]) -> tuple[FloatArray, FloatArray]:
    """The summary's values, and how far their intervals reach below and above them."""
    middle, low, high = (
        np.array([sheet.summary.get(key + end, np.nan) for key in keys], float) for end in ("", "_low", "_high")
    )
    return middle, np.maximum([middle - low, high - middle], 0)


def _marks(sheet: Sheet, axes: Axes, keys: list[str]) -> None:
    for name, marks, style in (
        ("monkey", sheet.panel.monkey, {"marker": "D", "color": MONKEY["color"], "markeredgecolor": "white"}),
        ("published model", sheet.panel.published, {"marker": "s", "color": "white", "markeredgecolor": "black"}),
    ):
        for place, key in enumerate(keys):
            if isinstance(value := marks.get(key), float):
                side = 0.25 if name == "monkey" else -0.25
                sheet.legend[name] = axes.plot(place + side, value, linestyle="", markersize=7, zorder=5, **style)[0]


def layers(sheet: Sheet) -> None:
    """One measure, up the hierarchy."""
    parts = layers_of(sheet.data)
    sheet.figure.set_size_inches(min(WIDTH_IN, max(4.6, 1.6 + 0.9 * len(parts))), 3)
    axes = sheet.figure.add_subplot(ylabel=sheet.label, xlim=(-0.6, len(parts) - 0.4))
    axes.set_xticks(range(len(parts)), [title_of(part).replace(": ", "\n") for part in parts.values()])
    keys = [f"{layer}_{sheet.panel.data}" for layer in parts]
    middle, reach = intervals(sheet, keys)
    for place, (part, key) in enumerate(zip(parts.values(), keys, strict=True)):
        if part.ndim == 1:
            jitter = np.random.default_rng(0).uniform(-0.18, 0.18, len(part))
            axes.plot(
                place + jitter,
                part,
                ".",
                color=colour_of(part),
                alpha=0.45,
                markersize=5 if len(part) > 30 else 9,
                markeredgewidth=0,
            )
        bound = bool(bound_sign(sheet.summary.get(f"{key}_share_at_edge", 0)))
        name = "lower bound" if bound else f"{part.attrs['statistic']}, 95% interval"
        sheet.legend[name] = axes.errorbar(
            place, middle[place], reach[:, [place]], fmt="k^" if bound else "ko", zorder=4
        )[0]
    _marks(sheet, axes, list(parts))
    if sheet.panel.log and (least := float(sheet.data.min())) > 0:
        log_axis(axes, "y", np.log2(float(sheet.data.max()) / least))
    elif axes.get_ylim()[0] < 0:
        axes.axhline(0, color="grey", linewidth=0.7, zorder=0)


def bars(sheet: Sheet) -> None:
    conditions, shared = sheet.data["condition"].to_numpy().tolist(), None
    names = [one.replace("_deg", "°").replace("_", " ") for one in conditions]
    for layer, axes, _, colour in sheet.plots("", sheet.label, 2.6):
        middle, reach = intervals(sheet, [f"{layer}_{sheet.panel.data}_{one}" for one in conditions])
        axes.bar(range(len(conditions)), middle, yerr=reach, color=colour, alpha=0.7)
        axes.set_xticks(range(len(conditions)), names, rotation=35, ha="right", rotation_mode="anchor")
        if against := sheet.panel.against:
            control, _ = intervals(sheet, [f"{layer}_{against}_{one}" for one in conditions])
            sheet.legend[label(against)] = axes.plot(control, "k_", markersize=14)[0]
        _marks(sheet, axes, conditions if layer in (sheet.panel.marked or [layer]) else [])
        if shared:
            axes.sharey(shared)
        shared = shared or axes
    if shared:
        shared.autoscale(axis="y")


def scatter(sheet: Sheet) -> None:
    """Lines through the origin have the published slopes. Where both axes are responses, equality is drawn, too."""
    panel = sheet.panel
    across = layers_of(sheet.arrays[panel.against or ""])
    for layer, axes, units, colour in sheet.plots(panel.against_label or label(panel.against), sheet.label, 2.6):
        x, y = across[layer].to_numpy().ravel(), units.to_numpy().ravel()
        if joint := panel.joint:
            shades, ends = (
                np.ma.masked_equal(np.transpose(joint.counts), 0),
                (joint.edges[0] / 1.3, joint.edges[-1] * 1.3),
            )
            axes.pcolormesh(joint.edges, joint.edges, shades, cmap="Reds", vmin=0, vmax=2 * shades.max(), zorder=0)
            sheet.legend["monkey: darker is more cells"] = Patch(color=colormaps["Reds"](0.4))
            x, y, colour = x.clip(*ends), y.clip(*ends), "black"  # so that none is out of sight
            axes.set(xlim=(ends[0] / 1.1, ends[1] * 1.1), ylim=(ends[0] / 1.1, ends[1] * 1.1))
        some = np.random.default_rng(0).permutation(len(x))[:MAX_POINTS]
        axes.plot(
            x[some],
            y[some],
            ".",
            color=colour,
            alpha=0.35 if len(x) > 500 else 0.7,
            markersize=4 if len(x) > 500 else 6,
            markeredgewidth=0,
            rasterized=len(x) > 500,
        )
        for which in "xy" if panel.log else ():
            log_axis(axes, which, 5)
        lines = [
            ("monkey", panel.monkey.get(layer), MONKEY),
            ("published model", panel.published.get(layer), PUBLISHED),
        ]
        lines += [("equality", 1.0, {"color": "grey", "linewidth": 0.7})] * (units.ndim > 1)
        for name, slope, style in lines:
            if isinstance(slope, float):
                sheet.legend[name] = axes.axline((0, 0), slope=slope, **style)
