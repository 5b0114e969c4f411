"""The numba engine: a `Responder` that runs one image on each thread, or shares threads out among few."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache, partial

import numpy as np

from neurosim.engines.fast.course import TimeCourse
from neurosim.engines.fast.demand import Demand
from neurosim.engines.fast.plan import Packer, Plan, Rates, Reader
from neurosim.engines.fast.pooling import cell_means
from neurosim.errors import NeurosimError
from neurosim.io.resources import ordered_map, threads_that_fit
from neurosim.model.arrays import FloatArray, IntArray, Shape
from neurosim.model.geometry import Geometry, build_geometry, grid_spans
from neurosim.model.motion import as_sensed
from neurosim.model.responder import Chunk, Selection, check_selection, check_stimuli, selection_key, steps_at
from neurosim.model.stimuli import Stimuli
from neurosim.model.weights import Model

MAX_GRID = 256

Memo = dict[Hashable, Rates]
Planner = Callable[[Shape], tuple[Plan, dict[str, Reader]]]


class FastEngine:
    """Runs `model` on images of any shape. Units are numbered as on images of `shape`, by default the retina's.

    `grid` averages retinotopic layers down to that many cells a side.
    `distance` gives squared distances in place of rates.
    `memo` keeps what the filters give, by stimulus id, for engines that see the same stimuli with other weights.
    """

    def __init__(
        self,
        model: Model,
        shape: Shape | None = None,
        *,
        grid: int | None = None,
        distance: bool = False,
        jobs: int | None = None,
        memo: Memo | None = None,
    ) -> None:
        if grid is not None and not 1 <= grid <= MAX_GRID:
            raise NeurosimError(f"The grid is {grid}. Use 1 to {MAX_GRID} cells a side.")
        self.model, self.shape = model, shape or model.network.retina.shape
        self._distance, self.jobs, self._memo = distance, jobs, memo
        self._planned: tuple[Hashable, Planner] | None = None
        self._grids = {name: grid for name in model.network.layers if grid and not model.network.is_global(name)}
        self.units: Geometry = {
            name: sheet.on_grid(self._grids[name]) if name in self._grids else sheet
            for name, sheet in build_geometry(model.network, self.shape).items()
        }

    def respond(self, stimuli: Stimuli, units: Selection, times: FloatArray | None = None) -> Iterator[Chunk]:
        return self._respond(stimuli, units, times, self._accept(units, times))

    def activity(self, stimuli: Stimuli, layers: Iterable[str]) -> Iterator[tuple[Geometry, Rates]]:
        """Yield all the rates of these layers for each stimulus, with the geometry of its own shape."""
        geometry = lru_cache(maxsize=64)(partial(build_geometry, self.model.network))
        chunks = self._respond(stimuli, dict.fromkeys(layers), None, None)
        return (
            (geometry(shape), {name: rates[0] for name, rates in chunk.items()})
            for shape, chunk in zip(stimuli.shapes, chunks, strict=True)
        )

    def _respond(
        self, stimuli: Stimuli, units: Selection, times: FloatArray | None, shape: Shape | None
    ) -> Iterator[Chunk]:
        network = self.model.network
        self.model.require_weights(units)
        check_stimuli(network, stimuli, shape)
        stimuli = as_sensed(network, stimuli)
        steps = None if times is None else steps_at(times, network.dt_ms)
        planner = self._plans(units)

        @lru_cache(maxsize=2)
        def course(shape: Shape) -> TimeCourse:
            return TimeCourse(network, units, lambda some: self._planner(some, in_time=True)(shape))

        def respond_to(index: int) -> Chunk:
            if steps is not None:
                return course(stimuli.shapes[index]).record(stimuli, index, steps)
            plan, readers = planner(stimuli.shapes[index])
            plan.use(max(threads // len(stimuli), 1))
            known = {} if self._memo is None else self._memo.setdefault(stimuli.table["id"][index], {})
            settled = plan.settle_again(lambda: stimuli.settled(index), known)
            return {name: read(settled[name])[None] for name, read in readers.items()}

        largest = max(stimuli.shapes, key=lambda shape: shape[0] * shape[1])
        recorded = sum(self.units[name].size if chosen is None else len(chosen) for name, chosen in units.items())
        need = 16 * recorded * (1 if steps is None else len(steps))
        need += planner(largest)[0].bytes if steps is None else course(largest).bytes
        what = f"Computing {', '.join(units)} on {largest[0]} x {largest[1]} pixels"
        threads = threads_that_fit(self.jobs, need, what, "Use smaller images, or fewer layers, units or times.")
        return ordered_map(respond_to, range(len(stimuli)), threads)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_planned": None}

    def _plans(self, units: Selection) -> Planner:
        """Those of the last request serve the next, if that is for the same units."""
        key = selection_key(units)
        if not (planned := self._planned) or planned[0] != key:
            own = {name: None if one is None else one.copy() for name, one in units.items()}
            planned = self._planned = key, lru_cache(maxsize=64)(self._planner(own, in_time=False))
        return planned[1]

    def _planner(self, units: Selection, in_time: bool) -> Planner:
        """Return a function that makes, for one image shape, the plan and the functions that read its rates."""
        network = self.model.network
        pack = Packer(self.model, {network.inner(name) for name in units if self._distance})

        def make(shape: Shape) -> tuple[Plan, dict[str, Reader]]:
            geometry = build_geometry(network, shape)
            wanted = {name: Demand.of(geometry[name], None if name in self._grids else units[name]) for name in units}
            plan = Plan(self.model, geometry, wanted, pack, in_time)
            return plan, {name: self._reader(plan, name, chosen) for name, chosen in units.items()}

        return make

    def _reader(self, plan: Plan, name: str, chosen: IntArray | None) -> Reader:
        demand, sheet = plan.demands[name], plan.geometry[name]
        if name not in self._grids:
            places = slice(None) if chosen is None else demand.find(sheet, chosen)
            return lambda flat: flat[places]
        spans = [[grid_spans(side, self._grids[name]) for side in band.shape] for band in sheet.bands]

        def on_grid(flat: FloatArray) -> FloatArray:
            bands = zip(demand.maps(flat).values(), spans, strict=True)
            cells = np.concatenate([cell_means(maps, rows, columns).ravel() for maps, (rows, columns) in bands])
            return cells if chosen is None else cells[chosen]

        return on_grid

    def _accept(self, units: Selection, times: FloatArray | None) -> Shape | None:
        """Return the shape that every image must have, if the units depend on it."""
        check_selection(self.units, units)
        for name in self.model.network.upstream(units):
            if (circuit := self.model.network.layers[name].circuit) != "ideal":
                raise NeurosimError(
                    f"{self.model.origin}: {name} is a {circuit} circuit, which only Brian2 runs. "
                    f"Use simulate or run with --engine brian2, or add --set layers.{name}.circuit=ideal."
                )
        if self._grids and times is not None:
            raise NeurosimError("A grid of averages has no time course. Record units, or ask for the steady state.")
        if self._distance:
            self._check_distance(units, times)
        same_units = all(name in self._grids or self.model.network.is_global(name) for name in units)
        return None if same_units else self.shape

    def _check_distance(self, units: Selection, times: FloatArray | None) -> None:
        network, origin = self.model.network, self.model.origin
        if times is not None:
            raise NeurosimError("Distances have no time course. Ask for rates, or for the steady state.")
        for name in units:
            tuned = network.inner(name)
            if network.layers[tuned].operation != "gaussian":
                raise NeurosimError(
                    f"{origin}: {name} has no distance. Use --distance with Gaussian layers and the layers that pool "
                    "them."
                )
            if {name, tuned} & network.silenced:
                raise NeurosimError(f"{origin}: {name} is silenced, and so has no distance. Extract its rates.")
            if network.layers[name].operation in ("softmax", "energy"):
                raise NeurosimError(
                    f"{origin}: {name} takes the {network.layers[name].operation}, which has no single distance. "
                    f"Add --set layers.{name}.operation=max."
                )
            if below := [
                other for other in units if network.inner(other) in network.upstream(network.layers[tuned].source)
            ]:
                raise NeurosimError(
                    f"{origin}: {name} needs the rates of {below[0]}. Extract their distances separately."
                )
