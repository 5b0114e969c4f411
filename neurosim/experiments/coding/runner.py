"""Takes a coding protocol's measures in each condition, and their intervals."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from neurosim.analysis.statistics import bootstrap, cumulative_gaps, distance, mean_interval, with_ends
from neurosim.errors import NeurosimError
from neurosim.experiments.claims import Claim
from neurosim.experiments.coding.pictures import mosaics, tiles
from neurosim.experiments.coding.protocol import FIELDS, MEASURES, CodingProtocol
from neurosim.experiments.coding.recipe import Method
from neurosim.experiments.coding.study import Study
from neurosim.experiments.outcome import OWN_MODEL, Outcome
from neurosim.io.pictures import Images
from neurosim.jobs.work import Work
from neurosim.learning.coding.cells import learner_class
from neurosim.learning.coding.scenes import Unavailable
from neurosim.model.arrays import FloatArray, Scalar
from neurosim.model.responder import Progress, silent
from neurosim.model.result import Findings, Histogram, Verdict
from neurosim.model.seeds import named_rng
from neurosim.model.summary import extend_summary

AXES = {"scenes": "scene", "draws": "draw"}  # and otherwise units


def _condition(
    protocol: CodingProtocol, origin: str, data: Images | None, seed: int, jobs: int | None, progress: Progress,
    shelf: dict[str, Any], name: str,
) -> dict[str, Any]:  # fmt: skip
    """Its measures, scenes, arrays and summary; or why it is skipped."""
    recipe = protocol.conditions[name]
    study = Study(name, recipe, data, recipe.steps(protocol.measures), seed, jobs, progress, shelf)
    try:
        done: dict[str, Any] = {"found": _measure(protocol, study), "analysis": {}, "summary": {}}
    except Unavailable as error:
        return {"skipped": str(error)}
    except NeurosimError as error:
        raise NeurosimError(f"{origin}, condition {name}: {error}") from None
    if study.scenes:
        done |= {"scenes": study.scenes.text, "stand_in": study.scenes.stand_in}
    if protocol.learns:
        learner, done["analysis"] = study.cells.learner, study.cells.arrays(name)
        done["summary"] |= {f"patches_{name}": len(study.patches[0].values), f"iterations_{name}": learner.n_iter_}
        done["summary"] |= {} if learner.converged_ else {f"{name}_warning": learner.complaint}
    return done


def run_coding(
    protocol: CodingProtocol, origin: str, data: Images | None, seed: int, jobs: int | None, progress: Progress,
    work: Work,
) -> Outcome:  # fmt: skip
    """A condition is skipped if the pictures are not of its kind, unless that is so for all."""
    _check_parameters(protocol, origin)
    taken: dict[str, dict[str, Any]] = {name: {} for name in protocol.forms}
    findings, texts, stand_ins, skipped = Findings(), {}, {}, {}  # type: ignore[var-annotated]
    condition, every = partial(_condition, protocol, origin, data, seed), list(protocol.conditions)
    here = partial(map, partial(condition, jobs, progress, {}))
    finished = work.each(origin, every, here, lambda: lambda name: condition(1, silent, {}, name))
    progress(origin, 0, len(every))
    for number, (name, done) in enumerate(zip(every, finished, strict=True), 1):
        progress(origin, number, len(every))
        if "skipped" in done:
            skipped[name] = done["skipped"]
            continue
        for key, found in done["found"].items():
            if key in taken and np.isfinite(found).any():
                taken[key][name] = found
        if "scenes" in done:
            texts[name] = done["scenes"]
            stand_ins |= {name: done["scenes"]} if done["stand_in"] else {}
        findings.add(Findings(done["summary"], done["analysis"]))
    if not (names := [name for name in protocol.conditions if name not in skipped]):
        raise NeurosimError(f"{origin}: {next(iter(skipped.values()))}")
    summary: dict[str, Scalar] = {"conditions": len(names)}
    summary |= {"pictures": "; ".join(dict.fromkeys(texts.values()))} if texts else {}
    summary |= {f"{name}_skipped": text for name, text in skipped.items()}
    for key, form in protocol.forms.items():
        if key.endswith("_gain"):
            others = dict(taken[key.removesuffix("_gain")])
            base = others.pop(protocol.baseline or "", ())
            taken[key] = {name: one - base for name, one in others.items() if len(one) == len(base)}
        if taken[key]:
            findings.analysis[key] = _joined(taken[key], form)
            extend_summary(summary, _summarise(key, form, taken[key], protocol.monkey.get(key), names[0], seed))
    extend_summary(summary, findings.summary)
    findings.summary = summary
    findings.panels = [
        one for one in protocol.shown_panels if {one.data, one.against or one.data} <= set(findings.analysis)
    ]
    findings.claims = [_judged(claim, findings.summary, names, stand_ins) for claim in protocol.claims]
    return Outcome({"rows": ",".join(names), "engine": "none", **OWN_MODEL}, findings)


def _check_parameters(protocol: CodingProtocol, origin: str) -> None:
    methods = [one.learner for one in protocol.conditions.values()] if protocol.learns else []
    for key in (key for key in Method.model_fields if key != "name"):
        names = {one.name for one in methods if getattr(one, key) is not None}
        if names and not any(key in learner_class(name)().get_params() for name in names):
            raise NeurosimError(f"{origin}: learner.{key} does nothing for {min(names)}. Leave it out.")


def _measure(protocol: CodingProtocol, study: Study) -> dict[str, Any]:
    found = {FIELDS: tiles(study)} if protocol.learns else {}
    for name in protocol.measures:
        if name not in found and MEASURES[name].apply(study.recipe):
            found |= MEASURES[name].take(study)
    return found


def _joined(rows: dict[str, Any], form: str) -> xr.DataArray:
    """Conditions may differ in their units, or their curves' axes, and are then filled up with NaN."""
    if form == FIELDS:
        return mosaics(rows)
    if form == "curves":
        first, conditions = next(iter(rows.values())), xr.DataArray(list(rows), dims="condition", name="condition")
        joined = xr.concat(list(rows.values()), conditions, join="outer")
        series = dict.fromkeys(name for one in rows.values() for name in one[first.dims[0]].to_numpy().tolist())
        return joined.sel({first.dims[0]: list(series)})
    longest = max(map(len, rows.values()))
    values = [np.pad(np.asarray(one, float), (0, longest - len(one)), constant_values=np.nan) for one in rows.values()]
    statistic = {"scenes": "mean", "draws": "estimate"}.get(form, form)
    return xr.DataArray(
        values,
        {"condition": list(rows)},
        ["condition", AXES.get(form, "unit")],
        attrs={} if form == "angle" else {"statistic": statistic},
    )


def _summarise(
    key: str, form: str, rows: dict[str, Any], monkey: float | Histogram | None, first: str, seed: int
) -> dict[str, Scalar]:
    """The first condition's value also stands under the measure's bare name."""
    summary: dict[str, Scalar] = {}
    for name, row in rows.items() if form not in (FIELDS, "angle", "curves") else ():
        values = np.asarray(row, float)
        if len(values := values[np.isfinite(values)]) < 2:
            continue
        found = {key: _interval(form, values, named_rng(seed, key))}
        if isinstance(monkey, Histogram):
            found[f"{key}_distance"] = bootstrap(distance, cumulative_gaps(values, monkey).T, named_rng(seed, key))
        for start, three in found.items():
            summary |= (with_ends(start, three) if name == first else {}) | with_ends(f"{start}_{name}", three)
    return summary


def _interval(form: str, values: FloatArray, rng: np.random.Generator) -> tuple[Any, ...]:
    if form == "draws":
        return values[0], *np.percentile(values[1:], [2.5, 97.5])
    return mean_interval(values) if form == "scenes" else bootstrap(getattr(np, form), values, rng)


def _judged(claim: Claim, summary: dict[str, Scalar], names: list[str], stand_ins: dict[str, str]) -> Verdict:
    """A verdict says so if it rests on a stand-in, or on a search that did not end."""
    longest_first, verdict = sorted(names, key=len, reverse=True), claim.judge(summary)
    own = [next((one for one in longest_first if key.endswith(f"_{one}")), names[0]) for key in claim.keys]
    notes = [f"on {stand_ins[one]}" for one in own if one in stand_ins]
    notes += [f"{one} did not converge" for one in own if f"{one}_warning" in summary]
    if notes and verdict.measured:
        return verdict.model_copy(update={"claim": f"{verdict.claim} ({'; '.join(dict.fromkeys(notes))})"})
    return verdict
