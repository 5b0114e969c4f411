"""What is compared: the features of a model's layers, of a user's file, or of bare pixels."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from neurosim.analysis.regression import Matrix
from neurosim.errors import NeurosimError
from neurosim.experiments.comparison.options import Options
from neurosim.experiments.comparison.scenes import Field, Scenes
from neurosim.experiments.subject import Subject
from neurosim.io import cache
from neurosim.io.resources import ordered_map, thread_count
from neurosim.io.tables.cells import normalize_column_name
from neurosim.jobs.work import Work
from neurosim.model.arrays import FloatArray, Scalar
from neurosim.model.responder import Progress, counted
from neurosim.model.stimuli import Stimuli

PIXELS, BEST, HIGHEST, SHUFFLED = "pixels", "best", "highest", "shuffled"
RECORDED = "recorded"
FITTED_ROWS = ("cadieu", "apc2", "apc4")
PIXELS_A_SIDE = 32

Features = dict[str, Matrix]
"""By the name of a row that is one layer."""


@dataclass(frozen=True)
class Row:
    """One line of the result: a layer, or several together."""

    name: str
    area: str
    layers: tuple[str, ...]
    model: str = ""


@dataclass(frozen=True)
class FeatureFile:
    origin: str
    layers: Mapping[str, FloatArray]  # (stimulus, feature), of all the stimuli
    matched: str

    @property
    def areas(self) -> Mapping[str, Sequence[str]]:
        return {}


@dataclass
class Candidates:
    """With several models, each row's name starts with its model's."""

    sources: Sequence[Subject | FeatureFile]
    scenes: Scenes
    options: Options
    jobs: int | None
    progress: Progress
    work: Work
    rows: list[Row] = field(default_factory=list, init=False)
    summary: dict[str, Scalar] = field(default_factory=dict, init=False)
    _layers: list[dict[str, str]] = field(default_factory=list, init=False)  # of each source, by row

    def __post_init__(self) -> None:
        self._validate_selection()
        taken = {PIXELS, BEST, HIGHEST, SHUFFLED, RECORDED, *FITTED_ROWS}
        for source in self.sources:
            model = _unused(Path(source.origin).stem, taken) if len(self.sources) > 1 else ""
            taken |= {f"{model}_{BEST}", f"{model}_{HIGHEST}"}
            areas = self._areas(source)
            names = {layer: _unused(f"{model} {layer}", taken) for layer in areas}
            self._layers.append({name: layer for layer, name in names.items()})
            self.rows += [Row(names[layer], area, (names[layer],), model) for layer, area in areas.items()]
            for area in dict.fromkeys(area for layer, area in areas.items() if area not in ("", layer)):
                layers = tuple(names[layer] for layer in areas if areas[layer] == area)
                self.rows.append(Row(_unused(f"{model} {area}", taken), area, layers, model))
            if len(areas) > 1:
                self.rows.append(Row(_unused(f"{model} all", taken), "", tuple(names.values()), model))
            if isinstance(source, FeatureFile):
                self.summary[f"{model or 'features'}_file_matched"] = source.matched
        self.rows += [Row(PIXELS, "", (PIXELS,))] * bool(self.sources)

    def _validate_selection(self) -> None:
        """Raise an error for a requested layer or area that no source has."""
        for kind, requested in ("layer", self.options.layers), ("area", self.options.areas):
            available = [
                name for source in self.sources for name in (source.layers if kind == "layer" else source.areas)
            ]
            unknown = [name for name in requested if not _select_names([name], available)]
            if unknown and self.sources:
                source_names = ", ".join(source.origin for source in self.sources)
                remedy = f"Choose from {', '.join(dict.fromkeys(available))}" if available else f"Remove --{kind}s"
                raise NeurosimError(f"{source_names}: there is no {kind} {unknown[0]!r}. {remedy}.")

    def _areas(self, source: Subject | FeatureFile) -> dict[str, str]:
        """Return the area of each compared layer. A source without any requested layer or area is compared whole."""
        requested_layers = _select_names(source.layers, self.options.layers)
        if isinstance(source, FeatureFile):
            return dict.fromkeys(requested_layers or source.layers, "")
        source.require_stills()
        requested_areas = _select_names(source.areas, self.options.areas)
        layers = source.select(requested_layers, requested_areas) or source.select((), list(source.areas))
        units = source.responder(source.retina.shape).units
        return {layer: units[layer].area for layer in layers}

    @cached_property
    def computed_as(self) -> dict[str, str]:
        """For each row, the first that has the same layers: an area that is one layer is that layer."""
        first = {row.layers: row.name for row in reversed(self.rows)}
        return {row.name: first[row.layers] for row in self.rows}

    @property
    def distinct(self) -> list[Row]:
        return [row for row in self.rows if self.computed_as[row.name] == row.name]

    def contests(self, winner: str) -> dict[str, list[Row]]:
        """The layers that each model's `winner` is chosen from, and last all of them."""
        layers = [row for row in self.distinct if len(row.layers) == 1 and row.name != PIXELS]
        models = {f"{row.model}_{winner}": [one for one in layers if one.model == row.model] for row in layers}
        return (models if len(models) > 1 else {}) | ({winner: layers} if layers else {})

    @cached_property
    def whole_pixels(self) -> FloatArray:
        """Of the whole stimuli."""
        return self._pixels(None)

    def _pixels(self, at: Field | None) -> FloatArray:
        """(stimulus, pixel)."""
        return self.scenes.thumbnails(at, PIXELS_A_SIDE, self.jobs).reshape(len(self.scenes.numbers), -1)

    @contextmanager
    def features(self, at: Field | None) -> Iterator[Features]:
        """Those of a network are kept for later runs. A function's may change, and last for the block only."""
        with TemporaryDirectory(prefix="neurosim-") as scratch, ExitStack() as files:
            features: Features = {}
            for source, layers in zip(self.sources, self._layers, strict=True):
                if isinstance(source, FeatureFile):
                    source_features = _of_file(source, layers.values(), self.scenes)
                else:
                    folder = cache.cache_folder() if source.model else Path(scratch, str(len(features)))
                    source_features = self._of_model(source, list(layers.values()), at, folder)
                    for dataset in source_features.values():
                        files.enter_context(dataset.file)  # type: ignore[attr-defined]
                features |= {name: source_features[layer] for name, layer in layers.items()}
            if features:
                features[PIXELS] = self._pixels(at) if at else self.whole_pixels
            yield features

    def _of_model(self, subject: Subject, layers: list[str], at: Field | None, folder: Path) -> Features:
        least = 2 * subject.model.network.min_side_px if subject.model else subject.retina.shape[0]
        side = max(least, self.scenes.side_px(at, subject.retina) if subject.any_size else 0)
        stimuli, grid = self.scenes.stimuli(subject.retina, at, side), self.options.grid
        seen = _digest(stimuli, self.jobs) if subject.model else ""
        made_by = [subject.attributes.get(key) for key in ("network", "weights_hash")]
        paths = {layer: cache.feature_path(folder, made_by, seen, grid, layer) for layer in layers}

        def compute(missing: list[str]) -> cache.Computed:
            responder = subject.on_grid(stimuli.shapes[0], grid, self.jobs)
            chunks = self.work.features([paths[layer].name for layer in missing], responder, stimuli, missing)
            sizes = {layer: responder.units[layer].size for layer in missing}
            return sizes, counted(chunks, len(stimuli), subject.origin, self.progress)

        found, missing = cache.stored_features(paths, len(stimuli), compute)
        for key, count in ("computed", len(missing)), ("reused", len(layers) - len(missing)):
            self.summary[f"layers_{key}"] = int(self.summary.get(f"layers_{key}", 0)) + count
        return found


def _select_names(names: Iterable[str], requested: Iterable[str]) -> list[str]:
    """Return those of `names` that are `requested`, as written or as the summary spells them."""
    normalized = {normalize_column_name(name) for name in requested}
    return [name for name in names if normalize_column_name(name) in normalized]


def _unused(text: str, taken: set[str]) -> str:
    stem = normalize_column_name(text) or "model"
    taken.add(name := next(one for n in range(1, len(taken) + 2) if (one := stem + f"_{n}" * (n > 1)) not in taken))
    return name


def _digest(stimuli: Stimuli, jobs: int | None) -> str:
    """Of the pixels themselves, so that neither a renamed file nor a changed one can mislead."""

    def of_one(index: int) -> bytes:
        return hashlib.sha256(stimuli.pixels(index).tobytes()).digest()

    digests = b"".join(ordered_map(of_one, range(len(stimuli)), thread_count(jobs)))
    return hashlib.sha256(digests + repr(list(stimuli.shapes)).encode()).hexdigest()


def _of_file(file: FeatureFile, layers: Iterable[str], scenes: Scenes) -> Features:
    features: Features = {}
    for name in layers:
        every = file.layers[name]
        features[name] = rows = every if len(every) == len(scenes.numbers) else every[scenes.numbers]
        for row in np.flatnonzero(~np.isfinite(rows).all(1)):
            stimulus = scenes.shown.table["id"][scenes.numbers[row]]
            raise NeurosimError(f"{file.origin}: features of {stimulus} are missing, NaN or infinite. Add them.")
    return features
