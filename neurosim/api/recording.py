"""Records each call of the API: its options for the result's provenance, and its inputs for their protection."""

import hashlib
import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import Any

import numpy as np

from neurosim.io.variables import split_part
from neurosim.jobs.fingerprints import compute_fingerprint
from neurosim.model.weights import Model
from neurosim.runtime.inputs import CommandRecord, activate_record, get_active_record
from neurosim.runtime.text import escape_surrogates

OBJECT_KEY = "$object"  # marks an argument in memory, which is described and not stored
PATH_KEY = "$path"  # marks a Path, which unlike text is never a bundled name or FILE.py:NAME
_UNRECORDED_PARAMETERS = ("progress", "scheduler", "resume", "overwrite", "output")
INPUT_PARAMETERS = frozenset({
    "model", "models", "network", "start", "images", "stimuli", "protocol", "data", "responses", "rdm", "features",
    "units", "groups", "classified", "result", "results", "path",
})  # fmt: skip
_MAX_STORED_VECTOR_LENGTH = 10**6


expected_digests: ContextVar[Mapping[str, str] | None] = ContextVar("neurosim_expected_digests", default=None)


def record_call[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Run the command `function` with a new active `CommandRecord`."""
    signature = inspect.signature(function)

    @wraps(function)
    def call_with_record(*args: P.args, **kwargs: P.kwargs) -> R:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = bound.arguments
        options = {
            name: encode_option(name, value) for name, value in arguments.items() if name not in _UNRECORDED_PARAMETERS
        }
        output = arguments.get("output")
        is_nested = get_active_record() is not None  # as when a user's model function calls `extract`
        digests = None if is_nested else expected_digests.get()
        record = CommandRecord(function.__name__, options, None if output is None else Path(output), digests)
        for name in INPUT_PARAMETERS & set(arguments):
            for path in _list_paths(arguments[name], include_models=name not in ("network", "start")):
                record.protect_input(path)
        with activate_record(record):
            return function(*args, **kwargs)

    return call_with_record


def encode_option(name: str, value: Any) -> Any:
    """Return `value` as JSON. Data and code in memory are replaced by their type and a digest."""
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, os.PathLike):
        return {PATH_KEY: os.fspath(value)}
    if isinstance(value, Mapping) and not hasattr(value, "dims"):
        return {str(key): encode_option("", entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | range):
        return [encode_option(name, entry) for entry in value]
    is_data = name in INPUT_PARAMETERS and name != "groups"
    if isinstance(value, np.ndarray) and not is_data and value.size <= _MAX_STORED_VECTOR_LENGTH:
        return encode_option(name, value.tolist())
    return {OBJECT_KEY: type(value).__name__, "sha256": _compute_object_digest(value)}


def convert_to_toml_value(value: Any) -> Any:
    """Convert an encoded option for TOML: keys whose value is None are omitted, and paths become text."""
    if isinstance(value, list):
        return ["" if entry is None else convert_to_toml_value(entry) for entry in value]
    if isinstance(value, Mapping) and PATH_KEY not in value:
        return {key: convert_to_toml_value(entry) for key, entry in value.items() if entry is not None}
    value = value[PATH_KEY] if isinstance(value, Mapping) else value
    return escape_surrogates(value) if isinstance(value, str) else value


def _compute_object_digest(value: Any) -> str:
    """Return "" for an object, such as a function, whose contents cannot be identified."""
    if isinstance(value, Model):
        return value.weights_hash
    if hasattr(value, "to_csv"):  # pandas
        return hashlib.sha256(value.to_csv().encode(errors="backslashreplace")).hexdigest()
    if hasattr(value, "coords") and hasattr(value, "__array__"):  # xarray
        return compute_fingerprint([value, *value.coords.values()])
    if np.ma.isMaskedArray(value):
        return compute_fingerprint([value.data, np.ma.getmaskarray(value)])
    return compute_fingerprint(value) if isinstance(value, np.ndarray) else ""


def _list_paths(value: Any, include_models: bool) -> Iterator[Path]:
    """A model in memory protects its file, except from `learn`, which may continue that model in place."""
    if isinstance(value, list | tuple):
        for entry in value:
            yield from _list_paths(entry, include_models)
    elif isinstance(value, Model) and include_models:
        yield from _list_paths(value.origin, include_models)
    elif isinstance(value, str | Path):
        with suppress(OSError, ValueError):  # text that is too long for a path
            yield split_part(value, required=False)[0]
