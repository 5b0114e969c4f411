"""A protocol is data: units, stimuli, curves, measures, claims and panels. Keys are explained in docs/protocols.md."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from natsort import natsorted
from pydantic import Field, model_validator

from neurosim.errors import NeurosimError, suggest
from neurosim.experiments.circuits.protocol import CircuitProtocol
from neurosim.experiments.claim_keys import mark_optional_claims
from neurosim.experiments.claims import Claim, validate_claim_keys
from neurosim.experiments.coding.protocol import CodingProtocol
from neurosim.experiments.coding.recipe import Recipe
from neurosim.experiments.comparison.options import ComparisonProtocol
from neurosim.experiments.controls import Control
from neurosim.experiments.curves import TIME, Curve
from neurosim.experiments.measures import AnyMeasure
from neurosim.experiments.measures.base import format_area_key
from neurosim.experiments.measures.distributions import Distribution
from neurosim.experiments.measures.populations import TRIAL_CONDITIONS
from neurosim.experiments.plasticity.protocol import LearningProtocol
from neurosim.experiments.recognition.protocol import DecodingProtocol
from neurosim.experiments.rig import Units
from neurosim.experiments.sweep import Block, list_explicit_values, name_condition
from neurosim.experiments.trials import Recording
from neurosim.experiments.unused_keys import validate_unused_keys
from neurosim.io import bundled
from neurosim.io.datasets import usual_folder
from neurosim.io.toml import Settings, apply_settings, find_parent, load_network, read_toml, to_toml
from neurosim.io.variables import split_part
from neurosim.model.description import Description, Name, Names
from neurosim.model.result import PANELS, Form, Panel
from neurosim.model.summary import validate_distinct_keys

EXAMPLES = "stimuli"  # the array of example stimuli that every run stores
PICTURE_SETS = ("photographs", "textures", "objects")
UNSET = "unset"
KINDS = ("sweep", "compare", "circuits", "code", "learn", "decode")


class Protocol(Description):
    kind: Literal["sweep"] = "sweep"
    description: str = ""
    model: str | None = None  # unless the user names one
    network: dict[str, Any] = {}  # changes to it, which the user's replace  # noqa: RUF012
    silence: Names = ()
    background: Annotated[float, Field(ge=0, le=1)] | None = None
    pictures: str = "photographs"
    recordings: Literal["zhang-desimone"] | None = None  # published cells, which --data sets beside the layers
    controls: tuple[Control, ...] = ()
    blocks: Annotated[dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9_-]*$")], Block], Field(min_length=1)]
    units: Units = Units()
    recording: Recording = Recording()
    curves: dict[Name, Curve] = {}  # noqa: RUF012
    measures: dict[Name, AnyMeasure] = {}  # noqa: RUF012
    claims: tuple[Claim, ...] = ()
    panels: tuple[Panel, ...] = ()

    @property
    def shows_pictures(self) -> bool:
        return any(key.endswith("picture") for block in self.blocks.values() for key in block.keys)

    def block_of(self, curve: Curve) -> str:
        return curve.block or next(iter(self.blocks))

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, curve in self.curves.items():
            self._check_curve(name, curve)
        named = {"units.driven_by": [self.units.driven_by], "recording.noise_share": self.recording.noise_share}
        for key, block in ((key, one) for key, blocks in named.items() for one in blocks if one):
            if block not in self.blocks:
                raise ValueError(f"{key} names {block!r}, which is no block. {suggest(block, self.blocks)}")
        forms = self._curve_forms
        for name, measure in self.measures.items():
            values = [key for key, form in forms.items() if form == "value"]
            for key, (needed, kind) in measure.inputs.items():
                known = {"curve": list(self.curves), "block": list(self.blocks), "measure": values}[kind]
                for one in set(needed) - set(known):
                    raise ValueError(
                        f"measures.{name}.{key} names {one!r}, which is no fitting {kind}. {suggest(one, known)}"
                    )
            for taken in set(measure.forms(name)) & set(forms):
                raise ValueError(f"measures.{name} makes {taken}, a name that is taken. Rename it.")
            forms |= measure.forms(name)
        for panel in self.panels:
            _check_panel(panel, forms)
        return self

    def list_estimate_keys(self, layers: Sequence[str] = ("*",)) -> list[str]:
        """Return patterns of the summary keys that have intervals. `layers` also holds the areas, in lower case."""
        suffixes = []
        area_keys = []
        for name, measure in self.measures.items():
            for output, form in measure.forms(name).items():
                if form == "conditions":
                    suffixes += [f"{output}_{condition}" for condition in self._list_conditions(measure)]
                elif "layers" in PANELS[form]:
                    suffixes.append(output)
            if measure.kind == "latency":
                area_keys += [format_area_key(name, area) for area in layers]
        return [*(f"{layer}_{suffix}" for layer in layers for suffix in suffixes), *area_keys]

    def _list_conditions(self, measure: AnyMeasure) -> list[str]:
        if measure.kind == "class-preference":
            return list(measure.classes)
        if measure.kind != "decode":
            return list(TRIAL_CONDITIONS)
        curve = self.curves[measure.curve]
        key = curve.along[-1]
        values = (
            self.recording.times
            if key == TIME
            else list_explicit_values(key, self.blocks[self.block_of(curve)].sweep[key])
        )
        if values is None or curve.period:
            return ["*"]
        return list(dict.fromkeys(name_condition(value, key) for value in values))

    @property
    def _curve_forms(self) -> dict[str, Form]:
        forms: dict[str, Form] = {EXAMPLES: "images"}
        for name, curve in self.curves.items():
            forms[name] = "curve" if len(curve.along) == 1 else "map" if len(curve.along) == 2 else "data"
        return forms

    @property
    def shown_panels(self) -> list[Panel]:
        """The stimuli, and then the protocol's panels. If it names none, each array gets the plainest that draws it.

        A histogram draws in the distributions that its measure is tested against.
        """
        forms = self._curve_forms | {
            key: form for name, one in self.measures.items() for key, form in one.forms(name).items()
        }
        del forms[EXAMPLES]
        plain = [
            Panel(kind=PANELS[form][0], data=name) for name, form in forms.items() if form not in ("data", "points")
        ]
        examples = Panel(kind="images", data=EXAMPLES, title="Stimuli", caption="A random few. Each row has one scale.")
        panels = [examples, *(self.panels or plain)]
        for measure in (one for one in self.measures.values() if isinstance(one, Distribution)):
            monkey = {f"{key}_{control}": one for key, one in measure.monkey.items() for control in self.controls}
            for place, panel in enumerate(panels):
                if (panel.kind, panel.data) == ("histogram", measure.of):
                    panels[place] = panel.model_copy(update={"monkey": monkey | measure.monkey | panel.monkey})
        return panels

    def _check_curve(self, name: str, curve: Curve) -> None:
        if curve.block not in self.blocks and (curve.block or len(self.blocks) > 1):
            raise ValueError(f"curves.{name}.block must name a block. {suggest(curve.block or '', self.blocks)}")
        if name == EXAMPLES:
            raise ValueError(f"curves.{name} has a name that is taken. Rename it.")
        swept = list(self.blocks[self.block_of(curve)].sweep)
        if TIME in curve.parameters and not self.recording.duration_ms:
            raise ValueError(
                f"curves.{name} names {TIME}, but only steady states are recorded. Give recording.duration_ms."
            )
        if sorted(key for key in curve.parameters if key != TIME) != sorted(swept) or curve.parameters.count(TIME) > 1:
            raise ValueError(f"curves.{name} must name each of {', '.join(swept)} once, in along or in reduce.")
        for key in (key for key, values in curve.at.items() if len(values) > 1):
            if key not in (*curve.along, *curve.reduce):
                raise ValueError(f"curves.{name}.at keeps several values of {key}. Name it in along or in reduce, too.")


AnyProtocol = Protocol | ComparisonProtocol | LearningProtocol | CircuitProtocol | DecodingProtocol | CodingProtocol


def _check_panel(panel: Panel, forms: Mapping[str, Form]) -> None:
    for name in panel.data, panel.against or panel.data:
        if name not in forms:
            raise ValueError(f"panels name {name}, which is no curve or measure. {suggest(name, forms)}")
        if panel.kind not in (kinds := PANELS[forms[name]]):
            raise ValueError(
                f"panels draw {name} as {panel.kind}, which cannot show it. Use {' or '.join(kinds) or 'another'}."
            )
    if panel.kind == "scatter":
        measures = {
            name.rpartition("_")[0] if forms[name] == "points" else ""
            for name in (panel.data, panel.against or panel.data)
        }
        if not panel.against or len(measures) > 1:
            raise ValueError(f"panels scatter {panel.data}. Give against: a like array, for the x axis.")


def load_protocol(source: str | Path | Mapping[str, Any], settings: Settings | None = None) -> AnyProtocol:
    """Read a bundled protocol, a TOML file, or the same as a dictionary.

    A key without effect and a claim on an unknown key are errors. If `settings` or `extends` only made an inherited
    one so, the key is removed and the claim becomes optional.
    """
    source_name = origin_of(source)
    protocol = _parse_protocol(source, settings)
    parent = _load_parent(source, settings)
    unused_keys = validate_unused_keys(protocol, parent, source_name)
    if unused_keys:
        protocol = _parse_protocol(source, {**(settings or {}), **dict.fromkeys(unused_keys, UNSET)})
    if parent and protocol.claims:
        protocol = protocol.model_copy(update={"claims": mark_optional_claims(protocol, parent)})
    estimate_keys = protocol.list_estimate_keys()
    validate_claim_keys(protocol.claims or (), estimate_keys, source_name)
    if protocol.kind != "compare":
        unit_counts = ["*_units", "*_driven_units"] if protocol.kind == "sweep" else []
        validate_distinct_keys([*estimate_keys, *unit_counts], source_name)
    return protocol


def _load_parent(source: str | Path | Mapping[str, Any], settings: Settings | None) -> AnyProtocol | None:
    """Return the protocol without `settings`, or else the one that it extends, if that is valid alone."""
    parent = source if settings else None
    if not settings and not isinstance(source, Mapping):
        parent = find_parent(source, bundled.protocols())
    with suppress(NeurosimError):
        return None if parent is None else load_protocol(parent)
    return None


def _parse_protocol(source: str | Path | Mapping[str, Any], settings: Settings | None) -> AnyProtocol:
    if isinstance(source, Mapping):
        table = dict(source)
    else:
        table = read_toml(source, bundled.protocols(), "protocol")
        sets = {"sweep": PICTURE_SETS, "circuits": ("photographs",)}.get(str(table.get("kind", "sweep")), ())
        if isinstance(pictures := table.get("pictures"), str) and pictures not in (*sets, UNSET):
            table["pictures"] = str(Path(source).parent / pictures)
        if isinstance(model := table.get("model"), str) and model not in (*bundled.networks(), UNSET):
            table["model"] = str(Path(source).parent / model)
        match table:
            case {"task": {"network": str(network)}} if network not in bundled.networks():
                table["task"]["network"] = str(Path(source).parent / network)
        conditions = table.get("conditions")
        for own in table, *(conditions.values() if isinstance(conditions, dict) else ()):
            match own:
                case {"scenes": {"pictures": str(folder)}}:
                    own["scenes"]["pictures"] = str(Path(source).parent / folder)
    table, origin = apply_settings(table, settings), origin_of(source)
    if table.get("kind", "sweep") not in (*KINDS, UNSET):
        raise NeurosimError(f"{origin}: kind is {table['kind']!r}. {suggest(str(table['kind']), KINDS)}")
    if table.get("kind") == "compare":
        return ComparisonProtocol.parse(_without_unset(table), origin)
    if table.get("kind") == "circuits":
        return CircuitProtocol.parse(_without_unset(table), origin)
    if table.get("kind") == "code":
        common = {key: table.pop(key) for key in Recipe.model_fields if key in table}
        if isinstance(conditions := table.get("conditions", {"all": {}}), dict):
            table["conditions"] = _on_top_of(common, conditions)
            _refuse_overridden(settings or {}, conditions, origin)
        return CodingProtocol.parse(_without_unset(table), origin)
    for kind, shared, described in ("learn", "plasticity", LearningProtocol), ("decode", "decoder", DecodingProtocol):
        if table.get("kind") == kind:
            if isinstance(table.get(shared), dict) and isinstance(table.get("conditions"), dict):
                _validate_shared_keys(shared, table[shared], table["conditions"], settings or {}, origin)
                table["conditions"] = _on_top_of(table.pop(shared), table["conditions"])
            return described.parse(_without_unset(table), origin)
    return Protocol.parse(_with_blocks(table, origin), origin)


def load_sweep(source: str | Path | Mapping[str, Any], settings: Settings | None = None) -> Protocol:
    if not isinstance(protocol := load_protocol(source, settings), Protocol):
        raise NeurosimError(f"{origin_of(source)}: has no stimuli of its own. Choose a protocol that draws some.")
    return protocol


def load_folder(source: str | Path, settings: Settings) -> dict[str, AnyProtocol] | None:
    """Read every protocol of a bundled folder or the user's, if `source` is one.

    A setting is for them all, unless it starts with one's name and a dot.
    """
    if isinstance(source, str) and source in bundled.protocols():
        return None
    folder = bundled.suites().get(source, Path(source)) if isinstance(source, str) else source
    if not folder.is_dir():
        return None
    files = {
        p.stem: p for p in natsorted(folder.iterdir()) if p.suffix.lower() == ".toml" and not p.name.startswith(".")
    }
    if not files:
        raise NeurosimError(f"{source}: holds no protocols. Give a folder of .toml files.")
    shared = {key: value for key, value in settings.items() if key.split(".")[0] not in files}
    return {
        name: load_protocol(
            name if bundled.protocols().get(name) == path else path,
            shared | {key[len(name) + 1 :]: value for key, value in settings.items() if key.startswith(f"{name}.")},
        )
        for name, path in files.items()
    }


def files_of(protocol: AnyProtocol) -> list[str]:
    """The files and folders that it names."""
    named = [getattr(protocol, key, None) for key in ("pictures", "model", "groups", "locations")]
    if protocol.kind == "code":
        named += [one.scenes.pictures for one in protocol.conditions.values()]
    elif protocol.kind == "learn":
        named.append(getattr(protocol.task, "network", None))
    elif protocol.kind == "decode" and protocol.dataset:
        named.append(str(usual_folder(protocol.dataset)))
    return [name for name in named if isinstance(name, str) and name and split_part(name, required=False)[0].exists()]


def spelt_out(protocol: AnyProtocol) -> str:
    """As text, with any network that its task builds."""
    network = getattr(protocol.task, "network", None) if protocol.kind == "learn" else None
    return to_toml(protocol) + (to_toml(load_network(network)) if isinstance(network, str) else "")


def origin_of(source: str | Path | Mapping[str, Any]) -> str:
    return "protocol" if isinstance(source, Mapping) else str(source)


def _with_blocks(table: dict[str, Any], origin: str) -> dict[str, Any]:
    """`stimulus`, `fixed` and `sweep` at the top are the one block, or else what all the blocks share."""
    shared = {key: table[key] for key in Block.model_fields if key in table}
    table = {key: value for key, value in table.items() if key not in shared}
    if "blocks" not in table:
        block = Block.parse(_without_unset(shared), origin)
        table["blocks"] = {block.stimulus if isinstance(block.stimulus, str) else "stimulus": block}
    elif isinstance(table["blocks"], dict):
        table["blocks"] = _on_top_of(shared, table["blocks"])
    return _without_unset(table)


def _on_top_of(shared: dict[str, Any], members: dict[str, Any]) -> dict[str, Any]:
    return {name: apply_settings(shared, own) if isinstance(own, dict) else own for name, own in members.items()}


def _validate_shared_keys(
    table_name: str, shared: dict[str, Any], conditions: dict[str, Any], settings: Settings, source_name: str
) -> None:
    """Raise an error for a setting of the shared table that every condition replaces."""
    tables = {name: table for name, table in conditions.items() if isinstance(table, dict)}
    for key in shared:
        if f"{table_name}.{key}" in settings and tables and all(key in table for table in tables.values()):
            raise NeurosimError(
                f"{source_name}: {table_name}.{key} has no effect, because each condition has its own. "
                f"Set conditions.{next(iter(tables))}.{key}."
            )


def _refuse_overridden(settings: Settings, conditions: dict[str, Any], origin: str) -> None:
    owns = {name: own for name, own in conditions.items() if isinstance(own, dict)}
    for key, (table, _, inner) in ((key, key.partition(".")) for key in settings if owns):
        if all(isinstance(own.get(table), dict) and inner in own[table] for own in owns.values()):
            raise NeurosimError(f"{origin}: each condition has its own {key}. Set conditions.{min(owns)}.{key}.")


def _without_unset(table: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_unset(value) if isinstance(value, dict) else value
        for key, value in table.items()
        if not (isinstance(value, str) and value == UNSET)
    }
