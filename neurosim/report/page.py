"""One self-contained HTML page."""

import base64
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from neurosim.model.result import Panel, Result
from neurosim.report.panels import DPI, draw
from neurosim.report.style import label
from neurosim.report.summary import arrange

FORMATS = tuple(DPI)


@dataclass(frozen=True)
class Section:
    name: str  # safe as an anchor and in a file name
    result: Result
    is_part: bool  # of a comparison

    def stem(self, number: int, panel: Panel) -> str:
        return f"{self.name}-{number}-{_safe(panel.data)}"


def _safe(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", text)[:60]


def _statistic(result: Result, row: str) -> str:
    """What to write after a row of the summary that is not of medians."""
    name = max((name for name in result.analysis if f"{row}_".startswith(f"{name}_")), key=len, default=None)
    return " (mean)" if name and result.analysis[name].attrs.get("statistic") == "mean" else ""


def sections_of(results: Sequence[Result]) -> list[Section]:
    """A folder's result gives a section for each of its protocols, and a comparison one more for each of its parts."""

    def within(name: str, result: Result, is_part: bool = False) -> Iterator[tuple[str, Result, bool]]:
        yield from [(name, result, is_part)] * (result.kind != "suite")
        for key, part in result.parts.items() if result.kind != "run" else ():
            yield from within(key, part, result.kind == "compare")

    named = [pair for one in results for pair in within(str(one.attributes.get("name", one.kind)), one)]
    return [Section(f"{number:02}-{_safe(name)}", result, part) for number, (name, result, part) in enumerate(named, 1)]


def figure_names(sections: Sequence[Section], formats: Sequence[str]) -> list[str]:
    stems = [one.stem(number, panel) for one in sections for number, panel in enumerate(one.result.panels, 1)]
    return [f"{stem}.{suffix}" for stem in stems for suffix in formats]


def render(
    results: Sequence[Result], sections: Sequence[Section], formats: Sequence[str], save: Callable[[str, bytes], None]
) -> str:
    """Each figure is also handed to `save`, in each of `formats`."""

    def figure(section: Section, number: int, panel: Panel) -> dict[str, Any]:
        drawing = draw(panel, section.result, ["png", *formats])
        for suffix in formats:
            save(f"{section.stem(number, panel)}.{suffix}", drawing.files[suffix])
        return {"png": base64.b64encode(drawing.files["png"]).decode(), "width": round(96 * drawing.width_in)}

    environment = Environment(loader=PackageLoader("neurosim.report", "."), autoescape=True, undefined=StrictUndefined)
    refusals = [text for result in results for key, text in result.summary.items() if key.endswith("_not_run")]
    title = results[0].attributes.get("title", results[0].kind) if len(results) == 1 else "Results"
    return environment.get_template("page.html").render(
        title=title,
        sections=sections,
        refusals=refusals,
        monkeys=any(claim.monkey for section in sections for claim in section.result.claims),
        figure=figure,
        arrange=arrange,
        label=label,
        statistic=_statistic,
    )
