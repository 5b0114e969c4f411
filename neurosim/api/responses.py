"""Responses to the user's images."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from neurosim.api.arguments import Names, apply_pixel_max, split_names
from neurosim.api.recording import record_call
from neurosim.errors import NeurosimError
from neurosim.experiments.common.settings import validate_settings_have_effect
from neurosim.io.models import load_model, provenance
from neurosim.io.pictures import Images, Pictures, file_of
from neurosim.io.resources import require_disk
from neurosim.io.results import LESS, Output, response_bytes
from neurosim.io.toml import Settings, to_toml
from neurosim.jobs.fingerprints import compute_fingerprint
from neurosim.jobs.work import Work, open_work
from neurosim.learning.sequences import OR_SKIP, as_seen, open_good, sequences
from neurosim.model.arrays import FloatArray, IntArray, Scalar
from neurosim.model.network import Network
from neurosim.model.responder import Chunk, Progress, Responder, Selection, check_stimuli, rows_of, silent
from neurosim.model.result import Result
from neurosim.model.stimuli import Film, Stimuli
from neurosim.model.weights import Model
from neurosim.stimuli.views import Fit


@record_call
def extract(
    model: str | Path | Model,
    images: Images | Stimuli,
    output: str | Path | None = None,
    *,
    layers: Names = (),
    areas: Names = (),
    units: Mapping[str, ArrayLike] | None = None,
    grid: int | None = None,
    resize: bool = True,
    distance: bool = False,
    skip_bad: bool = False,
    pixel_max: float | None = None,
    settings: Settings | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Result:
    """Compute steady-state responses with the numba engine: by default, those of the global pooling layers.

    `units` gives the numbers of chosen units by layer. `grid` averages retinotopic layers to that many cells a side.
    `distance` gives squared distances in place of rates. `skip_bad` leaves out images that cannot be read.
    """
    from neurosim.engines.fast.engine import FastEngine

    images = apply_pixel_max(images, pixel_max)
    model = load_model(model, settings)
    network = model.network
    selection = dict.fromkeys(chosen_layers(model, layers, areas)) | unit_numbers(units)
    selection = selection or dict.fromkeys(network.tops)
    validate_settings_have_effect(
        settings, network, model.origin, layers=[name for name in selection if name in network.layers]
    )
    if grid is not None and not (layers or areas or units) and all(map(network.is_global, selection)):
        raise NeurosimError(
            f"--grid has no effect on the default layers, which are global: {', '.join(selection)}. Add --layers."
        )
    options: dict[str, Scalar] = {
        "quantity": "squared distance" if distance else "rate",
        "grid": grid or 0,
        "resized": resize,
    }
    with open_work(output, overwrite, resume, scheduler, jobs) as work:
        out, fit = Output(output, overwrite, work.directory), network.retina.fit if resize else "none"
        if isinstance(images, Stimuli):  # nothing says whether their frames are still the same
            if work.journal:
                work.journal.begin(lambda _: "", model.weights_hash, None)  # which spares another job's work
            stimuli, notes, skipped, work = images, dict[str, Scalar](), dict[str, str](), replace(work, journal=None)
        else:
            stimuli, notes, skipped = _seen(open_good(images, network, fit, skip_bad, jobs, progress), network, fit)
        check_stimuli(network, stimuli, None)
        engine = FastEngine(model, stimuli.shapes[0], grid=grid, distance=distance, jobs=jobs)
        engine.respond(stimuli, selection)  # for its refusals
        if journal := work.journal:
            journal.begin(
                partial(compute_fingerprint, images), model.weights_hash, [to_toml(network), selection, options]
            )
            size = response_bytes(len(stimuli), engine.units, selection)
            require_disk(2 * size - journal.bytes, journal.output, f"It needs twice its size until it is whole. {LESS}")
        with out.writer("extract", {**provenance(model), "engine": "numba", "seed": 0, **options}) as writer:
            chunks, placed = _chunks(work, engine, stimuli, selection), len(set(stimuli.shapes)) == 1
            writer.record(stimuli.table, engine.units, selection, chunks, progress=progress, placed=placed)
            writer.add_skipped(skipped)
            writer.summary |= notes
    del stimuli  # whose memory the result's ids can then take
    return out.read()


def _seen(pictures: Pictures, network: Network, fit: Fit) -> tuple[Stimuli, dict[str, Scalar], dict[str, str]]:
    """The stimuli, what a summary should say about them, and the pictures that were skipped."""
    notes = pictures.summary | ({"sequences": len(sequences(pictures.items))} if network.detectors else {})
    return as_seen(pictures, network, fit), notes, pictures.skipped


def _chunks(work: Work, engine: Responder, stimuli: Stimuli, units: Selection) -> Iterator[Chunk]:
    """Each is kept with the id of its last stimulus, since `skip_bad` may have moved the others."""
    ids, bad, done = stimuli.table["id"], set(), 0

    def frames(index: int) -> FloatArray | Film:
        try:
            return stimuli.frames(index)
        except NeurosimError as error:
            bad.add(ids[index])
            raise NeurosimError(f"{error} {OR_SKIP}") from None

    def compute(start: int) -> Iterator[tuple[str, Chunk]]:
        for chunk in work.respond(engine, replace(stimuli, frames=frames).part(start), units):
            yield str(ids[(start := start + rows_of(chunk)) - 1]), chunk

    try:
        for last, chunk in work.stream("responses", len(stimuli), compute, lambda item: rows_of(item[1])):
            if (done := done + rows_of(chunk)) > len(ids) or last != str(ids[done - 1]):
                raise NeurosimError("The job that was stopped skipped bad images. Add --skip-bad.")
            yield chunk
    except NeurosimError:
        if bad and work.journal:
            work.journal.excuse(set(map(file_of, set(bad))) - set(map(file_of, ids[:done])))
        raise


def chosen_layers(model: Model, layers: Names, areas: Names) -> list[str]:
    try:
        return model.network.select(split_names(layers), split_names(areas))
    except NeurosimError as error:
        raise NeurosimError(f"{model.origin}: {error}") from None


def unit_numbers(units: Mapping[str, ArrayLike] | None) -> dict[str, IntArray | None]:
    return {name: np.asarray(numbers) for name, numbers in (units or {}).items()}
