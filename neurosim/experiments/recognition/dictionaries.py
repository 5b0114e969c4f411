"""The model that a condition reads: cut down to its layers, and with the dictionary that it asks for."""

from collections.abc import Sequence

import numpy as np

from neurosim.experiments.recognition.protocol import Source
from neurosim.io.pictures import Pictures
from neurosim.model.layers import Layer
from neurosim.model.responder import Progress
from neurosim.model.seeds import named_rng
from neurosim.model.weights import Model


def part_of(model: Model, layers: Sequence[str]) -> Model:
    """Only these layers, and those that feed them."""
    network, needed = model.network, model.network.upstream(layers)
    silence = tuple(name for name in needed if name in network.silenced)
    kept = {"layers": {name: network.layers[name] for name in needed}, "silence": silence, "readout": ()}
    weights = {name: groups for name, groups in model.weights.items() if name in needed}
    return Model(network.model_copy(update=kept), weights, model.origin)


def prepared(
    model: Model, source: Source, pictures: Pictures | None, seed: int, jobs: int | None, progress: Progress
) -> Model:
    """`model` with fewer types, and with random weights or those that it learns from `pictures`."""
    from neurosim.learning.experience import make_experience
    from neurosim.learning.hierarchy import Course
    from neurosim.learning.imprint import dealt

    network, weights = model.network, dict(model.weights)
    layers: dict[str, Layer] = dict(network.layers)
    below = {name for layer in network.tuned.values() for name in network.upstream(layer.source)}
    for name, layer in network.tuned.items():
        changes: dict[str, object] = {} if pictures is None else {"rule": source.rule}
        if source.types and name not in below:
            changes["types"] = tuple(min(source.types, count) for _, count in layer.groups)
            if name in weights:
                weights[name] = tuple(one.take(np.arange(min(source.types, len(one)))) for one in weights[name])
        layers[name] = layer.model_copy(update=changes)
    network = network.model_copy(update={"layers": layers})
    if pictures is not None:
        experience = make_experience(
            pictures, network.retina, network.learning, False, seed, detectors=network.detectors
        )
        experience = experience.reordered(named_rng(seed, "another order")) if source.reordered else experience
        start = Model(network, model.filter_weights, model.origin)
        return Course(start, experience, seed, jobs=jobs, progress=progress).run()
    if source.dictionary == "random":
        weights |= {name: dealt(weights[name], named_rng(seed, f"random {name}")) for name in network.tuned}
    return Model(network, weights, model.origin)


def shared_types(model: Model, other: Model) -> float:
    """The share of one model's types whose weights the other has, too."""
    own, theirs = (
        [row.tobytes() for name in one.network.tuned for group in one.weights[name] for row in group.values]
        for one in (model, other)
    )
    return sum(map(set(theirs).__contains__, own)) / len(own) if own else 1.0
