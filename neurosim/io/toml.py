"""Network and protocol files: finding them, `extends`, `drop`, `areas` and `--set`."""

import tomllib
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import tomli_w

from neurosim.errors import NeurosimError, suggest
from neurosim.io import bundled
from neurosim.model.description import Description
from neurosim.model.key_usage import explain_unused_key, flatten_table
from neurosim.model.layers import Plasticity, Pooling, Tuning
from neurosim.model.network import Network
from neurosim.runtime.inputs import register_input

Settings = Mapping[str, Any]
"""Values that replace a file's own, by dotted key: {"layers.s2.sigma": 0.3}."""


def load_network(name: str | Path, settings: Settings | None = None) -> Network:
    """Read a bundled network or a TOML file."""
    return network_from(read_toml(name, bundled.networks(), "network"), str(name), settings)


def network_from(table: dict[str, Any], origin: str, settings: Settings | None = None) -> Network:
    origin = f"{origin} with {', '.join(settings)} set" if settings else origin
    changes = apply_settings({}, settings)
    merged = _drop(_on_top(table, changes, origin), origin)
    network = Network.parse(merged, origin)
    for key, reason in _find_unused_keys(changes, merged):
        # `learn` checks these, after it has applied --rule.
        if ".plasticity." not in key:
            raise NeurosimError(f"{origin}: {key} has no effect, because {reason}. Remove it.")
    return network


def _find_unused_keys(changes: Mapping[str, Any], merged: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each dotted key of `changes` that no layer of the network table `merged` reads, with the reason."""
    layers = merged.get("layers")
    if not isinstance(layers, dict):
        return
    for dotted_key in flatten_table(changes):
        match dotted_key.split(".", 2):
            case ["layers", name, key]:
                targets = [layers[name]] if name in layers else []
            case ["areas", area, key]:
                targets = [layer for layer in layers.values() if isinstance(layer, dict)]
                targets = [layer for layer in targets if area.lower() in (str(layer.get("area")).lower(), "all")]
            case _:
                continue
        reasons = [explain_unused_key(layer, key) for layer in targets]
        if reasons and all(reasons):
            yield dotted_key, str(reasons[0])


def _validate_network_file(table: Mapping[str, Any], merged: Mapping[str, Any], path: Path) -> None:
    """Raise an error for a key without effect, unless its value is the default or that of a bundled network.

    Stored networks spell out every key, and `standard` has values for the operation that a user may switch to.
    """
    if path in bundled.networks().values():
        return
    values = flatten_table(table)
    for dotted_key, reason in _find_unused_keys(table, merged):
        key = dotted_key.rpartition(".")[2]
        defaults = [
            schema.model_fields[key].default for schema in (Tuning, Pooling, Plasticity) if key in schema.model_fields
        ]
        value = values[dotted_key]
        if value not in defaults and (dotted_key, value) not in _list_bundled_unused_values():
            raise NeurosimError(f"{path}: {dotted_key} has no effect, because {reason}. Remove it.")


@cache
def _list_bundled_unused_values() -> list[tuple[str, Any]]:
    tables = [read_toml(name, bundled.networks(), "network") for name in bundled.networks()]
    return [(key, flatten_table(table)[key]) for table in tables for key, _ in _find_unused_keys(table, table)]


def find_parent(name: str | Path, known: Mapping[str, Path]) -> str | Path | None:
    """Return the bundled name or path that a valid TOML file `extends`."""
    path = known.get(name, Path(name)) if isinstance(name, str) else name
    return _resolve_parent(tomllib.loads(path.read_text(encoding="utf-8-sig")), path, known)


def _resolve_parent(table: Mapping[str, Any], path: Path, known: Mapping[str, Path]) -> str | Path | None:
    if "extends" not in table:
        return None
    parent = str(table["extends"])
    return parent if parent in known else path.parent / parent


def read_toml(
    name: str | Path, known: Mapping[str, Path], kind: str, children: tuple[Path, ...] = ()
) -> dict[str, Any]:
    """Read a bundled name or a path, on top of whatever it `extends`."""
    path = known.get(name, Path(name)) if isinstance(name, str) else name
    blame = f"{children[-1]}: extends " if children else ""
    if not path.is_file():
        raise NeurosimError(f"{blame}{name}: no such file or bundled {kind}. {suggest(Path(name).name, known)}")
    if any(path.samefile(child) for child in children):
        raise NeurosimError(f"{blame}{name}, and so itself. Extend another file.")
    register_input(path)
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise NeurosimError(f"{path}: is not a {kind} file: {error}. Save it as TOML, in UTF-8.") from None
    parent = _resolve_parent(table, path, known)
    table.pop("extends", None)
    base = {} if parent is None else read_toml(parent, known, kind, (*children, path))
    merged = _drop(_on_top(base, table, str(path)), str(path))
    if kind == "network":
        _validate_network_file(table, merged, path)
    return merged


def apply_settings(table: dict[str, Any], settings: Settings | None) -> dict[str, Any]:
    for key, value in (settings or {}).items():
        for step in reversed(key.split(".")):
            value = {step: value}
        table = _merge(table, value)
    return table


def parse_setting(text: str) -> tuple[str, Any]:
    """Split KEY=VALUE. The value is TOML, or else a word without its quotes."""
    key, equals, value = text.partition("=")
    if not equals:
        raise NeurosimError(f"--set {text}: has no value. Write it like --set layers.s2.sigma=0.3.")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value.strip()


def to_toml(description: Description) -> str:
    """Spell a description out whole, so that the text keeps its meaning if a default or a parent changes."""
    table = description.model_dump(mode="json", exclude_none=True)
    # tomli_w writes a table's subtables last, but the order of a sweep decides the ids of its stimuli.
    blocks = {name: block for name, block in table.get("blocks", {}).items() if isinstance(block, dict)}
    sweeps = [f"\n[blocks.{name}.sweep]\n{_format_in_order(block.pop('sweep'))}" for name, block in blocks.items()]
    return tomli_w.dumps(table) + "".join(sweeps)


def _format_in_order(table: Mapping[str, Any], prefix: str = "") -> str:
    """Return `table` as TOML with dotted keys, which keep their order. The keys must need no quotes."""
    lines = []
    for key, value in table.items():
        if not isinstance(value, dict):
            lines.append(prefix + tomli_w.dumps({key: value}))
        elif value:
            lines.append(_format_in_order(value, f"{prefix}{key}."))
        else:
            lines.append(f"{prefix}{key} = {{}}\n")
    return "".join(lines)


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both_tables else value
    return merged


def _on_top(base: dict[str, Any], changes: dict[str, Any], origin: str) -> dict[str, Any]:
    """`areas.V4.KEY` sets that key in every layer of the area, or of "all", unless the same changes set the layer's."""
    merged = _merge(base, changes)
    if not (isinstance(areas := changes.get("areas"), dict) and isinstance(layers := merged.get("layers"), dict)):
        return merged
    known = {name: str(layer.get("area")) for name, layer in layers.items() if isinstance(layer, dict)}
    for area, keys in sorted(areas.items(), key=lambda pair: pair[0].lower() != "all"):
        members = [name for name, own in known.items() if area.lower() in (own.lower(), "all")]
        if not members or not isinstance(keys, dict):
            choices = ", ".join(dict.fromkeys([*known.values(), "all"]))
            raise NeurosimError(
                f"{origin}: areas.{area} must name an area and a key, as in areas.V1.tau_ms. Use {choices}."
            )
        for name in members:
            sources = layers[name].get("source", [])
            inside = known[name] in (
                known.get(str(one)) for one in (sources if isinstance(sources, list) else [sources])
            )
            # An area's delay is that of the axons that enter it.
            layers = _merge(layers, {name: {k: v for k, v in keys.items() if not (inside and k == "delay_ms")}})
    del merged["areas"]
    return merged | {"layers": _merge(layers, changes.get("layers", {}))}


def _drop(table: dict[str, Any], origin: str) -> dict[str, Any]:
    if "drop" not in table or not isinstance(layers := table.get("layers"), dict):
        return table
    names = table["drop"] if isinstance(table["drop"], list) else [table["drop"]]
    for name in map(str, names):
        if name not in layers:
            raise NeurosimError(f"{origin}: drop names {name}, which is not a layer. {suggest(name, layers)}")
    rest = {key: value for key, value in table.items() if key != "drop"}
    return rest | {"layers": {name: layer for name, layer in layers.items() if name not in names}}
