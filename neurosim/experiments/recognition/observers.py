"""How often people said that each picture showed the target, and how well a read-out agrees with them."""

from collections import Counter
from pathlib import PurePosixPath

import numpy as np

from neurosim.analysis.statistics import bootstrap, with_ends
from neurosim.analysis.tuning import correlation
from neurosim.errors import NeurosimError
from neurosim.experiments.recognition.collection import beside
from neurosim.experiments.recognition.protocol import CORRELATION
from neurosim.io.pictures import Pictures
from neurosim.io.tables.cells import normalize_column_name
from neurosim.io.tables.reading import read_table
from neurosim.model.arrays import BoolArray, FloatArray, Scalar
from neurosim.model.seeds import named_rng

MIN_PICTURES = 10
_HUMANS = ("human", "humans", "observers", "people")
_KNOWN = (*_HUMANS, "file", "image", "picture", "id")


def read_observers(pictures: Pictures, name: str) -> FloatArray | None:
    """A share for each picture, or NaN. The table has files' names, and then percentages or shares.

    It is sought among the pictures, and then as a path. None if a bare name is in neither place.
    """
    if not (path := beside(pictures, name)).is_file():
        if path.name != name:
            raise NeurosimError(f"{path}: no such file. Check the path of the observers' table.")
        return None
    grid = read_table(path, lambda name: normalize_column_name(name) in _KNOWN, purpose="observers")
    stems = [_stem(item.id) for item in pictures.items]
    named = np.vectorize(set(stems).__contains__)(np.vectorize(_stem)(grid.cells))
    if named[:, files := int(named.sum(0).argmax())].sum() < MIN_PICTURES:
        raise NeurosimError(f"{path}: names fewer than {MIN_PICTURES} of the pictures. Give their files' names.")
    if _stem(grid.names[files]) in stems:
        raise NeurosimError(f"{path}: the row of {grid.names[files]} holds text in place of a number. Correct it.")
    grid = grid.select_rows(np.flatnonzero(named[:, files]))
    headed = [column for column, key in enumerate(grid.keys) if set(key.split("_")) & set(_HUMANS)]
    if not (columns := headed or list(range(files + 1, len(grid.names)))):
        raise NeurosimError(f"{path}: has no column of answers. Give files' names, and then percentages.")
    shares = grid.read_numbers(columns[:1])[:, 0]
    if ((shares < 0) | (shares > 100)).any():
        raise NeurosimError(f"{path}: holds answers outside 0 to 100. Give percentages, or shares from 0 to 1.")
    known: dict[str, float] = {}
    for label, share in zip(grid.read_labels(files), shares / (100 if (shares > 1).any() else 1), strict=True):
        if not np.isnan(share) and known.setdefault(_stem(label), share) != share:
            raise NeurosimError(f"{path}: gives {label} two different answers. Keep one row for each picture.")
    for stem in (stem for stem, count in Counter(stems).items() if count > 1 and stem in known):
        raise NeurosimError(f"{path}: {stem} could be any of several pictures. Give each file a name of its own.")
    return np.array([known.get(stem, np.nan) for stem in stems])


def _stem(name: str) -> str:
    return PurePosixPath(name.replace("\\", "/")).stem.casefold()


def agreement(
    humans: FloatArray, model: FloatArray, present: BoolArray, subsets: dict[str, BoolArray], seed: int
) -> dict[str, Scalar]:
    """Pearson's r over pictures, with its bootstrap interval.

    Being right is enough to correlate. So `truth` is that of the labels, and `errors` takes each class's mean away.
    """

    def pearson(pairs: FloatArray, axis: int) -> FloatArray:
        return correlation(pairs[0], pairs[1])

    summary: dict[str, Scalar] = {}
    for name, inside in {"": np.ones(len(humans), bool), **subsets}.items():
        some = inside & np.isfinite(humans + model)
        if some.sum() < MIN_PICTURES or len(set(present[some])) < 2:
            continue
        pairs, labels = np.array([humans[some], model[some]]), present[some]
        means = np.where(labels, pairs[:, labels].mean(1, keepdims=True), pairs[:, ~labels].mean(1, keepdims=True))
        for kind, samples in ("", pairs), ("of_errors", pairs - means), ("of_truth", np.array([pairs[0], labels])):
            key = "_".join(filter(None, [CORRELATION, kind, name]))
            summary |= with_ends(key, bootstrap(pearson, samples, named_rng(seed, key)))
    return summary
