"""A global pool that skips most positions equals the pool of all of them."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from helpers import patchy_image, photograph, random_model, respond
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import neurosim
from neurosim.engines.fast import skipping
from neurosim.model.network import Network


def network(orientations, window, afferents, types, stride=3, q=0, sigma=0.7):
    layers = {
        "s1": {
            "area": "V1",
            "operation": "gabor",
            "sizes_px": [5, 9],
            "orientations_deg": list(range(0, 180, 5))[:orientations],
        },
        "c1": {"area": "V1", "operation": "max", "source": "s1", "window": 4, "stride": [stride, 5]},
        "s2": {
            "area": "V4",
            "operation": "gaussian",
            "source": "c1",
            "window": window,
            "types": types,
            "afferents": afferents,
            "sigma": sigma,
        },
        "c2": {"area": "V4", "source": "s2", "window": "global"}
        | ({"operation": "softmax", "q": q} if q else {"operation": "max"}),
    }
    return Network.parse({"layers": layers}, "skipping")


def pictures(rng, shape):
    steps = np.indices(shape)[1] // 6 % 2
    return [photograph("camera", shape) / 255, patchy_image(rng, shape), steps * 1.0, np.full(shape, 0.5)]


@settings(max_examples=25)
@given(
    st.sampled_from([3, 4, 5, 35]),
    st.integers(4, 7),
    st.sampled_from([("all", 0), (5, 0), (43, 0), (16, 16), (43, 33)]),
    st.integers(0, 999),
)
def test_any_dictionary_on_any_picture(orientations, window, kind, seed):
    rng, (afferents, q) = np.random.default_rng(seed), kind
    model = random_model(network(orientations, window, afferents, int(rng.integers(32, 80)), q=q), rng)
    for image in pictures(rng, tuple(rng.integers(16, 60, 2).tolist())):
        found = respond(model, [image], {"c2": None})["c2"][0]
        assert_allclose(found, reference.respond(model, image)["c2"], atol=1e-5, rtol=0)


def test_more_positions_than_are_bounded_at_once():
    model = random_model(network(4, 4, "all", 40, stride=1), np.random.default_rng(0))
    image = photograph("coffee", (100, 130)) / 255
    assert_allclose(respond(model, [image], {"c2": None})["c2"][0], reference.respond(model, image)["c2"], atol=1e-5)


@pytest.mark.parametrize("q", [0, 16])
@pytest.mark.parametrize(("factor", "sigma"), [(1e-3, 0.3), (0.3, 0.03), (0.3, 0.1), (40, 100)])
def test_sixteen_bits_lose_no_winner_whatever_the_size_of_the_weights(factor, sigma, q):
    rng = np.random.default_rng(0)
    model = random_model(network(4, 6, 120, 40, q=q, sigma=sigma), rng)
    (group,) = model.weights["s2"]
    model = replace(model, weights={"s2": (replace(group, values=group.values * np.float32(factor)),)})
    for image in pictures(rng, (70, 90)):
        found = respond(model, [image], {"c2": None})["c2"][0]
        assert_allclose(found, reference.respond(model, image)["c2"], atol=1e-12, rtol=2e-3)


@pytest.mark.parametrize("model", ["standard", "serre2007"])
def test_bundled_sparse_types_equal_the_pool_of_every_window(model, monkeypatch):
    images = np.stack(pictures(np.random.default_rng(0), (90, 100)))
    skipped = neurosim.extract(model, images, resize=False)
    monkeypatch.setattr("neurosim.engines.fast.plan.can_skip", lambda *_: False)
    whole = neurosim.extract(model, images, resize=False)
    for name in "c2b", "c3":
        assert_allclose(skipped[name], whole[name], atol=1e-9, rtol=2e-5)


@pytest.fixture
def bounded(monkeypatch):
    """Whether the bounds served for all types, each time that they were tried."""
    outcomes, nearest = [], skipping.nearest

    def watched(*arguments):
        outcomes.append(not len(left := nearest(*arguments)))
        return left

    monkeypatch.setattr(skipping, "nearest", watched)
    return outcomes


def test_the_bundled_dictionary_is_bounded_and_equals_every_window(bounded):
    images = np.stack(pictures(np.random.default_rng(0), (90, 100)))
    found = neurosim.extract("serre2005", images, layers="s2,c2", resize=False, distance=True, jobs=1)
    assert bounded[:4] == [True] * 4
    by_type = found["s2"].values[:, np.argsort(found["s2"].feature.values)].reshape(len(images), 4000, -1)
    assert_allclose(found["c2"], by_type.min(2), atol=1e-4, rtol=0)


def test_bounds_that_exclude_too_little_give_way(bounded):
    rng = np.random.default_rng(0)
    model, image = random_model(network(8, 3, "all", 200), rng), rng.random((200, 200))
    assert_allclose(respond(model, [image], {"c2": None})["c2"][0], reference.respond(model, image)["c2"], atol=1e-5)
    assert not all(bounded)
