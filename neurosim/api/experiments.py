"""Experiments and their stimuli."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neurosim.api.arguments import Names, Pair, apply_pixel_max, checked_seed, split_names
from neurosim.api.reader_options import parse_reader_options
from neurosim.api.recording import record_call
from neurosim.api.subjects import AnyModel, Subjects, split_settings
from neurosim.engines import check_engine
from neurosim.errors import NeurosimError
from neurosim.experiments.common.settings import validate_protocol_settings
from neurosim.io.pictures import Images
from neurosim.io.recordings.options import Assignments
from neurosim.io.recordings.sources import Source as RecordingSource
from neurosim.io.results import Output
from neurosim.io.toml import Settings
from neurosim.io.variables import split_part
from neurosim.jobs.fingerprints import PROTOCOL_DATA_SUFFIXES, compute_fingerprint
from neurosim.jobs.work import open_work
from neurosim.model.network import Retina
from neurosim.model.responder import Progress, silent
from neurosim.model.result import Result
from neurosim.model.stimuli import Stimuli
from neurosim.runtime.inputs import get_active_record

if TYPE_CHECKING:
    from neurosim.experiments.protocol import AnyProtocol

Source = str | Path | Mapping[str, Any]
"""A protocol: a bundled name, a TOML file, or the same as a dictionary."""


@record_call
def run(
    protocol: Source,
    output: str | Path | None = None,
    *,
    model: AnyModel | None = None,
    engine: str = "numba",
    layers: Names = (),
    areas: Names = (),
    data: Images | None = None,
    responses: RecordingSource | None = None,
    units: RecordingSource | None = None,
    window_ms: Pair | None = None,
    baseline_ms: Pair | None = None,
    axes: Names = (),
    variable: str | None = None,
    columns: Assignments | None = None,
    neurons: Names = (),
    where: Assignments | None = None,
    pixel_max: float | None = None,
    seed: int = 0,
    settings: Settings | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Result:
    """Run a protocol, or a folder of them such as "physiology".

    `model` is by default the protocol's, or `standard`, or in Brian2 `standard-small`. It may be a function from images
    to responses, a `FunctionModel`, or "FILE.py:NAME" for either; or a comparison that holds fitted cells;
    or learnt `Cells`, or a coding protocol's result.
    `layers` and `areas` replace the protocol's. Layers give all their units at the recorded place, and areas a seeded
    sample. `data` replaces the pictures that the protocol shows, or is the folder of its published recordings.
    `responses` are measured in place of a model's. They are read as in `compare`, with the options after them.
    """
    from neurosim.experiments.protocol import files_of, load_folder, load_protocol, load_sweep, origin_of, spelt_out
    from neurosim.experiments.runner import Experimenter
    from neurosim.experiments.sweeping import run_on_cells

    (of_network, own), origin = split_settings(settings), origin_of(protocol)
    folder = None if isinstance(protocol, Mapping) else load_folder(protocol, own)
    protocols = folder or {origin: load_protocol(protocol, own)}
    _check_data(protocols, origin, data)
    _protect_named_files(protocols.values())
    if pixel_max is not None and any(loaded.recordings for loaded in protocols.values()):
        raise NeurosimError(f"{origin}: reads published recordings, so --pixel-max has no effect. Remove it.")
    plain_data = data
    data = apply_pixel_max(data, pixel_max)
    own_network = all(one.kind == "learn" and not one.task.uses_model for one in protocols.values())
    own_cells = all(one.kind == "code" for one in protocols.values())
    if (own_network or own_cells) and (model is not None or of_network or layers or areas):
        what, table = ("network", "task") if own_network else ("cells", "learner")
        raise NeurosimError(
            f"{origin}: builds its own {what}, and takes no model, layers or areas. Use --set {table}.KEY=VALUE."
        )
    if own_cells and check_engine(engine) != "numba":
        raise NeurosimError(f"{origin}: runs no engine. For Brian2, put its cells in a network with `learn --from`.")
    reader_options = parse_reader_options(
        variable=variable, axes=axes, window_ms=window_ms, baseline_ms=baseline_ms, columns=columns, neurons=neurons,
        where=where, order=None,
    )  # fmt: skip
    if responses is not None:
        if folder or model is not None or of_network or layers or areas:
            raise NeurosimError("--responses takes one protocol, and the place of a model. Run a model separately.")
        out = Output(output, overwrite)
        if engine != "numba" or scheduler:
            raise NeurosimError("--engine and --scheduler have no effect with --responses. Remove them.")
        sweep = load_sweep(protocol, own)
        outcome = run_on_cells(sweep, origin, responses, units, reader_options, data, checked_seed(seed))
        with out.writer("run", {"seed": seed, **outcome.attributes}) as writer:
            outcome.write(writer)
        return out.read()
    unused_options = reader_options.list_effects() if units is None else ["--units"]
    if unused_options:
        raise NeurosimError(f"{unused_options[0]} describes recorded neurons. Give those with --responses.")
    subjects = Subjects(model, check_engine(engine), of_network, jobs)
    subject, seed = subjects.usual if folder else subjects.of(protocols[origin]), checked_seed(seed)
    validate_protocol_settings(
        of_network, subject.model.network if subject.model else None, protocols.values(), origin, engine
    )
    if scheduler and subject.attributes["engine"] != "numba":
        raise NeurosimError("--scheduler runs networks in numba, and neither Brian2 nor functions. Leave it out.")
    attributes, chosen = {**subject.attributes, "seed": seed}, (split_names(layers), split_names(areas))
    with open_work(output, overwrite, resume, scheduler, jobs) as work:
        out = Output(output, overwrite, work.directory)
        inputs = [
            *(plain_data if isinstance(plain_data, list | tuple) else [plain_data]),
            *(file for one in protocols.values() for file in files_of(one)),
        ]
        if work.journal:
            described = [
                attributes | {"weights_hash": "", "model": ""},
                pixel_max,
                chosen,
                of_network,
                {name: spelt_out(one) for name, one in protocols.items()},
            ]
            images = partial(compute_fingerprint, inputs, suffixes=PROTOCOL_DATA_SUFFIXES)
            work.journal.begin(images, attributes.get("weights_hash"), described)
        files = [one for one in inputs if isinstance(one, str | Path)]
        # Nothing says whether a function is still the same.
        work = replace(work, files=files, journal=work.journal if subject.is_network else None)
        experimenter = Experimenter(subject, *chosen, data, seed, progress, jobs, work)
        if folder:
            with out.writer("suite", attributes | {"title": Path(origin).resolve().name.capitalize()}) as writer:
                experimenter.run_all(folder, subjects.of, writer)
        else:
            outcome = experimenter.run(protocols[origin], origin)
            with out.writer("run", {**attributes, **outcome.attributes}) as writer:
                outcome.write(writer)
    return out.read()


@record_call
def draw_stimuli(
    protocol: Source,
    output: str | Path | None = None,
    *,
    pixels_per_deg: float = 256 / 7,
    field_deg: float = 7.0,
    rf_deg: float | None = None,
    bits: int = 8,
    data: Images | None = None,
    pixel_max: float | None = None,
    seed: int = 0,
    settings: Settings | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Stimuli:
    """Return a protocol's stimuli. If `output` names a folder, also write PNG files, stimuli.csv and trials.csv there.

    `rf_deg` is the width of the receptive field, for stimuli that are sized to one.
    """
    from neurosim.experiments.export import draw_protocol
    from neurosim.experiments.protocol import load_sweep, origin_of
    from neurosim.io.rig_folder import write_rig_folder

    described, origin = load_sweep(protocol, settings), origin_of(protocol)
    _check_data({origin: described}, origin, data)
    data = apply_pixel_max(data, pixel_max)
    retina = Retina.parse({"pixels_per_deg": pixels_per_deg, "field_deg": field_deg}, origin)
    drawn = draw_protocol(described, origin, retina, rf_deg, data, checked_seed(seed))
    if output is not None:
        write_rig_folder(Path(output), drawn.stimuli, drawn.frame_counts, drawn.order, bits, jobs, overwrite, progress)
    return drawn.stimuli


def _protect_named_files(protocols: Iterable[AnyProtocol]) -> None:
    """Check before any work that the output is none of the files that the protocols name."""
    from neurosim.experiments.protocol import files_of

    record = get_active_record()
    assert record is not None
    for protocol in protocols:
        for name in files_of(protocol):
            record.protect_input(split_part(name)[0])


def _check_data(protocols: Mapping[str, AnyProtocol], origin: str, data: Images | None) -> None:
    if data is not None and not any(
        getattr(one, "shows_pictures", False) or one.recordings for one in protocols.values()
    ):
        raise NeurosimError(f"{origin}: shows no pictures, so it has no use for --data. Leave that out.")
    learning = [name for name, one in protocols.items() if one.kind in ("learn", "decode") and one.shows_pictures]
    if data is not None and len(learning) > 1:
        raise NeurosimError(
            f"{origin}: its protocols need different pictures. Give each its own, in place of --data, as in "
            f"--set {learning[-1]}.pictures=FOLDER."
        )
