"""Learning a model, from nothing or from another."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from neurosim.api.arguments import Names, apply_pixel_max, checked_seed, split_names
from neurosim.api.recording import record_call
from neurosim.api.subjects import learnt_cells
from neurosim.engines import check_engine
from neurosim.errors import NeurosimError
from neurosim.io import bundled
from neurosim.io.files import file_kind
from neurosim.io.models import load_model, save_model
from neurosim.io.pictures import Images
from neurosim.io.toml import Settings, apply_settings, network_from, read_toml, to_toml
from neurosim.jobs.fingerprints import compute_fingerprint
from neurosim.jobs.work import open_work
from neurosim.learning.coding.cells import Cells
from neurosim.model.layers import Filtering, LearntFilters, Tuning
from neurosim.model.network import Network, select_layers
from neurosim.model.responder import Progress, silent
from neurosim.model.result import Result
from neurosim.model.rules import AT_ONCE, READ_BY
from neurosim.model.weights import Model, Prototypes

FILTER_KEYS = ("rule", "subspace_size", "patches", "max_iter")


@record_call
def learn(
    network: str | Path | Model,
    images: Images,
    output: str | Path | None = None,
    *,
    rule: str | None = None,
    frames: bool = False,
    start: str | Path | Model | Result | Cells | None = None,
    layers: Names = (),
    engine: str = "numba",
    skip_bad: bool = False,
    resume: bool = False,
    pixel_max: float | None = None,
    seed: int = 0,
    settings: Settings | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Model:
    """Learn the weights of a bundled network or TOML file from the bottom up, or go on from a model's.

    With `frames`, the images are successive frames; otherwise each is a still, which is set in motion.
    `start` is a model whose weights the network begins with. Then only `layers` learn, if any are named, with those
    above them. `rule` replaces that of `layers`, or else of each retinotopic S layer. `engine` runs the Hebbian rules.
    If `start` is learnt `Cells`, or a coding protocol's result, its filters take the place of the first layer's.
    `skip_bad` leaves out images that cannot be read.
    """
    from neurosim.jobs.checkpoints import Checkpoints
    from neurosim.learning.experience import learning_fit, make_experience
    from neurosim.learning.hierarchy import Course
    from neurosim.learning.sequences import open_good

    images = apply_pixel_max(images, pixel_max)
    cells = learnt_cells(start)
    origin, table, earlier = _sources(network, None if cells else start)  # type: ignore[arg-type]
    if cells:
        table, earlier = _on_cells(origin, table, cells)
    described, chosen = _described(origin, table, split_names(layers), rule, settings or {})
    if chosen and earlier is None:
        raise NeurosimError(f"{origin}: --layers leaves the other layers as they are. Give their weights with --from.")
    first = Model(described, _inherited(earlier, described, chosen) if earlier else {}, origin)
    seed, engine = checked_seed(seed), check_engine(engine)
    with open_work(output, overwrite, resume) as work:
        pictures = open_good(images, described, learning_fit(described.retina), skip_bad, jobs, progress)
        if "learning.motion" in (settings or {}) and (frames or all(item.is_video for item in pictures.items)):
            raise NeurosimError(
                f"{pictures.origin}: is shown as frames, and learning.motion is for stills. Leave it out."
            )
        if work.journal:
            given = [to_toml(described), chosen, frames, engine, seed, list(pictures.skipped)]
            work.journal.begin(partial(compute_fingerprint, images), first.weights_hash, given)
        experience = make_experience(
            pictures, described.retina, described.learning, frames, seed, progress, described.detectors
        )
        checkpoints = Checkpoints(work.journal) if work.journal else None
        model = Course(first, experience, seed, chosen, engine, jobs, progress, checkpoints).run()
        notes = {"order": described.learning.order} | ({"started_from": earlier.weights_hash} if earlier else {})
        model = replace(model, summary={**model.summary, **notes, **pictures.summary}, skipped=pictures.skipped)
        if output is not None:
            save_model(model, output, overwrite=overwrite)
    return model


def _sources(network: str | Path | Model, start: str | Path | Model | None) -> tuple[str, dict[str, Any], Model | None]:
    """The network's name and keys, and the model that it goes on from. A control's shuffling is not handed down."""
    earlier = None if start is None else load_model(start)
    if earlier:
        earlier.require_weights(earlier.network.layers)
    if not isinstance(network, Model) and (network in bundled.networks() or not file_kind(network)):
        return str(network), read_toml(network, bundled.networks(), "network"), earlier
    own = load_model(network)
    table = own.network.model_dump(mode="json", exclude_none=True, exclude={"learning": {"order"}})
    return own.origin, table, earlier or (own if own.weights else None)


def _on_cells(origin: str, table: dict[str, Any], cells: Cells) -> tuple[dict[str, Any], Model]:
    """The network's keys with these cells as its first layer, and that layer's weights. Its bands keep their steps."""
    from neurosim.learning.coding.fitting import as_weights

    layers, (group,) = network_from(table, origin).layers, as_weights(cells)
    firsts = {name: layer for name, layer in layers.items() if isinstance(layer, Filtering)}
    if len(firsts) != 1:
        raise NeurosimError(f"{origin}: has no single layer of filters for {cells.origin} to replace. Use another.")
    ((name, layer),) = firsts.items()
    own = {"operation": "filters", "types": len(group), "subspace_size": cells.subspace_size, "rule": cells.name}
    own |= {"sizes_px": [size - min(layer.sizes_px) + group.window for size in layer.sizes_px]}
    table = table | {"layers": table["layers"] | {name: layer.model_dump(include=set(Filtering.model_fields)) | own}}
    return table, Model(network_from(table, origin), {name: (group,)}, cells.origin)


def _described(
    origin: str, table: dict[str, Any], layers: list[str], rule: str | None, settings: Settings
) -> tuple[Network, list[str]]:
    """The network with its rules, and the layers that were asked to learn."""
    network = network_from(table, origin, settings)
    try:
        chosen = select_layers([*network.learnt_filters, *network.tuned], {}, layers, ())
    except NeurosimError as error:
        raise NeurosimError(f"{origin}: among the layers with weights, {error}") from None
    if rule is not None:
        simple = [
            name for name, one in network.tuned.items() if one.operation != "weighted" and not network.is_global(name)
        ]
        rules = {f"layers.{name}.rule": rule.lower() for name in chosen or simple or network.tuned}
        network = network_from(table, origin, rules | dict(settings))
    for name, layer in network.tuned.items():
        for key in apply_settings({}, settings).get("layers", {}).get(name, {}).get("plasticity", ()):
            if layer.rule not in READ_BY[key]:
                raise NeurosimError(
                    f"{origin}: layers.{name}.plasticity.{key} does nothing under the rule {layer.rule}. "
                    f"Leave it out, or choose from {', '.join(READ_BY[key])}."
                )
    return network, chosen


def _inherited(earlier: Model, network: Network, chosen: list[str]) -> dict[str, tuple[Prototypes, ...]]:
    """A layer has no use for old weights if it starts afresh, or stands on one that does."""
    weights: dict[str, tuple[Prototypes, ...]] = {}
    learning: dict[str, LearntFilters | Tuning] = {**network.learnt_filters, **network.tuned}
    for name, layer in learning.items():
        at_once = layer.rule in AT_ONCE or isinstance(layer, LearntFilters)
        afresh = name not in earlier.weights or (at_once and name in (chosen or network.tuned))
        if afresh or any(one not in weights for one in network.upstream(layer.source) if one in learning):
            continue
        old = earlier.network.layers[name]
        if isinstance(layer, LearntFilters) and any(
            getattr(old, key, None) != getattr(layer, key) for key in FILTER_KEYS
        ):
            raise NeurosimError(
                f"{earlier.origin}: its {name} was learnt with another {' or '.join(FILTER_KEYS)}. "
                f"Make them agree, or name {name} in --layers to learn it afresh."
            )
        try:
            weights |= replace(earlier, weights={name: earlier.weights[name]}).with_network(network).weights
        except NeurosimError:
            if name not in chosen:
                raise NeurosimError(
                    f"{earlier.origin}: its {name} has other types, sizes, afferents or sources than the network's. "
                    f"Make them agree, or name {name} in --layers to learn it afresh."
                ) from None
    return weights
