"""One read-out, trained and tested on one split."""

from dataclasses import dataclass, field

import numpy as np

from neurosim.analysis import detection, redundancy
from neurosim.analysis.readouts import Readout, fit_readout
from neurosim.experiments.recognition.features import Features
from neurosim.experiments.recognition.protocol import Decoder, DecodingProtocol
from neurosim.experiments.recognition.splits import Split
from neurosim.model.arrays import BoolArray, FloatArray, IntArray
from neurosim.model.seeds import named_rng

ALARMS = np.linspace(0, 1, 101)  # where ROC curves are sampled
MAX_COMPARED = 2000  # test pictures on which a dictionary's redundancy is measured
_VALUES_AT_ONCE = 2**23


@dataclass
class Trial:
    """`values` are by measure, or by measure and subset. `chosen` is the label given to each test picture."""

    values: dict[str, float]
    chosen: IntArray
    curves: dict[str, FloatArray] = field(default_factory=dict)


@dataclass(frozen=True)
class Tester:
    """`tested` are the features of the pictures as they are tested, and `reference` those of the first condition."""

    protocol: DecodingProtocol
    decoder: Decoder
    subsets: dict[str, BoolArray]
    trained: Features
    tested: Features
    reference: Features | None = None

    def run(self, split: Split, seed: int, name: str, in_full: bool) -> Trial:
        """`name` is the split's. Only the largest training set is measured `in_full`."""
        decoder, protocol, rng = self.decoder, self.protocol, named_rng(seed, f"read-out {name}")
        labels = rng.permutation(split.train_labels) if decoder.shuffled else split.train_labels
        readout = fit_readout(decoder.readout, seen := self.trained(split.train), labels, rng)
        scores = self._scores(readout, split)
        trial = Trial(measures(scores, split.test_labels), scores.argmax(1))
        if not in_full:
            return trial
        for subset, inside in self.subsets.items():
            if len(np.unique(split.test_labels[some := inside[split.test]])) == scores.shape[1]:
                found = measures(scores[some], split.test_labels[some])
                trial.values |= {f"{key}_{subset}": found[key] for key in ("accuracy", "d_prime") if key in found}
        if scores.shape[1] == 2:
            trial.curves["roc"] = np.interp(ALARMS, *detection.roc(split.test_labels == 0, -np.diff(scores)[:, 0]))
        if decoder.curves and decoder.features == "model":
            units, whole = rng.permutation(seen.shape[1]), trial.values[protocol.measure]
            fewer = [np.sort(units[:size]) for size in protocol.dictionary_sizes if size < len(units)]
            retrained = [
                self._scores(fit_readout(decoder.readout, seen[:, some], labels, rng), split, some) for some in fewer
            ]
            damaged = [self._scores(readout, split, lost=units[: round(one * len(units))]) for one in protocol.deleted]
            for key, each in ("dictionary_size", retrained), ("deleted", damaged):
                values = [measures(one, split.test_labels)[protocol.measure] for one in each]
                trial.curves[key] = np.array([whole, *values] if key == "deleted" else [*values, whole])
        if protocol.redundancy and decoder.features == "model":
            own = self.tested(pictures := split.test[:: -(-len(split.test) // MAX_COMPARED)])
            trial.values |= redundancy.dimensions(own)
            trial.values |= redundancy.likeness(own, self.reference(pictures)) if self.reference else {}
        return trial

    def _scores(
        self, readout: Readout, split: Split, kept: IntArray | slice = slice(None), lost: IntArray | None = None
    ) -> FloatArray:
        width = max(self.tested.size, len(split.train))
        blocks = np.array_split(split.test, min(len(split.test), -(-len(split.test) * width // _VALUES_AT_ONCE)))
        return np.concatenate([readout.scores(self.tested(some)[:, kept], lost) for some in blocks])


def measures(scores: FloatArray, labels: IntArray) -> dict[str, float]:
    counts = detection.confusions(labels, scores.argmax(1), scores.shape[1])
    found = {"accuracy": detection.class_accuracy(counts)}
    if len(counts) == 2:
        curve = detection.roc(labels == 0, -np.diff(scores)[:, 0])
        found |= {"equilibrium": detection.equilibrium(*curve), "roc_area": detection.roc_area(*curve)}
        found["d_prime"] = detection.d_prime(counts)
    return found
