"""Rectified units with signed weights: whitening, and what the competition adds to it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import neurosim
from neurosim.io.bundled import IN_COLOUR, PHOTOGRAPHS
from neurosim.learning.whitening import SPREAD, Whitener

BRIEF = {"learning.max_stills": 8, "learning.passes": 8}


def sample(seed, strength=1.0):
    rng = np.random.default_rng(seed)
    windows = (3 + rng.normal(size=(4000, 12)) @ (rng.normal(size=(12, 12)) * rng.uniform(0.1, 1, 12))).astype("f4")
    x = windows / (0.5 + np.linalg.norm(windows, axis=1, keepdims=True))
    return windows, x, Whitener.of(0.5, x.sum(0, dtype=float), x.T.astype(float) @ x, len(x), strength), rng


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_components_are_uncorrelated_and_all_but_weak_ones_of_one_size(seed):
    (windows, _, white, _), plain = sample(seed), sample(seed, 0)[2]
    covariance = np.cov(white(windows).T)
    assert_allclose(covariance, np.diag(np.diag(covariance)), atol=1e-3)
    shares = plain(windows).var(0)
    expected = shares / (shares + 1 / 12)  # 1 / 12 is the mean share
    assert_allclose(np.diag(covariance), expected / expected.sum(), atol=2e-3)


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_folded_weights_apply_the_pattern_to_the_whitened_window(seed):
    windows, x, white, rng = sample(seed)
    patterns = rng.normal(size=(5, 11))
    weights = white.folded(patterns).astype(float)
    expected = white(windows) @ patterns.T
    assert_allclose(x @ weights.T, SPREAD * expected / expected.std(0), atol=5e-3)
    assert_allclose(white.unfolded(weights), patterns / np.linalg.norm(patterns, axis=1, keepdims=True), atol=5e-3)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    path = tmp_path_factory.mktemp("network") / "one.toml"
    dropped = ["s1v", "n1v", "c1v", "s2v", "n2v", "c2v", "s2f", "n2f", "l2f", "c2f", "s3", "n3", "c3", "c2b", "s4"]
    path.write_text(f'extends = "ventral-small"\nreadout = "c2"\ndrop = {dropped}')
    return path


def test_competition_matches_new_pictures_better_than_random_weights_do(network):
    def best_match(rule):
        model = neurosim.learn(network, PHOTOGRAPHS, rule=rule, settings=BRIEF)
        rates = neurosim.extract(model, IN_COLOUR, layers="s2", grid=16)["s2"]
        return float(rates.values.reshape(len(rates), 3, 32, -1).max(2).mean())

    assert best_match("foldiak") > 1.1 * best_match("random")


def test_learning_signed_weights_depends_on_the_seed_and_not_on_threads(network):
    first, same, other = (
        neurosim.learn(network, PHOTOGRAPHS, seed=seed, jobs=jobs, settings=BRIEF | {"learning.passes": 1})
        for seed, jobs in ((0, 1), (0, 3), (1, 1))
    )
    assert_array_equal(first.weights["s2"][0].values, same.weights["s2"][0].values)
    assert (first.weights["s2"][0].values != other.weights["s2"][0].values).any(1).all()


def test_blank_pictures_are_refused(network):
    with pytest.raises(neurosim.NeurosimError, match="too blank to teach s2"):
        neurosim.learn(network, np.full((2, 64, 64), 0.5), settings=BRIEF)
