"""Runs a sweep: on a model, on recorded cells, or on both."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr

from neurosim.datasets import published_recordings
from neurosim.errors import NeurosimError
from neurosim.experiments.claim_keys import validate_claim_layers
from neurosim.experiments.controls import with_controls
from neurosim.experiments.findings import analyse, check_analysis
from neurosim.experiments.materials import gather_materials
from neurosim.experiments.outcome import Outcome, Responses
from neurosim.experiments.protocol import PICTURE_SETS, AnyProtocol, Protocol
from neurosim.experiments.recorded import analyse_cells, shown_by, sweep_as_recorded
from neurosim.experiments.rig import Rig
from neurosim.experiments.session import Session
from neurosim.experiments.spikes import example_raster, spike_times
from neurosim.experiments.subject import Subject
from neurosim.experiments.sweep import Plan
from neurosim.io import bundled
from neurosim.io.pictures import Images
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.options import ReaderOptions
from neurosim.io.recordings.responses import read_responses
from neurosim.io.recordings.sources import Source
from neurosim.io.toml import to_toml
from neurosim.model.arrays import Scalar
from neurosim.model.recordings import CELLS, FIELD, Recordings
from neurosim.model.result import Findings
from neurosim.model.seeds import named_rng


def run_on_cells(
    protocol: Protocol,
    origin: str,
    source: Source,
    units: Source | None,
    options: ReaderOptions,
    data: Images | None,
    seed: int,
) -> Outcome:
    """Compute the measures of a protocol from the responses in `source`."""
    validate_claim_layers(protocol, origin)
    protocol_plan = _plan(protocol, origin, data)
    protocol, lacking = sweep_as_recorded(protocol, protocol_plan, source, options)
    plan = _plan(protocol, origin, data, of_cells=True)
    for name, sweep in protocol_plan.sweeps.items():  # the order of a table's rows does not choose the reference
        plan.sweeps[name] = replace(plan.sweeps[name], listed=sweep.listed)
    shown = shown_by(plan, lacking)
    context = ReadContext(shown, options)
    recordings = read_responses(source, context, units)
    context.log.validate_options_used(options, recordings.origin)
    findings = analyse_cells(protocol, plan, recordings, seed)
    findings.summary |= {"taken_as_constant": ", ".join(lacking)} if lacking else {}
    described = {"model": "none", "engine": "none", "responses": recordings.origin}
    # The protocol's fixed values need not be those that the cells saw.
    kept = {"id", "block", *shown.parameters}
    recordings = replace(recordings, stimuli={key: one for key, one in recordings.stimuli.items() if key in kept})
    return Outcome(described_as(protocol, origin) | described, findings, Responses.of_cells(recordings))


def _plan(
    protocol: Protocol, origin: str, data: Images | None, of_cells: bool = False, nyquist_cpd: float = np.inf
) -> Plan:
    plan = Plan(protocol.blocks, protocol.recording.blanks, gather_materials(protocol, data), origin, nyquist_cpd)
    check_analysis(protocol, plan, of_cells)
    return plan


def described_as(protocol: AnyProtocol, origin: str) -> dict[str, Scalar]:
    return {"name": Path(origin).stem, "title": protocol.description or origin, "protocol": to_toml(protocol)}


def _beside(outcome: Outcome, protocol: Protocol, plan: Plan, cells: Recordings, seed: int) -> Outcome:
    """The cells join the layers in every finding. Their responses, to stimuli of their own, are a part."""
    blanks = np.full((plan.blanks, *cells.responses.shape[1:]), np.nan)
    found = analyse_cells(protocol, plan, replace(cells, responses=np.vstack([cells.responses, blanks])), seed)
    findings = outcome.findings
    findings.summary |= found.summary
    for name, array in found.analysis.items():
        both = [findings.analysis[name], array] if name in findings.analysis else [array]
        both = [one.assign_coords(number=one["number"].astype(str)) if "number" in one.coords else one for one in both]
        findings.analysis[name] = xr.concat(both, array.dims[0], "all", "minimal", join="exact")
    assert outcome.responses
    rows = ",".join([*outcome.responses.rates, CELLS])
    part = Outcome({"title": cells.origin}, Findings(), Responses.of_cells(cells))
    return replace(outcome, attributes={**outcome.attributes, "rows": rows}, parts={CELLS: part})


def _counts(session: Session, protocol: Protocol) -> dict[str, int | None]:
    """A protocol's cortical areas are passed over if the subject lacks them. If none is left, all are recorded."""
    subject, units = session.subject, protocol.units
    layers = subject.select(session.layers, session.areas)
    if not layers:
        layers = subject.select(units.layers or (), subject.without_lacking(units.areas or ()))
    whole = subject.select(session.layers)
    return {name: None if name in whole else units.count for name in layers or subject.select((), list(subject.areas))}


def run_sweep(session: Session, protocol: Protocol, origin: str, files: list[Path]) -> Outcome:
    nyquist = session.subject.retina.pixels_per_deg / 2
    plan = _plan(protocol, origin, None if protocol.recordings else session.data, nyquist_cpd=nyquist)
    cells = published_recordings.zhang_desimone(files, protocol.recording.counted_ms) if files else None
    if cells and len(cells.responses) != plan.count:
        raise NeurosimError(f"{origin}: shows {plan.count} stimuli, and the cells saw {len(cells.responses)}.")
    outcome = _record(session, protocol, plan)
    return _beside(outcome, protocol, plan, cells, session.seed) if cells else outcome


def _record(session: Session, protocol: Protocol, plan: Plan) -> Outcome:
    subject, counts, recording = session.subject, _counts(session, protocol), protocol.recording
    if recording.times is None:
        subject.require_stills()
    if protocol.controls and subject.model:
        pictures: Images = bundled.PHOTOGRAPHS if protocol.pictures in PICTURE_SETS else protocol.pictures
        if session.data is not None and protocol.shows_pictures and not protocol.recordings:
            pictures = session.data
        model = with_controls(
            subject.model, list(counts), protocol.controls, pictures, session.seed, session.jobs, session.progress
        )
        subject = Subject.of_network(model, str(subject.attributes["engine"]), session.jobs)
        added = {f"{name}_{control}": count for name, count in counts.items() for control in protocol.controls}
        counts |= {name: count for name, count in added.items() if name in subject.layers}
    rig = Rig(subject, plan, protocol.units, counts, protocol.background, session.seed, session.progress)
    rates, of_layer = rig.record(recording, session.work), {name: rig.labels["layer"] == name for name in rig.units}
    observed, spikes = recording.observe(rates, of_layer, plan, session.seed)
    findings = analyse(protocol, rig, rates, observed)
    spans = dict(zip(("field_width_deg", "field_height_deg"), rig.screen.span_deg, strict=True))
    findings.summary = {"trials": recording.trials, **spans, **findings.summary}
    columns = dict(zip(FIELD, rig.fields.T, strict=True))
    columns |= {key: column.astype(np.float32) for key, column in rig.labels.items() if key.endswith("_deg")}
    by_layer, rasters = {name: rates[:, :, here] for name, here in of_layer.items()}, {}
    if spikes and (times := recording.times) is not None:
        for name, some in spikes.items():
            rasters[name] = spike_times(some, times, recording.bin_ms, named_rng(session.seed, f"spike times {name}"))
        areas = {name: rig.responder.units[name].area for name in spikes}
        findings.add(example_raster(by_layer, rasters, areas, float(times[-1])))
    responses = Responses(
        plan.table(),
        rig.responder.units,
        rig.units,
        by_layer,
        recording.times,
        recording.order(len(plan), session.seed),
        {name: {key: column[here] for key, column in columns.items()} for name, here in of_layer.items()},
        spikes,
        rasters,
    )
    screen = {"pixels_per_deg": rig.screen.pixels_per_deg, "background": rig.screen.background}
    return Outcome(screen, findings, responses)
