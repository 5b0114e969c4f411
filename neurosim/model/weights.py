"""A model: a network, and the patterns that its tuning layers have stored."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.model.arrays import FloatArray, IntArray, Scalar, Table
from neurosim.model.filters import enlarged_bank, gabor_bank
from neurosim.model.layers import Dividing, Gabors, LearntFilters, Tuning
from neurosim.model.network import Network

SOFTMAX_K = 1e-300  # only keeps a silent pool at 0 / k; x^q is far above it for any rate that matters
MIN_NORM = 1e-3  # gives a blank pattern a width


@dataclass(frozen=True)
class Prototypes:
    """The types of one window size. An afferent is numbered (channel * window + y) * window + x."""

    window: int
    values: FloatArray  # (type, afferent), float32
    afferents: IntArray | None = None  # (type, afferent); None where every type takes the whole window in order

    def __len__(self) -> int:
        return len(self.values)

    @property
    def norms(self) -> FloatArray:
        return np.maximum(np.sqrt(np.square(self.values, dtype=np.float64).sum(1)), MIN_NORM)

    def sigmas(self, layer: Tuning) -> FloatArray:
        return layer.sigma * (self.norms if layer.relative_sigma else np.ones(len(self)))

    def take(self, types: IntArray) -> Prototypes:
        return Prototypes(self.window, self.values[types], None if self.afferents is None else self.afferents[types])

    def places(self) -> tuple[IntArray, IntArray, IntArray]:
        """Return each afferent's channel, and its row and column in the window: (type or 1, afferent)."""
        afferents = np.arange(self.values.shape[1])[None] if self.afferents is None else self.afferents
        rest, x = np.divmod(afferents, self.window)
        channel, y = np.divmod(rest, self.window)
        return channel, y, x


def by_window(groups: Iterable[Prototypes], features: IntArray) -> Iterator[tuple[Prototypes, IntArray, IntArray]]:
    """Yield each group, the places in `features` that belong to it, and their types within it."""
    first = 0
    for group in groups:
        here = np.flatnonzero((features >= first) & (features < first + len(group)))
        yield group, here, features[here] - first
        first += len(group)


@dataclass(frozen=True)
class History:
    """How one layer learnt. `curves` has a `frame` column. `snapshots` hold the first few types, by frame."""

    curves: Table
    snapshots: Mapping[int, tuple[Prototypes, ...]]


def afferent_count(network: Network, name: str, window: int) -> int:
    layer = network.layers[name]
    assert isinstance(layer, Tuning | Dividing)
    whole = isinstance(layer, Dividing) or layer.afferents == "all"
    return window * window * network.channels(name) if whole else layer.afferents  # type: ignore[return-value, union-attr]


@dataclass(frozen=True)
class Model:
    """`origin` names the model in messages, and `summary` says how it was learnt. Layers may still lack weights."""

    network: Network
    weights: Mapping[str, tuple[Prototypes, ...]] = field(default_factory=dict, repr=False)
    origin: str = "model"
    summary: Mapping[str, Scalar] = field(default_factory=dict, repr=False)
    history: Mapping[str, History] = field(default_factory=dict, repr=False)
    skipped: Mapping[str, str] = field(default_factory=dict, repr=False)  # why each bad image was left out

    def __post_init__(self) -> None:
        for name, groups in self.weights.items():
            if not self._fits(name, groups):
                raise self._misfit(name)
            if not all(np.isfinite(group.values).all() for group in groups):
                raise NeurosimError(
                    f"{self.origin}: the weights of {name} hold NaN or infinity. Learn or export them again."
                )

    def with_network(self, network: Network) -> Model:
        """Keep the weights of the layers that remain, whose afferents must still be the same features."""
        weights = {name: groups for name, groups in self.weights.items() if name in network.layers}
        for name in weights:
            before, after = ([(s, n.features(s)) for s in n.layers[name].source] for n in (self.network, network))
            if before != after:
                raise self._misfit(name)
        history = {name: one for name, one in self.history.items() if name in weights}
        return replace(self, network=network, weights=weights, history=history)

    def _misfit(self, name: str) -> NeurosimError:
        return NeurosimError(
            f"{self.origin}: the weights of {name} were learnt for other types, windows, afferents or sources. "
            "Undo the change, or learn new weights with `neurosim learn`."
        )

    def _fits(self, name: str, groups: tuple[Prototypes, ...]) -> bool:
        layer = self.network.layers.get(name)
        if isinstance(layer, LearntFilters):
            side = min(layer.sizes_px)
            return [(one.window, one.values.shape) for one in groups] == [(side, (layer.types, side * side))]
        if not isinstance(layer, Tuning) or layer.groups != [(group.window, len(group)) for group in groups]:
            return False
        for group in groups:
            if group.values.shape[1:] != (afferent_count(self.network, name, group.window),):
                return False
            if (group.afferents is None) != (layer.afferents == "all"):
                return False
            # The kernels do not check bounds, so a file must not be able to point outside the window.
            if group.afferents is not None and not (
                group.afferents.shape == group.values.shape
                and 0 <= group.afferents.min() <= group.afferents.max() < group.window**2 * self.network.channels(name)
            ):
                return False
        return True

    def require_weights(self, layers: Iterable[str]) -> None:
        for name in self.network.upstream(layers):
            if isinstance(self.network.layers[name], Tuning | LearntFilters) and name not in self.weights:
                raise NeurosimError(
                    f"{self.origin}: {name} has no weights yet. Run `neurosim learn {self.origin} IMAGES -o model.h5` "
                    "first."
                )

    @property
    def filter_weights(self) -> dict[str, tuple[Prototypes, ...]]:
        """Those of its learnt first layers, which a new dictionary leaves as they are."""
        return {name: groups for name, groups in self.weights.items() if name in self.network.learnt_filters}

    def filter_banks(self, name: str) -> list[FloatArray]:
        """A first layer's filters, (filter, y, x), for each band."""
        layer = self.network.layers[name]
        if isinstance(layer, Gabors):
            return [gabor_bank(layer, band) for band in range(len(layer.sizes_px))]
        (group,) = self.weights[name]
        learnt = group.values.reshape(-1, group.window, group.window)
        assert isinstance(layer, LearntFilters)
        return [enlarged_bank(learnt, size, layer.normalise) for size in layer.sizes_px]

    @cached_property
    def weights_hash(self) -> str:
        digest = hashlib.sha256()
        for name in sorted(self.weights):
            digest.update(name.encode())
            for group in self.weights[name]:
                digest.update(group.values.astype("<f4").tobytes())
                digest.update(b"" if group.afferents is None else group.afferents.astype("<i4").tobytes())
        return digest.hexdigest()
