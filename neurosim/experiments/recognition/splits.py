"""Tasks, and the pictures that each split trains and tests on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from neurosim.errors import NeurosimError
from neurosim.experiments.recognition.collection import Collection, matches
from neurosim.experiments.recognition.protocol import DecodingProtocol
from neurosim.model.arrays import IntArray
from neurosim.model.seeds import named_rng

MAX_TRAINING = 10_000  # pictures that a share is cut down to; a read-out's time and memory grow with their square
Size = int | float


@dataclass(frozen=True)
class Split:
    """Pictures by their numbers in the collection. Labels count within the task."""

    train: IntArray
    train_labels: IntArray
    test: IntArray
    test_labels: IntArray


@dataclass(frozen=True)
class Task:
    """`members` are the pictures of each of its classes."""

    name: str
    classes: list[str]
    members: Sequence[IntArray]


def tasks_of(protocol: DecodingProtocol, collection: Collection) -> list[Task]:
    """All the classes together, or each against the one that `against` finds."""
    classes, origin = collection.classes, collection.pictures.origin
    members = [np.flatnonzero(collection.labels == label) for label in range(len(classes))]
    if not protocol.against:
        return [Task("", classes, members)]
    if len(found := np.flatnonzero(matches(protocol.against, classes))) != 1:
        raise NeurosimError(
            f"{origin}: needs one class that matches {protocol.against}, and has {len(found)}. Rename one."
        )
    other = int(found[0])
    return [
        Task(name, [name, classes[other]], [members[label], members[other]])
        for label, name in enumerate(classes)
        if label != other
    ]


@dataclass(frozen=True)
class Splitter:
    """A smaller training set is the start of a larger one."""

    protocol: DecodingProtocol
    collection: Collection
    seed: int

    @cached_property
    def common(self) -> IntArray:
        """The pictures with which every training set starts, and on which nothing is tested."""
        collection, rng = self.collection, named_rng(self.seed, "common")
        rank, held_out = rng.permutation(collection.groups.max() + 1)[collection.groups], collection.held_out
        free = np.isin(collection.groups, [] if held_out is None else collection.groups[held_out], invert=True)
        members = (np.flatnonzero((collection.labels == label) & free) for label in range(len(collection.classes)))
        count = self.protocol.common_train or 0
        return np.sort(np.concatenate([some[np.argsort(rank[some], kind="stable")][:count] for some in members]))

    def sizes(self, tasks: list[Task]) -> list[Size]:
        """The protocol's last size, after those of the others that are smaller in every class."""
        *others, last = self.protocol.train
        for task in tasks:
            for name, some, count in zip(task.classes, task.members, self._counts(task, last), strict=True):
                if count > (most := len(self._offered(some)) - (self.collection.held_out is None)):
                    raise NeurosimError(
                        f"{self.collection.pictures.origin}: {name} has {len(self._offered(some))} pictures, too few "
                        f"to train on {count} and test on others. Add some"
                        + f", or use train={most}" * (most > 0)
                        + "."
                    )
        trained = slice(1 if self.protocol.train_against else None)
        smaller = {
            size: self._counts(tasks[0], size)[0]
            for size in others
            if all((self._counts(task, size) < self._counts(task, last))[trained].all() for task in tasks)
        }
        return [*sorted(smaller, key=smaller.__getitem__), last]

    def _offered(self, members: IntArray) -> IntArray:
        held_out = self.collection.held_out
        return members if held_out is None else members[~held_out[members]]

    def _counts(self, task: Task, size: Size) -> IntArray:
        """A share is of what the publisher's split leaves. With such a split, the test pictures are always the same."""
        sizes = [size] * len(task.members)
        sizes[-1] = self.protocol.train_against or size
        offered = np.array([len(self._offered(some)) for some in task.members])
        most = _most(np.multiply(offered, sizes), offered.max()) if isinstance(size, float) else offered.max()
        counts = [
            one if isinstance(one, int) else min(int(one * n), most) for one, n in zip(sizes, offered, strict=True)
        ]
        return np.maximum(counts, 1)

    def split(self, task: Task, number: int, size: Size) -> Split:
        groups, held_out = self.collection.groups, self.collection.held_out
        rng = named_rng(self.seed, f"split {number} {task.name}")
        rank, within = rng.permutation(groups.max() + 1)[groups], rng.random(len(groups))
        rank[np.isin(groups, groups[self.common])], within[self.common] = -1, -1
        ordered = [some[np.lexsort((within[some], rank[some]))] for some in task.members]
        # Each class keeps its last group for the test, whichever other classes have pictures in it.
        barred = groups[[some[-1] for some in ordered]] if held_out is None else groups[held_out]
        counts = self._counts(task, size)
        guard = self.collection.guard
        is_reserved = guard.dilate_mask(np.isin(groups, barred))
        train = [members[~is_reserved[members]][:count] for members, count in zip(ordered, counts, strict=True)]
        if held_out is None:
            is_trained = np.isin(np.arange(len(groups)), np.concatenate([*train, self.common]))
            is_excluded = np.isin(groups, groups[is_trained]) | guard.dilate_mask(is_trained)
            test = [members[~is_excluded[members]][::-1][: self.protocol.max_test] for members in ordered]
        else:
            test = [some[held_out[some]][: self.protocol.max_test] for some in ordered]
        for name, *sides in zip(task.classes, train, test, strict=True):
            if not all(map(len, sides)):
                raise NeurosimError(
                    f"{self.collection.pictures.origin}: {name} has no pictures left to "
                    f"{'test' if len(sides[0]) else 'train'} on. Copies, videos and groups each stay on one side of a "
                    "split, so a class needs two or more. Add some, or give other --groups."
                )
        return Split(*_joined(train), *_joined(test))

    def everything(self, task: Task) -> tuple[IntArray, IntArray]:
        """The pictures and labels of a read-out that is kept. Large classes are thinned out, as in a split."""
        rng, counts = named_rng(self.seed, "kept"), list(map(len, task.members))
        most = _most(counts, max(counts))
        return _joined([rng.permutation(some)[:most] for some in task.members])


def _most(wanted: ArrayLike, most: int) -> int:
    """Lower `most` until the pictures `wanted` of each class, cut down to it, fit in one training set."""
    while np.minimum(wanted, most).sum() > MAX_TRAINING and most > 1:
        most = int(0.98 * most)
    return most


def _joined(members: list[IntArray]) -> tuple[IntArray, IntArray]:
    """In the order of the collection, which is that of a video's frames and of the features on disk."""
    pictures, labels = np.concatenate(members), np.repeat(np.arange(len(members)), list(map(len, members)))
    return np.sort(pictures), labels[np.argsort(pictures)]
