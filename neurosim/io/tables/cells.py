"""The text of one table cell."""

import math
import re
from typing import Any

MISSING_MARKERS = frozenset({"", "nan", "na", "n/a", "#n/a", "<na>", "nat", "null", "none"})
UNCALCULATED_FORMULA = "=formula without a value"
_NUMERAL = re.compile(r"[+\N{MINUS SIGN}-]?[\d.,\s']*\d[\d.,]*(e[+-]?\d+)?|[+-]?inf(inity)?", re.IGNORECASE)


def normalize_column_name(name: str) -> str:
    """Remove case and punctuation from `name`: `Rate (Hz)` becomes `rate_hz`."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING_MARKERS


def is_text(cell: str) -> bool:
    """Return whether `cell` is neither a number nor a marker of a missing number."""
    return not (is_missing(cell) or cell == UNCALCULATED_FORMULA or _NUMERAL.fullmatch(cell))


def format_cell(value: Any) -> str:
    """Return the text of a Python value. A float loses no precision, and None and NaN are empty."""
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(float(value)).removesuffix(".0")
    return "" if value is None else str(value).strip()
