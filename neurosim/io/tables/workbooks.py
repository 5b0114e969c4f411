"""The sheets of an Excel workbook."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from neurosim.errors import NeurosimError, suggest
from neurosim.io.tables.cells import UNCALCULATED_FORMULA, format_cell, normalize_column_name


def list_sheets(path: Path) -> list[str]:
    """Return the names of the sheets that are not empty."""
    with _open_workbook(path, formulas=True) as workbook:
        return _list_filled_sheets(workbook)


def read_sheet_rows(path: Path, sheet: str | None, purpose: str) -> list[tuple[int, list[str]]]:
    """Return the numbered rows of `sheet`; by default, of the sheet named `purpose` or the only one with a table."""
    with _open_workbook(path, formulas=True) as workbook:
        title = _select_sheet(path, workbook, sheet, purpose)
        rows = []
        formula_positions = []
        for row_index, row in enumerate(workbook[title].iter_rows()):
            rows.append([format_cell(cell.value) for cell in row])
            formula_positions += [(row_index, column) for column, cell in enumerate(row) if cell.data_type == "f"]
    if formula_positions:
        values = _read_formula_values(path, title, formula_positions)
        for (row_index, column), value in zip(formula_positions, values, strict=True):
            rows[row_index][column] = value
    return list(enumerate(rows, 1))


def _read_formula_values(path: Path, title: str, positions: list[tuple[int, int]]) -> list[str]:
    """Libraries that write formulas do not calculate them: openpyxl stores no value, and XlsxWriter stores 0."""
    with _open_workbook(path, formulas=False) as workbook:
        rows = list(workbook[title].iter_rows())
        cells = [rows[row][column] for row, column in positions]
        if workbook.calculation and workbook.calculation.fullCalcOnLoad and all(cell.value == 0 for cell in cells):
            return [UNCALCULATED_FORMULA] * len(cells)
    # The value of a formula that gives empty text is None too, but has a string type.
    return [
        UNCALCULATED_FORMULA if cell.value is None and cell.data_type == "n" else format_cell(cell.value)
        for cell in cells
    ]


def _select_sheet(path: Path, workbook: Any, sheet: str | None, purpose: str) -> str:
    titles = _list_filled_sheets(workbook)
    if not titles:
        raise NeurosimError(f"{path}: is empty. Export it again.")
    matches = [title for title in titles if normalize_column_name(title) == normalize_column_name(sheet or purpose)]
    if matches and not sheet:  # a second sheet of the same kind must not be dropped
        matches = [title for title in titles if normalize_column_name(title).startswith(purpose)]
    if sheet and not matches:
        raise NeurosimError(f"{path}: has no sheet {sheet}. {suggest(sheet, titles)}")
    candidates = matches or [title for title in titles if not _holds_only_notes(workbook[title])] or titles
    if len(candidates) > 1:
        raise NeurosimError(f"{path}: has the sheets {', '.join(titles)}. Name one, as {path.name}:{candidates[0]}.")
    return candidates[0]


def _holds_only_notes(sheet: Any) -> bool:
    """Return whether no two rows have several cells, so that `sheet` is not a table."""
    wide_rows = (row for row in sheet.values if sum(cell is not None for cell in row) > 1)
    return len(list(islice(wide_rows, 2))) < 2 and all(isinstance(c, str | None) for row in sheet.values for c in row)


def _list_filled_sheets(workbook: Any) -> list[str]:
    return [
        sheet.title for sheet in workbook.worksheets if any(cell is not None for row in sheet.values for cell in row)
    ]


@contextmanager
def _open_workbook(path: Path, formulas: bool) -> Iterator[Any]:
    from openpyxl import load_workbook

    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:  # openpyxl warns about styles
            workbook = load_workbook(file, read_only=True, data_only=not formulas)
            for sheet in workbook.worksheets:
                sheet.reset_dimensions()  # some programs store wrong dimensions
            yield workbook
    except NeurosimError, MemoryError:
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl raise many exception types
        raise NeurosimError(f"{path}: is damaged or not a workbook ({error}). Save it again as .xlsx.") from None
