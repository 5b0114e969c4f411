"""What the retina gives the first layer: each unit's filtered, normalised and rectified patch of the image."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from neurosim.model.arrays import FloatArray, IntArray
from neurosim.model.filters import feature_filters, live_range, sensor
from neurosim.model.geometry import Sheet
from neurosim.model.layers import Filtering
from neurosim.model.weights import Model

_PATCHES_AT_ONCE = 2048


def make_drive(model: Model, name: str, sheet: Sheet, units: IntArray) -> Callable[[FloatArray], FloatArray]:
    if isinstance(layer := model.network.layers[name], Filtering):
        return Drive(layer, model.filter_banks(name), sheet, units)
    sense = sensor(model.network, name)
    return lambda screen: sense(screen).ravel()[units]


class Drive:
    def __init__(self, layer: Filtering, banks: list[FloatArray], sheet: Sheet, units: IntArray) -> None:
        self._count, self._half_wave, self._bands = len(units), layer.rectify == "half", []
        self._normalise = layer.normalise
        band, feature, row, column = sheet.locate(units)
        for number, size in enumerate(layer.sizes_px):
            (top, bottom), (left, right) = (live_range(size, side) for side in sheet.image_shape)
            live = np.flatnonzero(
                (band == number) & (top <= row) & (row < bottom) & (left <= column) & (column < right)
            )
            if len(live):
                width = sheet.image_shape[1]
                corners, patch = np.unique(
                    (row[live] - size // 2) * width + column[live] - size // 2, return_inverse=True
                )
                self._bands.append(
                    (feature_filters(banks[number], layer.signs), np.divmod(corners, width), live, patch, feature[live])
                )

    def __call__(self, image: FloatArray) -> FloatArray:
        drive, image = np.zeros(self._count), image[0].astype(np.float64)
        for filters, (y, x), live, patch, feature in self._bands:
            windows, cosines = sliding_window_view(image, filters.shape[1:]), []
            for start in range(0, len(y), _PATCHES_AT_ONCE):
                some = slice(start, start + _PATCHES_AT_ONCE)
                patches = windows[y[some], x[some]].reshape(-1, filters[0].size)
                norms = np.sqrt(np.einsum("pi,pi->p", patches, patches)) ** self._normalise
                cosines.append(patches @ filters.reshape(len(filters), -1).T / np.where(norms > 0, norms, 1)[:, None])
            drive[live] = np.concatenate(cosines)[patch, feature]
        return np.maximum(drive, 0) if self._half_wave else np.abs(drive)
