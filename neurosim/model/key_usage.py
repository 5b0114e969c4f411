"""Which keys of a layer are read, given its other keys. The functions take tables as they are written in TOML."""

from collections.abc import Iterator, Mapping
from typing import Any

from neurosim.model.rules import READ_BY

_TUNING_KEYS = {  # the operations that read each key
    "sigma": ("gaussian",),
    "relative_sigma": ("gaussian",),
    "slope": ("dot-sigmoid",),
    "threshold": ("dot-sigmoid", "dot-rectified"),
    "k": ("dot-sigmoid", "dot-rectified"),
    "p": ("weighted",),
    "q": ("weighted",),
    "r": ("weighted",),
}
_POOLING_KEYS = {"q": ("softmax",), "p": ("energy",), "r": ("energy",)}
_KEYS_BY_OPERATION: dict[str, Mapping[str, tuple[str, ...]]] = {
    **dict.fromkeys(("gaussian", "dot-sigmoid", "dot-rectified", "weighted"), _TUNING_KEYS),
    **dict.fromkeys(("softmax", "max", "energy"), _POOLING_KEYS),
}


def flatten_table(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values of nested tables by dotted key."""

    def iterate_values(inner: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in inner.items():
            if isinstance(value, Mapping):
                yield from iterate_values(value, f"{prefix}{key}.")
            else:
                yield f"{prefix}{key}", value

    return dict(iterate_values(table, ""))


def explain_unused_key(layer: Mapping[str, Any], key: str) -> str | None:
    """Return why `layer` does not read the dotted `key`, or None if it does."""
    operation = str(layer.get("operation"))
    circuit = layer.get("circuit", "ideal")
    is_pooling = _KEYS_BY_OPERATION.get(operation) is _POOLING_KEYS
    if key == "q" and is_pooling and circuit != "ideal":
        return None if circuit in ("feedforward", "feedback") else f"the circuit is {circuit}, which has no exponent"
    operations = _KEYS_BY_OPERATION.get(operation, {}).get(key)
    if operations and operation not in operations:
        return f"the operation is {operation}, and only {' or '.join(operations)} reads it"
    if key in ("stride", "centred") and layer.get("window") == "global":
        return "the window is global"
    if key == "adaptation_ms" and not layer.get("adaptation"):
        return "adaptation is 0"
    if key == "inhibition_ms" and (circuit == "ideal" or (is_pooling and circuit == "spiking")):
        return f"the circuit is {circuit}, which has no interneuron"
    if key == "inhibition" and circuit != "mutual-inhibition":
        return f"the circuit is {circuit}, and only mutual-inhibition reads it"
    if key == "cells" and circuit != "spiking":
        return f"the circuit is {circuit}, and only spiking reads it"
    rules = READ_BY.get(key.removeprefix("plasticity.")) if key.startswith("plasticity.") else None
    rule = layer.get("rule", "imprint")
    if rules and rule not in rules:
        return f"the rule is {rule}, and only {' or '.join(rules)} reads it"
    return None
