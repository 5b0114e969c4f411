"""Checks the claims of a protocol against the summary keys that it and its model can produce."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from neurosim.engines.function import LAYER
from neurosim.experiments.claims import Claim, validate_claim_keys
from neurosim.io import bundled
from neurosim.io.toml import load_network
from neurosim.model.recordings import CELLS

if TYPE_CHECKING:
    from neurosim.experiments.protocol import AnyProtocol


def mark_optional_claims(protocol: AnyProtocol, parent: AnyProtocol) -> tuple[Claim, ...]:
    """Return the claims of `protocol`. Those that it inherits, but no longer measures, are optional."""
    estimate_keys = protocol.list_estimate_keys()
    removed_keys = set(parent.list_estimate_keys()) - set(estimate_keys)
    inherited_keys = [claim.keys for claim in parent.claims or ()]
    claims = []
    for claim in protocol.claims or ():
        is_unmeasured = claim.find_unknown_key(estimate_keys) or removed_keys.intersection(claim.keys)
        is_optional = claim.optional or bool(is_unmeasured and claim.keys in inherited_keys)
        claims.append(claim.model_copy(update={"optional": is_optional}))
    return tuple(claims)


def validate_claim_layers(protocol: AnyProtocol, source_name: str, model_layers: Sequence[str] = ()) -> None:
    """Raise an error for a claim on a layer or area that neither the model nor a bundled network has."""
    if (protocol.kind != "sweep" and protocol.kind != "compare") or not protocol.claims:
        return
    layers = [*model_layers, *_list_bundled_layers(), CELLS, LAYER]
    if protocol.kind == "sweep":
        layers += protocol.units.layers or ()
        layers += [f"{layer}_{control}" for layer in layers for control in ("imprinted", "random")]
    spellings = list(dict.fromkeys([*layers, *(layer.lower() for layer in layers)]))
    validate_claim_keys(protocol.claims, protocol.list_estimate_keys(spellings), source_name)


@cache
def _list_bundled_layers() -> list[str]:
    networks = map(load_network, bundled.networks())
    return [name for network in networks for name in (*network.layers, *map(str.lower, network.areas))]
