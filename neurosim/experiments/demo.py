"""The demo: learn, probe and simulate a small network on the shipped photographs."""

import numpy as np

from neurosim.engines import make_engine
from neurosim.experiments import portrait
from neurosim.experiments.protocol import EXAMPLES, load_sweep
from neurosim.experiments.runner import Experimenter
from neurosim.experiments.subject import Subject
from neurosim.io.pictures import Pictures, as_stimuli
from neurosim.io.results import ResultWriter
from neurosim.model.responder import Progress, collect
from neurosim.model.seeds import sample_units
from neurosim.model.weights import Model

NETWORK = "standard-small"
SETTINGS = {"dt_ms": 4.0}
PROTOCOLS = {  # cut down to the small field, and to what the demo has time for
    "orientation-tuning": {"sweep.orientation_deg": {"stop": 170, "count": 18}, "sweep.frequency_cpd.count": 6},
    "position-invariance": {"fixed.size_deg": 0.8, "sweep.x_deg": {"start": -0.9, "stop": 0.9, "count": 45}},
}
DURATION_MS = 180


def demonstrate(
    model: Model, photographs: Pictures, writer: ResultWriter, seed: int, jobs: int | None, progress: Progress
) -> None:
    network, fast = model.network, make_engine(model, "numba", jobs=jobs)
    stimuli, layers = as_stimuli(photographs.items, network.retina, "fill"), network.select(areas=list(network.areas))
    units = {name: sample_units(fast.units[name].size, 200, seed, name) for name in network.order}
    steady = collect(fast.respond(stimuli, units), len(stimuli), "Photographs", progress)

    findings = portrait.filters(model)
    findings.add(portrait.learnt_weights(model, seed))
    findings.add(portrait.learnt_features(model, stimuli, seed, jobs))
    caption = (
        f"Up to 200 units a layer, on the {len(stimuli)} photographs that the model learnt from. Rates run from 0 to 1."
    )
    findings.add(portrait.distributions(fast, steady, caption))
    experimenter = Experimenter(Subject.of_network(model, jobs=jobs), (), list(network.areas), None, seed, progress)
    for name, settings in PROTOCOLS.items():
        probed = experimenter.run(load_sweep(name, settings), name).findings
        del probed.analysis[EXAMPLES], probed.panels[0]
        # Counts of units differ from one part of the demo to the next, so one row of them would mislead.
        probed.summary = {
            key: value
            for key, value in probed.summary.items()
            if key.split("_")[0] in layers and not key.endswith("_units")
        }
        findings.add(probed)

    progress("Brian2", 0, 1)
    brian, shown = make_engine(model, "brian2"), stimuli.take(np.array([0]))
    recorded = {name: units[name] for name in layers}
    times = np.arange(0, DURATION_MS + 1, network.dt_ms, dtype=float)
    courses = collect(brian.respond(shown, recorded, times), 1, "Brian2", progress)
    gap = max(float(np.abs(courses[name][0, :, -1] - steady[name][0]).max()) for name in layers)
    caption = (
        f"Brian2 integrates the rate equations after {shown.table['id'][0]} replaces a blank screen. "
        f"Each stage adds its time constant, and each area a delay. At {DURATION_MS} ms every recorded unit is within "
        f"{gap:.1e} of the numba engine's steady state."
    )
    findings.add(portrait.time_courses(brian, courses, times, caption))

    writer.record(shown.table, brian.units, recorded, [courses], times)
    writer.summary = {key: value for key, value in model.summary.items() if not key.endswith("_rule")}
    writer.summary["brian2_gap_to_steady_state"] = gap
    writer.add_findings(findings)
