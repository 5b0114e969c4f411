"""Each export is read back by the format's own library."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pynwb
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from nwbinspector import Importance, inspect_nwbfile
from PIL import Image
from scipy.io import loadmat

import neurosim
from neurosim.io.bundled import PHOTOGRAPHS


@pytest.fixture(autouse=True)
def _photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for number, path in enumerate(sorted(PHOTOGRAPHS.glob("*.png"))):
        shutil.copy(path, "photos")
        Image.open(path).rotate(90).save(f"photos/{'=-+@'[number % 4]}turned {number}.png")


@pytest.fixture
def tuning(tiny):
    settings = {"units.count": 4, "recording.trials": 3, "recording.poisson": True}
    return neurosim.run("orientation-tuning", "tuning.h5", model=tiny, areas="V2,V4", settings=settings)


def rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def validated(path):
    assert not pynwb.validate(path=path)
    assert not list(inspect_nwbfile(path, importance_threshold=Importance.BEST_PRACTICE_VIOLATION))
    return pynwb.NWBHDF5IO(path)


def read_back(path, **options):
    """As `compare` understood it: (stimulus, repeat, neuron)."""
    features = np.random.default_rng(0).random((16, 3))
    np.save("features.npy", features)
    result = neurosim.compare([], "photos", responses=path, features=["features.npy"], folds=3, **options)
    cells = result["cells"]
    with pytest.raises(neurosim.NeurosimError, match="recorded cells"):
        neurosim.export(result, "cells.nwb")
    return cells.assign_coords(unit=cells["id"].values)


@pytest.mark.parametrize("name", ["out.nwb", "out.csv"])
def test_compare_reads_steady_rates_back(cli, tiny, name):
    rates = neurosim.extract(tiny, "photos", "out.h5")["c2b"]
    cli("export", "out.h5", "-o", name, "--layers", "c2b", *["--stimuli", "photos"] * (name == "out.nwb"))
    assert_allclose(read_back(name).sel(unit=[f"c2b_{unit}" for unit in rates.unit.values])[:, 0], rates, rtol=1e-6)
    if name == "out.nwb":
        with validated(name) as file:
            nwb = file.read()
            shown = nwb.stimulus["presentations"]
            picture = shown.indexed_images.order_of_images[shown.data[list(nwb.trials.stimulus_id).index("camera.png")]]
            assert_array_equal(picture.data, Image.open("photos/camera.png"))
    else:
        assert not any(cell.startswith(tuple("=+@")) for row in rows(name) for cell in row)
        assert rows("out-units.csv")[1][:4] == ["c2b_0", "c2b", "0", "PIT"]


@pytest.mark.parametrize("spikes", [False, True])
def test_compare_reads_time_courses_back(tiny, spikes):
    options = {"spikes": True, "rate_hz": 1000} if spikes else {}
    result = neurosim.simulate(
        tiny, "photos", engine="numba", areas="V4", count=5, duration_ms=120, trials=2, **options
    )
    neurosim.export(result, "out.nwb")
    validated("out.nwb").close()
    window = (result.spikes("c2") if spikes else result["c2"]).sel(time_ms=slice(71, 110))
    expected = window.sum("time_ms") / 0.04 if spikes else window.mean("time_ms")
    found = read_back("out.nwb", window_ms=(70, 110)).sel(unit=[f"c2_{unit}" for unit in expected.unit.values])
    with pytest.raises(neurosim.NeurosimError, match="within 0,120"):
        read_back("out.nwb", window_ms=(70, 110), baseline_ms=(-20, 0))
    assert expected.std() > 0
    assert_allclose(found, expected, rtol=1e-5)


def test_a_protocols_trials_keep_their_order_and_parameters(tuning):
    neurosim.export(tuning, "out.nwb")
    with validated("out.nwb") as file:
        trials, rates = file.read().trials, tuning["c2"]
        assert_array_equal(trials["rates"][:][rates["presentation"]][..., 4:], rates)
        assert_array_equal(trials["spike_counts"][:][rates["presentation"]][..., 4:], tuning.spikes("c2"))
        assert_array_equal(trials["orientation_deg"][:][rates["presentation"][:, 1]], rates["orientation_deg"])


def test_csv_holds_counts_or_one_analysis(cli, tuning):
    assert "counts-stimuli.csv" in cli("export", "tuning.h5", "-o", "counts.csv", "--spikes", "--layers", "c1")
    header, *table = rows("counts.csv")
    assert header[:2] == ["stimulus", "trial"]
    assert_array_equal(np.array(table)[:, 2:].astype(int), tuning.spikes("c1").values.reshape(-1, 4))
    cli("export", "tuning.h5", "-o", "curves.csv", "--analysis", "orientation_curve")
    header, *table = rows("curves.csv")
    values = np.array(table)[:, header.index("value")].astype(float)
    assert_allclose(values, tuning.analysis["orientation_curve"].values.ravel(), rtol=1e-6)


def test_matlab_gets_everything_under_names_that_it_takes(tuning):
    neurosim.export("tuning.h5", "out.MAT")
    exported = loadmat("out.MAT", appendmat=False, simplify_cells=True)
    assert_array_equal(exported["responses"]["c2"], tuning["c2"])
    assert_array_equal(exported["spikes"]["c1"], tuning.spikes("c1"))
    assert_array_equal(exported["analysis"]["orientation_curve"]["values"], tuning.analysis["orientation_curve"])
    assert list(exported["stimuli"]["id"]) == list(tuning.stimuli["id"])
    assert exported["summary"]["trials"] == 3


def test_what_cannot_be_exported_is_refused_and_nothing_is_replaced(cli, tuning, monkeypatch):
    Path("out-units.csv").write_text("mine")
    for words, message in [
        (["out.xlsx"], ".csv, .mat, .nwb"),
        (["out.mat", "--spikes"], "for .csv files"),
        (["out.mat", "--layers", "c3"], "has no layer c3"),
        (["out.nwb", "--part", "one"], "has no part one"),
        (["out.nwb", "--stimuli", "photos"], "Give the images"),
        (["out.csv"], "out-units.csv: already exists"),
    ]:
        assert message in cli("export", "tuning.h5", "-o", *words, fails=True)
    monkeypatch.setitem(neurosim.api.exports.MAX_VALUES, ".mat", 10)
    assert "the limit is 10" in cli("export", "tuning.h5", "-o", "out.mat", fails=True)
    assert [path.read_text() for path in Path().glob("*out*")] == ["mine"]
