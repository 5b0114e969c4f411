"""One small recording with known values, and functions that save it as labs do."""

import csv
import datetime
import warnings

import h5py
import numpy as np
import scipy.io

from neurosim.api.reader_options import parse_reader_options
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.responses import read_responses
from neurosim.model.recordings import Shown

IDS = [f"set/img{number:02}.png" for number in range(1, 13)]
NAMES = [stimulus_id[4:] for stimulus_id in IDS]
SHOWN = Shown("images", {"id": np.array(IDS, object)}, is_directory_listing=True)
NEURONS = ["n1", "n2", "n10"]
RATES = np.random.default_rng(0).gamma(4, 5, (12, 4, 3)).round(2)  # (stimulus, repeat, neuron)
RATES[2, 3] = RATES[5, 2:] = np.nan
MEANS = np.nanmean(RATES, 1)
LONG_HEADER = ["Stimulus", "Neuron", "Trial", "Rate (Hz)"]
LONG_ROWS = [
    [NAMES[stimulus], NEURONS[neuron], repeat + 1, RATES[stimulus, repeat, neuron].item()]
    for stimulus, repeat, neuron in np.argwhere(np.isfinite(RATES)).tolist()
]
PERMUTATION = np.random.default_rng(1).permutation(12)


def make_context(shown=SHOWN, **options):
    defaults = dict.fromkeys(["variable", "window_ms", "baseline_ms", "columns", "where", "order"])
    return ReadContext(shown, parse_reader_options(**defaults | {"axes": (), "neurons": ()} | options))


def read_recording(source, shown=SHOWN, units=None, **options):
    context = make_context(shown, **options)
    recordings = read_responses(source, context, units)
    context.log.validate_options_used(context.options, recordings.origin)
    return recordings


def write_rows(path, rows, separator=",", decimal_comma=False, encoding="utf-8"):
    def format_value(value):
        return str(value).replace(".", ",") if decimal_comma and isinstance(value, float) else value

    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=separator).writerows(map(format_value, row) for row in rows)
    return path


def write_npz(path, contents):
    np.savez(path, **{name: np.array(np.asarray(values).tolist()) for name, values in contents.items()})


def write_matlab_73(path, contents):
    with warnings.catch_warnings(action="ignore"):
        import hdf5storage

        hdf5storage.savemat(str(path), contents, format="7.3", store_python_metadata=False)


def write_hdf5(path, contents):
    with h5py.File(path, "w") as file:
        for name, values in contents.items():
            file[f"day/{name}"] = values


ARRAY_WRITERS = [
    ("a.npz", write_npz),
    ("a.mat", scipy.io.savemat),
    ("struct.mat", lambda path, contents: scipy.io.savemat(path, {"data": contents})),
    ("v73.mat", write_matlab_73),
    ("a.h5", write_hdf5),
]


def create_nwb():
    import pynwb

    return pynwb.NWBFile("test", "test", datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC))


def add_intervals(nwb, name, start_s, duration_s=0.5, **columns):
    import pynwb

    table = pynwb.epoch.TimeIntervals(name=name, description=name)
    for column in columns:
        table.add_column(column, column)
    for row, start in enumerate(start_s):
        values = {column: np.asarray(vector).tolist()[row] for column, vector in columns.items()}
        table.add_row(start_time=float(start), stop_time=float(start + duration_s), **values)
    if name == "trials":
        nwb.trials = table
    else:
        nwb.add_time_intervals(table)


def write_nwb(nwb, path):
    import pynwb

    with pynwb.NWBHDF5IO(path, "w") as writer:
        writer.write(nwb)
    return path
