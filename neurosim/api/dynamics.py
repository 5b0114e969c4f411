"""The network in time."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from neurosim.api.arguments import Names, apply_pixel_max, checked_seed
from neurosim.api.recording import record_call
from neurosim.api.responses import chosen_layers, unit_numbers
from neurosim.engines import check_engine, make_engine
from neurosim.errors import NeurosimError
from neurosim.experiments.common.settings import validate_settings_have_effect
from neurosim.io.films import as_films
from neurosim.io.models import load_model, provenance
from neurosim.io.pictures import Images, open_pictures
from neurosim.io.results import Output
from neurosim.io.toml import Settings
from neurosim.model.arrays import Scalar
from neurosim.model.dynamics import lags
from neurosim.model.geometry import build_geometry
from neurosim.model.responder import Progress, Selection, check_stimuli, silent, step_ends
from neurosim.model.result import Result
from neurosim.model.seeds import sample_units
from neurosim.model.stimuli import Stimuli
from neurosim.model.weights import Model

if TYPE_CHECKING:
    from neurosim.engines.brian.shown import ShownCircuit

DURATION_MS = 250
AFTER_MS = 200  # for the end of a sequence to pass through
DEFAULT_UNIT_COUNT = 200
MAX_STEPS = 1_000_000


@record_call
def simulate(
    model: str | Path | Model,
    images: Images | Stimuli,
    output: str | Path | None = None,
    *,
    engine: str = "brian2",
    layers: Names = (),
    areas: Names = (),
    units: Mapping[str, ArrayLike] | None = None,
    count: int = DEFAULT_UNIT_COUNT,
    duration_ms: float | None = None,
    flash_ms: float | None = None,
    frame_ms: float | None = None,
    trials: int | None = None,
    spikes: bool = False,
    rate_hz: float = 100,
    spontaneous_hz: float = 0,
    bin_ms: float = 10,
    resize: bool = True,
    pixel_max: float | None = None,
    seed: int = 0,
    settings: Settings | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Result:
    """Record every time step after each image, or video, replaces a blank screen.

    Layers in `layers` are recorded whole; those of `areas`, or by default all, by a seeded sample of `count` units.
    An image stays on, or lasts `flash_ms`. With `frame_ms` the images follow one another as one rapid sequence.
    The duration is by default 250 ms, or until 200 ms after a sequence ends.
    `spikes` adds Poisson spikes, at `rate_hz` for a rate of 1, with their PSTH in bins of `bin_ms`.
    """
    from neurosim.experiments.simulation import Poisson, Simulation

    model, out = load_model(model, settings), Output(output, overwrite)
    stimuli, end_ms, notes = _stimuli(model, apply_pixel_max(images, pixel_max), flash_ms, frame_ms, resize, seed)
    dt_ms = model.network.dt_ms
    duration_ms = max(DURATION_MS, end_ms + AFTER_MS) if duration_ms is None else duration_ms
    if not dt_ms <= duration_ms <= MAX_STEPS * dt_ms:
        raise NeurosimError(f"The duration is {duration_ms:g} ms. Use from {dt_ms:g} to {MAX_STEPS * dt_ms:,.0f}.")
    times = np.append(0, step_ends(duration_ms, dt_ms))
    poisson = Poisson(rate_hz, spontaneous_hz, bin_ms)
    if not spikes and poisson != Poisson(100, 0, 10):
        raise NeurosimError("--rate-hz, --spontaneous-hz and --bin-ms describe spikes. Add --spikes.")
    selection = _selection(model, stimuli, layers, areas, units, count)
    validate_settings_have_effect(
        settings,
        model.network,
        model.origin,
        records_time=True,
        layers=[name for name in selection if name in model.network.layers],
    )
    responder = make_engine(model, engine, stimuli.shapes[0], jobs)
    simulation = Simulation(model.network, responder, stimuli, selection, times, trials, poisson if spikes else None)
    expected = timedelta(seconds=round(getattr(responder, "expected_s", 0)))
    options: dict[str, Scalar] = {"engine": check_engine(engine), "seed": seed, "resized": resize}
    options |= {key: value for key, value in (("flash_ms", flash_ms), ("frame_ms", frame_ms)) if value}
    options |= {"rate_hz": rate_hz, "spontaneous_hz": spontaneous_hz} if spikes else {}
    with out.writer("simulate", provenance(model) | options) as writer:
        simulation.write(writer, f"Recording, for about {expected}" if expected else "Recording", progress)
        lag = lags(model.network)
        writer.summary |= {f"{name}_delay_from_retina_ms": lag[name] * dt_ms for name in selection} | notes
    return out.read()


def build_circuit(
    model: str | Path | Model,
    images: Images | Stimuli,
    *,
    layers: Names = (),
    areas: Names = (),
    units: Mapping[str, ArrayLike] | None = None,
    equations: Mapping[str, str] | None = None,
    namespace: Mapping[str, Any] | None = None,
    flash_ms: float | None = None,
    frame_ms: float | None = None,
    target: str = "numpy",
    resize: bool = True,
    pixel_max: float | None = None,
    seed: int = 0,
    settings: Settings | None = None,
) -> ShownCircuit:
    """Return the real Brian2 `network`, `groups` and `synapses`, at rest and about to see the first image.

    It holds the whole of `layers` and `areas`, the `units`, and all upstream of them; by default everything.
    `equations` are added to the named layers, with constants from `namespace`. If they define `gain` or `bias`, the
    layer's drive becomes gain * f + bias. `target` is Brian2's: "numpy", or "cython" if there is a compiler.
    """
    from neurosim.engines.brian.engine import BrianEngine

    model = load_model(model, settings)
    stimuli = _stimuli(model, apply_pixel_max(images, pixel_max), flash_ms, frame_ms, resize, seed)[0]
    selection = dict.fromkeys(chosen_layers(model, layers, areas)) | unit_numbers(units)
    return BrianEngine(model, stimuli.shapes[0], target).circuit(stimuli, selection or None, equations, namespace)


def _stimuli(
    model: Model, images: Images | Stimuli, flash_ms: float | None, frame_ms: float | None, resize: bool, seed: int
) -> tuple[Stimuli, float, dict[str, Scalar]]:
    """Return the stimuli, when the last has ended, and what a summary should say about where they came from."""
    network, notes = model.network, {}
    if isinstance(images, Stimuli):
        if flash_ms is not None or frame_ms is not None:
            raise NeurosimError("Stimuli have their own frames and frame_ms. Leave flash_ms and frame_ms out.")
        stimuli, end_ms = images, 0.0
    else:
        pictures, fit = open_pictures(images), network.retina.fit if resize else "none"
        stimuli, end_ms = as_films(pictures, network.retina, fit, network.dt_ms, flash_ms, frame_ms)
        notes = pictures.summary
        if network.detectors and not end_ms:
            raise NeurosimError(f"{pictures.origin}: has stills, and this network sees motion. Give --frame-ms.")
    check_stimuli(network, stimuli, None)
    return replace(stimuli, seed=checked_seed(seed)), end_ms, notes


def _selection(
    model: Model, stimuli: Stimuli, layers: Names, areas: Names, units: Mapping[str, ArrayLike] | None, count: int
) -> Selection:
    if count < 1:
        raise NeurosimError(f"--count is {count}. Record 1 or more units a layer.")
    given = dict.fromkeys(chosen_layers(model, layers, ())) | unit_numbers(units)
    if given and not areas and count != DEFAULT_UNIT_COUNT:
        raise NeurosimError("--count has no effect on --layers and --units, which are recorded whole. Use --areas.")
    sampled = chosen_layers(model, (), areas) if given or areas else model.network.order
    sheets = build_geometry(model.network, stimuli.shapes[0])
    return {name: sample_units(sheets[name].size, count, stimuli.seed, name) for name in sampled} | given
