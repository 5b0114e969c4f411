"""The named arrays of a NumPy, MATLAB or HDF5 file, each of which is loaded on demand. Nothing is unpickled."""

import math
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import h5py
import numpy as np
from numpy.typing import NDArray

from neurosim.errors import NeurosimError, suggest
from neurosim.io.files import open_hdf5_for_reading
from neurosim.io.matlab import UnreadableValue, read_matlab
from neurosim.io.matlab_cells import drop_unit_axes, measure_cell, stack_cell
from neurosim.io.resources import require_memory
from neurosim.io.tables.cells import normalize_column_name
from neurosim.runtime.inputs import register_input

ARRAY_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".hdf", ".nc", ".nwb")
_PICKLED = "pickled objects, which could run code"


@dataclass(frozen=True)
class Variable:
    """One array of a file.

    `name` has / between the levels of groups and structs. `axis_labels` has one entry for each axis of `full_shape`,
    or is empty. `cell_axis_count` is the number of leading axes that index a MATLAB cell or struct array.
    `dataset` is the open HDF5 dataset, if there is one. `unreadable_content` describes a value that cannot be loaded.
    """

    source_name: str
    name: str
    full_shape: tuple[int, ...] = ()
    dtype: np.dtype[Any] = np.dtype("V")  # noqa: RUF009
    load_values: Callable[[], Any] = tuple
    axis_labels: tuple[str, ...] = ()
    cell_axis_count: int = 0
    dataset: Any = None
    unreadable_content: str = ""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape without axes of length 1, which MATLAB adds and removes freely."""
        return drop_unit_axes(self.full_shape)

    @property
    def key(self) -> str:
        """The normalized last part of the name."""
        return normalize_column_name(self.base_name)

    @property
    def base_name(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def parent(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "buif" and 0 not in self.full_shape

    @property
    def is_text(self) -> bool:
        return self.dtype.kind in "USTO" and 0 not in self.full_shape

    @property
    def is_vector(self) -> bool:
        return len(self.shape) == 1 and (self.is_numeric or self.is_text)

    @property
    def description(self) -> str:
        """The shape and type, for messages."""
        shape = " x ".join(map(str, self.shape)) or "scalar"
        return self.unreadable_content or f"{shape} {'text' if self.is_text else self.dtype.name}"

    def read(self) -> NDArray[Any]:
        """Load the values, with the shape `full_shape`."""
        label = f"{self.source_name}: {self.name}"
        if self.unreadable_content:
            raise NeurosimError(f"{label} holds {self.unreadable_content}. Save it as an array of numbers or text.")
        require_memory(16 * math.prod(self.full_shape), f"Reading {label}", "Save fewer time bins, trials or neurons.")
        try:
            values = np.asarray(self.load_values())
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise NeurosimError(f"{label} is damaged or truncated ({error}). Copy or save the file again.") from None
        return np.strings.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values


@dataclass(frozen=True)
class VariableFile:
    """The variables of one file, by name."""

    source_name: str
    variables: dict[str, Variable]

    @staticmethod
    def from_variables(source_name: str, variables: Iterable[Variable]) -> VariableFile:
        fields = (field for variable in variables for field in _expand_fields(variable))
        return VariableFile(source_name, {field.name: field for field in fields})

    def __iter__(self) -> Iterator[Variable]:
        return iter(self.variables.values())

    def __contains__(self, name: str) -> bool:
        return name in self.variables

    def __getitem__(self, name: str) -> Variable:
        return self.variables[name]

    def find_variable(self, name: str) -> Variable:
        """Return the variable with this full name, or else the only one whose name or last part normalizes to it."""
        name = name.strip("/")
        if name in self:
            return self[name]
        matches = [
            variable
            for variable in self
            if normalize_column_name(name) in (normalize_column_name(variable.name), variable.key)
        ]
        if len(matches) != 1:
            choices = [variable.name for variable in matches or self][:50]
            raise NeurosimError(f"{self.source_name}: has no single variable {name}. {suggest(name, choices)}")
        return matches[0]

    def list_neighbors(self, target: Variable) -> list[Variable]:
        """Return the variables that may describe `target`, nearest first.

        A group that holds a numeric matrix of its own describes that matrix, unless it is an ancestor of `target`.
        """
        ancestors = set(PurePosixPath(target.name).parents)

        def count_shared_levels(variable: Variable) -> int:
            return len(ancestors & set(PurePosixPath(variable.name).parents))

        matrices = [variable for variable in self if variable.is_numeric and len(variable.shape) > 1]
        other_groups = tuple(f"{m.parent}/" for m in matrices if PurePosixPath(m.parent) not in ancestors)
        neighbors = [v for v in self if v.name != target.name and not v.name.startswith(other_groups)]
        return sorted(neighbors, key=count_shared_levels, reverse=True)


def split_part(source: str | Path, required: bool = True) -> tuple[Path, str | None]:
    """Split FILE:NAME, where NAME is a variable, sheet or column. NAME is None if `source` is only a path."""
    file, colon, part = str(source).rpartition(":")
    if colon and not Path(source).exists() and Path(file).is_file():
        return Path(file), part
    if required and not Path(source).exists():
        raise NeurosimError(f"{source}: no such file or folder. Check the path.")
    return Path(source), None


@contextmanager
def open_variables(path: Path) -> Iterator[VariableFile]:
    """List the variables of a file with one of `ARRAY_SUFFIXES`. They can be read until the block ends."""
    suffix = path.suffix.lower()
    register_input(path)
    with ExitStack() as stack:
        try:
            if suffix == ".mat":
                variables = [_wrap_matlab_value(str(path), *item) for item in read_matlab(path).items()]
            elif suffix == ".npy":
                variables = [_wrap_npy(str(path), path.stem, lambda: path.open("rb"))]
            elif suffix == ".npz":
                archive = stack.enter_context(zipfile.ZipFile(path))
                members = [member for member in archive.namelist() if member.endswith(".npy")]
                variables = [_wrap_npy(str(path), member[:-4], partial(archive.open, member)) for member in members]
            else:
                variables = _list_datasets(str(path), stack.enter_context(open_hdf5_for_reading(path)))
        except (OSError, ValueError, EOFError, KeyError, RuntimeError, zipfile.BadZipFile) as error:
            raise NeurosimError(
                f"{path}: is damaged, or of another format ({error}). Save it again, as arrays of numbers or text."
            ) from None
        yield VariableFile.from_variables(str(path), variables)


def wrap_array(source_name: str, name: str, values: Any, axis_labels: tuple[str, ...] = ()) -> Variable:
    """Return an array in memory as a variable. The masked entries of a masked array become NaN."""
    array = np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else np.asarray(values)
    return Variable(source_name, name, array.shape, array.dtype, lambda: array, axis_labels)


def _wrap_matlab_value(source_name: str, name: str, value: Any) -> Variable:
    if isinstance(value, UnreadableValue):
        return Variable(source_name, name, unreadable_content=value.description)
    if not isinstance(value, np.ndarray):  # a sparse matrix
        return Variable(source_name, name, value.shape, value.dtype, value.toarray)
    if value.dtype != object:
        return wrap_array(source_name, name, value)
    layout = measure_cell(value)
    if layout is None:
        return Variable(source_name, name, unreadable_content="a cell array of objects or sparse matrices")
    load_values = partial(stack_cell, value)
    return Variable(source_name, name, layout.shape, layout.dtype, load_values, cell_axis_count=len(layout.cell_shape))


def read_npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Return the shape, whether the order is Fortran's, and the dtype. `file` is left at the start of the values."""
    is_version_1 = np.lib.format.read_magic(file) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
    return read_header(file)


def _wrap_npy(source_name: str, name: str, open_file: Callable[[], IO[bytes]]) -> Variable:
    def load_values() -> NDArray[Any]:
        with open_file() as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    with open_file() as file:
        shape, _, dtype = read_npy_header(file)
    if dtype.hasobject:
        return Variable(source_name, name, shape, unreadable_content=_PICKLED)
    return Variable(source_name, name, shape, dtype, load_values)


def _list_datasets(source_name: str, file: h5py.File) -> list[Variable]:
    variables = list(_list_attribute_vectors(source_name, "", file))

    def add_dataset(name: str, node: Any) -> None:
        variables.extend(_list_attribute_vectors(source_name, name, node))
        if not isinstance(node, h5py.Dataset) or node.shape is None:
            return
        if "not a netCDF variable" in str(node.attrs.get("NAME", "")):
            return
        if node.dtype == object and not h5py.check_string_dtype(node.dtype):
            content = "HDF5 references or variable-length arrays"
            variables.append(Variable(source_name, name, node.shape, dataset=node, unreadable_content=content))
            return
        load_values = partial(_load_dataset, node)
        labels = _read_axis_labels(node)
        variables.append(Variable(source_name, name, node.shape, node.dtype, load_values, labels, dataset=node))

    file.visititems(add_dataset)
    return variables


def _list_attribute_vectors(source_name: str, node_name: str, node: Any) -> Iterator[Variable]:
    """Ids are often stored as an attribute of the responses or of the file."""
    for key in node.attrs:
        if key.isupper() or key.startswith("_") or key == "colnames" or len(node.attrs.get_id(key).shape or ()) != 1:
            continue  # the attributes of HDF5, netCDF and NWB themselves, and scalars
        values = node.attrs[key]
        is_text = all(isinstance(value, str | bytes) for value in values)
        if len(values) > 1 and (is_text or values.dtype.kind in "buif"):
            yield wrap_array(source_name, f"{node_name}/{key}".lstrip("/"), np.array(values.tolist()))


def _read_axis_labels(dataset: h5py.Dataset) -> tuple[str, ...]:
    if dataset.is_scale and dataset.ndim == 1:
        return (dataset.name.rpartition("/")[2],)
    if not {"DIMENSION_LABELS", "DIMENSION_LIST"} & set(dataset.attrs):
        return ()
    labels = tuple(axis.label or (axis[0].name.rpartition("/")[2] if len(axis) else "") for axis in dataset.dims)
    return labels if all(labels) else ()


def _load_dataset(dataset: h5py.Dataset) -> NDArray[Any]:
    """Load `dataset`, and apply the attributes with which netCDF packs numbers and marks missing values."""
    if h5py.check_string_dtype(dataset.dtype):
        return np.asarray(dataset.asstr("utf-8", "replace")[()])
    values = np.asarray(dataset[()])
    attributes = dataset.attrs
    if values.dtype.kind not in "iuf":
        return values
    for key in "_FillValue", "missing_value":
        if key in attributes:
            values = np.where(np.isin(values, attributes[key]), np.nan, values)
    if "scale_factor" in attributes or "add_offset" in attributes:
        scale = np.asarray(attributes.get("scale_factor", 1), float).item()
        offset = np.asarray(attributes.get("add_offset", 0), float).item()
        values = values * scale + offset
    return values


def _expand_fields(variable: Variable) -> Iterator[Variable]:
    """Yield each field of a structured array as a variable, or any other variable unchanged."""
    if variable.dtype.names is None:
        yield variable
        return
    for field in variable.dtype.names:
        field_dtype = variable.dtype[field]
        yield replace(
            variable,
            name=f"{variable.name}/{field}",
            full_shape=variable.full_shape + field_dtype.shape,
            dtype=field_dtype.base,
            load_values=partial(_load_field, variable, field),
            axis_labels=(),
            dataset=None,
        )


def _load_field(variable: Variable, field: str) -> NDArray[Any]:
    values = variable.read()[field]
    return values.astype(bytes) if values.dtype == object else values  # h5py gives the strings of a field as bytes
