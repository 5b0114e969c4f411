"""The state of a learning run, saved now and then in its journal."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.io.files import create_hdf5, open_hdf5, whole_file
from neurosim.io.models import provenance, read_model, write_model
from neurosim.jobs.journal import CHECKPOINT, Journal
from neurosim.model.weights import Model

EVERY_S = 20.0

Arrays = Mapping[str, NDArray[Any]]
Generators = Mapping[str, np.random.Generator]


@dataclass(frozen=True)
class Saved:
    """`model` has the weights of the finished layers. The next ones had seen `frame` frames."""

    model: Model
    frame: int
    arrays: Arrays
    generators: Mapping[str, Any]

    def restore(self, arrays: Arrays, generators: Generators) -> None:
        for name, array in arrays.items():
            array[...] = self.arrays[name]
        for name, rng in generators.items():
            rng.bit_generator.state = self.generators[name]


class Checkpoints:
    def __init__(self, journal: Journal) -> None:
        self._path, self._written = journal.folder / CHECKPOINT, time.monotonic()

    @property
    def due(self) -> bool:
        return time.monotonic() - self._written >= EVERY_S

    def read(self) -> Saved | None:
        if not self._path.exists():
            return None
        with open_hdf5(self._path, checkpoint=True) as file:
            arrays = {
                f"{layer}/{key}": one[()]
                for layer, group in file.get("state", {}).items()
                for key, one in group.items()
            }
            model, generators = read_model(file, file.attrs["model"]), json.loads(file.attrs["generators"])
            return Saved(model, int(file.attrs["frame"]), arrays, generators)

    def write(self, model: Model, frame: int, arrays: Arrays, generators: Generators) -> None:
        states = json.dumps({name: rng.bit_generator.state for name, rng in generators.items()})
        attributes: dict[str, Any] = {**provenance(model), "frame": frame}
        attributes["generators"] = states
        with whole_file(self._path, True) as temporary, create_hdf5(temporary, "checkpoint", attributes) as file:
            write_model(file, model, compression=None)
            for name, array in arrays.items():
                file.create_dataset(f"state/{name}", data=array, fletcher32=True)
        self._written = time.monotonic()
