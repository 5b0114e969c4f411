"""Comparisons with simulated neurons, whose source is known."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import pdist
from scipy.stats import zscore
from sklearn.linear_model import Ridge

import neurosim
from neurosim import NeurosimError
from neurosim.analysis.regression import PENALTIES
from neurosim.io import cache

COUNT = 120
RNG = np.random.default_rng(0)
IMAGES = np.clip(0.5 + 1.5 * gaussian_filter(RNG.normal(size=(COUNT, 48, 48)), (0, 3, 3)), 0, 1).astype(np.float32)
FEATURES, OTHERS = RNG.normal(size=(2, COUNT, 8))
RATES = zscore(FEATURES @ RNG.normal(size=(8, 14)))
TRIALS = RATES[:, None] + 1.5 * RNG.normal(size=(COUNT, 4, 14))  # a ceiling of 0.8
AXES = "stimulus,repeat,neuron"


def compare(responses=TRIALS, features=FEATURES, images=IMAGES, **options):
    axes = AXES if responses.ndim == 3 else "stimulus,neuron"
    return neurosim.compare([], images, responses=responses, features=features, axes=axes, **options)


@pytest.mark.parametrize("method", ["ridge", "pls"])
def test_the_true_features_reach_the_ceiling_and_the_controls_do_not(method):
    result = compare(features=[FEATURES, OTHERS], method=method)
    found = result.summary
    assert found["noise_ceiling_low"] < 0.8 < found["noise_ceiling_high"] < 0.87
    assert found["best_layer"] == found["highest_rsa_layer"] == "features_features"
    assert 0.93 < found["best_normalised_r"] < 1.02
    assert found["best_median_r_low"] < found["best_median_r"] < found["best_median_r_high"]
    assert found["features_best_minus_features_2_best_median_r_low"] > 0.5
    assert found["features_highest_minus_features_2_highest_rsa_low"] > 0.4
    assert max(found["features_2_best_median_r"], found["pixels_median_r"]) < 0.1
    assert abs(found["shuffled_median_r"]) < 0.03
    predicted = result.analysis["predictions"].sel(layer="best").to_numpy()
    each = [np.corrcoef(one, other)[0, 1] for one, other in zip(predicted.T, TRIALS.mean(1).T, strict=True)]
    assert found["best_median_r"] == pytest.approx(np.median(each), abs=0.02)
    np.testing.assert_allclose(result["cells"], TRIALS, rtol=1e-6)


@pytest.mark.parametrize("method", ["ridge", "pls"])
def test_nothing_is_learnt_or_chosen_from_a_test_fold(method):
    before = compare(RATES * 0.1 + TRIALS[:, 0] - RATES, [FEATURES, OTHERS], method=method)
    held_out = before.analysis["fold"].to_numpy() == 0
    changed = before["cells"].to_numpy()[:, 0].astype(float)
    first = compare(changed.copy(), [FEATURES, OTHERS], method=method).analysis["predictions"]
    changed[held_out] = 50 * OTHERS[held_out, :1]
    second = compare(changed, [FEATURES, OTHERS], method=method).analysis["predictions"]
    np.testing.assert_allclose(first[:, held_out], second[:, held_out], atol=1e-5)
    assert np.abs(first[:, ~held_out] - second[:, ~held_out]).max() > 1
    assert before.summary["noise_ceiling"] == "no ceiling"


def test_related_stimuli_in_one_fold_cannot_be_told_by_heart():
    objects, rng = np.arange(COUNT) // 4, np.random.default_rng(1)
    features, responses = rng.normal(size=(30, 200))[objects], rng.normal(size=(30, 9))[objects]
    assert compare(responses, features).summary["best_median_r"] > 0.9
    grouped = compare(responses, features, groups=4).summary
    assert grouped["best_median_r_low"] < 0 < grouped["best_median_r_high"] < 0.5
    copies = compare(responses, features, IMAGES[objects]).summary
    assert copies["best_median_r"] == pytest.approx(grouped["best_median_r"], abs=1e-6)
    assert copies["copies_of_stimuli"] == 90


def test_each_neuron_may_lack_other_stimuli():
    trials = TRIALS.copy()
    trials[np.random.default_rng(2).random((COUNT, 1, 14)).repeat(4, 1) < 0.3] = np.nan
    trials[:, :, 1], trials[7], trials[5:, :, 0] = 2, np.nan, np.nan
    result = compare(trials)
    assert (result.summary["stimuli"], result.summary["neurons"]) == (COUNT - 1, 12)
    assert result.summary["neurons_left_out"].startswith("0, 1: no variance")
    means, x = np.delete(trials, 7, 0)[..., 2:].mean(1), np.delete(FEATURES, 7, 0)
    predicted, held_out = result.analysis["predictions"].sel(layer="best").values, result.analysis["fold"].values == 0
    np.testing.assert_array_equal(np.isfinite(predicted), np.isfinite(means))
    x, seen = (x - x[~held_out].mean(0)) / x[~held_out].std(0), np.isfinite(means[:, 3])
    fits = (Ridge(8 * penalty).fit(x[seen & ~held_out], means[seen & ~held_out, 3]) for penalty in PENALTIES)
    assert any(np.allclose(one.predict(x[seen & held_out]), predicted[seen & held_out, 3], atol=1e-4) for one in fits)


def test_a_given_matrix():
    condensed = pdist(zscore(FEATURES), "correlation")
    found = neurosim.compare([], IMAGES, rdm=condensed, features=FEATURES).summary
    assert found["features_rsa"] == pytest.approx(1, abs=1e-4)
    assert max(abs(found["pixels_rsa"]), abs(found["shuffled_rsa"])) < 0.03


def test_each_recorded_area_finds_its_own_layer(small, tmp_path):
    layers = neurosim.extract(small, IMAGES, layers="s1,c3", grid=4)
    sources = [zscore(layers[name].to_numpy()[:, layers[name].std("stimulus") > 0]) for name in ("s1", "c3")]
    responses = np.hstack([one @ np.random.default_rng(3).normal(size=(one.shape[1], 5)) for one in sources])
    (tmp_path / "units.csv").write_text("area\n" + "Early\n" * 5 + "Late\n" * 5)
    result = neurosim.compare(small, IMAGES, responses=responses, units=tmp_path / "units.csv")
    assert [part.summary["best_layer"] for part in result.parts.values()] == ["s1", "c3"]
    assert result.summary["late_pit_median_r"] > result.summary["late_v1_median_r"]
    assert result.summary["best_median_r"] == pytest.approx(
        np.mean([result.summary[f"{a}_best_median_r"] for a in result.parts])
    )


def test_fields_place_the_model(tmp_path):
    """The image is 8 degrees wide at (5, -5). The cells see its top left and its bottom right."""
    model = neurosim.FunctionModel(lambda images: images[:, 8:24, 8:24].mean((1, 2))[:, None], 2, 16)
    responses = np.stack([IMAGES[:, 9:15, 9:15].mean((1, 2)), IMAGES[:, 33:39, 33:39].mean((1, 2))], 1)

    def scores(rows, **options):
        (tmp_path / "units.csv").write_text("x_deg,y_deg,size_deg\n" + rows)
        result = neurosim.compare(model, IMAGES, responses=responses, units=tmp_path / "units.csv", **options)
        return result.analysis["r"].sel(layer="best").to_numpy()

    assert scores("3,-3,1\n7,-7,1", size_deg=8, center_deg="5,-5").min() > 0.99
    assert scores("3,-7,1\n7,-3,1", size_deg=8, center_deg="5,-5").max() < 0.3
    for options, cause in ({}, "--size-deg"), ({"size_deg": 8}, "outside the field of the neuron 1.*--center-deg"):
        with pytest.raises(NeurosimError, match=cause):
            scores("3,-3,1\n7,-7,1", **options)


def test_the_command_writes_a_report_and_reuses_features_until_something_changes(cli, monkeypatch):
    monkeypatch.setenv("NEUROSIM_CACHE_DIR", "cache")
    Path("images").mkdir()
    for number, image in enumerate(IMAGES[:30]):
        Image.fromarray((255 * image).astype(np.uint8)).save(f"images/{number}.png")
    rows = (f"{s}.png,{TRIALS[s, r, 0]},{TRIALS[s, r, 1]},{TRIALS[s, r, 2]}" for s in range(30) for r in range(4))
    Path("cells.csv").write_text("image,<b>é,$x$,=1+1\n" + "\n".join(rows), encoding="utf-8")
    command = ["compare", "standard-small", "--stimuli", "images", "--responses", "cells.csv", "--neurons", "*"]
    command += ["-o", "out.h5"]

    def computed(*more):
        return json.loads(cli(*command, "--json", "--overwrite", *more))["layers_computed"]

    assert "best_layer" in cli(*command, "--areas", "V4")
    assert "matched to stimuli by id" in Path("out.html").read_text(encoding="utf-8")
    assert set(neurosim.read_result("out.h5")["cells"]["id"].values) == {"<b>é", "$x$", "=1+1"}
    assert "already exists" in cli(*command, fails=True)
    assert "is HDF5, not .csv" in cli(*command[:-1], "cells.csv", "--overwrite", fails=True)
    assert computed("--areas", "V2,V4", "--method", "pls") == 1
    assert computed("--areas", "V4", "--set", "layers.s2.sigma=0.5") == 1
    Image.new("L", (48, 48)).save("images/3.png")
    assert computed("--areas", "V4") == 1
    for path in Path("cache/features").iterdir():
        path.write_bytes(b"damaged")
    Path("cache/features/mine.h5").write_text("kept")
    monkeypatch.setattr(cache, "MAX_BYTES", 0)
    assert computed("--areas", "V4") == 1
    assert len(list(Path("cache/features").iterdir())) == 2
    assert Path("cache/features/mine.h5").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rdm": np.eye(COUNT)}, "not as both"),
        ({"features": ()}, "nothing to compare"),
        ({"method": "lasso"}, "'ridge' or 'pls'"),
        ({"groups": 60}, "form 2 groups"),
        ({"fit": "apc"}, "pasupathy-connor"),
        ({"window_ms": "70"}, "two numbers"),
        ({"window_ms": "0.07,0.17"}, "in ms"),
        ({"groups": "folder"}, "form 1 groups"),
        ({"window_ms": "70,170"}, "no times"),
        ({"center_deg": (1, 1)}, "--units"),
        ({"size_deg": -2}, "--size-deg"),
        ({"features": np.where(FEATURES > 3, np.nan, FEATURES)}, "features of .* NaN"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(NeurosimError, match=cause):
        compare(**options)


@pytest.mark.slow
def test_real_v4_score_matches_the_reference_scorer(outside_data):
    folder = outside_data / "data" / "v4_cowley2023"
    images, responses = folder / "images_201025.zip", folder / "responses_201025.npy"
    features = neurosim.extract("standard-small", images, layers="c2", grid=4)["c2"].to_numpy()
    expected = runpy.run_path(str(outside_data / "bench" / "score.py"))["score_v4"](features, np.load(responses).T)
    found = neurosim.compare("standard-small", images, responses=responses, layers="c2").summary
    assert found["best_median_r"] == pytest.approx(expected, abs=0.02)
    assert -0.1 < found["shuffled_median_r"] < 0.03
