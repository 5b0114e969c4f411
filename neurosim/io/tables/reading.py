"""Reads a table file, and locates its header below any titles and comments."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.errors import NeurosimError
from neurosim.io.resources import require_memory
from neurosim.io.tables.cells import is_text
from neurosim.io.tables.text_table import TextTable
from neurosim.io.tables.workbooks import read_sheet_rows
from neurosim.model.arrays import BoolArray
from neurosim.runtime.inputs import register_input

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
MAX_TABLE_BYTES = 10**9
HEADER_SEARCH_ROWS = 100
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_COMMENT_MARKER = re.compile(r"(?!#N/A)(#+|%+|//)\s*")

type Rows = Sequence[tuple[int, Sequence[str]]]  # the line number and the cells of each row
type NamePredicate = Callable[[str], bool]


def read_table(path: Path, is_known_name: NamePredicate, sheet: str | None = None, purpose: str = "") -> TextTable:
    """Read delimited text or one sheet of a workbook.

    `is_known_name` recognizes column names, and so the header. Of several sheets, the one named `sheet` is read, or
    else the one named `purpose`.
    """
    size = path.stat().st_size
    if size > MAX_TABLE_BYTES:
        raise NeurosimError(f"{path}: is a table of more than 1 GB. Save it as .npy or HDF5.")
    require_memory(20 * size, f"Reading {path}", "Save it as .npy or HDF5.")
    register_input(path)
    is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    rows = read_sheet_rows(path, sheet, purpose) if is_workbook else _read_delimited_rows(path)
    return build_table(str(path), rows, is_known_name)


def build_table(source_name: str, rows: Rows, is_known_name: NamePredicate) -> TextTable:
    """Drop the titles, comments, empty rows and empty columns of `rows`, and separate the header from the data."""
    rows = [entry for entry in rows if any(entry[1])]
    if not rows:
        raise NeurosimError(f"{source_name}: is empty. Export it again.")
    width = max(len(row) for _, row in rows)
    cells = np.array([tuple(row) + ("",) * (width - len(row)) for _, row in rows], object)
    line_numbers = np.array([line_number for line_number, _ in rows])
    first_cells = cells[:, 0].copy()
    is_comment = _find_comments(cells)
    cells[is_comment, 0] = [_COMMENT_MARKER.sub("", cell, count=1) for cell in first_cells[is_comment]]

    start = _find_first_row(cells, is_comment, is_known_name)
    is_below = np.arange(len(cells)) > start
    comments = tuple(first_cells[is_below & is_comment])
    is_included = is_below & ~is_comment
    is_included[start] = True
    cells = cells[is_included]
    cells = cells[:, (cells != "").any(axis=0)]
    line_numbers = line_numbers[is_included]
    if not _is_header(cells[0].tolist(), is_known_name):
        return TextTable(source_name, [""] * cells.shape[1], cells, line_numbers, comments)
    table = TextTable(source_name, cells[0].tolist(), cells[1:], line_numbers[1:], comments)
    _validate_header(table)
    return table


def convert_data_frame(source_name: str, frame: Any) -> TextTable:
    """Convert a pandas DataFrame. Its index becomes the first columns, and levels of column labels are joined."""
    index = frame.index
    columns = [(str(index.names[level] or ""), index.get_level_values(level)) for level in range(index.nlevels)]
    for label, column in frame.items():
        name = "_".join(map(str, label)) if isinstance(label, tuple) else str(label)
        columns.append((name.strip(), column))
    if frame.empty:
        raise NeurosimError(f"{source_name}: is an empty DataFrame. Give one with rows and columns.")
    vectors = ((name, values.to_numpy(object, na_value=None)) for name, values in columns)
    return TextTable.from_columns(source_name, vectors)


def _find_comments(cells: NDArray[np.object_]) -> BoolArray:
    """If no row of numbers lacks the marker, it is part of the first column, as in the ids #1 and #2."""
    has_marker = np.array([bool(_COMMENT_MARKER.match(cell)) for cell in cells[:, 0]])
    has_data = any(cell and not is_text(cell) for row in np.flatnonzero(~has_marker) for cell in cells[row])
    return has_marker & (has_data or (~has_marker).sum() > HEADER_SEARCH_ROWS // 10)


def _find_first_row(cells: NDArray[np.object_], is_comment: BoolArray, is_known_name: NamePredicate) -> int:
    """Return the row of the header, or of the first data if there is none.

    A title fills at most half of the table's width. A comment is the header only if it names every column.
    """
    rows = np.union1d(np.flatnonzero(~is_comment)[:HEADER_SEARCH_ROWS], np.flatnonzero(is_comment)[:1000]).tolist()
    width = int((cells[~is_comment] != "").any(axis=0).sum())
    cell_counts = {row: int((cells[row] != "").sum()) for row in rows}
    wide_rows = [row for row in rows if not is_comment[row] and 2 * cell_counts[row] > width]
    named_rows = [row for row in wide_rows if any(is_text(cell) and is_known_name(cell) for cell in cells[row])]
    if named_rows:
        return max(named_rows, key=cell_counts.__getitem__)
    candidates = (row for row in rows if row in wide_rows or not (is_comment[row] or any(map(is_text, cells[row]))))
    first_row = next(candidates, int(is_comment.argmin()))
    if _is_header(cells[first_row, :width].tolist(), is_known_name):
        return first_row
    for row in reversed(range(first_row)):
        is_complete = row in cell_counts and cell_counts[row] + (cells[row, 0] == "") == width
        if is_comment[row] and is_complete and _is_header(cells[row, :width].tolist(), is_known_name):
            return row
    return first_row


def _is_header(row: list[str], is_known_name: NamePredicate) -> bool:
    is_range = len(row) > 2 and row == [str(index) for index in range(len(row))]  # as pandas labels an array
    return is_range or not row[0] or is_known_name(row[0]) or any(map(is_text, row[1:] or row))


def _validate_header(table: TextTable) -> None:
    if not len(table):
        raise NeurosimError(f"{table.source_name}: has a header and no rows. Export it again.")
    unnamed_columns = [column for column in table.columns[1:] if not table.names[column]]
    if unnamed_columns:
        first_filled_row = int((table.cells[:, unnamed_columns[0]] != "").argmax())
        raise NeurosimError(
            f"{table.describe_cell(first_filled_row, unnamed_columns[0])} has no name above it. Name the column; "
            "or, if decimal commas have split numbers, save the file with semicolons."
        )


def _read_delimited_rows(path: Path) -> Rows:
    from charset_normalizer import from_path

    # Its language statistics misread tables, even valid UTF-8. With these limits, the first valid encoding is used.
    decoded = from_path(path, steps=1, chunk_size=1, threshold=100, cp_isolation=_ENCODINGS).best()
    text = str(decoded)
    if "\0" in text:
        raise NeurosimError(f"{path}: is not a text file. Save it as CSV, or as .xlsx.")
    separator = _detect_separator(text)
    if separator.isspace():
        text = re.sub(r"(?m)^(#+|%+|//) +", r"\1", text)  # keeps a comment marker in the first cell
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=False)
    clean_cell = _unquote if "'" in text else str.strip
    try:
        # The garbage collector stops tracking tuples of text, but would scan millions of lists repeatedly.
        return [(reader.line_num, tuple(map(clean_cell, row))) for row in reader]
    except csv.Error as error:
        raise NeurosimError(f"{path}: row {reader.line_num} cannot be read ({error}). Check its quotes.") from None


def _detect_separator(text: str) -> str:
    stripped_lines = (line.strip(" \n") for line in io.StringIO(text, newline=None) if line.strip())
    lines = [re.sub(r'"[^"]*"', "x", line) for line in islice(stripped_lines, 20 * HEADER_SEARCH_ROWS)]
    data_lines = [line for line in lines if not _COMMENT_MARKER.match(line)]
    lines = data_lines if len(data_lines) > 1 else lines
    # The comma has a low priority because it may be a decimal sign.
    return next((separator for separator in "\t;|, " if 2 * sum(separator in x for x in lines) >= len(lines)), ",")


def _unquote(cell: str) -> str:
    """Remove the single quotes in which MATLAB displays text, and the spaces around them."""
    cell = cell.strip()
    return cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == "'" else cell
