"""The roles of the variables of a file, and tables made of its vectors."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from neurosim.errors import NeurosimError, format_name_list
from neurosim.io.recordings.columns import RoleTable
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.roles import Role, infer_role, split_name
from neurosim.io.recordings.selection import is_selection_name
from neurosim.io.tables.text_table import TextTable
from neurosim.io.variables import Variable, VariableFile
from neurosim.model.arrays import FloatArray

_AXIS_ROLES = (Role.STIMULUS, Role.NEURON, Role.TRIAL)
_SINGULAR_NAMES = {"stimuli": "stimulus"}


def get_column_name(variable: Variable) -> str:
    """Return the name under which `variable` is a column. The field `id` of a struct `units` becomes `unit_id`."""
    struct_name = variable.parent.rpartition("/")[2]
    joined = f"{_SINGULAR_NAMES.get(struct_name, struct_name.removesuffix('s'))}_{variable.base_name}"
    is_generic = variable.key in ("id", "ids", "name", "names", "number", "index", "idx", "path")
    return joined if struct_name and is_generic and infer_role(joined) in _AXIS_ROLES else variable.base_name


def get_variable_role(variable: Variable, context: ReadContext) -> Role:
    return context.find_assigned_role(variable.name, variable.base_name) or infer_role(get_column_name(variable))


def record_variables(file: VariableFile, context: ReadContext) -> None:
    """Log every variable as unused. Readers then replace the entries of those that they use."""
    for variable in file:
        context.find_assigned_role(variable.name, variable.base_name)
        context.log.record_role(variable.name, "unused", variable.description)


def read_float_values(variable: Variable) -> FloatArray:
    values = variable.read()  # first, because its error for an unreadable variable names the contents
    if not variable.is_numeric:
        raise NeurosimError(
            f"{variable.source_name}: {variable.name} holds no numbers. Select another with --variable."
        )
    return values.astype(float)


def build_vector_table(source_name: str, vectors: Sequence[Variable], length: int, context: ReadContext) -> RoleTable:
    """Return `vectors`, which all have `length` entries, as the columns of a table."""
    table = TextTable.from_columns(source_name, ((get_column_name(vector), vector.read()) for vector in vectors))
    if not vectors:
        table = TextTable(source_name, [], np.empty((length, 0), object), np.arange(1, length + 1))
    return RoleTable.from_table(table, context, [vector.name for vector in vectors])


def list_id_vectors(variables: Sequence[Variable], context: ReadContext) -> list[Variable]:
    """Return the vectors that may hold stimulus ids, by their name or their values."""
    vectors = [variable for variable in variables if variable.is_vector]
    assigned = [v for v in vectors if context.find_assigned_role(v.name, v.base_name) == Role.STIMULUS]
    roles = [get_variable_role(vector, context) for vector in vectors]
    return assigned or [
        vector
        for vector, role in zip(vectors, roles, strict=True)
        if role == Role.STIMULUS or (role != Role.IGNORE and holds_stimulus_ids(vector, context))
    ]


def holds_stimulus_ids(variable: Variable, context: ReadContext) -> bool:
    return variable.is_text and context.matcher.are_ids(variable.read())


def validate_no_unused_labels(variables: Sequence[Variable], lengths: Sequence[int], context: ReadContext) -> None:
    """Before an array is matched by order, raise an error for variables that may be incomplete or unreadable ids.

    `lengths` are those of the array's axes. Numbered texts, such as name1 and name2, count as one list.
    """
    unexplained = [v for v in variables if get_variable_role(v, context) in (Role.UNKNOWN, Role.STIMULUS)]
    texts = [variable for variable in unexplained if variable.is_text and variable.key not in ("axes", "dims")]
    series_sizes = Counter(re.sub(r"\d+$", "#", text.name) for text in texts if not text.shape)
    suspects = [text for text in texts if text.is_vector and text.shape[0] not in lengths]
    suspects += [text for text in texts if series_sizes[re.sub(r"\d+$", "#", text.name)] > 1]
    for variable in unexplained:
        may_be_ids = get_variable_role(variable, context) == Role.STIMULUS or variable.shape in [(n,) for n in lengths]
        if variable.unreadable_content and may_be_ids:
            raise NeurosimError(
                f"{variable.source_name}: {variable.name} may be the stimulus ids, but holds "
                f"{variable.unreadable_content}. Save it as text, or give --columns ignore={variable.name}."
            )
    if suspects and not context.options.order:
        raise NeurosimError(
            f"{suspects[0].source_name}: has no id for each stimulus, and the list of texts in "
            f"{format_name_list(suspect.name for suspect in suspects)} labels no axis. Add ids, or give "
            "--order natural if the responses are in the order of the stimuli."
        )


def validate_no_index_lists(variables: Sequence[Variable], context: ReadContext) -> None:
    """Raise an error for a variable that labels no axis and is named like a list of valid or invalid items."""
    for variable in variables:
        names_items = any(infer_role(word) in _AXIS_ROLES for word in split_name(variable.base_name))
        is_list = variable.is_vector or (variable.is_numeric and names_items)
        if is_list and get_variable_role(variable, context) == Role.FLAG and is_selection_name(variable.base_name):
            raise NeurosimError(
                f"{variable.source_name}: {variable.name} may list valid or invalid trials or neurons. Save it as one "
                f"true or false value for each, or give --columns ignore={variable.name}."
            )


def build_longest_table(file: VariableFile, selector: str | None, context: ReadContext) -> RoleTable:
    """Return the longest vectors of `file`, or of its group `selector`, as a table."""
    record_variables(file, context)
    vectors = [v for v in file if v.is_vector and (not selector or v.parent == selector.strip("/"))]
    if not vectors:
        raise NeurosimError(f"{file.source_name}: holds no vectors of numbers or text. Save it as a table.")
    length = max(vector.shape[0] for vector in vectors)
    for variable in file:
        if (
            len(variable.shape) == 2
            and length in variable.shape
            and get_variable_role(variable, context) == Role.UNKNOWN
        ):
            raise NeurosimError(
                f"{file.source_name}: the columns of the matrix {variable.name} have no names. Save each as a vector, "
                f"or give --columns ignore={variable.name}."
            )
    return build_vector_table(file.source_name, [v for v in vectors if v.shape == (length,)], length, context)


def make_id_count_error(ids: Variable, variable: Variable) -> NeurosimError:
    return NeurosimError(
        f"{variable.source_name}: {ids.name} has {ids.shape[0]} ids, but {variable.name} has the shape "
        f"{variable.shape}. Give an id for each stimulus or trial, or --columns ignore={ids.name}."
    )
