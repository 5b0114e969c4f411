"""The dorsal network: its detectors against closed forms, in both engines, and on the user's frames."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neurosim
from neurosim.io.bundled import PHOTOGRAPHS
from neurosim.stimuli.walkers import ACTIONS, DOT_PX, Actor, clutter, draw_dots

SIDE = 24
SMALL = {"retina.field_deg": SIDE / 10}


def drifting(direction_deg, px_a_frame, count):
    y, x = np.indices((SIDE, SIDE))
    along = x * np.cos(np.deg2rad(direction_deg)) - y * np.sin(np.deg2rad(direction_deg))
    return np.array([0.5 + 0.5 * np.sin(2 * np.pi * (along - px_a_frame * frame) / 16) for frame in range(count)])


def film(frames):
    return neurosim.Stimuli({"id": np.array(["film"], object)}, lambda _: frames[:, None], [frames.shape[1:]], 10)


@pytest.fixture(scope="module")
def dorsal():
    return neurosim.load_model("dorsal", SMALL)


@settings(max_examples=20)
@given(st.floats(0, 360), st.floats(0.2, 1.2), st.integers(2, 20))
def test_detectors_follow_the_speed_along_their_direction(direction_deg, speed, count):
    model = neurosim.load_model("dorsal", SMALL | {"layers.m1.k": 1e-9})
    rates = neurosim.extract(model, film(drifting(direction_deg, speed, count)), layers="m1")["m1"].values
    drives = np.tanh(np.maximum(speed * np.cos(np.deg2rad(direction_deg - np.arange(4) * 90)), 0))  # 1 px a frame is 1
    risen = 1 - np.exp(-(count - 1) * 40 / 228)
    np.testing.assert_allclose(rates.reshape(4, SIDE, SIDE)[:, 12, 12], drives * risen, atol=0.025)


def test_a_still_picture_drives_nothing(dorsal):
    assert not neurosim.extract(dorsal, film(drifting(0, 0, 5)), layers="m1")["m1"].any()
    for verb in neurosim.extract, neurosim.simulate:
        with pytest.raises(neurosim.NeurosimError, match="sees motion"):
            verb(dorsal, PHOTOGRAPHS / "camera.png")
    with pytest.raises(neurosim.NeurosimError, match="sees only motion"):
        neurosim.run("receptive-fields", model=dorsal)


def test_both_engines_reach_in_time_what_extract_gives(dorsal):
    model = neurosim.load_model(
        dorsal, {"layers.mc1.operation": "softmax", "layers.mc2.operation": "softmax", "areas.all.delay_ms": 0}
    )
    stimuli, units = film(np.concatenate([drifting(30, 1, 4), drifting(200, 0.5, 3)])), dict.fromkeys(["m1", "mc2"])
    times = np.array([100.0, 280.0, 400.0])
    fast, brian = (next(neurosim.make_engine(model, one).respond(stimuli, units, times)) for one in ("numba", "brian2"))
    for name in units:
        np.testing.assert_allclose(fast[name], brian[name], atol=2e-5)
    for engine in "numba", "brian2":
        settled = next(neurosim.make_engine(model, engine).respond(stimuli, units))
        np.testing.assert_allclose(settled["m1"], fast["m1"][..., 1], atol=2e-3)
    np.testing.assert_allclose(fast["m1"][..., 2], fast["m1"][..., 1] * np.exp(-120 / 228), atol=2e-3)


def test_each_frame_is_seen_after_those_of_its_own_sequence(dorsal, tmp_path):
    np.save(tmp_path / "left.npy", left := drifting(180, 1, 6))
    np.save(tmp_path / "right.npy", right := drifting(0, 1, 6))
    rates = neurosim.extract(dorsal, tmp_path, layers="m1")["m1"]
    assert not rates.sel(stimulus="right.npy#0").any()
    for name, frames in ("left.npy#5", left), ("right.npy#3", right[:4]):
        expected = neurosim.extract(dorsal, film(frames), layers="m1")["m1"][0]
        np.testing.assert_allclose(rates.sel(stimulus=name), expected, atol=1e-5)


def test_motion_detectors_stand_alone():
    with pytest.raises(neurosim.NeurosimError, match="two networks"):
        neurosim.load_model("dorsal", {"layers.s1": {"area": "V1", "operation": "gabor", "sizes_px": 7}})


@given(st.sampled_from(list(ACTIONS)), st.integers(0, 999))
def test_an_actors_bones_keep_their_length(action, seed):
    joints = Actor(action, np.random.default_rng(seed)).joints(50, (70, 43))
    lengths = np.linalg.norm(joints[:, [1, 2, 4, 5, 7, 8, 10, 11]] - joints[:, [2, 3, 5, 6, 8, 9, 11, 12]], axis=2)
    assert lengths.std(0).max() < 1e-9 < joints[..., 0].std(0).min()
    assert draw_dots(joints[0, 4:5], (70, 43)).sum() == pytest.approx(DOT_PX**2)


def test_clutter_moves_every_way_alike():
    steps = np.diff(clutter(500, 12, (70, 43), np.random.default_rng(0)), axis=0).reshape(-1, 2)
    smooth = np.isclose(np.hypot(*steps.T), 1)
    assert smooth.mean() == pytest.approx(2 / 3, abs=0.01)
    assert np.abs(steps[smooth].mean(0)).max() < 0.05


def test_walkers_are_told_from_other_actions_and_clutter_makes_it_harder(tmp_path):
    few = {"seeds": 2, "task.sequences": 3, "task.clips": 24, "task.clutter": 100}
    few |= {"conditions.no_trace": "unset", "conditions.random_weights": "unset"}
    result = neurosim.run("biological-motion", settings=few)
    assert result.summary["clean_roc_area"] > 0.9 > result.summary["roc_area"]
    assert "The best features" in neurosim.write_report(result, tmp_path / "out.html").read_text(encoding="utf-8")
