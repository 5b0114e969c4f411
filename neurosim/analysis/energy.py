"""The energy model of a complex cell on natural scenes: a quadrature pair of filters, and the sum of their squares."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from neurosim.analysis.gabors import pixel_axes
from neurosim.model.arrays import FloatArray

STRIDE = 4  # pixels between the places where a filter is applied

Kind = Literal["gabor", "dc-corrected", "log-gabor"]
Complex = NDArray[np.complexfloating]


def quadrature_pair(kind: Kind, sigma: float, wavelength: float, angle: float, side: int, aspect: float = 1) -> Complex:
    """The even filter plus i times the odd one, cut off at a square. Their length is `aspect` times `sigma`.

    A log-Gabor has the curvature at its spectral peak that a Gabor of this `sigma` has.
    """
    from scipy.fft import ifft2

    x, y = pixel_axes(side)
    if kind == "log-gabor":
        axis, sharpness = np.fft.fftfreq(side), 2 * np.pi * sigma / wavelength
        away = np.log((axis - 1j * axis[:, None]) * wavelength * np.exp(-1j * angle) + 1e-30)
        spectrum = np.exp(-(sharpness**2) * (away.real**2 + (aspect * away.imag) ** 2) / 2) * (away.real > -60)
        return ifft2(spectrum * np.exp(-1j * np.pi * (side - 1) * (axis + axis[:, None])))
    across, along = ((x * np.cos(one) + y * np.sin(one)).astype(np.float32) for one in (angle, angle + np.pi / 2))
    envelope = np.exp(np.maximum(-(across**2 + (along / aspect) ** 2) / (2 * sigma**2), -30))
    phases = across * (2 * np.pi / wavelength)
    pair = envelope * (np.cos(phases) + 1j * np.sin(phases))
    return pair - envelope * (pair.sum() / envelope.sum()) if kind == "dc-corrected" else pair


class Filterer:
    """Applies filters of `side` pixels to (view, time, y, x), at the places that leave that much room in the middle.

    To take every fourth pixel is to fold a spectrum four times, so the products are summed before they are inverted.
    """

    def __init__(self, views: FloatArray, region: int, side: int) -> None:
        margin, self._size = (views.shape[2] - region - side) // 2, region + side
        self._first, self._shape = side // STRIDE, views.shape[:2]
        crop = slice(margin, margin + self._size)
        self._spectra = np.concatenate([self._folded(one[:, crop, crop]) for one in views], 2)

    def _folded(self, images: NDArray[np.inexact]) -> Complex:
        """(frequency, alias, image)"""
        from scipy.fft import fft2

        spectra, small = fft2(images.astype(np.complex64), (self._size, self._size)), self._size // STRIDE
        return (
            spectra.reshape(-1, STRIDE, small, STRIDE, small).transpose(2, 4, 1, 3, 0).reshape(small**2, STRIDE**2, -1)
        )

    def __call__(self, filters: Complex) -> Complex:
        """(filter, view, time, place)"""
        from scipy.fft import ifft

        small = self._size // STRIDE
        products = (np.ascontiguousarray(self._folded(filters).swapaxes(1, 2)) @ self._spectra).reshape(
            small, small, -1
        )
        outputs = ifft(ifft(products, axis=0, overwrite_x=True)[self._first :], axis=1)[:, self._first :]
        return np.moveaxis(outputs.reshape(-1, len(filters), *self._shape), 0, -1) / STRIDE**2


def balanced_energies(outputs: Complex) -> FloatArray:
    """Of (filter, ...), with a mean of 1. Even and odd outputs are scaled apart, or unequal ones would seem sparse."""
    squares = np.square([outputs.real, outputs.imag])
    means = squares.mean(tuple(range(2, squares.ndim)), keepdims=True, dtype=float)
    return (squares / np.maximum(2 * means, 1e-30).astype(np.float32)).sum(0)


def moments(outputs: Complex) -> FloatArray:
    """From (filter, view, 2 frames, place) to (filter, 5, view): the means from which `objectives` are made.

    Slowness takes the energy as it is. An error in the balance would make that flicker with the phase.
    """
    balanced, energy = balanced_energies(outputs[:, :, 0]), np.square(np.abs(outputs))
    energy /= np.maximum(energy.mean((1, 2, 3), keepdims=True), 1e-30)
    parts = np.sqrt(balanced), balanced, energy.mean(2), (energy**2).mean(2), (energy[:, :, 1] - energy[:, :, 0]) ** 2
    return np.stack([one.mean(2) for one in parts], 1)


def objectives(means: FloatArray) -> tuple[FloatArray, FloatArray]:
    """From (..., 5) means to the costs: for sparseness, which is 0.886 for Gaussian input, and for slowness."""
    root, balanced, energy, square, step = np.moveaxis(means, -1, 0)
    return root / np.sqrt(balanced), step / (square - energy**2)
