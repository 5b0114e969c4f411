"""Features of a collection's pictures. They lie on disk, and those of a network are kept for later runs."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from neurosim.experiments.recognition.collection import Collection
from neurosim.experiments.recognition.dictionaries import part_of
from neurosim.experiments.subject import Subject
from neurosim.io import cache
from neurosim.io.models import provenance
from neurosim.jobs.work import HERE, Work
from neurosim.model.arrays import FloatArray, IntArray
from neurosim.model.layers import Pooling
from neurosim.model.responder import Chunk, Progress, counted
from neurosim.model.stimuli import Stimuli
from neurosim.model.weights import Model

Grid = int | str


@dataclass(frozen=True)
class Features:
    """Each of `layers` has a row for each of `pictures`, which are in order."""

    pictures: IntArray
    layers: Mapping[str, FloatArray]

    @property
    def size(self) -> int:
        return sum(matrix.shape[1] for matrix in self.layers.values())

    def of(self, layers: Sequence[str]) -> Features:
        return Features(self.pictures, {name: self.layers[name] for name in layers}) if layers else self

    def __call__(self, pictures: IntArray) -> FloatArray:
        rows = np.searchsorted(self.pictures, pictures)
        return np.hstack([np.asarray(matrix)[rows] for matrix in self.layers.values()])


def plain_features(kind: str, collection: Collection) -> Features:
    """The controls, which need no model."""
    matrix = collection.thumbnails
    if kind == "luminance":
        matrix = matrix.mean(1, keepdims=True)
    elif kind == "size":
        sides = np.log([item.shape for item in collection.pictures.items])
        matrix = np.column_stack([sides, np.diff(sides)])
    return Features(np.arange(len(matrix)), {kind: matrix})


def respond(
    subject: Subject,
    stimuli: Stimuli,
    layers: Sequence[str],
    grid: Grid,
    jobs: int | None,
    work: Work = HERE,
    key: object = None,
) -> tuple[dict[str, int], Iterator[Chunk]]:
    """The size of each layer, and its responses. The grid "max" pools each feature over all positions and bands."""
    names = {name: name for name in layers}
    if grid == "max" and (model := subject.model):
        names |= {
            name: f"_{name}" for name in layers if not model.network.is_global(name)
        }  # no user's layer is named so
        pools = {
            pool: Pooling(area=model.network.layers[name].area, operation="max", source=(name,), window="global")
            for name, pool in names.items()
            if pool != name
        }
        network = model.network.model_copy(update={"layers": model.network.layers | pools})
        subject = replace(subject, model=Model(network, model.weights, model.origin))
    responder = subject.on_grid(stimuli.shapes[0], 1 if isinstance(grid, str) else grid, jobs)
    chunks = work.features(key, responder, stimuli, names.values())
    sizes = {name: responder.units[own].size for name, own in names.items()}
    return sizes, ({name: chunk[own] for name, own in names.items()} for chunk in chunks)


@dataclass
class Store:
    """`digest` stands for the pixels of `stimuli`. A function's features go to `scratch`."""

    stimuli: Stimuli
    digest: str
    scratch: Path
    computed: list[bool] = field(default_factory=list)  # for each layer that was asked for

    def features(
        self, subject: Subject, layers: Sequence[str], grid: Grid, pictures: IntArray, turned_deg: int,
        jobs: int | None, progress: Progress, work: Work,
    ) -> Features:  # fmt: skip
        stimuli, model = _turned(self.stimuli.take(pictures), turned_deg // 90), subject.model
        seen = self.digest, hashlib.sha256(pictures.astype(np.int64).tobytes()).hexdigest(), turned_deg, grid
        paths = {}
        for name in layers:
            made_by = provenance(part_of(model, [name])) | {"model": ""} if model else ""
            paths[name] = cache.feature_path(cache.cache_folder() if model else self.scratch, made_by, seen, name)

        def compute(missing: list[str]) -> cache.Computed:
            sizes, chunks = respond(subject, stimuli, missing, grid, jobs, work, [paths[name].name for name in missing])
            task = f"Computing {', '.join(missing)}" + f", turned by {turned_deg}°" * bool(turned_deg)
            return sizes, counted(chunks, len(stimuli), task, progress)

        found, missing = cache.stored_features(paths, len(stimuli), compute)
        self.computed += [name in missing for name in layers]
        return Features(pictures, {name: cache.mapped(dataset) for name, dataset in found.items()})


def _turned(stimuli: Stimuli, quarters: int) -> Stimuli:
    shapes = [shape[::-1] for shape in stimuli.shapes] if quarters % 2 else stimuli.shapes
    return replace(stimuli, frames=lambda index: np.rot90(stimuli.frames(index), quarters, (2, 3)), shapes=shapes)  # type: ignore[type-var]
