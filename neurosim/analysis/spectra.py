"""The tuning of linear fields, (field, y, x), from their spectra. Frequencies are in cycles a pixel."""

import numpy as np
from numpy.typing import NDArray

from neurosim.analysis.tuning import crossings
from neurosim.model.arrays import FloatArray

PADDED = 128
WIDEST_OCTAVES = 5.0  # the bandwidth given to a low-pass field


def _amplitudes(field: FloatArray) -> FloatArray:
    return np.abs(np.fft.fft2(field, (PADDED, PADDED)))


def _along(image: FloatArray, rows: FloatArray, columns: FloatArray, order: int = 1) -> FloatArray:
    from scipy.ndimage import map_coordinates

    return map_coordinates(image, [rows, columns], order=order, mode="grid-wrap")


def spectral_peaks(fields: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The frequency and orientation of each field's best grating. At 0 its stripes are vertical."""
    rows, columns = np.divmod([_amplitudes(one).argmax() for one in fields], PADDED)
    across, up = np.fft.fftfreq(PADDED)[columns], -np.fft.fftfreq(PADDED)[rows]
    return np.hypot(across, up), np.degrees(np.arctan2(up, across)) % 180


def bandwidths(fields: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Full widths at half height, through the peak: in octaves, as far as the grid goes, and in degrees."""
    radii, turns, radial, angular = np.linspace(0, 0.71, 143), np.arange(180.0), [], []
    for field, frequency, angle in zip(fields, *spectral_peaks(fields), strict=True):
        amplitudes, points = _amplitudes(field), radii * np.exp(-1j * np.radians(angle))
        inside = np.maximum(np.abs(points.real), np.abs(points.imag)) <= 0.5
        radial.append(np.where(inside, _along(amplitudes, PADDED * points.imag, PADDED * points.real), np.nan))
        points = PADDED * frequency * np.exp(-1j * np.radians(turns))
        angular.append(_along(amplitudes, points.imag, points.real))
    low, high, _ = crossings(np.array(radial), radii, 0.5)
    first, last, _ = crossings(np.array(angular), turns, 0.5, 180)
    return np.log2(high / np.maximum(low, high / 2**WIDEST_OCTAVES)), last - first


def envelopes(fields: FloatArray, orientation_deg: FloatArray) -> FloatArray:
    """(4, field): x and y of the Hilbert envelope's peak, and its widths at half height across and along stripes."""
    side = fields.shape[1]
    axis, steps, found = np.fft.fftfreq(2 * side), np.arange(-4 * side, 4 * side + 1) / 4, []
    for field, turn in zip(fields, np.exp(-1j * np.radians(orientation_deg)), strict=True):
        half = 1 + np.sign(axis * turn.real + axis[:, None] * turn.imag)
        envelope = np.abs(np.fft.ifft2(np.fft.fft2(field, (2 * side, 2 * side)) * half))
        row, column = np.divmod(envelope[:side, :side].argmax(), side)
        lines = column + 1j * row + steps * turn * np.array([[1], [1j]])
        low, high, _ = crossings(_along(envelope, lines.imag, lines.real, 3), steps, 0.5)
        found.append([column - (side - 1) / 2, (side - 1) / 2 - row, *(high - low)])
    return np.transpose(found)


def orientation_vectors(fields: FloatArray) -> NDArray[np.complex128]:
    """The mean of exp(2i * orientation) over each field's power spectrum. Its length is the field's selectivity."""
    side = max(32, 2 * fields.shape[1])
    power, frequency = np.abs(np.fft.fft2(fields, (side, side))) ** 2, np.fft.fftfreq(side)
    power[:, 0, 0] = 0
    return (power * np.exp(2j * np.arctan2(frequency[:, None], frequency))).sum((1, 2)) / power.sum((1, 2))


def motion_tuning(films: FloatArray) -> FloatArray:
    """(3, field), for (field, time, y, x): the best grating's cycles a pixel and a frame, and its direction index.

    That is (with - against) / (with + against), of all the power that drifts with that grating or against it.
    The peak's own ratio would be far above 0 even for noise.
    """
    from scipy.fft import rfftn

    shape, found = [4 * side for side in films.shape[1:]], []
    rates, down, across = np.fft.fftfreq(shape[0]), np.fft.fftfreq(shape[1]), np.fft.rfftfreq(shape[2])
    for film in films:
        amplitudes = np.abs(rfftn(film.astype(np.float32), shape))
        time, row, column = np.unravel_index(amplitudes.argmax(), amplitudes.shape)
        way = np.sign(rates * (rates > -0.5))[:, None, None] * np.sign(
            down[:, None] * down[row] + across * across[column]
        )
        power = amplitudes**2 * np.where((across > 0) & (across < 0.5), 2, 1)  # for the half that is left out
        found.append([np.hypot(down[row], across[column]), abs(rates[time]), abs((power * way).sum()) / power.sum()])
    return np.transpose(found)
