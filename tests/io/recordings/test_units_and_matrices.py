"""The files beside the responses: units, groups, dissimilarities and features."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from recording_helpers import IDS, MEANS, NAMES, NEURONS, PERMUTATION, make_context, read_recording, write_rows
from scipy.spatial.distance import pdist, squareform

from neurosim import NeurosimError
from neurosim.io.recordings.dissimilarities import read_dissimilarities
from neurosim.io.recordings.features import read_features
from neurosim.io.recordings.groups import read_groups
from neurosim.model.recordings import Shown

WIDE = pd.DataFrame(MEANS, NAMES, NEURONS)
FIELDS = np.array([[3, 4, 4], [-1.5, 2, 1], [0, -2, 2]])
UNITS = pd.DataFrame(FIELDS, columns=["x_deg", "y_deg", "size_deg"]).assign(neuron=NEURONS)
POINTS = np.random.default_rng(0).random((12, 4)).round(3)
MATRIX = squareform(pdist(POINTS).round(4))
SHUFFLED_IDS = np.array(IDS)[PERMUTATION]


def reorder_matrix(matrix, order):
    return matrix[np.ix_(order, order)]


def read_matrix(source, **options):
    return read_dissimilarities(source, make_context(**options))[0]


@pytest.mark.parametrize(
    "header",
    [
        ["RF x (degrees)", "RF y (degrees)", "RF size (degrees)", "Blob"],
        ["rfCenterX", "rfCenterY", "rfDiameter", "unit"],
        ["azimuth", "elevation", "receptive field width", "ID"],
    ],
)
def test_units_are_matched_by_id(tmp_path, header):
    path = write_rows(tmp_path / "u.csv", [header, *UNITS.iloc[[2, 0, 1]].to_numpy()], ";", decimal_comma=True)
    assert_array_equal(read_recording(WIDE, units=path).fields, FIELDS)


def test_numeric_ids_under_any_name_are_not_matched_by_row_order():
    responses = WIDE.set_axis(["17", "3", "240"], axis=1)
    units = UNITS.drop(columns="neuron").assign(tag=[17, 3, 240]).iloc[::-1].reset_index(drop=True)
    assert_array_equal(read_recording(responses, units=units).fields, FIELDS[[1, 0, 2]])
    with pytest.raises(NeurosimError, match="has no row for the neurons 3"):
        read_recording(responses, units=units.replace({"tag": {3: 4}}))


def test_units_without_ids_follow_the_order_of_the_columns_in_the_file():
    recordings = read_recording(WIDE[NEURONS[::-1]], units=UNITS.drop(columns="neuron")[::-1].reset_index(drop=True))
    assert_array_equal(recordings.fields, FIELDS)


def test_unsorted_ids_are_not_joined_to_an_array_without_ids():
    assert read_recording(MEANS, units=UNITS).neurons["id"].tolist() == NEURONS
    units = UNITS.iloc[[1, 0, 2]].reset_index(drop=True)
    with pytest.raises(NeurosimError, match="--columns ignore=neuron"):
        read_recording(MEANS, units=units)
    assert_array_equal(read_recording(MEANS, units=units, columns="ignore=neuron").fields, FIELDS[[1, 0, 2]])


def test_unrecognized_field_columns_require_an_option():
    units = UNITS.rename(columns={"x_deg": "horizontal", "y_deg": "vertical", "size_deg": "half"}).assign(area="V4")
    with pytest.raises(NeurosimError, match="horizontal, vertical, half may describe receptive fields"):
        read_recording(WIDE, units=units)
    recordings = read_recording(WIDE, units=units, columns="x_deg=horizontal,y_deg=vertical,radius_deg=half")
    assert_array_equal(recordings.fields, FIELDS * [1, 1, 2])


def test_flags_and_where_select_units():
    units = UNITS.assign(group=["good", "noise", "mua"], area=["V4", "V4", "IT"])
    assert read_recording(WIDE, units=units).neurons["id"].tolist() == ["n1", "n10"]
    assert_allclose(read_recording(WIDE, units=units, where="area=IT").means, MEANS[:, 2:])


@pytest.mark.parametrize(
    ("units", "cause"),
    [
        (UNITS.replace("n1", "n7"), "no row for the neurons n1"),
        (UNITS.iloc[[0, 1, 2, 0]], "duplicates of the neurons n1"),
        (UNITS.drop(columns="size_deg"), "no column size_deg"),
        (UNITS.assign(size_deg=[1, 0, 1]), "row 2, column size_deg"),
        (UNITS.rename(columns={"x_deg": "rf_x_px", "y_deg": "rf_y_px"}), "rf_x_px, rf_y_px may describe"),
    ],
)
def test_invalid_units_raise_errors(units, cause):
    with pytest.raises(NeurosimError, match=cause):
        read_recording(WIDE, units=units)


def test_groups_from_each_kind_of_source(tmp_path):
    ids = np.array([f"{'ab'[index // 3]}/{name}.png" for index, name in enumerate("uvwxyz")], object)
    context = make_context(Shown("images", {"id": ids}))
    table = write_rows(tmp_path / "g.csv", [["image", "object"], *([ids[i], i // 3] for i in (4, 0, 5, 2, 1, 3))])
    for groups in "folder", 3, "3", table, f"{table}:object", "Category", list("pppqqq"):
        labels = read_groups(groups, context, {"category": np.repeat(["x", "y"], 3)})
        assert (labels == labels[0]).tolist() == [True] * 3 + [False] * 3
    with pytest.raises(NeurosimError, match="Did you mean category"):
        read_groups("categry", context, {"category": ids})


def test_dissimilarities_in_each_layout(tmp_path):
    np.save(tmp_path / "square.npy", MATRIX)
    scipy.io.savemat(tmp_path / "condensed.mat", {"rdm": squareform(MATRIX)})
    condensed = squareform(reorder_matrix(MATRIX, PERMUTATION))
    np.savez(tmp_path / "named.npz", rdm=condensed, stimulus=SHUFFLED_IDS, meta=np.array({"metric": "euclidean"}))
    pairs = [[IDS[first], IDS[second], MATRIX[first, second]] for first in range(12) for second in range(first)]
    tables = [
        [["a", "b", "d"], *pairs],
        [["", *SHUFFLED_IDS], *([IDS[row], *MATRIX[row, PERMUTATION]] for row in range(12))],
        [[*map(str.upper, IDS), "note", "image"], *([*MATRIX[row], "ok", IDS[row]] for row in PERMUTATION)],
        MATRIX,
        squareform(MATRIX)[:, None],
    ]
    sources = [write_rows(tmp_path / f"{index}.csv", rows) for index, rows in enumerate(tables)]
    sources += [tmp_path / name for name in ("square.npy", "condensed.mat", "named.npz")]
    sources += [np.tril(MATRIX), pd.DataFrame(MATRIX), pd.DataFrame(MATRIX, IDS, IDS).iloc[PERMUTATION]]
    sources.append(xr.DataArray(MATRIX[PERMUTATION], {"row": SHUFFLED_IDS, "column": IDS}, ["row", "column"]))
    for source in sources:
        assert_array_equal(read_matrix(source), MATRIX)
    for values, cause in [
        (MATRIX + np.triu(MATRIX), "not symmetric"),
        (MATRIX[:5, :5], "has 5 stimuli"),
        (np.c_[*np.triu_indices(12, 1), squareform(MATRIX)] + [1, 1, 0], "stimulus numbers of a list of pairs"),
        (np.ones(14), "not a square or condensed"),
    ]:
        with pytest.raises(NeurosimError, match=cause):
            read_matrix(values)


def test_stack_of_subjects_is_averaged_by_the_labels_of_each(tmp_path):
    matrices = np.array([MATRIX * gain for gain in (0.5, 1, 1.5)])
    for stack in matrices, matrices.T, np.array([squareform(matrix) for matrix in matrices]):
        assert_allclose(read_matrix(stack), MATRIX)
    orders = [np.random.default_rng(seed).permutation(12) for seed in range(3)]
    subjects = [
        (reorder_matrix(m, order), np.array(IDS, object)[order]) for m, order in zip(matrices, orders, strict=True)
    ]
    scipy.io.savemat(tmp_path / "struct.mat", {"subjects": np.array(subjects, [("rdm", object), ("names", object)])})
    np.savez(tmp_path / "stack.npz", rdms=[rdm for rdm, _ in subjects], labels=np.array(IDS)[orders])
    separate = {}
    (tmp_path / "directory").mkdir()
    pairs = []
    for index, (rdm, labels) in enumerate(subjects):
        separate |= {f"rdm_s{index}": rdm, f"labels_s{index}": labels.astype(str)}
        pd.DataFrame(rdm, labels, labels).to_csv(tmp_path / "directory" / f"{index}.csv")
        pairs += [(index, labels[a], labels[b], rdm[a, b]) for a in range(12) for b in range(a)]
    np.savez(tmp_path / "separate.npz", **separate)
    write_rows(tmp_path / "pairs.csv", [["subject", "image_a", "image_b", "distance"], *pairs])
    for name in "struct.mat", "stack.npz", "separate.npz", "directory", "pairs.csv":
        matrix, notes = read_dissimilarities(tmp_path / name, make_context())
        assert_allclose(matrix, MATRIX)
        assert notes == {"matched": "by id", "matrices_averaged": 3}
    assert_allclose(read_matrix(tmp_path / "pairs.csv", where="subject=0"), MATRIX / 2)


def test_named_matrices_of_the_rsa_toolbox(tmp_path):
    structs = np.array([("monkey", MATRIX), ("human", 2 * MATRIX)], [("name", object), ("RDM", object)])
    scipy.io.savemat(tmp_path / "a.mat", {"RDMs": structs})
    with pytest.raises(NeurosimError, match="any of monkey, human"):
        read_matrix(tmp_path / "a.mat")
    assert_array_equal(read_matrix(tmp_path / "a.mat", variable="human"), 2 * MATRIX)


@pytest.mark.parametrize(
    ("name", "values", "evidence"),
    [
        ("rdm", 1 - MATRIX, "is largest on its diagonal"),
        ("rdm", 0.7 - squareform(MATRIX), "negative values"),
        ("similarity", 2 - squareform(MATRIX), "is named like a similarity"),
    ],
)
def test_similarities_require_an_option(tmp_path, name, values, evidence):
    np.save(tmp_path / f"{name}.npy", values)
    with pytest.raises(NeurosimError, match=f"{evidence}.*--columns similarity={name}"):
        read_matrix(tmp_path / f"{name}.npy")
    converted = squareform(read_matrix(tmp_path / f"{name}.npy", columns={"similarity": name}))
    assert np.corrcoef(converted, squareform(MATRIX))[0, 1] == pytest.approx(1)


@pytest.mark.parametrize("seed", range(5))
def test_positive_similarities_of_20_stimuli_are_recognized_by_their_structure(seed):
    context = make_context(Shown("images", {"id": np.arange(20).astype(str)}))
    distances = pdist(np.random.default_rng(seed).random((20, 8)))
    assert_array_equal(squareform(read_dissimilarities(distances, context)[0]), distances)
    with pytest.raises(NeurosimError, match="is largest for stimuli whose rows are alike"):
        read_dissimilarities(3 - distances, context)


def test_features_by_id_or_by_order(tmp_path):
    layers = {"conv1/output": POINTS[PERMUTATION].reshape(12, 2, 2), "fc/output": POINTS[PERMUTATION].T}
    np.savez(tmp_path / "net.npz", **layers, ids=SHUFFLED_IDS)
    table = pd.DataFrame(POINTS[PERMUTATION], SHUFFLED_IDS, ["contrast", "entropy", "luminance", "pc1"]).assign(index=1)
    array = xr.DataArray(POINTS[PERMUTATION].T, {"stimulus": SHUFFLED_IDS}, ["feature", "stimulus"])
    for source, layer_count, method in [
        (tmp_path / "net.npz", 2, "by id"),
        (table, 1, "by id"),
        (array, 1, "by id"),
        (POINTS, 1, "by order"),
    ]:
        features, matched = read_features(source, make_context())
        assert matched.startswith(method)
        assert_allclose(list(features.values()), [POINTS] * layer_count, rtol=1e-6)


def test_vector_of_another_length_does_not_displace_the_labels_of_a_matrix(tmp_path):
    matrix = reorder_matrix(MATRIX, PERMUTATION)
    np.savez(tmp_path / "a.npz", rdm_V4=matrix, stimulus=SHUFFLED_IDS, neurons_V4=np.arange(50))
    assert_allclose(read_matrix(tmp_path / "a.npz"), MATRIX)


@pytest.mark.parametrize(("name", "values"), [("roi", ["V1", "IT"]), ("time_ms", [100, -100])])
def test_matrices_of_different_conditions_are_not_averaged(tmp_path, name, values):
    np.savez(tmp_path / "a.npz", rdm=[MATRIX, 3 * MATRIX], stimulus=IDS, **{name: values})
    with pytest.raises(NeurosimError, match=f"--where {name}=VALUE"):
        read_matrix(tmp_path / "a.npz")
    assert_allclose(read_matrix(tmp_path / "a.npz", where={name: values[0]}), MATRIX)


def test_excluded_subject_is_not_averaged(tmp_path):
    stack = [MATRIX, 9 * MATRIX, 3 * MATRIX]
    np.savez(tmp_path / "a.npz", rdm=stack, stimulus=IDS, subject=list("abc"), excluded=[False, True, False])
    assert_allclose(read_matrix(tmp_path / "a.npz"), 2 * MATRIX)


@pytest.mark.parametrize("name", ["area", "noise", "order"])
def test_feature_named_like_recording_metadata_is_kept(name):
    table = pd.DataFrame(POINTS, columns=sorted(["curvature", "luminance", "contrast", name])).assign(image=NAMES)
    features, _ = read_features(table, make_context())
    assert_allclose(list(features.values()), [POINTS], rtol=1e-6)
