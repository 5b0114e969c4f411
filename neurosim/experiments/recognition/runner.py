"""Runs every condition on the same splits. Conditions with one source of features share them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from neurosim.analysis.readouts import fit_readout
from neurosim.engines.function import AREAS
from neurosim.errors import NeurosimError
from neurosim.experiments.claims import validate_claim_keys
from neurosim.experiments.outcome import Outcome, Responses
from neurosim.experiments.recognition.collection import Collection, gather, matches
from neurosim.experiments.recognition.dictionaries import part_of, prepared, shared_types
from neurosim.experiments.recognition.features import Features, Store, plain_features
from neurosim.experiments.recognition.findings import Job, Ledger
from neurosim.experiments.recognition.model_identity import PROBE_KEY, measure_probe_responses
from neurosim.experiments.recognition.observers import read_observers
from neurosim.experiments.recognition.protocol import CORRELATION, Decoder, DecodingProtocol, Source
from neurosim.experiments.recognition.splits import Split, Splitter, tasks_of
from neurosim.experiments.recognition.trials import Tester, Trial
from neurosim.experiments.subject import Subject
from neurosim.io.pictures import Images
from neurosim.io.resources import ordered_map, thread_count, threads_that_fit
from neurosim.io.tables.cells import normalize_column_name
from neurosim.jobs.work import HERE, Work
from neurosim.model.arrays import IntArray, Scalar
from neurosim.model.responder import Progress, silent
from neurosim.model.result import Classifier
from neurosim.model.seeds import named_rng
from neurosim.model.summary import validate_distinct_keys

MAX_PICTURES = 30_000  # in one training set, however they are asked for
MOSTLY = 0.8  # where splits use more of the pictures, all get features, which then serve other seeds, too


def run_decoding(
    protocol: DecodingProtocol, origin: str, subject: Subject, layers: Sequence[str], data: Images | None, seed: int,
    jobs: int | None, progress: Progress, work: Work,
) -> Outcome:  # fmt: skip
    """`layers` replace those of the first condition, wherever they are read."""
    conditions = dict(_conditions(protocol, origin, subject, layers))
    left_out = [name for name in protocol.conditions if name not in conditions]
    collection = gather(protocol, origin, data, subject.sees_motion, jobs, progress)
    if not protocol.classes:
        validate_claim_keys(
            protocol.claims, protocol.list_estimate_keys(list(map(normalize_column_name, collection.classes))), origin
        )
    protocol = protocol.model_copy(update={"conditions": conditions})
    with TemporaryDirectory(prefix="neurosim-", ignore_cleanup_errors=True) as scratch:
        store = Store(subject.stimuli(collection.pictures), collection.digest, Path(scratch))
        outcome = _Session(protocol, origin, subject, collection, store, seed, jobs, progress, work).run()
    notes: dict[str, Scalar] = {"layers": ", ".join(protocol.main.layers) or "none"}
    notes |= {"layers_computed": sum(store.computed), "layers_reused": store.computed.count(False)}
    notes |= {"conditions_left_out": ", ".join(left_out)} if left_out else {}
    unmeasured = [name for name in protocol.subsets if f"accuracy_{name}" not in outcome.findings.summary]
    notes |= {"subsets_that_lack_a_class": ", ".join(unmeasured)} if unmeasured else {}
    if protocol.observers and CORRELATION not in outcome.findings.summary:
        notes["observers"] = f"{protocol.observers} is not among the pictures"
    outcome.findings.summary |= notes
    return outcome


def _conditions(
    protocol: DecodingProtocol, origin: str, subject: Subject, layers: Sequence[str]
) -> Iterator[tuple[str, Decoder]]:
    """Each with its layers spelt out. One is left out if the subject has none of them, or has no weights to change."""
    lacking = set(AREAS) - {name.lower() for name in subject.layers}
    for name, one in protocol.conditions.items():
        is_main = one.layers == protocol.main.layers
        own = subject.select([layer for layer in one.layers if layer.lower() not in lacking])
        own = (list(layers) or own or subject.tops) if is_main else own
        changes = {"layers": tuple(own), "curves": one.curves or one is protocol.main}
        if one.features != "model":
            yield name, one.model_copy(update=changes | {"layers": ()})
        elif own and (subject.model or one.dictionary == "model"):
            yield name, one.model_copy(update=changes)
        elif one is protocol.main:
            raise NeurosimError(
                f"{origin}: learns a dictionary, which {subject.origin} lacks. Add --set decoder.dictionary=model."
            )


@dataclass
class _Session:
    protocol: DecodingProtocol
    origin: str
    subject: Subject
    collection: Collection
    store: Store
    seed: int
    jobs: int | None
    progress: Progress
    work: Work
    _first: tuple[Subject, Features] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        protocol, collection = self.protocol, self.collection
        self._splitter, self._tasks = Splitter(protocol, collection, self.seed), tasks_of(protocol, collection)
        if len(self._tasks[0].classes) > 2 and (protocol.measure != "accuracy" or protocol.observers):
            raise NeurosimError(f"{self.origin}: measures the detection of one class among two. Give two classes.")
        estimate_keys = protocol.list_estimate_keys([normalize_column_name(task.name) for task in self._tasks])
        validate_distinct_keys(estimate_keys, self.origin)
        self._sizes = self._splitter.sizes(self._tasks)
        self._subsets = {name: matches(pattern, collection.ids) for name, pattern in protocol.subsets.items()}
        self._ledger = Ledger(protocol, collection, self._tasks, self._sizes, self._subsets)
        self._observers = read_observers(collection.pictures, protocol.observers) if protocol.observers else None
        used, self._most = np.full(len(collection.labels), protocol.keep_readout), 0
        for job in self._jobs(True):  # which also refuses a split that cannot be made, before the work
            split = self._split(job)
            used[split.train], used[split.test], self._most = True, True, max(self._most, len(split.train))
        if self._most > MAX_PICTURES:
            raise NeurosimError(f"{self.origin}: would train on {self._most:,} pictures. Use at most {MAX_PICTURES:,}.")
        self._used = np.flatnonzero(used | (used.mean() > MOSTLY))

    def _jobs(self, curves: bool) -> list[Job]:
        sizes = range(len(self._sizes)) if curves else [len(self._sizes) - 1]
        return list(
            itertools.starmap(Job, itertools.product(range(len(self._tasks)), range(self.protocol.splits), sizes))
        )

    def _split(self, job: Job) -> Split:
        return self._splitter.split(self._tasks[job.task], job.split, self._sizes[job.size])

    def run(self) -> Outcome:
        by_source: dict[Source, dict[str, Decoder]] = {}
        for name, one in self.protocol.conditions.items():
            by_source.setdefault(one.source, {})[name] = one
        for source, conditions in by_source.items():
            self._test(source, conditions)
        findings = self._ledger.findings(self.store.stimuli, self._observers, self.seed)
        attributes: dict[str, Scalar] = {"rows": ",".join(self.protocol.conditions)}
        classifier = self._keep() if self.protocol.keep_readout else None
        return Outcome(attributes, findings, Responses(self._ledger.pictures(self._observers)), classifier=classifier)

    def _taught(self, source: Source, layers: list[str], pictures: IntArray | None, seed: int, alone: bool) -> Subject:
        """The subject with the source's dictionary. `pictures` are those of a training set, if it learns from them."""
        if (model := self.subject.model) is None:
            return self.subject
        if source.dictionary == "common":
            pictures = self._splitter.common
        elif source.dictionary == "spare":
            groups, spare = self.collection.groups, self.collection.spare
            side = named_rng(seed, "halves").permutation(groups.max() + 1)[groups[spare]] % 2
            if not len(pictures := spare[side == source.half - 1] if source.half else spare):
                raise NeurosimError(
                    f"{self.origin}: has too few spare pictures, whose paths match {self.protocol.spare}."
                )
        shown = None if pictures is None else self.collection.take(pictures)
        jobs, progress = (self.jobs, self.progress) if alone else (1, silent)
        return replace(self.subject, model=prepared(part_of(model, layers), source, shown, seed, jobs, progress))

    def _features(
        self, subject: Subject, conditions: dict[str, Decoder], pictures: IntArray, alone: bool
    ) -> dict[int, Features]:
        """By the angle that the pictures are turned by."""
        if (first := next(iter(conditions.values()))).features != "model":
            return {0: plain_features(first.features, self.collection)}
        found: dict[int, Features] = {}
        how = (self.jobs, self.progress, self.work) if alone else (1, silent, HERE)
        for angle in sorted({0, *(one.turned_deg for one in conditions.values())}):
            layers = {name: None for one in conditions.values() if angle in (0, one.turned_deg) for name in one.layers}
            found[angle] = self.store.features(subject, list(layers), first.grid, pictures, angle, *how)
        return found

    def _from_training(self, split: Split) -> IntArray:
        """In a detection task, a dictionary comes from the targets alone."""
        return split.train[split.train_labels == 0] if self.protocol.against else split.train

    def _test(self, source: Source, conditions: dict[str, Decoder]) -> None:
        protocol, layers = self.protocol, [name for one in conditions.values() for name in one.layers]
        fixed, extra, width = None, {}, 4096
        if source.dictionary != "training":
            subject = self._taught(source, layers, None, self.seed, True) if layers else self.subject
            fixed = self._features(subject, conditions, self._used, True)
            width = fixed[0].size
            if protocol.main in conditions.values():
                self._first = subject, fixed[0].of(protocol.main.layers)
            if protocol.redundancy and layers and self._first and subject.model and self._first[0].model:
                extra["shared_types"] = shared_types(subject.model, self._first[0].model)

        def test(job: Job) -> dict[str, tuple[int, dict[str, Any]]]:
            """For each condition, the number of its features and its trial."""
            split, features, in_full, trials = self._split(job), fixed, job.size == len(self._sizes) - 1, {}
            name = f"{job.split} {self._tasks[job.task].name}"
            if features is None:
                seed = int(named_rng(self.seed, f"dictionary {name}").integers(2**31))
                taught = self._taught(source, layers, self._from_training(split), seed, False)
                features = self._features(taught, conditions, np.union1d(split.train, split.test), False)
            for key, one in conditions.items():
                if in_full or one.curves:
                    trained, tested = (features[angle].of(one.layers) for angle in (0, one.turned_deg))
                    tester = Tester(protocol, one, self._subsets, trained, tested, self._first and self._first[1])
                    trial = tester.run(split, self.seed, name, in_full)
                    trial.values |= extra
                    trials[key] = trained.size, vars(trial)
            return trials

        jobs, task = self._jobs(any(one.curves for one in conditions.values())), f"Testing {', '.join(conditions)}"
        need, what = (
            20 * self._most * (self._most + width),
            f"A read-out of {self._most:,} pictures and {width:,} units",
        )
        threads = threads_that_fit(
            self.jobs, need, what, "Train on fewer pictures, or use fewer layers or a smaller grid."
        )
        self.progress(task, 0, len(jobs))
        step = [self.origin, *conditions]
        finished = self.work.stream(step, len(jobs), lambda start: ordered_map(test, jobs[start:], threads))
        with threadpool_limits(1):
            for done, (job, trials) in enumerate(zip(jobs, finished, strict=True), 1):
                self._ledger.widths |= {key: width for key, (width, _) in trials.items()}
                self._ledger.add(job, self._split(job), {key: Trial(**one) for key, (_, one) in trials.items()})
                self.progress(task, done, len(jobs))

    def _keep(self) -> Classifier:
        """The first condition again, trained on all the pictures."""
        main, (pictures, labels) = self.protocol.main, self._splitter.everything(self._tasks[0])
        if self._first:
            subject, features = self._first
        else:
            subject = self._taught(main.source, list(main.layers), pictures, self.seed, True)
            features = self._features(subject, {"": main}, pictures, True)[0]
        with threadpool_limits(thread_count(self.jobs)):
            readout = fit_readout(main.readout, features(pictures), labels, named_rng(self.seed, "kept read-out"))
        model = subject.model and part_of(subject.model, main.layers)
        arrays = dict(readout.arrays)
        if model is None:
            arrays[PROBE_KEY] = measure_probe_responses(subject, main.layers, main.grid)
        return Classifier(self.collection.classes, main.readout, arrays, main.layers, main.grid, model)
