"""Motion features are learnt from point-light walkers. Then they tell new actors' walking from their other actions."""

from functools import lru_cache
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from neurosim.analysis.detection import roc, roc_area
from neurosim.analysis.readouts import Kind, fit_readout
from neurosim.experiments.plasticity.base import Condition, Count, Lab, Run, Task, Trial
from neurosim.io.resources import require_memory
from neurosim.io.toml import load_network
from neurosim.learning.experience import Experience
from neurosim.model.arrays import BoolArray, FloatArray, Shape
from neurosim.model.motion import with_history
from neurosim.model.network import Network
from neurosim.model.responder import collect
from neurosim.model.seeds import named_rng
from neurosim.model.stimuli import Stimuli
from neurosim.model.weights import Model, Prototypes
from neurosim.stimuli.views import fit_picture
from neurosim.stimuli.walkers import ACTIONS, CYCLE, Actor, clutter, draw_dots

ASPECT = 43 / 70
READ_AT = np.arange(12, 12 + CYCLE, 6)  # the frames of a clip over which the units' rates are averaged
BEST, SHOWN, TILE_PX = 4, 8, 90
WALKING, *OTHERS = ACTIONS


class Walkers(Task):
    """All is done among `clutter` squares, and if `clean` again with none."""

    name: Literal["walkers"]
    network: str = "dorsal"
    settings: dict[str, Any] = {}  # noqa: RUF012
    sequences: Count = 40
    clips: Annotated[int, Field(ge=20, le=20_000)] = 120
    clutter: Annotated[int, Field(ge=0, le=10_000)] = 25
    clean: bool = True

    @property
    def makes(self) -> dict[str, tuple[str, ...]]:
        values = tuple(start + key for start in ("", "clean_") for key in ("roc_area", "nearest_roc_area", "opponency"))
        return {"conditions": values, "images": ("stimuli", "features", "clean_features")}

    def _network(self, lab: Lab, condition: Condition) -> Network:
        network = load_network(self.network, self.settings)
        if network.detectors is None or len(network.tuned) != 1 or not network.is_global(network.tops[0]):
            raise lab.refusal("task.network needs motion detectors, one tuning layer and a global pool. Use dorsal.")
        if lab.engine == "brian2":
            raise lab.refusal("learns by selection, which has no synapses for Brian2. Use --engine numba.")
        return load_network(self.network, {**self.settings, f"layers.{next(iter(network.tuned))}": condition.keys})

    def prepare(self, lab: Lab) -> Run:
        from neurosim.engines.fast.engine import FastEngine
        from neurosim.learning.hierarchy import Course

        networks = {one: self._network(lab, one) for one in lab.conditions.values()}
        first = next(iter(networks.values()))
        (layer,), top, rows = first.tuned, first.tops[0], first.retina.shape[0]
        shape, frames = (rows, round(rows * ASPECT)), self.sequences * CYCLE + 2 * self.clips * len(READ_AT)
        require_memory(64 * shape[0] * shape[1] * frames, f"{lab.origin}: the frames", "Lower task.sequences.")
        memo: Any = lru_cache(maxsize=4)(lambda seed, squares: {})  # a seed's conditions all sense the same frames

        def run(seed: int, condition: Condition, show: bool) -> Trial:
            network, trial = networks[condition], Trial({})
            for start, squares in [("", self.clutter), ("clean_", 0)][: 1 + self.clean]:
                seen = self._experience(network, shape, squares, seed)
                seen = seen.shuffled(named_rng(seed, "order")) if condition.shuffled else seen
                model = Course(Model(network, origin=lab.origin), seen, seed, jobs=1, memo=memo(seed, squares)).run()
                clips, walking = self._clips(network, shape, squares, seed)
                engine = FastEngine(model, shape, jobs=1, memo=memo(seed, squares))
                rates = collect(engine.respond(clips, {top: None}))[top].reshape(len(walking), len(READ_AT), -1).mean(1)
                trial.values[f"{start}roc_area"] = _detect("svm", rates, walking, seed)
                trial.values[f"{start}nearest_roc_area"] = _detect("nearest", rates, walking, seed)
                merit = [roc_area(*roc(walking[: self.clips], own)) for own in rates[: self.clips].T]
                flows = _flows(network, model.weights[layer][0], np.argsort(merit)[::-1])
                trial.values[f"{start}opponency"] = _opponency(flows[:BEST])
                if show:
                    scaled = [0.5 + one[0] / (2 * np.abs(one).max() or 1) for one in flows[:SHOWN]]
                    trial.pictures[f"{start}features"] = {"": scaled}
            if show:
                trial.pictures["stimuli"] = self._examples(shape, seed)
            return trial

        return run

    def _experience(self, network: Network, shape: Shape, squares: int, seed: int) -> Experience:
        """One cycle of each of some walkers."""
        film = lru_cache(maxsize=2)(lambda number: _film(WALKING, CYCLE, shape, squares, seed, f"walker {number}"))
        count, scale = self.sequences * CYCLE, network.retina.pixels_per_deg
        stream = Stimuli({"id": np.arange(count)}, lambda n: film(n // CYCLE)[[n % CYCLE]], [shape] * count, scale, 0)
        assert network.detectors
        stream = with_history(stream, starts := np.arange(count) % CYCLE == 0, network.detectors)
        return Experience("the walkers", stream, stream, starts)

    def _clips(self, network: Network, shape: Shape, squares: int, seed: int) -> tuple[Stimuli, BoolArray]:
        """`clips` to train the read-out on, and as many to test it. Each has an actor of its own."""
        numbers = np.arange(2 * self.clips * len(READ_AT))

        @lru_cache(maxsize=2)
        def film(clip: int) -> FloatArray:
            action = OTHERS[clip // 2 % len(OTHERS)] if clip % 2 else WALKING
            return _film(action, READ_AT[-1], shape, squares, seed, f"clip {clip}")

        def frames(number: int) -> FloatArray:
            return film(number // len(READ_AT))[: READ_AT[number % len(READ_AT)]]

        table = {"id": -1 - numbers}  # apart from those of the frames that are learnt from
        clips = Stimuli(table, frames, [shape] * len(numbers), network.retina.pixels_per_deg, 0)
        return clips, np.arange(2 * self.clips) % 2 == 0

    def _examples(self, shape: Shape, seed: int) -> dict[str, Any]:
        rows = {name: (name, 0) for name in ACTIONS} | {"in clutter": (WALKING, self.clutter)}
        films = {row: _film(action, CYCLE, shape, squares, seed, "example") for row, (action, squares) in rows.items()}
        return {row: [fit_picture(one[0], "field", TILE_PX, 0) for one in film[::4]] for row, film in films.items()}


def _film(action: str, frames: int, shape: Shape, squares: int, seed: int, name: str) -> FloatArray:
    rng = named_rng(seed, name)
    places = np.hstack([Actor(action, rng).joints(frames, shape), clutter(squares, frames, shape, rng)])
    return draw_dots(places, shape)[:, None]


def _detect(kind: Kind, rates: FloatArray, walking: BoolArray, seed: int) -> float:
    (seen, new), (known, asked) = np.split(rates, 2), np.split(walking, 2)
    scores = fit_readout(kind, seen, 1 - known.astype(int), named_rng(seed, kind)).scores(new)
    return roc_area(*roc(asked, scores[:, 0]))


def _flows(network: Network, group: Prototypes, order: Any) -> FloatArray:
    """(type, 2, y, x): each type's preferred motion to the right and upwards."""
    assert network.detectors
    order, angles = order[order < len(group)], np.deg2rad(network.detectors.directions_deg)
    maps = np.zeros((len(group), len(angles), group.window, group.window))
    maps[np.arange(len(group))[:, None], *group.places()] = group.values
    return np.einsum("ad,tdyx->tayx", [np.cos(angles), np.sin(angles)], maps[order])


def _opponency(flows: FloatArray) -> float:
    """1 if a type's motion is half to the left and half to the right; 0 if it is all one way, or vertical."""
    right, left = (np.square(np.maximum(sign * flows[:, 0], 0)).sum((1, 2)) for sign in (1, -1))
    return float(np.mean(2 * np.minimum(right, left) / (np.square(flows).sum((1, 2, 3)) + 1e-30)))
