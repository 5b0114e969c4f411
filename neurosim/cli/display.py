"""Tables on stdout, and progress on stderr."""

import json
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich import box
from rich import progress as bars
from rich.console import Console
from rich.table import Table

from neurosim.model.arrays import Scalar
from neurosim.model.responder import Progress
from neurosim.model.result import REPEATS, Verdict
from neurosim.report.summary import arrange

_LOG_EVERY_S = 10
_OF_ALL = ("accuracy", "equilibrium", "roc_area", "d_prime", "effective_rank")


def _console(stderr: bool = False) -> Console:
    """Users' text is never markup. A pipe has no width to wrap at."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    console.width = console.width if console.is_terminal else 200
    return console


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Bars on a terminal. In a log, a line now and then."""
    console, tasks, logged = _console(stderr=True), {}, time.monotonic()
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as display:

        def update(task: str, done: int, total: int) -> None:
            nonlocal logged
            if task not in tasks:
                tasks[task] = display.add_task(task)
            display.update(tasks[task], completed=done, total=total)
            if not console.is_terminal and done and time.monotonic() - logged > _LOG_EVERY_S:
                console.print(f"{task} [{'#' * (20 * done // total):20}] {done}/{total} {done / total:.0%}")
                logged = time.monotonic()

        yield update


def print_json(value: Mapping[str, Any]) -> None:
    print(json.dumps(dict(value), indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(
        *header, box=box.SIMPLE_HEAD, show_header=any(header), show_edge=False, pad_edge=False, collapse_padding=True
    )
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*row)
    if table.row_count:
        _console().print(table, "")


def print_summary(
    summary: Mapping[str, Scalar],
    layers: Sequence[str],
    as_json: bool,
    claims: Sequence[Verdict] = (),
    output: Path | str | None = None,
    parts: Iterable[str] = (),
) -> None:
    if as_json:
        print_json(summary)
        return
    general, table = arrange(summary, layers, parts)
    if "protocols" in summary:  # a folder's hundreds of findings are for --json and the report
        general = {key: text for key, text in general.items() if key == "protocols" or key.endswith("_not_run")}
    if "splits" in summary:  # every condition's few measures, and the first condition's many
        general |= {name: row[layers[0]] for name, row in table.items() if name not in _OF_ALL and layers[0] in row}
        table = {name: row for name, row in table.items() if name in _OF_ALL}
    print_table(["", ""], general.items())
    names = [name.replace("_", " ") for name in table]
    rows = [[layer, *(column.get(layer, "") for column in table.values())] for layer in layers]
    cells = [
        ["" if any(key in summary for key in REPEATS) else "layer", *names],
        *(row for row in rows if any(row[1:])),
    ]
    across = (
        any(key.endswith("_low") for key in summary)
        and not {"median_r", "rsa"} & set(table)
        and "splits" not in summary
    )
    header, *body = zip(*cells, strict=True) if across else cells
    print_table(header, body)
    print_claims(claims)
    if output:
        print(f"Wrote {output}")


def print_claims(claims: Sequence[Verdict]) -> None:
    header = ["claim", "model", "monkey", "published model", "expected", "outcome"]
    rows = [[c.claim, c.measured, c.monkey, c.published, c.expected, c.outcome] for c in claims]
    header, *rows = (
        [cell for place, cell in enumerate(row) if any(one[place] for one in rows)] for row in [header, *rows]
    )
    print_table(header, rows)
