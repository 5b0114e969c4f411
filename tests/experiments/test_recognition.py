"""Decoding protocols on made-up classes, whose answers are known."""

import csv
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import neurosim
from neurosim.analysis.time_sequences import GuardInterval
from neurosim.experiments.protocol import load_protocol
from neurosim.experiments.recognition import runner
from neurosim.experiments.recognition.splits import MAX_TRAINING, Splitter, tasks_of
from neurosim.io.pictures import open_pictures
from neurosim.io.windows import cut_windows

FEW = {"splits": 3, "retina.field_deg": 1.4}


def stripes(angle_deg, rng, shape=(48, 48), contrast=0.3):
    y, x = np.indices(shape)
    wave = np.sin(
        2 * np.pi * ((x * np.cos(np.deg2rad(angle_deg)) + y * np.sin(np.deg2rad(angle_deg))) / 6 + rng.random())
    )
    return Image.fromarray((255 * (0.5 + contrast * wave + rng.normal(0, 0.08, shape)).clip(0, 1)).astype(np.uint8))


def write(root, angles, count=12, seed=0, **keys):
    """`angles` is by the start of the files' paths. Phases are random, so pixels tell nothing to a line."""
    rng = np.random.default_rng(seed)
    for start, angle in angles.items():
        (root / f"{start}0").parent.mkdir(parents=True, exist_ok=True)
        for number in range(count):
            stripes(angle, rng, **keys).save(root / f"{start}{number}.png")
    return root


def pixels(images):
    return images.reshape(len(images), -1)


def spectrum(images):
    return np.abs(np.fft.rfft2(images))[:, [0, 8, 6], [8, 0, 6]]


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    return write(tmp_path_factory.mktemp("classes"), {"upright/": 0, "lying/": 90, "=1+1 <b>/": 45})


def test_a_kept_read_out_labels_new_pictures_without_its_model_file(cli, classes, tiny, tmp_path):
    neurosim.save_model(tiny, "model.h5")
    summary = json.loads(cli("classify", "model.h5", classes, "-o", "out.h5", "--layers", "c1", "--json"))
    assert summary["accuracy"] == summary["accuracy_3"] == 1
    assert max(summary[f"accuracy_{name}"] for name in ("pixels", "image_size", "shuffled_labels")) < 0.6
    (tmp_path / "model.h5").unlink()
    write(tmp_path / "new", {"a": 90, "b": 45}, 2, seed=1)
    expected = {"a0.png": "lying", "a1.png": "lying", "b0.png": "=1+1 <b>", "b1.png": "=1+1 <b>"}
    assert json.loads(cli("predict", "out.h5", "new", "--json")) == expected
    cli("predict", "out.h5", "new", "-o", "labels.csv")
    with (tmp_path / "labels.csv").open(newline="") as file:
        assert [row["label"] for row in csv.DictReader(file)] == ["lying"] * 2 + ["'=1+1 <b>"] * 2
    assert "already exists" in cli("predict", "out.h5", "new", "-o", "labels.csv", fails=True)
    assert "one of the inputs" in cli("predict", "out.h5", "new", "-o", "out.h5", "--overwrite", fails=True)
    assert "is HDF5, not .png" in cli("classify", "serre2005", "new", "-o", "new/a0.png", "--overwrite", fails=True)
    cli("predict", "out.h5", "new", "-o", "labels.h5")
    assert "holds no read-out" in cli("predict", "labels.h5", "new", fails=True)
    cli("report", "out.h5", "labels.h5", "-o", "out.html")
    assert "1+1 <b>" not in (tmp_path / "out.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("readout", ["svm", "one-against-all", "ridge", "s4", "boost", "nearest"])
def test_every_read_out_is_kept_whole(readout, classes, tmp_path):
    model = neurosim.FunctionModel(spectrum, field_deg=1, pixels_per_deg=48)
    result = neurosim.classify(model, classes, tmp_path / "out.h5", readout=readout, splits=2)
    assert list(neurosim.predict(tmp_path / "out.h5", classes, model=model).stimuli["label"]) == list(
        result.stimuli["class"]
    )
    with pytest.raises(neurosim.NeurosimError, match="Give spectrum again"):
        neurosim.predict(result, classes)
    with pytest.raises(neurosim.NeurosimError, match="pixels: does not respond like the function spectrum"):
        neurosim.predict(result, classes, model=pixels)


def test_features_are_computed_once_and_again_if_a_picture_changes(classes, tiny, tmp_path):
    own = shutil.copytree(classes, tmp_path / "own")
    stripes(0, np.random.default_rng(5)).save(own / "upright/0.png")
    first, second = (neurosim.classify(tiny, own, splits=2, jobs=jobs).summary for jobs in (1, 2))
    assert (first["layers_reused"], second["layers_computed"]) == (0, 0)
    assert first["accuracy_1_high"] == second["accuracy_1_high"]
    stripes(0, np.random.default_rng(6)).save(own / "upright/0.png")
    assert neurosim.classify(tiny, own, splits=2).summary["layers_reused"] == 0


def test_copies_and_groups_cannot_lift_noise_above_chance(tmp_path):
    write(tmp_path / "set", {"a/": 0, "b/": 0}, 20, contrast=0)
    for path in list((tmp_path / "set").rglob("*.png")):
        for suffix in ".bmp", ".tif":
            Image.open(path).save(path.with_suffix(suffix))
    model = neurosim.FunctionModel(pixels, field_deg=1, pixels_per_deg=48)
    summary = neurosim.classify(model, tmp_path / "set").summary
    assert summary["copies_of_pictures"] == 80
    assert summary["accuracy_low"] < 0.5
    for path in list((tmp_path / "set").rglob("*.*")):
        with Image.open(path) as image:
            darker = np.asarray(image) - np.uint8(ord(path.suffix[1]) % 11)
        Image.fromarray(darker).save(path)
    assert neurosim.classify(model, tmp_path / "set", groups="none").summary["accuracy"] > 0.9
    assert neurosim.classify(model, tmp_path / "set").summary["copies_of_pictures"] == 80
    assert neurosim.classify(model, tmp_path / "set", groups=3).summary["accuracy_low"] < 0.5


@pytest.mark.parametrize("suffix", [".gif", ".npy", "/"])
def test_clips_stay_whole_unless_the_user_says_otherwise(suffix, tmp_path):
    rng = np.random.default_rng(0)
    for clip in range(24):
        (path := tmp_path / "ab"[clip % 2] / f"{clip}{suffix}").parent.mkdir(exist_ok=True)
        frames = (rng.integers(200, size=(16, 20)) + rng.integers(9, size=(6, 16, 20))).astype(np.uint8)
        frames[0] = 0
        first, *others = images = list(map(Image.fromarray, frames))
        if suffix == "/":
            path.mkdir()
            for number, image in enumerate(images):
                image.save(path / f"{number}.png")
        else:
            np.save(path, frames) if suffix == ".npy" else first.save(path, save_all=True, append_images=others)
    model = neurosim.FunctionModel(pixels, field_deg=1, pixels_per_deg=16)
    whole, mixed = (neurosim.classify(model, tmp_path, groups=groups) for groups in (None, "none"))
    assert whole.summary["groups"] == 24
    assert not np.ptp(whole.stimuli["times_tested"].reshape(24, 6), axis=1).any()
    assert mixed.summary["accuracy"] > max(0.8, whole.summary["accuracy_high"])


def test_the_dorsal_network_tells_directions_and_notices_where_clips_end(tmp_path):
    for name, step in ("left", -1), ("right", 1):
        (tmp_path / name).mkdir()
        for clip in range(3):
            still = np.asarray(stripes(20 * clip, np.random.default_rng(clip + 1 + 2 * step + 1)))
            np.save(tmp_path / name / f"{clip}.npy", [np.roll(still, step * frame, 1) for frame in range(6)])
    options = {"layers": "mc1", "grid": 1, "splits": 3, "settings": {"retina.field_deg": 4.8}}
    assert neurosim.classify("dorsal", tmp_path, **options).summary["accuracy"] == 1
    frames = np.load(tmp_path / "left/2.npy")
    np.save(tmp_path / "left/2.npy", frames[:3])
    np.save(tmp_path / "left/3.npy", frames[3:])
    assert neurosim.classify("dorsal", tmp_path, **options).summary["layers_reused"] == 0


def made_up(labels, groups, held_out=None, **keys):
    names = [str(label) for label in range(max(labels) + 1)]
    collection = SimpleNamespace(
        guard=GuardInterval(),
        labels=np.array(labels), groups=np.array(groups), held_out=held_out, classes=names,
        pictures=SimpleNamespace(origin="set"),
    )  # fmt: skip
    protocol = load_protocol({"kind": "decode", "conditions": {"model": {}}, **keys})
    return Splitter(protocol, collection, 0), tasks_of(protocol, collection)[0]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 30)), max_size=80), st.booleans(), st.integers(0, 9))
def test_no_group_lies_on_both_sides(rows, fixed, number):
    labels, groups = np.array([*((n % 3, 40 + n) for n in range(18)), *rows]).T
    held_out = (np.arange(len(labels)) % 18 < 6) if fixed else None
    splitter, task = made_up(labels, groups, held_out, common_train=2)
    small, large = (splitter.split(task, number, size) for size in (2, 4))
    for split, size in (small, 2), (large, 4):
        assert not set(groups[split.train]) & set(groups[split.test])
        assert not set(groups[splitter.common]) & set(groups[split.test])
        assert list(np.bincount(labels[split.train])) == [size] * 3
        assert list(labels[split.test]) == list(split.test_labels)
        assert held_out is None or list(split.test) == list(np.flatnonzero(held_out))
    assert set(small.train) <= set(large.train)


def test_a_share_of_a_huge_set_is_cut_down_in_its_large_classes():
    splitter, task = made_up([0] * 50_000 + [1] * 100, range(50_100))
    many, few = np.bincount(splitter.split(task, 0, 0.8).train_labels)
    assert 0.95 * MAX_TRAINING < many + few <= MAX_TRAINING
    assert few == 80


def test_intervals_allow_for_the_overlap_of_splits():
    """Labels are random, so a 95% interval should hold chance about that often. Student's alone would not."""
    from neurosim.analysis.readouts import fit_readout
    from neurosim.analysis.statistics import mean_interval

    splitter, task = made_up([0, 1] * 20, range(40))
    splits, rng, held = [splitter.split(task, number, 0.75) for number in range(20)], np.random.default_rng(0), []
    for x in rng.normal(size=(100, 40, 5)):
        scores = [fit_readout("nearest", x[one.train], one.train_labels, rng).scores(x[one.test]) for one in splits]
        right = np.mean([score.argmax(1) == one.test_labels for score, one in zip(scores, splits, strict=True)], axis=1)
        held.append([low < 0.5 < high for _, low, high in (mean_interval(right, overlap) for overlap in (0, 1 / 3))])
    plain, corrected = np.mean(held, axis=0)
    assert plain < 0.7
    assert corrected > 0.88


@pytest.mark.parametrize("dictionary", ["training", "common", "spare"])
def test_no_test_picture_reaches_a_dictionary(dictionary, tmp_path, monkeypatch, tiny):
    write(tmp_path, {"a/": 0, "b/": 90, "extra/": 45}, 8)
    shutil.copy(tmp_path / "a/0.png", tmp_path / "extra/copy.png")
    taught, tested, prepared, run = [], [], runner.prepared, runner.Tester.run

    def spy(model, source, pictures, *rest):
        taught.append({item.id for item in pictures.items})
        return prepared(model, source, pictures, *rest)

    monkeypatch.setattr(runner, "prepared", spy)
    monkeypatch.setattr(
        runner.Tester, "run", lambda self, split, *rest: tested.append(split) or run(self, split, *rest)
    )
    keys = {"kind": "decode", "splits": 4, "train": 3, "common_train": 2, "spare": "extra/"}
    result = neurosim.run(keys | {"conditions": {"own": {"dictionary": dictionary}}}, model=tiny, data=tmp_path, jobs=1)
    for seen, split in zip(taught * (4 // len(taught)), tested, strict=True):
        assert seen
        assert not seen & {"extra/copy.png", *result.stimuli["id"][split.test]}


@pytest.mark.parametrize("path", ["set/{side}/{kind}/", "set/seg_{side}/{kind}/deep/", "set/{kind}/{side}ing/"])
def test_folders_for_training_and_testing_are_no_classes(path, tmp_path, tiny):
    write(tmp_path, {path.format(side="Train", kind=kind): angle for kind, angle in [("Cat", 0), ("dog", 90)]}, 10)
    write(
        tmp_path, {path.format(side="test", kind=kind): angle for kind, angle in [("cat", 90), ("dog", 0)]}, 3, seed=1
    )
    result = neurosim.classify(tiny, shutil.make_archive(tmp_path / "all", "zip", tmp_path, "set"), layers="c1")
    assert {name.lower() for name in result.stimuli["class"]} == {"cat", "dog"}
    assert (result.summary["test_pictures"], result.summary["accuracy"]) == (6, 0)


@pytest.mark.parametrize(
    ("angles", "count", "options", "message"),
    [
        ({"a": 0}, 5, [], "lies in no folder of a class"),
        ({"a/": 0, "b/": 0, "loose": 0}, 5, [], "loose0.png lies in no folder"),
        ({"train/a/": 0, "train/b/": 0, "test/": 0}, 5, [], "training folder alone"),
        ({"train/a/": 0, "train/b/": 0, "test/a/": 0}, 5, [], "include none of b"),
        ({"a/": 0, "b/": 0}, 5, ["--train", 0], "--train is 0"),
        ({"a/": 0, "b/": 0}, 1, [], "a has 1 pictures"),
        ({"a/": 0, "b/": 0}, 5, ["--train", 5], "train=4"),
        ({"a/": 0, "b/": 0}, 5, ["--groups", "folder"], "no pictures left to train on"),
        ({"a/": 0, "b/": 0}, 5, ["--readout", "tree"], "'svm'"),
        ({"a/": 0, "b/": 0}, 5, ["--layers", "c9"], "no layer 'c9'"),
    ],
)
def test_bad_input_gets_one_line(cli, tmp_path, angles, count, options, message):
    write(tmp_path / "set", angles, count)
    assert message in cli("classify", "standard-small", "set", "-o", "out.h5", *options, fails=True)
    assert not (tmp_path / "out.h5").exists()


def test_the_animal_task_finds_a_hard_subset_and_the_observers_who_share_its_errors(tmp_path):
    for number, (letter, contrast) in enumerate({"H": 0.3, "B": 0.3, "M": 0.3, "F": 0}.items()):
        write(tmp_path, {f"Targets/{letter}_": 0, f"Distractors/{letter}d": 90}, 10, number, contrast=contrast)
    (tmp_path / "other").mkdir()
    (tmp_path / "other/broken.png").write_text("no picture")
    few = {"splits": 12, "decoder.layers": ["c1"]}
    alone = neurosim.run("animal-task", model="standard-small", data=tmp_path, settings=few)
    summary, table = alone.summary, alone.stimuli
    assert summary["accuracy_head"] > 0.95 > 0.7 > summary["accuracy_far"]
    assert summary["accuracy_turned_90"] < 0.3 < 0.8 < summary["accuracy_turned_180"]
    assert "correlation" not in summary
    said = np.where(table["class"] == "animal", table["share_right"], 1 - table["share_right"])
    rows = [
        f"{name.partition('/')[2].upper()};{100 * share:.4f};0" for name, share in zip(table["id"], said, strict=True)
    ]
    (tmp_path / "animalnessindex.csv").write_text("\n".join(rows[::-1]))
    result = neurosim.run("animal-task", model="standard-small", data=tmp_path, settings=few)
    assert [result.summary[f"correlation_{key}"] for key in ("far", "of_errors")] == pytest.approx([1, 1])
    assert result.summary["correlation_of_truth_far"] < 0.5
    assert "Picture by picture" in neurosim.write_report(result, tmp_path / "out.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "starts", "own"),
    [
        ("caltech101-detection", ["ant/", "BACKGROUND_Google/"], {"train": [1, 6], "train_against": 6}),
        ("object-detection", ["images/faces/", "images/background/"], {"common_shape": [40, 44]}),
        (
            "universal-dictionary",
            ["leaves/", "background/"],
            {"train": [3, 6], "train_against": 6, "common_shape": [48, 48]},
        ),
        ("cbcl-faces", ["train/face/", "train/non-face/", "test/face/", "train/non-face/cmu_"], {"train": 8}),
        ("different-experience", ["menorah/", "nautilus/", "ant/", "bass/"], {"train": 6, "learning.trace_frames": 9}),
    ],
)
def test_bundled_protocols_read_their_sets_as_published(name, starts, own, tmp_path):
    write(tmp_path, dict(zip(starts, [0, 90, 0, 90], strict=False)))
    few = FEW | {"decoder.types": 5} | {key: value for key, value in own.items() if not key.startswith("learning")}
    model = neurosim.load_model("serre2005", {key: value for key, value in own.items() if key.startswith("learning")})
    result = neurosim.run(name, model=model, data=tmp_path, settings=few)
    assert result.summary["accuracy"] > 0.9 > result.summary["accuracy_pixels"]
    assert {claim.outcome for claim in result.claims} - {"not tested"}
    assert result.summary["units"] == 20
    neurosim.write_report(result, tmp_path / "out.html")


def test_windows_lie_on_the_listed_cars_or_clear_of_them(tmp_path):
    (tmp_path / "TestImages").mkdir()
    for number, (top, left) in {0: (5, 30), 10: (20, 0)}.items():
        scene = np.zeros((60, 120), np.uint8)
        scene[top : top + 20, left : left + 50] = 255
        Image.fromarray(scene).save(tmp_path / f"TestImages/test-{number}.pgm")
    (places := tmp_path / "trueLocations.txt").write_bytes(b"10: (20,-2)\r\n\r\n0: (5, 30) \r\n")
    windows, present = cut_windows(open_pictures(tmp_path).items, places, (20, 50))
    covered = np.array([one.read(0).mean() for one in windows])
    assert list(covered[present]) == [1, 1]
    assert len(covered[~present]) == 4
    assert covered[~present].max() <= 0.28
    write(tmp_path, {"TrainImages/pos-": 0, "TrainImages/neg-": 90}, 6, shape=(20, 50))
    summary = neurosim.run("uiuc-cars", data=tmp_path, settings=FEW | {"train": 5, "decoder.types": 2}).summary
    assert (summary["training_pictures"], summary["test_pictures"]) == (10, 6)
    places.write_text("0: (5,30)")
    with pytest.raises(neurosim.NeurosimError, match=r"no line for TestImages/test-10\.pgm"):
        neurosim.run("uiuc-cars", data=tmp_path)
