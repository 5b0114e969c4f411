import json
import runpy
import tomllib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import neurosim
from neurosim.experiments.claims import Claim
from neurosim.experiments.protocol import load_protocol
from neurosim.io import bundled
from neurosim.io.toml import to_toml

FEW = {
    "orientation-tuning": {"sweep.frequency_cpd": 4.5, "sweep.phase_deg": [0, 90]},
    "two-bar": {f"sweep.{bar}_orientation_deg": [0, 45, 90, "absent"] for bar in ("reference", "probe")},
    "critical-features": {"sweep.picture.count": 3, "measures.critical": {"count": 1, "grids": [2]}},
}


@pytest.mark.parametrize("protocol", FEW)
def test_both_engines_give_one_result(tiny, protocol):
    options = {"model": tiny, "areas": "V2,V4,IT", "settings": FEW[protocol]}
    fast, slow = (neurosim.run(protocol, engine=engine, **options) for engine in ("numba", "brian2"))
    assert list(fast) == ["c1", "c2", "s4"]
    for name in fast:
        assert_allclose(fast[name], slow[name], atol=1e-4)
    assert fast.summary == pytest.approx(slow.summary, rel=0.02, abs=0.01)


def test_v1_of_the_published_model_is_as_published():
    results = [
        neurosim.run(name, model="serre2007")
        for name in ("orientation-tuning", "spatial-frequency-tuning", "phase-invariance")
    ]
    orientation, frequency, phase = (result.summary for result in results)
    assert abs(orientation["s1_orientation_bandwidth_deg"] - 44) < 5
    assert abs(frequency["s1_bandwidth_octaves"] - 1.45) < 0.2
    assert phase["s1_f1_f0"] > 1 > phase["c1_f1_f0"]
    best = results[0].analysis["preferred_orientation_deg"][:136]
    assert np.abs((best - np.array([90, 135, 0, 45])[results[0]["s1"].feature // 2] + 90) % 180 - 90).max() < 1


@pytest.mark.parametrize(
    ("protocol", "measure", "settings"),
    [
        ("position-invariance", "position_tolerance_deg", {"sweep.picture": {"count": 3}}),
        ("receptive-fields", "field_size_deg", {"units.count": 30}),
    ],
)
def test_fields_and_tolerance_grow_up_the_hierarchy(small, protocol, measure, settings):
    summary = neurosim.run(protocol, model=small, settings=settings).summary
    assert (np.diff([summary[f"{name}_{measure}"] for name in ("s1", "c1", "c2", "s4")]) > 0).all()
    assert summary[f"s1_{measure}_share_at_edge"] == 0 < 0.5 < summary[f"s4_{measure}_share_at_edge"]


@pytest.mark.slow
def test_paperclips_on_the_network_of_2004():
    """Published: 2.8 octaves."""
    model = runpy.run_path(bundled.ROOT / "benchmarks" / "paperclips.py")["model_of_2004"]()
    summary = neurosim.run("paperclip-invariance", model=model, settings={"blocks.position.sweep.clip": 0}).summary
    assert summary["c2b_scale_range_octaves"] == pytest.approx(2.8, rel=0.25)


@pytest.mark.parametrize("name", bundled.protocols())
def test_a_protocol_as_stored_is_the_same_protocol(name):
    protocol = load_protocol(name)
    assert load_protocol(tomllib.loads(to_toml(protocol))) == protocol


@pytest.mark.parametrize(
    ("between", "spans", "outcome"),
    [
        ((2, 3), [(2.1, 2.9)], "holds"),
        ((2, 3), [(1, 1.5)], "fails"),
        ((2, 3), [(1.9, 2.5)], "undecided"),
        ((2, 3), [(2.5, None)], "undecided"),
        ((2, np.inf), [(2.5, None)], "holds"),
        ((2, 3), [(3.5, None)], "fails"),
        (None, [(1, 2)], "reported"),
        (None, [(1, 2), (3, None)], "holds"),
        (None, [(1, None), (3, 4)], "undecided"),
        (None, [(1, 2), (1.5, 4)], "undecided"),
        (None, [(1, 1), (1, 1)], "fails"),
    ],
)
def test_claims_are_judged_by_whole_intervals(between, spans, outcome):
    summary = {}
    for key, (low, high) in zip("ab", spans, strict=False):
        summary |= {key: low, f"{key}_low": low, f"{key}_high": high or low, f"{key}_share_at_edge": high is None}
    assert Claim(text="", keys=list("ab"[: len(spans)]), between=between).judge(summary).outcome == outcome
    assert Claim(text="", keys="c", between=between).judge(summary).outcome == "not tested"


def test_a_folder_keeps_the_protocols_that_ran(cli):
    Path("mine").mkdir()
    Path("mine/a.toml").write_text('extends = "phase-invariance"')
    Path("mine/b.toml").write_text('extends = "contrast-response"\nsweep.frequency_cpd = 30')
    Path("mine/c.toml").write_text('extends = "two-bar"')
    Path("cell.py").write_text("def cell(images):\n    return {'s1': images[:, 128, 128].clip(0.5)}")
    arguments = ["run", "mine", "-o", "all.h5", "--model", "cell.py:cell", "--set", "a.sweep.frequency_cpd=2", "--json"]
    assert "all.h5 holds the others" in cli(*arguments, fails=True, partly=True)
    result = neurosim.read_result("all.h5")
    assert list(result.parts) == ["a", "c"]
    assert "alias" in result.summary["b_not_run"]
    assert result.summary["s1_f1_f0"] == result.parts["a"].summary["s1_f1_f0"] == pytest.approx(np.pi / 2, abs=0.03)
    assert result.parts["a"]["s1"].shape == (129, 1, 1)
    assert json.loads(cli("show", "all.h5", "--json")) == result.summary
    cli("report", "all.h5", "-o", "all.html")
    assert "Not run: b:" in Path("all.html").read_text(encoding="utf-8")


def test_pictures_are_found_beside_the_protocol(tmp_path, tiny):
    (tmp_path / "mine.toml").write_text(
        'stimulus = "object"\npictures = "a.npy"\nfixed.size_deg = 1\nsweep.picture = "all"'
    )
    np.save(tmp_path / "a.npy", np.zeros((2, 20, 20)))
    assert list(neurosim.run(tmp_path / "mine.toml", model=tiny).stimuli["picture"]) == ["a.npy#0", "a.npy#1", ""]


@pytest.mark.parametrize(
    ("protocol", "settings", "message"),
    [
        ("orientation-tuning", {"sweep.frequency_cpd": [2, 19]}, "alias"),
        ("orientation-tuning", {"fixed.contrst": 1}, "Did you mean contrast"),
        ("orientation-tuning", {"fixed.contrast": 2}, "contrast is 2"),
        ("orientation-tuning", {"fixed.phase_deg": 2}, "swept, too"),
        ("orientation-tuning", {"sweep.orientation_deg.stop": 160}, "once around 180"),
        ("orientation-tuning", {"sweep.orientation_deg.cuont": 3}, "Did you mean count"),
        ("orientation-tuning", {"sweep.orientation_deg.count": 10**6}, "at most 1,000,000"),
        ("orientation-tuning", {"measures.circular_variance.curve": "none"}, "orientation_curve"),
        ("orientation-tuning", {"measures.circular_variance.kind": "cv"}, "Choose from"),
        ("orientation-tuning", {"fixed.drift_hz": 2}, "duration_ms"),
        ("orientation-tuning", {"fixed.drift_hz": 60, "recording.duration_ms": 20}, "alias"),
        ("orientation-tuning", {"recording": {"duration_ms": 20, "window_ms": [0, 30]}}, "window_ms"),
        ("orientation-tuning", {"background": 0}, "no contrast"),
        ("orientation-tuning", {"panels": [{"kind": "maps", "data": "orientation_curve"}]}, "Use curve"),
        ("orientation-tuning", {"claims": [{"text": "", "keys": "s1_width"}]}, "claims name s1_width"),
        ("orientation-tuning", {"units.bands": 99}, "units.bands"),
        ("two-bar", {"fixed.length_deg": 1}, "unset"),
        ("two-bar", {"sweep.probe_orientation_deg.absent": False}, "alone"),
        ("position-invariance", {"sweep.picture": ["camra.png", "brick.png"]}, "Did you mean camera.png"),
        ("position-invariance", {"sweep.x_deg.stop": 1000}, "need a field of"),
        ("object-readout", {"pictures": "photographs"}, "no folder"),
        ("bypass-route", {"curves.objects.at.condition": "plain"}, "never 'plain'"),
        ("reverse-correlation", {"units.min_rf_px": 0}, "smaller than a pixel"),
        ("boundary-conformation", {"sweep.shape": list(range(330, 368))}, "1 to 366"),
    ],
)
def test_a_bad_protocol_is_named_with_its_fault(tiny, protocol, settings, message):
    with pytest.raises(neurosim.NeurosimError, match=f"{protocol}.*{message}"):
        neurosim.run(protocol, model=tiny, settings=settings)


def test_data_that_would_be_ignored_is_refused():
    with pytest.raises(neurosim.NeurosimError, match="shows no pictures"):
        neurosim.run("two-bar", data=bundled.PHOTOGRAPHS)


def test_a_coarse_retina_is_shown_only_what_it_resolves():
    few = {"units.count": 4, "units.bands": 2}
    result = neurosim.run("spatial-frequency-tuning", model="ventral-small", areas="V1", settings=few)
    assert 8.5 < np.nanmax(result.stimuli["frequency_cpd"]) < 10
    assert result.summary["s1_peak_frequency_cpd"] == pytest.approx(20 / 6, rel=0.15)
    kernels = neurosim.run("reverse-correlation", model="ventral-small", areas="V1", settings={"units.count": 2})
    assert "s1" in kernels
