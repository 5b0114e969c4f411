"""Two eyes: where their views match, and how a binocular field is tuned to disparity."""

import numpy as np

from neurosim.model.arrays import FloatArray, IntArray

WINDOW_PX = 9


def matches(left: FloatArray, right: FloatArray) -> tuple[IntArray, FloatArray]:
    """For each pixel on the left: how far along the row its match lies on the right, and their windows' correlation.

    Matches are sought within a fifth of the width. One that is not mutual has the correlation -1.
    """
    from scipy.ndimage import uniform_filter

    def moments(image: FloatArray) -> tuple[FloatArray, FloatArray]:
        mean = uniform_filter(image, WINDOW_PX)
        return mean, np.sqrt(np.maximum(uniform_filter(image * image, WINDOW_PX) - mean**2, 1e-4 * image.var() + 1e-12))

    (left_mean, left_spread), (right_mean, right_spread), width = moments(left), moments(right), left.shape[1]
    shifts, best = np.zeros((2, *left.shape), np.int64), np.full((2, *left.shape), -1.0, np.float32)
    for shift in range(-(width // 5), width // 5 + 1):
        here, there = (np.s_[:, max(0, one) : width + min(0, one)] for one in (-shift, shift))
        together = uniform_filter(left[here] * right[there], WINDOW_PX) - left_mean[here] * right_mean[there]
        likeness = together / (left_spread[here] * right_spread[there])
        for eye, part in enumerate((here, there)):
            shifts[eye][part][likeness > best[eye][part]] = shift
            np.maximum(best[eye][part], likeness, out=best[eye][part])
    back = np.take_along_axis(shifts[1], np.arange(width) + shifts[0], 1)
    return shifts[0], np.where(np.abs(back - shifts[0]) <= 1, best[0], -1)


def disparity_curves(fields: FloatArray, reach: int) -> FloatArray:
    """(unit, disparity), for fields of (unit, eye, y, x), as the right eye's stimulus moves from -reach to reach.

    Both eyes see the stronger eye's field, swept along the rows, and the curve is the peak of the summed response.
    """
    stronger = fields[np.arange(len(fields)), np.linalg.norm(fields, axis=(2, 3)).argmax(1)]
    length = 2 * (fields.shape[3] + reach)
    products = np.fft.rfft(fields, length) * np.fft.rfft(stronger, length).conj()[:, None]
    left, right = np.fft.irfft(products.sum(2), length).swapaxes(0, 1)
    return np.stack([(left + np.roll(right, -one, 1)).max(1) for one in range(-reach, reach + 1)], 1)
