"""What an experiment leaves to be written."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from neurosim.io.results import ResultWriter
from neurosim.model.arrays import FloatArray, IntArray, Scalar, Table
from neurosim.model.recordings import CELLS, Recordings
from neurosim.model.responder import Chunk, Population, Selection
from neurosim.model.result import Classifier, Findings

OWN_MODEL = {"model": "of the protocol", "network": "", "weights_hash": ""}  # in place of the subject's attributes
_AXIS_NAMES = ("stimulus", "trials", "time_ms")


@dataclass(frozen=True)
class Responses:
    """`rates` are (stimulus, trial, unit[, time]). The other fields are those of `ResultWriter`."""

    stimuli: Table
    populations: Mapping[str, Population] = field(default_factory=dict)
    units: Selection = field(default_factory=dict)
    rates: Chunk = field(default_factory=dict)
    times: FloatArray | None = None
    order: IntArray | None = None
    notes: Mapping[str, Table] | None = None
    spikes: Mapping[str, IntArray] = field(default_factory=dict)
    rasters: Mapping[str, Table] = field(default_factory=dict)

    @staticmethod
    def of_cells(recordings: Recordings) -> Responses:
        stimuli = {key: column for key, column in recordings.stimuli.items() if key and "/" not in key}
        return Responses(
            stimuli, {CELLS: recordings}, {CELLS: np.arange(recordings.size)}, {CELLS: recordings.responses}
        )

    def write(self, writer: ResultWriter) -> None:
        trials = next((rates.shape[1] for rates in self.rates.values()), None)
        chunks = [self.rates] if self.rates else []
        # xarray would take a column with the name of an axis for that axis.
        stimuli = {f"stimulus_{key}" if key in _AXIS_NAMES else key: column for key, column in self.stimuli.items()}
        writer.record(stimuli, self.populations, self.units, chunks, self.times, trials=trials, notes=self.notes)
        if self.order is not None:
            writer.add_order(self.order)
        spikes = writer.spikes(self.times if self.rasters else None)
        for name, counts in self.spikes.items():
            spikes.add(name, 0, 0, counts, self.rasters.get(name))


@dataclass(frozen=True)
class Outcome:
    attributes: Mapping[str, Scalar]
    findings: Findings
    responses: Responses | None = None
    parts: Mapping[str, Outcome] = field(default_factory=dict)
    classifier: Classifier | None = None

    def write(self, writer: ResultWriter) -> None:
        if self.classifier:
            writer.add_classifier(self.classifier)
        if self.responses:
            self.responses.write(writer)
        writer.add_findings(self.findings)
        for name, outcome in self.parts.items():
            with writer.part(name, outcome.attributes) as part:
                outcome.write(part)
