"""A table whose cells are text, with the line of the file that each row came from."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from neurosim.errors import NeurosimError, suggest
from neurosim.io.tables.cells import UNCALCULATED_FORMULA, format_cell, is_missing, is_text, normalize_column_name
from neurosim.model.arrays import BoolArray, FloatArray, IntArray

_THOUSANDS = re.compile(r"[-+\N{MINUS SIGN}]?[1-9]\d{0,2},\d{3}")
_SAMPLE_SIZE = 1000  # cells that determine the type of a column


@dataclass(frozen=True)
class TextTable:
    """`cells` has shape (row, column). `names` are empty if the file has no header.

    `comments` holds the first cell of each row that is commented out, with its comment marker.
    """

    source_name: str
    names: list[str]
    cells: NDArray[np.object_]
    line_numbers: IntArray
    comments: tuple[str, ...] = ()

    @staticmethod
    def from_columns(source_name: str, columns: Iterable[tuple[str, NDArray[Any]]]) -> TextTable:
        """Build a table from (name, vector) pairs of equal length."""
        pairs = list(columns)
        row_count = pairs[0][1].size if pairs else 0
        cells = np.empty((row_count, len(pairs)), object)
        for index, (_, values) in enumerate(pairs):
            cells[:, index] = [format_cell(value) for value in values.ravel().tolist()]
        return TextTable(source_name, [name for name, _ in pairs], cells, np.arange(1, row_count + 1))

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def columns(self) -> range:
        return range(len(self.names))

    @cached_property
    def keys(self) -> list[str]:
        """The normalized column names."""
        return [normalize_column_name(name) for name in self.names]

    def find_columns(self, keys: Iterable[str]) -> list[int]:
        """Return the columns that have these normalized names, in the order of `keys`."""
        return [column for key in keys for column in self.columns if self.keys[column] == key]

    def get_column(self, name: str) -> int:
        matches = [column for column in self.columns if self.names[column] == name]
        matches = matches or self.find_columns([normalize_column_name(name)])
        if not matches:
            raise NeurosimError(f"{self.source_name}: has no column {name}. {suggest(name, self.names[:50])}")
        return matches[0]

    def get_display_name(self, column: int) -> str:
        """Return the name of `column`, or its number counted from 1 if it has no name."""
        return self.names[column] or str(column + 1)

    def sample_cells(self, column: int) -> list[str]:
        """Return the first cells of `column` that are not missing."""
        return list(islice((cell for cell in self.cells[:, column] if not is_missing(cell)), _SAMPLE_SIZE))

    def is_text_column(self, column: int) -> bool:
        """Return whether most cells are text. A few words among numbers are invalid numbers, not labels."""
        sample = self.sample_cells(column)
        return 2 * sum(map(is_text, sample)) > len(sample)

    def read_labels(self, column: int) -> NDArray[np.object_]:
        """Return the cells of `column`, none of which may be empty."""
        cells = self.cells[:, column]
        for is_invalid in cells == "", cells == UNCALCULATED_FORMULA:
            if is_invalid.any():
                self.raise_invalid_cell(int(is_invalid.argmax()), column)
        return cells

    def read_numbers(self, columns: Sequence[int]) -> FloatArray:
        """Return shape (row, column), with NaN for missing cells. A comma is a decimal sign only if unambiguous."""
        cells = self.cells[:, columns].ravel().tolist()
        if _has_decimal_commas(cells):
            cells = [cell.replace(",", ".") for cell in cells]
        values = np.fromiter(map(_parse_number, cells), float, len(cells)).reshape(len(self), len(columns))
        invalid_cells = np.argwhere(np.isinf(values))
        if len(invalid_cells):
            row, column_index = invalid_cells[0]
            self.raise_invalid_cell(row, columns[column_index])
        return values

    def describe_cell(self, row: int, column: int) -> str:
        """Return the start of an error message about one cell."""
        return f"{self.source_name}: row {self.line_numbers[row]}, column {self.get_display_name(column)},"

    def raise_invalid_cell(self, row: int, column: int) -> NoReturn:
        cell = self.cells[row, column]
        if not cell:
            cause = "is empty. Fill it in, unmerged, or remove the row."
        elif cell == UNCALCULATED_FORMULA:
            cause = "holds a formula without a stored value. Open the workbook in a spreadsheet program, and save it."
        elif re.search(r"\d[,\s']\d", cell):
            cause = f"holds {cell[:40]!r}, not a number. Use one decimal sign throughout, and no thousands separators."
        else:
            cause = f"holds {cell[:40]!r}, not a number. Correct it, or leave it empty if the value is missing."
        raise NeurosimError(f"{self.describe_cell(row, column)} {cause}")

    def select_rows(self, rows: IntArray | BoolArray) -> TextTable:
        return replace(self, cells=self.cells[rows], line_numbers=self.line_numbers[rows])

    def to_columns(self, columns: Iterable[int]) -> Mapping[str, NDArray[np.object_]]:
        """Return the named ones of `columns`, by normalized name."""
        return {self.keys[column]: self.cells[:, column] for column in columns if self.keys[column]}


def _has_decimal_commas(cells: list[str]) -> bool:
    comma_cells = [cell for cell in cells if "," in cell]
    if not comma_cells or any("." in cell for cell in cells):
        return False
    could_be_thousands = all(map(_THOUSANDS.fullmatch, comma_cells))
    return not could_be_thousands or all("," in cell or is_missing(cell) for cell in cells)


def _parse_number(cell: str) -> float:
    """Return NaN for a missing cell, and infinity for an invalid one."""
    try:
        return math.inf if "_" in cell else float(cell)
    except ValueError:
        if "\N{MINUS SIGN}" in cell:
            return _parse_number(cell.replace("\N{MINUS SIGN}", "-"))
        return math.nan if is_missing(cell) else math.inf
