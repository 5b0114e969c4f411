"""The protocols that learn, at reduced sizes, and their measures on cases whose answers are known."""

import shutil
import subprocess
import sys
import tomllib

import numpy as np
import pytest
import scipy.io
import scipy.stats
from PIL import Image

import neurosim
from neurosim.analysis.decoding import equilibrium_error
from neurosim.analysis.statistics import mean_interval, ratio_interval
from neurosim.experiments.plasticity.lines import lines, own_lines
from neurosim.experiments.plasticity.matches import Matches, Probes
from neurosim.experiments.plasticity.rearing import tolerance
from neurosim.experiments.plasticity.video import orientation_vectors, purity
from neurosim.experiments.plasticity.views import turntables
from neurosim.io.faces import open_faces
from neurosim.io.pictures import Picture
from neurosim.stimuli import stand_ins


def only(*names):
    every = ("trace", "previous_frame", "plain_foldiak", "winners", "no_trace", "shuffled", "imprint", "random")
    return {f"conditions.{name}": "unset" for name in every if name not in names}


def outcomes(result):
    return [claim.outcome for claim in result.claims]


def test_foldiaks_lines(cli, tmp_path):
    printed = cli("run", "foldiak-lines", "-o", "out.h5")
    result = neurosim.read_result("out.h5")
    summary = result.summary
    assert summary["success_rate"] >= 0.5
    assert summary["success_rate_no_trace"] <= 0.05
    assert summary["success_rate_homeostasis"] >= 0.95
    assert summary["engine_difference"] < 1e-3
    assert summary["success_rate"] == result.analysis["success_rate"].sel(condition="trace").mean()
    assert "no_trace" in printed
    weights = result.analysis["weights"].sel(condition="homeostasis").to_numpy().reshape(4, 4, 64)
    assert sorted(weights.sum(2).argmax(1)) == [0, 1, 2, 3]
    cli("report", "out.h5", "-o", "out.html")
    assert (tmp_path / "out.html").read_text().count("<img") == 3
    saved = tomllib.loads(result.attributes["protocol"])
    again = neurosim.run(saved, settings={"seeds": 5, "task.check_engines": False}, jobs=1)
    assert again.analysis["own_lines"].equals(result.analysis["own_lines"][:, :5])


def test_brian2_runs_a_protocol_from_a_fresh_process(tmp_path):
    settings = {"seeds": 2, "task.sweeps": 20, "task.check_engines": "false"} | only("trace", "imprint")
    options = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    command = [sys.executable, "-m", "neurosim", "run", "foldiak-lines", "--engine", "brian2", "-o", tmp_path / "b.h5"]
    subprocess.run([*command, *options, "--set", "conditions.homeostasis=unset"], check=True, capture_output=True)
    brian, fast = neurosim.read_result(tmp_path / "b.h5"), neurosim.run("foldiak-lines", settings=settings)
    assert brian.attributes["engine"] == "brian2"
    np.testing.assert_allclose(brian.analysis["weights"][0], fast.analysis["weights"][0], atol=1e-6)


def test_views(tmp_path):
    result = neurosim.run("view-invariance", model="standard-small", settings={"seeds": 5})
    assert outcomes(result) == ["holds", "holds", "holds", "reported"]
    assert result.summary["trained_accuracy"] > 0.8 > result.summary["trained_accuracy_shuffled"]
    assert all(one.claim.endswith("(on made-up objects)") for one in result.claims)
    neurosim.write_report(result, tmp_path / "out.html")


def test_unseen_views_of_noise_are_named_at_chance():
    """If test views reached the learning or the read-out, this would beat chance."""
    rng = np.random.default_rng(0)
    result = neurosim.run("view-invariance", model=lambda images: rng.random((len(images), 50)), settings=only("trace"))
    assert result.summary["accuracy_low"] < 0.1 < result.summary["accuracy_high"]
    assert result.summary["trained_accuracy"] > 0.8


def test_swaps_reverse_the_preference_at_their_place_only():
    result = neurosim.run("swap-exposure", settings={"seeds": 5, "task.objects": 4})
    at_swap = result.analysis["at_swap"].sel(condition="trace").mean("seed").to_numpy()
    assert (np.diff(at_swap) < 0).all()
    assert at_swap[0] > 0 > at_swap[-1]
    assert outcomes(result)[:2] == ["holds", "holds"]
    assert abs(result.summary["swap_effect_no_trace"]) < 0.1


def test_invariance_follows_the_diet():
    sizes = {"start": 0.6, "stop": 1.8, "count": 3}
    settings = {"seeds": 5, "task.objects": 3, "task.sweep.size_deg": sizes}
    assert outcomes(neurosim.run("altered-experience", model="standard-small", settings=settings))[:3] == ["holds"] * 3


@pytest.mark.slow
def test_complex_cells_need_the_order_of_frames():
    result = neurosim.run(
        "complex-cells-from-video", settings={"seeds": 2, "task.frames": 400_000, "task.patch_frames": 40_000}
    )
    purities = result.analysis["purity"]
    assert (purities.sel(condition="masquelier") > purities.sel(condition=["shuffled", "random"]) + 0.2).all()


def test_persistent_features_lie_on_the_face():
    smaller = {
        "retina.field_deg": 3.0,
        "drop": ["s2b", "c2b", "s3", "c3", "s4"],
        "layers.s2.types": 16,
        "layers.s2.window": 5,
    }
    settings = {f"task.settings.{key}": value for key, value in smaller.items()}
    settings |= {"seeds": 2, "task.layers": "s2", "task.sequences": 240, "task.settings.learning.trace_frames": 30}
    result = neurosim.run("face-components", settings=settings | only("trace", "no_trace", "shuffled", "imprint"))
    shares = result.analysis["on_face"]
    assert (shares.sel(condition="trace") > shares.drop_sel(condition="trace") + 0.15).all()


def test_measures_on_known_cases():
    inputs, orientation = lines(8)
    assert np.bincount(orientation).tolist() == [8, 15, 8, 15]
    assert (inputs.sum(0) == 1).all()
    assert own_lines(np.eye(4)[(orientation + 1) % 4], orientation) == 1
    assert own_lines(np.eye(4)[orientation // 2], orientation) == pytest.approx(30 / 46)
    assert tolerance(np.array([[[1, 0], [0.5, 0], [0, 1]]])) == pytest.approx((0.5 + 1) / 6)
    y, x = np.indices((7, 7)) - 3
    tuning = orientation_vectors(np.array([np.sin(2 * one) * np.exp(-(x**2 + y**2) / 12) for one in (x, -x, y)]))
    assert [purity(np.array([w]), tuning) for w in ([1, 1, 0], [1, 0, 1], [0, 0, 0])] == pytest.approx([1, 0, 0])
    probes = Probes([np.zeros((100, 200))] * 2, np.array([[100.0, 0, 200, 100]]))
    fields = np.array([[[140, 40, 160, 60], [100, 0, 120, 20], [0, 40, 20, 60], [100, 40, 110, 60]]] * 2)
    assert probes.on_face(Matches(np.zeros((2, 4)), fields)) == 0.5
    assert probes.face_area == pytest.approx(np.pi / 8)


def test_statistics_against_closed_forms():
    rng = np.random.default_rng(0)
    labels = np.arange(20_000) % 2 == 0
    seen, new = rng.normal(size=(2, len(labels), 1)) + 2 * labels[:, None]
    assert equilibrium_error(seen, labels, new + 5, labels) == pytest.approx(scipy.stats.norm.sf(1), abs=0.01)
    five = rng.random(5)
    assert mean_interval(five)[1:] == pytest.approx(scipy.stats.ttest_1samp(five, 0).confidence_interval())
    ends = np.array([ratio_interval(*rng.normal([[2], [1]], 0.1, (2, 5)))[1:] for _ in range(2000)])
    assert np.mean((ends[:, 0] < 2) & (ends[:, 1] > 2)) == pytest.approx(0.95, abs=0.015)


def test_turntables_are_read_by_their_names():
    coil = [f"obj{thing}__{step}.png" for thing in (1, 2) for step in range(72) if (thing, step) != (2, 5)]
    ring = np.round(np.arange(16) * 22.5).astype(int)
    eth = [
        f"1/{folder}apple1-{up:03}-{turn:03}.png"
        for folder in ("", "maps/")
        for up, n in ((45, 4), (90, 1))
        for turn in ring[::n]
    ]
    items, owners, angles = turntables([Picture(name, (8, 8), None) for name in coil + eth], "")
    assert np.bincount(owners).tolist() == [72, 71, 16]
    assert angles[owners == 1][:7].tolist() == [0, 5, 10, 15, 20, 30, 35]
    np.testing.assert_allclose(angles[owners == 2], ring, atol=1)
    assert items[-1].id == "1/apple1-090-338.png"
    with pytest.raises(neurosim.NeurosimError, match="span 85 degrees"):
        turntables([Picture(f"cup_{angle}deg.png", (8, 8), None) for angle in range(0, 90, 5)], "")


def test_faces_are_found_with_their_boxes(tmp_path):
    for folder in "Faces", "BACKGROUND_Google", "cars":
        (tmp_path / folder).mkdir()
        for number in range(3):
            Image.fromarray(np.uint8(255 * stand_ins.faces()["face 1"](0))).save(tmp_path / folder / f"{number}.png")
    zipped = open_faces(shutil.make_archive(tmp_path / "all", "zip", tmp_path.parent, tmp_path.name))
    assert [one[0].id.split("/")[1] for one in (zipped.faces, zipped.clutter)] == ["Faces", "BACKGROUND_Google"]
    assert open_faces(tmp_path).boxes is None
    corners = np.tile([[10, 150, 10, 20, 90, 20, 90, 150]], (3, 1)).T
    scipy.io.savemat(tmp_path / "Faces" / "ImageData.mat", {"SubDir_Data": corners})
    found = open_faces(tmp_path)
    assert (len(found.faces), len(found.clutter), found.boxes[0].tolist()) == (3, 3, [10, 20, 90, 140])
    (tmp_path / "Faces" / "0.png").unlink()
    with pytest.raises(neurosim.NeurosimError, match="each of the 2 photographs"):
        open_faces(tmp_path / "Faces")


@pytest.mark.parametrize(
    ("words", "arguments"),
    [
        ("builds its own network", ["foldiak-lines", "--model", "standard"]),
        ("no use for --data", ["foldiak-lines", "--data", "."]),
        ("cannot learn a pool", ["foldiak-lines", "--set", "conditions.random.rule=trace"]),
        ("Did you mean delta", ["foldiak-lines", "--set", "plasticity.delt=1"]),
        ("does nothing", ["foldiak-lines", "--set", "plasticity.diet=size"]),
        ("conditions decide", ["face-components", "--set", "task.settings.learning.order=shuffled"]),
        ("too unlike one another", ["complex-cells-from-video", "--data", neurosim.io.bundled.PHOTOGRAPHS]),
        ("need different pictures", ["plasticity", "--data", "."]),
        ("must name a swept key", ["altered-experience", "--set", "plasticity.diet=colour"]),
        ("reach past the field", ["swap-exposure", "--model", "standard-small"]),
        ("no views to test", ["view-invariance", "--set", "task.trained_deg=300"]),
        ("0 whole turns", ["view-invariance", "--data", neurosim.io.bundled.PHOTOGRAPHS]),
        ("needs 10 faces", ["face-components", "--data", neurosim.io.bundled.PHOTOGRAPHS]),
    ],
)
def test_refusals(cli, words, arguments):
    assert words in cli("run", *arguments, "-o", "out.h5", fails=True)
