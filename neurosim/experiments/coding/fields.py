"""Measures of linear fields: their shapes and tuning, in space, time, colour and the two eyes."""

from typing import Any

import numpy as np

from neurosim.analysis import spectra
from neurosim.analysis.gabors import fit_gabors
from neurosim.analysis.stereo import disparity_curves
from neurosim.experiments.coding.study import OPPONENT, Group, Study, curves, only
from neurosim.model.arrays import FloatArray

BROAD_NX = 0.302  # an edge of Ringach's bins
HORIZONTAL_DEG = 15
REACH_PX = 8  # of disparity


def _apart(one_deg: Any, other_deg: Any, period: float = 180) -> FloatArray:
    return np.abs((one_deg - other_deg + period / 2) % period - period / 2)


def shapes(study: Study) -> dict[str, Any]:
    fits, good = study.gabors, study.gabors.accepted(study.planes.shape[1])
    nx, ny = fits.width * fits.frequency, fits.length * fits.frequency
    return {
        "gabor_fit": fits.explained,
        "accepted_share": good,
        "nx": only(good, nx),
        "ny": only(good, ny),
        "broad_share": only(good, nx < BROAD_NX),
    }


def tuning(study: Study) -> dict[str, Any]:
    planes = study.planes
    (frequency, orientation), (octaves, degrees) = spectra.spectral_peaks(planes), spectra.bandwidths(planes)
    _, _, width, length = spectra.envelopes(planes, orientation)
    tuned, energy = frequency > 0, np.square(planes).reshape(len(planes), -1)
    relative = np.log2(only(tuned, frequency) / (np.median(frequency[tuned]) if tuned.any() else 1))
    vectors = spectra.orientation_vectors(planes)
    return {
        "peak_frequency_cpp": frequency,
        "relative_frequency_octaves": relative,
        "frequency_spread_octaves": np.abs(relative),
        "bandwidth_octaves": octaves,
        "low_pass_share": octaves > spectra.WIDEST_OCTAVES - 1e-6,
        "orientation_bandwidth_deg": only(tuned, degrees),
        "orientation_deg": only(tuned, orientation),
        "orientation_selectivity": np.abs(vectors),
        "horizontal_share": tuned & (_apart(orientation, 90) <= HORIZONTAL_DEG),
        "length_px": only(tuned, length),
        "length_cycles": only(tuned, length * frequency),
        "aspect_ratio": only(tuned, length / width),
        "covered_share": np.mean(0.9 * energy.sum(1, keepdims=True) > np.sort(energy)[:, ::-1].cumsum(1), 1),
    }


def motion(study: Study) -> dict[str, Any]:
    fields = study.fields
    films = fields[np.arange(len(fields)), :, np.square(fields).sum((1, 3, 4)).argmax(1)]
    spatial, temporal, index = spectra.motion_tuning(films)
    spatial = only(spatial > 0, spatial)
    # Speed is one frequency over the other, so it falls with the spatial one by definition. The temporal one need not.
    finer = spatial > np.nanmedian(spatial)
    return {
        "direction_index": only(spatial > 0, index),
        "spatial_frequency_cpp": spatial,
        "temporal_frequency_cpf": temporal,
        "speed_ppf": temporal / spatial,
        "coarse_speed_ppf": only(~finer, temporal / spatial),
        "fine_speed_ppf": only(finer, temporal / spatial),
        "coarse_temporal_cpf": only(~finer, temporal),
        "fine_temporal_cpf": only(finer, temporal),
    }


def colour(study: Study) -> dict[str, Any]:
    kind, planes = study.colour_shares.argmax(1), study.planes
    frequency, energy = (
        spectra.spectral_peaks(planes)[0],
        np.square(planes) / np.square(planes).sum((1, 2), keepdims=True),
    )
    y, x = np.indices(planes.shape[1:])
    places = x + 1j * y - (energy * (x + 1j * y)).sum((1, 2), keepdims=True)
    size = 2 * np.sqrt((energy * np.abs(places) ** 2).sum((1, 2)))
    red, blue = np.einsum("ac,utcyx->autyx", OPPONENT[1:], study.cells.fields("bases")).reshape(2, len(kind), -1)
    return {
        "luminance_share": kind == 0,
        "red_green_share": kind == 1,
        "blue_yellow_share": kind == 2,
        "colour_purity": study.colour_shares.max(1),
        "double_opponent_share": only(kind > 0, np.abs(planes.sum((1, 2))) < np.abs(planes).sum((1, 2)) / 2),
        "luminance_frequency_cpp": only(kind == 0, frequency),
        "colour_frequency_cpp": only(kind > 0, frequency),
        "luminance_size_px": only(kind == 0, size),
        "colour_size_px": only(kind > 0, size),
        "colour_axis_deg": only(kind > 0, np.angle(((red - 1j * blue) ** 2).sum(1), deg=True) / 2 % 180),
    }


def eyes(study: Study) -> dict[str, Any]:
    fields, side = study.fields[:, 0], study.fields.shape[-1]
    norms = np.linalg.norm(fields, axis=(2, 3))
    dominance = norms[:, 1] / norms.sum(1)
    left, right = (fit_gabors(one) for one in fields.swapaxes(0, 1))
    binocular = np.abs(dominance - 0.5) < 0.25
    both = binocular & left.accepted(side) & right.accepted(side)
    # Past 180 degrees, a Gabor is its own mirror image.
    turn, angle = (
        np.where(np.abs(left.orientation_deg - right.orientation_deg) > 90, -1, 1),
        np.radians(left.orientation_deg),
    )
    offset = (right.x - left.x) * np.cos(angle) + (right.y - left.y) * np.sin(angle)
    own_phase = turn * right.phase_deg - left.phase_deg
    phase = _apart(own_phase, 360 * right.frequency * offset, 360)
    upright = both & (_apart(left.orientation_deg, 90) > 30)
    kinds = {"tuned excitatory": phase < 45, "tuned inhibitory": phase > 135}
    tuned = disparity_curves(fields, REACH_PX)
    odd = (phase >= 45) & (phase <= 135)
    kinds |= {"near": odd & (tuned.argmax(1) < REACH_PX), "far": odd & (tuned.argmax(1) > REACH_PX)}
    depth = np.ptp(tuned, axis=1) / tuned.max(1)
    examples = np.full((len(kinds), tuned.shape[1]), np.nan)
    for row, members in zip(examples, (np.flatnonzero(upright & one) for one in kinds.values()), strict=True):
        if len(members):
            middle = tuned[members[np.argsort(depth[members])[len(members) // 2]]]
            row[:] = middle / middle.max()
    return {
        "ocular_dominance": dominance,
        "binocular_share": binocular,
        "orientation_difference_deg": only(both, _apart(left.orientation_deg, right.orientation_deg)),
        "frequency_difference_octaves": only(both, np.abs(np.log2(left.frequency / right.frequency))),
        "phase_disparity_deg": only(both, _apart(own_phase, 0, 360)),
        "position_disparity_px": only(both, np.abs(offset)),
        "excitatory_share": only(upright, kinds["tuned excitatory"]),
        "inhibitory_share": only(upright, kinds["tuned inhibitory"]),
        "near_far_share": only(upright, odd),
        "disparity_curves": curves(examples, ("kind", list(kinds)), ("disparity_px", range(-REACH_PX, REACH_PX + 1))),
    }


def _forms(medians: str, means: str) -> dict[str, Any]:
    return dict.fromkeys(medians.split(), "median") | dict.fromkeys(means.split(), "mean")


LINEAR = "linear units"
GROUPS = [
    Group(shapes, _forms("gabor_fit nx ny", "accepted_share broad_share"), LINEAR, lambda one: one.is_linear),
    Group(
        tuning,
        _forms(
            "peak_frequency_cpp relative_frequency_octaves bandwidth_octaves orientation_bandwidth_deg "
            "orientation_selectivity length_px length_cycles aspect_ratio covered_share",
            "frequency_spread_octaves horizontal_share low_pass_share",
        )
        | {"orientation_deg": "angle"},
        LINEAR,
        lambda one: one.is_linear,
    ),
    Group(
        motion,
        _forms(
            "direction_index spatial_frequency_cpp temporal_frequency_cpf speed_ppf",
            "coarse_speed_ppf fine_speed_ppf coarse_temporal_cpf fine_temporal_cpf",
        ),
        f"{LINEAR} with several frames",
        lambda one: one.is_linear and one.patches.frames > 1,
    ),
    Group(
        colour,
        _forms(
            "colour_purity luminance_frequency_cpp colour_frequency_cpp luminance_size_px colour_size_px",
            "luminance_share red_green_share blue_yellow_share double_opponent_share",
        )
        | {"colour_axis_deg": "angle"},
        f"{LINEAR} in colour",
        lambda one: one.is_linear and one.in_colour,
    ),
    Group(
        eyes,
        _forms(
            "ocular_dominance orientation_difference_deg frequency_difference_octaves phase_disparity_deg "
            "position_disparity_px",
            "binocular_share excitatory_share inhibitory_share near_far_share",
        )
        | {"disparity_curves": "curves"},
        f"{LINEAR} with two eyes",
        lambda one: one.is_linear and one.scenes.channels == "stereo",
    ),
]
