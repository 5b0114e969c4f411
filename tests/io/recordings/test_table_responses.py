"""Tables of responses give the known values, or an error that names the cause."""

import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from recording_helpers import (
    IDS,
    LONG_HEADER,
    LONG_ROWS,
    MEANS,
    NAMES,
    NEURONS,
    PERMUTATION,
    RATES,
    read_recording,
    write_rows,
)

from neurosim import NeurosimError
from neurosim.model.recordings import Shown

LONG = pd.DataFrame(LONG_ROWS, columns=LONG_HEADER)
WIDE = pd.DataFrame({"image": NAMES} | dict(zip(NEURONS, MEANS.T, strict=True)))
NOISE = np.random.default_rng(2).random(12)


@given(
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.booleans(),
    st.booleans(),
    st.booleans(),
    st.randoms(),
)
def test_long_table_is_independent_of_formatting(tmp_path, separator, encoding, comma, has_title, has_gaps, random):
    gaps = [[""] * 4, []] if has_gaps else []
    rows = random.sample(LONG_ROWS + gaps, len(LONG_ROWS) + len(gaps))
    columns = random.sample(range(4), 4)
    rows = [[row[column] for column in columns] if row else row for row in (LONG_HEADER, *rows)]
    title = [["Monkey B, day 3, field 5\N{DEGREE SIGN}"], []] if has_title else []
    recordings = read_recording(write_rows(tmp_path / "a.csv", title + rows, separator, comma, encoding))
    assert_array_equal(recordings.responses, RATES)
    assert recordings.neurons["id"].tolist() == NEURONS
    assert recordings.notes["matched"] == "by id"


@pytest.mark.parametrize(
    "rows",
    [
        [["image", *NEURONS], *([NAMES[s], *MEANS[s]] for s in PERMUTATION)],
        [["", *NEURONS], *([NAMES[s].upper()[:-4], *MEANS[s]] for s in PERMUTATION)],
        [["image", *NEURONS], *([s + 1, *MEANS[s]] for s in PERMUTATION)],
        [["image", *NEURONS], *(["C:\\rig\\" + NAMES[s], *MEANS[s]] for s in PERMUTATION)],
        [["image", *NEURONS], *([f"'{NAMES[s]}'", *MEANS[s]] for s in PERMUTATION)],
        [["cell", *(NAMES[s] for s in PERMUTATION)], *([NEURONS[n], *MEANS[PERMUTATION, n]] for n in (2, 0, 1))],
        [["image", "trial", *NEURONS], *([NAMES[s], r, *RATES[s, r]] for s in PERMUTATION for r in range(4))],
        [["image", *NEURONS], *([NAMES[s], *RATES[s, r]] for r in range(4) for s in PERMUTATION)],
        [["unit", "image", "rep1", "rep2", "rep3", "rep4"],
         *([NEURONS[n], NAMES[s], *RATES[s, :, n]] for s in PERMUTATION for n in range(3))],
        [["", *NEURONS], *([s, *MEANS[s]] for s in PERMUTATION)],
        [["image", *NEURONS, "Mean"], *([NAMES[s], *MEANS[s], 7] for s in PERMUTATION)],
        [["# StimNum", *NEURONS], *([f"{s + 1:.18e}", *MEANS[s]] for s in PERMUTATION)],
        [["roi", "image", 1, 2, 3, 4],
         *([NEURONS[n], NAMES[s], *RATES[s, :, n]] for s in PERMUTATION for n in range(3))],
        [NEURONS, *MEANS],
        MEANS.T,
        [[NAMES[s], *MEANS[s]] for s in PERMUTATION],
        [[s + 1, *MEANS[s]] for s in range(12)],
        [["image", *NEURONS], ["blank", 1, 2, 3], *([NAMES[s], *MEANS[s]] for s in PERMUTATION)],
        [["image", *NEURONS], [NAMES[0], -999, -999, -999], *([NAMES[s], *MEANS[s]] for s in [*range(12)] * 2)],
    ],
)  # fmt: skip
def test_layouts_give_equal_means(tmp_path, rows):
    assert_allclose(read_recording(write_rows(tmp_path / "a.csv", rows)).means, MEANS)


@pytest.mark.parametrize(
    "names",
    [
        ["a", "b", "c"],
        ["unit_01", "unit_02", "unit_10"],
        ["sig001a", "sig001b", "sig002a"],
        ["cell_alpha", "cell_beta", "cell_gamma"],
        ["IT_1", "V4_1", "V4_2"],
        ["c2b_0", "c2b_1", "c3_0"],
        ["day1_cell1", "day1_cell2", "day2_cell1"],
        ["3", "17", "240"],
    ],
)
def test_recognized_metadata_beside_a_series_of_neurons_needs_no_option(names):
    metadata = {"Unnamed: 0": range(12), "ReactionTime": NOISE, "contrast": NOISE, "reward_ml": NOISE, "note": "ok"}
    recordings = read_recording(WIDE.rename(columns=dict(zip(NEURONS, names, strict=True))).assign(**metadata))
    assert recordings.neurons["id"].tolist() == names
    assert_allclose(recordings.means, MEANS)


@pytest.mark.parametrize("name", ["wobble", "x", "target1", "t0", "cell_depth", "n_licks_2", "mean_n1"])
def test_unrecognized_numeric_column_requires_an_option(name):
    table = WIDE.assign(**{name: NOISE})
    with pytest.raises(NeurosimError, match=f"{name} may or may not be neurons.*--neurons"):
        read_recording(table)
    for options in {"neurons": "n[0-9]*"}, {"neurons": NEURONS}, {"columns": f"ignore={name}"}:
        assert_allclose(read_recording(table, **options).means, MEANS)
    assert read_recording(table, neurons="*").size == 4


@pytest.mark.parametrize("name", ["reaction_time", "wobble"])
def test_metadata_rows_of_a_transposed_table_are_not_neurons(name):
    table = WIDE.assign(**{name: NOISE}).set_index("image").T
    with pytest.raises(NeurosimError, match=rf"{name} may or may not be neurons.*--neurons 'n\*'"):
        read_recording(table)
    assert_allclose(read_recording(table, neurons="n*").means, MEANS)


def test_metadata_in_a_melted_table_is_not_a_neuron():
    with pytest.raises(NeurosimError, match="contrast is listed as a neuron"):
        read_recording(WIDE.assign(contrast=NOISE).melt("image", var_name="unit"))


@pytest.mark.parametrize("name", ["spikes/s", "Spikes per sec", "amplitude", "dF/F"])
def test_the_only_numeric_column_is_the_response(name):
    assert_array_equal(read_recording(LONG.rename(columns={"Rate (Hz)": name})).responses, RATES)


def test_units_table_identifies_neurons_with_arbitrary_names():
    table = WIDE.rename(columns={"n1": "alice", "n2": "bob", "n10": "carol"})
    with pytest.raises(NeurosimError, match=r"alice, bob, carol.*--neurons '\*'"):
        read_recording(table)
    units = pd.DataFrame({"name": ["bob", "carol", "alice"], "area": ["V4", "IT", "V1"]})
    assert read_recording(table, units=units).neurons["area"].tolist() == ["V1", "V4", "IT"]


@pytest.mark.parametrize(
    "names", [["0ms", "50ms", "100ms"], ["0-50", "50-100", "100-150"], ["t_0_50", "t_50_100", "t_100_150"]]
)
def test_columns_of_time_bins_are_averaged_in_a_window(names):
    rate = LONG["Rate (Hz)"]
    table = LONG.drop(columns="Rate (Hz)").assign(**dict(zip(names, [rate * 0 + 2, rate + 1, rate + 3], strict=True)))
    assert_allclose(read_recording(table, window_ms=(50, 150), baseline_ms=(0, 50)).responses, RATES)
    for unresolved in table, WIDE.rename(columns=dict(zip(NEURONS, names, strict=True))):
        with pytest.raises(NeurosimError, match=r"time bins.*--window-ms"):
            read_recording(unresolved)


@pytest.mark.parametrize(
    "names", [["bin1", "bin2", "bin3"], ["t1", "t2", "t3"], ["0", "50", "100"], ["0.0", "0.1", "0.2"]]
)
def test_possible_time_bins_are_not_neurons(names):
    with pytest.raises(NeurosimError, match=f"{names[0]}.*time bins"):
        read_recording(WIDE.rename(columns=dict(zip(NEURONS, names, strict=True))))


def test_rows_of_time_bins_are_averaged_in_a_window():
    table = pd.concat(
        [
            LONG.assign(time_ms=time, **{"Rate (Hz)": LONG["Rate (Hz)"] * gain})
            for time, gain in [(0, 9), (50, 0.5), (100, 1.5)]
        ]
    )
    assert_allclose(read_recording(table, window_ms=(50, 150)).responses, RATES)
    renamed = table.rename(columns={"time_ms": "time"})
    assert_allclose(read_recording(renamed, window_ms=(50, 150), columns={"time_ms": "time"}).responses, RATES)
    for unresolved, options, cause in [
        (table, {}, "--window-ms"),
        (renamed, {}, "rows for 0, 100, 50 in time"),
        (table.iloc[1:], {"window_ms": (50, 150)}, "lack a row for some bins"),
    ]:
        with pytest.raises(NeurosimError, match=cause):
            read_recording(unresolved.reset_index(drop=True), **options)


def append_invalid_trials(name, valid_value, invalid_value):
    invalid = LONG.assign(**{name: invalid_value, "Trial": LONG["Trial"] + 10, "Rate (Hz)": 500.0})
    return pd.concat([LONG.assign(**{name: valid_value}), invalid], ignore_index=True)


@pytest.mark.parametrize(
    ("name", "valid_value", "invalid_value"),
    [
        ("aborted", False, True),
        ("isValid", 1, 0),
        ("fixation_correct", "yes", "no"),
        ("fix_break", 0, 1),
        ("exclude", None, 1),
        ("outcome", "correct", "broke fixation"),
        ("xyz", "completed", "Aborted"),
    ],
)
def test_flags_with_a_certain_meaning_exclude_trials(name, valid_value, invalid_value):
    table = append_invalid_trials(name, valid_value, invalid_value)
    recordings = read_recording(table)
    assert_array_equal(recordings.responses, RATES)
    assert recordings.notes["excluded"] == f"{len(LONG)} rows by {name}"
    assert np.nanmax(read_recording(table, columns={"ignore": name}).responses) == 500


@pytest.mark.parametrize(
    ("name", "valid_value", "invalid_value"),
    [
        ("error_code", 0, 3),
        ("correct", 1, 0),
        ("contrast", 0.5, 1),
        ("attention", "in", "out"),
        ("xyz", 7, 8),
        ("start_ms", 0, 100),
        ("id", 7, 8),
    ],
)
def test_codes_and_conditions_require_where(name, valid_value, invalid_value):
    table = append_invalid_trials(name, valid_value, invalid_value)
    with pytest.raises(NeurosimError, match=f"--where {name}=VALUE"):
        read_recording(table)
    for where in f"{name}={valid_value}", f"{name}!={invalid_value}", {name: [valid_value]}:
        assert_array_equal(read_recording(table, where=where).responses, RATES)


def test_equal_ids_in_different_areas_or_sessions_are_different_neurons():
    table = LONG.assign(Neuron=LONG["Neuron"].map({"n1": 1, "n2": 1, "n10": 2})).drop(columns="Trial")
    areas = LONG["Neuron"].map({"n1": "IT", "n2": "V4", "n10": "v4"})
    for name in "area", "where recorded":
        recordings = read_recording(table.assign(**{name: areas}))
        assert recordings.neurons["id"].tolist() == ["IT/1", "V4/1", "V4/2"]
        assert recordings.neurons["area"].tolist() == ["IT", "V4", "V4"]
        assert_array_equal(recordings.responses, RATES)
    for name in "session", "probe", "hemisphere":
        scoped = table.assign(**{name: areas.str.upper().map({"IT": "a", "V4": "b"})})
        with pytest.raises(NeurosimError, match=f"--columns .*={name}"):
            read_recording(scoped)
        assert_array_equal(read_recording(scoped, columns=f"neuron={name}").responses, RATES)


def test_wide_table_with_rows_for_two_areas_has_separate_neurons():
    table = pd.concat([WIDE.assign(area="V4"), WIDE.assign(area="IT", n1=0.5)], ignore_index=True)
    recordings = read_recording(table)
    assert recordings.neurons["id"].tolist() == ["IT/n1", "IT/n2", "IT/n10", "V4/n1", "V4/n2", "V4/n10"]
    assert_allclose(recordings.means[:, 3:], MEANS)
    assert (recordings.means[:, 0] == 0.5).all()


@pytest.mark.parametrize(("name", "is_sorted"), [("spike_time", False), ("t", False), ("spikes", True)])
def test_spike_times_are_not_responses(name, is_sorted):
    rng = np.random.default_rng(3)
    trains = [(image, neuron, rng.uniform(0, 500, rng.poisson(8))) for image in NAMES for neuron in NEURONS]
    rows = [
        (image, neuron, time) for image, neuron, times in trains for time in (sorted(times) if is_sorted else times)
    ]
    with pytest.raises(NeurosimError, match=f"{name} looks like spike times"):
        read_recording(pd.DataFrame(rows, columns=["image", "unit", name]))


@pytest.mark.parametrize("marker", ["# ", "#", "% ", "// "])
@pytest.mark.parametrize("separator", [",", " "])
def test_commented_rows_are_excluded(tmp_path, marker, separator):
    lines = [separator.join(map(str, row)) for row in [["stimulus", "unit", "trial", "rate"], *LONG_ROWS]]
    lines.insert(9, marker + separator.join([NAMES[0], "n1", "9", "9999"]))
    (tmp_path / "a.csv").write_text("\n".join([f"{marker}stimulus, unit, trial and rate, of day 3", *lines]))
    recordings = read_recording(tmp_path / "a.csv")
    assert_array_equal(recordings.responses, RATES)
    assert recordings.notes["excluded"] == "1 commented rows"


def test_numpy_header_and_ids_that_start_with_a_comment_marker(tmp_path):
    np.savetxt(tmp_path / "a.txt", np.c_[PERMUTATION + 1, MEANS[PERMUTATION]], header="Day 3\nstimulus n1 n2 n10")
    assert_allclose(read_recording(tmp_path / "a.txt").means, MEANS)
    WIDE.assign(image="#" + WIDE["image"]).to_csv(tmp_path / "a.csv", index=False)
    shown = Shown("images", {"id": np.array([f"#{name}" for name in NAMES], object)})
    assert_allclose(read_recording(tmp_path / "a.csv", shown).means, MEANS)


def test_workbook_sheet_is_selected_by_name(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["notes on the day"])
    sheet = workbook.create_sheet("Day 1")
    for row in [["Monkey B"], [], LONG_HEADER, *LONG_ROWS]:
        sheet.append(row)
    workbook.save(tmp_path / "a.xlsx")
    assert_array_equal(read_recording(f"{tmp_path}/a.xlsx:Day 1").responses, RATES)
    assert_array_equal(read_recording(tmp_path / "a.xlsx", variable="day 1").responses, RATES)
    assert_array_equal(read_recording(tmp_path / "a.xlsx").responses, RATES)
    workbook.copy_worksheet(sheet).title = "Day 2"
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(NeurosimError, match="has the sheets Sheet, Day 1, Day 2"):
        read_recording(tmp_path / "a.xlsx")


@pytest.mark.parametrize("stored_value", ["", "0", "7.5"])
def test_formula_is_read_only_if_it_was_calculated(tmp_path, stored_value):
    WIDE.astype(object).assign(n2=["=15/2", *MEANS[1:, 1]]).to_excel(tmp_path / "raw.xlsx", index=False)
    with zipfile.ZipFile(tmp_path / "raw.xlsx") as source, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as target:
        for name in source.namelist():
            text = source.read(name).decode().replace("<v />", "<v></v>").replace("<v/>", "<v></v>")
            target.writestr(name, text.replace("</f><v></v>", f"</f><v>{stored_value}</v>"))
    if stored_value == "7.5":
        assert read_recording(tmp_path / "a.xlsx").means[0, 1] == 7.5
    else:
        with pytest.raises(NeurosimError, match="row 2, column n2, holds a formula without a stored value"):
            read_recording(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("encoding", "prefix"),
    [
        ("utf-8", "\N{GREEK SMALL LETTER ALPHA}"),
        ("utf-8-sig", "猫"),
        ("utf-16", "é"),
        ("cp1252", "€µ"),
        ("cp1252", "ä"),
    ],
)
def test_non_ascii_names_are_decoded_exactly(tmp_path, encoding, prefix):
    names = [f"{prefix}{number}" for number in (1, 2, 3)]
    path = write_rows(tmp_path / "a.csv", [["image", *names], *WIDE.to_numpy()], encoding=encoding)
    assert read_recording(path).neurons["id"].tolist() == names


def test_data_frames_with_any_index():
    for table in WIDE, WIDE.set_index("image"), WIDE.set_index("image").rename_axis(None).T, pd.DataFrame(MEANS):
        assert_allclose(read_recording(table).means, MEANS)
    assert_array_equal(read_recording(LONG.set_index(LONG_HEADER[:3])["Rate (Hz)"]).responses, RATES)
    assert_array_equal(read_recording(LONG.convert_dtypes().sample(frac=1, random_state=0)).responses, RATES)


def test_rows_without_ids_require_an_order_if_the_two_orders_differ():
    ids = [f"{number}.png" for number in range(1, 13)]
    shown = Shown("images", {"id": np.array(ids, object)}, is_directory_listing=True)
    with pytest.raises(NeurosimError, match=r"2.png in natural order but 10.png in alphabetical.*--order"):
        read_recording(MEANS, shown)
    assert_allclose(read_recording(MEANS, shown, order="natural").means, MEANS)
    assert_allclose(read_recording(MEANS[np.argsort(ids)], shown, order="alphabetical").means, MEANS)
    positions = WIDE.assign(image=range(12))
    with pytest.raises(NeurosimError, match=r"matches 0\..*--order"):
        read_recording(positions, shown)
    assert_allclose(read_recording(positions, shown, order="natural").means, MEANS)


def test_neurons_may_have_seen_different_stimuli():
    rows = [row for row in LONG_ROWS if (row[1] == "n1") == (row[0] < "img05") and row[0] != NAMES[-1]]
    recordings = read_recording(pd.DataFrame(rows, columns=LONG_HEADER))
    assert np.isfinite(recordings.means).sum(0).tolist() == [4, 7, 7]
    assert recordings.notes["first_without_responses"] == IDS[-1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"axes": "stimulus,neuron"}, "--axes has no effect"),
        ({"window_ms": (0, 100)}, "--window-ms has no effect"),
        ({"order": "natural"}, "--order has no effect"),
        ({"columns": "ignore=nothing"}, "--columns ignore=nothing has no effect"),
        ({"columns": "colour=n1"}, "colour is not a role"),
        ({"where": "nothing=1"}, "--where nothing=1 has no effect"),
        ({"where": "image=cat.png"}, "does not occur"),
        ({"where": "image"}, "Write it like"),
        ({"neurons": "unit*"}, r"--neurons unit\* matches none"),
    ],
)
def test_options_without_effect_are_errors(options, cause):
    with pytest.raises(NeurosimError, match=cause):
        read_recording(WIDE, **options)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([LONG_HEADER, *LONG_ROWS, ["cat.png", "n1", 1, 2.5]], "no stimulus of images matches cat.png"),
        ([LONG_HEADER, *LONG_ROWS, LONG_ROWS[4]], "duplicates of set/img01.png for n2"),
        ([["image", "n1"], *([name, 1.5] for name in [*NAMES, NAMES[3]])], "duplicates of set/img04.png"),
        ([["image", "n1", "n1"], *([name, 1, 2] for name in NAMES)], "several columns named n1"),
        ([["image", "n1", "n2"], *([n, 1.5, "-" if n > "img04" else 2.5] for n in NAMES)], "column n2, holds '-'"),
        ([["image", "n1", "n2"], *([name, 1.5, "lost"] for name in NAMES)], "column n2, holds 'lost'"),
        ([LONG_HEADER, *LONG_ROWS, [NAMES[0], "n1", 9, "lost"]], r"row 137, column Rate \(Hz\), holds 'lost'"),
        ([LONG_HEADER, *LONG_ROWS, [NAMES[0], "n1", 9, "1,234.5"]], "no thousands separators"),
        ([LONG_HEADER, *LONG_ROWS, ["", "n1", 9, 1.5]], "row 137, column Stimulus, is empty"),
        ([[*LONG_HEADER[:3], "early", "late"], *([*row, 1] for row in LONG_ROWS)], "any of early, late .* --variable"),
        ([NEURONS, *MEANS[:11]], "has 11 stimuli and no ids, but images has 12"),
        (np.eye(12)[::-1], "more than one axis could be the stimuli"),
        ([LONG_HEADER, *LONG_ROWS, [NAMES[0], "N1", 9, 1.5]], "has the neurons N1 and n1"),
        ([[name, unit, rate] for name, rate in zip(NAMES, NOISE, strict=True) for unit in (3, 4)], "3, 4 in column 2"),
        ([[*LONG_HEADER[:3], "mean", "count"], *([*row, 4] for row in LONG_ROWS)], "any of mean, count"),
        ([["which", *NEURONS], *([s + 1, *MEANS[s]] for s in PERMUTATION)], "--columns stimulus=which"),
        ([["pic", *NEURONS], *([f"other{s}", *MEANS[s]] for s in range(12))], "--columns stimulus=pic"),
        ([[s + 1, *MEANS[s]] for s in PERMUTATION], "--columns stimulus=1"),
        ([["image", "rate", "gain"], *([name, 1.5, 80] for name in NAMES)], "rate may be the only response"),
        ([["first", "second", "n1"], *([a, b, 1.5] for a in NAMES for b in NAMES[:3])], "any of first, second"),
        ([["stim_id", "image_id", "n1"], *([s + 1, 12 - s, 1.5] for s in range(12))], "stim_id, image_id number"),
        ([LONG_HEADER], "header and no rows"),
        ([], "is empty"),
    ],
)
def test_invalid_tables_raise_errors_that_name_the_cause(tmp_path, rows, cause):
    with pytest.raises(NeurosimError, match=f"a.csv: .*{cause}"):
        read_recording(write_rows(tmp_path / "a.csv", rows))


def append_invalid_rows(name, valid, invalid):
    """Return the long table with one more trial of each stimulus, which the column `name` marks."""
    invalid_rows = LONG[LONG["Trial"] == 1].assign(Trial=5, **{"Rate (Hz)": 500.0, name: invalid})
    return pd.concat([LONG.assign(**{name: valid}), invalid_rows], ignore_index=True)


@pytest.mark.parametrize("name", ["fixation_lost", "lost_fix", "fixation_breaks", "fix_violation", "fixation_failure"])
def test_failure_word_sets_the_polarity_of_a_fixation_flag(name):
    assert_allclose(read_recording(append_invalid_rows(name, False, True)).means, MEANS)


@pytest.mark.parametrize(
    ("name", "valid", "invalid"),
    [("artifact_free", 1, 0), ("noise_level", 0, 0.5), ("presentation_time", 200, 17), ("block", "control", "opto")],
)
def test_condition_with_a_misleading_name_needs_a_filter(name, valid, invalid):
    table = append_invalid_rows(name, valid, invalid)
    with pytest.raises(NeurosimError, match=f"--where {name}=VALUE"):
        read_recording(table)
    assert_allclose(read_recording(table, where={name: valid}).means, MEANS)


def test_behavioural_response_is_not_preferred_to_a_spike_count():
    table = LONG.rename(columns={"Rate (Hz)": "n_spikes"}).assign(response=LONG["Trial"] % 2)
    with pytest.raises(NeurosimError, match="any of response, n_spikes could be the response"):
        read_recording(table)
    assert_allclose(read_recording(table, variable="n_spikes").means, MEANS)


@pytest.mark.parametrize(("where", "cause"), [("Trial>=2", "Write it like"), ({"Trial": []}, "empty list")])
def test_filter_is_a_list_of_values(where, cause):
    with pytest.raises(NeurosimError, match=cause):
        read_recording(LONG, where=where)
