"""Converts the keyword arguments that describe recordings to `ReaderOptions`."""

import numpy as np

from neurosim.api.arguments import Names, Pair, checked_pair, split_names
from neurosim.errors import NeurosimError
from neurosim.io.recordings.options import Assignments, ReaderOptions, Window, parse_columns, parse_order, parse_where

_MIN_WINDOW_MS = 5  # a window that ends earlier was given in seconds


def parse_reader_options(
    *,
    variable: str | None,
    axes: Names,
    window_ms: Pair | None,
    baseline_ms: Pair | None,
    columns: Assignments | None,
    neurons: Names,
    where: Assignments | None,
    order: str | None,
    groups: object = None,
) -> ReaderOptions:
    return ReaderOptions(
        variable=variable,
        axes=tuple(split_names(axes or ())),
        window_ms=_parse_window(window_ms, "--window-ms"),
        baseline_ms=_parse_window(baseline_ms, "--baseline-ms"),
        columns=parse_columns(columns),
        neurons=tuple(split_names([] if neurons is None else np.atleast_1d(neurons).astype(str).tolist())),
        where=parse_where(where),
        order=parse_order(order),
        group_column=groups if isinstance(groups, str) else None,
    )


def _parse_window(pair: Pair | None, option: str) -> Window | None:
    window = checked_pair(pair, option, "70,170")
    if window and (window[0] >= window[1] or max(map(abs, window)) < _MIN_WINDOW_MS):
        raise NeurosimError(f"{option} is {window[0]:g},{window[1]:g}. Give its start and its end, in ms.")
    return window
