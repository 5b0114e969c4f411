import numpy as np
import pytest
from helpers import TINY, photograph, respond
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from scipy.signal import correlate2d

import neurosim
from neurosim import NeurosimError
from neurosim.analysis.gabors import values_and_slopes
from neurosim.coding import ISA, PCA, Cells, sample_patches
from neurosim.experiments.coding import fields, probes
from neurosim.experiments.coding.recipe import Recipe
from neurosim.experiments.coding.study import Study
from neurosim.experiments.protocol import load_protocol
from neurosim.io import bundled
from neurosim.io.bundled import PHOTOGRAPHS
from neurosim.learning.coding.patches import Patches

NAMES = sorted(path.stem for path in bundled.suites()["coding"].iterdir())
SMALL = {"patches": {"side_px": 7, "count": 4000}, "learner": {"n_components": 24}}


def small(conditions, measures="kurtosis", **keys):
    return {"kind": "code", "measures": measures, "conditions": conditions, **SMALL, **keys}


def shrunk(name):
    """A bundled protocol with every condition and measure, on far less data."""
    table = (protocol := load_protocol(name)).model_dump(exclude_none=True)
    for one in table["conditions"].values():
        learner, staged = one["learner"], one["stage"]["kind"] != "none"
        one["scenes"] |= {"max_scenes": 3, "max_rows": 160} if protocol.shows_pictures else {}
        if protocol.learns:
            one["patches"] |= {"count": 2500, "side_px": 14 if staged else 6}
            one["patches"]["frames"] = min(one["patches"]["frames"], 3)
        elif protocol.shows_pictures:
            one["filters"] |= {"wavelengths_px": [4, 8], "patches_px": [32, 64], "views": 3, "steps_per_octave": 1}
        one["stage"] |= {"places": 2, "orientations": 2} if one["stage"]["kind"] == "gabors" else {}
        learner |= {key: 12 for key in ("n_components", "n_units") if key in learner}
        learner |= (
            {"max_iter": min(learner.get("max_iter", 5), 5)}
            if protocol.learns and learner["name"] in ("sparse", "isa", "slow-subspaces", "infomax", "ica")
            else {}
        )
    return table


@pytest.mark.parametrize("name", NAMES)
def test_each_bundled_protocol_makes_what_it_claims_and_draws(name, tmp_path, monkeypatch):
    monkeypatch.setattr("neurosim.experiments.coding.study.HELD_OUT", (1500, 1500))
    monkeypatch.setattr("neurosim.experiments.coding.runner.bootstrap", lambda f, values, _: (f(values, axis=-1),) * 3)
    result, protocol = neurosim.run(shrunk(name)), load_protocol(name)
    assert len(result.panels) == len(protocol.panels)
    for key in (key for claim in protocol.claims for key in claim.keys):
        assert key in {
            f"{measure}{more}_{one}"
            for measure in result.analysis
            for more in ("", "_distance")
            for one in protocol.conditions
        }
    assert sum(claim.outcome != "not tested" for claim in result.claims) > len(result.claims) / 3
    assert neurosim.write_report(result, tmp_path / "page.html").read_text(encoding="utf-8").count("<img") == len(
        result.panels
    )


def test_kurtosis_is_ordered_on_real_scenes(outside_data):
    settings = {
        "patches.side_px": 8,
        "patches.count": 10_000,
        "conditions.fastica": "unset",
        "conditions.random": "unset",
    }
    assert (
        neurosim.run("infomax", data=outside_data / "data/hyvarinen13", settings=settings).claims[0].outcome == "holds"
    )


def test_slowness_follows_the_patch_and_sparseness_the_wavelength(outside_data):
    settings = {f"conditions.{name}": "unset" for name in ("dc_corrected", "log_gabor", "scrambled")}
    settings |= {"filters.wavelengths_px": [4, 12], "filters.patches_px": [64, 128], "filters.steps_per_octave": 2}
    summary = neurosim.run("slowness-vs-sparseness", data=outside_data / "data/hyvarinen13", settings=settings).summary
    assert summary["sparse_sigma_over_wavelength_low"] < 0.44 < summary["sparse_sigma_over_wavelength_high"] < 0.6
    assert summary["sparse_wavelength_exponent"] == pytest.approx(1, abs=0.15)
    assert abs(summary["sparse_patch_exponent"]) < 0.02 < 0.6 < summary["slow_patch_exponent_low"]
    assert "holds no video" in summary["video_skipped"]


def test_a_video_of_a_steady_pan_is_as_slow_as_a_shifted_still(tmp_path):
    scene = gaussian_filter(np.random.default_rng(0).random((170, 400)), 0.7)
    np.save(tmp_path / "pan.npy", np.stack([scene[:, step : step + 390] for step in range(10)]))
    filters = {"wavelengths_px": [4, 6], "patches_px": [32, 64, 128, 256], "steps_per_octave": 2}
    measures = ["slow_patch_exponent", "best_by_patch"]
    protocol = {"kind": "code", "measures": measures, "filters": filters, "conditions": {"pan": {}}}
    result = neurosim.run(protocol, data=tmp_path / "pan.npy")
    assert result.analysis["best_by_patch"]["patch_px"].to_numpy().tolist() == [32, 64, 128]
    assert result.summary["slow_patch_exponent"] > 0.7
    with pytest.raises(NeurosimError, match="sizes up to 138"):
        neurosim.run(protocol, data=tmp_path / "pan.npy", settings={"filters.patches_px": [128, 256]})


def test_stripes_give_their_own_orientation():
    worlds = {"flat": 90, "upright": 0, "oblique": 45}
    conditions = {name: {"scenes": {"source": "stripes", "stripes_deg": angle}} for name, angle in worlds.items()}
    result = neurosim.run(small(conditions, ["horizontal_share", "orientation_deg"], learner={"n_components": 0.97}))
    summary, oblique = result.summary, result.analysis["orientation_deg"].sel(condition="oblique")
    assert summary["horizontal_share_flat"] > 0.9 > 0.1 > summary["horizontal_share_upright"]
    assert oblique.median() == pytest.approx(45, abs=5)
    assert "orientation_deg" not in summary


def gabors(side, *rows):
    """Each row is x, the angle in degrees, the wavelength and the phase in degrees."""
    rows = [
        [x, 0, np.radians(a), 2 * np.pi / w, 0.8, 1, np.cos(np.radians(p)), -np.sin(np.radians(p))]
        for x, a, w, p in rows
    ]
    return values_and_slopes(np.array(rows), side)[0]


def planted(filters, shape, recipe, pixels=None, subspace_size=None):
    learner = PCA() if subspace_size is None else ISA(subspace_size=subspace_size)
    learner.filters_, learner.bases_, learner.mean_ = filters, filters, np.zeros(filters.shape[1])
    study = Study("planted", Recipe.parse(recipe, "planted"), None, 1, 0, 1, None, {})
    pixels = np.random.default_rng(0).normal(size=(3000, filters.shape[1])) if pixels is None else pixels
    study.cells, study.patches = Cells(learner, shape), (None, Patches(pixels[:, None].astype(np.float32), None))
    return study


def test_gratings_tell_a_quadrature_pair_from_a_single_filter():
    filters = gabors(16, (0, 30, 5, 0), (0, 30, 5, 90), (0, 0, 5, 0), (0, 0, 5, 0))
    pairs, single = (probes.gratings(planted(filters, (16, 16), {}, subspace_size=size)) for size in (2, None))
    assert_allclose([pairs["f1_f0"][0], *pairs["phase_modulation"]], [0, 0, 1], atol=0.02)
    assert_allclose(single["f1_f0"], np.pi / 2, rtol=0.03)
    assert_allclose(pairs["orientation_width_deg"], 2 * np.degrees(np.arcsin(0.1874 / (np.e / 5))), rtol=0.1)
    assert_allclose(pairs["bar_range_cycles"][0], 2.355 * np.exp(0.8) / 5, rtol=0.15)
    assert single["bar_range_cycles"].max() < 0.45


def test_a_planted_end_stopped_unit():
    y, x = np.indices((24, 24)) - 11.5
    carrier = np.cos(2 * np.pi * x / 6) * np.exp(-(x**2) / 18)
    plain = carrier * np.exp(-(y**2) / 18)
    stopped = plain - 0.4 * carrier * (np.abs(y) > 5) * plain.max(1).sum() / 14 / carrier.max() * 2
    found = probes.surrounds(planted(np.array([plain.ravel(), stopped.ravel()]), (24, 24), {}))
    assert_allclose(found["end_stopping"], [0, 0.8], atol=0.1)
    assert_allclose(found["side_stopping"], 0, atol=0.05)


def test_planted_binocular_units():
    left = gabors(16, *[(0, 0, 6, 0)] * 5)
    right = gabors(16, (0, 0, 6, 0), (0, 0, 6, 180), (1.5, 0, 6, 0), (0, 0, 6, 90), (0, 0, 6, 0)) * [
        [1],
        [1],
        [1],
        [1],
        [0.1],
    ]
    found = fields.eyes(planted(np.hstack([left, right]), (1, 2, 16, 16), {"scenes": {"channels": "stereo"}}))
    assert_allclose(found["ocular_dominance"], [0.5, 0.5, 0.5, 0.5, 1 / 11], atol=0.01)
    assert_allclose(found["phase_disparity_deg"], [0, 180, 0, 90, np.nan], atol=2)
    assert_allclose(found["position_disparity_px"], [0, 0, 1.5, 0, np.nan], atol=0.05)
    kinds = [found[f"{name}_share"] for name in ("excitatory", "inhibitory", "near_far")]
    assert_array_equal(np.array(kinds)[:, :4], [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1]])
    assert found["disparity_curves"].idxmax("disparity_px").sel(kind=["near", "far"]).values.round().tolist() in (
        [-1, 1],
        [-2, 1],
        [-1, 2],
        [-2, 2],
    )


def test_colour_units_are_classed_by_variance_and_not_by_weight():
    edge, blob = gabors(8, (0, 0, 5, 90), (0, 0, 1000, 0))
    colours = [((1, 1, 1), edge), ((1, -1, 0), edge), ((1, 1, -2), blob), ((4, -2, 1), edge)]
    rng = np.random.default_rng(0)
    pixels = (rng.normal(size=(3000, 1, 64)) + 0.05 * rng.normal(size=(3000, 3, 64))).reshape(3000, -1)
    filters = np.array([np.outer(colour, field).ravel() for colour, field in colours])
    found = fields.colour(planted(filters, (1, 3, 8, 8), {"scenes": {"channels": "rgb"}}, pixels))
    kinds = [found[f"{name}_share"] for name in ("luminance", "red_green", "blue_yellow")]
    assert np.argmax(kinds, 0).tolist() == [0, 1, 2, 0]
    assert_array_equal(found["double_opponent_share"], [np.nan, 1, 0, np.nan])
    assert_allclose(np.sin(np.radians(found["colour_axis_deg"][1:3])), [0, 1], atol=1e-6)


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    conditions = {
        "isa": {"learner": {"name": "isa", "subspace_size": 2}, "patches": {"side_px": 8, "normalise": True}},
        "sparse": {"learner": {"name": "sparse"}, "scenes": {"whiten": True}},
        "quadratic": {"learner": {"name": "quadratic-sfa", "n_components": 8}, "patches": {"frames": 2}},
        "second": {"learner": {"name": "pca"}, "stage": {"kind": "gabors", "places": 2, "rectify": True}},
    }
    neurosim.run(small(conditions), path := tmp_path_factory.mktemp("coding") / "cells.h5")
    return path


@pytest.mark.parametrize(
    ("condition", "layers"), [("", ["s1", "c1"]), (":sparse", ["s1"]), (":quadratic", ["c1"]), (":second", ["c1"])]
)
def test_stored_cells_answer_physiology(learnt, condition, layers):
    result = neurosim.run("phase-invariance", model=f"{learnt}{condition}")
    assert list(result) == layers
    assert [result.summary[f"{name}_f1_f0"] > 1 for name in layers if condition != ":second"] == [
        name == "s1" for name in layers if condition != ":second"
    ]


@pytest.mark.parametrize("name", ["isa", "sparse", "quadratic-sfa"])
def test_cells_come_back_from_their_arrays(name):
    from neurosim.learning.coding.fitting import fitted

    patches = sample_patches(side_px=5, frames=2, steps=2, count=2000)
    cells = Cells(fitted(name, {"n_components": 6, "max_iter": 2}, patches, 0, 1), (2, 1, 5, 5), whitened=True)
    again = Cells.of_result(cells.arrays("one"), "file")
    assert (again.shape, again.whitened) == (cells.shape, True)
    for layer, rates in cells.rates(patches[:50, 0]).items():
        assert rates.any()
        assert_allclose(again.rates(patches[:50, 0])[layer], rates, atol=1e-3)


def test_a_probed_cell_has_its_filters_tuning():
    cells = planted(gabors(16, (0, 30, 6, 0)), (16, 16), {}).cells
    assert neurosim.run("orientation-tuning", model=cells).analysis[
        "preferred_orientation_deg"
    ].item() == pytest.approx(30, abs=1)
    peak = neurosim.run("spatial-frequency-tuning", model=cells).summary["s1_peak_frequency_cpd"]
    assert peak == pytest.approx(256 / 7 / 12, rel=0.03)


def test_learnt_subspaces_as_s1_and_c1(learnt, tmp_path):
    network = tmp_path / "small.toml"
    network.write_text('extends = "standard-small"\ndrop = ["s2b", "c2b", "s3", "c3", "s4"]\nretina.field_deg = 1.2\n')
    settings = {
        "layers.c1": {"operation": "energy", "window": 1, "stride": 4, "bands": [[0], [1], [2], [3]]},
        "layers.s2.types": 4,
    }
    neurosim.learn(network, PHOTOGRAPHS, tmp_path / "model.h5", start=learnt, rule="imprint", settings=settings)
    model, image = neurosim.load_model(tmp_path / "model.h5"), photograph("camera", (44, 44)) / 255
    assert model.network.layers["s1"].sizes_px[:2] == (9, 11)
    filters = np.pad(neurosim.read_result(learnt).analysis["isa_filters"].values[:, 0, 0], ((0, 0), (0, 1), (0, 1)))
    lengths = np.sqrt(correlate2d(image**2, np.ones((9, 9)), "same"))
    simple = np.array([correlate2d(image, one / np.linalg.norm(one), "same") / lengths for one in filters])
    expected = np.linalg.norm(simple.reshape(12, 2, 44, 44), axis=1)[:, 8:40:4, 8:40:4]
    for engine in "numba", "brian2":
        rates = respond(model, [image], {"c1": np.arange(12 * 11 * 11)}, engine)["c1"].reshape(12, 11, 11)
        assert_allclose(rates[:, 2:10, 2:10], expected, atol=2e-5)
    with pytest.raises(NeurosimError, match="takes linear filters of grey stills"):
        neurosim.learn(network, PHOTOGRAPHS, start=f"{learnt}:quadratic")


def test_a_network_learns_its_own_filters_and_keeps_them(tmp_path):
    settings = TINY | {"layers.s1": {"operation": "filters", "types": 8, "patches": 3000, "sizes_px": [7, 9, 11, 13]}}
    first = neurosim.learn("standard-small", PHOTOGRAPHS, rule="imprint", settings=settings)
    kept, anew = (neurosim.learn(first, PHOTOGRAPHS, seed=1, layers=layers) for layers in ((), "s1"))
    assert_array_equal(kept.weights["s1"][0].values, first.weights["s1"][0].values)
    for layer in "s1", "s4":
        assert not np.allclose(anew.weights[layer][0].values, first.weights[layer][0].values)
    assert "The learnt filters of s1" in neurosim.write_report(first, tmp_path / "page.html").read_text(
        encoding="utf-8"
    )
    controlled = neurosim.run(
        "phase-invariance", model=first, layers="c2", settings={"controls": ["imprinted", "random"]}
    )
    assert list(controlled) == ["c2", "c2_imprinted", "c2_random"]
    with pytest.raises(NeurosimError, match="its s1 was learnt with another rule"):
        neurosim.learn(first, PHOTOGRAPHS, settings={"layers.s1.rule": "sfa"})
    assert neurosim.learn(first, PHOTOGRAPHS, layers="s1", rule="sfa").summary["s1_rule"] == "sfa"
    with pytest.raises(NeurosimError, match="weights of s1 were learnt for other"):
        neurosim.load_model(first, {"layers.s1.sizes_px": [9, 9, 11, 13]})


def test_a_verdict_names_stand_ins_and_unfinished_searches(cli):
    printed = cli(
        "run",
        "infomax",
        "-o",
        "out.h5",
        *(f"--set={one}" for one in ("patches.side_px=5", "learner.max_iter=1", "learner.tol=1e-9")),
    )
    assert "ZCA to ICA (on shipped photographs; ica did not converge)" in printed
    assert "Infomax did not converge in 1 iterations" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("infomax --set patches.count=500", "condition ica: 500 patches are too few for 144 dimensions"),
        ("infomax --set learner.n_components=144", "rank-deficient: they span 143"),
        ("infomax --set learner.alpha=1", "learner.alpha does nothing"),
        ("infomax --set measures=kurtosys", "Did you mean kurtosis?"),
        ("infomax --set measures=ocular_dominance", "needs linear units with two eyes"),
        ("infomax --set learner.name=pca", "each condition has its own learner.name"),
        ("infomax --set patches.shuffled=true", "patches.shuffled does nothing"),
        ("infomax --set threshold.scale=3", "threshold.scale does nothing"),
        ("infomax --model standard", "builds its own cells"),
        ("infomax --engine brian2", "runs no engine"),
        (f"colour-ica --data {PHOTOGRAPHS}", "its pictures are grey"),
        (f"simple-complex-dichotomy --data {PHOTOGRAPHS}", "no use for --data"),
    ],
)
def test_refusals(cli, arguments, message):
    assert message in cli("run", *arguments.split(), "-o", "out.h5", fails=True)
