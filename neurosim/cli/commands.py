"""The commands. Everything heavy is imported inside them, so that --help is quick."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

import neurosim
from neurosim.cli.options import (
    Areas,
    Axes,
    Baseline,
    Columns,
    Data,
    Engine,
    Images,
    Jobs,
    Json,
    Layers,
    ModelName,
    Neurons,
    Order,
    Out,
    Overwrite,
    PixelMax,
    Resize,
    Responses,
    Resume,
    Scheduler,
    Seed,
    Set,
    SkipBad,
    Units,
    Variable,
    Where,
    Window,
    parse_settings,
    parse_units,
)

app = Typer(
    help="Simulate the primate ventral stream, from V1 to IT.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"neurosim {neurosim.__version__}")
        raise Exit


@app.callback()
def parse_global_options(
    version: Annotated[
        bool, Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


@app.command()
def demo(
    output: Annotated[
        Path | None, Option("--output", "-o", help="The folder to write. By default, a new neurosim-demo.")
    ] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Learn, probe and simulate a small network, with pictures."""
    from neurosim.cli import display

    with display.progress_bars() as progress:
        result, page = neurosim.demo(output, seed=seed, jobs=jobs, overwrite=overwrite, progress=progress)
    if json:
        display.print_json(result.summary)
    else:
        display.print_claims(result.claims)
        print(f"Wrote model.h5, demo.h5 and report.html. Open {page.resolve().as_uri()}")


@app.command("list")
def list_bundled(json: Json = False) -> None:
    """List the bundled networks and protocols."""
    from neurosim.cli import display

    if json:
        display.print_json(neurosim.list_bundled())
    else:
        for kind, descriptions in neurosim.list_bundled().items():
            display.print_table([kind, ""], descriptions.items())


@app.command()
def show(source: Annotated[str, Argument(metavar="NETWORK|MODEL|RESULT")], set: Set = None, json: Json = False) -> None:
    """Show a network's layers and sizes, or a result's summary."""
    from neurosim.cli import display

    shown = neurosim.show(source, settings=parse_settings(set))
    display.print_summary(shown.summary, shown.layers, json, shown.claims)


@app.command()
def learn(
    network: Annotated[
        str, Argument(metavar="NETWORK", help="A bundled name, a TOML file, or a model file to go on from.")
    ],
    images: Images,
    output: Out,
    rule: Annotated[
        str | None,
        Option(
            help="For --layers, or each retinotopic S layer: imprint, random, trace, persistence, foldiak, "
            "previous-frame, einhauser, masquelier or competitive."
        ),
    ] = None,
    frames: Annotated[bool, Option("--frames", help="The images are successive frames or views, not stills.")] = False,
    start: Annotated[
        str | None,
        Option(
            "--from", metavar="MODEL", help="Begin with this model's weights, or a coding protocol's filters as S1."
        ),
    ] = None,
    layers: Annotated[
        list[str] | None,
        Option(metavar="s3,s4", help="Only these learn, and those above them. Others keep their weights."),
    ] = None,
    engine: Annotated[str, Option(metavar="numba|brian2", help="The engine of the Hebbian rules.")] = "numba",
    skip_bad: SkipBad = False,
    resume: Resume = False,
    pixel_max: PixelMax = None,
    seed: Seed = 0,
    set: Set = None,
    jobs: Jobs = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Learn a network's weights from images or video."""
    from neurosim.cli import display

    with display.progress_bars() as progress:
        model = neurosim.learn(
            network, images, output, rule=rule, frames=frames, start=start, layers=layers or (), engine=engine,
            skip_bad=skip_bad, pixel_max=pixel_max, resume=resume, seed=seed, settings=parse_settings(set), jobs=jobs,
            overwrite=overwrite, progress=progress,
        )  # fmt: skip
    display.print_summary(model.summary, model.network.order, json, output=output)


@app.command()
def import_patches(
    patches: Annotated[Path, Argument(metavar="PATCHES.mat")],
    output: Out,
    variable: Annotated[str, Option(help="The cell array that holds the patches.")] = "patches",
    set: Set = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Make a serre2005 model of a MATLAB HMAX dictionary."""
    from neurosim.cli import display

    model = neurosim.import_patches(
        patches, output, variable=variable, settings=parse_settings(set), overwrite=overwrite
    )
    display.print_summary(model.summary, model.network.order, json, output=output)


@app.command()
def extract(
    model: ModelName,
    images: Images,
    output: Out,
    layers: Layers = None,
    areas: Areas = None,
    grid: Annotated[int | None, Option(metavar="N", help="Average retinotopic layers down to N x N.")] = None,
    resize: Resize = True,
    distance: Annotated[bool, Option("--distance", help="Write squared distances in place of rates.")] = False,
    skip_bad: SkipBad = False,
    pixel_max: PixelMax = None,
    set: Set = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Compute responses to images. By default, those of the global pooling layers."""
    from neurosim.cli import display

    with display.progress_bars() as progress:
        result = neurosim.extract(
            model, images, output, layers=layers or (), areas=areas or (), grid=grid, resize=resize, distance=distance,
            skip_bad=skip_bad, pixel_max=pixel_max, settings=parse_settings(set), jobs=jobs, scheduler=scheduler,
            resume=resume, overwrite=overwrite, progress=progress,
        )  # fmt: skip
    display.print_summary(result.summary, list(result), json, output=output)


@app.command()
def simulate(
    model: ModelName,
    images: Images,
    output: Out,
    engine: Engine = "brian2",
    layers: Layers = None,
    areas: Areas = None,
    count: Annotated[int, Option(help="The units sampled from each layer.")] = 200,
    units: Annotated[
        list[str] | None, Option(metavar="c2=5,6", help="Units to record, by their numbers in a layer.")
    ] = None,
    duration_ms: Annotated[
        float | None, Option(help="How long to record. By default 250, or 200 past the end of a sequence.")
    ] = None,
    flash_ms: Annotated[float | None, Option(help="Show each image only this long, and then a blank.")] = None,
    frame_ms: Annotated[float | None, Option(help="Show the images as one rapid sequence, each this long.")] = None,
    trials: Annotated[int | None, Option(help="Presentations of each stimulus.")] = None,
    spikes: Annotated[bool, Option("--spikes", help="Add Poisson spikes, with rasters and PSTHs.")] = False,
    rate_hz: Annotated[float, Option(help="Of spikes, for a rate of 1.")] = 100,
    spontaneous_hz: Annotated[float, Option(help="Of spikes, for a rate of 0.")] = 0,
    bin_ms: Annotated[float, Option(help="Of the PSTHs.")] = 10,
    resize: Resize = True,
    pixel_max: PixelMax = None,
    seed: Seed = 0,
    set: Set = None,
    jobs: Jobs = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Record time courses for images or videos. 200 units a layer, or all of those in --layers."""
    from neurosim.cli import display

    with display.progress_bars() as progress:
        result = neurosim.simulate(
            model, images, output, engine=engine, layers=layers or (), areas=areas or (), units=parse_units(units),
            count=count, duration_ms=duration_ms, flash_ms=flash_ms, frame_ms=frame_ms, trials=trials, spikes=spikes,
            rate_hz=rate_hz, spontaneous_hz=spontaneous_hz, bin_ms=bin_ms, pixel_max=pixel_max, resize=resize,
            seed=seed, settings=parse_settings(set), jobs=jobs, overwrite=overwrite, progress=progress,
        )  # fmt: skip
    display.print_summary(result.summary, list(result), json, output=output)


@app.command()
def run(
    protocol: Annotated[
        str, Argument(metavar="PROTOCOL", help="A bundled name, a TOML file, or a folder of them such as physiology.")
    ],
    output: Out,
    model: Annotated[
        str | None,
        Option(
            help="A bundled name, a model file, FILE.py:FUNCTION, the output of compare --fit cadieu, "
            "or that of a coding protocol, as FILE or FILE:CONDITION. "
            "By default the protocol's own, or standard, or standard-small in Brian2."
        ),
    ] = None,
    engine: Engine = "numba",
    layers: Layers = None,
    areas: Areas = None,
    data: Data = None,
    responses: Responses = None,
    units: Units = None,
    window_ms: Window = None,
    baseline_ms: Baseline = None,
    axes: Axes = "",
    variable: Variable = None,
    columns: Columns = None,
    neurons: Neurons = None,
    where: Where = None,
    pixel_max: PixelMax = None,
    seed: Seed = 0,
    set: Set = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Run an experiment and test its published claims, or take its measures of recorded --responses."""
    from neurosim.cli import display

    with display.progress_bars() as progress:
        result = neurosim.run(
            protocol, output, model=model, engine=engine, layers=layers or (), areas=areas or (), data=data, seed=seed,
            responses=responses, units=units, window_ms=window_ms, baseline_ms=baseline_ms, axes=axes,
            variable=variable, columns=columns, neurons=neurons or (), where=where, pixel_max=pixel_max,
            settings=parse_settings(set), jobs=jobs, scheduler=scheduler, resume=resume, overwrite=overwrite,
            progress=progress,
        )  # fmt: skip
    parts = result.parts if result.kind == "compare" else ()
    display.print_summary(result.summary, result.rows, json, result.claims, output, parts)
    if refusals := [str(text) for key, text in result.summary.items() if key.endswith("_not_run")]:
        raise neurosim.NeurosimError(f"{len(refusals)} not run; {output} holds the others. The first: {refusals[0]}")


@app.command()
def compare(
    stimuli: Annotated[
        str,
        Option(metavar="IMAGES", help="What the cells saw: images, a .mat of them, pasupathy-connor or a protocol."),
    ],
    output: Annotated[Path, Option("--output", "-o", help="The file to write. Its report goes beside it, as .html.")],
    models: Annotated[
        list[str] | None, Argument(metavar="MODEL...", help="Bundled names, model files or FILE.py:FUNCTION.")
    ] = None,
    responses: Responses = None,
    rdm: Annotated[str | None, Option(metavar="FILE", help="Dissimilarities, square or condensed.")] = None,
    features: Annotated[
        list[str] | None, Option(metavar="FILE", help="Your own model's features, stimulus x feature.")
    ] = None,
    size_deg: Annotated[float | None, Option(help="The stimuli's width. By default they fill the retina.")] = None,
    center_deg: Annotated[str | None, Option(metavar="X,Y", help="Where they were, for --units.")] = None,
    units: Units = None,
    window_ms: Window = None,
    baseline_ms: Baseline = None,
    groups: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Keep related stimuli in one fold: a column, folder, a run length or a table."),
    ] = None,
    axes: Axes = "",
    variable: Variable = None,
    columns: Columns = None,
    neurons: Neurons = None,
    where: Where = None,
    order: Order = None,
    fit: Annotated[list[str] | None, Option(metavar="cadieu|apc", help="Also fit a model to each cell.")] = None,
    method: Annotated[str, Option(metavar="ridge|pls", help="The linear read-out.")] = "ridge",
    folds: Annotated[int, Option(help="Of the cross-validation.")] = 5,
    layers: Layers = None,
    areas: Areas = None,
    grid: Annotated[int, Option(metavar="N", help="Average retinotopic layers down to N x N.")] = 4,
    pixel_max: PixelMax = None,
    seed: Seed = 0,
    set: Set = None,
    jobs: Jobs = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Score models on your recordings, and write a report."""
    from neurosim.cli import display
    from neurosim.io.files import claim_output, validate_output_format

    validate_output_format(output, ".h5")
    page = claim_output(output.parent / f"{output.stem}.html", overwrite)
    with display.progress_bars() as progress:
        result = neurosim.compare(
            models or [], stimuli, output, responses=responses, rdm=rdm, features=features or (), size_deg=size_deg,
            center_deg=center_deg, units=units, window_ms=window_ms, baseline_ms=baseline_ms, groups=groups, axes=axes,
            variable=variable, columns=columns, neurons=neurons or (), where=where, order=order, pixel_max=pixel_max,
            fit=fit or (), method=method, folds=folds, layers=layers or (), areas=areas or (), grid=grid, seed=seed,
            settings=parse_settings(set), jobs=jobs, overwrite=overwrite, progress=progress,
        )  # fmt: skip
    neurosim.write_report(result, page, overwrite=overwrite)
    for name, part in () if json else result.parts.items():
        print(name)
        display.print_summary(part.summary, part.rows, json)
    display.print_summary(result.summary, result.rows, json, (), f"{output} and {page}", result.parts)
