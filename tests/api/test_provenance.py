"""A result stores its options and inputs, `rerun` reproduces it, and no output replaces an input."""

import hashlib
import json
import os
import shutil
import tomllib
from importlib.metadata import version
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import contents
from numpy.testing import assert_array_equal, assert_equal
from PIL import Image

import neurosim
from neurosim import NeurosimError

PROTOCOL = """
model = "mine.h5"
stimulus = "grating"
[fixed]
size_rf = 1
[sweep]
orientation_deg = [0, 90]
frequency_per_rf = [2, 1]
[units]
areas = "V1"
count = 2
"""
COMPARE = "compare --features features.npy --stimuli images --responses cells.csv"
COMMANDS = [
    "extract mine.h5 images --layers c1 --grid 2 --pixel-max 255 --set layers.c1.q=3",
    "simulate mine.h5 images/a/00.png --engine numba --areas V2 --count 3 --duration-ms 20 --spikes --seed 4",
    "run protocol.toml --seed 2 --set recording.trials=2",
    f"{COMPARE} --groups pair --where ok=1 --neurons n1,n2 --folds 3 --seed 5",
    "classify mine.h5 images --splits 2 --groups 2",
    "learn standard-small images/a/00.png --rule imprint --seed 3 --set layers.s4.types=3",
]


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch, tiny):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    rows = ["stimulus,pair,ok,n1,n2,wobble"]
    for index in range(24):
        path = Path("images", "ab"[index // 12], f"{index:02}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(48, 48), dtype=np.uint8)).save(path)
        rows.append(",".join(map(str, [path.name, index // 2, int(index > 1), *rng.random(3)])))
    Path("cells.csv").write_text("\n".join(rows))
    Path("protocol.toml").write_text(PROTOCOL)
    np.save("features.npy", rng.random((24, 3)))
    neurosim.save_model(tiny, "mine.h5")


def read_comparable(path):
    datasets = contents(path)
    for key in "layers_computed", "layers_reused":
        datasets["summary"][0].pop(key, None)
    return datasets


@pytest.mark.parametrize("command", COMMANDS)
def test_rerun_from_another_directory_gives_an_equal_file(cli, command, monkeypatch):
    cli(*command.split(), "-o", "results/first.h5")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    cli("rerun", "../results/first.h5", "-o", "second.h5")
    assert_equal(read_comparable("second.h5"), read_comparable("../results/first.h5"))


def test_result_stores_every_option_and_the_digest_of_each_input(cli):
    cli(*COMMANDS[3].split(), "-o", "out.h5")
    result = neurosim.read_result("out.h5")
    assert result.provenance.options["where"] == ["ok=1"]
    assert tomllib.loads(result.attributes["options"])["groups"] == "pair"
    assert set(result.provenance.inputs) == {"images", "cells.csv", "features.npy"}
    assert result.provenance.inputs["cells.csv"] == hashlib.sha256(Path("cells.csv").read_bytes()).hexdigest()
    assert set(neurosim.run("protocol.toml").provenance.inputs) == {"protocol.toml", "mine.h5"}


def test_rerun_identifies_inputs_by_content():
    first = neurosim.extract("mine.h5", "images", "first.h5")
    Path("images").rename("moved")
    assert_array_equal(neurosim.rerun("first.h5", inputs={"images": "moved"})["c3"], first["c3"])
    shutil.copytree("moved", "images")
    shutil.copyfile("images/a/00.png", "images/a/01.png")
    with pytest.raises(NeurosimError, match="images: its contents differ"):
        neurosim.rerun("first.h5", "second.h5")
    assert not Path("second.h5").exists()


def test_rerun_detects_inputs_that_exchanged_their_contents(cli):
    np.save("responses.npy", np.random.default_rng(1).random((24, 2)))
    cli(*COMPARE.replace("cells.csv", "responses.npy").split(), "-o", "first.h5")
    assert "has no such input" in cli("rerun", "first.h5", "-o", "second.h5", "--input", "seed=3", fails=True)
    Path("features.npy").rename("temporary.npy")
    Path("responses.npy").rename("features.npy")
    Path("temporary.npy").rename("responses.npy")
    with pytest.raises(NeurosimError, match="its contents differ"):
        neurosim.rerun("first.h5")


def test_repeated_neurons_option_accumulates(cli):
    cli(*COMPARE.split(), "--columns", "ignore=pair,ok,wobble", "--neurons", "n1", "--neurons", "n2", "-o", "out.h5")
    assert neurosim.read_result("out.h5").summary["neurons"] == 2


def test_rerun_uses_the_stored_protocol_if_the_file_has_changed():
    first = neurosim.run("protocol.toml", "first.h5", settings={"units.count": 3})
    Path("protocol.toml").write_text(PROTOCOL.replace("[0, 90]", "[45]"))
    assert neurosim.rerun("first.h5")["s1"].identical(first["s1"])


def test_rerun_requires_arrays_and_code_from_the_caller():
    images = np.random.default_rng(1).random((2, 48, 48))
    first = neurosim.extract("mine.h5", images, "array.h5")
    assert_array_equal(neurosim.rerun("array.h5", inputs={"images": images})["c3"], first["c3"])
    for inputs, cause in ({}, "ndarray in memory"), ({"images": images[::-1]}, "other data"):
        with pytest.raises(NeurosimError, match=cause):
            neurosim.rerun("array.h5", inputs=inputs)
    Path("own.py").write_text("open('ran', 'w').close()\ndef model(images):\n    return images[:, ::64, 0]\n")
    neurosim.classify("own.py:model", "images", "code.h5", splits=2)
    Path("ran").unlink()
    with pytest.raises(NeurosimError, match=r"the code own.py:model.*--input model="):
        neurosim.rerun("code.h5")
    assert not Path("ran").exists()
    assert neurosim.rerun("code.h5", inputs={"model": "own.py:model"}).summary["classes"] == 2


def test_stored_options_cannot_choose_the_output_or_the_command():
    neurosim.extract("mine.h5", "images/a/00.png", "first.h5")
    with h5py.File("first.h5", "r+") as file:
        attributes = file["provenance"].attrs
        attributes["options"] = json.dumps(json.loads(attributes["options"]) | {"output": "cells.h5"})
    assert list(neurosim.rerun("first.h5")) == ["c2b", "c3"]
    assert not Path("cells.h5").exists()
    with h5py.File("first.h5", "r+") as file:
        file["provenance"].attrs["command"] = "export"
    with pytest.raises(NeurosimError, match="does not store the command"):
        neurosim.rerun("first.h5")


def test_predict_identifies_a_function_by_its_responses():
    for name, step in ("first", 64), ("renamed", 64), ("mirrored", -64):
        Path(f"{name}.py").write_text(f"def model(x):\n    return x[:, ::64, ::{step}].reshape(len(x), -1)\n")
    neurosim.classify("first.py:model", "images", "readout.h5", splits=2)
    expected = neurosim.predict("readout.h5", "images", model="first.py:model").analysis["scores"]
    assert neurosim.predict("readout.h5", "images", model="renamed.py:model").analysis["scores"].equals(expected)
    with pytest.raises(NeurosimError, match="does not respond like"):
        neurosim.predict("readout.h5", "images", model="mirrored.py:model")


def test_resume_identifies_images_by_content():
    def interrupt(task, done, total):
        if done == 6:
            raise KeyboardInterrupt

    for seed, directory in enumerate(["first", "second"]):
        Path(directory).mkdir()
        for index, pixels in enumerate(np.random.default_rng(seed).integers(256, size=(12, 48, 48), dtype=np.uint8)):
            Image.fromarray(pixels).save(f"{directory}/{index}.bmp")
            os.utime(f"{directory}/{index}.bmp", (10**9, 10**9))
    with pytest.raises(KeyboardInterrupt):
        neurosim.extract("mine.h5", "first", "out.h5", progress=interrupt)
    with pytest.raises(NeurosimError, match="with other images"):
        neurosim.extract("mine.h5", "second", "out.h5")
    shutil.copytree("first", "copy", copy_function=shutil.copyfile)  # with new modification times
    assert_array_equal(
        neurosim.extract("mine.h5", "copy", "out.h5", resume=True)["c3"], neurosim.extract("mine.h5", "first")["c3"]
    )


def test_overwrite_never_replaces_an_indirect_input(cli):
    Path("suite").mkdir()
    Path("suite/a.toml").write_text('extends = "../protocol.toml"\nmodel = "../mine.h5"')
    Path("link.h5").symlink_to("mine.h5")
    Path("base.h5").write_text('extends = "standard-small"')
    Path("network.toml").write_text('extends = "base.h5"')
    neurosim.extract("mine.h5", "images", "out-units.h5")
    Path("out-units.h5").rename("out-units.csv")
    for command, protected in [
        ("run protocol.toml -o mine.h5", "mine.h5"),
        ("run suite -o mine.h5", "mine.h5"),
        ("extract link.h5 images -o mine.h5", "mine.h5"),
        ("learn network.toml images --rule imprint -o base.h5", "base.h5"),
        ("export out-units.csv -o out.csv", "out-units.csv"),
    ]:
        original = Path(protected).read_bytes()
        assert "is one of the inputs" in cli(*command.split(), "--overwrite", fails=True)
        assert Path(protected).read_bytes() == original


@pytest.mark.parametrize("command", COMMANDS)
def test_hdf5_is_never_written_under_the_suffix_of_another_format(cli, command):
    assert "is HDF5, not .csv. Name it out.h5" in cli(*command.split(), "-o", "out.CSV", fails=True)
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("extract mine.h5 images --grid 2", "--grid"),
        ("extract mine.h5 images --set areas.all.noise=0.5", "areas.all.noise"),
        ("simulate mine.h5 images --layers c3 --count 5", "--count"),
        ("simulate mine.h5 images --set layers.s2.rule=random", "layers.s2.rule"),
        ("run protocol.toml --set layers.s1.tau_ms=3", "layers.s1.tau_ms"),
        ("run protocol.toml --pixel-max 255", "--pixel-max"),
        ("run two-bar --responses cells.csv --engine brian2", "--engine"),
        (f"{COMPARE} --neurons n* --set layers.s2.sigma=1", "--set layers.s2.sigma"),
        (f"{COMPARE} --neurons n* --columns ignore=ok --axes stimulus,neuron", "--axes"),
    ],
)
def test_option_without_effect_is_an_error(cli, command, option):
    message = cli(*command.split(), "-o", "out.h5", fails=True)
    assert option in message
    assert "no effect" in message


def test_version(cli):
    assert cli("--version") == f"neurosim {version('neurosim-ventral')}\n"


def test_inspect_shows_each_role_and_the_error_that_a_command_would_raise(cli):
    report = json.loads(cli("inspect", "cells.csv", "--json"))
    assert "pair, wobble may or may not be neurons" in report["error"]
    assert [entry["name"] for entry in report["entries"]] == ["stimulus", "pair", "ok", "n1", "n2", "wobble"]
    options = ["--stimuli", "images", "--columns", "ignore=pair,wobble", "--where", "ok=1"]
    report = json.loads(cli("inspect", "cells.csv", *options, "--json"))
    roles = [entry["role"] for entry in report["entries"]]
    assert roles == ["stimulus", "ignore", "filter", "response", "response", "ignore"]
    assert (report["stimuli"], report["neurons"], report["excluded"], report["error"]) == (22, 2, "2 rows by ok", "")
    Path("units.csv").write_text("unit,rf_x,rf_y,rf_size\nn1,1,2,3")
    np.save("rdm.npy", 1 - np.eye(24))
    kinds = {name: neurosim.inspect(name).kind for name in ("units.csv", "rdm.npy", "images", "images/a/00.png")}
    assert list(kinds.values()) == ["units", "rdm", "images", "images"]
    assert "x_deg" in cli("inspect", "units.csv")
