"""What both engines need to take the same time step: its constants, the layers' lags, and the noise.

    r <- r + (dt / tau) ([f + g (f - a)]+ - r),  then r (1 + noise)        a <- a + (dt / tau_a) (r - a)

`f` is the layer's operation on its afferents, `delay_ms` ago. Adaptation leaves the steady state at r = f.
Noise of a fixed size would lift silent units, and every pool of them would answer a blank screen.
"""

import hashlib
import math
from typing import Any, NamedTuple

import numpy as np

from neurosim.model.layers import Layer
from neurosim.model.network import Network

SPIKING_DT_MS = 0.1


class Euler(NamedTuple):
    share: float  # dt / tau
    adaptation: float  # g
    fatigue_share: float  # dt / tau_a
    kick: float  # the SD of one step's noise, as a share of the rate

    @staticmethod
    def of(layer: Layer, dt_ms: float) -> Euler:
        """The kicks add up to an SD of `layer.noise`, whatever the time step."""
        share = dt_ms / layer.tau_ms
        return Euler(share, layer.adaptation, dt_ms / layer.adaptation_ms, layer.noise * math.sqrt(share * (2 - share)))


def delay_steps(layer: Layer, dt_ms: float) -> int:
    return math.floor(layer.delay_ms / dt_ms + 0.5)


def lags(network: Network) -> dict[str, int]:
    """For how many steps no change on the retina can reach each layer: the delays along its quickest route."""
    found: dict[str, int] = {}
    for name in network.order:
        layer = network.layers[name]
        found[name] = delay_steps(layer, network.dt_ms) + min((found[source] for source in layer.source), default=0)
    return found


def noise_key(seed: int, trial: int, layer: str, step: int) -> int:
    return int.from_bytes(hashlib.blake2s(f"{seed} {trial} {layer} {step}".encode(), digest_size=4).digest())


def jitter(unit: Any, key: Any) -> Any:
    """Noise of mean 0 and SD 1 for the units with these numbers, from uint32 arrays or, in numba, scalars.

    It is a hash, and no stream, so a unit's noise depends neither on the engine nor on what else is simulated.
    The mixing constants are MurmurHash3's. The sum of the four bytes is close to normal.
    """
    x = np.uint32(np.uint32(unit * np.uint32(0x9E3779B9)) ^ key)
    x = np.uint32(np.uint32(x ^ (x >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    x = np.uint32(np.uint32(x ^ (x >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    x = np.uint32(x ^ (x >> np.uint32(16)))
    pairs = np.uint32((x & np.uint32(0x00FF00FF)) + ((x >> np.uint32(8)) & np.uint32(0x00FF00FF)))
    total = np.int32((pairs & np.uint32(0xFFFF)) + (pairs >> np.uint32(16)))
    return (np.float32(total) - np.float32(510)) * np.float32(1 / math.sqrt(4 * (256**2 - 1) / 12))
