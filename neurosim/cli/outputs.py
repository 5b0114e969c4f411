"""The commands that write for people, rigs and other programs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import neurosim
from neurosim.cli.options import Data, Jobs, Json, Out, Overwrite, PixelMax, Seed, Set, parse_settings

app = Typer()


@app.command()
def stimuli(
    protocol: Annotated[str, Argument(metavar="PROTOCOL", help="A bundled name or a TOML file.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder to write.")],
    pixels_per_deg: Annotated[float, Option(help="The scale of your screen.", show_default="36.57")] = 256 / 7,
    field_deg: Annotated[float, Option(help="The least width and height of the images.")] = 7.0,
    rf_deg: Annotated[float | None, Option(help="The receptive field's width, for stimuli sized to it.")] = None,
    bits: Annotated[int, Option(metavar="8|16", help="The depth of the PNG files.")] = 8,
    data: Data = None,
    pixel_max: PixelMax = None,
    seed: Seed = 0,
    set: Set = None,
    jobs: Jobs = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write a protocol's stimuli as PNG files, with tables of parameters and trials."""
    from neurosim.cli import display

    with display.progress_bars() as progress:
        drawn = neurosim.draw_stimuli(
            protocol, output, pixels_per_deg=pixels_per_deg, field_deg=field_deg, rf_deg=rf_deg, bits=bits, data=data,
            pixel_max=pixel_max, seed=seed, settings=parse_settings(set), jobs=jobs, overwrite=overwrite,
            progress=progress,
        )  # fmt: skip
    rows, columns = drawn.shapes[0]
    summary = {"stimuli": len(drawn), "width_px": columns, "height_px": rows, "background": drawn.background}
    display.print_summary(summary, (), json, output=output)


@app.command()
def report(
    results: Annotated[list[str], Argument(metavar="RESULT...")],
    output: Out,
    figures: Annotated[Path | None, Option(metavar="DIR", help="Also write each figure to this folder.")] = None,
    format: Annotated[list[str] | None, Option(metavar="svg,pdf,png", help="Of those files. By default svg.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write one HTML page of results."""
    figures = output.with_name(f"{output.stem}-figures") if format and figures is None else figures
    neurosim.write_report(results, output, figures=figures, formats=format or "svg", overwrite=overwrite)
    print(f"Wrote {output}" + (f", and its figures to {figures}" if figures else ""))


@app.command()
def export(
    result: Annotated[Path, Argument(metavar="RESULT")],
    output: Annotated[Path, Option("--output", "-o", help="The file to write: .nwb, .csv or .mat.")],
    layers: Annotated[list[str] | None, Option(metavar="c2,s4", help="By default, all.")] = None,
    part: Annotated[str | None, Option(metavar="NAME", help="One protocol of a folder, or another part.")] = None,
    spikes: Annotated[bool, Option("--spikes", help="In CSV, spike counts in place of rates.")] = False,
    analysis: Annotated[str | None, Option(metavar="NAME", help="In CSV, one curve or measure.")] = None,
    stimuli: Annotated[Path | None, Option(metavar="IMAGES", help="In NWB, also store these pictures.")] = None,
    pixel_max: PixelMax = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a result as NWB, CSV or a MATLAB file."""
    written = neurosim.export(
        result, output, layers=layers or (), part=part, spikes=spikes, analysis=analysis, stimuli=stimuli,
        pixel_max=pixel_max, overwrite=overwrite,
    )  # fmt: skip
    print(f"Wrote {', '.join(map(str, written))}")
