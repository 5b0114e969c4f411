"""Measures that are pictures: a unit's best stimuli, an optimum made for it, and its best stimulus simplified."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, ClassVar, Literal

import numpy as np
import xarray as xr
from pydantic import Field, PositiveInt

from neurosim.analysis import search
from neurosim.errors import NeurosimError
from neurosim.experiments.measures.base import Arrays, Bench, OfStimuli, Outputs, by_layer, per_unit
from neurosim.experiments.rig import Rig, Site
from neurosim.experiments.sweep import Display, Plan
from neurosim.model.arrays import FloatArray
from neurosim.model.description import Several
from neurosim.stimuli.views import fit_picture

TILE_PX = 96
ICON_PX = 48
MAX_ICONS = 1000


def window(site: Site, side_deg: float) -> tuple[slice, slice]:
    """The pixels of a square around the site's centre, as far as the screen goes."""
    x, y = site.screen.degrees()
    rows, columns = (np.flatnonzero(np.abs(axis) <= (side_deg + site.screen.pixel_deg) / 2) for axis in (y, x))
    return (
        (slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1))
        if len(rows) and len(columns)
        else np.s_[:, :]
    )


def tiles(
    site: Site, displays: Sequence[Display], side_px: int = TILE_PX, side_deg: float | None = None, time_ms: float = 0
) -> FloatArray:
    """Draw stimuli small, all at one scale: by default the one at which they just fit, or else the field's."""
    reach = max((max(part.extent_deg) for display in displays for part in display), default=math.inf)
    box, screen = (
        window(site, side_deg or (2.1 * reach if math.isfinite(reach) else site.rf_deg)),
        replace(site.screen, seen_deg=math.inf),
    )
    return np.array(
        [fit_picture(screen.draw(display, time_ms)[box], "field", side_px, screen.background) for display in displays]
    )


def image_rows(images: Sequence[FloatArray], rows: Sequence[str], notes: Sequence[str] = ()) -> xr.DataArray:
    coords = {"row": ("image", np.array(rows)), "note": ("image", np.array(notes or [""] * len(rows)))}
    return xr.DataArray(np.array(images, np.float32), coords, ["image", "y", "x"])


class _OfExamples(OfStimuli):
    """For `count` units a layer, evenly spaced through those that are driven."""

    count: PositiveInt = 3

    def examples(self, bench: Bench, missing: float = 0) -> xr.DataArray:
        picks = [
            units[np.unique((np.arange(self.count) * 2 + 1) * len(units) // (2 * self.count))]
            for units in by_layer(self.rates(bench, missing)).values()
        ]
        return xr.concat(picks, "unit")


def _notes(responses: Sequence[float]) -> list[str]:
    """Rounding errors about 0 are written as 0."""
    return [f"{one:.2g}" if abs(one) > 1e-4 * max(responses) else "0" for one in responses]


def _name(unit: xr.DataArray) -> str:
    return f"{unit['area'].item()}: {unit['layer'].item()} {unit['number'].item()}"


class BestStimuli(_OfExamples):
    kind: Literal["best-stimuli"]
    best: Annotated[int, Field(gt=0, le=30)] = 8
    worst: Annotated[int, Field(ge=0, le=30)] = 3
    outputs: ClassVar[Outputs] = {"": "images"}

    def take(self, bench: Bench) -> Sequence[xr.DataArray]:
        images, rows, notes = [], [], []
        for unit in (one.dropna("stimulus") for one in self.examples(bench, np.nan)):
            site, ranked = bench.rig.site_of(int(unit["unit"])), np.argsort(-unit.to_numpy(), kind="stable")
            chosen = unit[np.concatenate([ranked[: self.best], ranked[max(self.best, len(ranked) - self.worst) :]])]
            displays, side = bench.rig.plan.displays(site.rf_deg), float(unit["rf_deg"].fillna(site.rf_deg))
            images += list(tiles(site, [displays[number] for number in chosen["stimulus"].to_numpy()], side_deg=side))
            rows += [_name(unit)] * len(chosen)
            notes += _notes(chosen.to_numpy().tolist())
        return [image_rows(images, rows, notes)]


class Chart(_OfExamples):
    """Every stimulus as an icon, with some units' responses to it."""

    kind: Literal["chart"]
    count: PositiveInt = 1
    outputs: ClassVar[Outputs] = {"": "chart", "icons": "data"}

    def check(self, curves: Arrays, plan: Plan) -> None:
        if len(self.numbers(plan)) > MAX_ICONS:
            raise NeurosimError(f"would draw {len(self.numbers(plan))} stimuli. Use blocks with at most {MAX_ICONS}.")

    def take(self, bench: Bench) -> Sequence[xr.DataArray]:
        rates, site = self.examples(bench, np.nan), bench.rig.sites[0]
        displays = bench.rig.plan.displays(site.rf_deg)
        icons = tiles(site, [displays[number] for number in rates["stimulus"].to_numpy()], ICON_PX)
        return [rates, xr.DataArray(icons, {"stimulus": rates["stimulus"]}, ["stimulus", "y", "x"])]


class _Searching(_OfExamples):
    """Runs a search inside each unit's field, given its best stimulus. Responses are steady states above the blank."""

    @abstractmethod
    def seek(self, respond: search.Respond, start: FloatArray, response: float, bench: Bench) -> search.Found: ...

    def take_of_cells(self, bench: Bench) -> Sequence[xr.DataArray]:
        raise NeurosimError("shows new stimuli, which recorded cells cannot answer. Run it on a model.")

    def found(self, bench: Bench) -> tuple[xr.DataArray, list[search.Found], xr.DataArray]:
        """Return the units, what each search found, and the last image of each on the whole screen."""
        rig, units, found, screens = bench.rig, self.examples(bench), [], []
        task = f"{rig.plan.origin}: searching"
        for done, unit in enumerate(units):
            rig.progress(task, done, len(units))
            site = rig.site_of(number := int(unit["unit"]))
            box = window(site, float(unit["rf_deg"]))
            best = rig.plan.displays(site.rf_deg)[int(unit.idxmax("stimulus"))]
            start = site.screen.draw(best)[box]
            blank = _respond(rig, number, box, 0, np.full_like(start, rig.screen.background)[None])[0]
            respond = partial(_respond, rig, number, box, blank)
            found.append(self.seek(respond, start, float(respond(start[None])[0]), bench))
            screens.append(_placed(rig, box, found[-1].images[-1]))
        rig.progress(task, len(units), len(units))
        x, y = rig.screen.degrees()
        return units, found, per_unit(units, np.array(screens), None, y_deg=y.ravel(), x_deg=x.ravel())

    def sequences(
        self, bench: Bench, units: xr.DataArray, found: list[search.Found], steps: Sequence[int]
    ) -> xr.DataArray:
        shown = [
            (_name(unit), one.images[step], one.responses[step])
            for unit, one in zip(units, found, strict=True)
            for step in steps
        ]
        images = [fit_picture(image, "field", 2 * TILE_PX, bench.rig.screen.background) for _, image, _ in shown]
        return image_rows(images, [name for name, _, _ in shown], _notes([response for _, _, response in shown]))


def _placed(rig: Rig, box: tuple[slice, slice], image: FloatArray) -> FloatArray:
    screen = rig.screen.draw(())
    screen[box] = image
    return screen


def _respond(rig: Rig, unit: int, box: tuple[slice, slice], blank: float, images: FloatArray) -> FloatArray:
    return rig.show_images(np.array([unit]), lambda index: _placed(rig, box, images[index]), len(images))[:, 0] - blank


class Optimum(_Searching):
    """The search starts from a blank, which gives the cleaner picture, unless no stroke on a blank has any effect."""

    kind: Literal["optimum"]
    presentations: Annotated[int, Field(gt=0, le=1_000_000)] = 700
    outputs: ClassVar[Outputs] = {"images": "images", "gain": "value", "progress": "curve", "pixels": "data"}

    def seek(self, respond: search.Respond, start: FloatArray, response: float, bench: Bench) -> search.Found:
        """The result lists the best stimulus, and then the rounds."""
        blank = np.full_like(start, bench.rig.screen.background)
        if search.climb(respond, blank, 0, 1, bench.rng).responses[-1] > 0:
            found = search.climb(respond, blank, 0, self.presentations, bench.rng)
        else:
            found = search.climb(respond, start, response, self.presentations, bench.rng)
        return search.Found([start, *found.images], [response, *found.responses])

    def take(self, bench: Bench) -> Sequence[xr.DataArray]:
        units, found, pixels = self.found(bench)
        best, progress = np.split(np.array([one.responses for one in found]), [1], axis=1)
        gains = progress / np.where(best > 0, best, np.nan)
        rounds = np.arange(gains.shape[1], dtype=float)
        images = self.sequences(bench, units, found, [0, -1])
        return [images, per_unit(units, gains[:, -1]), per_unit(units, gains, None, round=rounds), pixels]


class CriticalFeature(_Searching):
    kind: Literal["critical-feature"]
    keep: Annotated[float, Field(gt=0, le=1)] = 0.8
    grids: Several[Annotated[int, Field(ge=2, le=32)]] = (3, 6, 9)
    outputs: ClassVar[Outputs] = {"images": "images", "share_left": "value", "size_deg": "value", "pixels": "data"}

    def seek(self, respond: search.Respond, start: FloatArray, response: float, bench: Bench) -> search.Found:
        return search.simplify(respond, start, response, bench.rig.screen.background, self.keep, self.grids)

    def take(self, bench: Bench) -> Sequence[xr.DataArray]:
        units, found, pixels = self.found(bench)
        screen, shares, sizes = bench.rig.screen, [], []
        for one in found:
            whole, left = (np.abs(one.images[step] - screen.background) for step in (0, -2))
            present = (whole > search.FAINT) & (left >= whole / 2)
            shares.append(present.sum() / (whole > search.FAINT).sum().clip(1))
            sizes.append(np.sqrt(present.sum()) * screen.pixel_deg)
        images = self.sequences(bench, units, found, range(len(self.grids) + 2))
        return [images, per_unit(units, np.array(shares)), per_unit(units, np.array(sizes)), pixels]
