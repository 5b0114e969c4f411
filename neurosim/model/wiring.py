"""The geometry spelt out synapse by synapse, for chosen units."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from neurosim.model.arrays import BoolArray, IntArray
from neurosim.model.geometry import Geometry, Sheet, window_lead
from neurosim.model.layers import Dividing, Pooling, Tuning
from neurosim.model.network import Network
from neurosim.model.weights import Prototypes, afferent_count


@dataclass(frozen=True)
class Afferents:
    """The part of some tuning units' afferents that lies on one source. The rest overhang, or lie on another."""

    source: str
    present: BoolArray  # (unit, afferent)
    units: IntArray  # the source's unit for each True in `present`


def tuning_afferents(
    layer: Tuning | Dividing,
    geometry: Geometry,
    prototypes: Prototypes,
    band: IntArray,
    row: IntArray,
    column: IntArray,
) -> Iterator[Afferents]:
    """Find the afferents of units at these places. `prototypes` has one type for each place."""
    channel, y, x = prototypes.places()
    lead = window_lead(prototypes.window)
    band, channel, y, x = np.broadcast_arrays(
        band[:, None], channel, row[:, None] + y - lead, column[:, None] + x - lead
    )
    shapes = geometry[layer.source[0]].shapes
    inside = (y >= 0) & (y < shapes[band, 0]) & (x >= 0) & (x < shapes[band, 1])
    for source in layer.source:
        sheet = geometry[source]
        present = inside & (channel >= 0) & (channel < sheet.features)
        yield Afferents(source, present, sheet.index(band[present], channel[present], y[present], x[present]))
        channel = channel - sheet.features


def pooling_afferents(network: Network, geometry: Geometry, name: str, units: IntArray) -> tuple[IntArray, IntArray]:
    """Return every synapse onto these pooling units: its source unit, and its place in `units`."""
    source, signs = geometry[network.layers[name].source[0]], network.pooled_signs(name)
    pre, post = [], []
    for chosen, feature, band, rows, columns in _rectangles(geometry[name], units):
        height, width = np.diff(rows)[:, 0], np.diff(columns)[:, 0]
        counts = signs * height * width
        owner = np.repeat(np.arange(len(chosen)), counts)
        rest, x = np.divmod(np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner], width[owner])
        sign, y = np.divmod(rest, height[owner])
        pre.append(source.index(band, feature[owner] * signs + sign, rows[owner, 0] + y, columns[owner, 0] + x))
        post.append(chosen[owner])
    return np.concatenate(pre), np.concatenate(post)


def count_synapses(network: Network, geometry: Geometry, name: str, units: IntArray | None = None) -> int:
    """Count the synapses onto these units, or the whole layer. Afferents past the edge count; the retina's do not."""
    layer, sheet = network.layers[name], geometry[name]
    if isinstance(layer, Tuning | Dividing):
        per_feature = np.array([afferent_count(network, name, window) for window in layer.window])[sheet.group]
        if units is None:
            return int(per_feature.sum()) * (sheet.size // sheet.features)
        return int(per_feature[sheet.locate(units)[1]].sum())
    if not isinstance(layer, Pooling):
        return 0
    if units is None:
        reaches = [reach for band in sheet.bands for reach in band.reaches]
        count = sheet.features * sum(int(np.diff(r.rows).sum()) * int(np.diff(r.columns).sum()) for r in reaches)
    else:
        count = sum(int((np.diff(rows) * np.diff(columns)).sum()) for *_, rows, columns in _rectangles(sheet, units))
    return count * network.pooled_signs(name)


def _rectangles(sheet: Sheet, units: IntArray) -> Iterator[tuple[IntArray, IntArray, int, IntArray, IntArray]]:
    """For each source band: the places in `units` that pool it, their features, the band, and their spans on it."""
    band, feature, row, column = sheet.locate(units)
    for number in np.unique(band):
        chosen = np.flatnonzero(band == number)
        for reach in sheet.bands[number].reaches:
            yield chosen, feature[chosen], reach.band, reach.rows[row[chosen]], reach.columns[column[chosen]]
