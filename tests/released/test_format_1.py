"""Files that format version 1 was released with open completely, and still give their results."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import neurosim

DIRECTORY = Path(__file__).parent / "format1"


@pytest.mark.parametrize("name", ["extract", "simulate", "run", "compare", "classify", "predict"])
def test_result_opens_completely(name, tmp_path):
    path = DIRECTORY / f"{name}.h5"
    result = neurosim.read_result(path)
    with h5py.File(path) as file:
        assert list(result.summary) == list(file["summary"].attrs)
        assert list(result) == list(file.get("responses", ()))
        for layer in result:
            assert_array_equal(result[layer], file["responses"][layer])
        for layer in file.get("spikes", ()):
            assert_array_equal(result.spikes(layer), file["spikes"][layer])
        assert list(result.analysis) == list(file.get("analysis", ()))
        for key, array in result.analysis.items():
            assert_array_equal(array, file["analysis"][key]["values"])
        assert len(result.claims) == len(file.get("claims/claim", ()))
        assert (result.read_classifier() is not None) == ("readout" in file)
    assert "<h1>" in neurosim.write_report(result, tmp_path / "report.html").read_text(encoding="utf-8")
    assert neurosim.export(result, tmp_path / "out.mat")[0].stat().st_size > 0
    with pytest.raises(neurosim.NeurosimError, match="does not store the command"):
        neurosim.rerun(path)


def test_model_gives_the_stored_responses():
    expected = neurosim.read_result(DIRECTORY / "extract.h5")
    grid = expected.attributes["grid"] or None
    actual = neurosim.extract(DIRECTORY / "model.h5", DIRECTORY / "photos", layers=list(expected), grid=grid)
    assert actual.attributes["weights_hash"] == expected.attributes["weights_hash"]
    for layer in expected:
        assert_allclose(actual[layer], expected[layer], atol=1e-5)


def test_readout_gives_the_stored_labels():
    expected = neurosim.read_result(DIRECTORY / "predict.h5")
    actual = neurosim.predict(DIRECTORY / "classify.h5", DIRECTORY / "photos")
    assert_array_equal(actual.stimuli["label"], expected.stimuli["label"])
    assert_allclose(actual.analysis["scores"], expected.analysis["scores"], atol=1e-3)


def test_table_gives_the_stored_recordings():
    features = np.random.default_rng(0).random((24, 3))
    actual = neurosim.compare(
        [], DIRECTORY / "photos", responses=DIRECTORY / "cells.csv", features=features, order="natural"
    )
    assert_array_equal(actual["cells"], neurosim.read_result(DIRECTORY / "compare.h5")["cells"])
