"""Runs a task for every seed and condition, and takes intervals over the seeds."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from neurosim.analysis.statistics import mean_interval, ratio_interval, share_interval, with_ends
from neurosim.experiments.measures.pictures import image_rows
from neurosim.experiments.outcome import OWN_MODEL, Outcome
from neurosim.experiments.plasticity.base import Lab, Trial
from neurosim.experiments.plasticity.protocol import CONTRASTS, LearningProtocol
from neurosim.io.images.source import unwrap_images
from neurosim.io.resources import ordered_map, thread_count
from neurosim.jobs.work import Work
from neurosim.model.arrays import Scalar
from neurosim.model.responder import silent
from neurosim.model.result import Findings
from neurosim.model.seeds import named_rng

Job = tuple[int, str]
"""The number of a seed, and the name of a condition."""


def _prepare(protocol: LearningProtocol, lab: Lab, seeds: list[int]) -> Callable[[Job], dict[str, Any]]:
    run = protocol.task.prepare(lab)

    def trial(job: Job) -> dict[str, Any]:
        done = run(seeds[job[0]], protocol.conditions[job[1]], job[0] == 0)
        return vars(done if job[0] == 0 else Trial(done.values, done.curves))

    return trial


def run_learning(protocol: LearningProtocol, lab: Lab, work: Work) -> Outcome:
    """Pictures and weights are those of the first seed."""
    task, names = protocol.task, list(protocol.conditions)
    seeds = named_rng(lab.seed, "seeds").integers(2**31, size=protocol.seeds).tolist()
    trial, jobs = _prepare(protocol, lab, seeds), list(itertools.product(range(len(seeds)), names))
    threaded = task.side_by_side and lab.engine == "numba"  # Brian2 sets signal handlers, and needs the main thread
    here = partial(ordered_map, trial, threads=thread_count(lab.jobs)) if threaded else partial(map, trial)
    finished = work.each(
        lab.origin,
        jobs,
        here,
        partial(_prepare, protocol, replace(lab, jobs=1, progress=silent, on_worker=True), seeds),
    )
    trials: dict[str, list[Trial]] = {name: [] for name in names}
    lab.progress(lab.origin, 0, len(jobs))
    for number, ((_, name), done) in enumerate(zip(jobs, finished, strict=True), 1):
        trials[name].append(Trial(**done))
        lab.progress(lab.origin, number, len(jobs))
    source = None if lab.pictures is None else unwrap_images(lab.pictures)
    source_name = Path(source).resolve().name if isinstance(source, str | Path) else "those given"
    shown = {"pictures": task.stand_in if lab.pictures is None else source_name} if task.stand_in else {}
    findings = Findings({"seeds": len(seeds), **shown, **lab.summary}, _arrays(trials, seeds) | _pictures(trials))
    for measure in (one for one in task.makes["conditions"] if one in findings.analysis):
        findings.add(Findings(_summarise(measure, findings.analysis[measure], protocol.contrasts.get(measure))))
    findings.panels = [panel for panel in protocol.shown_panels if panel.data in findings.analysis]
    attributes: dict[str, Scalar] = {"rows": ",".join(names), "engine": lab.engine}
    attributes |= {"stand_in": task.stand_in} if task.stand_in and lab.pictures is None else {}
    own = {} if task.uses_model else OWN_MODEL
    return Outcome(attributes | own, findings)


def _arrays(trials: dict[str, list[Trial]], seeds: list[int]) -> dict[str, xr.DataArray]:
    first, axes = next(iter(trials.values()))[0], {"condition": list(trials), "seed": seeds}
    arrays = {
        key: xr.DataArray([[one.values[key] for one in row] for row in trials.values()], axes, list(axes))
        for key in first.values
    }
    for key, one in first.curves.items():
        values = [[trial.curves[key].to_numpy() for trial in row] for row in trials.values()]
        arrays[key] = xr.DataArray(values, axes | dict(one.coords), [*axes, *one.dims])
    if first.weights is not None:
        weights = np.array([row[0].weights for row in trials.values()], np.float32)
        arrays["weights"] = xr.DataArray(weights, {"condition": list(trials)}, ["condition", "unit", "afferent"])
    return arrays


def _pictures(trials: dict[str, list[Trial]]) -> dict[str, xr.DataArray]:
    """A row without a name is its condition's. Others are the same in all."""
    arrays = {}
    for key in next(iter(trials.values()))[0].pictures:
        rows = {
            row or name.replace("_", " "): tiles
            for name, own in trials.items()
            for row, tiles in own[0].pictures[key].items()
        }
        if names := [row for row, tiles in rows.items() for _ in tiles]:
            arrays[key] = image_rows([tile for tiles in rows.values() for tile in tiles], names)
    return arrays


def _summarise(measure: str, array: xr.DataArray, contrast: str | None) -> dict[str, Scalar]:
    """The first condition's value also stands under the measure's bare name."""
    rows = dict(zip(array["condition"].to_numpy().tolist(), array.to_numpy(), strict=True))
    interval = share_interval if array.dtype == bool else mean_interval
    (_, main), *others = rows.items()
    found: dict[str, Any] = {measure: interval(main)}
    found |= {f"{measure}_{name}": interval(values) for name, values in rows.items()}
    for name, values in others if contrast else ():
        pair = main.astype(float), values.astype(float)
        paired = ratio_interval(*pair) if contrast == "ratio" else mean_interval(pair[0] - pair[1])
        found[f"{measure}_{CONTRASTS[contrast or '']}_{name}"] = paired
    summary: dict[str, Scalar] = {}
    for key, three in found.items():
        summary |= with_ends(key, three) if np.isfinite(three).all() else {}
    return summary
