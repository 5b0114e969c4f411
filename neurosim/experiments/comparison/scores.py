"""From predictions to findings: scores, ceilings, intervals and paired differences."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import xarray as xr

from neurosim.analysis import agreement
from neurosim.analysis.agreement import correlations, interval, medians
from neurosim.analysis.statistics import with_ends
from neurosim.experiments.comparison.candidates import BEST, PIXELS, SHUFFLED, Candidates, Row
from neurosim.experiments.comparison.design import Design
from neurosim.experiments.comparison.predictions import HeldOutPredictions, Predictions
from neurosim.model.arrays import FloatArray, Scalar
from neurosim.model.recordings import Recordings
from neurosim.model.result import CEILING, Findings, Panel
from neurosim.model.seeds import named_rng
from neurosim.model.summary import extend_summary

MIN_CEILING = 0.2  # a neuron below it has no normalised score, which would be noise over noise
NO_CEILING = "no ceiling"


def with_interval(key: str, draws: FloatArray) -> dict[str, Scalar]:
    return with_ends(key, interval(draws)) if draws[0] == draws[0] else {}


def pairs_of(winners: Sequence[str], others: Iterable[str] = ()) -> list[tuple[str, str]]:
    """Each two models' winners; and the winner of all, which comes last, with pixels and with `others`."""
    overall = winners[-1:]
    return [
        *itertools.combinations(winners[:-1], 2),
        *itertools.product(overall, [PIXELS]),
        *itertools.product(others, overall),
    ]


def by_row(values: Mapping[str, FloatArray], rows: Iterable[Row], key: str, **axes: object) -> xr.DataArray:
    """`key` is what follows a row's name in the summary."""
    areas = {row.name: row.area for row in rows}
    coords = {"layer": list(values), "area": ("layer", [areas.get(name, "") for name in values]), **axes}
    return xr.DataArray(np.array(list(values.values())), coords, ["layer", *axes], attrs={"key": key})


def score(
    recordings: Recordings,
    design: Design,
    predictions: Predictions | None,
    fits: Mapping[str, HeldOutPredictions],
    candidates: Candidates,
) -> tuple[Findings, dict[str, FloatArray]]:
    """Also return each row's median r in every draw. Draws resample both the neurons and the groups of stimuli."""
    findings, rng, ids = Findings(), named_rng(design.seed, "bootstrap"), recordings.neurons["id"].astype(str)
    weights = agreement.resampled(design.groups, rng)
    neurons = np.vstack([np.arange(len(ids)), rng.integers(len(ids), size=(len(weights) - 1, len(ids)))])
    predicted = dict(predictions.of_row) if predictions else {}
    controls, winners = {PIXELS: predicted.pop(PIXELS)} if predictions else {}, []
    for name, contest in predictions.contests.items() if predictions else ():
        predicted[name], chosen = predictions.best_of(contest)  # type: ignore[union-attr]
        findings.summary[f"{name}_layer"] = Counter(chosen).most_common(1)[0][0]
        winners.append(name)
    predicted |= {**fits, **controls}
    r = {name: correlations(held_out.aligned, design.means, weights) for name, held_out in predicted.items()}
    predicted_values = {name: held_out.values for name, held_out in predicted.items()}
    ceilings = agreement.ceilings(recordings.responses, weights)
    reliable = ceilings[0] >= MIN_CEILING
    normalised = {name: np.where(reliable, one / np.maximum(ceilings, MIN_CEILING), np.nan) for name, one in r.items()}

    names = {name: same for name, same in candidates.computed_as.items() if name != PIXELS} | {name: name for name in r}
    draws = {name: medians(r[source], neurons) for name, source in names.items()}
    for name, source in names.items():
        findings.summary |= with_interval(f"{name}_median_r", draws[name])
        findings.summary |= with_interval(f"{name}_normalised_r", medians(normalised[source], neurons))
    shown = {name: one[0] for name, one in r.items()}
    if predictions:
        shuffled = np.array([correlations(x, y, weights[:1])[0] for x, y in predictions.shuffled.swapaxes(0, 1)])
        each = np.median(shuffled, axis=1)
        findings.summary |= with_interval(f"{SHUFFLED}_median_r", np.append(each.mean(), each))
        shown[SHUFFLED] = shuffled[0]
    for one, other in pairs_of(winners, fits):
        median_differences = medians(r[one] - r[other], neurons)
        extend_summary(findings.summary, with_interval(f"{one}_minus_{other}_median_r", median_differences))
    findings.summary |= with_interval(CEILING, medians(ceilings, neurons)) or {CEILING: NO_CEILING}

    stimuli, rows = recordings.stimuli["id"].astype(str), candidates.rows
    findings.analysis = {
        "r": by_row(shown, rows, "median_r", neuron=ids),
        "predictions": by_row(predicted_values, rows, "", stimulus=stimuli, neuron=ids).drop_attrs(),
        "fold": xr.DataArray(design.folds, {"stimulus": stimuli}),
    }
    caption = _SCORES + _CONTROLS * bool(predictions)
    findings.panels = [Panel(kind="scores", data="r", title="Predictivity", label="held-out r", caption=caption)]
    if findings.summary[CEILING] != NO_CEILING:
        findings.summary["neurons_normalised"] = int(reliable.sum())
        findings.analysis[CEILING] = xr.DataArray(ceilings[0], {"neuron": ids})
        first = {name: one[0] for name, one in normalised.items()}
        findings.analysis["normalised_r"] = by_row(first, rows, "normalised_r", neuron=ids)
    leader = BEST if predictions else next(iter(fits))
    findings.add(_examples(predicted_values[leader], design.means, shown[leader], ids, stimuli, leader))
    for one, other in pairs_of(winners, fits)[:1]:
        findings.add(_paired(shown, one, other, ids))
    return findings, draws


_SCORES = (
    "Each dot is a neuron: the correlation of its mean responses with predictions for stimuli that the fit never saw."
)
_CONTROLS = (
    " Best takes the layer that did best within each fold's training stimuli. Shuffled pairs stimuli and responses at "
    "random, or shifts a sequence in time. It shows the spread of chance around 0."
)


def _examples(
    predicted: FloatArray, means: FloatArray, r: FloatArray, ids: FloatArray, stimulus_ids: FloatArray, row: str
) -> Findings:
    ranked = np.argsort(r, kind="stable")
    chosen = list(dict.fromkeys(ranked[np.round(np.array([0.9, 0.5, 0.1]) * (len(r) - 1)).astype(int)].tolist()))
    titles = np.array([f"neuron {ids[neuron]}: r = {r[neuron]:.2f}" for neuron in chosen])
    coords = {"layer": titles, "area": ("layer", titles), "stimulus": stimulus_ids}
    axes = ["layer", "stimulus"]
    panel = Panel(
        kind="scatter",
        data="example_responses",
        against="example_predictions",
        title="Single neurons",
        label="mean response",
        against_label=f"held-out prediction ({row})",
        caption="A well, a typically and a poorly predicted neuron: the 90th, 50th and 10th percentiles of r.",
    )
    arrays = {panel.data: means[:, chosen].T, str(panel.against): predicted[:, chosen].T}
    return Findings({}, {name: xr.DataArray(values, coords, axes) for name, values in arrays.items()}, [panel])


def _paired(r: Mapping[str, FloatArray], one: str, other: str, ids: FloatArray) -> Findings:
    title = f"{int((r[one] > r[other]).sum())} of {len(ids)} neurons above"
    coords = {"layer": [title], "area": ("layer", [title]), "neuron": ids}
    panel = Panel(
        kind="scatter",
        data="paired_r",
        against="paired_other_r",
        title="Neuron by neuron",
        label=f"r of {one.replace('_', ' ')}",
        against_label=f"r of {other.replace('_', ' ')}",
    )
    arrays = {panel.data: r[one], str(panel.against): r[other]}
    return Findings({}, {k: xr.DataArray(v[None], coords, ["layer", "neuron"]) for k, v in arrays.items()}, [panel])
