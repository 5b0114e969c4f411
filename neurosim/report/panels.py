"""A panel, as the bytes of a figure."""

import warnings
from collections.abc import Callable, Iterable
from io import BytesIO
from typing import NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure

from neurosim.model.result import Panel, PanelKind, Result
from neurosim.report import coding, comparisons, dynamics, learning, pictures, plots, recognition
from neurosim.report.style import RC, Sheet

DPI = {"png": 160, "svg": 300, "pdf": 300}  # in the last two, only pictures and dense points are pixels
_DRAW: dict[PanelKind, Callable[[Sheet], None]] = {
    "curve": plots.curves,
    "histogram": plots.histograms,
    "layers": plots.layers,
    "bars": plots.bars,
    "scatter": plots.scatter,
    "maps": pictures.maps,
    "images": pictures.images,
    "chart": pictures.chart,
    "scores": comparisons.scores,
    "matrices": comparisons.matrices,
    "conditions": learning.conditions,
    "courses": learning.courses,
    "weights": learning.weights,
    "lines": dynamics.lines,
    "raster": dynamics.raster,
    "groups": recognition.groups,
    "confusions": recognition.confusions,
    "answers": recognition.answers,
    "fields": coding.fields,
    "sweeps": coding.sweeps,
}


class Drawing(NamedTuple):
    files: dict[str, bytes]  # by format
    width_in: float


def draw(panel: Panel, result: Result, formats: Iterable[str]) -> Drawing:
    with rc_context(RC), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in another script is still whole in the page
        sheet = Sheet(Figure(layout="constrained"), panel, result.analysis, result.summary, {})
        _DRAW[panel.kind](sheet)
        figure, files = sheet.figure, {}
        if sheet.legend:
            figure.legend(list(sheet.legend.values()), list(sheet.legend), loc="outside upper right", ncols=4)
        for name in dict.fromkeys(formats):
            figure.savefig(file := BytesIO(), format=name, dpi=DPI[name])
            files[name] = file.getvalue()
        return Drawing(files, figure.get_figwidth())
