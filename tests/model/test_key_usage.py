"""A key of a network changes the result, or is an error."""

import numpy as np
import pytest

import neurosim
from neurosim import NeurosimError
from neurosim.experiments.common.settings import validate_protocol_settings, validate_settings_have_effect
from neurosim.experiments.protocol import load_protocol
from neurosim.io import bundled
from neurosim.io.toml import load_network, to_toml
from neurosim.model.filters import gabor_bank

UNUSED = [
    "layers.s2.threshold = 0.1",
    "layers.s2.q = 4",
    "layers.c2.p = 4",
    "layers.c3.stride = 2",
    "layers.c2.cells = 8",
    "layers.c2.inhibition_ms = 4",
    "areas.V4.adaptation_ms = 50",
]


@pytest.mark.parametrize("line", UNUSED)
def test_key_that_the_layer_does_not_read_is_an_error(line, tmp_path):
    key, value = line.split(" = ")
    path = tmp_path / "network.toml"
    path.write_text(f'extends = "standard-small"\n{line}')
    for source, settings in (path, None), ("standard-small", {key: float(value)}):
        with pytest.raises(NeurosimError, match=f"{key} has no effect"):
            load_network(source, settings)


def test_key_is_accepted_with_the_operation_that_reads_it():
    network = load_network(
        "standard-small", {"layers.s2.operation": "dot-sigmoid", "layers.s2.slope": 3, "areas.V4.q": 4}
    )
    assert (network.layers["s2"].slope, network.layers["c2"].q) == (3, 4)


@pytest.mark.parametrize("name", bundled.networks())
def test_copies_of_bundled_and_stored_networks_load(name, tmp_path):
    network = load_network(name)
    for text in bundled.networks()[name].read_text(encoding="utf-8"), to_toml(network):
        (tmp_path / "copy.toml").write_text(text, encoding="utf-8")
        assert load_network(tmp_path / "copy.toml") == network


@pytest.mark.parametrize(
    ("key", "value"),
    [("areas.all.noise", 0.5), ("dt_ms", 0.5), ("layers.s2.rule", "random"), ("layers.s2.plasticity.trace", False)],
)
def test_time_and_learning_settings_leave_steady_states_unchanged_and_are_errors(small, key, value):
    image = np.random.default_rng(0).random((32, 32))
    changed = neurosim.load_model(small, {key: value})
    np.testing.assert_array_equal(*(neurosim.extract(model, image, layers="c2")["c2"] for model in (small, changed)))
    with pytest.raises(NeurosimError, match=f"{key} has no effect"):
        validate_settings_have_effect({key: value}, small.network, "extract")
    validate_settings_have_effect({key: value}, small.network, "run", learns=True, records_time=True)


def test_time_settings_need_a_protocol_that_records_time(small):
    settings = {"areas.all.tau_ms": 10}
    validate_protocol_settings(settings, small.network, [load_protocol("latencies")], "latencies", "numba")
    validate_settings_have_effect(settings, load_network("dorsal"), "extract")
    with pytest.raises(NeurosimError, match="only steady states"):
        validate_protocol_settings(settings, small.network, [load_protocol("two-bar")], "two-bar", "numba")


@pytest.mark.parametrize("key", ["sigma_over_wavelength", "aspect", "wavelengths_px"])
@pytest.mark.parametrize("value", [1e-200, 1e-6, 0.01, 1e6, 1e200])
def test_extreme_filter_keys_give_finite_filters_or_an_error(key, value):
    try:
        network = load_network("standard-small", {f"layers.s1.{key}": [value] * 8 if key.endswith("px") else value})
    except NeurosimError:
        assert value != 1e6
        return
    assert np.isfinite(gabor_bank(network.layers["s1"], 0)).all()


@pytest.mark.parametrize("settings", [{"layers.n2.k": 1e30}, {"layers.n2.r": 0.001}, {"layers.s4.sigma": 1e300}])
def test_constants_beyond_float32_are_errors(settings):
    with pytest.raises(NeurosimError, match=f"{next(iter(settings))} is"):
        load_network("ventral-small", settings)
