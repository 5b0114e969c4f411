"""Mechler & Ringach (2002): a threshold alone can split one population into simple and complex cells."""

from typing import Any

import numpy as np

from neurosim.analysis.tuning import modulation
from neurosim.experiments.coding.study import Group, Study, curves, only
from neurosim.model.arrays import FloatArray
from neurosim.model.seeds import named_rng

EDGES = np.linspace(0, 2, 11)  # of F1/F0, as the monkey's
DRAWS = 1000


def modulation_ratios(chi: FloatArray, exponent: float) -> FloatArray:
    """F1/F0 of the rate [cos t - chi]+ ^ exponent, where `chi` is (threshold - mean) / amplitude. NaN if silent."""
    known, phases = np.linspace(-1, 1, 401)[:-1], (np.arange(2048) + 0.5) * 2 * np.pi / 2048
    known = np.concatenate([-np.geomspace(1e4, 1, 400, endpoint=False), known])
    ratios = modulation(np.maximum(np.cos(phases) - known[:, None], 0) ** exponent, phases, 2 * np.pi)
    return np.where(chi < 1, np.interp(chi, known, ratios), np.nan)


def dichotomy(study: Study) -> dict[str, Any]:
    keys, rng = study.recipe.threshold, named_rng(study.seed, "cells")
    distance, amplitude = rng.standard_normal((2, keys.cells))
    chi = keys.scale * distance / (np.abs(amplitude) if keys.law == "cauchy" else 1)
    axis = np.linspace(-5, 1, 121)[:-1]
    ratios, transfer = (
        modulation_ratios(one, keys.exponent) if keys.rectify else 1 / np.abs(one).clip(1e-9) for one in (chi, axis)
    )
    firing = ratios[np.isfinite(ratios)]
    counts = np.histogram(firing, EDGES)[0] + 0.5
    counts = np.vstack([counts, rng.multinomial(len(firing), counts / counts.sum(), DRAWS) + 0.5])
    return {
        "spike_f1_f0": ratios,
        "simple_share": only(np.isfinite(ratios), ratios > 1),
        "chi": only(np.abs(chi) < 10, chi),
        "peak_over_trough": np.minimum(counts[:, :4].max(1), counts[:, 6:].max(1)) / counts[:, 4:6].mean(1),
        "transfer": curves([only(transfer <= 2, transfer)], ("cells", ["all"]), ("chi", axis)),
    }


GROUPS = [
    Group(
        dichotomy,
        {
            "spike_f1_f0": "median",
            "simple_share": "mean",
            "chi": "median",
            "peak_over_trough": "draws",
            "transfer": "curves",
        },
    )
]
