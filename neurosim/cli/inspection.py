"""The commands that examine an input file, or repeat a result."""

from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

import neurosim
from neurosim.cli.options import (
    Axes,
    Baseline,
    Columns,
    Jobs,
    Json,
    Neurons,
    Order,
    Out,
    Overwrite,
    PixelMax,
    Units,
    Variable,
    Where,
    Window,
)

app = Typer()
_MAX_LISTED_NAMES = 6  # of consecutive columns with the same role


@app.command()
def inspect(
    file: Annotated[str, Argument(metavar="FILE", help="Responses, units, dissimilarities, features or images.")],
    stimuli: Annotated[str | None, Option(metavar="IMAGES", help="Also match the file to these stimuli.")] = None,
    kind: Annotated[
        str | None, Option(metavar="responses|units|rdm|features|images", help="By default, inferred from the file.")
    ] = None,
    units: Units = None,
    window_ms: Window = None,
    baseline_ms: Baseline = None,
    axes: Axes = "",
    variable: Variable = None,
    columns: Columns = None,
    neurons: Neurons = None,
    where: Where = None,
    order: Order = None,
    pixel_max: PixelMax = None,
    json: Json = False,
) -> None:
    """Show the role of every column, variable or page of a file."""
    from neurosim.cli import display

    inspection = neurosim.inspect(
        file, stimuli=stimuli, kind=kind, units=units, window_ms=window_ms, baseline_ms=baseline_ms, axes=axes,
        variable=variable, columns=columns, neurons=neurons or (), where=where, order=order, pixel_max=pixel_max,
    )  # fmt: skip
    summary = {"kind": inspection.kind, **inspection.summary}
    if json:
        entries = [entry._asdict() for entry in inspection.entries]
        display.print_json(summary | {"entries": entries, "error": inspection.error})
        return
    rows = []
    for (role, detail), group in groupby(inspection.entries, lambda entry: (entry.role, entry.detail)):
        names = [entry.name for entry in group]
        if len(names) > _MAX_LISTED_NAMES and role == "response":
            names = [f"{names[0]} ... {names[-1]} ({len(names)} columns)"]
        rows += [(name, role, detail) for name in names]
    display.print_table(["name", "role", "detail"], rows)
    display.print_table(["", ""], [(key, str(value)) for key, value in summary.items()])
    if inspection.error:
        print(f"Not readable as it is: {inspection.error}")


@app.command()
def rerun(
    result: Annotated[Path, Argument(metavar="RESULT", help="A result or a model file.")],
    output: Out,
    input: Annotated[
        list[str] | None,
        Option(metavar="ARGUMENT=VALUE", help="An input that has moved, or model=FILE.py:FUNCTION. May be repeated."),
    ] = None,
    jobs: Jobs = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Repeat the command that made a result, with the same options and inputs."""
    from neurosim.cli import display

    with display.progress_bars() as progress:
        repeated = neurosim.rerun(
            result, output, inputs=_parse_inputs(input or []), jobs=jobs, overwrite=overwrite, progress=progress
        )
    if isinstance(repeated, neurosim.Model):
        display.print_summary(repeated.summary, repeated.network.order, json, output=output)
    else:
        parts = repeated.parts if repeated.kind == "compare" else ()
        display.print_summary(repeated.summary, repeated.rows, json, repeated.claims, output, parts)


def _parse_inputs(texts: list[str]) -> dict[str, Any]:
    """An argument that is repeated becomes a list."""
    values_by_name: dict[str, list[str]] = {}
    for text in texts:
        name, separator, value = text.partition("=")
        if not separator:
            raise neurosim.NeurosimError(f"--input is {text}. Write it like --input responses=cells.csv.")
        values_by_name.setdefault(name.strip().replace("-", "_"), []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in values_by_name.items()}
