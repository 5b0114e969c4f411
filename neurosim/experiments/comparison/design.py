"""The cross-validation design of a comparison: which stimuli are related, and how they are held out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.analysis.regression import deal_folds
from neurosim.analysis.statistics import first_alike, joined_groups
from neurosim.analysis.time_sequences import GuardInterval, assign_blocks, estimate_correlation_lag
from neurosim.errors import NeurosimError
from neurosim.model.arrays import BoolArray, FloatArray, IntArray, Scalar
from neurosim.model.seeds import named_rng

MIN_GROUPS = 3
MIN_TRAINING = 5
MAX_GUARD_FRACTION = 0.15  # of the distinct frames, on each side of a test block
LAGS_PER_BLOCK = 4  # length of a resampled block, in correlation lags
MIN_BLOCK_COUNT = 5
MAX_BLOCK_COUNT = 50


@dataclass(frozen=True)
class Design:
    """`groups` are the independent samples: the inner cross-validation holds them out, and intervals resample them."""

    means: FloatArray  # (stimulus, neuron)
    groups: IntArray  # (stimulus,)
    folds: IntArray  # (stimulus,)
    seed: int
    guard: GuardInterval = field(default_factory=GuardInterval)

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    @cached_property
    def train_masks(self) -> BoolArray:
        """(fold, stimulus)."""
        return np.array([~self.guard.dilate_mask(self.folds == fold) for fold in range(self.fold_count)])

    def can_predict(self, valid_mask: BoolArray) -> bool:
        """Return whether a neuron with responses to `valid_mask` has enough training stimuli in every fold."""
        train_groups = [self.groups[valid_mask & train_mask] for train_mask in self.train_masks]
        return all(len(groups) >= MIN_TRAINING and np.ptp(groups) for groups in train_groups)

    def draw_shuffle_keys(self, shuffle_count: int) -> FloatArray:
        """Return sort keys, (shuffle, stimulus). Sequences are shifted circularly, which keeps autocorrelation."""
        rng = named_rng(self.seed, "shuffles")
        stimulus_count = len(self.folds)
        if not self.guard.sequences:
            return rng.random((shuffle_count, stimulus_count))
        shifts = rng.uniform(0.2, 0.8, (shuffle_count, 1))
        return (np.arange(stimulus_count) / stimulus_count + shifts) % 1


@dataclass(frozen=True)
class Grouping:
    """The dependencies between stimuli. `originals` holds the index of the first copy of each stimulus."""

    groups: IntArray
    originals: IntArray
    guard: GuardInterval
    is_explicit: bool  # whether the user gave the groups

    @property
    def summary(self) -> dict[str, Scalar]:
        summary: dict[str, Scalar] = {}
        if self.is_explicit or self.guard.sequences:
            summary["groups"] = int(self.groups.max()) + 1
        if self.guard.sequences:
            summary["sequences"] = len(self.guard.sequences)
            summary["guard_frames"] = self.guard.frame_count
        copy_count = len(self.originals) - len(np.unique(self.originals))
        if copy_count:
            summary["copies_of_stimuli"] = copy_count
        return summary

    def make_design(self, means: FloatArray, fold_count: int, seed: int) -> Design:
        """Assign folds. A sequence that is longer than a fold is cut into contiguous blocks of at most that length."""
        blocks = self.groups
        if self.guard.sequences:
            sequences = _remove_copies(self.guard.sequences, self.originals)
            fold_size = len(np.unique(self.originals)) / fold_count
            block_counts = [math.ceil(len(sequence) / fold_size - 1e-9) for sequence in sequences]
            blocks = assign_blocks(sequences, block_counts, len(means))[self.originals]
        folds = deal_folds(blocks, min(fold_count, len(np.unique(blocks))), named_rng(seed, "folds"))
        return Design(means, self.groups, folds, seed, self.guard)

    def find_dependent_pairs(self, indices: IntArray) -> BoolArray:
        """Return which pairs of `indices` are frames of one block or within the guard interval of each other."""
        sequence_indices = np.full(len(self.groups), np.nan)
        positions = np.zeros(len(self.groups), int)
        for sequence_index, sequence in enumerate(self.guard.sequences):
            sequence_indices[sequence] = sequence_index
            positions[sequence] = np.arange(len(sequence))
        same_sequence = np.equal.outer(sequence_indices[indices], sequence_indices[indices])
        same_group = np.equal.outer(self.groups[indices], self.groups[indices])
        is_near = np.abs(np.subtract.outer(positions[indices], positions[indices])) <= self.guard.frame_count
        return same_sequence & (same_group | is_near)


def group_stimuli(
    originals: IntArray,
    sequences: Sequence[IntArray],
    labels: NDArray[Any] | None,
    signals: FloatArray,
    source_name: str,
) -> Grouping:
    """Group copies, and either the stimuli with equal non-empty `labels` or contiguous blocks of `sequences`.

    The autocorrelation of `signals`, (stimulus, signal), sets the length of the blocks and of the guard interval.
    """
    guard = GuardInterval()
    groups = joined_groups([originals])
    if labels is not None:
        groups = joined_groups([originals, np.where(labels == "", np.arange(len(labels)), first_alike(labels))])
    elif sequences:
        distinct_count = len(np.unique(originals))
        lag = estimate_correlation_lag(signals, sequences, int(MAX_GUARD_FRACTION * distinct_count))
        guard = GuardInterval(sequences, lag)
        max_length = distinct_count / MIN_BLOCK_COUNT
        block_length = np.clip(LAGS_PER_BLOCK * lag, distinct_count / MAX_BLOCK_COUNT, max_length)
        distinct_sequences = _remove_copies(sequences, originals)
        block_counts = [round(len(run) / block_length) if len(run) > max_length else 1 for run in distinct_sequences]
        # A copy joins the block of its original. Merging the two blocks would chain all blocks of a looped clip.
        groups = joined_groups([assign_blocks(distinct_sequences, block_counts, len(originals))[originals]])
    group_count = groups.max() + 1
    if group_count < MIN_GROUPS:
        raise NeurosimError(
            f"{source_name}: its stimuli form {group_count} groups, counting copies of an image as one. "
            f"Cross-validation needs {MIN_GROUPS} or more. Add stimuli, or change --groups."
        )
    return Grouping(groups, originals, guard, labels is not None)


def _remove_copies(sequences: Sequence[IntArray], originals: IntArray) -> list[IntArray]:
    distinct_sequences = (sequence[originals[sequence] == sequence] for sequence in sequences)
    return [sequence for sequence in distinct_sequences if len(sequence)]
