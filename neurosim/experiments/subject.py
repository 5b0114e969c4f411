"""What an experiment needs to know of the model that it is run on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from neurosim.engines import check_engine, make_engine
from neurosim.engines.function import AREAS, FunctionEngine, FunctionModel
from neurosim.errors import NeurosimError
from neurosim.io.models import provenance
from neurosim.io.pictures import Pictures, as_stimuli
from neurosim.learning.sequences import as_seen
from neurosim.model.arrays import Scalar, Shape
from neurosim.model.network import Retina, select_layers
from neurosim.model.responder import Responder, check_stimuli
from neurosim.model.stimuli import Stimuli
from neurosim.model.weights import Model


@dataclass(frozen=True)
class Subject:
    """`responder` serves screens of a shape, which may exceed the retina's only with `any_size`.

    A network answers a stimulus alike each time, with rates from 0 to 1, and sees nothing outside its units' fields.
    None of that is assumed of other models.
    """

    origin: str
    retina: Retina
    layers: Sequence[str]
    areas: Mapping[str, Sequence[str]]
    responder: Callable[[Shape], Responder]
    attributes: Mapping[str, Scalar]
    any_size: bool = True
    model: Model | None = None

    @property
    def is_network(self) -> bool:
        return self.model is not None

    @staticmethod
    def of_network(model: Model, engine: str = "numba", jobs: int | None = None) -> Subject:
        network, attributes = model.network, provenance(model) | {"engine": check_engine(engine)}
        responder = partial(make_engine, model, engine, jobs=jobs)
        return Subject(model.origin, network.retina, network.order, network.areas, responder, attributes, True, model)

    @staticmethod
    def of_function(model: FunctionModel) -> Subject:
        responder = lru_cache(partial(FunctionEngine, model))
        units, areas = responder(model.retina.shape).units, {}  # type: ignore[var-annotated]
        for name, population in units.items():
            areas.setdefault(population.area, []).append(name)
        attributes = {"model": model.origin, "engine": "function"}
        return Subject(model.origin, model.retina, list(units), areas, responder, attributes, model.any_size)

    @property
    def tops(self) -> list[str]:
        return list(self.model.network.readout) or self.model.network.tops if self.model else list(self.layers)[-1:]

    @property
    def sees_motion(self) -> bool:
        return bool(self.model and self.model.network.detectors)

    def require_stills(self) -> None:
        if self.sees_motion:
            raise NeurosimError(f"{self.origin}: sees only motion, and these stimuli are stills. Use another model.")

    def stimuli(self, pictures: Pictures) -> Stimuli:
        """The pictures, fitted to its retina."""
        if self.model is None:
            return as_stimuli(pictures.items, self.retina, self.retina.fit)
        check_stimuli(self.model.network, stimuli := as_seen(pictures, self.model.network, self.retina.fit), None)
        return stimuli

    def on_grid(self, shape: Shape, grid: int, jobs: int | None) -> Responder:
        """For whole layers. A network's retinotopic ones are averaged down, in numba; other models' are as they are."""
        if self.model is None:
            return self.responder(shape)
        from neurosim.engines.fast.engine import FastEngine

        return FastEngine(self.model, shape, grid=grid, jobs=jobs)

    def without_lacking(self, areas: Sequence[str]) -> list[str]:
        """Pass over the cortical areas that it lacks. Other names stay, for `select` to refuse."""
        lacking = {area.lower() for area in AREAS.values()} - {area.lower() for area in self.areas}
        return [area for area in areas if area.lower() not in lacking]

    def select(self, layers: Sequence[str] = (), areas: Sequence[str] = ()) -> list[str]:
        try:
            return select_layers(self.layers, self.areas, layers, areas)
        except NeurosimError as error:
            raise NeurosimError(f"{self.origin}: {error}") from None
