"""A result as CSV files."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from neurosim.errors import NeurosimError, suggest
from neurosim.io.export.flat import flatten
from neurosim.model.arrays import Table
from neurosim.model.result import Result

Sheet = tuple[Sequence[str], Iterable[Sequence[Any]]]
"""A header and rows."""


def sheets(result: Result, path: Path, layers: Sequence[str], spikes: bool, analysis: str | None) -> dict[Path, Sheet]:
    """One analysis; or else the responses, or failing those the summary, with tables of units and stimuli."""
    if analysis is not None:
        if analysis not in result.analysis:
            raise NeurosimError(f"The result has no analysis {analysis}. {suggest(analysis, result.analysis)}")
        frame = result.analysis[analysis].to_dataframe("value").reset_index()
        return {path: (list(map(str, frame.columns)), frame.itertuples(index=False))}
    found: dict[Path, Sheet] = {path: (["key", "value"], result.summary.items())}
    if layers:
        flat = flatten(result, layers, spikes)
        axes = {"stimulus": result.stimuli["id"], "trial": flat.trials, "time_ms": flat.time_ms}
        rows = (
            [
                *(labels[at] for labels, at in zip(axes.values(), place, strict=True) if labels is not None),
                *flat.values[place].tolist(),
            ]
            for place in np.ndindex(flat.values.shape[:3])
        )
        found[path] = [*(key for key, labels in axes.items() if labels is not None), *flat.units["neuron"]], rows
        found[path.with_stem(f"{path.stem}-units")] = _of_table(flat.units)
    if len(result.stimuli) > 1:
        found[path.with_stem(f"{path.stem}-stimuli")] = _of_table(result.stimuli)
    return found


def _of_table(table: Table) -> Sheet:
    return list(table), zip(*table.values(), strict=True)
