"""Model files."""

import tomllib
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io import bundled
from neurosim.io.arrays import read_skipped, write_skipped
from neurosim.io.files import (
    create_hdf5,
    open_hdf5,
    read_attributes,
    require_plain,
    validate_output_format,
    whole_file,
    write_summary,
)
from neurosim.io.toml import Settings, load_network, network_from, to_toml
from neurosim.model.arrays import Scalar
from neurosim.model.network import Network
from neurosim.model.weights import History, Model, Prototypes
from neurosim.runtime.inputs import register_input


def provenance(model: Model) -> dict[str, Scalar]:
    """The attributes that tie a file to the model that made it."""
    return {"model": model.origin, "network": to_toml(model.network), "weights_hash": model.weights_hash}


def save_model(model: Model, path: str | Path, *, overwrite: bool = False) -> None:
    """Write a model as HDF5."""
    validate_output_format(path, ".h5")
    attributes = provenance(model) | {"seed": model.summary.get("seed", 0)}
    with whole_file(path, overwrite) as temporary, create_hdf5(temporary, "model", attributes) as file:
        write_model(file, model)


def write_model(file: h5py.Group, model: Model, compression: str | None = "gzip") -> None:
    def write(layer: h5py.Group, groups: tuple[Prototypes, ...]) -> None:
        for number, prototypes in enumerate(groups):
            group = layer.create_group(str(number))
            group.attrs["window"] = prototypes.window
            for key, array in ("values", prototypes.values), ("afferents", prototypes.afferents):
                if array is not None:
                    group.create_dataset(key, data=array, compression=compression, shuffle=True, fletcher32=True)

    weights = file.create_group("weights")
    for name, groups in model.weights.items():
        write(weights.create_group(name), groups)
    for name, history in model.history.items():
        file.create_group(f"history/{name}/curves", track_order=True).update(history.curves)
        for frame, groups in history.snapshots.items():
            write(file.create_group(f"history/{name}/snapshots/{frame}"), groups)
    write_skipped(file, model.skipped)
    write_summary(file, model.summary)


def load_model(model: str | Path | Model, settings: Settings | None = None) -> Model:
    """Open a bundled model or a model file. A network's TOML file gives a model that has not learnt yet.

    `settings` change the network, as long as the weights still fit it.
    """
    if not isinstance(model, Model):
        if isinstance(model, str) and model in bundled.networks():
            # Time constants and delays play no part in learning, so the file of weights need not follow them.
            model = replace(_read(bundled.weights(model)), origin=model).with_network(load_network(model))
        elif Path(model).suffix.lower() == ".toml" or not Path(model).exists():
            return Model(load_network(model, settings), origin=str(model))
        else:
            model = _read(Path(model))
    if not settings:
        return model
    network = network_from(model.network.model_dump(mode="json", exclude_none=True), model.origin, settings)
    return model.with_network(network)


def _read(path: Path) -> Model:
    register_input(path)
    with open_hdf5(path) as file:
        if file.attrs["kind"] != "model":
            raise NeurosimError(
                f"{path}: is a result of `{file.attrs['kind']}`, not a model. Give a file from `neurosim learn`."
            )
        require_plain(file)
        return read_model(file, str(path))


def read_model(file: h5py.Group, origin: str) -> Model:
    def read(layer: h5py.Group) -> tuple[Prototypes, ...]:
        return tuple(
            Prototypes(
                int(group.attrs["window"]),
                np.asarray(group["values"], np.float32),
                np.asarray(group["afferents"], np.int32) if "afferents" in group else None,
            )
            for group in (layer[str(number)] for number in range(len(layer)))
        )

    history = {
        name: History(
            {key: column[()] for key, column in one["curves"].items()},
            {int(frame): read(one["snapshots"][frame]) for frame in sorted(one["snapshots"], key=int)},
        )
        for name, one in file.get("history", {}).items()
    }
    network = Network.parse(tomllib.loads(file.attrs["network"]), origin)
    weights = {name: read(layer) for name, layer in file["weights"].items()}
    return Model(network, weights, origin, read_attributes(file["summary"]), history, read_skipped(file))
