"""Arbitrary metadata beside a clean recording gives the clean result, or an error that names the metadata."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from recording_helpers import (
    ARRAY_WRITERS,
    NAMES,
    NEURONS,
    RATES,
    add_intervals,
    create_nwb,
    read_recording,
    write_nwb,
)

from neurosim import NeurosimError

EXPECTED = np.ceil(np.nan_to_num(RATES[:, :3], nan=5))
IMAGES = np.tile(np.array(NAMES, object), 3)
TRIAL_RATES = EXPECTED.swapaxes(0, 1).reshape(36, 3)
COMMON_NAMES = [
    "Unnamed: 0", "index", "rt", "ReactionTime", "contrast", "error_code", "correct", "pupil", "eye_x", "reward",
    "time", "timestamp", "bin", "depth", "status", "luminance", "block", "condition", "category", "notes", "target1",
    "x", "t0", "lfp", "gain", "quality", "frame", "speed_2", "position", "window", "file_name",
]  # fmt: skip
FLAGS = {"aborted": False, "is_valid": True, "fixation_ok": True, "excluded": False, "error": 0, "xyz": "done"}

metadata_names = st.sampled_from(COMMON_NAMES) | st.from_regex(r"[q-z][aeiou][a-z_]{3,6}[0-9]?", fullmatch=True)
metadata_kinds = st.sampled_from(["float", "integer", "code", "boolean", "word", "counter", "constant", "sparse"])
metadata_columns = st.dictionaries(metadata_names, metadata_kinds, min_size=1, max_size=3)


def generate_column(kind, length, rng):
    return {
        "float": rng.random(length) * 400,
        "integer": rng.integers(1000, size=length),
        "code": rng.integers(4, size=length),
        "boolean": rng.random(length) < 0.5,
        "word": rng.choice(np.array(["left", "right", "up"], object), length),
        "counter": np.arange(length),
        "constant": np.full(length, 3.5),
        "sparse": np.where(rng.random(length) < 0.7, np.nan, 1.25),
    }[kind]


def build_trials(columns, flag, seed):
    """Return the image and rates of each trial, and the metadata. A flag adds 12 invalid trials with wrong rates."""
    rng = np.random.default_rng(seed)
    images = np.r_[IMAGES, IMAGES[:12]] if flag else IMAGES
    rates = np.r_[TRIAL_RATES, np.full((12, 3), 99.0)] if flag else TRIAL_RATES
    metadata = {name: generate_column(kind, len(images), rng) for name, kind in columns.items()}
    if flag:
        invalid_value = {False: True, True: False, "done": "lost"}[FLAGS[flag]]
        metadata[flag] = np.array([FLAGS[flag]] * 36 + [invalid_value] * 12, object if flag == "xyz" else None)
    return images, rates, metadata


def check_clean_or_named(source, metadata, **options):
    """An error must name metadata, and ignoring that metadata must then give the clean result."""
    ignored = []
    while True:
        try:
            recordings = read_recording(source, columns={"ignore": ignored}, **options)
            break
        except NeurosimError as error:
            named = [name for name in metadata if name in str(error).partition(": ")[2] and name not in ignored]
            assert named and "--" in str(error), error
            if set(named) & set(FLAGS):
                return
            ignored += named
    assert_allclose(np.sort(recordings.responses, axis=1), np.sort(EXPECTED, axis=1))


@given(metadata_columns, st.none() | st.sampled_from(list(FLAGS)), st.booleans(), st.booleans(), st.integers(0, 999))
def test_tables(tmp_path, columns, flag, is_long, has_trial_column, seed):
    images, rates, metadata = build_trials(columns, flag, seed)
    trials = {"stimulus": images} | ({"trial": np.arange(len(images))} if has_trial_column else {}) | metadata
    table = pd.DataFrame(trials | dict(zip(NEURONS, rates.T, strict=True)))
    table = table.melt(list(trials), var_name="unit", value_name="rate") if is_long else table
    table.to_csv(tmp_path / "a.csv", index=False)
    check_clean_or_named(tmp_path / "a.csv", metadata)


@given(
    metadata_columns,
    st.dictionaries(metadata_names, st.lists(st.sampled_from([2, 3, 7, 12, 36]), max_size=2), max_size=2),
    st.none() | st.sampled_from(list(FLAGS)),
    st.sampled_from(ARRAY_WRITERS),
    st.integers(0, 999),
)
def test_array_files(tmp_path, columns, other_shapes, flag, writer, seed):
    images, rates, metadata = build_trials(columns, flag, seed)
    others = {name: np.random.default_rng(seed).random(shape) for name, shape in other_shapes.items()}
    metadata = {name.replace(": ", "_"): values for name, values in (others | metadata).items()}
    path = tmp_path / writer[0]
    path.unlink(missing_ok=True)
    writer[1](path, {"responses": rates, "stimulus": images} | metadata)
    check_clean_or_named(path, metadata)


@pytest.mark.filterwarnings("ignore::UserWarning:hdmf")
@settings(max_examples=25)
@given(metadata_columns, st.none() | st.sampled_from(list(FLAGS)), st.integers(0, 999))
def test_nwb_files(tmp_path, columns, flag, seed):
    images, rates, metadata = build_trials(columns, flag, seed)
    metadata = {name.replace(": ", "_"): values for name, values in metadata.items()}
    nwb = create_nwb()
    start_s = 2.0 * np.arange(len(images))
    add_intervals(nwb, "trials", start_s, 1.0, stimulus=images, **metadata)
    for counts in rates.T.astype(int):
        times = [start + np.linspace(0.1, 0.9, count) for start, count in zip(start_s, counts, strict=True)]
        nwb.add_unit(spike_times=np.concatenate(times))
    check_clean_or_named(write_nwb(nwb, tmp_path / "a.nwb"), metadata)
