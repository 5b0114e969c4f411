"""Labelling new pictures with a read-out that was kept."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import xarray as xr

from neurosim.analysis.readouts import Readout
from neurosim.errors import NeurosimError
from neurosim.experiments.outcome import Outcome, Responses
from neurosim.experiments.recognition.features import respond
from neurosim.experiments.subject import Subject
from neurosim.io.pictures import Pictures
from neurosim.model.arrays import FloatArray, Scalar, Table
from neurosim.model.responder import Progress, collect, counted
from neurosim.model.result import Classifier, Findings

_CHUNKS_AT_ONCE = 64


def label_pictures(
    classifier: Classifier, subject: Subject, pictures: Pictures, jobs: int | None, progress: Progress
) -> Outcome:
    stimuli, layers = subject.stimuli(pictures), subject.select(classifier.layers)
    sizes, chunks = respond(subject, stimuli, layers, classifier.grid, jobs)
    if sum(sizes.values()) != len(classifier.arrays["mean"]):
        raise NeurosimError(f"{subject.origin}: has other units than the read-out was trained on. Give that model.")
    readout = Readout(classifier.readout, classifier.arrays)  # type: ignore[arg-type]
    waiting = (chunk for _, chunk in counted(chunks, len(stimuli), "Labelling", progress))

    def blocks() -> Iterator[FloatArray]:
        while some := list(islice(waiting, _CHUNKS_AT_ONCE)):
            rates = collect(some)
            yield readout.scores(np.hstack([rates[name] for name in classifier.layers])).astype(np.float32)

    scores, classes = np.concatenate(list(blocks())), np.array(classifier.classes, object)
    best, second = np.argsort(-scores, axis=1, kind="stable")[:, :2].T
    rows = np.arange(len(scores))
    table: Table = {"id": stimuli.table["id"], "label": classes[best], "runner_up": classes[second]}
    table["margin"] = scores[rows, best] - scores[rows, second]
    summary: dict[str, Scalar] = {"classes": len(classes), "classes_chosen": len(set(best)), **pictures.summary}
    array = xr.DataArray(scores, {"stimulus": table["id"], "class": classes}, ["stimulus", "class"])
    return Outcome(subject.attributes, Findings(summary, {"scores": array}), Responses(table))
