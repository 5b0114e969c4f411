"""The arguments and options that commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import neurosim

ModelName = Annotated[str, Argument(metavar="MODEL", help="A bundled name (see `neurosim list`) or a model file.")]
Images = Annotated[Path, Argument(metavar="IMAGES", help="An image, a folder tree, a zip, a video, or a stack.")]
Out = Annotated[Path, Option("--output", "-o", help="The file to write.")]
Layers = Annotated[list[str] | None, Option(metavar="c1,c2", help="Layers to record.")]
Areas = Annotated[
    list[str] | None, Option(metavar="V4,IT", help="Areas to record: their pooling layers, or S1 for V1 and S4 for IT.")
]
Engine = Annotated[str, Option(metavar="numba|brian2", help="The engine.")]
Resize = Annotated[
    bool, Option("--resize/--no-resize", help="Fit images to the retina, or show their pixels as they are.")
]
Seed = Annotated[int, Option(help="Seeds every random choice.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Replace a setting, such as layers.s2.sigma=0.3.")
]
Data = Annotated[
    Path | None,
    Option(metavar="IMAGES", help="Pictures in place of the protocol's own, or the folder of its recordings."),
]
Responses = Annotated[
    str | None, Option(metavar="FILE", help="Recorded responses: a table, .mat, .npy, .npz, HDF5 or NWB.")
]
Units = Annotated[str | None, Option(metavar="FILE", help="A table of each neuron's x_deg, y_deg, size_deg or area.")]
Window = Annotated[str | None, Option(metavar="A,B", help="When spikes are counted, after each onset.")]
Baseline = Annotated[str | None, Option(metavar="A,B", help="A window whose rate is taken away.")]
Axes = Annotated[
    str, Option(metavar="neuron,stimulus,repeat", help="The axes of an array, in order.", show_default=False)
]
Variable = Annotated[str | None, Option(metavar="NAME", help="The variable, column or sheet to read.")]
Columns = Annotated[
    list[str] | None,
    Option(metavar="ROLE=NAME,...", help="The role of a column or variable, such as stimulus=pic or ignore=reward."),
]
Neurons = Annotated[list[str] | None, Option(metavar="PATTERN,...", help="The neurons to use, such as 'unit_*'.")]
Where = Annotated[
    list[str] | None, Option(metavar="COLUMN=VALUE", help="Use only these trials or neurons. Also COLUMN!=VALUE.")
]
Order = Annotated[
    str | None, Option(metavar="natural|alphabetical", help="The order of the image files, for data without ids.")
]
PixelMax = Annotated[
    float | None, Option(metavar="N", help="The pixel value of white, such as 4095 for 12 bits stored in 16.")
]
Jobs = Annotated[int | None, Option(help="Threads. By default, one for each processor.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Spread the work over this Dask scheduler's workers.")]
SkipBad = Annotated[bool, Option("--skip-bad", help="Leave out images that cannot be read, and list them.")]
Resume = Annotated[
    bool,
    Option("--resume", help="Never discard a stopped job's work. The same command goes on from it in any case."),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing output.")]
Json = Annotated[bool, Option("--json", help="Print only the summary, as JSON.")]


def parse_settings(texts: list[str] | None) -> dict[str, Any]:
    from neurosim.io.toml import parse_setting

    return dict(map(parse_setting, texts or []))


def parse_units(texts: list[str] | None) -> dict[str, list[int]]:
    units: dict[str, list[int]] = {}
    for text in texts or []:
        if not re.fullmatch(r"\w+=\d{1,15}(,\d{1,15})*", text.replace(" ", "")):
            raise neurosim.NeurosimError(f"--units is {text}. Give a layer and numbers, as in --units c2=5,6.")
        layer, _, numbers = text.partition("=")
        units.setdefault(layer.strip().lower(), []).extend(map(int, numbers.split(",")))
    return units
