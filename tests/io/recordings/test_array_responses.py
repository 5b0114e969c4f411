"""Arrays of responses, in NumPy, MATLAB, HDF5 and xarray."""

import h5py
import matio
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from recording_helpers import (
    ARRAY_WRITERS,
    LONG_ROWS,
    MEANS,
    NAMES,
    NEURONS,
    PERMUTATION,
    RATES,
    read_recording,
    write_matlab_73,
)

from neurosim import NeurosimError

SHUFFLED_NAMES = np.array(NAMES, object)[PERMUTATION]
COMPLETE = np.nan_to_num(RATES, nan=1.5)
STRING = np.dtypes.StringDType()


def make_cell(entries, shape=None):
    cell = np.empty(len(entries), object)
    for index, entry in enumerate(entries):
        cell[index] = entry
    return cell.reshape(shape or -1)


@pytest.mark.parametrize(("name", "write"), ARRAY_WRITERS)
def test_array_is_matched_by_its_ids(tmp_path, name, write):
    labels = {"image_names": SHUFFLED_NAMES, "unit": np.array(NEURONS, object)}
    write(tmp_path / name, {"responses": RATES[PERMUTATION].transpose(2, 0, 1), **labels})
    recordings = read_recording(tmp_path / name)
    assert_array_equal(recordings.responses, RATES)
    assert recordings.neurons["id"].tolist() == NEURONS
    assert recordings.notes["matched"] == "by id"


@given(st.permutations(range(3)))
def test_array_without_ids_is_matched_by_order(order):
    axes = np.array(["stimulus", "repeat", "neuron"])[list(order)].tolist()
    for options in {}, {"axes": axes}:  # the NaN padding identifies the repeats
        recordings = read_recording(RATES.transpose(order), **options)
        assert_array_equal(recordings.responses, RATES)
        assert recordings.notes["matched"].startswith("by order")


def test_ids_belong_to_the_array_in_their_group(tmp_path):
    orders = {"day1": PERMUTATION, "day2": PERMUTATION[::-1]}
    scipy.io.savemat(tmp_path / "a.mat", {day: {"rates": MEANS[o], "stimulus": o + 1} for day, o in orders.items()})
    for selector in "day1/rates", "day2/rates", "day2":
        assert_array_equal(read_recording(f"{tmp_path}/a.mat:{selector}").means, MEANS)
    np.savez(tmp_path / "a.npz", rates=MEANS[PERMUTATION], shown=PERMUTATION + 1)
    with pytest.raises(NeurosimError, match="--columns stimulus=shown"):
        read_recording(tmp_path / "a.npz")
    assert_array_equal(read_recording(tmp_path / "a.npz", columns="stimulus=shown").means, MEANS)


@pytest.mark.parametrize("first_number", [0, 1])
def test_stimulus_numbers_index_the_list_of_ids(tmp_path, first_number):
    numbers = np.tile(np.arange(12), 2)
    contents = {"rates": MEANS[PERMUTATION][numbers], "stim_index": numbers + first_number, "files": SHUFFLED_NAMES}
    scipy.io.savemat(tmp_path / "a.mat", contents)
    assert_allclose(read_recording(tmp_path / "a.mat").means, MEANS)


@pytest.mark.parametrize("ids", [np.arange(1.0, 13), np.array(NAMES, object)])
def test_struct_array_with_separate_trials_for_each_neuron(tmp_path, ids):
    orders = [PERMUTATION, PERMUTATION[::-1], PERMUTATION[:9]]
    structs = [
        (NEURONS[index], ids[order], MEANS[order, index], order == 0, area)
        for index, (order, area) in enumerate(zip(orders, ["V4", "V4", "IT"], strict=True))
    ]
    fields = [(name, object) for name in ("name", "stim", "rates", "aborted", "area")]
    scipy.io.savemat(tmp_path / "a.mat", {"cells": np.array(structs, fields)})
    expected = MEANS.copy()
    expected[PERMUTATION[9:], 2] = expected[0] = np.nan
    recordings = read_recording(tmp_path / "a.mat")
    assert_array_equal(recordings.means, expected)
    assert recordings.neurons["area"].tolist() == ["V4", "V4", "IT"]


def test_struct_array_of_sessions_is_not_taken_for_neurons(tmp_path):
    structs = [(order + 1.0, COMPLETE[order, repeat]) for repeat, order in enumerate([PERMUTATION, PERMUTATION[::-1]])]
    scipy.io.savemat(tmp_path / "a.mat", {"blocks": np.array(structs, [("stim", object), ("rates", object)])})
    with pytest.raises(NeurosimError, match="--axes repeat,stimulus,neuron"):
        read_recording(tmp_path / "a.mat")
    assert_array_equal(read_recording(tmp_path / "a.mat", axes="repeat,stimulus,neuron").responses, COMPLETE[:, :2])


@pytest.mark.parametrize("write", [scipy.io.savemat, write_matlab_73])
def test_cell_arrays_of_one_and_two_dimensions(tmp_path, write):
    expected = RATES.copy()
    expected[7, 1:] = np.nan
    write(tmp_path / "a.mat", {"resp": make_cell([rates[np.isfinite(rates[:, 0])] for rates in expected])})
    assert_array_equal(read_recording(tmp_path / "a.mat").responses, expected)
    repeats = [rates[np.isfinite(rates)] for rates in expected.transpose(2, 0, 1).reshape(36, 4)]
    write(tmp_path / "b.mat", {"resp": make_cell(repeats, (3, 12))})
    assert_array_equal(read_recording(tmp_path / "b.mat").responses, expected)


def test_struct_array_of_two_dimensions(tmp_path):
    data = np.empty((12, 3), [("image", object), ("unit", object), ("rates", object)])
    for row, neuron in np.ndindex(data.shape):
        data[row, neuron] = SHUFFLED_NAMES[row], NEURONS[neuron], COMPLETE[PERMUTATION[row], :, neuron]
    scipy.io.savemat(tmp_path / "a.mat", {"data": data})
    assert_array_equal(read_recording(tmp_path / "a.mat").responses, COMPLETE)


@pytest.mark.parametrize("version", ["v7", "v7.3"])
def test_matlab_strings_tables_and_sparse_matrices_beside_an_object(tmp_path, version):
    unrelated = {
        "rig": matio.utils.matclass.MatlabOpaque({"gain": np.ones((1, 1))}, "Amplifier"),
        "monkey": np.array([["Bob"]], STRING),
        "eye_position": np.ones((12, 2)),
        "spectrum": np.ones((4, 5)) * 1j,
    }
    responses = scipy.sparse.csc_array(MEANS[PERMUTATION])
    contents = {"responses": responses, "shown": SHUFFLED_NAMES.astype(STRING)[None]}
    matio.save_to_mat(tmp_path / "a.mat", contents | unrelated, version=version)
    assert_array_equal(read_recording(tmp_path / "a.mat").means, MEANS)
    table = pd.DataFrame(LONG_ROWS, columns=["image", "unit", "trial", "rate"]).astype({"unit": "category"})
    matio.save_to_mat(tmp_path / "b.mat", {"T": table} | unrelated, version=version)
    assert_array_equal(read_recording(tmp_path / "b.mat").responses, RATES)


def test_pickled_variable_is_an_error_only_if_it_is_needed(tmp_path):
    np.savez(tmp_path / "a.npz", rates=MEANS, settings=np.array({"gain": 2}))
    assert_array_equal(read_recording(tmp_path / "a.npz").means, MEANS)
    for contents in {"rates": MEANS, "shown": SHUFFLED_NAMES}, {"responses": make_cell(list(MEANS)), "lfp": MEANS}:
        np.savez(tmp_path / "a.npz", **contents)
        with pytest.raises(NeurosimError, match="pickled"):
            read_recording(tmp_path / "a.npz")


def test_incomplete_list_of_texts_prevents_matching_by_order(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"rates": MEANS, "shown": np.array(["x", "y"] * 4, object)})
    with pytest.raises(NeurosimError, match=r"shown labels no axis.*--order natural"):
        read_recording(tmp_path / "a.mat")
    assert_array_equal(read_recording(tmp_path / "a.mat", order="natural").means, MEANS)


def test_flags_and_trial_counts_of_an_array(tmp_path):
    is_valid = np.isfinite(RATES[..., 0])
    padded = np.dstack([np.nan_to_num(RATES), np.ones((12, 4, 2))])
    quality = np.array(["good", "mua", "good", "noise", "noise"])
    for extra in {"valid": is_valid}, {"aborted": ~is_valid}, {"n_trials": is_valid.sum(1)}:
        np.savez(tmp_path / "a.npz", rates=padded, KSLabel=quality, **extra)
        assert_array_equal(read_recording(tmp_path / "a.npz", axes="stimulus,repeat,neuron").responses, RATES)


def test_third_axis_is_not_assumed_to_be_repeats(tmp_path):
    for extra, cause in [
        ({"contrast": [0.1, 0.2, 0.4, 1]}, "--where contrast=VALUE"),
        ({"time_ms": [0, 50, 100, 150]}, "--window-ms"),
        ({"t": [0, 0.05, 0.1, 0.15]}, "--columns time_ms=t"),
    ]:
        np.savez(tmp_path / "a.npz", rates=COMPLETE, unit=NEURONS, **extra)
        with pytest.raises(NeurosimError, match=cause):
            read_recording(tmp_path / "a.npz")
    np.savez(tmp_path / "a.npz", rates=COMPLETE, unit=NEURONS, contrast=[0.1, 0.2, 0.4, 1])
    assert_array_equal(read_recording(tmp_path / "a.npz", where="contrast=0.4").means, COMPLETE[:, 2])


@pytest.mark.parametrize(
    ("name", "values"),
    [("good_units", [1, 3]), ("bad_trial", 4), ("presentation_order", PERMUTATION + 1), ("rates_IT", MEANS)],
)
def test_variables_that_may_change_the_result_are_named(tmp_path, name, values):
    scipy.io.savemat(tmp_path / "a.mat", {"rates": MEANS, name: values})
    with pytest.raises(NeurosimError, match=name):
        read_recording(tmp_path / "a.mat")
    assert_array_equal(read_recording(tmp_path / "a.mat", columns={"ignore": name}).means, MEANS)


def test_minus_one_marks_missing_rates_and_is_ambiguous_among_counts():
    axes = "stimulus,repeat,neuron"
    assert_array_equal(read_recording(np.nan_to_num(RATES, nan=-1), axes=axes).responses, RATES)
    counts = np.nan_to_num(RATES.round(), nan=-1)
    with pytest.raises(NeurosimError, match="--columns response=responses"):
        read_recording(counts, axes=axes)
    assert_array_equal(read_recording(counts, axes=axes, columns="response=responses").responses, counts)


def test_matrix_with_column_names_is_a_table(tmp_path):
    values = np.c_[PERMUTATION + 1, MEANS[PERMUTATION], np.linspace(200, 300, 12)]
    np.savez(tmp_path / "a.npz", data=values, columns=["stimulus", *NEURONS, "reaction_time"])
    assert_array_equal(read_recording(tmp_path / "a.npz").means, MEANS)
    assert_array_equal(read_recording(values[:, :4], columns="stimulus=1").means, MEANS)


def test_masked_array_and_packed_netcdf(tmp_path):
    assert_array_equal(read_recording(np.ma.masked_equal(np.nan_to_num(RATES, nan=-1), -1)).responses, RATES)
    rates = xr.DataArray(RATES.T, dims=["neuron", "repeat", "stimulus"], name="rates")
    encoding = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 20.0, "_FillValue": -9999}
    rates.to_netcdf(tmp_path / "a.nc", engine="h5netcdf", encoding={"rates": encoding})
    assert_allclose(read_recording(tmp_path / "a.nc").responses, RATES)


def test_data_array_with_a_multi_index():
    coords = {
        "stimulus_id": ("presentation", np.repeat(SHUFFLED_NAMES, 4)),
        "repetition": ("presentation", np.tile(range(4), 12)),
        "neuroid_id": ("neuroid", NEURONS),
        "region": ("neuroid", ["V4", "IT", "IT"]),
    }
    array = xr.DataArray(RATES[PERMUTATION].reshape(48, 3, 1), coords, ["presentation", "neuroid", "time_bin"])
    recordings = read_recording(array.set_index(presentation=["stimulus_id", "repetition"]).T)
    assert_array_equal(recordings.responses, RATES)
    assert recordings.neurons["area"].tolist() == ["V4", "IT", "IT"]
    with pytest.raises(NeurosimError, match="dimensions of responses are stimulus, contrast, neuron"):
        read_recording(xr.DataArray(RATES, dims=["stimulus", "contrast", "neuron"]))


def test_time_bins_with_unsigned_times(tmp_path):
    binned = RATES[..., None] * [0, 0, 1, 1, 9] + 3
    np.savez(tmp_path / "a.npz", psth=binned, time_ms=np.arange(0, 250, 50, np.uint8))
    axes = "stimulus,repeat,neuron,time"
    assert_allclose(
        read_recording(tmp_path / "a.npz", axes=axes, window_ms=(100, 200), baseline_ms=(0, 100)).responses, RATES
    )
    for window, cause in (None, "--window-ms"), ((0, 900), "does not cover"):
        with pytest.raises(NeurosimError, match=cause):
            read_recording(tmp_path / "a.npz", axes=axes, window_ms=window)


def test_cell_array_of_spike_times_is_not_responses(tmp_path):
    rng = np.random.default_rng(0)
    trains = make_cell([np.sort(rng.random(rng.poisson(9))) for _ in range(36)], (12, 3))
    for name in "spike_times", "spikes":
        scipy.io.savemat(tmp_path / "a.mat", {name: trains})
        with pytest.raises(NeurosimError, match=f"{name} looks like spike times"):
            read_recording(tmp_path / "a.mat", axes="stimulus,neuron,repeat")


def test_invalid_arrays_raise_errors_that_name_the_cause(tmp_path):
    with pytest.raises(NeurosimError, match=r"\(12, 4, 3\), and more than one axis could be the neurons.*--axes"):
        read_recording(COMPLETE)
    with pytest.raises(NeurosimError, match="is a dict"):
        read_recording({"n1": [1, 2]})
    np.savez(tmp_path / "two.npz", early=MEANS, late=MEANS)
    with pytest.raises(NeurosimError, match="any of early, late"):
        read_recording(tmp_path / "two.npz")
    assert_array_equal(read_recording(tmp_path / "two.npz", variable="late").means, MEANS)
    for name in "a.mat", "a.npz", "a.npy", "a.h5", "a.xlsx", "a.nwb":
        (tmp_path / name).write_bytes(b"x" * 300)
        with pytest.raises(NeurosimError, match=name):
            read_recording(tmp_path / name)


def test_indices_refer_to_a_list_of_numeric_ids(tmp_path):
    trial_stimuli = np.tile(np.arange(12), 2)
    indices = np.argsort(PERMUTATION)[trial_stimuli] + 1.0
    contents = {"responses": MEANS[trial_stimuli], "stim_idx": indices, "image_ids": PERMUTATION + 1.0}
    scipy.io.savemat(tmp_path / "a.mat", contents)
    assert_allclose(read_recording(tmp_path / "a.mat").means, MEANS)


def test_index_vector_and_name_list_of_equal_length_are_ambiguous(tmp_path):
    contents = {"responses": MEANS[PERMUTATION], "stim_idx": PERMUTATION + 1.0, "image_names": make_cell(NAMES)}
    scipy.io.savemat(tmp_path / "a.mat", contents)
    with pytest.raises(NeurosimError, match="--columns stimulus=stim_idx"):
        read_recording(tmp_path / "a.mat")
    assert_allclose(read_recording(tmp_path / "a.mat", columns="stimulus=stim_idx").means, MEANS)


def test_ids_in_an_hdf5_attribute(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["responses"] = MEANS[PERMUTATION]
        file["responses"].attrs["stimuli"] = SHUFFLED_NAMES.tolist()
    assert_allclose(read_recording(tmp_path / "a.h5").means, MEANS)


@pytest.mark.parametrize("name", ["numTrials", "nRep", "is_missing"])
def test_zero_padding_is_identified_by_counts_or_a_mask(tmp_path, name):
    is_missing = np.isnan(RATES[..., 0])
    values = is_missing if name == "is_missing" else (~is_missing).sum(axis=1)
    np.savez(tmp_path / "a.npz", responses=np.nan_to_num(RATES), stimulus=NAMES, neuron=NEURONS, **{name: values})
    assert_array_equal(read_recording(tmp_path / "a.npz").responses, RATES)


@pytest.mark.parametrize(("name", "values"), [("noise_units", [2.0, 3.0]), ("responses2", MEANS[:, :2])])
def test_variable_that_may_remove_or_add_neurons_is_named(tmp_path, name, values):
    scipy.io.savemat(tmp_path / "a.mat", {"responses": MEANS, "stimulus": make_cell(NAMES), name: values})
    with pytest.raises(NeurosimError, match=name):
        read_recording(tmp_path / "a.mat")
