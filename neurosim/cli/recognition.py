"""The commands that read classes out of responses."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import neurosim
from neurosim.cli.options import Areas, Images, Jobs, Json, Layers, Overwrite, PixelMax, Seed, Set, parse_settings

app = Typer()


@app.command()
def classify(
    model: Annotated[str, Argument(metavar="MODEL", help="A bundled name, a model file or FILE.py:FUNCTION.")],
    images: Annotated[Path, Argument(metavar="IMAGES", help="A folder or zip, with a folder for each class.")],
    output: Annotated[Path, Option("--output", "-o", help="The file to write: the findings, and the read-out.")],
    readout: Annotated[str, Option(help="svm, one-against-all, ridge, s4, boost or nearest.")] = "svm",
    train: Annotated[float, Option(metavar="N", help="Training pictures of each class, or their share.")] = 0.8,
    splits: Annotated[int, Option(help="Random splits into training and test pictures.")] = 10,
    groups: Annotated[
        str | None, Option(metavar="folder|N|FILE|none", help="Related pictures. By default, subfolders and stacks.")
    ] = None,
    layers: Layers = None,
    areas: Areas = None,
    grid: Annotated[str, Option(metavar="N|max", help="Average retinotopic layers to N x N, or pool them.")] = "4",
    pixel_max: PixelMax = None,
    seed: Seed = 0,
    set: Set = None,
    jobs: Jobs = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Test how well your classes can be read from a model, and keep the read-out."""
    from neurosim.cli import display

    with display.progress_bars() as progress:
        result = neurosim.classify(
            model, images, output, readout=readout, train=train, splits=splits, groups=groups, layers=layers or (),
            areas=areas or (), grid=grid, pixel_max=pixel_max, seed=seed, settings=parse_settings(set), jobs=jobs,
            overwrite=overwrite, progress=progress,
        )  # fmt: skip
    display.print_summary(result.summary, result.rows, json, output=output)


@app.command()
def predict(
    classified: Annotated[Path, Argument(metavar="RESULT", help="A file from `neurosim classify`.")],
    images: Images,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A .csv or .h5 file. Without it, the labels are printed.")
    ] = None,
    model: Annotated[str | None, Option(metavar="FILE.py:FUNCTION", help="If the read-out is of a function.")] = None,
    pixel_max: PixelMax = None,
    jobs: Jobs = None,
    overwrite: Overwrite = False,
    json: Annotated[bool, Option("--json", help="Print only each image's label, as JSON.")] = False,
) -> None:
    """Label new images with a read-out from classify."""
    from neurosim.cli import display

    with display.progress_bars() as progress:
        result = neurosim.predict(
            classified, images, output, model=model, pixel_max=pixel_max, jobs=jobs, overwrite=overwrite,
            progress=progress,
        )  # fmt: skip
    table = result.stimuli
    if json:
        display.print_json(dict(zip(table["id"], table["label"], strict=True)))
    elif output:
        display.print_summary(result.summary, (), json, output=output)
    else:
        rows = zip(table["id"], table["label"], table["runner_up"], map("{:.2f}".format, table["margin"]), strict=True)
        display.print_table(["image", "label", "runner-up", "margin"], rows)
        display.print_summary({key: one for key, one in result.summary.items() if "passed_over" in key}, (), False)


@app.command()
def fetch(
    name: Annotated[str, Argument(metavar="NAME", help="caltech101, uiuc-cars or coil20.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="A new folder. By default, one where protocols find it.")
    ] = None,
    url: Annotated[str | None, Option(help="Of a copy of the publisher's file. Its checksum is still tested.")] = None,
) -> None:
    """Download a published set of pictures."""
    from neurosim.cli import display

    with display.progress_bars() as progress:
        print(neurosim.fetch(name, output, url=url, progress=progress))
