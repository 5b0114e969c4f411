"""Whole networks under each rule: going on, stopping and resuming, and what is kept of the way."""

import h5py
import numpy as np
import pytest
from helpers import TINY, photograph

import neurosim
from neurosim.stimuli.stand_ins import solids

FRAMES = np.array([photograph("camera", (48, 160))[:, n : n + 48] for n in range(0, 111, 3)])
POOLS = {"area": "IT", "operation": "weighted", "source": "s4", "types": 4, "rule": "foldiak"}


class Stop(Exception):
    pass


def stop_at(task, frame):
    def progress(name, done, total):
        if task in name and name.startswith("Learning") and done == frame:
            raise Stop

    return progress


@pytest.mark.parametrize(
    "rule",
    [
        "trace",
        "persistence",
        "masquelier",
        *(pytest.param(one, marks=pytest.mark.slow) for one in ("foldiak", "einhauser")),
    ],
)
def test_a_resumed_run_equals_one_that_was_never_stopped(tmp_path, monkeypatch, rule):
    monkeypatch.setattr("neurosim.jobs.checkpoints.EVERY_S", 0)
    settings = TINY | {"layers.c4": POOLS, "learning.passes": 2, "learning.trace_frames": 4}

    def learn(name, images=FRAMES, **options):
        return neurosim.learn(
            "standard-small", images, tmp_path / name, rule=rule, frames=True, settings=settings, **options
        )

    whole, frames = learn("whole.h5"), []
    for task, frame in ("s2b", 9), ("s3", 31):
        with pytest.raises(Stop):
            learn("out.h5", resume=True, progress=stop_at(task, frame))
    for changed in {"seed": 1}, {"images": np.concatenate([FRAMES[:-1], FRAMES[:1]])}:
        with pytest.raises(neurosim.NeurosimError, match=r"stopped job with other (images|settings)"):
            learn("out.h5", resume=True, **changed)
    with pytest.raises(neurosim.NeurosimError, match="was stopped"):
        neurosim.load_model(tmp_path / "out.h5.unfinished")
    learn("out.h5", progress=lambda task, done, total: frames.append((task, done)))
    resumed = neurosim.load_model(tmp_path / "out.h5")
    assert frames[0] == ("Learning s3", 31)
    assert (resumed.weights_hash, resumed.summary) == (whole.weights_hash, whole.summary)
    for name, history in whole.history.items():
        np.testing.assert_equal(resumed.history[name].curves, history.curves)
        assert list(resumed.history[name].snapshots) == list(history.snapshots)
        assert history.curves["drift"][-1] > 0
    assert sorted(one.name for one in tmp_path.iterdir()) == ["out.h5", "whole.h5"]


def test_snapshots_and_curves_describe_the_weights(tmp_path, cli):
    settings = TINY | {"learning.snapshot_types": 100, "learning.snapshots": 3, "learning.passes": 2}
    first = neurosim.learn("standard-small", FRAMES, rule="imprint", frames=True, settings=settings)
    model = neurosim.learn("standard-small", FRAMES, "m.h5", rule="foldiak", frames=True, settings=settings)
    history, before, after = model.history["s2"], first.weights["s2"][0].values, model.weights["s2"][0].values
    assert list(history.snapshots) == [0, 38, 74]
    np.testing.assert_array_equal(history.snapshots[0][0].values, before)
    with h5py.File("m.h5") as file:
        np.testing.assert_array_equal(file["history/s2/snapshots/74/0/values"], after)
        drift = file["history/s2/curves/drift"][-1]
    assert drift == pytest.approx(np.linalg.norm(after - before) / max(map(np.linalg.norm, (before, after))))
    cli("report", "m.h5", "-o", "m.html")
    assert (tmp_path / "m.html").read_text().count("<img") == 7


def test_learning_goes_on_from_a_model(tiny, tmp_path, cli):
    neurosim.save_model(tiny, "tiny.h5")
    np.save("frames.npy", FRAMES)
    cli("learn", "tiny.h5", "frames.npy", "--frames", "--layers", "S3", "--rule", "foldiak", "-o", "on.h5")
    model = neurosim.load_model("on.h5")
    same = [
        name for name in tiny.weights if np.array_equal(tiny.weights[name][0].values, model.weights[name][0].values)
    ]
    assert same == ["s2", "s2b"]
    np.testing.assert_array_equal(model.history["s3"].snapshots[0][0].values, tiny.weights["s3"][0].values)
    np.testing.assert_array_equal(model.weights["s3"][0].afferents, tiny.weights["s3"][0].afferents)
    assert (model.summary["s2_rule"], model.summary["started_from"]) == ("kept", tiny.weights_hash)
    for words, arguments in {
        "one of the inputs": ("tiny.h5", "frames.npy", "-o", "tiny.h5", "--overwrite"),
        "with --from": ("standard-small", "frames.npy", "--layers", "s3", "-o", "x.h5"),
        "Choose from s2, s2b": ("tiny.h5", "frames.npy", "--layers", "c2", "-o", "x.h5"),
        "name s2 in --layers": ("standard-small", "frames.npy", "--from", "tiny.h5", "-o", "x.h5"),
        "does nothing under": ("tiny.h5", "frames.npy", "--set", "layers.s2.plasticity.rate=0.1", "-o", "x.h5"),
        "is for stills": ("tiny.h5", "frames.npy", "--frames", "--set", "learning.motion=loom", "-o", "x.h5"),
        "no Hebbian rule": ("tiny.h5", "frames.npy", "--engine", "brian2", "-o", "x.h5"),
    }.items():
        assert words in cli("learn", *arguments, fails=True)


@pytest.mark.parametrize("rule", ["foldiak", "einhauser"])
def test_blank_frames_teach_nothing(tiny, rule):
    faded = np.concatenate([FRAMES, np.zeros_like(FRAMES[:12])])  # as many pauses, one frame apart
    plain, longer = (
        neurosim.learn(tiny, one, frames=True, rule=rule, settings={"learning.passes": 1}) for one in (FRAMES, faded)
    )
    assert plain.history["s2"].curves["drift"][-1] > 0.01
    np.testing.assert_array_equal(plain.weights["s2"][0].values, longer.weights["s2"][0].values)


def test_brian2_teaches_a_network_the_same_weights(tiny):
    settings = {"layers.s3.plasticity.sites": 2, "layers.c4": POOLS, "learning.passes": 1}
    fast, brian = (
        neurosim.learn(tiny, FRAMES[:4], frames=True, layers="s3", rule="foldiak", settings=settings, engine=engine)
        for engine in ("numba", "brian2")
    )
    for name in "s3", "c4":
        assert fast.history[name].curves["drift"][-1] > 1e-3
        np.testing.assert_allclose(brian.weights[name][0].values, fast.weights[name][0].values, atol=1e-6)


def test_it_units_of_a_network_pool_the_views_of_one_object(tmp_path):
    from PIL import Image

    for name, read in list(solids().items())[:72:2]:
        Image.fromarray(np.uint8(255 * read(0.5))).save(tmp_path / f"solid{name.replace('/', '_')}.png")

    def same_winner(**more):
        """The share of pairs of views that one unit wins, within objects less that between them."""
        pools = POOLS | {"plasticity": {"self_excitation": 1}}
        settings = {"layers.s4": {"types": 36, "sigma": 0.1}, "layers.c4": pools, "learning.passes": 20, **more}
        model = neurosim.learn(
            "standard-small", tmp_path, frames=True, start="standard-small", layers="s4", settings=settings
        )
        winners = neurosim.extract(model, tmp_path, areas="IT")["c4"].argmax("unit").to_numpy()
        same, own = winners[:, None] == winners, np.arange(36)[:, None] // 12 == np.arange(36) // 12
        return same[own].mean() - same[~own].mean()

    controls = same_winner(**{"learning.order": "shuffled"}), same_winner(**{"layers.c4.plasticity.trace": False})
    assert same_winner() > max(controls) + 0.3
