import numpy as np
import pytest
import reference
from helpers import photograph, respond
from numpy.testing import assert_allclose

import neurosim
from neurosim.engines.brian.bench import Case, run_bench
from neurosim.model.layers import Pooling, Tuning

IMAGE = photograph("camera", (48, 48))


def settled(layer, cases, steps=300):
    return run_bench([layer], cases, [1], steps, 1, 0, "test")[0].rates[:, -100:].mean(1)


def pool(circuit, **keys):
    return Pooling(area="A", operation="max", source=("x",), window="global", circuit=circuit, **keys)


@pytest.mark.parametrize("circuit", ["feedforward", "feedback"])
def test_divisive_circuits_in_a_network_settle_at_the_softmax_and_the_normalised_product(tiny, circuit):
    ideal = neurosim.load_model(tiny, {"layers.s3.operation": "dot-sigmoid", "areas.all.delay_ms": 1})
    model = neurosim.load_model(ideal, {f"layers.{name}.circuit": circuit for name in ("c2", "s3")})
    expected, rest = reference.respond(ideal, IMAGE / 255), reference.respond(ideal, np.full((48, 48), 0.5))
    units = dict.fromkeys(["c2", "s3", "c3"])
    for name, rates in respond(model, [IMAGE], units, "brian2").items():
        assert_allclose(rates[0], expected[name], atol=1e-4, err_msg=name)
    for name, rates in respond(model, [IMAGE], units, "brian2", np.array([0.0, 300])).items():
        assert_allclose(rates[0].T, [rest[name], expected[name]], atol=2e-3, err_msg=name)
    early = [
        respond(one, [IMAGE], {"c2": None}, by, np.array([12.0]))["c2"]
        for one, by in ((model, "brian2"), (ideal, "numba"))
    ]
    assert np.abs(early[0] - early[1]).max() > 0.05
    with pytest.raises(neurosim.NeurosimError, match=r"only Brian2.*layers\.c2\.circuit=ideal"):
        neurosim.extract(model, IMAGE)


def test_mutual_inhibition_has_its_closed_form_even_with_many_winners():
    ties, w = np.array([1, 2, 10, 3000]), 20
    cases = [Case(np.append(np.full(m, 0.6), np.linspace(0, 0.55, 50))) for m in ties]
    assert_allclose(settled(pool("mutual-inhibition"), cases), 0.6 * ties * (w + 1) / (1 + ties * w), atol=1e-6)


@pytest.mark.parametrize("circuit", ["feedforward", "feedback", "spiking"])
def test_gaussian_circuits_follow_the_normalised_product(circuit):
    rng = np.random.default_rng(0)
    w = rng.uniform(0.1, 0.4, 10)
    x = np.abs(w + np.linspace(0, 0.25, 12)[:, None] * rng.normal(size=(12, 10)))
    layer = Tuning(area="A", operation="gaussian", source=("x",), types=(1,), circuit=circuit)
    expected = np.exp(-9 * ((x - w) ** 2).sum(1) / (w @ w + (x * x).sum(1)))
    assert np.ptp(expected) > 0.6
    assert_allclose(settled(layer, [Case(one, w) for one in x]), expected, atol=0.06 if circuit == "spiking" else 1e-6)


def test_the_spiking_max_fires_as_its_strongest_input_would_alone():
    winners, rests = np.array([0.04, 0.1, 0.3, 0.6, 0.9]), np.sin(np.pi * (np.arange(32)[:, None] + 0.5) / 64)
    current = rests + 3.884 * winners
    hz = np.where(current > 1, 1 / (0.02 * np.log(current / np.maximum(current - 1, 1e-9))), 0)
    cases = [Case(one * np.array([0.9, 1, 1, 0.5, 0.95])) for one in winners]
    assert_allclose(hz.mean(0) / 200, winners, rtol=0.11)
    assert_allclose(settled(pool("spiking"), cases), hz.mean(0) / 200, rtol=0.04, atol=0.004)


def test_a_spiking_layer_records_its_own_spikes_and_has_no_steady_state(tiny):
    model = neurosim.load_model(tiny, {"layers.c2.circuit": "spiking", "layers.c2.cells": 9, "areas.all.delay_ms": 0})
    unit = int(reference.respond(tiny, IMAGE / 255)["c2"].argmax())
    result = neurosim.simulate(model, IMAGE, units={"c2": [unit]}, spikes=True, duration_ms=150)
    gaps = np.diff((times := result.raster("c2").values)[times > 50])
    assert gaps.std() < 0.15 * gaps.mean()  # a Poisson process has 1
    assert 1000 / gaps.mean() == pytest.approx(200 * float(result["c2"][..., 50:].mean()), rel=0.1)
    with pytest.raises(neurosim.NeurosimError, match="no steady state"):
        respond(model, [IMAGE], engine="brian2")
