"""A result as nested MATLAB structs."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import savemat

from neurosim.model.result import Result

_LONGEST_NAME = 63


def write_matlab(result: Result, path: Path, layers: Sequence[str]) -> None:
    with path.open("wb") as file:
        savemat(file, _plain(_struct(result, layers)), long_field_names=True, oned_as="column")


def _struct(result: Result, layers: Sequence[str]) -> dict[str, Any]:
    found: dict[str, Any] = {"attributes": result.attributes, "summary": result.summary, "stimuli": result.stimuli}
    found |= {"responses": {}, "units": {}, "spikes": {}, "rasters": {}}
    for name in layers:
        found["responses"][name] = (one := result[name]).to_numpy()
        found["units"][name] = {key: own.to_numpy() for key, own in one.coords.items() if own.dims == ("unit",)}
        found |= {key: one[key].to_numpy() for key in ("time_ms", "presentation") if key in one.coords}
        found["axes"] = np.array(one.dims)
        if name in result.spiking:
            found["spikes"][name] = result.spikes(name).to_numpy()
            if "time_ms" in one.dims:
                raster = result.raster(name)
                found["rasters"][name] = {
                    key: own.to_numpy() for key, own in {"time_ms": raster, **raster.coords}.items()
                }
    found["analysis"] = {
        name: {"values": one.to_numpy(), "axes": np.array(one.dims)}
        | {key: own.to_numpy() for key, own in one.coords.items()}
        for name, one in result.analysis.items()
    }
    claims = [claim.model_dump() for claim in result.claims]
    found["claims"] = {key: np.array([one[key] for one in claims]) for key in (claims[0] if claims else ())}
    found["skipped"] = np.array(list(result.skipped.items()))
    found["parts"] = {name: _struct(part, list(part)) for name, part in result.parts.items()}
    return {key: value for key, value in found.items() if len(value)}


def _plain(value: Any) -> Any:
    """Fields get names that MATLAB takes, and arrays of text become cell arrays."""
    if not isinstance(value, Mapping):
        return value.astype(object) if isinstance(value, np.ndarray) and value.dtype.kind == "U" else value
    fields: dict[str, Any] = {}
    for key, inner in value.items():
        name = re.sub(r"^(?![A-Za-z])", "x", re.sub(r"\W", "_", str(key), flags=re.ASCII))[:_LONGEST_NAME]
        if name in fields:
            name = name[: _LONGEST_NAME - 6] + f"_{len(fields)}"
        fields[name] = _plain(inner)
    return fields
