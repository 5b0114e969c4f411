import numpy as np
import pytest
import reference
from helpers import networks, patchy_image, photograph, random_model, respond
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import neurosim


def test_standard_small_settles_where_numba_and_the_equations_say(small):
    image = photograph("chelsea", (96, 96))
    expected, fast = reference.respond(small, image / 255), respond(small, [image])
    coarse_steps = neurosim.load_model(small, {"dt_ms": 5})  # the fixed point does not depend on the step
    settled = respond(coarse_steps, [image], engine="brian2", times=np.array([250.0]))
    for name in small.network.layers:
        assert expected[name].std() > 0.01
        assert_allclose(settled[name][0, :, 0], fast[name][0], atol=1e-4, rtol=0, err_msg=name)
        assert_allclose(settled[name][0, :, 0], expected[name], atol=1e-4, rtol=0, err_msg=name)
        assert_allclose(fast[name][0], expected[name], atol=1e-4, rtol=0, err_msg=name)


@settings(max_examples=8)
@given(networks(pooling=["softmax"]), st.integers(0, 2**32))
def test_any_network_follows_the_equations(network, seed):
    rng = np.random.default_rng(seed)
    model, image = random_model(network, rng), patchy_image(rng, (23, 30))
    rates = respond(model, [image], engine="brian2")
    for name, expected in reference.respond(model, image).items():
        assert_allclose(rates[name][0], expected, atol=1e-4, rtol=0, err_msg=name)


def test_every_stage_is_real_groups_and_summed_synapses(small):
    import brian2

    circuit = neurosim.build_circuit(small, photograph("camera", (96, 96)))
    assert all(isinstance(group, brian2.NeuronGroup) for group in circuit.groups.values())
    assert set(circuit.synapses) == {(s, name) for name, layer in small.network.layers.items() for s in layer.source}
    assert all(link.summed_updaters for link in circuit.synapses.values())
    assert sum(map(len, circuit.synapses.values())) <= 10**7


def test_a_unit_of_the_full_model_needs_only_what_is_upstream():
    model, image = neurosim.load_model("standard"), photograph("coffee", (256, 256))
    units = {"c2": neurosim.make_engine(model, "numba").units["c2"].central()[:20]}
    fast = respond(model, [image], units)["c2"]
    assert fast.max() > 0.1
    assert_allclose(respond(model, [image], units, "brian2")["c2"], fast, atol=1e-4)


def test_a_hard_max_is_refused_with_settings_that_work(tiny):
    hard, image = neurosim.load_model(tiny, {"layers.c2.operation": "max"}), photograph("camera", (48, 48))
    with pytest.raises(neurosim.NeurosimError, match=r"--set layers\.c2\.operation=softmax"):
        neurosim.simulate(hard, image)
    assert "c3" in neurosim.simulate(hard, image, duration_ms=2, settings={"layers.c2.operation": "softmax"})


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("standard", {}, r"synapses.*numba, standard-small"),
        ("standard", {"areas": "IT", "count": 1}, r"synapses.*numba, standard-small"),
        (
            "standard-small",
            {"duration_ms": 1e6, "count": 1, "trials": 9, "settings": {"layers.s1.noise": 0.1}},
            "hours",
        ),
    ],
)
def test_what_cannot_fit_is_refused(model, options, message):
    with pytest.raises(neurosim.NeurosimError, match=message):
        neurosim.simulate(model, photograph("camera", (256, 256)), **options)


def test_store_and_restore_rewind_the_trial_too(tiny):
    import brian2

    settings = {"areas.V1.delay_ms": 5, "layers.c1.noise": 0.05}
    options = {"units": {"c2": [7, 40]}, "flash_ms": 20, "settings": settings}
    expected = neurosim.simulate(tiny, photograph("camera", (48, 48)), engine="numba", duration_ms=45, **options)["c2"]
    circuit = neurosim.build_circuit(tiny, photograph("camera", (48, 48)), **options)
    circuit.show(0)
    circuit.network.run(22 * brian2.ms, namespace={})
    circuit.network.store()
    for _ in range(2):
        circuit.network.run(23 * brian2.ms, namespace={})
        assert_allclose(circuit.groups["c2"].r[:], expected[0, :, -1], atol=1e-5)
        circuit.network.restore()
    with pytest.raises(neurosim.NeurosimError, match="has k, which s2 uses"):
        neurosim.build_circuit(
            tiny, photograph("camera", (48, 48)), equations={"s2": "gain = k : 1"}, namespace={"k": 2}
        )


def test_users_add_monitors_equations_and_feedback(tiny):
    import brian2

    images, ms = [photograph(name, (48, 48)) for name in ("camera", "brick")], brian2.ms
    circuit = neurosim.build_circuit(
        tiny, images, areas="V2,V4", equations={"c1": "gain = 1 - strength * feedback : 1\nfeedback : 1"},
        namespace={"strength": 0.5},
    )  # fmt: skip
    back = brian2.Synapses(
        circuit.groups["c2"], circuit.groups["c1"], "feedback_post = w * r_pre : 1 (summed)\nw : 1",
        codeobj_class=brian2.NumpyCodeObject,
    )  # fmt: skip
    back.connect(i=7, j=np.arange(len(circuit.groups["c1"])))
    monitor = brian2.StateMonitor(circuit.groups["c1"], "r", True, when="end", codeobj_class=brian2.NumpyCodeObject)
    circuit.network.add(back, monitor)
    circuit.network.run(90 * ms, namespace={})
    circuit.show(1)
    back.w = 1
    circuit.network.run(300 * ms, namespace={})
    plain = respond(tiny, images, {"c1": None}, times=np.arange(1.0, 301))["c1"]
    assert_allclose(monitor.r[:, :90], plain[0, :, :90], atol=1e-5)
    assert_allclose(monitor.r[:, 90], plain[1, :, 0], atol=1e-5)
    gain = 1 - 0.5 * circuit.groups["c2"].r[7]
    assert gain < 0.98
    assert_allclose(monitor.r[:, -1], gain * plain[1, :, -1], atol=1e-5)
