from dataclasses import replace

import h5py
import numpy as np
from hypothesis import strategies as st
from PIL import Image

import neurosim
from neurosim.io.bundled import PHOTOGRAPHS
from neurosim.model.layers import Tuning
from neurosim.model.network import Network
from neurosim.model.weights import Model, Prototypes, afferent_count

TINY = {
    "retina.field_deg": 48 * 7 / 256,
    "layers.s1.sizes_px": [7, 9, 11, 13],
    "layers.c1": {"bands": [[0, 1], [2, 3]], "window": [8, 10], "stride": [3, 5]},
    "layers.c2": {"bands": [[0, 1]], "window": [8], "stride": [3]},
    "layers.s2.types": 12,
    "layers.s2b.types": 4,
    "layers.s3": {"types": 6, "afferents": 20},
    "layers.s4": {"types": 5, "afferents": 8},
    "learning.trace_frames": 10,
}


def contents(path):
    """Every dataset and attribute of an HDF5 file, except its provenance."""

    def add(name, node):
        attributes = {key: value for key, value in node.attrs.items() if not key.endswith("_LIST")}
        found[name] = attributes, node[()] if isinstance(node, h5py.Dataset) else None

    with h5py.File(path) as file:
        found = {"/": dict(file.attrs)}
        file.visititems(add)
    return {name: value for name, value in found.items() if not name.startswith("provenance")}


def photograph(name, shape):
    with Image.open(PHOTOGRAPHS / f"{name}.png") as image:
        return np.asarray(image.resize(shape[::-1]))


def stimuli(*images, frame_ms=40, colour=False):
    frames = [np.asarray(image, np.float32) / (255 if image.dtype == np.uint8 else 1) for image in images]
    frames = [f.reshape(-1, 3 if colour else 1, *f.shape[-2:]) for f in frames]
    ids = np.array([f"image{number}" for number in range(len(images))])
    return neurosim.Stimuli({"id": ids}, frames.__getitem__, [f.shape[-2:] for f in frames], 256 / 7, 0.5, frame_ms)


def respond(model, images, units=None, engine="numba", times=None, frame_ms=40, colour=False):
    shown = stimuli(*images, frame_ms=frame_ms, colour=colour)
    shown = replace(shown, pixels_per_deg=model.network.retina.pixels_per_deg)
    units = dict.fromkeys(model.network.layers) if units is None else units
    chunks = list(neurosim.make_engine(model, engine, shown.shapes[0]).respond(shown, units, times))
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in units}


def random_model(network, rng):
    weights = {}
    for name, layer in network.layers.items():
        if layer.operation == "filters":
            side = min(layer.sizes_px)
            weights[name] = (Prototypes(side, rng.normal(size=(layer.types, side * side)).astype(np.float32)),)
        if isinstance(layer, Tuning):
            groups = []
            for window, types in layer.groups:
                count, available = afferent_count(network, name, window), window**2 * network.channels(name)
                afferents = np.array([rng.permutation(available)[:count] for _ in range(types)], np.int32)
                values = rng.uniform(0.02, 0.4, (types, count)).astype(np.float32)
                if layer.operation == "dot-rectified":
                    values = 3 * (values - 0.2)
                groups.append(Prototypes(window, values, None if layer.afferents == "all" else afferents))
            weights[name] = tuple(groups)
    return Model(network, weights)


@st.composite
def networks(draw, pooling=("softmax", "max")):
    """Small networks that use every kind of layer, in every order that the description allows."""

    def pool(source, **geometry):
        operation, q = draw(st.sampled_from(pooling)), draw(st.sampled_from([1, 2, 5, 12, 32, 64]))
        geometry = {"window": draw(st.integers(1, 7)), "stride": draw(st.integers(2, 5))} | geometry
        operation = operation if geometry["window"] == "global" else draw(st.sampled_from([operation] * 2 + ["energy"]))
        p, r = draw(st.sampled_from([(2, 0.5), (1, 1), (3, 0.8)]))
        own = {"q": q, "p": p, "r": r, "centred": draw(st.booleans())}
        return {"area": "A", "operation": operation, "source": source, **own, **geometry}

    def tuning(source, channels, windows):
        window, dense = draw(windows), ["weighted", "dot-rectified"]
        operation = draw(st.sampled_from(["gaussian", "dot-sigmoid", *dense]))
        some = st.just("all") | st.integers(1, channels * min(window) ** 2)
        return dict(zip("pqr", draw(st.sampled_from([(3, 2, 1), (9, 8, 1), (2, 2, 0.5)])), strict=True)) | {
            "area": "A",
            "operation": operation,
            "source": source,
            "window": window,
            "types": [draw(st.sampled_from([1, 3, 17, 67])) for _ in window],
            "afferents": "all" if operation in dense else draw(some),
            "sigma": draw(st.floats(0.3, 1)),
            "relative_sigma": draw(st.booleans()),
            "slope": 6.0,
            "threshold": 0.05 if operation == "dot-rectified" else 0.6,
        }

    orientations, windows = draw(st.sampled_from([1, 4, 5])), st.lists(st.integers(1, 6), min_size=1, max_size=2)
    gabors = {"operation": "gabor", "orientations_deg": np.linspace(10, 170, orientations).tolist()}
    firsts = [gabors | {"phase_deg": phase} for phase in (0, 90, 30, [0, 90])]
    firsts += [
        {"operation": "filters", "types": orientations * size, "subspace_size": size, "rule": "isa"} for size in (1, 3)
    ]
    layers = {
        "s1": {"area": "V1", "sizes_px": [5, 7, 11], "rectify": draw(st.sampled_from(["half", "full"]))}
        | {"normalise": draw(st.booleans())}
        | draw(st.sampled_from(firsts)),
        "c1": (c1 := pool("s1", bands=[[0, 1], [2]], stride=[draw(st.integers(2, 4)), draw(st.integers(2, 7))])),
        "opponents": {"area": "V1", "operation": "opponent", "gains": [3, 0.5, 1]},
        "blobs": c1 | {"source": "opponents", "bands": [[0], [0]]},
        "n1": {"area": "A", "operation": "divisive", "source": draw(st.sampled_from([["c1"], ["blobs", "c1"]]))}
        | {"window": draw(st.integers(1, 4)), "r": draw(st.sampled_from([1, 2])), "gain": 0.4, "k": 0.1},
        "s2": tuning(draw(st.sampled_from(["c1", "n1"])), orientations, windows),
        "c2": pool("s2", bands=draw(st.sampled_from([[[0, 1]], [[1, 0]], [[0], [1]]]))),
        "c2_again": pool("c2", window="global"),
        "s3": tuning("c2", 1, st.just([2])),
        "c3": pool("s3", window="global"),
        "s4": tuning(["c2_again", "c3"], 2, st.just([1])),
    }
    return Network.parse({"layers": layers, "retina": {"colour": True}}, "random")


@st.composite
def timed_networks(draw, pooling=("softmax", "max"), noise=(0,)):
    table = draw(networks(pooling)).model_dump()
    for layer in table["layers"].values():
        layer |= {"tau_ms": draw(st.sampled_from([1, 1.5, 4])), "delay_ms": draw(st.sampled_from([0, 0, 1, 2.2]))}
        layer |= {
            "adaptation": draw(st.sampled_from([0, 0.7])),
            "adaptation_ms": 3,
            "noise": draw(st.sampled_from(noise)),
        }
    return Network.parse(table, "random")


def patchy_image(rng, shape):
    """Noise, with a black and a constant region, where normalisation is at its most delicate."""
    image = rng.random(shape, np.float32)
    image[: shape[0] // 2, : shape[1] // 2], image[-8:] = 0, 0.7
    return image
