"""Held-out scores of simulated neurons whose correlation with the stimuli is known."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, gaussian_filter1d

import neurosim
from neurosim.report.summary import arrange


def compare_features(features, responses, images=None, **options):
    if images is None:
        images = np.random.default_rng(0).random((len(features), 16, 16))
    return neurosim.compare([], images, features=features, responses=responses, axes="stimulus,neuron", **options)


def make_clip(rng, frame_count):
    clip = gaussian_filter(rng.normal(size=(frame_count, 32, 32)), (3, 1, 1))
    return np.clip(0.5 + 0.15 * clip / clip.std(), 0, 1)


@pytest.mark.parametrize(
    ("stimulus_count", "feature_count", "options"),
    [
        (12, 4, {"folds": 12}),
        (30, 1, {}),
        (30, 200, {"folds": 15}),
        (30, 4, {"groups": 5}),
        (30, 4, {"method": "pls", "folds": 3}),
    ],
)
def test_median_r_of_noise_is_zero(stimulus_count, feature_count, options):
    rng = np.random.default_rng(0)
    responses = rng.normal(20, 5, (stimulus_count, 300))
    summary = compare_features(rng.normal(size=(stimulus_count, feature_count)), responses, **options).summary
    tolerance = 0.4 / np.sqrt(stimulus_count)  # 4 standard errors of a median of 300 held-out correlations
    for row in "best", "pixels", "shuffled":
        assert abs(summary[f"{row}_median_r"]) < tolerance


def test_median_r_of_noise_is_zero_with_missing_responses():
    rng = np.random.default_rng(0)
    responses = rng.normal(20, 5, (30, 200))
    responses[np.tile(rng.random((30, 10)) < 0.3, 20)] = np.nan
    assert abs(compare_features(rng.normal(size=(30, 4)), responses).summary["best_median_r"]) < 0.1


def test_median_r_of_noise_is_zero_for_single_cell_fits():
    responses = np.full((366, 40), np.nan)
    responses[::12] = np.random.default_rng(0).normal(20, 5, (31, 40))
    summary = neurosim.compare([], "pasupathy-connor", responses=responses, fit="apc", axes="stimulus,neuron").summary
    assert abs(summary["apc2_median_r"]) < 0.12
    assert abs(summary["apc4_median_r"]) < 0.12


@pytest.mark.parametrize("folds", [5, 30])
@pytest.mark.parametrize("true_r", [0.4, 0.7, 1.0])
def test_median_r_recovers_the_population_correlation(true_r, folds):
    rng = np.random.default_rng(0)
    feature = rng.normal(size=(30, 1))
    responses = true_r * (feature - feature.mean()) / feature.std() + np.sqrt(1 - true_r**2) * rng.normal(
        size=(30, 300)
    )
    assert compare_features(feature, responses, folds=folds).summary["best_median_r"] == pytest.approx(true_r, abs=0.06)


@pytest.mark.parametrize(("clip_count", "options"), [(1, {}), (1, {"folds": 20}), (2, {"method": "pls"}), (6, {})])
def test_slow_noise_is_not_predicted_from_neighboring_frames(clip_count, options):
    rng = np.random.default_rng(0)
    frames = np.concatenate([make_clip(rng, 120 // clip_count) for _ in range(clip_count)])
    drift = gaussian_filter1d(rng.normal(size=(120, 60)), 3, axis=0)
    result = compare_features(frames.reshape(120, -1), drift, frames, **options)
    summary = result.summary
    assert summary["sequences"] == clip_count
    assert max(abs(summary[key]) for key in ("best_median_r", "shuffled_median_r", "features_rsa")) < 0.15
    assert summary["best_median_r_low"] < 0 < summary["best_median_r_high"]
    assert np.count_nonzero(np.diff(result.analysis["fold"])) < summary["folds"] + clip_count
    assert compare_features(frames.reshape(120, -1), drift, frames, groups=1).summary["best_median_r"] > 0.9


def test_inner_selection_prefers_the_true_layer_to_one_that_interpolates_frames():
    rng = np.random.default_rng(0)
    frames = make_clip(rng, 200)
    true_features = gaussian_filter1d(rng.normal(size=(200, 3)), 3, axis=0)
    signal = true_features @ rng.normal(size=(3, 20)) / np.sqrt(3)
    responses = signal + gaussian_filter1d(rng.normal(size=(200, 20)), 3, axis=0)
    summary = compare_features([true_features, frames.reshape(200, -1)], responses, frames).summary
    assert summary["best_layer"] == "features_features"
    assert summary["best_median_r_low"] < np.sqrt(0.5) < summary["best_median_r_high"]


def test_repetitions_of_a_looped_clip_share_folds():
    rng = np.random.default_rng(0)
    frames = np.tile(make_clip(rng, 60), (3, 1, 1))
    responses = np.tile(gaussian_filter1d(rng.normal(size=(60, 60)), 3, axis=0), (3, 1))
    result = compare_features(frames.reshape(180, -1), responses, frames)
    folds = result.analysis["fold"].to_numpy().reshape(3, 60)
    assert (folds == folds[0]).all()
    assert result.summary["best_median_r"] < 0.3


def test_near_copies_share_folds():
    rng = np.random.default_rng(0)
    originals = rng.uniform(0.1, 0.8, (30, 24, 24))
    images = np.concatenate([originals, 1.1 * originals + rng.normal(0, 0.01, originals.shape)])
    result = compare_features(images.reshape(60, -1), np.tile(rng.normal(size=(30, 60)), (2, 1)), images)
    np.testing.assert_array_equal(result.analysis["fold"][:30].values, result.analysis["fold"][30:].values)
    assert abs(result.summary["best_median_r"]) < 0.15


def test_paired_difference_is_labelled_as_a_median_of_differences():
    rng = np.random.default_rng(0)
    result = compare_features(rng.normal(size=(30, 4)), rng.normal(size=(30, 9)))
    r = result.analysis["r"]
    expected = float((r.sel(layer="best") - r.sel(layer="pixels")).median())
    general, table = arrange(result.summary, result.rows)
    assert general["best_minus_pixels: median of paired differences in r"].startswith(f"{expected:.3g} [")
    assert "best_minus_pixels" not in table["median_r"]


def test_layers_select_from_a_feature_file(tmp_path):
    rng = np.random.default_rng(0)
    responses = rng.normal(size=(30, 5))
    np.savez(tmp_path / "layers.npz", early=rng.normal(size=(30, 4)), late=rng.normal(size=(30, 2)))
    path = tmp_path / "layers.npz"
    images = rng.random((30, 16, 16))

    def compare_file(**options):
        return neurosim.compare([], images, features=path, responses=responses, **options)

    assert {"early", "late"} & set(compare_file(layers="Late").rows) == {"late"}
    for options, message in (
        ({"layers": "middle"}, "no layer 'middle'. Choose from early, late"),
        ({"areas": "V4"}, "no area 'V4'"),
        ({"grid": 2}, "--grid has no effect"),
    ):
        with pytest.raises(neurosim.NeurosimError, match=message):
            compare_file(**options)
