"""The Hebbian rules in a layer: its types compete at a few fixed sites, and share what they learn at each."""

from collections.abc import Sequence

import numpy as np

from neurosim.engines import make_learner
from neurosim.learning.imprint import Pupil, Rates, patterns_at
from neurosim.learning.student import Student
from neurosim.learning.whitening import Whitener
from neurosim.model.arrays import BoolArray, FloatArray, IntArray
from neurosim.model.geometry import Geometry, Sheet, build_geometry, window_lead
from neurosim.model.layers import Tuning
from neurosim.model.rules import Constants, State, Turn
from neurosim.model.seeds import named_rng
from neurosim.model.weights import Prototypes


def blank_pools(layer: Tuning, shape: tuple[int, ...], rng: np.random.Generator) -> FloatArray:
    """The published starting weights of units whose pools are learnt."""
    return np.full(shape, 0.75) if layer.rule == "masquelier" else rng.uniform(0, 0.1, shape)


class Hebbian(Student):
    """Frames wait for the next pause. Each site then goes through them in turn, with traces of its own.

    Rectified units have `whiteners`, one for each group, and compete by the cosine on what those give.
    """

    def __init__(self, pupil: Pupil, frames: int, engine: str, seed: int, whiteners: Sequence[Whitener] = ()) -> None:
        super().__init__(pupil)
        network, layer, self._whiteners = pupil.network, pupil.layer, whiteners
        if whiteners:
            layer = layer.model_copy(update={"operation": "dot-sigmoid", "slope": 4.0, "threshold": 0.0, "k": 0.01})
        sheet, rng = build_geometry(network)[pupil.name], named_rng(seed, f"sites {pupil.name}")
        self._sites = [_sites(sheet, group.window, layer.plasticity.sites, rng) for group in pupil.groups]
        self._waiting: list[list[FloatArray]] = []
        self._starts: list[bool] = []
        self._learners = []
        for number, (group, sites) in enumerate(zip(pupil.groups, self._sites, strict=True)):
            weights = whiteners[number].unfolded(group.values) if whiteners else group.values
            inputs = weights.shape[1] if whiteners else group.window**2 * network.channels(pupil.name)
            constants = Constants.of(layer, weights.shape[1], frames * len(sites))
            self._learners.append(make_learner(engine, constants, group.afferents))
            state = State.fresh(weights, inputs)._asdict()
            state |= {key: np.tile(state[key], (len(sites), 1)) for key in ("trace", "pre_trace")}
            state["ended"] = np.zeros(len(sites), bool)
            self.memory |= {f"{key}_{number}": array for key, array in state.items()}

    def see(self, geometry: Geometry, rates: Rates, starts: bool) -> None:
        windows = []
        for group, sites in zip(self.pupil.groups, self._sites, strict=True):
            size = group.window**2 * self.pupil.network.channels(self.pupil.name)
            whole = Prototypes(group.window, np.empty((len(sites), size), np.float32))
            places = np.minimum(sites[:, 1:], geometry[self.pupil.name].shapes[sites[:, 0]] - 1)
            windows.append(patterns_at(self.pupil.layer, geometry, rates, whole, sites[:, 0], *places.T))
        self._waiting.append(windows)
        self._starts.append(starts)

    def pause(self) -> float:
        for number, (group, learn) in enumerate(zip(self.pupil.groups, self._learners, strict=True)):
            shared, turns = State(*(self.memory[f"{key}_{number}"] for key in State._fields)), []
            for site, inputs in enumerate(np.stack([frame[number] for frame in self._waiting], axis=1)):
                state = shared._replace(trace=shared.trace[site], pre_trace=shared.pre_trace[site])
                # A blank window would pull its winner's weights to 0. It teaches nothing, and ends a sequence.
                seen, ended = self._active(inputs), self.memory[f"ended_{number}"]
                starts = np.array(self._starts) | np.append(ended[site], ~seen[:-1])
                ended[site] = not seen[-1]
                shown = self._whiteners[number](inputs[seen]) if self._whiteners else inputs[seen]
                turns += [Turn(state, shown, starts[seen])] * bool(seen.any())
            self._responses += [float(scores.max(1).mean()) for scores in learn(*turns)] if turns else [0]
            group.values[:] = self._whiteners[number].folded(shared.weights) if self._whiteners else shared.weights
        self._waiting, self._starts = [], []
        return super().pause()

    def _active(self, inputs: FloatArray) -> BoolArray:
        """A pool needs only one of its afferents."""
        return self.pupil.active(inputs.max(1, keepdims=True) if self.pupil.layer.operation == "weighted" else inputs)


def _sites(sheet: Sheet, window: int, count: int, rng: np.random.Generator) -> IntArray:
    """(site, 3): band, row and column. Windows lie whole in their band if any band has room, and else in its middle."""
    roomy = [number for number, band in enumerate(sheet.bands) if min(band.shape) >= window]
    grids = {number: np.argwhere(np.ones(sheet.shapes[number] - window + 1)) + window_lead(window) for number in roomy}
    grids = grids or {number: (shape[None] - 1) // 2 for number, shape in enumerate(sheet.shapes)}
    every = np.vstack([np.insert(places, 0, number, axis=1) for number, places in grids.items()])
    return every[rng.permutation(len(every))[:count]]
