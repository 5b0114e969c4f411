"""What first layers make of the retina: filter banks, as data, and the opponent cells' drives."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from neurosim.model.arrays import FloatArray
from neurosim.model.layers import Gabors, Opponents
from neurosim.model.network import Network


@lru_cache(maxsize=256)
def gabor_bank(layer: Gabors, band: int) -> FloatArray:
    """Return one band's Gabor filters, (orientation and then phase, y, x).

    Serre, Wolf & Poggio (2005). An orientation of 0 prefers vertical bars, and 90 horizontal ones.
    """
    size = layer.sizes_px[band]
    wavelength = layer.wavelengths_px[band] if layer.wavelengths_px else 2 * size / (4 - 0.025 * (size - 7))
    sigma = layer.sigma_over_wavelength * wavelength
    down, right = np.indices((size, size)) - size // 2
    angles = np.meshgrid(layer.orientations_deg, layer.phase_deg, indexing="ij")
    theta, phase = np.deg2rad(angles).reshape(2, -1, 1, 1)
    across, along = right * np.cos(theta) - down * np.sin(theta), right * np.sin(theta) + down * np.cos(theta)
    envelope = np.exp(-(across**2 + (layer.aspect * along) ** 2) / (2 * sigma**2)) * (np.hypot(down, right) <= size / 2)
    gabors = envelope * np.cos(2 * np.pi * across / wavelength + phase)
    if not layer.normalise:  # the published filters lose their mean over the whole square, and so pass its corners
        gabors -= envelope * (gabors.sum((1, 2)) / envelope.sum((1, 2)))[:, None, None]
    return _scaled(gabors, layer.normalise)


def enlarged_bank(filters: FloatArray, size: int, normalise: bool) -> FloatArray:
    """Return learnt filters, (filter, y, x), at `size` pixels. Sincs interpolate them."""
    side = filters.shape[1]
    spread = np.sinc((np.arange(size)[:, None] + 0.5) * side / size - 0.5 - np.arange(side))
    return _scaled(spread @ filters @ spread.T, normalise)


def _scaled(filters: FloatArray, normalise: bool) -> FloatArray:
    """With zero mean, and so that no rate can exceed 1."""
    filters -= filters.mean((1, 2), keepdims=True)
    sizes = np.linalg.norm(filters, axis=(1, 2)) if normalise else np.abs(filters).sum((1, 2)) / 2
    filters /= np.maximum(sizes, 1e-9)[:, None, None]
    filters.flags.writeable = False
    return filters


def feature_filters(filters: FloatArray, signs: int) -> FloatArray:
    """Return the filter of each feature. With half-wave rectification, each is followed by its negative."""
    return np.stack([filters, -filters][:signs], axis=1).reshape(-1, *filters.shape[1:])


def sensor(network: Network, name: str) -> Callable[[FloatArray], FloatArray]:
    """From a screen to the drives, (band, feature, y, x), of a first layer that has no filters."""
    if not isinstance(layer := network.layers[name], Opponents):
        return lambda drives: drives  # motion detectors are handed their own
    gains, rest = np.array([layer.gains, (network.retina.background, 0, 0)], np.float32)[..., None, None]
    return lambda screen: np.clip(feature_filters(gains * (screen - rest), 2), 0, 1)[None]


def live_range(size: int, side: int) -> tuple[int, int]:
    """Return the rows or columns, start and stop, outside which a filter's units are silent.

    The authors' code drops the first position at which the filter fits, too.
    """
    return size // 2 + 1, side - size // 2
