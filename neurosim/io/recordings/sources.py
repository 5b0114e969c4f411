"""Opens recordings of any kind, in a file or in memory, as a table or as variables."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.options import matches_pattern
from neurosim.io.recordings.roles import is_known_name
from neurosim.io.tables.cells import normalize_column_name
from neurosim.io.tables.reading import TABLE_SUFFIXES, WORKBOOK_SUFFIXES, convert_data_frame, read_table
from neurosim.io.tables.text_table import TextTable
from neurosim.io.tables.workbooks import list_sheets
from neurosim.io.variables import ARRAY_SUFFIXES, VariableFile, open_variables, split_part, wrap_array

type Source = Any
"""A path, which :NAME of a variable, sheet or column may follow; or an array, masked array, DataFrame or DataArray."""


def is_path(source: Source) -> bool:
    return isinstance(source, str | Path)


def get_source_name(source: Source, purpose: str) -> str:
    return str(source) if is_path(source) else f"the {purpose}"


def is_table_source(source: Source) -> bool:
    if is_path(source):
        return split_part(source)[0].suffix.lower() in TABLE_SUFFIXES
    return _is_instance(source, "pandas", "DataFrame") or _is_instance(source, "pandas", "Series")


@contextmanager
def open_source(
    source: Source, purpose: str, context: ReadContext, selector: str | None = None
) -> Iterator[tuple[TextTable | VariableFile, str | None]]:
    """Yield the contents of `source`, and the name of the variable or column that is selected in it, if any.

    `purpose` names a source in memory, and the sheet to prefer. `selector` is the value of --variable.
    """
    if not is_path(source):
        yield _wrap_object(source, purpose), selector
        return
    path, part = split_part(source)
    suffix = path.suffix.lower()
    if suffix not in (*TABLE_SUFFIXES, *ARRAY_SUFFIXES) or not path.is_file():
        suffixes = ", ".join((*TABLE_SUFFIXES, *ARRAY_SUFFIXES))
        raise NeurosimError(f"{path}: is not a supported kind of file. Save it as one of {suffixes}.")
    if part and selector and suffix not in (*WORKBOOK_SUFFIXES, ".nwb"):
        selector = selector if part == selector else f"{part}/{selector}"
        part = None
    if suffix in ARRAY_SUFFIXES:
        with open_variables(path) as file:
            yield file, "/".join(filter(None, [part, selector])) or None
        return
    sheet = None
    if suffix in WORKBOOK_SUFFIXES and (part or selector):
        titles = {normalize_column_name(title) for title in list_sheets(path)}
        if normalize_column_name(part or selector or "") in titles or (part and selector):
            sheet = part or selector
            if not part:
                context.log.mark_used("--variable")
            selector = selector if part else None
            part = None
    table = read_table(path, lambda name: _is_header_name(name, context), sheet, purpose)
    _account_for_comments(table, context)
    yield table, part or selector


def _is_header_name(name: str, context: ReadContext) -> bool:
    if is_known_name(name) or normalize_column_name(name) in context.shown.parameters:
        return True
    return any(matches_pattern(name, c.pattern) for c in context.options.columns if not c.pattern.isdecimal())


def _account_for_comments(table: TextTable, context: ReadContext) -> None:
    plain_names = [comment for comment in table.comments if "/" not in comment]  # a path matches by its last part
    ids = [name for name in plain_names if len(context.shown) and context.matcher.is_id(name)]
    if ids:
        raise NeurosimError(
            f"{table.source_name}: the row of {ids[0]} may be a comment or a stimulus. Put another column first."
        )
    context.log.record_exclusion("commented rows", len(table.comments))


def _wrap_object(source: Source, purpose: str) -> TextTable | VariableFile:
    source_name = get_source_name(source, purpose)
    if _is_instance(source, "pandas", "Series"):
        source = source.to_frame(source.name or "response")
    if _is_instance(source, "pandas", "DataFrame"):
        return convert_data_frame(source_name, source)
    if _is_instance(source, "xarray", "DataArray"):
        source = source.to_dataset(name=purpose)
    if _is_instance(source, "xarray", "Dataset"):
        multi_indexes = {name for name, index in source.indexes.items() if index.nlevels > 1 and name in source.dims}
        arrays = {name: array for name, array in source.variables.items() if name not in multi_indexes}
        variables = [
            wrap_array(source_name, str(name), a.values, tuple(map(str, a.dims))) for name, a in arrays.items()
        ]
        return VariableFile.from_variables(source_name, variables)
    try:
        values = source.toarray() if hasattr(source, "toarray") else source
        values = np.ma.array(values) if isinstance(values, list | tuple) else np.asanyarray(values)
    except ValueError:
        values = np.array(None)
    if not values.ndim or (values.dtype.kind not in "buif" and not values.dtype.names):
        raise NeurosimError(
            f"{source_name}: is a {type(source).__name__} that is not an array of numbers. Give a path, an array, a "
            "DataFrame or a DataArray."
        )
    return VariableFile.from_variables(source_name, [wrap_array(source_name, purpose, values)])


def _is_instance(value: object, module_name: str, class_name: str) -> bool:
    """An object of a library that has not been imported cannot exist, so this never imports one."""
    module = sys.modules.get(module_name)
    return module is not None and isinstance(value, getattr(module, class_name))
