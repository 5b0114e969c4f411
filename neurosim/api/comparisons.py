"""Models beside the user's recordings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomli_w

from neurosim.api.arguments import Names, Pair, apply_pixel_max, checked_pair, checked_seed, split_names
from neurosim.api.reader_options import parse_reader_options
from neurosim.api.recording import convert_to_toml_value, record_call
from neurosim.api.subjects import AnyModel, load_subject, split_settings
from neurosim.errors import NeurosimError
from neurosim.experiments.common.settings import validate_settings_have_effect
from neurosim.io import bundled
from neurosim.io.pictures import Images, open_pictures
from neurosim.io.recordings.options import Assignments
from neurosim.io.recordings.sources import Source, get_source_name, is_path
from neurosim.io.results import Output
from neurosim.io.toml import Settings
from neurosim.model.responder import Progress, silent
from neurosim.model.result import Result
from neurosim.runtime.inputs import get_active_record

if TYPE_CHECKING:
    from neurosim.experiments.comparison.options import Options
    from neurosim.experiments.comparison.scenes import Scenes

BUILT_IN = {"pasupathy-connor": "boundary-conformation"}


@record_call
def compare(
    models: AnyModel | Sequence[AnyModel],
    stimuli: Images | Mapping[str, Any],
    output: str | Path | None = None,
    *,
    responses: Source | None = None,
    rdm: Source | None = None,
    features: Source | Sequence[Source] = (),
    size_deg: float | None = None,
    center_deg: Pair | None = None,
    units: Source | None = None,
    window_ms: Pair | None = None,
    baseline_ms: Pair | None = None,
    groups: str | int | Path | Sequence[Any] | None = None,
    axes: Names = (),
    variable: str | None = None,
    columns: Assignments | None = None,
    neurons: Names = (),
    where: Assignments | None = None,
    order: str | None = None,
    fit: Names = (),
    method: str = "ridge",
    folds: int = 5,
    layers: Names = (),
    areas: Names = (),
    grid: int = 4,
    pixel_max: float | None = None,
    seed: int = 0,
    settings: Settings | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Result:
    """Score each layer and area of `models`, and any `features`, on recorded `responses` or on a matrix, `rdm`.

    `stimuli` are images, "pasupathy-connor", or a protocol. `groups` keeps related stimuli in one fold: a column,
    "folder", a run length, a table, or a label for each. docs/compare.md explains the rest.
    """
    from neurosim.experiments.comparison.candidates import FeatureFile
    from neurosim.experiments.comparison.options import Options
    from neurosim.experiments.comparison.runner import Comparer
    from neurosim.io.recordings.context import ReadContext
    from neurosim.io.recordings.dissimilarities import read_dissimilarities
    from neurosim.io.recordings.features import read_features
    from neurosim.io.recordings.groups import read_groups
    from neurosim.io.recordings.responses import read_responses

    chosen = {"fit": split_names(fit), "layers": split_names(layers), "areas": split_names(areas)}
    options = Options.parse({"method": method.lower(), "folds": folds, "grid": grid, **chosen}, "compare")
    reader_options = parse_reader_options(
        variable=variable, axes=axes, window_ms=window_ms, baseline_ms=baseline_ms, columns=columns, neurons=neurons,
        where=where, order=order, groups=groups,
    )  # fmt: skip
    if (responses is None) == (rdm is None):
        raise NeurosimError("Give what was recorded as --responses or as --rdm, and not as both.")
    if rdm is not None and (units is not None or options.fit):
        raise NeurosimError("--units and --fit are for --responses, and have no effect with --rdm. Remove them.")
    if center_deg is not None and units is None:
        raise NeurosimError("--center-deg places the stimuli among the cells' fields. Give those with --units.")
    of_network, own = split_settings(settings)
    out, scenes = Output(output, overwrite), load_scenes(stimuli, own, checked_seed(seed), pixel_max)
    scenes = replace(scenes, size_deg=size_deg, center_deg=checked_pair(center_deg, "--center-deg", "3,-2"))
    sources: list[Any] = [load_subject(model, "numba", of_network, jobs) for model in _several(models)]
    if of_network and not sources:
        raise NeurosimError(f"--set {next(iter(of_network))} has no effect without a model. Remove it.")
    for subject in sources:
        validate_settings_have_effect(of_network, subject.model and subject.model.network, subject.origin)
    context = ReadContext(scenes.shown, reader_options)
    for source in _several(features):
        sources.append(FeatureFile(str(source) if is_path(source) else "features", *read_features(source, context)))
    if not sources and not options.fit:
        raise NeurosimError("There is nothing to compare. Give a model, such as standard, or --features or --fit.")
    comparer = Comparer(sources, options, seed, jobs, progress)
    if rdm is None:
        recordings = read_responses(responses, context, units)
        labels = None if groups is None else read_groups(groups, context, recordings.stimuli)
        context.log.validate_options_used(reader_options, recordings.origin)
        outcome = comparer.with_responses(scenes, recordings, labels).outcome
    else:
        matrix, notes = read_dissimilarities(rdm, context)
        labels = None if groups is None else read_groups(groups, context, scenes.shown.table)
        source_name = get_source_name(rdm, "dissimilarities")
        context.log.validate_options_used(reader_options, source_name)
        scenes = replace(scenes, summary={**notes, **scenes.summary})
        outcome = comparer.with_matrix(scenes, matrix, source_name, labels).outcome
    with out.writer("compare", {**outcome.attributes, "options": _format_options(options)}) as writer:
        outcome.write(writer)
    return out.read()


def _format_options(options: Options) -> str:
    """Return every option of the call as TOML, which has no notation for those that are None."""
    record = get_active_record()
    assert record is not None
    return tomli_w.dumps(convert_to_toml_value(record.options) | options.model_dump(mode="json"))


def _several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def load_scenes(stimuli: Images | Mapping[str, Any], settings: Settings, seed: int, pixel_max: float | None) -> Scenes:
    from neurosim.experiments.comparison.scenes import Scenes
    from neurosim.experiments.protocol import load_sweep, origin_of

    is_bundled = (
        isinstance(stimuli, str) and stimuli in (*BUILT_IN, *bundled.protocols()) and not Path(stimuli).exists()
    )
    is_protocol_file = isinstance(stimuli, str | Path) and Path(stimuli).suffix.lower() == ".toml"
    if is_bundled or is_protocol_file or isinstance(stimuli, Mapping):
        apply_pixel_max(None, pixel_max)
        source: Any = BUILT_IN.get(stimuli, stimuli) if isinstance(stimuli, str) else stimuli
        return Scenes.of_protocol(load_sweep(source, settings), origin_of(stimuli), seed)  # type: ignore[arg-type]
    if settings:
        raise NeurosimError(f"--set {next(iter(settings))}: is no key of a network. Start it with layers. or retina.")
    scenes = Scenes.of_pictures(open_pictures(apply_pixel_max(stimuli, pixel_max)))
    is_listing = is_path(stimuli) and (Path(str(stimuli)).is_dir() or str(stimuli).lower().endswith(".zip"))
    return replace(scenes, shown=replace(scenes.shown, is_directory_listing=is_listing))
