"""Names for the array types used throughout."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
Table = dict[str, NDArray[Any]]  # named columns of equal length
Shape = tuple[int, int]  # rows, columns
Scalar = float | int | str | bool
