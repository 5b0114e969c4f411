import os
import platform
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import reference
from helpers import networks, patchy_image, photograph, random_model, respond, stimuli, timed_networks
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import neurosim
from neurosim.engines.fast.engine import FastEngine
from neurosim.engines.fast.filtering import pack_filters
from neurosim.engines.fast.simd import LANES
from neurosim.model.geometry import build_geometry
from neurosim.model.network import Network

shapes, seeds = st.tuples(st.integers(12, 45), st.integers(12, 45)), st.integers(0, 2**32)


@given(networks(), shapes, seeds)
def test_any_network_follows_the_equations(network, shape, seed):
    rng = np.random.default_rng(seed)
    model, image = random_model(network, rng), np.stack([patchy_image(rng, shape) for _ in "rgb"])
    rates = respond(model, [image], colour=True)
    for name, expected in reference.respond(model, image).items():
        assert_allclose(rates[name][0], expected, atol=1e-4, rtol=0, err_msg=name)


@given(networks(), shapes, seeds)
def test_chosen_units_equal_those_of_the_whole_network(network, shape, seed):
    rng = np.random.default_rng(seed)
    model, image = random_model(network, rng), rng.random(shape, np.float32)
    whole, geometry = respond(model, [image]), build_geometry(network, shape)
    chosen = {name: rng.integers(geometry[name].size, size=rng.integers(1, 4)) for name in rng.choice(network.order, 2)}
    for name, rates in respond(model, [image], chosen).items():
        assert_allclose(rates, whole[name][:, chosen[name]], atol=1e-6, rtol=0)


@settings(max_examples=15)
@given(timed_networks(), seeds)
def test_any_time_course(network, seed):
    rng = np.random.default_rng(seed)
    model, film = random_model(network, rng), np.stack([patchy_image(rng, (13, 17)), rng.random((13, 17), np.float32)])
    expected = reference.time_course(model, film[[0] * 3 + [1] * 9])
    some = {name: rng.integers(len(expected[name]), size=3) for name in ("s2", "s3", "c2")}
    # Pools keep their S units in tiles, which hold all of a sample, or only part of it.
    for units in dict.fromkeys(network.layers), some | {"s4": None}, some:
        for name, rates in respond(model, [film], units, times=np.arange(13.0), frame_ms=3).items():
            chosen = slice(None) if units[name] is None else units[name]
            assert_allclose(rates[0], expected[name][chosen], atol=2e-4, rtol=0, err_msg=name)


@pytest.mark.parametrize("lanes", sorted({4, 8, 16} - {LANES}))
def test_other_vector_widths_follow_the_equations(lanes, tmp_path):
    """A feature that is added and taken away again sets the width, and the processor need not have it."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        pytest.skip("the features are x86's")
    features = {4: "", 8: "+avx,-avx", 16: "+avx512f,-sse3"}[lanes]
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    tests = [f"{__file__}::test_any_network_follows_the_equations", f"{__file__}::test_any_time_course"]
    tests.append(f"{Path(__file__).parent}/test_skipping.py::test_any_dictionary_on_any_picture")
    tests.append(f"{__file__}::test_mirrored_filters_follow_the_equations")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-n0", *tests], env=os.environ | target, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout


@settings(max_examples=30)
@given(
    st.lists(st.sampled_from([0, 45, 90, 135]), min_size=1, unique=True),
    st.sampled_from(["full", "half"]),
    st.booleans(),
    st.tuples(st.integers(16, 24), st.sampled_from([16, 17, 40, 129])),
)
def test_mirrored_filters_follow_the_equations(orientations, rectify, normalise, shape):
    s1 = {"area": "V1", "operation": "gabor", "sizes_px": [3, 7, 15], "orientations_deg": orientations}
    network = Network.parse({"layers": {"s1": s1 | {"rectify": rectify, "normalise": normalise}}}, "mirrored")
    model, image = random_model(network, None), patchy_image(np.random.default_rng(0), shape)
    assert pack_filters(model.filter_banks("s1"), np.full(3, 40), -1.0, normalise)[0].by_quadrants
    found = respond(model, [image], {"s1": None})["s1"][0]
    assert_allclose(found, reference.respond(model, image)["s1"], atol=1e-5, rtol=0)


@pytest.mark.parametrize("model", ["standard", "serre2007", "serre2005", "ventral"])
def test_a_response_depends_on_neither_batch_nor_threads(model):
    images = np.stack([photograph(name, (110, 120)) for name in ("camera", "coffee", "brick")])
    options = {"layers": "c2" if model == "serre2005" else "c2,s4", "grid": 5, "resize": False}
    together = neurosim.extract(model, images, jobs=3, **options)
    for alone in (neurosim.extract(model, images[1], jobs=jobs, **options) for jobs in (1, 3)):
        for name in together:
            assert_array_equal(together[name][1], alone[name][0])


def test_only_what_is_asked_for_is_computed():
    engine = FastEngine(neurosim.load_model("standard"))
    plan, _ = engine._planner({"c2": engine.units["c2"].central()[:1]}, in_time=False)((256, 256))
    assert [step.name for step in plan.steps] == ["c1", "c2"]
    assert plan.demands["c2"].size == 1
    assert plan.demands["c1"].size < engine.units["c1"].size / 50


def test_no_s_map_is_stored():
    engine = FastEngine(neurosim.load_model("standard"), jobs=1)
    tracemalloc.start()
    next(engine.respond(stimuli(photograph("camera", (256, 256))), {"s4": None}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * engine.units["s2"].size / 2


def test_grid_averages_each_band(tiny):
    image = photograph("camera", (48, 48))
    fine, coarse = reference.maps(tiny, image / 255)["c1"]
    cells = neurosim.extract(tiny, image, layers="c1", grid=2)["c1"].values.reshape(2, 4, 2, 2)
    assert_allclose(cells[0], fine.reshape(4, 2, 8, 2, 8).mean((2, 4)), atol=1e-6)
    assert_allclose(cells[1], coarse.reshape(4, 2, 5, 2, 5).mean((2, 4)), atol=1e-6)


def test_mixed_shapes_need_global_layers_or_a_grid(tiny):
    images = [photograph("camera", (48, 48)), photograph("coffee", (40, 70))]
    with pytest.raises(neurosim.NeurosimError, match=r"1: reaches the retina as 40 x 70.*--grid"):
        neurosim.extract(tiny, images, layers="c1", resize=False)
    result = neurosim.extract(tiny, images, layers="c1,c3", grid=3, resize=False)
    assert_allclose(result["c3"][1], reference.respond(tiny, images[1] / 255)["c3"], atol=1e-5)
    assert np.isnan(result["c1"].x_deg).all()


def test_distance_is_what_the_gaussian_is_taken_of(tiny):
    image, hard = photograph("camera", (48, 48)), {"layers.c2b.operation": "max"}
    distance, rate = (
        neurosim.extract(tiny, image, layers="c2b", distance=d, settings=hard)["c2b"][0] for d in (True, False)
    )
    sigma = 0.333 * np.concatenate([np.linalg.norm(group.values, axis=1) for group in tiny.weights["s2b"]])
    assert_allclose(np.exp(-distance / (2 * sigma**2)), rate, atol=1e-6)


@pytest.mark.parametrize(
    ("layers", "message"), [("c2b", "layers.c2b.operation=max"), ("c1", "no distance"), ("s2,s3", "separately")]
)
def test_a_distance_that_does_not_exist_is_refused(tiny, layers, message):
    with pytest.raises(neurosim.NeurosimError, match=message):
        neurosim.extract(tiny, photograph("camera", (48, 48)), layers=layers, distance=True)


@pytest.mark.parametrize("units", [[-1], [10**9], [0.5], [], [[1]]])
def test_units_that_do_not_exist_are_refused(tiny, units):
    with pytest.raises(neurosim.NeurosimError, match="whole numbers from 0"):
        neurosim.extract(tiny, photograph("camera", (48, 48)), units={"c1": units})
