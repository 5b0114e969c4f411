"""Read-outs and their measures, against scikit-learn, plain loops and closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from neurosim.analysis import detection, readouts, redundancy
from neurosim.analysis.boosting import boosted, gentle_boost
from neurosim.analysis.readouts import fit_readout

KINDS = ["svm", "one-against-all", "ridge", "s4", "boost", "nearest"]


def clouds(seed, counts, features=6, apart=1.0):
    rng = np.random.default_rng(seed)
    labels, centres = (
        rng.permutation(np.repeat(np.arange(len(counts)), counts)),
        rng.normal(size=(len(counts), features)),
    )
    seen, new = (3 + apart * centres[labels] + rng.normal(size=(len(labels), features)) for _ in range(2))
    return seen, new, labels, rng


def scaled(seen, new):
    return ((one - seen.mean(0)) / seen.std(0) / np.sqrt(seen.shape[1]) for one in (seen, new))


@settings(max_examples=15)
@given(st.integers(0, 99), st.lists(st.integers(3, 12), min_size=2, max_size=6))
def test_all_pairs_are_those_of_libsvm(seed, counts):
    seen, new, labels, rng = clouds(seed, counts, features=40)
    scores, (z, later) = fit_readout("svm", seen, labels, rng).scores(new), scaled(seen, new)
    expected = SVC(kernel="linear", C=readouts.COST, class_weight="balanced").fit(z, labels).decision_function(later)
    gaps = scores - (expected if len(counts) > 2 else np.outer(expected, [-1, 1]))
    assert np.abs(gaps - gaps.round()).max() < 5e-3
    assert gaps.round().any(1).sum() <= 1  # a margin within the solver's tolerance of 0 can turn one vote


def test_one_against_all_has_a_machine_for_each_class():
    seen, new, labels, rng = clouds(0, [8, 8, 8], features=40)
    z, later = scaled(seen, new)
    expected = [
        SVC(kernel="linear", C=readouts.COST).fit(z, labels == one).decision_function(later) for one in range(3)
    ]
    np.testing.assert_allclose(fit_readout("one-against-all", seen, labels, rng).scores(new).T, expected, atol=5e-3)


@pytest.mark.parametrize("features", [5, 200])
@pytest.mark.parametrize("counts", [[9, 9], [8, 8, 8]])
def test_ridge_has_the_penalty_that_predicts_each_left_out_picture_best(features, counts):
    seen, new, labels, rng = clouds(0, counts, features, apart=0.4)
    (z, later), targets = scaled(seen, new), 2 * np.eye(len(counts))[labels] - 1

    def predicted(kept, x, penalty):
        mean, offset = z[kept].mean(0), targets[kept].mean(0)
        products = (z[kept] - mean).T @ (z[kept] - mean) + penalty * np.eye(features)
        return (x - mean) @ np.linalg.solve(products, (z[kept] - mean).T @ (targets[kept] - offset)) + offset

    def error(penalty):
        return np.square([predicted(~one, z[one], penalty) - targets[one] for one in np.eye(len(z), dtype=bool)]).sum()

    expected = predicted(slice(None), later, min(readouts.PENALTIES, key=error))
    np.testing.assert_allclose(fit_readout("ridge", seen, labels, rng).scores(new), expected, atol=1e-3)


def test_neighbours_vote_as_in_scikit_learn():
    seen, new, labels, rng = clouds(0, [9, 9, 9])
    z, later = scaled(seen, new)
    expected = KNeighborsClassifier(5).fit(z, labels).predict_proba(later)
    np.testing.assert_allclose(fit_readout("nearest", seen, labels, rng).scores(new), expected)


@settings(max_examples=10)
@given(st.integers(0, 99))
def test_boosting_equals_a_search_through_every_stump(seed):
    rng = np.random.default_rng(seed)
    x, y, first = rng.integers(8, size=(30, 4)).astype(np.float32), rng.choice([-1.0, 1.0], 30), rng.uniform(0.5, 2, 30)
    total = np.zeros(30)
    for _ in range(5):
        w, fits = first * np.exp(-y * total), []
        for column in x.T:
            for above in (column > cut for cut in np.unique(column)[:-1]):
                fits.append(np.where(above, *(np.average(y[side], weights=w[side]) for side in (above, ~above))))
        total += min(fits, key=lambda fit: w @ (y - fit) ** 2)
    np.testing.assert_allclose(boosted(x, gentle_boost(x, y[:, None], first, 5))[:, 0], total, atol=1e-9)


def test_s4_units_solve_what_no_line_can():
    rng = np.random.default_rng(0)
    seen, new = rng.normal(size=(2, 300, 2))
    known, asked = ((one.prod(1) > 0).astype(int) for one in (seen, new))
    s4, svm = (fit_readout(kind, seen, known, rng) for kind in ("s4", "svm"))
    assert (s4.scores(new).argmax(1) == asked).mean() > 0.9 > 0.7 > (svm.scores(new).argmax(1) == asked).mean()
    assert len(s4.arrays["stored"]) == pytest.approx(75, abs=2)


@pytest.mark.parametrize("kind", KINDS)
def test_a_rare_class_is_not_passed_over(kind):
    seen, new, labels, rng = clouds(1, [200, 20, 20], apart=2)
    chosen = fit_readout(kind, seen, labels, rng).scores(new).argmax(1)
    assert min((chosen[labels == one] == one).mean() for one in range(3)) >= 0.7


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [1, 6])
def test_constant_features_give_chance_and_no_warning(kind, count):
    labels = np.arange(2).repeat(count)
    scores = fit_readout(kind, np.ones((len(labels), 3)), labels, np.random.default_rng(0)).scores(np.ones((4, 3)))
    assert np.isfinite(scores).all()
    assert (scores == scores[0]).all()


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), max_size=40))
def test_measures_equal_scikit_learns_even_with_ties(rows):
    present, evidence = np.array([(True, 2), (False, 2), *rows]).T
    assert detection.roc_area(*detection.roc(present > 0, evidence)) == pytest.approx(roc_auc_score(present, evidence))
    counts = detection.confusions(present, evidence % 2, 2)
    assert detection.class_accuracy(counts) == pytest.approx(balanced_accuracy_score(present, evidence % 2))


def test_two_normal_distributions_give_their_distance():
    noise = norm.ppf((np.arange(4000) + 0.5) / 4000)
    present, evidence = np.arange(8000) < 4000, np.concatenate([noise + 1.5, noise])
    assert detection.equilibrium(*detection.roc(present, evidence)) == pytest.approx(norm.cdf(0.75), abs=1e-3)
    for criterion in 0, 1.2:
        counts = detection.confusions(1 - present, 1 - (evidence > criterion), 2)
        assert detection.d_prime(counts) == pytest.approx(1.5, abs=0.01)
    assert detection.d_prime(np.array([[50, 0], [0, 50]])) == pytest.approx(2 * norm.ppf(0.99))


def test_copies_of_units_add_no_dimensions():
    waves = np.cos(2 * np.pi * np.outer(np.arange(64), np.arange(1, 11)) / 64)
    assert redundancy.dimensions(np.tile(waves[:, :5], 20)) == pytest.approx({"effective_rank": 5, "components_95": 5})
    assert redundancy.likeness(waves, 3 * waves[:, ::-1]) == pytest.approx({"unit_match": 1, "geometry_match": 1})
    assert redundancy.likeness(waves[:, :5], waves[:, 5:])["unit_match"] == pytest.approx(0, abs=1e-9)
