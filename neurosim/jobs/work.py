"""Where the long steps of a job are computed, and how they are kept so that it can go on after a stop."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neurosim.errors import NeurosimError, Stopped
from neurosim.io.resources import ordered_map, thread_count
from neurosim.jobs.cluster import Cluster, Preparation
from neurosim.jobs.fingerprints import PROTOCOL_DATA_SUFFIXES, compute_fingerprint
from neurosim.jobs.journal import Journal
from neurosim.model.arrays import FloatArray
from neurosim.model.responder import Chunk, Responder, Selection, collect, rows_of
from neurosim.model.stimuli import Stimuli

if TYPE_CHECKING:
    from neurosim.engines.fast.engine import FastEngine

BATCH_PIXELS, BATCH_IMAGES = 2**19, 64  # the most in one task


@dataclass(frozen=True)
class Work:
    """By default all is computed here, and nothing is kept. A step's `name` is any JSON that tells it from others."""

    journal: Journal | None = None
    cluster: Cluster | None = None
    jobs: int | None = None
    files: Sequence[str | Path] = ()  # which the steps of `each` may read

    @property
    def directory(self) -> Path | None:
        """The directory that holds the output until it is complete."""
        return self.journal.folder if self.journal else None

    def stream[T](
        self, name: object, count: int, compute: Callable[[int], Iterable[T]], size: Callable[[T], int] = lambda _: 1
    ) -> Iterator[T]:
        """`compute` yields items from a start on, until their sizes add up to `count`."""
        done = 0

        def rest() -> Iterable[T]:
            return compute(done) if done < count else ()

        for item in self.journal.kept(name, rest) if self.journal else rest():
            done += size(item)
            yield item

    def each[T, R](
        self, name: object, items: Sequence[T], here: Callable[[Sequence[T]], Iterable[R]], there: Preparation[T, R]
    ) -> Iterator[R]:
        def compute(start: int) -> Iterable[R]:
            if not self.cluster:
                return here(items[start:])
            fingerprints = {file: compute_fingerprint(file, suffixes=PROTOCOL_DATA_SUFFIXES) for file in self.files}
            return self.cluster.map(partial(_prepare_worker, fingerprints, there), items[start:])

        return self.stream(name, len(items), compute)

    def respond(
        self, responder: Responder, stimuli: Stimuli, units: Selection, times: FloatArray | None = None
    ) -> Iterator[Chunk]:
        """Workers are sent pixels, so they need none of the files."""
        chunks = responder.respond(stimuli, units, times)  # which refuses at once, and computes only when read
        if not self.cluster:
            return chunks
        from neurosim.engines.fast.engine import FastEngine

        if not isinstance(responder, FastEngine):
            return chunks
        pixels = max(rows * columns for rows, columns in stimuli.shapes)
        size = min(-(-BATCH_PIXELS // pixels), BATCH_IMAGES) if times is None else 1
        parts = (stimuli.part(start, start + size) for start in range(0, len(stimuli), size))
        drawn = ordered_map(Stimuli.drawn, parts, thread_count(self.jobs))
        return self.cluster.map(_Answering(responder), zip(drawn, itertools.repeat(units), itertools.repeat(times)))

    def features(self, name: object, responder: Responder, stimuli: Stimuli, layers: Iterable[str]) -> Iterator[Chunk]:
        """Whole layers, which are kept only until they are complete, and only if the disk has ample room."""
        units = dict.fromkeys(layers)
        size = 4 * len(stimuli) * sum(responder.units[layer].size for layer in units)
        work = self if self.journal and self.journal.has_room(3 * size) else replace(self, journal=None)
        responder.respond(stimuli, units)  # for its refusals

        def chunks() -> Iterator[Chunk]:
            yield from work.stream(
                name, len(stimuli), lambda start: self.respond(responder, stimuli.part(start), units), rows_of
            )
            if self.journal:
                self.journal.forget(name)

        return chunks()


HERE = Work()


def _prepare_worker[T, R](fingerprints: Mapping[str | Path, str], prepare: Preparation[T, R]) -> Callable[[T], R]:
    for path, expected in fingerprints.items():
        if compute_fingerprint(path, suffixes=PROTOCOL_DATA_SUFFIXES) != expected:
            raise Stopped(f"{path}: is not the same for the workers. Give its absolute path, on a shared disk.")
    return prepare()


@dataclass(frozen=True)
class _Answering:
    engine: FastEngine

    def __call__(self) -> Callable[[Any], Chunk]:
        self.engine.jobs = 1  # the worker has threads of its own
        return lambda request: collect(self.engine.respond(*request))


@contextmanager
def open_work(
    output: str | Path | None, overwrite: bool, resume: bool, scheduler: str | None = None, jobs: int | None = None
) -> Iterator[Work]:
    if resume and output is None:
        raise NeurosimError("There is no output, and so no job to resume. Name the file that the stopped one had.")
    with ExitStack() as stack:
        journal = None if output is None else stack.enter_context(Journal(output, overwrite, resume))
        yield Work(journal, stack.enter_context(Cluster(scheduler)) if scheduler else None, jobs)
