"""Spike counts from NWB files and from rasters."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_allclose
from recording_helpers import NAMES, PERMUTATION, add_intervals, create_nwb, read_recording, write_nwb

from neurosim import NeurosimError
from neurosim.datasets import published_recordings

COUNTS = np.random.default_rng(2).poisson(6, (12, 2, 3))  # (stimulus, repeat, unit)
ORDER = np.tile(PERMUTATION, 2)
TRIAL_COUNTS = COUNTS[ORDER, np.repeat([0, 1], 12)]
IMAGES = np.array(NAMES)[ORDER]
START_S = 2.0 * np.arange(1, 25)
WINDOW_MS = (50, 250)
EXPECTED = COUNTS / 0.2


def add_units(nwb, onset_s=START_S, **columns):
    """Each trial has its count of spikes in the window, and one more 400 ms after the onset."""
    for name in set(columns) - {"obs_intervals", "electrodes", "electrode_group"}:
        nwb.add_unit_column(name, name)
    for unit in range(3):
        delays = [[*np.linspace(0.06, 0.2, count), 0.4] for count in TRIAL_COUNTS[:, unit]]
        times = [onset + delay for onset, trial in zip(onset_s, delays, strict=True) for delay in trial]
        nwb.add_unit(spike_times=times, **{name: values[unit] for name, values in columns.items()})


def read_nwb(nwb, directory, **options):
    path = directory / "a.nwb"
    return read_recording(path if path.exists() else write_nwb(nwb, path), **{"window_ms": WINDOW_MS} | options)


def test_rates_in_a_window_and_outside_the_observed_intervals(tmp_path):
    nwb = create_nwb()
    add_intervals(nwb, "trials", START_S, image_name=IMAGES)
    add_units(nwb, obs_intervals=[[[0.0, 99.0]], [[0.0, 24.9]], [[0.0, 99.0]]])
    expected = EXPECTED.copy()
    expected[:, 1, 1] = np.nan
    assert_allclose(read_nwb(nwb, tmp_path).responses, expected)
    assert_allclose(read_nwb(nwb, tmp_path, window_ms=None).responses, (expected * 0.2 + 1) / 0.5)


def test_invalid_times_exclude_trials_of_all_units_or_of_one_probe(tmp_path):
    nwb = create_nwb()
    add_intervals(nwb, "trials", START_S, image_name=IMAGES)
    device = nwb.create_device("rig")
    groups = [
        nwb.create_electrode_group(name, name, area, device) for name, area in [("probeA", "V4"), ("probeB", "IT")]
    ]
    add_units(nwb, electrode_group=[groups[0], groups[0], groups[1]])
    nwb.add_invalid_time_interval(start_time=2.2, stop_time=3.0, tags=["stimulus"])
    nwb.add_invalid_time_interval(start_time=3.5, stop_time=4.1, tags=["EcephysProbe", "probeB"])
    expected = EXPECTED.copy()
    expected[ORDER[0], 0] = expected[ORDER[1], 0, 2] = np.nan
    recordings = read_nwb(nwb, tmp_path)
    assert_allclose(recordings.responses, expected)
    assert recordings.neurons["area"].tolist() == ["V4", "V4", "IT"]


@pytest.mark.parametrize(
    "columns",
    [
        {"image_name": [*IMAGES, "omitted", ""]},
        {"frame": [*(ORDER + 1.0), -1.0, np.nan]},
        {"image_name": [*IMAGES, *NAMES[:2]], "omitted": [False] * 24 + [True] * 2},
        {"image_name": [*IMAGES, *NAMES[:2]], "fixation_correct": [True] * 24 + [False] * 2},
        {"image_name": [*IMAGES, *NAMES[:2]], "outcome": ["success"] * 24 + ["aborted", "no fixation"]},
    ],
)
def test_blank_omitted_and_aborted_trials_are_excluded(tmp_path, columns):
    nwb = create_nwb()
    add_intervals(nwb, "trials", [*START_S, 60, 62], **columns)
    add_units(nwb, quality=["good", "noise", "mua"])
    assert_allclose(read_nwb(nwb, tmp_path).responses, EXPECTED[..., [0, 2]])


DELAY_S = np.random.default_rng(3).uniform(0.2, 0.8, 24)


@pytest.mark.parametrize(
    ("columns", "option"),
    [
        ({"stim_on_time": START_S + DELAY_S}, None),
        ({"stim_onset": DELAY_S}, None),
        ({"StimOnsetMs": 1000 * DELAY_S}, None),
        ({"sample_time": START_S + DELAY_S}, "onset=sample_time"),
        ({"target_on": DELAY_S}, "onset=target_on"),
        ({"stim_on": START_S + 0.1, "image_onset": START_S + DELAY_S}, "onset=image_onset"),
    ],
)
def test_window_follows_the_stimulus_onset(tmp_path, columns, option):
    nwb = create_nwb()
    add_intervals(nwb, "trials", START_S, 1.5, image_name=IMAGES, reward_time=START_S + 1.4, **columns)
    add_units(nwb, START_S + DELAY_S)
    if option:
        with pytest.raises(NeurosimError, match=f"{option[6:]}.* be the stimulus onset.*--columns onset="):
            read_nwb(nwb, tmp_path)
    assert_allclose(read_nwb(nwb, tmp_path, columns=option).responses, EXPECTED)


def test_allen_layout(tmp_path):
    nwb = create_nwb()
    constants = {"stimulus_name": ["natural_scenes"] * 24, "stimulus_index": [3.0] * 24}
    add_intervals(nwb, "natural_scenes_presentations", START_S, frame=ORDER + 1.0, **constants)
    add_intervals(nwb, "natural_movie_presentations", START_S + 100, frame=np.arange(24.0))
    add_intervals(nwb, "gabors_presentations", START_S + 200, orientation=np.arange(24.0))
    group = nwb.create_electrode_group("probeA", "probe", "see the electrodes", nwb.create_device("probe"))
    for electrode_id, area in (70, "VISp"), (71, "VISl"):
        nwb.add_electrode(id=electrode_id, group=group, location=area)
    add_units(nwb, peak_channel_id=[71, 70, 71], firing_rate=[1.5, 2.5, 3.5], cluster_id=[0, 0, 1])
    with pytest.raises(NeurosimError, match=r"natural_movie_presentations, natural_scenes_presentations .*--variable"):
        read_nwb(nwb, tmp_path)
    for variable in "natural_scenes_presentations", "natural_scenes_presentations/frame":
        recordings = read_nwb(nwb, tmp_path, variable=variable)
        assert_allclose(recordings.responses, EXPECTED)
        assert recordings.neurons["area"].tolist() == ["VISl", "VISp", "VISl"]
    selected = read_nwb(nwb, tmp_path, variable=variable, where="area=VISp")
    assert_allclose(selected.responses, EXPECTED[..., [1]])


def test_areas_come_from_the_electrodes_of_each_unit(tmp_path):
    nwb = create_nwb()
    add_intervals(nwb, "trials", START_S, image_name=IMAGES)
    group = nwb.create_electrode_group("probe", "probe", "cortex", nwb.create_device("probe"))
    for area in "V1", "V1", "IT":
        nwb.add_electrode(group=group, location=area)
    add_units(nwb, electrodes=[[2], [0, 1], [1]])
    assert read_nwb(nwb, tmp_path).neurons["area"].tolist() == ["IT", "V1", "V1"]


@pytest.mark.parametrize("suffix", ["mat", "csv"])
def test_rasters_of_the_neural_decoding_toolbox(tmp_path, suffix):
    pairs = [(name, position) for name in published_recordings.OBJECTS for position in published_recordings.POSITIONS]
    objects, positions = np.array(pairs * 2, object)[::-1].T
    labels = {"stimulus_ID": objects, "stimulus_position": positions, "combined_ID_position": objects + "_" + positions}
    rasters = np.random.default_rng(2).integers(2, size=(2, 42, 1000), dtype=np.uint8)
    for index, raster in enumerate(rasters):
        path = tmp_path / f"bp100{index}spk_01A_raster_data.{suffix}"
        if suffix == "mat":
            site = {"alignment_event_time": 501, "unit": "A"}
            scipy.io.savemat(path, {"raster_data": raster[::-1], "raster_labels": labels, "raster_site_info": site})
        else:
            bins = {f"time.{start}_{start + 1}": raster[::-1, start + 500] for start in range(-500, 500)}
            table = {"site_info.unit": "A"} | {f"labels.{name}": values for name, values in labels.items()} | bins
            pd.DataFrame(table).to_csv(path, index=False)
    files = published_recordings.find("zhang-desimone", tmp_path, True)
    recordings = published_recordings.zhang_desimone(files, (100, 500))
    assert_allclose(recordings.means.T, rasters[..., 600:].sum(2).reshape(2, 2, 21).mean(1) / 0.4)


def test_presentations_within_aborted_trials_are_excluded(tmp_path):
    nwb = create_nwb()
    add_intervals(nwb, "trials", START_S - 0.6, duration_s=1.5, aborted=np.arange(24) == 0)
    add_intervals(nwb, "presentations", START_S, image_name=IMAGES)
    add_units(nwb)
    expected = EXPECTED.astype(float)
    expected[ORDER[0], 0] = np.nan
    assert_allclose(read_nwb(nwb, tmp_path).means, np.nanmean(expected, axis=1))


def test_delay_named_after_fixation_may_be_the_onset(tmp_path):
    nwb = create_nwb()
    add_intervals(nwb, "trials", START_S - 0.6, 1.5, image_name=IMAGES, fix_to_stim_delay=np.full(24, 0.6))
    add_units(nwb)
    with pytest.raises(NeurosimError, match="--columns onset=fix_to_stim_delay"):
        read_nwb(nwb, tmp_path)
    assert_allclose(read_nwb(nwb, tmp_path, columns="onset=fix_to_stim_delay").responses, EXPECTED)


def test_onset_stored_as_a_list_of_one_time(tmp_path):
    nwb = create_nwb()
    add_intervals(nwb, "trials", START_S - 0.6, 1.5, image_name=IMAGES)
    nwb.trials.add_column("stim_on_time", "onset", data=START_S[:, None].tolist(), index=True)
    add_units(nwb)
    assert_allclose(read_nwb(nwb, tmp_path).responses, EXPECTED)
