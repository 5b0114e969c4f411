"""The choice of engine. Each is imported only when it is chosen, because both are slow to import."""

from neurosim.errors import NeurosimError
from neurosim.model.arrays import IntArray, Shape
from neurosim.model.responder import Responder
from neurosim.model.rules import Constants, Learner
from neurosim.model.weights import Model

DEFAULT_MODELS = {"numba": "standard", "brian2": "standard-small"}


def check_engine(engine: str) -> str:
    if engine.lower() not in DEFAULT_MODELS:
        raise NeurosimError(f"There is no engine {engine!r}. Choose from {', '.join(DEFAULT_MODELS)}.")
    return engine.lower()


def make_engine(model: Model, engine: str, shape: Shape | None = None, jobs: int | None = None) -> Responder:
    if check_engine(engine) == "numba":
        from neurosim.engines.fast.engine import FastEngine

        return FastEngine(model, shape, jobs=jobs)
    from neurosim.engines.brian.engine import BrianEngine

    return BrianEngine(model, shape)


def make_learner(engine: str, constants: Constants, afferents: IntArray | None = None) -> Learner:
    """For units that compete. `afferents` are (unit, afferent) numbers of inputs; by default each unit has all."""
    if check_engine(engine) == "numba":
        from neurosim.engines.fast.plastic import FastLearner

        return FastLearner(constants, afferents)
    from neurosim.engines.brian.plastic import BrianLearner

    return BrianLearner(constants, afferents)
