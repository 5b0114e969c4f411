"""Control dictionaries: a network's layers again, beside the originals, with weights that were not learnt so."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from neurosim.experiments.recognition.dictionaries import part_of, prepared
from neurosim.experiments.recognition.protocol import Source
from neurosim.io.pictures import Images, open_pictures
from neurosim.model.network import Network
from neurosim.model.responder import Progress
from neurosim.model.weights import Model

Control = Literal["imprinted", "random"]


def with_controls(
    model: Model,
    layers: Sequence[str],
    controls: Sequence[Control],
    pictures: Images,
    seed: int,
    jobs: int | None,
    progress: Progress,
) -> Model:
    """Add `<layer>_<control>` for each layer that leads to `layers` and depends on weights.

    An imprinted dictionary comes from `pictures`. A random one has the model's own weights, dealt out anew.
    """
    network, needed = model.network, model.network.upstream(layers)
    tuned = set(needed) & set(network.tuned)
    copied = [name for name in needed if tuned & set(network.upstream([name]))]
    model.require_weights(layers)
    described, weights = dict(network.layers), dict(model.weights)
    part = part_of(replace(model, network=network.model_copy(update={"silence": ()})), layers)
    for control in controls:
        shown = open_pictures(pictures) if control == "imprinted" else None
        found = prepared(part, Source(dictionary="random", rule="imprint"), shown, seed, jobs, progress).weights
        names = {name: f"{name}_{control}" for name in copied}
        for name, copy in names.items():
            sources = tuple(names.get(source, source) for source in network.layers[name].source)
            described[copy] = network.layers[name].model_copy(update={"source": sources})
        weights |= {names[name]: found[name] for name in tuned}
    joined = Network.parse(network.model_copy(update={"layers": described}).model_dump(), model.origin)
    return replace(model, network=joined, weights=weights)
