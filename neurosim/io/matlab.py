"""MATLAB files of versions 4 to 7.3, read with mat-io."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.errors import NeurosimError
from neurosim.runtime.inputs import register_input


@dataclass(frozen=True)
class UnreadableValue:
    """A value that is neither numbers nor text, such as a function handle. `description` is a noun phrase."""

    description: str


def read_matlab(path: Path) -> dict[str, Any]:
    """Return the variables of a MATLAB file, with the fields of structs and tables as `struct/field`.

    Numeric and logical arrays keep their MATLAB shape and class. Text is a NumPy string array, 0-d for one row of
    characters. A cell array is an object array of such values, and so is each field of a struct array. A sparse
    matrix is a SciPy sparse array. Any other value is an `UnreadableValue`.
    """
    if not path.is_file():
        raise NeurosimError(f"{path}: no such file. Check the path.")
    register_input(path)
    try:
        with warnings.catch_warnings(action="ignore"):  # mat-io warns about objects, which become UnreadableValue
            contents = _load_variables(path)
    except MemoryError:
        raise
    except Exception as error:  # mat-io, zlib and h5py raise many exception types
        raise NeurosimError(
            f"{path}: is damaged or not a MATLAB file ({error}). Save it again with -v7 or -v7.3."
        ) from None
    variables = {name: _convert_value(value) for name, value in contents.items() if not name.startswith(("__", "#"))}
    return dict(_flatten_structs(variables))


def _load_variables(path: Path) -> dict[str, Any]:
    from matio import load_from_mat, whosmat

    try:
        return load_from_mat(path, spmatrix=False)
    except ValueError, TypeError, NotImplementedError:
        names = list(whosmat(path))
    # One unsupported variable must not make the other variables unreadable.
    contents: dict[str, Any] = {}
    for name in names:
        try:
            contents |= load_from_mat(path, variable_names=[name], spmatrix=False)
        except (ValueError, TypeError, NotImplementedError) as error:
            contents[name] = UnreadableValue(f"a damaged or unsupported value ({error})")
    return contents


def _convert_value(value: Any) -> Any:
    """Convert one value of mat-io to an array, or to a dictionary if it has fields."""
    import pandas as pd
    from scipy.sparse import issparse

    if issparse(value) or isinstance(value, UnreadableValue):
        return value
    if isinstance(value, pd.DataFrame):
        return _convert_table(value)
    if isinstance(value, Mapping):
        return {str(key): _convert_value(entry) for key, entry in value.items()}
    if isinstance(value, pd.Categorical):
        return _convert_text(np.asarray(value, object))
    if isinstance(value, str | bool | int | float | np.generic):
        value = np.asarray(value)
    if value is None or type(value).__name__ in ("MatlabCanonicalEmpty", "EmptyMatStruct"):
        return np.empty((0, 0))
    if type(value) is not np.ndarray:
        return UnreadableValue(f"a MATLAB object of class {getattr(value, 'classname', None) or 'function_handle'}")
    return _convert_array(value)


def _convert_array(array: NDArray[Any]) -> Any:
    match array.dtype.kind:
        case "V" if array.size == 1:
            return {field: _convert_value(array[field].flat[0]) for field in array.dtype.names or ()}
        case "V":
            return {field: _convert_cell(array[field]) for field in array.dtype.names or ()}
        case "O":
            return _convert_cell(array)
        case "U":  # a char array, whose rows are padded with spaces
            return np.array("") if not array.size else np.asarray(np.strings.strip(array)).squeeze()
        case "T" | "M":
            return _convert_text(array.astype(object))
        case "m":
            return array / np.timedelta64(1, "s")
        case "c":
            return UnreadableValue("complex numbers")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _convert_text(values: NDArray[np.object_]) -> NDArray[np.str_]:
    import pandas as pd

    return np.where(pd.isna(values), "", values).astype(str)


def _convert_table(table: Any) -> dict[str, Any]:
    import pandas as pd

    if not isinstance(table.index, pd.RangeIndex):
        table = table.reset_index(names=table.index.name or "Row", allow_duplicates=True)
    columns = {}
    for name, column in table.items():
        is_text = isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype)
        values = _convert_text(column.to_numpy(object)) if is_text else column.to_numpy()
        columns[str(name).replace("/", "_")] = _convert_array(values)
    return columns


def _convert_cell(cell: NDArray[np.object_]) -> Any:
    converted = np.empty(cell.shape, object)
    for index in np.ndindex(cell.shape):
        converted[index] = _convert_value(cell[index])
    return _transpose_structs(converted)


def _transpose_structs(cell: NDArray[np.object_]) -> Any:
    """Convert a cell array of structs to a struct of cell arrays. Return any other cell array unchanged."""
    structs = [entry for entry in cell.flat if isinstance(entry, dict)]
    if not structs:
        return cell
    if any(not isinstance(entry, dict) and getattr(entry, "size", 1) for entry in cell.flat):
        return UnreadableValue("a cell array of structs and other values")
    fields = {}
    for field in dict.fromkeys(field for struct in structs for field in struct):
        values = np.empty(cell.shape, object)
        for index, entry in np.ndenumerate(cell):
            values[index] = entry[field] if isinstance(entry, dict) and field in entry else np.empty((0, 0))
        fields[field] = _transpose_structs(values)
    return fields


def _flatten_structs(struct: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from _flatten_structs(value, f"{prefix}{name}/")
        else:
            yield prefix + name, value
