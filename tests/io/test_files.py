import shutil
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import xarray as xr
from helpers import photograph
from numpy.testing import assert_array_equal

import neurosim
from neurosim import NeurosimError
from neurosim.io.bundled import PHOTOGRAPHS
from neurosim.io.files import new_hdf5, whole_file
from neurosim.io.resources import ordered_map

IMAGE = photograph("camera", (48, 48))


def test_a_result_reads_with_h5py_or_xarray_alone(tiny, tmp_path):
    result = neurosim.simulate(
        tiny, PHOTOGRAPHS, tmp_path / "out.h5", engine="numba", areas="V2,IT", duration_ms=3, seed=4
    )
    with h5py.File(tmp_path / "out.h5") as file:
        assert {"format_version", "kind", "versions", "seed", "network", "weights_hash"} <= set(file.attrs)
        assert file["stimuli/id"].asstr()[0] == "astronaut.png"
        assert {name: (d.shape, d.dtype) for name, d in file["responses"].items()} == {
            "c1": ((8, 200, 4), "f4"),
            "s4": ((8, 5, 4), "f4"),
        }
        assert {"area", "feature", "band", "x_deg", "y_deg"} <= set(file["units/c1"])
        assert file["units/s4/area"].asstr()[0] == "IT"
        assert_array_equal(file["time_ms"], [0, 1, 2, 3])
        assert dict(file["summary"].attrs) == result.summary
    with xr.open_datatree(tmp_path / "out.h5", engine="h5netcdf", phony_dims="sort") as tree:
        assert tree["responses/c1"].dims == ("stimulus", "c1_unit", "time_ms")
        assert_array_equal(tree["responses/c1"].sel(stimulus="brick.png"), result["c1"].sel(stimulus="brick.png"))


def test_a_saved_model_is_the_same_model(tiny, tmp_path):
    neurosim.save_model(tiny, tmp_path / "model.h5")
    again = neurosim.load_model(tmp_path / "model.h5")
    assert (again.network, again.weights_hash, again.summary) == (tiny.network, tiny.weights_hash, tiny.summary)
    assert_array_equal(*(neurosim.extract(model, IMAGE, areas="IT")["s4"] for model in (tiny, again)))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file["weights/s2/0/afferents"].__setitem__((0, 0), 36), "weights of s2"),
        (lambda file: file["weights/s2/0/values"].__setitem__((0, 0), np.nan), "NaN"),
        (lambda file: file.__delitem__("weights/s3/0/values"), "damaged"),
        (lambda file: file.attrs.__setitem__("format_version", 99), "newer format"),
        (lambda file: file.attrs.clear(), "did not write"),
    ],
)
def test_a_damaged_model_is_refused(tiny, tmp_path, damage, message):
    neurosim.save_model(tiny, tmp_path / "model.h5")
    with h5py.File(tmp_path / "model.h5", "r+") as file:
        damage(file)
    with pytest.raises(NeurosimError, match=f"model.h5: .*{message}"):
        neurosim.load_model(tmp_path / "model.h5")


def test_a_failed_run_leaves_the_old_output(tiny, tmp_path):
    (tmp_path / "out.h5").write_text("precious")
    with pytest.raises(NeurosimError, match="image 1: holds NaN"):
        neurosim.extract(tiny, np.stack([IMAGE / 255, IMAGE * np.nan]), tmp_path / "out.h5", overwrite=True)
    assert (tmp_path / "out.h5").read_text() == "precious"
    assert not list(tmp_path.rglob("*.part"))


@pytest.mark.parametrize("trick", ["link", "storage", "size"])
def test_a_model_can_neither_read_other_files_nor_swell(tiny, tmp_path, trick):
    for name in "model.h5", "private.h5":
        neurosim.save_model(tiny, tmp_path / name)
    with h5py.File(tmp_path / "model.h5", "r+") as file:
        shape = file.pop(name := "weights/s2/0/values").shape
        if trick == "link":
            file[name] = h5py.ExternalLink(tmp_path / "private.h5", name)
        elif trick == "storage":
            file.create_dataset(name, shape, "u1", external=[(tmp_path / "private.h5", 0, 1000)])
        else:
            file.create_dataset(name, (10**5, 10**5), "f4", chunks=True)
    with pytest.raises(NeurosimError, match=r"model\.h5: is damaged.*(lies elsewhere|claims)"):
        neurosim.load_model(tmp_path / "model.h5")


def test_a_failure_to_write_is_raised_once_the_file_is_closed(tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**7, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"), new_hdf5(tmp_path / "out.h5") as file:
            file["values"] = np.ones(10**7)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not file


def test_overwriting_spares_every_input_and_nothing_else(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.toml").write_text('extends = "orientation-tuning"')
    np.save("one.npy", IMAGE)
    for _ in range(2):
        neurosim.extract(tiny, "one.npy", "out.h5", overwrite=True)
    for call in (
        partial(neurosim.extract, tiny, ["one.npy"], "one.npy"),
        partial(neurosim.run, "mine.toml", "mine.toml"),
        partial(neurosim.import_patches, "one.npy", "one.npy"),
        partial(neurosim.write_report, "out.h5", "out.h5"),
    ):
        with pytest.raises(NeurosimError, match="one of the inputs"):
            call(overwrite=True)


def test_two_runs_aimed_at_one_name_both_survive(tmp_path):
    with pytest.raises(NeurosimError, match="something else"), whole_file(tmp_path / "out.h5", False) as temporary:
        temporary.write_text("ours")
        (tmp_path / "out.h5").write_text("theirs")
    assert (tmp_path / "out.h5").read_text() == "theirs"
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["ours", "theirs"]


def test_a_result_does_not_read_from_its_replacement(tiny, tmp_path):
    first = neurosim.extract(tiny, IMAGE, tmp_path / "out.h5")
    neurosim.extract(tiny, 255 - IMAGE, tmp_path / "out.h5", overwrite=True)
    with pytest.raises(NeurosimError, match="replaced"):
        first["c3"]


def test_too_much_for_disk_or_memory_is_refused_before_any_image_is_read(tmp_path, monkeypatch):
    def blank(count, side):
        return neurosim.Stimuli({"id": np.arange(count).astype(str)}, pytest.fail, [(side, side)] * count, 256 / 7)

    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(0, 0, 10**9))
    with pytest.raises(NeurosimError, match=r"out.h5: would take about 12.4 GB"):
        neurosim.extract("standard", blank(100, 256), tmp_path / "out.h5", layers="s2")
    with pytest.raises(NeurosimError, match="of memory"):
        neurosim.extract("standard", blank(1, 16000), layers="s2,s2b")
    assert not list(tmp_path.iterdir())


def test_the_map_keeps_order_and_does_not_run_ahead():
    started = []
    for number, square in enumerate(ordered_map(lambda n: started.append(n) or n * n, range(100), 2)):
        assert square == number * number
        assert len(started) <= number + 5


def cells(*matrices):
    array = np.empty((1, len(matrices)), object)
    for number, matrix in enumerate(matrices):
        array[0, number] = matrix
    return array


@pytest.mark.parametrize("shapes", [[(2, 3), (4, 5)], [(3, 1)], [(3, 2), (3, 2)]])
def test_patches_keep_matlabs_order(tmp_path, shapes):
    rng = np.random.default_rng(0)
    matrices = [rng.random((4 * side * side, count)) for side, count in shapes]
    scipy.io.savemat(tmp_path / "p.mat", {"patches": cells(*matrices)})
    for group, matrix, (n, count) in zip(
        neurosim.import_patches(tmp_path / "p.mat").weights["s2"], matrices, shapes, strict=True
    ):
        for o, y, x in np.ndindex(4, n, n):
            assert_array_equal(
                group.values.reshape(count, 4, n, n)[:, o, y, x], matrix[y + n * x + n * n * o].astype("f4")
            )


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"cPatches": 1}, "only cPatches"),
        ({"patches": cells(np.ones((65, 2)))}, r"4 n\^2 rows"),
        ({"patches": cells(np.full((64, 2), np.nan))}, "NaN"),
        ({"patches": cells(np.ones((64, 2))), "patchSizes": [[2], [8], [4], [2]]}, "square"),
    ],
)
def test_bad_patches_are_refused(tmp_path, contents, message):
    scipy.io.savemat(tmp_path / "p.mat", contents)
    with pytest.raises(NeurosimError, match=f"p.mat: .*{message}"):
        neurosim.import_patches(tmp_path / "p.mat")
