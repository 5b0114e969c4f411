"""Fixed quadrature pairs on scenes: the envelope that slowness or sparseness prefers, and Field's best bandwidth."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from neurosim.analysis import energy
from neurosim.analysis.tuning import peak
from neurosim.errors import NeurosimError
from neurosim.experiments.coding.study import Group, Study, curves
from neurosim.io.resources import ordered_map, threads_that_fit
from neurosim.model.arrays import FloatArray, IntArray
from neurosim.model.seeds import named_rng
from neurosim.stimuli.worlds import frequencies

ANGLES = np.arange(4) * np.pi / 4
BORDER_PX, REGION_PX = 32, 192  # filters are centred this far within a scene, in squares of at most that side
SMALLEST = 0.1  # sigma over wavelength
SUPPORT = 10  # sigmas: a larger patch leaves a filter as it is
DRAWS = 500
MOST_ACTIVE = 0.05
OCTAVES = np.geomspace(0.25, 8, 16)
HALF_WIDTH = np.sqrt(2 * np.log(2)) / (2 * np.pi)  # of a Gaussian's spectrum, times its sigma


class Views(NamedTuple):
    """`pixels` are (view, time, y, x): a `region` and half the largest patch around it, mirrored past a scene."""

    pixels: FloatArray
    region: int
    scene: IntArray
    patches: Sequence[int]


def _views(study: Study, frames: int) -> Views:
    """Stills move by one pixel, across or down by turns.

    In video, a mirror image moves the other way, which would penalise large fields. So patches lie within a frame.
    """
    scenes, count, rng = study.open(frames), study.recipe.filters.views, named_rng(study.seed, "views")
    usable = [one for one in scenes.items if min(one.shape) >= 4 * BORDER_PX]
    if not usable:
        raise NeurosimError(f"{scenes.origin}: its scenes are too small. Give some of {4 * BORDER_PX} pixels a side.")
    least, patches, border = min(min(one.shape) for one in usable), study.recipe.filters.patches_px, BORDER_PX
    if frames > 1 and usable[0].frames > 1:
        if len(fitting := tuple(one for one in patches if one + BORDER_PX <= least)) < min(len(patches), 2):
            raise NeurosimError(
                f"{scenes.origin}: its frames have only {least} pixels a side, too few to compare patches. "
                f"Give larger video, or set filters.patches_px to sizes up to {least - BORDER_PX}."
            )
        patches, border = fitting, fitting[-1] // 2
    region, margin = min(REGION_PX, (least - 2 * border) // 16 * 16), patches[-1] // 2
    places = []
    for number in rng.permutation(len(usable))[:count]:
        room = np.array(usable[number].shape) - 2 * border
        starts = [border + one % region // 2 + region * np.arange(one // region) for one in room]
        every = rng.permutation(list(product(range(0, max(usable[number].frames - 1, 1), 8), *starts)))
        places += [(turn, number, *place) for turn, place in enumerate(every[:count])]
    places, side = sorted(sorted(places, key=lambda one: one[0])[:count], key=lambda one: one[1]), region + 2 * margin
    threads_that_fit(1, 40 * len(places) * frames * side**2, "Filtering the scenes", "Lower filters.views.")
    pixels, last, scene = np.empty((len(places), frames, side, side), np.float32), -1, np.empty(0)
    for view, (_, number, time, top, left) in enumerate(places):
        if number != last:
            scene, last = np.pad(usable[number].read()[:, 0], [(0, 0), *[(margin, margin)] * 2], "symmetric"), number
        for step in range(frames):
            y, x = np.add((top, left), np.roll([step * (len(scene) == 1), 0], view))
            pixels[view, step] = scene[min(time + step, len(scene) - 1), y : y + side, x : x + side]
    if (kept := pixels.any((1, 2, 3))).sum() < 2:
        raise NeurosimError(f"{scenes.origin}: is blank, or too little for an interval. Give more or larger scenes.")
    return Views(pixels if kept.all() else pixels[kept], region, np.array([one[1] for one in places])[kept], patches)


def _weights(views: Views, seed: int) -> FloatArray:
    """(draw, view): the views themselves, and then scenes drawn with replacement, or views if scenes are few."""
    groups = np.unique(views.scene if len(set(views.scene)) >= 5 else range(len(views.scene)), return_inverse=True)[1]
    count = groups.max() + 1
    drawn = np.vstack([np.ones(count), named_rng(seed, "draws").multinomial(count, np.ones(count) / count, DRAWS)])
    return drawn[:, groups] / drawn[:, groups].sum(1, keepdims=True)


def _scores(
    study: Study,
    views: Views,
    wanted: Sequence[tuple[int, float, float]],
    score: Callable[[energy.Complex], FloatArray],
) -> Iterator[tuple[tuple[int, float, float], FloatArray]]:
    """For each side, wavelength and sigma: `score` of the outputs, (orientation, view, time, place)."""
    keys, done = study.recipe.filters, 0
    for side in sorted({one[0] for one in wanted}):
        filterer, some = energy.Filterer(views.pixels, views.region, side), [one for one in wanted if one[0] == side]

        def apply(one: tuple[int, float, float], filterer: energy.Filterer = filterer) -> FloatArray:
            pairs = [energy.quadrature_pair(keys.kind, one[2], one[1], angle, one[0], keys.aspect) for angle in ANGLES]
            return score(filterer(np.array(pairs)))

        threads = threads_that_fit(study.jobs, 8 * views.pixels.size, "Filtering the scenes", "Lower filters.views.")
        with threadpool_limits(1):
            for one, scored in zip(some, ordered_map(apply, some, threads), strict=True):
                study.progress(study.name, done := done + 1, len(wanted))
                yield one, scored


def _side(sizes: Sequence[int], patch: int, wavelength: float, sigma: float, aspect: float) -> int:
    return next(one for one in sizes if one == patch or one >= SUPPORT * max(sigma * max(aspect, 1), wavelength / 3))


def _best(merits: FloatArray, axis: FloatArray) -> FloatArray:
    """Where each of (..., step) peaks, on a logarithmic axis."""
    return np.exp(peak(merits.reshape(-1, len(axis)), np.log(axis))).reshape(merits.shape[:-1])


def _slope(x: Sequence[float], logs: FloatArray) -> FloatArray:
    """Of (draw, x) on the logarithm of x."""
    centred = np.log(x) - np.log(x).mean()
    return (logs @ centred / (centred @ centred or np.nan)).round(4) + 0.0


def _with_ends(draws: FloatArray) -> FloatArray:
    return np.stack([draws[0], *np.percentile(draws[1:], [2.5, 97.5], 0)], -1)


def objectives(study: Study) -> dict[str, Any]:
    keys, views = study.recipe.filters, _views(study, 2)
    sizes, lengths = views.patches, np.array(keys.wavelengths_px)
    steps = np.arange(int(keys.steps_per_octave * np.log2(sizes[-1] / (2 * SMALLEST * lengths[0]))) + 1)
    ratios, weights = SMALLEST * 2 ** (steps / keys.steps_per_octave), _weights(views, study.seed)
    places = {
        (p, w, r): (_side(sizes, patch, length, ratio * length, keys.aspect), length, ratio * length)
        for (p, patch), (w, length), (r, ratio) in product(*map(enumerate, (sizes, lengths.tolist(), ratios.tolist())))
        if ratio * length <= patch / 2
    }
    moments = dict(_scores(study, views, sorted(set(places.values())), energy.moments))
    sparse, slow = np.full((2, len(weights), len(sizes), len(lengths), len(ratios)), np.nan)
    for place, key in places.items():
        costs = energy.objectives(np.einsum("omv,dv->dom", moments[key], weights))
        sparse[:, *place], slow[:, *place] = (one.mean(1) for one in costs)
    best = {"slowness": np.log(_best(1 / slow, ratios)), "sparseness": np.log(_best(1 / sparse, ratios))}
    last = np.take_along_axis(sparse, np.isfinite(sparse).sum(3, keepdims=True) - 1, 3)[..., 0]
    depth, sigmas = np.minimum(sparse[..., 0], last) - np.nanmin(sparse, 3), np.log(lengths)
    found: dict[str, Any] = {
        "sparse_sigma_over_wavelength": np.exp(best["sparseness"][:, -1].mean(1)),
        "slow_sigma_over_patch": np.exp((best["slowness"] + sigmas - np.log(sizes)[:, None]).mean((1, 2))),
        "sparse_depth": depth[:, -1].mean(1),
    }
    for name, logs in ("sparse", best["sparseness"]), ("slow", best["slowness"]):
        found[f"{name}_patch_exponent"] = _slope(sizes, logs.mean(2))
        found[f"{name}_wavelength_exponent"] = _slope(lengths.tolist(), logs[:, -1] + sigmas)
    both, middle, across = np.stack(list(best.values()), 1), len(lengths) // 2, ("sigma_over_wavelength", ratios)
    return found | {
        "best_by_patch": curves(_with_ends(np.exp(both.mean(3))), ("objective", list(best)), ("patch_px", sizes)),
        "best_by_wavelength": curves(
            _with_ends(np.exp(both[:, :, -1] + sigmas)), ("objective", list(best)), ("wavelength_px", lengths)
        ),
        "sparseness_curves": curves(sparse[0, -1], ("wavelength_px", [f"{one:g}" for one in lengths]), across),
        "slowness_curves": curves(1 / slow[0, :, middle], ("patch_px", sizes), across),
    }


def _most_active(outputs: energy.Complex) -> FloatArray:
    """(view,): the share of the energy that the most active units hold."""
    units = np.sort(energy.balanced_energies(outputs).swapaxes(0, 1).reshape(outputs.shape[1], -1))
    return units[:, -round(MOST_ACTIVE * units.shape[1]) :].sum(1) / np.maximum(units.sum(1), 1e-30)


def bandwidths(study: Study) -> dict[str, Any]:
    from scipy.signal.windows import hann

    keys = study.recipe.filters
    sizes, views = keys.patches_px, _views(study, 1)
    ratios = (
        2 * HALF_WIDTH / (OCTAVES * np.log(2))
        if keys.kind == "log-gabor"
        else HALF_WIDTH / np.tanh(OCTAVES * np.log(2) / 2)
    )
    wanted = [
        (_side(sizes, sizes[-1], length, ratio * length, keys.aspect), length, ratio * length)
        for length, ratio in product(keys.wavelengths_px, ratios.tolist())
    ]
    scores, weights = dict(_scores(study, views, wanted, _most_active)), _weights(views, study.seed)
    shares = (weights @ np.transpose([scores[one] for one in wanted])).reshape(len(weights), -1, len(OCTAVES)).mean(1)
    inner, radius = slice(sizes[-1] // 2, -(sizes[-1] // 2)), frequencies((views.region,) * 2)
    regions = views.pixels[:, 0, inner, inner] - views.pixels[:, 0, inner, inner].mean((1, 2), keepdims=True)
    power, edges = (
        np.abs(np.fft.rfft2(regions * np.outer(*[hann(views.region)] * 2))) ** 2,
        2.0 ** np.arange(-5, -1.9, 0.5),
    )
    bands = np.stack([power[:, np.digitize(radius, edges) == band].mean(1) for band in range(1, len(edges))], 1)
    return {
        "best_bandwidth_octaves": _best(shares, OCTAVES),
        "active_energy_share": shares.max(1),
        "spectrum_exponent": _slope(edges[1:].tolist(), np.log(weights @ bands + 1e-30) / 2),
        "bandwidth_curves": curves(_with_ends(shares)[None], ("filters", ["all"]), ("bandwidth_octaves", OCTAVES)),
    }


GREY = "grey scenes", lambda one: one.scenes.channels == "grey"
GROUPS = [
    Group(
        objectives,
        {
            **dict.fromkeys(("sparse_sigma_over_wavelength", "slow_sigma_over_patch", "sparse_depth"), "draws"),
            **{f"{a}_{b}_exponent": "draws" for a, b in product(("sparse", "slow"), ("patch", "wavelength"))},
            **dict.fromkeys(("best_by_patch", "best_by_wavelength", "sparseness_curves", "slowness_curves"), "curves"),
        },
        *GREY,
    ),
    Group(
        bandwidths,
        {
            **dict.fromkeys(("best_bandwidth_octaves", "active_energy_share", "spectrum_exponent"), "draws"),
            "bandwidth_curves": "curves",
        },
        *GREY,
    ),
]
