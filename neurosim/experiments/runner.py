"""The one runner: it hands each protocol to its kind, and judges the claims."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from neurosim.datasets import published_recordings
from neurosim.errors import NeurosimError, Stopped
from neurosim.experiments.circuits.protocol import CircuitProtocol
from neurosim.experiments.claim_keys import validate_claim_layers
from neurosim.experiments.coding.protocol import CodingProtocol
from neurosim.experiments.coding.runner import run_coding
from neurosim.experiments.comparison.options import ComparisonProtocol
from neurosim.experiments.outcome import Outcome
from neurosim.experiments.plasticity.base import Lab
from neurosim.experiments.plasticity.protocol import LearningProtocol
from neurosim.experiments.plasticity.runner import run_learning
from neurosim.experiments.protocol import AnyProtocol
from neurosim.experiments.recognition.protocol import DecodingProtocol
from neurosim.experiments.session import Session
from neurosim.experiments.subject import Subject
from neurosim.experiments.sweeping import described_as, run_sweep
from neurosim.io import bundled
from neurosim.io.pictures import as_stimuli, open_pictures
from neurosim.io.results import ResultWriter
from neurosim.model.arrays import Scalar
from neurosim.model.result import REPEATS, Findings

NOT_RUN = "not_run"


class Experimenter(Session):
    """Runs protocols on one subject."""

    def run(self, protocol: AnyProtocol, origin: str, alone: bool = True) -> Outcome:
        """Beside other protocols, `data` need not hold this one's recordings."""
        validate_claim_layers(protocol, origin, [*self.subject.layers, *self.subject.areas])
        files = published_recordings.find(protocol.recordings, self.data, alone) if protocol.recordings else []
        if isinstance(protocol, ComparisonProtocol):
            outcome = self._compare(protocol, origin, files)
        elif isinstance(protocol, LearningProtocol):
            outcome = self._learn(protocol, origin)
        elif isinstance(protocol, DecodingProtocol):
            outcome = self._decode(protocol, origin)
        elif isinstance(protocol, CodingProtocol):
            outcome = run_coding(protocol, origin, self.data, self.seed, self.jobs, self.progress, self.work)
        elif isinstance(protocol, CircuitProtocol):
            outcome = self._circuits(protocol, origin)
        else:
            outcome = run_sweep(self, protocol, origin, files)
        verdicts = outcome.findings.claims or [one.judge(outcome.findings.summary) for one in protocol.claims or ()]
        if stand_in := outcome.attributes.get("stand_in"):  # verdicts are also listed apart from their results
            verdicts = [one.model_copy(update={"claim": f"{one.claim} (on {stand_in})"}) for one in verdicts]
        outcome.findings.claims = verdicts
        network = self.subject.model.network if self.subject.model else None
        notes: dict[str, Scalar] = {"model": self.subject.origin} if getattr(protocol, "model", None) else {}
        notes |= {"silenced": ", ".join(sorted(network.silenced))} if network and network.silence else {}
        outcome.findings.summary = notes | outcome.findings.summary
        return replace(
            outcome, attributes={**self.subject.attributes, **outcome.attributes, **described_as(protocol, origin)}
        )

    def _learn(self, protocol: LearningProtocol, origin: str) -> Outcome:
        subject, pictures = self.subject, protocol.pictures if self.data is None else self.data
        layers = subject.select(self.layers, self.areas)
        engine = "brian2" if subject.attributes["engine"] == "brian2" else "numba"
        lab = Lab(origin, subject, layers, pictures, protocol.conditions, engine, self.seed, self.jobs, self.progress)
        return run_learning(protocol, lab, self.work)

    def _decode(self, protocol: DecodingProtocol, origin: str) -> Outcome:
        from neurosim.experiments.recognition.runner import run_decoding

        self._require_numba(origin)
        layers = self.subject.select(self.layers, self.areas)
        return run_decoding(
            protocol, origin, self.subject, layers, self.data, self.seed, self.jobs, self.progress, self.work
        )

    def _require_numba(self, origin: str) -> None:
        if self.subject.attributes["engine"] == "brian2":
            raise NeurosimError(f"{origin}: needs every unit of a layer, for many images. Use --engine numba.")

    def _circuits(self, protocol: CircuitProtocol, origin: str) -> Outcome:
        from neurosim.experiments.circuits.runner import run_circuits

        if (model := self.subject.model) is None:
            raise NeurosimError(f"{origin}: needs afferents, which {self.subject.origin} lacks. Use a network.")
        if self.layers or self.areas:
            raise NeurosimError(f"{origin}: tests one layer of a network. Choose it with --set layer=NAME.")
        own = bundled.PHOTOGRAPHS if protocol.pictures == "photographs" else protocol.pictures
        stimuli = as_stimuli(open_pictures(own if self.data is None else self.data).items, self.subject.retina, "fill")
        return run_circuits(protocol, origin, model, stimuli, self.seed, self.jobs, self.progress)

    def _compare(self, protocol: ComparisonProtocol, origin: str, files: list[Path]) -> Outcome:
        from neurosim.experiments.comparison.published import run_comparison
        from neurosim.experiments.comparison.runner import Comparer

        self._require_numba(origin)
        chosen = {"layers": tuple(self.layers), "areas": tuple(self.areas)} if self.layers or self.areas else {}
        comparer = Comparer(
            [self.subject], protocol.model_copy(update=chosen), self.seed, self.jobs, self.progress, self.work
        )
        return run_comparison(protocol, origin, comparer, files)

    def run_all(
        self, protocols: Mapping[str, AnyProtocol], subject_of: Callable[[AnyProtocol], Subject], writer: ResultWriter
    ) -> None:
        """Write each as a part. One that is refused does not cost the others: the summary says why it was not run.

        The summary also has every finding whose key only one part uses.
        """
        summaries, findings, refusals = [], Findings(), {}
        for name, protocol in protocols.items():
            try:
                done = replace(self, subject=subject_of(protocol)).run(protocol, name, alone=False)
            except Stopped:
                raise
            except NeurosimError as error:
                refusals[f"{name}_{NOT_RUN}"] = str(error)
                continue
            with writer.part(name, done.attributes) as part:
                done.write(part)
            summaries.append(done.findings.summary)
            findings.claims += done.findings.claims
        if not summaries:
            raise NeurosimError(next(iter(refusals.values())))
        # With one of `REPEATS` in it, the folder's summary would be read as one of conditions.
        uses = Counter(key for summary in summaries for key in summary if key not in REPEATS)
        findings.summary = {"protocols": len(summaries), **refusals}
        for summary in summaries:
            findings.summary |= {key: summary[key] for key in summary if uses[key] == 1 and not key.endswith("_units")}
        writer.add_findings(findings)
