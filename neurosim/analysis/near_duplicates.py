"""Detection of images that differ only in encoding, resolution or brightness."""

import numpy as np

from neurosim.analysis.statistics import joined_groups
from neurosim.model.arrays import BoolArray, FloatArray, IntArray

MAX_COPIES = 20  # a larger cluster of similar images is a family of distinct stimuli
MAX_CLUSTER_FRACTION = 0.25  # likewise, as a fraction of all images
SMOOTHING_PX = 0.7  # removes the detail that resampling and compression change
MAX_DISTANCE = 0.35  # a correlation of 0.94, at equal brightness and contrast
INTENSITY_WEIGHT = 0.4  # of brightness and log contrast in a distance
MIN_SEPARATION = 2.5  # distance from a cluster to the next image, divided by the radius of the cluster
MAX_LOCAL_DIFFERENCE = 0.06  # as a fraction of the intensity range
MAX_PEAK_TO_RMS = 5.0  # a difference with a higher ratio is local, whereas encoding errors are diffuse
MAX_CONTRAST_RATIO = 1.4
_MIN_STANDARD_DEVIATION = 1e-5  # below it an image is uniform
_MIN_DISTANCE = 5e-3  # rounding to 8 bits explains smaller distances, so their ratios are not informative


def find_near_duplicates(thumbnails: FloatArray) -> IntArray:
    """Return a cluster index for each of `thumbnails`, (image, y, x), with intensities from 0 to 1.

    Near duplicates are highly correlated, and much closer to each other than to any other image. The second
    criterion prevents the chaining of a continuum of stimuli, such as views of an object, into one cluster.
    """
    from scipy.ndimage import gaussian_filter
    from sklearn.neighbors import NearestNeighbors

    cluster_indices = np.arange(len(thumbnails))
    smoothed = gaussian_filter(thumbnails, (0, SMOOTHING_PX, SMOOTHING_PX)).reshape(len(thumbnails), -1)
    textured = np.flatnonzero(smoothed.std(axis=1) > _MIN_STANDARD_DEVIATION)
    max_cluster_size = min(MAX_COPIES, max(2, int(MAX_CLUSTER_FRACTION * len(textured))))
    if len(textured) <= max_cluster_size:
        return cluster_indices
    intensities = np.column_stack([smoothed[textured].mean(axis=1), np.log(smoothed[textured].std(axis=1))])
    descriptors = np.hstack([_normalize_patterns(smoothed[textured]), INTENSITY_WEIGHT * intensities])
    distances, neighbors = (
        NearestNeighbors(n_neighbors=max_cluster_size, algorithm="brute").fit(descriptors).kneighbors()
    )
    radii = np.maximum(distances[:, :-1], _MIN_DISTANCE)
    is_boundary = (radii <= MAX_DISTANCE) & (distances[:, 1:] >= MIN_SEPARATION * radii)
    is_in_cluster = np.logical_or.accumulate(is_boundary[:, ::-1], axis=1)[:, ::-1]
    links = []
    for rank in range(max_cluster_size - 1):
        rows = np.flatnonzero(is_in_cluster[:, rank])
        first = textured[rows]
        second = textured[neighbors[rows, rank]]
        is_duplicate = _verify_pairs(smoothed[first], smoothed[second])
        link = cluster_indices.copy()
        link[first[is_duplicate]] = second[is_duplicate]
        links.append(link)
    return joined_groups(links)


def _normalize_patterns(thumbnails: FloatArray) -> FloatArray:
    """Return rows with zero mean and unit norm."""
    centered = thumbnails - thumbnails.mean(axis=1, keepdims=True)
    return centered / np.linalg.norm(centered, axis=1, keepdims=True)


def _verify_pairs(first: FloatArray, second: FloatArray) -> BoolArray:
    """Return which pairs of rows have similar contrast, and no local difference such as another object."""
    first_pattern = _normalize_patterns(first)
    second_pattern = _normalize_patterns(second)
    # A cubic tone curve explains a change of gamma, and most of the clipping after a change of brightness.
    basis = np.linalg.qr(first_pattern[:, :, None] ** np.arange(4, dtype=np.float32)).Q
    difference = second_pattern - np.einsum("npk,nk->np", basis, np.einsum("npk,np->nk", basis, second_pattern))
    peak = np.abs(difference).max(axis=1)
    is_large = peak > MAX_LOCAL_DIFFERENCE * np.ptp(first_pattern, axis=1)
    is_local = peak > MAX_PEAK_TO_RMS * difference.std(axis=1)
    log_contrast_ratio = np.log(first.std(axis=1) / second.std(axis=1))
    return ~(is_large & is_local) & (np.abs(log_contrast_ratio) <= np.log(MAX_CONTRAST_RATIO))
