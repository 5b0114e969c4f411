"""What a command found, as it is read back from HDF5."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Self

from pydantic import NonNegativeFloat, model_validator

from neurosim.errors import NeurosimError
from neurosim.model.arrays import Scalar, Table
from neurosim.model.description import Description, Several
from neurosim.model.provenance import Provenance
from neurosim.model.summary import extend_summary
from neurosim.model.weights import Model

if TYPE_CHECKING:
    import xarray as xr


def bound_sign(share_at_edge: Scalar, sign: str = ">= ") -> str:
    """What to write before a median width. It is a lower bound if at least half of the widths are."""
    return sign if float(share_at_edge) >= 0.5 else ""


Form = Literal[
    "value", "angle", "members", "statistic", "conditions", "curve", "map", "points", "images", "chart", "data"
]
"""What an analysis array holds."""

PanelKind = Literal[
    "curve", "histogram", "layers", "bars", "scatter", "maps", "images", "chart", "scores", "matrices", "conditions",
    "courses", "weights", "lines", "raster", "groups", "confusions", "answers", "fields", "sweeps",
]  # fmt: skip

REPEATS = ("seeds", "splits", "conditions")  # a summary that counts any of these is by condition, and not by layer
CEILING = "noise_ceiling"  # its key in a comparison's summary

PANELS: dict[Form, tuple[PanelKind, ...]] = {  # those that can draw each form, the plainest first
    "value": ("histogram", "layers", "scatter"),  # one number for each unit
    "angle": ("histogram", "scatter"),  # the same on a circle, which has no median
    "members": ("histogram", "layers"),  # one number for each of something other than recorded units
    "statistic": ("layers",),
    "conditions": ("bars", "lines"),
    "curve": ("curve", "lines"),
    "map": ("maps",),
    "points": ("scatter",),
    "images": ("images",),
    "chart": ("chart",),
    "data": (),
}


class Histogram(Description):
    """A published distribution."""

    edges: Several[float]
    counts: Several[NonNegativeFloat]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (
            len(self.edges) != len(self.counts) + 1
            or sorted(set(self.edges)) != list(self.edges)
            or not any(self.counts)
        ):
            raise ValueError("edges must rise, and be one more than the counts, which must not all be 0.")
        return self


class Joint(Description):
    """A published distribution of two measures, with a row of `counts` for each bin of x. Both have the same edges."""

    edges: Several[float]
    counts: Several[Several[NonNegativeFloat]]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if {len(self.counts), *map(len, self.counts)} != {len(self.edges) - 1}:
            raise ValueError("counts must have as many rows, and columns, as there are bins between the edges.")
        return self


class Panel(Description):
    """One figure of the report, drawn from the analysis array named `data`, with one plot or row for each layer.

    `monkey` and `published`, the published model, give values to draw in: by layer, or for bars by condition.
    For a scatter they are slopes.
    """

    kind: PanelKind
    data: str
    title: str = ""
    caption: str = ""
    against: str | None = None  # a scatter's x, or the control beside bars
    label: str | None = None  # of the values' axis
    against_label: str | None = None
    marked: Several[str] | None = None  # the layers whose bars get those values
    log: bool = False
    align: bool = False  # centre each curve on its peak, and scale it to 1
    monkey: dict[str, float | Histogram] = {}  # noqa: RUF012
    published: dict[str, float] = {}  # noqa: RUF012
    joint: Joint | None = None  # the monkey's, behind a scatter
    band: tuple[float, float] | None = None  # the monkey's range, behind sweeps


class Verdict(Description):
    """A published finding, beside what the model did."""

    claim: str
    source: str
    measured: str
    monkey: str
    published: str
    expected: str
    outcome: Literal["holds", "fails", "reported", "undecided", "not tested"]


@dataclass
class Findings:
    """What a result holds besides responses."""

    summary: dict[str, Scalar] = field(default_factory=dict)
    analysis: dict[str, xr.DataArray] = field(default_factory=dict)
    panels: list[Panel] = field(default_factory=list)
    claims: list[Verdict] = field(default_factory=list)

    def add(self, other: Findings) -> None:
        extend_summary(self.summary, other.summary)
        self.analysis |= other.analysis
        self.panels += other.panels
        self.claims += other.claims


@dataclass(frozen=True)
class Classifier:
    """A trained read-out, and what it reads: `layers` on a `grid`, of `model` unless that was a function."""

    classes: Sequence[str]
    readout: str
    arrays: Table
    layers: Sequence[str]
    grid: int | str
    model: Model | None


@dataclass(frozen=True)
class Result:
    """`result["c2"]` reads one layer's responses, fully labelled: (stimulus, [trial,] unit[, time_ms]).

    The result of a folder of protocols has no layers of its own, and one of `parts` for each protocol.
    """

    kind: str
    layers: Mapping[str, tuple[int, ...]]  # the shape of each layer's responses
    summary: Mapping[str, Scalar]
    attributes: Mapping[str, Scalar] = field(repr=False)
    stimuli: Table = field(repr=False)
    claims: Sequence[Verdict] = field(repr=False)
    panels: Sequence[Panel] = field(repr=False)
    analysis: Mapping[str, xr.DataArray] = field(repr=False)
    parts: Mapping[str, Result] = field(repr=False)
    spiking: Sequence[str] = field(repr=False)  # the layers that have spikes
    skipped: Mapping[str, str] = field(repr=False)  # why each bad image was left out
    read_layer: Callable[[str, str], xr.DataArray] = field(repr=False)
    read_classifier: Callable[[], Classifier | None] = field(repr=False)
    provenance: Provenance | None = field(default=None, repr=False)

    @property
    def rows(self) -> list[str]:
        """What the summary's keys start with: the layers, and whatever is scored beside them."""
        return str(self.attributes["rows"]).split(",") if "rows" in self.attributes else list(self.layers)

    def __getitem__(self, layer: str) -> xr.DataArray:
        return self.read_layer("responses", self._known(layer))

    def spikes(self, layer: str) -> xr.DataArray:
        """Read one layer's spike counts, which have the axes of its responses."""
        return self.read_layer("spikes", self._known(layer))

    def raster(self, layer: str) -> xr.DataArray:
        """Read the time of each of one layer's spikes, with its `stimulus`, `trial` and `unit`."""
        return self.read_layer("rasters", self._known(layer))

    def psth(self, layer: str) -> xr.DataArray:
        """Read one layer's spikes a second, (stimulus, unit, time_ms), over all trials. A time is a bin's end."""
        return self.read_layer("psth", self._known(layer))

    def _known(self, layer: str) -> str:
        if layer not in self.layers:
            choices = f"parts[NAME], of {', '.join(self.parts)}" if self.parts else ", ".join(self.layers)
            raise NeurosimError(f"The result has no layer {layer!r}. Choose from {choices}.")
        return layer

    def __contains__(self, layer: object) -> bool:
        return layer in self.layers

    def __iter__(self) -> Iterator[str]:
        return iter(self.layers)
