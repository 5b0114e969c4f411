"""What the paths of a user's pictures say: their classes, their sides of a split, and which belong together."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurosim.errors import NeurosimError
from neurosim.model.arrays import BoolArray

_SIDE = re.compile(r"(?<![a-z])(train|test|val|valid|validation|dev|eval)(ing)?(set|data|images)?(?![a-z])", re.I)


class Folders(NamedTuple):
    classes: NDArray[np.object_]
    held_out: BoolArray
    within: list[str]  # the subfolder or stack of its class that each picture lies in, if any


def read_folders(ids: Sequence[str], origin: str) -> Folders:
    """The first folder in which paths differ is the class. Those of a split's sides may lie above or below it."""
    paths = [name.split("/") for name in ids]
    depth = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*(path[:-1] for path in paths), strict=False))))
    paths, held_out = [path[depth:] for path in paths], np.zeros(len(ids), bool)
    for level in 0, 1:
        found = [_SIDE.search(path[level]) if len(path) > level + 1 else None for path in paths]
        sides = [one[1].lower() for one in found if one]
        if len(sides) == len(paths) and "train" in sides:
            held_out, paths = np.array(sides) != "train", [path[:level] + path[level + 1 :] for path in paths]
            break
    spellings: dict[str, str] = {}
    for name, path, tested in zip(ids, paths, held_out, strict=True):
        if len(path) < 2:
            remedy = "Give the training folder alone" if tested else "Give a folder with one for each class"
            raise NeurosimError(f"{origin}: {name} lies in no folder of a class. {remedy}.")
        spellings.setdefault(path[0].casefold(), path[0])
    within = [path[1] if len(path) > 2 else re.sub(r"#\d+$|^[^#]*$", "", path[1]) for path in paths]
    return Folders(np.array([spellings[path[0].casefold()] for path in paths], object), held_out, within)
