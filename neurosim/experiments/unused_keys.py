"""Keys of a protocol that differ from their defaults, but that nothing reads."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from neurosim.errors import NeurosimError
from neurosim.experiments.sweep import Block, Steps
from neurosim.model.description import Description
from neurosim.model.key_usage import flatten_table
from neurosim.model.result import Panel

if TYPE_CHECKING:
    from neurosim.experiments.protocol import AnyProtocol, Protocol
    from neurosim.experiments.recognition.protocol import DecodingProtocol

UnusedKeys = Iterator[tuple[str, str]]
"""Dotted keys, each with the reason."""

_PANEL_KINDS_BY_KEY = {
    "against": ("scatter", "bars", "lines"),
    "against_label": ("scatter", "lines"),
    "marked": ("bars",),
    "log": ("curve", "histogram", "layers", "scatter", "lines", "courses", "sweeps"),
    "align": ("curve", "lines"),
    "monkey": ("histogram", "layers", "bars", "scatter", "conditions"),
    "published": ("histogram", "layers", "bars", "scatter"),
    "joint": ("scatter",),
    "band": ("sweeps",),
}


def validate_unused_keys(protocol: AnyProtocol, parent: AnyProtocol | None, source_name: str) -> list[str]:
    """Return the keys without effect that are inherited from `parent`. Any other is an error."""
    unused_keys = dict(find_unused_keys(protocol))
    values = flatten_table(protocol.model_dump())
    parent_values = flatten_table(parent.model_dump()) if parent else {}
    for key, reason in unused_keys.items():
        leaves = [leaf for leaf in values if f"{leaf}.".startswith(f"{key}.")]
        if not leaves or any(parent_values.get(leaf) != values[leaf] for leaf in leaves):
            raise NeurosimError(f"{source_name}: {key} has no effect, because {reason}. Remove it.")
    return list(unused_keys)


def find_unused_keys(protocol: AnyProtocol) -> UnusedKeys:
    """Yield the keys without effect. Coding and learning protocols check their conditions when they are parsed."""
    yield from _find_in_panels(getattr(protocol, "panels", ()))
    if protocol.kind == "sweep":
        yield from _find_in_sweep(protocol)
    elif protocol.kind == "decode":
        yield from _find_in_decoding(protocol)
    elif protocol.kind == "learn" and not protocol.shows_pictures:
        yield from _select_changed(protocol, "", ["pictures"], f"the task {protocol.task.name} shows no pictures")
    elif protocol.kind == "compare" and protocol.recordings == "kriegeskorte":
        reason = "these recordings are dissimilarities, to which nothing is fitted"
        yield from _select_changed(protocol, "", ["method", "folds", "fit", "blocks"], reason)
    elif protocol.kind == "code" and not any(form == "scenes" for form in protocol.forms.values()):
        yield from _select_changed(protocol, "", ["baseline"], "no measure is of whole scenes")


def _select_changed(description: Description, prefix: str, keys: Iterable[str], reason: str) -> UnusedKeys:
    for key in keys:
        if getattr(description, key) != type(description).model_fields[key].default:
            yield prefix + key, reason


def _find_in_panels(panels: Iterable[Panel]) -> UnusedKeys:
    for index, panel in enumerate(panels):
        keys = [key for key, kinds in _PANEL_KINDS_BY_KEY.items() if panel.kind not in kinds]
        yield from _select_changed(panel, f"panels.{index}.", keys, f"a panel of kind {panel.kind} does not draw it")


def _find_in_sweep(protocol: Protocol) -> UnusedKeys:
    recording = protocol.recording
    if not recording.duration_ms:
        yield from _select_changed(recording, "recording.", ["bin_ms", "frame_ms"], "recording.duration_ms is not set")
    if not recording.poisson:
        yield from _select_changed(recording, "recording.", ["rate_hz", "spontaneous_hz"], "recording.poisson is false")
    elif recording.mean_hz:
        yield from _select_changed(recording, "recording.", ["rate_hz"], "recording.mean_hz replaces it")
    if not (recording.duration_ms or recording.poisson or protocol.recordings):
        reason = "recording.duration_ms is not set and recording.poisson is false"
        yield from _select_changed(recording, "recording.", ["window_ms"], reason)
    if not protocol.shows_pictures and "imprinted" not in protocol.controls:
        yield from _select_changed(protocol, "", ["pictures"], "no stimulus has a picture")
    for name, curve in protocol.curves.items():
        values = protocol.blocks[protocol.block_of(curve)].sweep.get(curve.along[-1])
        if isinstance(values, dict) or curve.along[-1].endswith("picture"):
            yield from _select_changed(curve, f"curves.{name}.", ["period"], f"{curve.along[-1]} is not numeric")
    for name, block in protocol.blocks.items():
        yield from _find_in_block(block, f"blocks.{name}.")


def _find_in_block(block: Block, prefix: str) -> UnusedKeys:
    for key, values in block.sweep.items():
        if isinstance(values, Steps) and not key.endswith("_cpd"):
            yield from _select_changed(
                values, f"{prefix}sweep.{key}.", ["below_nyquist"], f"{key} is not in cycles a degree"
            )


def _find_in_decoding(protocol: DecodingProtocol) -> UnusedKeys:
    if not (protocol.against or protocol.subsets):
        yield from _select_changed(protocol, "", ["published"], "neither against nor subsets is set")
    model_conditions = [condition for condition in protocol.conditions.values() if condition.features == "model"]
    if not model_conditions:
        reason = 'no condition has features = "model"'
        yield from _select_changed(protocol, "", ["dictionary_sizes", "deleted", "redundancy"], reason)
    for name, condition in protocol.conditions.items():
        if condition.features == "model":
            continue
        # A value that a model condition shares comes from the common `decoder` table, and has its effect there.
        keys = [
            key
            for key in ("layers", "grid", "types", "dictionary", "rule", "reordered")
            if all(getattr(condition, key) != getattr(other, key) for other in model_conditions)
        ]
        yield from _select_changed(condition, f"conditions.{name}.", keys, f"its features are {condition.features}")
