"""Learnt fields as pictures."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from neurosim.model.arrays import FloatArray

if TYPE_CHECKING:
    from neurosim.experiments.coding.study import Study

MOST_PIXELS = 45_000  # of one mosaic, shared out if there are many
FRAMES = 6


def tiles(study: Study) -> FloatArray:
    """(unit, part, 1 or 3 channels, y, x). A unit's parts are its frames, eyes, members or stimuli."""
    cells, recipe = study.cells, study.recipe
    if recipe.learner.name == "quadratic-sfa":
        fields = _extremes(study)
    elif cells.stage and cells.stage.rectify:
        return _on_and_off(study)
    else:
        fields = study.fields.reshape(-1, cells.subspace_size, *cells.shape)
    fields = fields[:, :, :: -(-cells.shape[0] // FRAMES)]
    if not recipe.in_colour:
        return fields.reshape(len(fields), -1, 1, *cells.shape[2:])
    fields = fields.reshape(len(fields), -1, *cells.shape[1:])
    if cells.is_linear and cells.subspace_size == 1:
        fields = fields[np.argsort(-study.colour_shares.argmax(1), kind="stable")]
    if recipe.stage.kind == "cones":
        return np.concatenate([fields.sum(2), *np.moveaxis(fields, 2, 0)], 1)[:, :, None]
    return _as_rgb(study, fields) if recipe.scenes.channels == "cones" else fields


def _as_rgb(study: Study, fields: FloatArray) -> FloatArray:
    """L and M are so alike that opponent axes are first given equal variance."""
    from neurosim.experiments.coding.study import OPPONENT

    pixels = study.patches[1].values[:, 0].reshape(-1, *study.cells.shape)
    spreads = np.tensordot(OPPONENT, pixels, (1, 2)).reshape(3, -1).std(1)
    scales = spreads if study.recipe.fields == "filters" else 1 / np.maximum(spreads, 1e-9)
    return np.einsum("dc,upcyx->updyx", OPPONENT.T * scales @ OPPONENT, fields)


def _extremes(study: Study) -> FloatArray:
    """The patches of a fixed norm that each unit's quadratic part makes largest and smallest."""
    learner = study.cells.learner
    lengths = np.linalg.norm(learner.filters_, axis=1)
    vectors = np.linalg.eigh(learner.forms_ * np.outer(lengths, lengths))[1][:, :, [-1, 0]].swapaxes(1, 2)
    axes = study.cells.fields().reshape(len(lengths), -1) / lengths[:, None]
    return (vectors @ axes).reshape(len(vectors), 2, *study.cells.shape)


def _on_and_off(study: Study) -> FloatArray:
    """What each unit takes from the filters' signed outputs, and from their magnitudes, as a ridge for each filter."""
    assert study.cells.stage
    learner, filters = study.cells.learner, study.cells.stage.weights
    on, off = np.split(getattr(learner, f"{study.recipe.fields}_"), 2, axis=1)
    ridges = np.repeat(np.maximum(filters[::2], 0) ** 2 / filters.max(), 2, 0)
    return np.stack([(on - off) @ filters, (on + off) @ ridges], 1).reshape(len(on), 2, *study.cells.shape[1:])


def mosaics(named: Mapping[str, FloatArray]) -> xr.DataArray:
    """(condition, y, x, colour), each in the top left `rows` and `columns`. Mid-grey is 0, and a unit has one scale."""
    made = [_mosaic(one, len(named)) for one in named.values()]
    shapes = np.array([one.shape for one in made])
    pixels = [np.pad(one, [(0, more) for more in shapes.max(0) - one.shape], constant_values=255) for one in made]
    coords = {"condition": list(named), "rows": ("condition", shapes[:, 0]), "columns": ("condition", shapes[:, 1])}
    return xr.DataArray(np.array(pixels), coords, ["condition", "y", "x", "colour"])


def _mosaic(units: FloatArray, among: int) -> np.typing.NDArray[np.uint8]:
    """If units are too many, those shown are spread evenly through them."""
    _, parts, _, side, _ = units.shape
    height, width = side + 1 + (parts > 1), parts * (side + 1) + 2 * (parts > 1)
    most = max(MOST_PIXELS // (min(among, 2) * height * width), 24)
    columns = max(round(np.sqrt(min(len(units), most) * (2.2 if among == 1 else 1) * height / width)), 1)
    count = len(units) if len(units) <= most else most // columns * columns
    units, rows = units[np.arange(count) * len(units) // count], -(-count // columns)
    mosaic = np.ones((rows * height, columns * width, 3))
    for number, unit in enumerate(units):
        top, left = np.multiply(divmod(number, columns), (height, width))
        for place, part in enumerate(0.5 + unit / (2 * np.abs(unit).max() or 1)):
            mosaic[top : top + side, left + place * (side + 1) :][:, :side] = np.moveaxis(part, 0, 2)
    return np.round(255 * mosaic).astype(np.uint8)
