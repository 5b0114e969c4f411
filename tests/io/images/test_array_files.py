import tracemalloc
import warnings

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from image_helpers import get_roles, list_ids, make_pixels, read_levels
from numpy.testing import assert_allclose

from neurosim import NeurosimError
from neurosim.io.pictures import open_pictures

STACK = make_pixels(6, 20, 24)
NAMES = np.array([f"face {index}" for index in (5, 3, 1, 0, 2, 4)])
UNRELATED = {
    "responses": np.ones((30, 40)),
    "rate_hz": np.array(60.0),
    "onsets": np.arange(6.0),
    "category": np.array(["a", "b"] * 3),
    "authors": np.array(["x", "y"]),
}


def save_variables(directory, kind, variables):
    path = directory / f"stimuli.{kind.split()[0]}"
    if kind.startswith("npz"):
        (np.savez if kind == "npz" else np.savez_compressed)(path, **variables, settings=np.array({"a": 1}))
    elif kind == "mat":
        scipy.io.savemat(path, variables)
    else:
        with h5py.File(path, "w") as file:
            for name, values in variables.items():
                options = (
                    {"compression": "gzip", "chunks": (4, *values.shape[1:])}
                    if kind == "h5 gzip" and values.ndim > 2
                    else {}
                )
                file.create_dataset(name, data=values.astype(bytes) if values.dtype.kind == "U" else values, **options)
    return path


@given(
    st.sampled_from(["npz", "npz compressed", "h5", "h5 gzip"]),
    st.sampled_from([lambda a: a, np.asfortranarray, lambda a: np.stack([a] * 3, -1), lambda a: np.stack([a] * 3, 1)]),
    st.sampled_from([("u1", 1), (">u2", 257), ("f4", 1 / 255)]),
    st.sets(st.sampled_from(sorted(UNRELATED))),
    st.sampled_from([None, "names", "stimulus_id", "meta/labels"]),
    st.permutations(range(6)),
)
def test_a_stack_is_found_among_unrelated_variables(tmp_path_factory, kind, arrange, encoding, extras, ids_name, order):
    variables = {"pixels": arrange((STACK * float(encoding[1])).astype(encoding[0]))}
    variables |= {name: UNRELATED[name] for name in extras}
    if ids_name:
        variables[ids_name] = NAMES
    path = save_variables(tmp_path_factory.mktemp("stack"), kind, variables)
    items = open_pictures(path).items
    assert [item.id for item in items] == (list(NAMES) if ids_name else [f"{path.name}#{index}" for index in range(6)])
    assert_allclose([items[index].read(0.5) for index in order], STACK[order] / 255, atol=1e-6)


@pytest.mark.parametrize("kind", ["npz", "h5", "mat"])
def test_several_candidates_are_named(tmp_path, kind):
    variables = {"train": STACK, "test": 255 - STACK, "first": NAMES, "second": NAMES[::-1].copy()}
    path = save_variables(tmp_path, kind, variables)
    with pytest.raises(NeurosimError, match=r"any of (train, test|test, train) could be the images"):
        open_pictures(path)
    assert get_roles(path)["train"] == get_roles(path)["test"] == "candidate"
    with pytest.raises(NeurosimError, match=f"first, second could be the ids.*{path.name}:test,first"):
        open_pictures(f"{path}:test")
    with pytest.raises(NeurosimError, match="holds no images named other"):
        open_pictures(f"{path}:other")
    selected = f"{path}:test,second"
    assert list_ids(selected) == list(NAMES[::-1])
    assert_allclose(read_levels(selected), 1 - STACK / 255, atol=1e-6)
    assert [get_roles(selected)[name] for name in variables] == ["ignored", "image", "ignored", "ids"]


def test_ids_come_from_the_group_of_the_images(tmp_path):
    variables = {"train/images": STACK, "train/names": NAMES, "test/images": STACK, "test/id": np.arange(6) + 100}
    path = save_variables(tmp_path, "h5", variables)
    assert list_ids(f"{path}:train") == list(NAMES)
    assert list_ids(f"{path}:/test/images") == [str(index) for index in range(100, 106)]


def test_square_images_along_the_last_axis(tmp_path):
    stack = make_pixels(30, 20, 20)
    variables = {"pixels": stack.transpose(1, 2, 0)}
    with pytest.raises(NeurosimError, match="its first or its last axis"):
        open_pictures(save_variables(tmp_path, "npz", variables))
    path = save_variables(tmp_path, "h5", variables | {"ids": np.arange(30).astype(str)})
    assert_allclose(read_levels(path), stack / 255, atol=1e-6)


def test_duplicate_ids_are_an_error(tmp_path):
    with pytest.raises(NeurosimError, match="names has duplicates"):
        open_pictures(save_variables(tmp_path, "h5", {"images": STACK, "names": UNRELATED["category"]}))


@pytest.mark.parametrize("kind", ["npz", "h5"])
def test_one_variable_for_each_image(tmp_path, kind):
    path = save_variables(tmp_path, kind, {f"image{5 * index}": image for index, image in enumerate(STACK)})
    with pytest.raises(NeurosimError, match=":ALL for all"):
        open_pictures(path)
    assert list_ids(f"{path}:ALL")[:3] == ["image0", "image5", "image10"]
    assert_allclose(read_levels(f"{path}:ALL"), STACK / 255, atol=1e-6)


def test_dimension_labels_and_packing_of_netcdf(tmp_path):
    array = xr.DataArray(STACK.transpose(2, 1, 0) / 255, dims=["x", "y", "stimulus"], name="pixels")
    encoding = {"pixels": {"dtype": "i2", "scale_factor": 1 / 510, "_FillValue": -1}}
    array.to_netcdf(tmp_path / "a.nc", engine="h5netcdf", encoding=encoding)
    assert_allclose(read_levels(tmp_path / "a.nc"), STACK / 255, atol=1e-6)


@pytest.mark.parametrize("kind", ["npz", "npz compressed", "h5", "h5 gzip"])
def test_a_stack_is_not_loaded_whole(tmp_path, kind):
    stack = np.tile(make_pixels(1, 128, 128), (600, 1, 1))
    path = save_variables(tmp_path, kind, {"pixels": stack})
    tracemalloc.start()
    try:
        for item in open_pictures(path).items[::20]:
            item.read(0.5)
        assert tracemalloc.get_traced_memory()[1] < stack.nbytes / 5
    finally:
        tracemalloc.stop()


def save_matlab(path, variables, version):
    with warnings.catch_warnings(action="ignore"):  # mat-io sets a deprecated option of pandas on import
        from matio import save_to_mat

        save_to_mat(path, variables, version=f"v{version}")
    return path


@pytest.mark.parametrize("version", ["7", "7.3"])
@pytest.mark.parametrize("form", ["cell", "struct"])
def test_matlab_containers_are_read_in_linear_order(tmp_path, form, version):
    stack = make_pixels(24, 16, 20) / 255
    structs = np.empty((4, 6), [("image", object), ("name", object)])
    for row, column in np.ndindex(4, 6):
        structs[row, column] = stack[row + 4 * column], f"r{row}c{column}"
    variables = {"stimuli": structs} if form == "struct" else {"images": structs["image"], "names": structs["name"]}
    path = save_matlab(tmp_path / "a.mat", variables, version)
    assert_allclose(read_levels(path), stack, atol=1e-6)
    assert list_ids(path)[3:5] == ["r3c0", "r0c1"]


@pytest.mark.parametrize("version", ["7", "7.3"])
@pytest.mark.parametrize(
    ("shape", "maximum", "dtype", "axes"),
    [
        ((20, 24, 5), 1, bool, (2, 0, 1)),
        ((20, 24, 3), 1, bool, (2, 0, 1)),
        ((20, 24, 5), 1, "u1", (2, 0, 1)),
        ((20, 20, 30), 255, float, (2, 0, 1)),
        ((30, 20, 20), 255, "u1", (0, 1, 2)),
        ((20, 24, 3, 2), 1, float, (3, 0, 1, 2)),
        ((5, 20, 24, 3), 255, "u1", (0, 1, 2, 3)),
        ((20, 24, 3), 1, float, None),
    ],
)
def test_layouts_and_classes_of_matlab_arrays(tmp_path, shape, maximum, dtype, axes, version):
    array = make_pixels(*shape, maximum=maximum, dtype=dtype)
    path = save_matlab(tmp_path / "a.mat", {"images": array}, version)
    expected = array[None] if axes is None else array.transpose(axes)
    assert_allclose(read_levels(path, tones="colour"), expected / maximum, atol=1e-6)


@pytest.mark.parametrize("version", ["7", "7.3"])
def test_matlab_strings_are_ids(tmp_path, version):
    variables = {"images": STACK.transpose(1, 2, 0), "names": NAMES.astype(np.dtypes.StringDType())[None]}
    save_matlab(tmp_path / "a.mat", variables | {"weights": scipy.sparse.eye_array(20, format="csc")}, version)
    assert list_ids(tmp_path / "a.mat") == list(NAMES)


def test_an_empty_cell_among_images_is_named(tmp_path):
    cell = np.empty(3, object)
    cell[:] = STACK[0], np.empty((0, 0)), STACK[1]
    with pytest.raises(NeurosimError, match="entry 2 of images"):
        open_pictures(save_matlab(tmp_path / "a.mat", {"images": cell}, "7"))


def test_the_92_images_of_kriegeskorte(outside_data):
    levels = read_levels(outside_data / "data/it_kriegeskorte92/Kriegeskorte_Neuron2008_supplementalData.mat")
    assert levels.shape == (92, 175, 175)


@pytest.mark.parametrize(("dtype", "first_index"), [(np.uint8, 0), (float, 1)])
def test_matlab_indexed_image_is_read_through_its_colormap(tmp_path, dtype, first_index):
    rng = np.random.default_rng(0)
    colormap = rng.random((40, 3))
    indices = rng.integers(40, size=(20, 24))
    scipy.io.savemat(tmp_path / "a.mat", {"X": (indices + first_index).astype(dtype), "map": colormap})
    (item,) = open_pictures(tmp_path / "a.mat").items
    np.testing.assert_allclose(item.read(0.5, "colour"), colormap[indices], atol=1e-6)
