"""Each learner finds what was planted, and a control does not."""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from scipy.optimize import approx_fprime, linear_sum_assignment, minimize
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso
from sklearn.utils.estimator_checks import check_estimator

from neurosim import NeurosimError
from neurosim.coding import (
    ISA,
    PCA,
    SFA,
    ZCA,
    FastICA,
    Infomax,
    QuadraticSFA,
    RandomRotation,
    SlowSubspaces,
    SparseCoding,
)
from neurosim.learning.coding.sparse import CORNER, Objective
from neurosim.learning.coding.subspaces import cost_of, slowness_cost, sparseness_cost

SEEDS = range(3)


def worst_match(found, planted):
    """The lowest cosine, with the rows paired at their best."""
    found, planted = (one / np.linalg.norm(one, axis=1, keepdims=True) for one in (found, planted))
    cosines = np.abs(found @ planted.T)
    return cosines[linear_sum_assignment(cosines, maximize=True)].min()


def worst_angle_deg(found, planted, size):
    found, planted = (one.reshape(-1, size, one.shape[1]) for one in (found, planted))
    angles = np.degrees([[subspace_angles(a.T, b.T).max() for a in found] for b in planted])
    return angles[linear_sum_assignment(angles)].max()


@pytest.mark.parametrize("seed", SEEDS)
def test_whitening(seed):
    rng = np.random.default_rng(seed)
    axes, spreads = np.linalg.qr(rng.normal(size=(6, 6)))[0], 2.0 ** np.arange(3, -3, -1)
    X = rng.normal(size=(20_000, 6)) * spreads @ axes + 5
    for learner in PCA(), ZCA(), RandomRotation(random_state=seed):
        outputs = learner.fit_transform(X)
        assert_allclose(np.cov(outputs.T, bias=True), np.eye(6), atol=1e-9)
        assert_allclose(outputs @ learner.bases_ + learner.mean_, X, atol=1e-9)
    assert_allclose(np.abs(PCA().fit(X).bases_ @ axes.T) / spreads[:, None], np.eye(6), atol=0.04)
    assert_allclose(ZCA().fit(X).bases_, axes.T * spreads @ axes, atol=0.12)
    assert len(PCA(0.9).fit(X).filters_) == 2  # 64 and 16 of 85.3
    assert [len(PCA(one).fit(X).filters_) for one in (1, 1.0)] == [1, 6]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", [FastICA, Infomax])
def test_independent_sources(kind, seed):
    rng = np.random.default_rng(seed)
    bases, sources = rng.normal(size=(10, 14)), rng.laplace(size=(10_000, 10))
    found = kind(random_state=seed).fit(X := sources @ bases + 3)
    assert worst_match(found.bases_, bases) > 0.99 > 0.8 > worst_match(PCA().fit(X).bases_, bases)
    assert_allclose(found.transform(X).std(0), 1, atol=1e-4)


def test_infomax_is_at_rest_under_the_1997_rule():
    rng = np.random.default_rng(0)
    X = rng.laplace(size=(5000, 4)) @ rng.normal(size=(4, 4))
    outputs = Infomax(tol=1e-7, random_state=0).fit_transform(X)
    gains = [
        minimize(lambda g, y=y: np.logaddexp(g * y / 2, -g * y / 2).mean() * 2 - np.log(g[0]), [2]).x[0]
        for y in outputs.T
    ]
    u = outputs * gains
    assert_allclose(np.eye(4) + (1 - 2 / (1 + np.exp(-u))).T @ u / len(u), 0, atol=1e-4)


def test_picard_finishes_what_the_fixed_point_steps_leave(monkeypatch):
    monkeypatch.setattr("neurosim.learning.coding.linear.FIXED_POINT_STEPS", 1)
    rng = np.random.default_rng(0)
    bases, sources = rng.normal(size=(6, 6)), np.hstack([rng.laplace(size=(9000, 4)), rng.random((9000, 2)) * 5])
    assert worst_match(FastICA(random_state=0).fit(sources @ bases).bases_, bases) > 0.99


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("penalty", "error"), [("l1", "l2"), ("cauchy", "l2"), ("l1", "l1")])
def test_an_overcomplete_dictionary(penalty, error, seed):
    rng = np.random.default_rng(seed)
    bases = rng.normal(size=(30, 20)) / np.sqrt(20)
    bases /= np.linalg.norm(bases, axis=1, keepdims=True)
    X = (rng.laplace(size=(12_000, 30)) * (rng.random((12_000, 30)) < 0.07)) @ bases
    learner = SparseCoding(30, penalty, error, tol=1e-4, random_state=seed)
    cosines = np.abs(learner.fit(X).bases_ @ bases.T).max(0)
    assert np.mean(cosines > 0.98) >= 0.9
    assert np.abs(clone(learner).set_params(max_iter=0).fit(X).bases_ @ bases.T).max() < 0.9


def test_the_l1_error_ignores_wild_pixels():
    rng = np.random.default_rng(0)
    bases = np.linalg.qr(rng.normal(size=(60, 3)))[0].T
    patches = (codes := 8 * rng.normal(size=(50, 3))) @ bases + 40 * (rng.random((50, 60)) < 0.05)
    squared, absolute = (
        np.abs(Objective("l1", one, 0.01).infer(patches, bases, 500) - codes).mean() for one in ("l2", "l1")
    )
    assert absolute < 0.3 < 3 < squared


def test_inference_equals_the_lasso():
    rng = np.random.default_rng(0)
    bases, patches = rng.normal(size=(25, 16)) / 4, rng.normal(size=(8, 16))
    expected = Lasso(0.4 / 16, fit_intercept=False, tol=1e-12, max_iter=10**5).fit(bases.T, patches.T).coef_
    assert_allclose(Objective("l1", "l2", 0.4).infer(patches, bases, 3000), expected, atol=1e-5)


@pytest.mark.parametrize("error", ["l2", "l1"])
def test_the_gradients_of_sparse_coding(error):
    rng, objective = np.random.default_rng(1), Objective("cauchy", error, 0.3)
    bases, patch = rng.normal(size=(5, 7)) / 2, rng.normal(size=(1, 7))
    code = objective.infer(patch, bases, 5000)
    assert_allclose(approx_fprime(code[0], lambda a: objective.cost(patch, bases, a[None])[0]), 0, atol=1e-4)
    by_bases = approx_fprime(bases.ravel(), lambda b: objective.cost(patch, b.reshape(5, 7), code)[0])
    assert_allclose(by_bases, -(code.T @ objective.pull(patch - code @ bases)).ravel(), atol=1e-5)
    assert_allclose(
        objective.cost(np.array([[3.0]]), np.ones((1, 1)), np.zeros((1, 1))), 4.5 if error == "l2" else 3 - CORNER / 2
    )


@pytest.mark.parametrize("cost", [sparseness_cost, partial(slowness_cost, np.array([1, 2, 3, *range(5, 60)]))])
def test_the_gradients_of_subspaces(cost):
    rng = np.random.default_rng(0)
    free, white = rng.normal(size=(6, 6)), rng.laplace(size=(6, 60))
    numerical = approx_fprime(free.ravel(), lambda flat: cost_of(flat.reshape(6, 6), white, 2, cost)[0])
    assert np.abs(numerical).max() > 1e-3
    assert_allclose(cost_of(free, white, 2, cost)[1].ravel(), numerical, atol=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("size", [2, 4])
def test_sparse_subspaces(size, seed):
    rng = np.random.default_rng(seed)
    sources = rng.normal(size=(20_000, 5, size)) * rng.exponential(size=(20_000, 5, 1))
    X = sources.reshape(20_000, -1) @ (bases := rng.normal(size=(5 * size, 5 * size)))
    found, control = (ISA(subspace_size=size, max_iter=most, random_state=seed).fit(X) for most in (1000, 0))
    assert worst_angle_deg(found.bases_, bases, size) < 6 < 45 < worst_angle_deg(control.bases_, bases, size)


def test_slow_subspaces():
    """Each pair turns at random, so only its energy lasts. The sources are Gaussian, and no frame alone shows them."""
    found, control = [], []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        pairs = (rng.normal(size=(3000, 1, 4, 2)) @ [1, 1j]) * np.exp(2j * np.pi * rng.random((3000, 2, 4)))
        X = np.stack([pairs.real, pairs.imag], 3).reshape(3000, 2, 8) @ (bases := rng.normal(size=(8, 8)))
        found.append(worst_angle_deg(SlowSubspaces(random_state=seed).fit(X).bases_, bases, 2))
        X[:, 1] = rng.permutation(X[:, 1])
        control.append(worst_angle_deg(SlowSubspaces(random_state=seed).fit(X).bases_, bases, 2))
    assert sorted(found)[7] < 8 < 30 < min(control)  # one search in twenty ends in a local minimum


def test_linear_slow_signals():
    rng, steps = np.random.default_rng(0), np.array([0.01, 0.05, 0.2])
    signals = np.column_stack([np.sin(np.arange(20_000)[:, None] * steps), rng.normal(size=(20_000, 3))])
    found = SFA(3).fit(X := signals @ rng.normal(size=(6, 6)))
    assert_allclose(np.abs(np.diag(np.corrcoef(found.transform(X).T, signals[:, :3].T), 3)), 1, atol=1e-3)
    assert_allclose(found.deltas_, 2 - 2 * np.cos(steps), rtol=0.02)


def test_steps_between_sequences_do_not_count():
    rng = np.random.default_rng(0)
    X = np.stack([rng.normal(size=(500, 1)).repeat(2, 1), np.arange(1000.0).reshape(500, 2)], 2)
    rows, starts = X.reshape(-1, 2), np.arange(1000) % 2 == 0
    assert SFA().fit(X).deltas_[0] == pytest.approx(0, abs=1e-12)
    assert_allclose(SFA().fit(rows, starts=starts).filters_, SFA().fit(X).filters_)
    assert np.abs(SFA(1).fit(rows).bases_[0]).argmax() == 1


def test_a_quadratic_slow_signal():
    t = np.linspace(0, 2 * np.pi, 5000)
    X = np.column_stack([np.sin(t) + np.cos(11 * t) ** 2, np.cos(11 * t)])
    outputs, linear = QuadraticSFA(3).fit_transform(X), SFA(1).fit_transform(X)
    assert (
        abs(np.corrcoef(outputs[:, 0], np.sin(t))[0, 1])
        > 0.999
        > 0.95
        > abs(np.corrcoef(linear[:, 0], np.sin(t))[0, 1])
    )
    assert_allclose(outputs.T @ outputs / len(t), np.eye(3), atol=1e-4)


@pytest.mark.parametrize(
    ("learner", "rows", "message"),
    [
        (FastICA(), 500, "500 patches are too few for 40 dimensions, which need 800"),
        (SparseCoding(100), 1500, "too few for 100 dimensions"),
        (QuadraticSFA(n_components=20), 3000, "steps in time are too few for 230 dimensions"),
        (Infomax(31), 3000, "rank-deficient: they span 30 dimensions, and 31 were asked for"),
        (ISA(10, 4), 3000, "10 dimensions do not make subspaces of 4"),
        (SFA(31), 3000, "span 30 dimensions"),
        (PCA(2.5), 3000, "whole number"),
        (SparseCoding(penalty="l0"), 3000, "penalty must be"),
    ],
)
def test_refusals(learner, rows, message):
    rng = np.random.default_rng(0)
    with pytest.raises(NeurosimError, match=message):
        learner.fit((rng.laplace(size=(rows, 30)) @ rng.normal(size=(30, 40))).astype(np.float32))


def test_blank_patches():
    with pytest.raises(NeurosimError, match="all alike"):
        FastICA().fit(np.full((500, 4), 0.3))


@pytest.mark.parametrize("kind", [FastICA, Infomax, ISA, SlowSubspaces, SparseCoding])
def test_an_unfinished_search_says_so(kind):
    with pytest.warns(ConvergenceWarning, match=f"{kind.__name__} did not converge") as caught:
        found = kind(max_iter=1, tol=1e-9, random_state=0).fit(np.random.default_rng(0).normal(size=(2000, 8)))
    assert len(caught) == 1
    assert not found.converged_


@pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::sklearn.exceptions.SkipTestWarning"
)
@pytest.mark.parametrize(
    "learner",
    [
        PCA(),
        ZCA(),
        RandomRotation(),
        FastICA(),
        Infomax(),
        SparseCoding(max_iter=2),
        ISA(subspace_size=1),
        SlowSubspaces(subspace_size=1),
        SFA(),
        QuadraticSFA(n_components=1),
    ],
    ids=lambda one: type(one).__name__,
)
def test_scikit_learns_checks(learner):
    """Some of them feed fewer rows than a learner accepts."""
    results = check_estimator(learner, on_fail=None)
    failed = [one for one in results if one["status"] == "failed"]
    assert [
        (one["check_name"], one["exception"])
        for one in failed
        if "too few" not in f"{one['exception']} {one['exception'].__cause__}"
    ] == []
    assert len(results) - len(failed) >= 35
    X = np.random.default_rng(0).laplace(size=(400, 3))
    assert_allclose(pickle.loads(pickle.dumps(learner.fit(X))).transform(X), learner.transform(X))
