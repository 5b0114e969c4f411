"""Representational similarity: does a layer find the same stimuli alike as the neurons do?"""

from collections.abc import Mapping
from functools import reduce
from operator import add

import numpy as np
import xarray as xr

from neurosim.analysis import similarity
from neurosim.analysis.agreement import resampled
from neurosim.analysis.regression import gram_of
from neurosim.experiments.comparison.candidates import HIGHEST, PIXELS, RECORDED, SHUFFLED, Candidates, Features
from neurosim.experiments.comparison.design import Grouping
from neurosim.experiments.comparison.predictions import SHUFFLES
from neurosim.experiments.comparison.scores import by_row, pairs_of, with_interval
from neurosim.model.arrays import FloatArray, IntArray
from neurosim.model.result import Findings, Panel
from neurosim.model.seeds import named_rng, sample_units
from neurosim.model.summary import extend_summary

MAX_STIMULI = 2000
MIN_PAIRS = 10


def sample_stimuli(count: int, seed: int) -> IntArray:
    return sample_units(count, MAX_STIMULI, seed, "similarity")


def compare_geometry(
    recorded: xr.DataArray,
    grouping: Grouping,
    candidates: Candidates,
    features: Features,
    references: Mapping[str, FloatArray],
    seed: int,
) -> Findings:
    """`recorded` is over `sample_stimuli`. `references` are other matrices, of all the stimuli, to score beside it."""
    stimuli = sample_stimuli(len(grouping.groups), seed)
    findings = Findings()
    # Neighboring frames are similar in any two slow signals, whether or not these are related.
    target = similarity.ranked(np.where(grouping.find_dependent_pairs(stimuli), np.nan, recorded.to_numpy()))
    if np.isfinite(target).sum() < 2 * MIN_PAIRS:
        return Findings({"similarity": f"none: too few pairs of stimuli share {similarity.MIN_NEURONS} neurons"})
    rng, every = named_rng(seed, "similarity"), np.arange(len(stimuli))
    weights = resampled(grouping.groups[stimuli], rng)
    grams = {name: gram_of(matrix, every, stimuli) for name, matrix in features.items()}

    def matrix_of(name: str) -> FloatArray:
        if name in references:
            return references[name][np.ix_(stimuli, stimuli)]
        return similarity.of_features(reduce(add, (grams[layer] for layer in layers[name])))

    layers = {row.name: row.layers for row in candidates.rows}
    distinct, contests = [row.name for row in candidates.distinct], candidates.contests(HIGHEST)
    draws = {
        name: similarity.agreement(similarity.ranked(matrix_of(name) + 0 * target), target, weights)
        for name in (*distinct, *references)
    }
    draws = {name: draws[same] for name, same in candidates.computed_as.items() if name != PIXELS} | draws
    for name, rows in contests.items():
        draws[name] = np.stack([draws[row.name] for row in rows]).max(0)
        findings.summary[f"{name}_rsa_layer"] = max((row.name for row in rows), key=lambda one: draws[one][0])
    shown = [str(findings.summary[f"{HIGHEST}_rsa_layer"]), *references, PIXELS] if contests else list(references)
    ranks = similarity.ranked(matrix_of(shown[0]))
    orders = (rng.permutation(len(stimuli)) for _ in range(SHUFFLES))
    shuffled = np.array([similarity.agreement(ranks[np.ix_(one, one)], target, weights[:1])[0] for one in orders])
    draws[SHUFFLED] = np.append(shuffled.mean(), shuffled)
    draws |= {f"{one}_minus_{other}": draws[one] - draws[other] for one, other in pairs_of(list(contests))}
    for name, values in draws.items():
        extend_summary(findings.summary, with_interval(f"{name}_rsa", values))

    listed = [*(name for name in distinct if name != PIXELS), *references, *[PIXELS] * bool(contests), SHUFFLED]
    matrices = np.array([recorded, *map(matrix_of, shown)], np.float32)
    findings.analysis = {
        "rsa": by_row({name: draws[name][0] for name in listed}, candidates.rows, "rsa"),
        "dissimilarities": xr.DataArray(matrices, {"layer": [RECORDED, *shown], **recorded.coords}),
    }
    findings.panels = [
        Panel(
            kind="scores",
            data="rsa",
            title="Representational similarity",
            label="Spearman's r with the recorded dissimilarities",
            caption="Nothing is fitted. Features are standardised, and dissimilarity is 1 minus their correlation.",
        ),
        Panel(kind="matrices", data="dissimilarities", title="Dissimilarities", caption="Of each pair of stimuli."),
    ]
    return findings
