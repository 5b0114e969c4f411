"""Stimuli that are consecutive frames: their detection, their autocorrelation, and contiguous blocks of them.

A sequence is an array of stimulus indices, in temporal order.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurosim.analysis.agreement import standardised
from neurosim.model.arrays import BoolArray, FloatArray, IntArray

MIN_FRAME_COUNT = 8
MAX_STEP_RATIO = 0.5  # squared distance between consecutive frames, divided by that between two random frames
MAX_CLOSING_RATIO = 2.0  # squared distance from the last to the first image of a cycle, divided by the longest step
MIN_GRATING_POWER = 0.8  # fraction of the power of a grating that lies around its peak frequency
NEGLIGIBLE_AUTOCORRELATION = 0.05
LAG_PERCENTILE = 90  # over signals, so that a minority of slow neurons is covered
_MAX_SIGNAL_COUNT = 256


@dataclass(frozen=True)
class GuardInterval:
    """The frames within `frame_count` of a test frame, in the same sequence, are excluded from training."""

    sequences: Sequence[IntArray] = ()
    frame_count: int = 0

    def dilate_mask(self, mask: BoolArray) -> BoolArray:
        """Return `mask`, (stimulus,), extended by the guard interval."""
        from scipy.ndimage import maximum_filter1d

        dilated = mask.copy()
        for sequence in self.sequences:
            dilated[sequence] = maximum_filter1d(mask[sequence], 2 * self.frame_count + 1, mode="constant")
        return dilated


def detect_sequences(thumbnails: FloatArray, source_indices: IntArray) -> list[IntArray]:
    """Return the runs of `thumbnails`, (image, y, x), in which each image is a small change of the previous one.

    A run does not cross a change in `source_indices`. Gratings, and cycles such as the views from a turntable, are
    parameter sweeps and are not returned.
    """
    steps = np.square(np.diff(thumbnails, axis=0)).sum(axis=(1, 2))
    is_cut = (steps >= MAX_STEP_RATIO * _compute_mean_squared_distance(thumbnails)) | (np.diff(source_indices) != 0)
    sequences: list[IntArray] = []
    for run in np.split(np.arange(len(thumbnails)), np.flatnonzero(is_cut) + 1):
        if len(run) < MIN_FRAME_COUNT:
            continue
        frames = thumbnails[run]
        run_steps = steps[run[:-1]]
        is_ordered = run_steps.mean() < MAX_STEP_RATIO * _compute_mean_squared_distance(frames)
        # Half a turn inverts the contrast of an odd-symmetric pattern.
        closing_step = min(
            np.square(frames[-1] - first).sum() for first in (frames[0], 2 * frames[0].mean() - frames[0])
        )
        is_cycle = closing_step <= MAX_CLOSING_RATIO * np.percentile(run_steps, 90)
        if is_ordered and not is_cycle and not _are_gratings(frames):
            sequences.append(run)
    return sequences


def _compute_mean_squared_distance(images: FloatArray) -> float:
    return 2 * float(images.var(axis=0).sum())


def _are_gratings(images: FloatArray) -> bool:
    """Return whether most `images` have their power at one spatial frequency, of two or more cycles per image."""
    from scipy.ndimage import uniform_filter

    size_px = images.shape[1]
    taper = np.hanning(size_px + 1)[:-1]
    centered = images - images.mean(axis=(1, 2), keepdims=True)
    power = np.abs(np.fft.fft2(centered * np.outer(taper, taper))) ** 2
    frequencies = np.fft.fftfreq(size_px, 1 / size_px)
    band_power = power * (np.hypot(frequencies[:, None], frequencies) >= 1.4)
    # Half of the power of a real image is at the negative frequency.
    peak_power = 2 * 9 * uniform_filter(band_power, (1, 3, 3), mode="wrap").max(axis=(1, 2))
    return bool(np.mean(peak_power > MIN_GRATING_POWER * power.sum(axis=(1, 2))) > 0.5)


def estimate_correlation_lag(signals: FloatArray, sequences: Sequence[IntArray], max_lag: int) -> int:
    """Return the number of frames, up to `max_lag`, over which `signals`, (stimulus, signal), stay correlated."""
    from scipy.signal import fftconvolve

    sampled = signals[:, :: math.ceil(signals.shape[1] / _MAX_SIGNAL_COUNT)]
    values = np.nan_to_num(standardised(sampled))
    products = np.zeros((max_lag + 2, values.shape[1]))
    for sequence in sequences:
        frames = values[sequence]
        lagged = fftconvolve(frames, frames[::-1], axes=0)[len(frames) - 1 :][: max_lag + 1]
        products[: len(lagged)] += lagged
    is_negligible = products[1:] <= NEGLIGIBLE_AUTOCORRELATION * products[0]
    return int(np.percentile(is_negligible.argmax(axis=0), LAG_PERCENTILE, method="higher"))


def assign_blocks(sequences: Sequence[IntArray], block_counts: Sequence[int], stimulus_count: int) -> IntArray:
    """Cut each sequence into contiguous blocks. Return for each stimulus the first index of its block, or its own."""
    first_indices = np.arange(stimulus_count)
    for sequence, block_count in zip(sequences, block_counts, strict=True):
        for block in np.array_split(sequence, min(max(block_count, 1), len(sequence))):
            first_indices[block] = block[0]
    return first_indices
