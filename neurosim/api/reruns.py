"""Repeats a command from the provenance that its result stores."""

import logging
import math
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir
from inspect import signature
from pathlib import Path
from typing import Any

from neurosim.api.comparisons import compare
from neurosim.api.dynamics import simulate
from neurosim.api.experiments import run
from neurosim.api.learning import learn
from neurosim.api.models import import_patches
from neurosim.api.recognition import classify, predict
from neurosim.api.recording import INPUT_PARAMETERS, OBJECT_KEY, PATH_KEY, encode_option, expected_digests
from neurosim.api.responses import extract
from neurosim.api.subjects import split_settings
from neurosim.errors import NeurosimError, format_name_list, suggest
from neurosim.io.files import open_hdf5, read_attributes, require_plain
from neurosim.io.provenance import read_provenance
from neurosim.io.toml import to_toml
from neurosim.model.arrays import Scalar
from neurosim.model.provenance import Provenance
from neurosim.model.responder import Progress, silent
from neurosim.model.result import Result
from neurosim.model.weights import Model

_COMMANDS: tuple[Callable[..., Result | Model], ...] = (
    extract,
    simulate,
    run,
    compare,
    classify,
    predict,
    learn,
    import_patches,
)
# A result file must not choose what is written, or which address is contacted.
_CALLER_PARAMETERS = ("output", "overwrite", "resume", "scheduler", "progress", "jobs")
_VOLATILE_SUMMARY_KEYS = ("layers_computed", "layers_reused")


def rerun(
    result: str | Path,
    output: str | Path | None = None,
    *,
    inputs: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Result | Model:
    """Repeat the command that wrote the file `result`, with the same options and the same input contents.

    `inputs` replaces arguments by name: files that have moved, and the arrays, models and functions that were given in
    memory or as FILE.py:NAME. An input whose contents have changed is an error. The working directory is changed
    during the call, so relative paths in `inputs` are made absolute first.
    """
    with open_hdf5(Path(result)) as file:
        require_plain(file)
        provenance = read_provenance(file)
        attributes = read_attributes(file)
        summary = read_attributes(file["summary"])
    functions = {function.__name__: function for function in _COMMANDS}
    if provenance is None or provenance.command not in functions:
        raise NeurosimError(f"{result}: does not store the command that made it. Repeat that command.")
    if output is not None and Path(output).exists() and Path(output).samefile(result):
        raise NeurosimError(f"{output}: is one of the inputs. Choose another name for the output.")
    function = functions[provenance.command]
    parameters = signature(function).parameters
    arguments = _restore_arguments(provenance, inputs or {}, str(result))
    unknown_names = set(arguments) - set(parameters)
    if unknown_names:
        raise NeurosimError(f"{result}: has the unknown option {format_name_list(unknown_names)}. Upgrade neurosim.")
    own_arguments: dict[str, Any] = {"overwrite": overwrite, "progress": progress}
    own_arguments["output"] = None if output is None else Path(output).resolve()
    own_arguments["jobs"] = provenance.options.get("jobs") if jobs is None else jobs
    arguments |= {name: value for name, value in own_arguments.items() if name in parameters}
    with chdir(_find_directory(provenance, Path(result))):
        if function is run and attributes["kind"] != "suite":
            _restore_protocol(arguments, str(attributes["protocol"]))
        token = expected_digests.set(provenance.inputs)
        try:
            repeated = function(**arguments)
        finally:
            expected_digests.reset(token)
    _report_differences(str(result), summary, attributes, repeated)
    return repeated


def _restore_arguments(provenance: Provenance, inputs: Mapping[str, Any], source_name: str) -> dict[str, Any]:
    options = {name: value for name, value in provenance.options.items() if name not in _CALLER_PARAMETERS}
    input_names = [name for name in options if name in INPUT_PARAMETERS]
    for name in inputs:
        if name not in input_names:
            raise NeurosimError(f"--input {name}: {provenance.command} has no such input. {suggest(name, input_names)}")
    arguments = {}
    for name, stored in options.items():
        if name in inputs:
            _validate_same_objects(name, stored, inputs[name], source_name)
            arguments[name] = _make_absolute(inputs[name])
            continue
        for leaf in _list_leaves(stored):
            if isinstance(leaf, dict) or (isinstance(leaf, str) and ".py:" in leaf):
                description = f"a {leaf[OBJECT_KEY]} in memory" if isinstance(leaf, dict) else f"the code {leaf}"
                raise NeurosimError(
                    f"{source_name}: its argument {name} was {description}, which a result cannot supply. Give it "
                    f"again, with --input {name}=... or inputs={{{name!r}: ...}}."
                )
        arguments[name] = _decode_option(stored)
    return arguments


def _list_leaves(value: Any) -> Iterator[Any]:
    """Yield the scalars and the object descriptions of an encoded option, but not its paths."""
    if isinstance(value, list):
        for entry in value:
            yield from _list_leaves(entry)
    elif not isinstance(value, dict) or OBJECT_KEY in value:
        yield value
    elif PATH_KEY not in value:
        yield from _list_leaves(list(value.values()))


def _decode_option(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode_option(entry) for entry in value]
    if isinstance(value, dict):
        return Path(value[PATH_KEY]) if PATH_KEY in value else {key: _decode_option(v) for key, v in value.items()}
    return value


def _validate_same_objects(name: str, stored: Any, replacement: Any, source_name: str) -> None:
    def list_digests(encoded: Any) -> list[str]:
        return [leaf["sha256"] for leaf in _list_leaves(encoded) if isinstance(leaf, dict) and leaf["sha256"]]

    if list_digests(stored) != list_digests(encode_option(name, replacement)):
        raise NeurosimError(f"{source_name}: was computed from other data than the {name} that is given. Give those.")


def _make_absolute(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_make_absolute(entry) for entry in value]
    if isinstance(value, str | Path) and (Path(value).exists() or Path(str(value).rpartition(":")[0]).is_file()):
        return type(value)(Path(value).absolute())
    return value


def _find_directory(provenance: Provenance, result: Path) -> Path:
    """Return the directory in which most inputs exist. The result may have moved with them, or without them."""
    candidates = [result.resolve().parent / provenance.relative_directory, Path(provenance.directory), Path.cwd()]
    directories = [directory for directory in candidates if directory.is_dir()]
    return max(directories, key=lambda directory: sum((directory / path).exists() for path in provenance.inputs))


def _restore_protocol(arguments: dict[str, Any], stored_text: str) -> None:
    """Use the stored protocol if the protocol file is gone, or if it or the bundled protocol has changed."""
    from neurosim.experiments.protocol import load_protocol

    network_settings, protocol_settings = split_settings(arguments["settings"])
    try:
        is_unchanged = to_toml(load_protocol(arguments["protocol"], protocol_settings)) == stored_text
    except NeurosimError:
        is_unchanged = False
    if not is_unchanged:
        arguments["protocol"] = tomllib.loads(stored_text)
        arguments["settings"] = network_settings


def _report_differences(
    source_name: str, summary: Mapping[str, Scalar], attributes: Mapping[str, Scalar], repeated: Result | Model
) -> None:
    """The inputs are equal, so any difference is due to another version or processor."""
    weights_hash = repeated.weights_hash if isinstance(repeated, Model) else repeated.attributes.get("weights_hash")
    keys = [key for key in {**summary, **repeated.summary} if not key.endswith(_VOLATILE_SUMMARY_KEYS)]
    differing_keys = [key for key in keys if not _is_close(summary.get(key), repeated.summary.get(key))]
    if weights_hash != attributes.get("weights_hash"):
        differing_keys.insert(0, "weights_hash")
    logger = logging.getLogger("neurosim")
    if differing_keys:
        logger.warning(f"The rerun differs from {source_name} in {format_name_list(differing_keys)}.")
    else:
        logger.info(f"The weights and the summary equal those of {source_name}.")


def _is_close(first: Scalar | None, second: Scalar | None) -> bool:
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=1e-4, abs_tol=1e-6) or (math.isnan(first) and math.isnan(second))
    return first == second
