"""A flat summary, arranged for reading: findings about a layer go in a table with a column for each layer."""

from collections.abc import Iterable, Mapping

from neurosim.model.arrays import Scalar
from neurosim.model.result import REPEATS, bound_sign
from neurosim.model.summary import QUALIFIER_SUFFIXES


def arrange(
    summary: Mapping[str, Scalar], layers: Iterable[str], parts: Iterable[str] = ()
) -> tuple[dict[str, str], dict[str, dict[str, str]]]:
    """Return the general findings, and then each finding's text by layer, with its interval folded in.

    Those of `parts` are left to their own summaries, unless they are of one of `layers`.
    In a summary over seeds or splits, `layers` are conditions, and end their keys.
    """
    general: dict[str, str] = {}
    table: dict[str, dict[str, str]] = {}
    longest_first, prefixes = sorted(layers, key=len, reverse=True), tuple(f"{part}_" for part in parts)
    for key, value in summary.items():
        if any(key.endswith(end) and key.removesuffix(end) in summary for end in QUALIFIER_SUFFIXES):
            continue
        text = bound_sign(summary.get(f"{key}_share_at_edge", 0)) + _text(value)
        if f"{key}_low" in summary:
            text += f" [{_text(summary[f'{key}_low'])}, {_text(summary[f'{key}_high'])}]"
        if any(one in summary for one in REPEATS):
            if condition := next((one for one in longest_first if key.endswith(f"_{one}")), None):
                table.setdefault(key.removesuffix(f"_{condition}"), {})[condition] = text
            elif not any(f"{key}_{one}" in summary for one in longest_first):  # or it is the first condition's, again
                general[key] = text
            continue
        layer = next((layer for layer in longest_first if key.startswith(f"{layer}_")), None)
        if layer and "_minus_" in key and key.endswith("_median_r"):
            general[f"{key.removesuffix('_median_r')}: median of paired differences in r"] = text
        elif layer and not key.endswith("_layer"):
            table.setdefault(key.removeprefix(f"{layer}_"), {})[layer] = text
        elif layer or not key.startswith(prefixes):
            general[key] = text
    return general, table


def _text(value: Scalar) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else value
