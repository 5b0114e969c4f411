"""The network description: a retina and a validated list of layers. It only describes; engines run it."""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from neurosim.errors import NeurosimError, suggest
from neurosim.model.arrays import Shape
from neurosim.model.description import Description, Name, Names, Several
from neurosim.model.layers import (
    MAX_SIDE_PX,
    Dividing,
    Filtering,
    Layer,
    LearntFilters,
    Moving,
    Opponents,
    Pooling,
    Scale,
    Seeing,
    Share,
    Tuning,
    Wired,
)

Motion = Literal["shift", "loom", "rotate", "background"]
BYPASS = "bypass"
POOLS = ("softmax", "max", "energy", "weighted")


class Retina(Description):
    field_deg: Scale = 7.0
    pixels_per_deg: Scale = 256 / 7
    background: Annotated[float, Field(ge=0, le=1)] = 0.5
    fit: Literal["field", "rows"] = "field"
    colour: bool = False

    @property
    def shape(self) -> Shape:
        side = round(self.field_deg * self.pixels_per_deg)
        return side, side


class Learning(Description):
    min_activity: NonNegativeFloat = 0.02
    trace_frames: Annotated[float, Field(ge=1, le=1e5)] = 100.0
    winners: Share = 0.25
    survival: Share = 0.5
    frames_per_still: Annotated[int, Field(ge=2, le=10_000)] = 12
    max_stills: PositiveInt = 200
    passes: Annotated[int, Field(gt=0, le=10_000)] | None = None
    motion: Several[Motion] = ("shift", "loom")
    order: Literal["kept", "shuffled"] = "kept"
    snapshots: Annotated[int, Field(ge=2, le=100)] = 6
    snapshot_types: PositiveInt = 8


class Network(Description):
    description: str = ""
    dt_ms: Annotated[float, Field(ge=1e-3)] = 1.0
    silence: Names = ()
    readout: Names = ()
    retina: Retina = Retina()
    learning: Learning = Learning()
    layers: Annotated[dict[Name, Annotated[Layer, Field(discriminator="operation")]], Field(min_length=1)]

    @property
    def order(self) -> list[str]:
        """The layers' names, each after its sources and otherwise as written."""
        done: dict[str, None] = {}

        def visit(name: str) -> None:
            if name not in done:
                for source in self.layers[name].source:
                    visit(source)
                done[name] = None

        for name in self.layers:
            visit(name)
        return list(done)

    @property
    def tuned(self) -> dict[str, Tuning]:
        """The layers that have weights on other layers, from the bottom up."""
        return {name: layer for name in self.order if isinstance(layer := self.layers[name], Tuning)}

    @property
    def learnt_filters(self) -> dict[str, LearntFilters]:
        return {name: layer for name, layer in self.layers.items() if isinstance(layer, LearntFilters)}

    def upstream(self, names: Iterable[str]) -> list[str]:
        """These layers and all that feed them, from the bottom up."""
        needed = set(names)
        for name in reversed(self.order):
            if name in needed:
                needed.update(self.layers[name].source)
        return [name for name in self.order if name in needed]

    def features(self, name: str) -> int:
        layer = self.layers[name]
        if isinstance(layer, Seeing):
            return layer.features
        if isinstance(layer, Tuning):
            return sum(count for _, count in layer.groups)
        return self.channels(name) // self.pooled_signs(name)

    def inner(self, name: str) -> str:
        """The layer that this one pools, or itself if it pools none."""
        layer = self.layers[name]
        return layer.source[0] if isinstance(layer, Pooling) else name

    def pooled_signs(self, name: str) -> int:
        """How many neighbouring source features one feature of this pooling layer takes in."""
        source = self.layers[inner := self.inner(name)]
        return source.signs * source.pooled_filters if isinstance(source, Filtering) and inner != name else 1

    def channels(self, name: str) -> int:
        """How many features a layer's sources offer at one position."""
        return sum(self.features(source) for source in self.layers[name].source)

    def bands(self, name: str) -> int:
        layer = self.layers[name]
        if isinstance(layer, Seeing):
            return len(layer.sizes_px)
        below = self.bands(layer.source[0])
        return len(layer.pools(below)) if isinstance(layer, Pooling) else below

    def is_global(self, name: str) -> bool:
        """Whether the layer has one position, whatever the image's shape."""
        layer = self.layers[name]
        return (isinstance(layer, Pooling) and layer.window == "global") or any(map(self.is_global, layer.source))

    @property
    def detectors(self) -> Moving | None:
        """The first layer of a network that sees motion."""
        return next((layer for layer in self.layers.values() if isinstance(layer, Moving)), None)

    @property
    def tops(self) -> list[str]:
        """The global pooling layers, or else the last layer."""
        pools = [name for name in self.order if isinstance(self.layers[name], Pooling) and self.is_global(name)]
        return pools or self.order[-1:]

    @property
    def min_side_px(self) -> int:
        """The shortest side of an image on which every filter has a place."""
        return 1 + max(max(layer.sizes_px) for layer in self.layers.values() if isinstance(layer, Seeing))

    @property
    def areas(self) -> dict[str, list[str]]:
        """The layers that stand for each area: unless they say otherwise, those that pool, or else all."""
        members: dict[str, list[str]] = {}
        for name in self.order:
            members.setdefault(self.layers[name].area, []).append(name)
        chosen = {
            name
            for name, one in self.layers.items()
            if one.recorded or (one.recorded is None and one.operation in POOLS)
        }
        return {area: [name for name in names if name in chosen] or names for area, names in members.items()}

    @property
    def _silenceable(self) -> dict[str, list[str]]:
        """By name in lower case. The bypass is every layer whose afferents skip an area, and those that pool it."""
        areas = list(self.areas)
        rank = {name: areas.index(layer.area) for name, layer in self.layers.items()}
        skips = [name for name, one in self.layers.items() if any(rank[name] > rank[s] + 1 for s in one.source)]
        bypass = [name for name in self.layers if name in skips or self.inner(name) in skips]
        members = {area.lower(): [name for name in rank if areas[rank[name]] == area] for area in areas}
        return ({BYPASS: bypass} if bypass else {}) | members | {name: [name] for name in self.layers}

    @property
    def silenced(self) -> set[str]:
        """The layers whose rates are held at 0."""
        return {name for given in self.silence for name in self._silenceable.get(given.lower(), ())}

    def is_noisy(self, names: Iterable[str]) -> bool:
        """Whether these layers' time courses differ from trial to trial."""
        return any(self.layers[name].noise for name in self.upstream(names))

    def select(self, layers: Sequence[str] = (), areas: Sequence[str] = ()) -> list[str]:
        return select_layers(self.order, self.areas, layers, areas)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, layer in self.layers.items():
            if len(set(layer.source)) < len(layer.source):
                raise ValueError(f"layers.{name}.source names a layer twice. Name each once.")
            for source in layer.source:
                if source not in self.layers:
                    hint = suggest(source, [other for other in self.layers if other != name])
                    raise ValueError(f"layers.{name}.source names {source}, which is not a layer. {hint}")
            used = {"tau_ms": layer.tau_ms} | ({"adaptation_ms": layer.adaptation_ms} if layer.adaptation else {})
            if isinstance(layer, Wired) and layer.circuit != "ideal":
                used["inhibition_ms"] = layer.interneuron_ms
            for key in (key for key, value in used.items() if value < self.dt_ms):
                raise ValueError(f"layers.{name}.{key} is below the time step. Lower dt_ms to {used[key]:g}.")
        try:
            TopologicalSorter({name: layer.source for name, layer in self.layers.items()}).prepare()
        except CycleError as error:
            raise ValueError(
                f"layers feed each other in a loop: {', '.join(error.args[1])}. Change a source."
            ) from None
        if self.detectors and sum(isinstance(layer, Seeing) for layer in self.layers.values()) > 1:
            raise ValueError("layers has motion detectors beside another layer on the retina. Use two networks.")
        if not self.retina.colour and any(isinstance(layer, Opponents) for layer in self.layers.values()):
            raise ValueError("retina.colour is false, and a layer has opponent cells. Set it to true.")
        for name in set(self.readout) - set(self.layers):
            raise ValueError(f"readout names {name}, which is not a layer. {suggest(name, self.layers)}")
        for name in (name for name in self.silence if name.lower() not in self._silenceable):
            raise ValueError(f"silence names {name}, which is no area or layer. {suggest(name, self._silenceable)}")
        if not self.min_side_px <= self.retina.field_deg * self.retina.pixels_per_deg + 0.5 < MAX_SIDE_PX + 1:
            raise ValueError(
                f"retina.field_deg gives {self.retina.field_deg * self.retina.pixels_per_deg:.0f} pixels. "
                f"These filters need from {self.min_side_px} to {MAX_SIDE_PX}."
            )
        for name in self.order:
            layer = self.layers[name]
            if isinstance(layer, Tuning | Dividing):
                self._check_windows(name, layer)
            if isinstance(layer, Tuning):
                self._check_tuning(name, layer)
            elif isinstance(layer, Pooling):
                self._check_pooling(name, layer)
        return self

    def _grids(self, name: str) -> list[object]:
        """For each band. Equal for those whose units lie at the same positions in every image."""
        layer = self.layers[name]
        if self.is_global(name) or isinstance(layer, Seeing):
            return [self.is_global(name)] * self.bands(name)
        below = self._grids(layer.source[0])
        if not isinstance(layer, Pooling):
            return below
        return [
            (tuple(dict.fromkeys(below[band] for band in bands)), window, stride, layer.centred)
            for bands, window, stride in layer.pools(len(below))
        ]

    def _check_windows(self, name: str, layer: Tuning | Dividing) -> None:
        sources = " and ".join(layer.source)
        if any(self._grids(source) != self._grids(layer.source[0]) for source in layer.source):
            raise ValueError(f"layers.{name}.source joins {sources}, whose grids differ. Pool them alike first.")
        if self.is_global(name) and max(layer.window) > 1:
            raise ValueError(f"layers.{name}.window is {max(layer.window)}, but {sources} has one position. Use 1.")

    def _check_tuning(self, name: str, layer: Tuning) -> None:
        sources, side = " and ".join(layer.source), min(layer.window)
        available = side * side * self.channels(name)
        if layer.afferents != "all" and layer.afferents > available:
            raise ValueError(
                f"layers.{name}.afferents is {layer.afferents}, but a {side} x {side} window on {sources} holds only "
                f"{available}. Use at most {available}, or a larger window."
            )
        if (layer.imprint_band or 0) >= self.bands(name):
            raise ValueError(f"layers.{name}.imprint_band is {layer.imprint_band}. Use 0 to {self.bands(name) - 1}.")

    def _check_pooling(self, name: str, layer: Pooling) -> None:
        below = self.bands(layer.source[0])
        for group in layer.bands or ():
            if max(group) >= below or len(set(group)) < len(group):
                raise ValueError(
                    f"layers.{name}.bands holds {list(group)}. Name each band once, "
                    f"from the bands 0 to {below - 1} of {layer.source[0]}."
                )
        count = len(layer.bands) if layer.bands else below
        for key, values in ("window", layer.window), ("stride", layer.stride):
            if layer.window != "global" and values and len(values) not in (1, count):
                raise ValueError(
                    f"layers.{name}.{key} has {len(values)} values. Give one, or one for each of {count} bands."
                )


def select_layers(
    order: Sequence[str], members: Mapping[str, Sequence[str]], layers: Sequence[str], areas: Sequence[str]
) -> list[str]:
    """The named layers and those that stand for the named areas, in any letter case, in `order`."""
    chosen: set[str] = set()
    for kind, names, known in ("layer", layers, {name: [name] for name in order}), ("area", areas, members):
        lower = {name.lower(): these for name, these in known.items()}
        for name in names:
            if name.lower() not in lower:
                raise NeurosimError(f"there is no {kind} {name!r}. Choose from {', '.join(known)}.")
            chosen.update(lower[name.lower()])
    return [name for name in order if name in chosen]
