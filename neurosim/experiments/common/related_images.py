"""Images that are not independent samples: copies of one image, and frames of one sequence."""

from collections.abc import Hashable, Sequence

import numpy as np

from neurosim.analysis.near_duplicates import find_near_duplicates
from neurosim.analysis.statistics import first_alike
from neurosim.analysis.time_sequences import detect_sequences
from neurosim.io.pictures import Picture
from neurosim.model.arrays import FloatArray, IntArray
from neurosim.stimuli.views import rescale

SIGNATURE_SHAPE = (16, 16)


def compute_signature(luminance: FloatArray) -> FloatArray:
    """Return the image at `SIGNATURE_SHAPE`. It is stretched, because padding would dominate a dark image."""
    return rescale(luminance, SIGNATURE_SHAPE)


def find_originals(signatures: FloatArray, content_keys: Sequence[Hashable]) -> IntArray:
    """Return for each image the index of its first copy or near copy. Equal `content_keys` mark exact copies."""
    distinct, inverse = np.unique(first_alike(content_keys), return_inverse=True)
    clusters = find_near_duplicates(signatures[distinct])
    return first_alike(clusters[inverse].tolist())


def find_sequences(items: Sequence[Picture], signatures: FloatArray) -> list[IntArray]:
    """Return the indices of the frames of each clip, and of each run of other images that changes gradually."""
    # A frame's id is FILE#INDEX. The container of a separate image file is its directory.
    containers = first_alike(item.id.rpartition("#")[0] or item.id.rpartition("/")[0] for item in items)
    is_frame = np.array([item.is_frame for item in items])
    sequences = [np.flatnonzero(containers == container) for container in np.unique(containers[is_frame])]
    stills = np.flatnonzero(~is_frame)
    if len(stills):
        sequences += [stills[run] for run in detect_sequences(signatures[stills], containers[stills])]
    return [sequence for sequence in sequences if len(sequence) > 1]
