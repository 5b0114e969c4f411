"""The Hebbian rules, against transcriptions of the papers' equations and against each other."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neurosim.engines import make_learner
from neurosim.learning.vectors import rates_of
from neurosim.model.layers import Tuning
from neurosim.model.rules import DEFAULTS, Constants, State, Turn

UNITS, INPUTS, FRAMES = 4, 12, 90


def layer_of(rule, operation="weighted", exponents=(1, 1, 0), **plasticity):
    keys = dict(zip("pqr", exponents, strict=True))
    return Tuning(area="A", source="a", operation=operation, types=UNITS, rule=rule, plasticity=plasticity, **keys)


def world(seed):
    rng = np.random.default_rng(seed)
    starts = np.append(True, rng.random(FRAMES - 1) < 0.15)
    return rng.uniform(0.1, 0.9, (UNITS, INPUTS)), rng.random((FRAMES, INPUTS), np.float32) ** 3, starts


def learnt(layer, weights, inputs, starts, engine="numba", afferents=None):
    """In two calls, so that whatever a learner forgets between them shows."""
    state, half = State.fresh(weights, inputs.shape[1]), len(inputs) // 2 + 1
    learn = make_learner(engine, Constants.of(layer, weights.shape[1], len(inputs)), afferents)
    scores = [learn(Turn(state, inputs[part], starts[part]))[0] for part in (slice(half), slice(half, None))]
    return state.weights, np.vstack(scores)


@given(st.integers(0, 10**6), st.sampled_from(["foldiak", "previous-frame", "no trace"]), st.floats(0.05, 1))
def test_trace_rules_follow_their_equations(seed, rule, delta):
    w, inputs, starts = world(seed)
    layer = layer_of(rule.replace("no trace", "foldiak"), delta=delta, trace=rule != "no trace")
    found, trace = learnt(layer, w, inputs, starts)[0], np.zeros(UNITS)
    for x, start in zip(inputs, starts, strict=True):
        y, earlier = np.eye(UNITS)[(w @ x).argmax()], trace * (not start)
        trace = (1 - delta) * earlier + delta * y
        w = w + 0.02 * {"foldiak": trace, "previous-frame": earlier, "no trace": y}[rule][:, None] * (x - w)
    np.testing.assert_allclose(found, w, atol=1e-7)


@given(st.integers(0, 10**6), st.sampled_from(["masquelier", "einhauser"]))
def test_rules_that_pair_two_frames_follow_their_equations(seed, rule):
    w, inputs, starts = world(seed)
    found, before = learnt(layer_of(rule, exponents=(6, 2, 0.5), sharpness=0), w, inputs, starts)[0], None
    for frame, x in enumerate(inputs.astype(float)):
        winner = (w @ x**6).argmax()
        if not starts[frame] and rule == "einhauser":
            w[winner] += 0.02 * (inputs[frame - 1] - w[winner])
        elif not starts[frame]:
            gain = 2**-3 * 4 ** (frame / FRAMES) * np.where(x == x.max(), 1, -256 / 170 / INPUTS)
            w[before] += gain * w[before] * (1 - w[before])
        before = winner
    np.testing.assert_allclose(found, w, atol=1e-7)


@given(st.integers(0, 10**6))
def test_simple_cells_learn_only_when_they_beat_their_threshold(seed):
    w, inputs, starts = world(seed)
    found = learnt(layer_of("competitive", exponents=(1, 2, 0.5)), w, inputs, starts)[0]
    raws, thresholds, updates = [], np.zeros(UNITS), np.zeros(UNITS)
    for x in inputs.astype(float):
        raws.append(w @ x / np.linalg.norm(x))
        y = raws[-1] / np.average(raws, 0, 0.99 ** np.arange(len(raws))[::-1])
        if y[unit := y.round(12).argmax()] > thresholds[unit]:
            w[unit] += 0.01 * 10 ** (updates[unit] / 200) * y[unit] * (x - w[unit])
            thresholds[unit], updates[unit] = y[unit], updates[unit] + 1
        thresholds *= 1 - 2**-15
    assert 4 < updates.sum() < FRAMES / 2
    np.testing.assert_allclose(found, w, atol=1e-7)


@pytest.mark.parametrize(
    ("rule", "operation"),
    [*((rule, "weighted") for rule in DEFAULTS), ("foldiak", "gaussian"), ("einhauser", "dot-sigmoid")],
)
def test_brian2_learns_the_same_weights(rule, operation):
    weights, inputs, starts = world(1)
    inputs[20:23], afferents = 0, None
    if operation != "weighted":
        afferents = np.random.default_rng(0).random(weights.shape).argsort(1)[:, :7]
        weights = weights[:, :7]
    layer = layer_of(rule, operation, (3, 2, 1), delta=0.4, self_excitation=0.5, adaptation_frames=30)
    fast, brian = (learnt(layer, weights, inputs, starts, engine, afferents) for engine in ("numba", "brian2"))
    assert np.abs(fast[0] - weights).max() > 0.01
    for ours, theirs in zip(fast, brian, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-7)


def test_the_brian2_synapses_hold_the_weights_and_the_units_a_trace():
    weights, inputs, starts = world(2)
    learn = make_learner("brian2", Constants.of(layer_of("foldiak"), INPUTS, 1))
    learn(Turn(State.fresh(weights, INPUTS), inputs[:1], starts[:1]))
    trace = 0.2 * np.eye(UNITS)[(weights @ inputs[0]).argmax()]
    np.testing.assert_allclose(learn.network["units"].trace[:], trace)
    moved = weights + 0.02 * trace[:, None] * (inputs[0] - weights)
    np.testing.assert_allclose(learn.network["plastic"].w[:], moved.ravel())


def test_units_compete_with_the_rates_that_the_engine_gives(tiny):
    import neurosim

    image = np.random.default_rng(0).random((48, 48))
    for operation in "gaussian", "dot-sigmoid":
        slope = {"layers.s4.slope": 5} if operation == "dot-sigmoid" else {}
        model = neurosim.load_model(tiny, {"layers.s4.operation": operation, **slope})
        result, (group,) = neurosim.extract(model, image, layers="c2b,c3,s4"), model.weights["s4"]
        x = np.hstack([result["c2b"], result["c3"]])[0, group.afferents]
        rates = rates_of(model.network.layers["s4"], group.values, x).diagonal()
        np.testing.assert_allclose(rates, result["s4"][0], atol=1e-5)
