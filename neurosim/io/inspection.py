"""Runs a reader on a file, and reports the role that it gives to everything in the file."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io.images.description import describe_images
from neurosim.io.images.pixels import MIN_SIDE_PX
from neurosim.io.images.source import Images
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.dissimilarities import read_dissimilarities
from neurosim.io.recordings.features import read_features
from neurosim.io.recordings.matching import StimuliRequiredError
from neurosim.io.recordings.options import RoleEntry
from neurosim.io.recordings.rasters import list_raster_files
from neurosim.io.recordings.responses import read_responses
from neurosim.io.recordings.roles import Role, infer_role, split_name
from neurosim.io.recordings.sources import Source, get_source_name, is_path, open_source
from neurosim.io.recordings.units import infer_field_role, read_units
from neurosim.io.tables.reading import TABLE_SUFFIXES, WORKBOOK_SUFFIXES
from neurosim.io.tables.text_table import TextTable
from neurosim.io.tables.workbooks import list_sheets
from neurosim.io.variables import ARRAY_SUFFIXES, VariableFile, split_part
from neurosim.model.arrays import Scalar
from neurosim.model.recordings import Shown

KINDS = ("responses", "units", "rdm", "features", "images")
_MATRIX_WORDS = frozenset({"rdm", "rdms", "dissimilarity", "dissimilarities", "distance", "distances", "similarity"})
_IMAGE_WORDS = frozenset({"image", "images", "img", "imgs", "pixels", "stimuli", "frames", "stack", "masks"})


@dataclass(frozen=True)
class Inspection:
    """How a file is read as `kind`. `error` is the message with which a command would stop, or empty."""

    kind: str
    entries: list[RoleEntry]
    summary: dict[str, Scalar] = field(default_factory=dict)
    error: str = ""


def infer_kind(source: Source, may_be_images: bool) -> str:
    """Return the most likely of `KINDS`, from the suffix and the names in the file."""
    file_words: set[str] = set()
    if is_path(source):
        path = split_part(source)[0]
        if path.is_dir():
            return "responses" if not may_be_images or _is_raster_directory(path) else "images"
        if path.suffix.lower() not in (*TABLE_SUFFIXES, *ARRAY_SUFFIXES):
            return "images"
        file_words = set(split_name(path.stem))
    empty_context = ReadContext(Shown("", {"id": np.array([], object)}))
    # If the file cannot be opened, reading it as responses reports the cause.
    with suppress(NeurosimError), open_source(source, "responses", empty_context) as (contents, _):
        names = contents.names if isinstance(contents, TextTable) else [v.base_name for v in contents]
        roles = set(map(infer_role, names))
        if _MATRIX_WORDS & file_words.union(*map(split_name, names)) and Role.RESPONSE not in roles:
            return "rdm"
        has_responses = bool(roles & {Role.RESPONSE, Role.SPIKE_TIME})
        if isinstance(contents, VariableFile) and may_be_images and not has_responses and _holds_images(contents):
            return "images"
        describes_units = Role.AREA in roles or any(map(infer_field_role, names))
        if describes_units and not (has_responses or Role.STIMULUS in roles):
            return "units"
    return "responses"


def inspect_images(images: Images) -> Inspection:
    entries = [RoleEntry(*row) for row in describe_images(images)]
    return Inspection("images", entries, error=next((entry.detail for entry in entries if entry.role == "error"), ""))


def inspect_recordings(source: Source, kind: str, context: ReadContext, units: Source | None) -> Inspection:
    """A file that cannot be opened at all raises its error, since it has no contents to report."""
    if units is not None and kind != "responses":
        raise NeurosimError(f"--units has no effect on a file of the kind {kind}. Remove it.")
    if is_path(source) and Path(source).suffix.lower() in WORKBOOK_SUFFIXES:
        for title in list_sheets(split_part(source)[0]):
            context.log.record_role(f"sheet {title}", "sheet")
    summary: dict[str, Scalar] = {}
    error = ""
    try:
        summary = _read_and_summarize(source, kind, context, units)
        context.log.validate_options_used(context.options, get_source_name(source, kind))
    except StimuliRequiredError as stop:
        summary = {"matched": str(stop)}
    except NeurosimError as failure:
        if not context.log.entries:
            raise
        error = str(failure)
    if context.log.exclusions:
        summary["excluded"] = context.log.describe_exclusions()
    return Inspection(kind, list(context.log.entries.values()), summary, error)


def _read_and_summarize(source: Source, kind: str, context: ReadContext, units: Source | None) -> dict[str, Scalar]:
    if kind == "units":
        table = read_units(source, context)
        return {"neurons": int(table.included.sum()), "read": ", ".join(table.properties)}
    if kind == "rdm":
        matrix, notes = read_dissimilarities(source, context)
        return {"stimuli": int(np.isfinite(matrix).any(axis=1).sum()), **notes}
    if kind == "features":
        layers, method = read_features(source, context)
        return {"matched": method} | {f"{name}_features": values.shape[1] for name, values in layers.items()}
    recordings = read_responses(source, context, units)
    stimulus_count = int(np.isfinite(recordings.responses).any(axis=(1, 2)).sum())
    counts = {"stimuli": stimulus_count, "neurons": recordings.size, "repeats": recordings.responses.shape[1]}
    return {**counts, **recordings.notes}


def _is_raster_directory(directory: Path) -> bool:
    paths = list_raster_files(directory)
    return bool(paths) and 2 * len(paths) > sum(not path.name.startswith(".") for path in directory.iterdir()) - 1


def _holds_images(file: VariableFile) -> bool:
    for variable in file:
        large_axis_count = sum(length >= MIN_SIDE_PX for length in variable.shape)
        is_named = bool(_IMAGE_WORDS & set(split_name(variable.name)))
        is_square_stack = len(variable.shape) > 2 and len(set(variable.shape)) < len(variable.shape)
        if variable.is_numeric and large_axis_count >= 2 and (is_named or is_square_stack):
            return True
    return False
