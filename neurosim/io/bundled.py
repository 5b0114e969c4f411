"""The networks, protocols and data that travel with the package."""

import tomllib
from functools import cache
from pathlib import Path

import numpy as np

from neurosim.runtime.directories import BUNDLED_ROOT
from neurosim.stimuli.contours import Outline

ROOT = BUNDLED_ROOT
PHOTOGRAPHS = ROOT / "data" / "photographs"
IN_COLOUR = ROOT / "data" / "colour"


def networks() -> dict[str, Path]:
    return _by_stem("networks")


def protocols() -> dict[str, Path]:
    return _by_stem("protocols")


def suites() -> dict[str, Path]:
    """The folders of protocols."""
    return {path.name: path for path in sorted((ROOT / "protocols").iterdir()) if path.is_dir()}


@cache
def outlines() -> list[Outline]:
    """The 366 shapes of Pasupathy & Connor."""
    listed = tomllib.loads((ROOT / "data" / "pasupathy-connor.toml").read_text(encoding="utf-8"))["outlines"]
    return [
        Outline(number, np.array(outline["points"]), 45.0 * step)
        for number, outline in enumerate(listed, 1)
        for step in range(outline["rotations"])
    ]


def weights(network: str) -> Path:
    return ROOT / "data" / "weights" / f"{network}.h5"


def _by_stem(folder: str) -> dict[str, Path]:
    return dict(sorted((path.stem, path) for path in (ROOT / folder).rglob("*.toml")))
