"""Settings of a network that a command would not read."""

from collections.abc import Iterable, Sequence
from typing import Any

from neurosim.errors import NeurosimError
from neurosim.io.toml import Settings, apply_settings
from neurosim.model.key_usage import flatten_table
from neurosim.model.network import Network

_LEARNING_KEYS = ("rule", "plasticity", "imprint_band", "patches", "max_iter")
_TRANSIENT_KEYS = ("noise", "delay_ms", "adaptation", "adaptation_ms")
_INTEGRATION_KEYS = ("tau_ms", "dt_ms")


def validate_settings_have_effect(
    settings: Settings | None,
    network: Network | None,
    source_name: str,
    *,
    learns: bool = False,
    records_time: bool = False,
    engine: str = "numba",
    layers: Sequence[str] = (),
) -> None:
    """Raise an error for a setting of `network` that cannot change the result of a command.

    `learns` and `records_time` state whether the command learns weights and computes time courses. If `layers` is
    given, only those layers and their sources are computed. `network` is None for a model that is a function.
    """
    if network is None:
        return
    for dotted_key in flatten_table(apply_settings({}, settings)):
        table, *path = dotted_key.split(".")
        key = path[1] if table in ("layers", "areas") and len(path) > 1 else table
        if not learns and key in (*_LEARNING_KEYS, "learning"):
            reason = "nothing is learnt here. Remove it, or use it with `neurosim learn`"
        elif not records_time and key in _list_time_keys(network, engine):
            reason = "only steady states are computed. Remove it, or use `neurosim simulate` or recording.duration_ms"
        elif key in ("readout", "description"):
            reason = "only a network file stores it. Remove it"
        elif layers and table == "layers" and path[0] not in network.upstream(layers):
            reason = f"{path[0]} is not a source of {', '.join(layers)}. Remove it, or add {path[0]} to --layers"
        else:
            continue
        raise NeurosimError(f"{source_name}: {dotted_key} has no effect, because {reason}.")


def _list_time_keys(network: Network, engine: str) -> tuple[str, ...]:
    """Motion detectors have no steady state, and Brian2 reaches one by integration."""
    if network.detectors:
        return ()
    return _TRANSIENT_KEYS if engine == "brian2" else (*_TRANSIENT_KEYS, *_INTEGRATION_KEYS)


def validate_protocol_settings(
    settings: Settings | None, network: Network | None, protocols: Iterable[Any], source_name: str, engine: str
) -> None:
    """Raise an error for a setting of `network` that none of `protocols` would read."""
    learns = False
    records_time = False
    for protocol in protocols:
        learns |= protocol.kind == "learn"
        records_time |= protocol.kind == "circuits"
        if protocol.kind == "sweep":
            learns |= "imprinted" in protocol.controls
            records_time |= protocol.recording.duration_ms is not None
        elif protocol.kind == "decode":
            learns |= any(condition.dictionary not in ("model", "random") for condition in protocol.conditions.values())
    validate_settings_have_effect(
        settings, network, source_name, learns=learns, records_time=records_time, engine=engine
    )
