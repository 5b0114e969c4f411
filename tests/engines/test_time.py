import numpy as np
import pytest
import reference
from helpers import photograph, random_model, respond, timed_networks
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import neurosim

ENGINES = ["numba", "brian2"]
IMAGE = photograph("camera", (48, 48))
QUICK = {"areas.all.delay_ms": 2}


@settings(max_examples=6, phases=[Phase.generate])  # shrinking would build hundreds of circuits
@given(timed_networks(["softmax"], noise=(0, 0.03)), st.integers(0, 2**32))
def test_the_engines_take_the_same_steps_noise_and_all(network, seed):
    rng = np.random.default_rng(seed)
    model, films = random_model(network, rng), rng.random((2, 2, 19, 23), np.float32)
    slow = respond(model, films, None, "brian2", times := np.array([0.0, 1, 2, 3, 7, 8, 16]), 3)
    for units in dict.fromkeys(network.layers), {"s4": None}:
        for name, rates in respond(model, films, units, "numba", times, 3).items():
            assert_allclose(slow[name], rates, atol=2e-4, rtol=0, err_msg=name)


def test_standard_small_has_one_trajectory(small):
    image, times = photograph("chelsea", (96, 96)), np.arange(45.0)
    slow, fast = (respond(neurosim.load_model(small, QUICK), [image], None, engine, times) for engine in ENGINES)
    for name in small.network.layers:
        assert np.ptp(fast[name], axis=-1).max() > 0.05
        assert_allclose(slow[name], fast[name], atol=1e-4, rtol=0, err_msg=name)


@pytest.mark.parametrize("engine", ENGINES)
def test_time_starts_at_rest_and_v1_rises_after_its_delay(tiny, engine):
    times = np.arange(70.0)
    rates = respond(tiny, [IMAGE], {"s1": None, "s4": None}, engine, times)
    drive = reference.respond(tiny, IMAGE / 255)["s1"]
    assert_allclose(rates["s1"][0], drive[:, None] * (1 - 0.8 ** np.maximum(times - 55, 0)), atol=1e-5)
    assert_allclose(rates["s4"][0, :, -1], reference.respond(tiny, np.full((48, 48), 0.5))["s4"], atol=1e-5)


def test_adaptation_overshoots_and_keeps_the_steady_state(tiny):
    model = neurosim.load_model(tiny, {"layers.c1": {"adaptation": 1, "adaptation_ms": 40}})
    rates = respond(model, [IMAGE], {"c1": None}, times=np.arange(400.0))["c1"][0]
    steady = reference.respond(tiny, IMAGE / 255)["c1"]
    assert_allclose(rates[:, -1], steady, atol=1e-5)
    assert 1.3 < np.median(rates.max(1)[steady > 0] / steady[steady > 0]) < 2


@pytest.mark.parametrize("dt_ms", [0.25, 2])
def test_noise_has_its_size_and_time_constant_and_is_private(tiny, dt_ms):
    model = neurosim.load_model(tiny, {"dt_ms": dt_ms, "layers.c2.noise": 0.02})
    steady = reference.respond(tiny, IMAGE / 255)["c2"]
    units = np.flatnonzero(steady > 0.15)
    rates = respond(model, [IMAGE] * 2, {"c2": units}, times=np.arange(150.0, 400, 2))["c2"] - steady[units, None]
    rates /= steady[units, None]

    def correlation(a, b):
        return np.mean(a * b) / rates.var()

    assert abs(rates.mean()) < 1e-3
    assert rates.std() == pytest.approx(0.02, rel=0.03)
    assert correlation(rates[..., 2:], rates[..., :-2]) == pytest.approx((1 - dt_ms / 5) ** (4 / dt_ms), abs=0.03)
    assert abs(correlation(rates[0], rates[1])) < 0.03
    assert abs(correlation(rates[:, 1:], rates[:, :-1])) < 0.03


def test_noise_makes_no_response_to_a_blank(tiny):
    model, blank = neurosim.load_model(tiny, {"areas.all.noise": 0.1}), np.full((48, 48), 0.5, np.float32)
    for name, rates in respond(model, [blank], times=np.array([0.0, 150])).items():
        assert np.diff(rates).mean() < 0.01, name


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("silence", "silent"), [("bypass", {"s2b", "c2b"}), ("v4", {"s2", "c2"}), ("s3", {"s3", "c3"})]
)
def test_what_is_silenced_gives_zeros_to_the_layers_above(tiny, engine, silence, silent):
    rates, grids = {}, {}
    for name in tiny.network.order:
        rates[name] = [band * (name not in silent) for band in reference.drive(tiny, name, IMAGE / 255, rates, grids)]
    model = neurosim.load_model(tiny, QUICK | {"silence": silence, "areas.all.tau_ms": 1})
    for times in None, np.array([20.0]):
        for name, found in respond(model, [IMAGE], None, engine, times).items():
            assert_allclose(found.ravel(), reference.flat(rates[name]), atol=1e-5, err_msg=name)


def test_a_time_course_depends_neither_on_threads_nor_on_what_else_is_recorded(tiny):
    options = {"engine": "numba", "trials": 3, "duration_ms": 30, "settings": QUICK | {"areas.all.noise": 0.02}}
    everything = neurosim.simulate(tiny, IMAGE, layers="s2,c2,s4", jobs=2, **options)["c2"]
    one = neurosim.simulate(tiny, IMAGE, units={"c2": [40]}, jobs=1, **options)["c2"]
    assert_allclose(one, everything.sel(unit=[40]), atol=1e-6)
    assert_array_equal(one[..., 0], one[:, ::-1, :, 0])
    assert np.ptp(one.values[0, :, 0, -1]) > 1e-3
    assert (neurosim.simulate(tiny, IMAGE, units={"c2": [40]}, seed=1, **options)["c2"] != one).any()
