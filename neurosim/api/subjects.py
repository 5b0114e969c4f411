"""What an experiment is run on: a model of any kind, or recorded cells."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neurosim.engines import DEFAULT_MODELS
from neurosim.engines.function import FunctionModel
from neurosim.errors import NeurosimError
from neurosim.io import bundled
from neurosim.io.code import load_object
from neurosim.io.files import file_kind
from neurosim.io.models import load_model
from neurosim.io.results import read_result
from neurosim.io.toml import Settings, apply_settings
from neurosim.learning.coding.cells import Cells
from neurosim.model.arrays import FloatArray
from neurosim.model.result import Result
from neurosim.model.weights import Model

if TYPE_CHECKING:
    from neurosim.experiments.subject import Subject

AnyModel = str | Path | Model | FunctionModel | Result | Cells | Callable[[FloatArray], Any]

NETWORK_KEYS = ("layers", "retina", "dt_ms", "drop", "silence")


def split_settings(settings: Settings | None) -> tuple[Settings, Settings]:
    """Those of the network, and all others, which are the protocol's."""
    given = settings or {}
    of_network = {
        key: value
        for key, value in given.items()
        if key.split(".")[0] in NETWORK_KEYS or isinstance(apply_settings({}, {key: value}).get("areas"), dict)
    }
    return of_network, {key: value for key, value in given.items() if key not in of_network}


def learnt_cells(source: object) -> Cells | None:
    """Those of a coding protocol's result, if `source` is one. FILE:NAME names one of its conditions."""
    if isinstance(source, Result):
        return Cells.of_result(source.analysis, "the result") if source.kind == "run" else None
    if isinstance(source, str | Path) and source not in bundled.networks():
        file, _, condition = str(source).rpartition(":")
        for path, name in (source, None), (file, condition):
            if file_kind(path) == "run":
                return Cells.of_result(read_result(path).analysis, str(source), name)
    return source if isinstance(source, Cells) else None


def load_subject(model: AnyModel | None, engine: str, settings: Settings, jobs: int | None) -> Subject:
    from neurosim.engines.fitted import fitted_model
    from neurosim.experiments.subject import Subject

    if isinstance(model, str) and ".py:" in model:
        model = load_object(*model.rsplit(":", 1))
        if not (callable(model) or isinstance(model, FunctionModel)):
            raise NeurosimError(f"--model names a {type(model).__name__}. Name a function or a neurosim.FunctionModel.")
    elif cells := learnt_cells(model):
        model = cells.as_function()
    elif isinstance(model, Result):
        model = fitted_model(model, "fitted", jobs)
    elif isinstance(model, str | Path) and model not in bundled.networks() and file_kind(model) == "compare":
        model = fitted_model(read_result(model), str(model), jobs)
    if model is None or isinstance(model, str | Path | Model):
        return Subject.of_network(load_model(model or DEFAULT_MODELS[engine], settings), engine, jobs)
    model = model if isinstance(model, FunctionModel) else FunctionModel(model)  # type: ignore[arg-type]
    if settings or engine != "numba":
        given = next(iter(settings), "the engine")
        raise NeurosimError(f"{model.origin}: is a function, to which {given} does not apply. Leave that out.")
    return Subject.of_function(model)


@dataclass(frozen=True)
class Subjects:
    """The user's model, or else a protocol's own, with the protocol's changes and then the user's."""

    model: AnyModel | None
    engine: str
    settings: Settings
    jobs: int | None

    @cached_property
    def usual(self) -> Subject:
        return load_subject(self.model, self.engine, self.settings, self.jobs)

    def of(self, protocol: object) -> Subject:
        own, changes, silence = (getattr(protocol, key, None) for key in ("model", "network", "silence"))
        model = self.model
        if model is None and own:
            model = own if own in bundled.networks() else Path(own)  # as a path, it is never run as code
        elif not (silence or (changes and self.usual.is_network)):
            return self.usual
        changes = dict(changes or {}) | ({"silence": list(silence)} if silence else {})
        return load_subject(model, self.engine, apply_settings(changes, self.settings), self.jobs)
