"""Writes CSV files that spreadsheet programs open safely."""

import csv
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(_format_value, row) for row in itertools.chain([header], rows))


def _format_value(value: Any) -> str:
    """A spreadsheet would evaluate text that starts like a formula, so such text gets a leading apostrophe."""
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return "" if value != value else f"{value:.10g}"
