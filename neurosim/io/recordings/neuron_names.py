"""Decides which columns of a wide table hold neurons.

Metadata cannot be recognized from a list of names. So neurons are recognized instead: their names form one series,
or the user states them.
"""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from neurosim.errors import NeurosimError, format_name_list
from neurosim.io.recordings.columns import RoleTable
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.labels import normalize_label, parse_integer
from neurosim.io.recordings.options import has_wildcards, matches_pattern
from neurosim.io.recordings.roles import NEURON_WORDS, SUMMARY_NAMES, Role, infer_role, is_area_name, split_name
from neurosim.io.recordings.selection import is_crossed_factor
from neurosim.io.tables.cells import is_text, normalize_column_name
from neurosim.model.arrays import FloatArray, IntArray

_NEURON_PREFIXES = frozenset({*NEURON_WORDS.split(), "n", "u", "ch", "chan", "su", "mu", "sua", "mua", "sig"})
_AMBIGUOUS_PREFIXES = frozenset({"t", "time", "bin", "timebin", "window", "win", "epoch", "stim", "image", "img"})
_LABEL_ROLES = (Role.INDEX, Role.TRIAL, Role.SESSION, Role.BLOCK)  # of integers that are not features
_LABEL_NAMES = ("category", "class", "label", "group", "object", "outline")
_NUMBER = r"-?\d+(?:\.\d+)?"
_TIME_BIN_NAME = re.compile(
    rf"(?:[a-z]+[._ ]?)*?({_NUMBER})(?: ?ms)?(?:(?:[-_:]| ?to ?)({_NUMBER}))?[_ ]?(?:\(?ms\)?)?"
)


def find_neuron_columns(columns: RoleTable) -> list[int]:
    """Return the columns that each hold one neuron, and give them the role of responses."""
    context = columns.context
    if context.options.neurons:
        return _select_by_patterns(columns)
    selected = columns.find_assigned_columns(Role.RESPONSE)
    if not selected:
        selected = _list_feature_columns(columns) if context.is_features else _infer_neuron_columns(columns)
    for column in selected:
        columns.set_role(column, Role.RESPONSE, "one neuron")
    return selected


def list_numeric_candidates(columns: RoleTable) -> list[int]:
    """Return the columns without a role that hold numbers, or that are named like others that do."""
    table = columns.table
    unclaimed = columns.find_columns(Role.UNKNOWN, Role.RESPONSE)
    numeric = {column for column in unclaimed if not all(map(is_text, table.sample_cells(column)))}
    templates = {derive_name_template(table.names[column]) for column in numeric} - {None}
    return [
        column for column in unclaimed if column in numeric or derive_name_template(table.names[column]) in templates
    ]


def parse_time_bins(names: Sequence[str]) -> FloatArray | None:
    """Return the start of each bin if all `names` are time bins, such as `50ms`, `0-50` or `time.0_50`."""
    matches = [match for name in names if len(name) < 40 and (match := _TIME_BIN_NAME.fullmatch(name.lower()))]
    if len(names) < 2 or len(matches) < len(names):
        return None
    starts = np.array([float(match[1]) for match in matches])
    if all(re.search(r"ms\)?$", name.lower()) for name in names):
        return starts
    ends = np.array([float(match[2] or "nan") for match in matches])
    is_contiguous = np.array_equal(ends[:-1], starts[1:]) and (ends > starts).all()
    return starts if is_contiguous and (len(names) > 2 or starts[0] <= 0) else None


def derive_name_template(name: str) -> str | None:
    """Return what the names of one series have in common: `n1` and `n12` give `neuron#`. A plain word gives None."""
    words = split_name(name)
    text = "_".join("area" if is_area_name(word) and len(words) > 1 else word for word in words)
    if re.fullmatch(r"(area|[a-z]{1,2}\d[a-z]?)(_[a-z]+)?_\d+", text):
        return "area_#"  # an area or a layer, and a number
    template = re.sub(r"(?:(?<=\d)|(?<=\d_))[a-z]$", "", text).removesuffix("_")
    template = re.sub(r"_?\d+", "#", template)
    prefix = re.split("[#_]", template)[0]
    if "#" in template:
        return "neuron" + template.removeprefix(prefix) if prefix in _NEURON_PREFIXES else template
    if len(words) == 2 and prefix in _NEURON_PREFIXES and infer_role(words[1]) == Role.UNKNOWN:
        return f"{prefix}_*"
    return None


def _select_by_patterns(columns: RoleTable) -> list[int]:
    """A wildcard selects columns that have another role only if it matches nothing else."""
    table = columns.table
    candidates = set(list_numeric_candidates(columns))
    candidates -= set(table.find_columns(SUMMARY_NAMES))
    available = [c for c in table.columns if c not in columns.assigned_columns and columns.roles[c] != Role.STIMULUS]
    selected: set[int] = set()
    for pattern in columns.context.options.neurons:
        matches = {column for column in available if matches_pattern(table.get_display_name(column), pattern)}
        if not matches:
            raise NeurosimError(
                f"{table.source_name}: --neurons {pattern} matches none of {columns.format_names(available)}. "
                "Correct the pattern."
            )
        columns.context.log.mark_used(f"--neurons {pattern}")
        selected |= (matches & candidates or matches) if has_wildcards(pattern) else matches
    templates = {derive_name_template(table.names[column]) for column in selected}
    conditions = [c for c in columns.find_columns(Role.CONDITION) if c not in selected and not table.is_text_column(c)]
    patterns = columns.context.options.neurons
    conditions = [c for c in conditions if any(matches_pattern(table.names[c], pattern) for pattern in patterns)]
    if conditions and templates == {None}:
        raise NeurosimError(
            f"{table.source_name}: {columns.format_names(conditions)} could be neurons or stimulus properties. List "
            f"the neurons by name in --neurons, or give --columns ignore={table.names[conditions[0]]}."
        )
    for column in candidates - selected:
        # Any other column may still be a condition, which validate_repeats checks.
        if derive_name_template(table.names[column]) in templates - {None}:
            columns.set_role(column, Role.IGNORE, "not selected by --neurons")
    for column in selected:
        columns.assign_role(column, Role.RESPONSE)
    return sorted(selected)


def _list_feature_columns(columns: RoleTable) -> list[int]:
    table = columns.table
    features = set(list_numeric_candidates(columns))
    for column in set(table.columns) - columns.assigned_columns - set(columns.find_columns(Role.STIMULUS)):
        cells = table.sample_cells(column)
        is_label = columns.roles[column] in _LABEL_ROLES or table.keys[column] in _LABEL_NAMES
        is_integer = all(parse_integer(cell) is not None for cell in cells)
        if not all(map(is_text, cells)) and not (is_label and is_integer):
            features.add(column)
    return sorted(features)


def _infer_neuron_columns(columns: RoleTable) -> list[int]:
    table = columns.table
    candidates = list_numeric_candidates(columns)
    neurons = [column for column in candidates if table.keys[column] not in SUMMARY_NAMES] or candidates
    for column in set(candidates) - set(neurons):
        columns.set_role(column, Role.METADATA, "a summary of the neurons")
    neurons = [column for column in neurons if not _claim_row_counter(columns, column)]
    names = [table.names[column] for column in neurons]
    named_responses = [column for column in neurons if columns.roles[column] == Role.RESPONSE]
    if len(neurons) > 1 and named_responses:
        raise NeurosimError(
            f"{table.source_name}: {table.names[named_responses[0]]} may be the only response, or one neuron of "
            f"{columns.format_names(neurons)}. Select it with --variable, or the neurons with --neurons PATTERN."
        )
    validate_single_series(names, "columns", columns.context, table.source_name)
    return neurons


def _claim_row_counter(columns: RoleTable, column: int) -> bool:
    """Give the role of an index to a column that numbers the rows, unless it is named like a neuron."""
    table = columns.table
    is_named = columns.roles[column] == Role.RESPONSE or (derive_name_template(table.names[column]) or "").startswith(
        "neuron"
    )
    if is_named or not columns.context.matcher.is_numbering(table.cells[:, column]):
        return False
    columns.set_role(column, Role.INDEX, "numbers the rows")
    return True


def validate_neuron_values(columns: RoleTable, neuron_columns: list[int], row_stimuli: IntArray) -> None:
    """Raise an error for a column that has the same few values for every stimulus, as a label does."""
    for column in neuron_columns:
        cells = columns.table.cells[:, column]
        if column not in columns.assigned_columns and is_crossed_factor(cells, row_stimuli):
            name = columns.table.get_display_name(column)
            raise NeurosimError(
                f"{columns.source_name}: each stimulus has rows for {format_name_list(dict.fromkeys(cells))} in column "
                f"{name}, so it holds no responses. Give --columns ROLE={name}, with the role neuron or trial."
            )


def validate_single_series(names: Sequence[str], noun: str, context: ReadContext, source_name: str) -> None:
    """Raise an error unless `names`, of the columns or rows that `noun` states, are evidently all neurons."""
    labels = {normalize_label(name) for name in names}
    if len(names) <= 1 or context.options.neurons or any(labels <= unit_labels for unit_labels in context.unit_labels):
        return
    if _is_letter_series(names):
        return
    templates = [derive_name_template(name) for name in names]
    counts = Counter(template for template in templates if template)
    main_template = max(counts, key=lambda template: (template.startswith("neuron"), counts[template]), default="")
    series = [name for name, template in zip(names, templates, strict=True) if template == main_template]
    others = [name for name, template in zip(names, templates, strict=True) if template != main_template]
    if not others and _is_neuron_series(main_template, series):
        return
    if not (series and others):
        raise NeurosimError(
            f"{source_name}: the {noun} {format_name_list(names, 8)} could be neurons, time bins or other data. If all "
            "are neurons, give --neurons '*'; otherwise list them, as in --neurons NAME,NAME."
        )
    remedy = f", or give --columns ignore={','.join(others[:8])}" if noun == "columns" else ""
    raise NeurosimError(
        f"{source_name}: {format_name_list(others, 8)} may or may not be neurons like {format_name_list(series, 2)}. "
        f"Select the neurons, as in --neurons '{_suggest_pattern(series, others)}' or --neurons '*'{remedy}."
    )


def validate_no_metadata_labels(neuron_ids: Sequence[str], source_name: str) -> None:
    """Raise an error for ids that name metadata, as arise when a wide table is transposed or made long."""
    metadata_roles = (Role.METADATA, Role.CONDITION, Role.COVARIATE, Role.FLAG, Role.TRIAL, Role.INDEX, Role.BLOCK)
    is_metadata = [bool(name) and infer_role(name) in metadata_roles for name in neuron_ids]
    if any(is_metadata):
        metadata = list(itertools.compress(neuron_ids, is_metadata))
        neurons = [name for name in neuron_ids if name not in metadata] or metadata
        raise NeurosimError(
            f"{source_name}: {format_name_list(metadata, 8)} is listed as a neuron, but is named like metadata. Select "
            f"the neurons, as in --neurons '{_suggest_pattern(neurons, metadata)}' or --neurons '*'."
        )


def _suggest_pattern(names: Sequence[str], others: Sequence[str]) -> str:
    """Return a value of --neurons that matches `names` and none of `others`."""
    prefix = re.split(r"\d", names[0])[0]
    for pattern in f"{prefix}*", f"{prefix}[0-9]*", f"{prefix}*[0-9]", f"{split_name(prefix)[0]}*":
        matches = [matches_pattern(name, pattern) for name in (*names, *others)]
        if all(matches[: len(names)]) and not any(matches[len(names) :]):
            return pattern
    return ",".join([*names[:3], "..."] if len(names) > 3 else names)


def _is_letter_series(names: Sequence[str]) -> bool:
    """Return whether the names are consecutive letters, alone or each with its own number."""
    numbers = [name[1:] for name in names]
    has_own_numbers = len(set(numbers) - {""}) == len(names) and "neuron#" not in map(derive_name_template, names)
    if not all(re.fullmatch(r"[^\W\d_]\d*", name) for name in names) or (any(numbers) and not has_own_numbers):
        return False
    code_points = sorted(ord(name.lower()[0]) for name in names)
    return all(second - first == 1 for first, second in itertools.pairwise(code_points))


def _is_neuron_series(template: str, names: Sequence[str]) -> bool:
    """Numbered columns may also be time bins, stimuli, or the levels of a parameter such as orientation."""
    prefix = normalize_column_name(template)
    if prefix in _AMBIGUOUS_PREFIXES or "ms" in prefix.split("_"):
        return False
    if infer_role(prefix) in (Role.METADATA, Role.CONDITION, Role.COVARIATE, Role.FLAG, Role.BLOCK):
        return template.count("#") > 1
    if template.startswith(("neuron", "area")):
        return True
    if all(re.fullmatch(_NUMBER, name) for name in names) and any(parse_integer(name) is None for name in names):
        return False
    steps = np.diff([int(re.findall(r"\d+", name)[-1]) for name in names]) if "#" in template else np.ones(1)
    return not (len(names) > 2 and len(set(steps)) == 1 and steps[0] >= 5)
