"""Runs each circuit on the same inputs, and sets it against its ideal: the hard max, or its layer's formula."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from neurosim.engines.brian.bench import Benched, run_bench
from neurosim.errors import NeurosimError, suggest
from neurosim.experiments.circuits import inputs
from neurosim.experiments.circuits.protocol import MEASURES, CircuitProtocol
from neurosim.experiments.findings import summarise
from neurosim.experiments.outcome import Outcome
from neurosim.experiments.spikes import RASTER, raster_array
from neurosim.io.models import load_model
from neurosim.io.toml import network_from
from neurosim.model.arrays import FloatArray
from neurosim.model.layers import Pooling, Tuning
from neurosim.model.responder import Progress
from neurosim.model.result import Findings, Panel
from neurosim.model.stimuli import Stimuli
from neurosim.model.weights import Model

MEASURED_MS = 50
SETTLED, SETTLED_MS = 0.05, 20  # this near to the final value, for that long
SMOOTH_MS = 5  # against the ripple of spikes
STRENGTHS = (1, 0.5)  # of the inputs, in turn
IDEAL = "ideal"
WITH_CIRCUITS = ("gaussian", "dot-sigmoid", "softmax", "max")


def run_circuits(
    protocol: CircuitProtocol,
    origin: str,
    model: Model,
    stimuli: Stimuli,
    seed: int,
    jobs: int | None,
    progress: Progress,
) -> Outcome:
    name, dt_ms = _chosen(protocol, origin, model), model.network.dt_ms
    layers = _layers(protocol, origin, model, name)
    tunes = isinstance(model.network.layers[name], Tuning)
    formulas = {f"layers.{key}.circuit": IDEAL for key, one in model.network.layers.items() if one.circuit != IDEAL}
    natural = inputs.natural(load_model(model, formulas), name, stimuli, protocol.patterns, seed, jobs)
    if len({case.x.max() for case in natural}) == 1:
        raise NeurosimError(f"{origin}: the afferents of {name} never vary. Use other pictures, or silence nothing.")
    series = inputs.for_tuning(natural, seed) if tunes else inputs.for_max()
    cases = [*natural, *(case for one in series.values() for case in one.cases)]
    steps, watched = round(protocol.duration_ms / dt_ms), 3 * len(natural) // 4
    instant = [one.model_copy(update={"circuit": IDEAL, "tau_ms": dt_ms}) for one in layers.values() if tunes]
    done = run_bench([*layers.values(), *instant], cases, STRENGTHS, steps, dt_ms, watched, origin, progress)
    largest = np.outer([case.x.max() for case in cases], np.repeat(STRENGTHS, steps))
    rates = {key: one.rates for key, one in zip(layers, done, strict=False)}
    ideals = {key: done[len(layers) + number].rates if tunes else largest for number, key in enumerate(layers)}

    findings = _on_natural(rates, ideals, len(natural), steps, dt_ms)
    findings.summary = {"layer": name, "patterns": len(natural)}
    for measure in MEASURES:
        findings.add(Findings(summarise(measure, findings.analysis[measure], seed)))
    lines, start = rates | _distinct(ideals, layers), len(natural)
    for key, one in series.items():
        own, start = slice(start, start + len(one.cases)), start + len(one.cases)
        rows = {row: _final(all_of[own], steps, dt_ms).reshape(len(one.values), -1) for row, all_of in lines.items()}
        panel = Panel(kind="lines", data=key, title=one.title, caption=one.caption, label="output", log=one.log)
        findings.add(_lines({row: values.mean(1) for row, values in rows.items()}, one.axis, one.values, panel))
    caption = f"One of the real patterns comes on at 0, and falls to half its strength at {steps * dt_ms:g} ms."
    panel = Panel(kind="lines", data="time_course", title="In time", caption=caption, label="output")
    times = np.arange(1, 2 * steps + 1) * dt_ms
    findings.add(_lines({row: one[watched] for row, one in lines.items()}, "time_ms", times, panel))
    findings.add(_raster(dict(zip(layers, done, strict=False)), float(times[-1])))
    return Outcome({"rows": ",".join(layers), "engine": "brian2"}, findings)


def _chosen(protocol: CircuitProtocol, origin: str, model: Model) -> str:
    fitting = [key for key, one in model.network.layers.items() if one.source and one.operation in WITH_CIRCUITS]
    for name in (name for name in protocol.layer if name in fitting):
        return name
    name = protocol.layer[0]
    raise NeurosimError(f"{origin}: layer is {name}, whose operation has no circuit. {suggest(name, fitting)}")


def _layers(protocol: CircuitProtocol, origin: str, model: Model, name: str) -> dict[str, Tuning | Pooling]:
    network, layers = model.network, {}
    for key, given in protocol.circuits.items():
        changed = {f"layers.{name}": {"delay_ms": 0, "noise": 0, "adaptation": 0, **given}}
        layer = network_from(
            network.model_dump(mode="json", exclude_none=True), f"{origin}: circuits.{key}", changed
        ).layers[name]
        assert isinstance(layer, Tuning | Pooling)
        if layer.operation not in WITH_CIRCUITS or (layer.operation, layer.circuit) == ("max", IDEAL):
            raise NeurosimError(f"{origin}: circuits.{key} is nothing that Brian2 can test. Give it a circuit.")
        layers[key] = layer
    return layers


def _by_circuit(values: Mapping[str, FloatArray], axes: list[str], statistic: str | None = None) -> xr.DataArray:
    names = np.repeat(list(values), [len(one) for one in values.values()])
    coords = dict.fromkeys(("layer", "area"), (axes[0], names))
    return xr.DataArray(
        np.concatenate(list(values.values())), coords, axes, attrs={"statistic": statistic} if statistic else {}
    )


def _final(rates: FloatArray, steps: int, dt_ms: float) -> FloatArray:
    """From (case, time), at the end of the first strength."""
    return rates[:, steps - max(1, round(MEASURED_MS / dt_ms)) : steps].mean(1)


def _distinct(ideals: Mapping[str, FloatArray], layers: Mapping[str, Tuning | Pooling]) -> dict[str, FloatArray]:
    named: dict[str, FloatArray] = {}
    for key, ideal in ideals.items():
        if not any(np.array_equal(ideal, other) for other in named.values()):
            name = f"{IDEAL} {layers[key].operation if isinstance(layers[key], Tuning) else 'max'}"
            named[f"{IDEAL} of {key}" if name in named else name] = ideal
    return named


def _lines(rows: Mapping[str, FloatArray], axis: str, values: FloatArray, panel: Panel) -> Findings:
    array = _by_circuit({key: row[None] for key, row in rows.items()}, ["circuit", axis])
    return Findings(analysis={panel.data: array.assign_coords({axis: values})}, panels=[panel])


def _on_natural(
    rates: Mapping[str, FloatArray], ideals: Mapping[str, FloatArray], count: int, steps: int, dt_ms: float
) -> Findings:
    outputs, targets = ({key: _final(one[:count], steps, dt_ms) for key, one in of.items()} for of in (rates, ideals))

    def settling(key: str) -> FloatArray:
        smooth, span = (max(1, round(ms / dt_ms)) for ms in (SMOOTH_MS, SETTLED_MS))
        gaps = np.abs(uniform_filter1d(rates[key][:count, :steps], smooth, mode="nearest") - outputs[key][:, None])
        near = maximum_filter1d(gaps, span, mode="nearest", origin=-(span // 2)) < SETTLED
        return np.where(near.any(1), near.argmax(1) + 1, steps) * dt_ms

    arrays = {
        "output": _by_circuit({key: one[:, None] for key, one in outputs.items()}, ["pattern", "value"]),
        IDEAL: _by_circuit({key: one[:, None] for key, one in targets.items()}, ["pattern", "value"]),
        "error": _by_circuit({key: np.abs(outputs[key] - targets[key]) for key in rates}, ["pattern"], "mean"),
        "settling_ms": _by_circuit({key: settling(key) for key in rates}, ["pattern"], "median"),
    }
    real = "Each point is the afferents of one unit of the model, on one picture."
    return Findings(
        analysis=arrays,
        panels=[
            Panel(kind="scatter", data="output", against=IDEAL, title="Against the ideal operation", caption=real),
            Panel(kind="layers", data="error", title="Error", label="|output - ideal|", caption="On those patterns."),
            Panel(
                kind="layers", data="settling_ms", title="Time to settle", label="after the input's onset (ms)",
                caption=f"Until the output stays within {SETTLED} of its final value for {SETTLED_MS} ms.",
            ),
        ],
    )  # fmt: skip


def _raster(done: Mapping[str, Benched], duration_ms: float) -> Findings:
    named = {f"{key} {role}": spikes for key, one in done.items() for role, spikes in one.spikes.items()}
    if not named:
        return Findings()
    array = raster_array({key: (key, *spikes) for key, spikes in named.items()}, duration_ms)
    caption = "The integrate-and-fire cells of that same unit, from the lowest resting potential up."
    return Findings(
        analysis={RASTER: array}, panels=[Panel(kind="raster", data=RASTER, title="Spikes", caption=caption)]
    )
