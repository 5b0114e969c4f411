"""One time step of some units, as `model/dynamics.py` describes it."""

from typing import NamedTuple

import numpy as np

from neurosim.engines.fast.compiling import inline, kernel
from neurosim.engines.fast.simd import LANES, above, fma, load, maximum, store
from neurosim.model import dynamics
from neurosim.model.arrays import FloatArray, IntArray

_TINY = 1e-30  # a rate that decays further would become denormal, and slow
_jitter = inline(dynamics.jitter)


class Cells(NamedTuple):
    """Units in time. The arrays share one layout, end in `simd.SLACK` spare places, and are empty where unused."""

    rates: FloatArray
    fatigue: FloatArray
    drives: FloatArray
    units: IntArray  # their numbers, for the noise
    euler: dynamics.Euler
    key: int  # of this step's noise


_NONE = np.empty(0, np.float32)
STEADY = Cells(_NONE, _NONE, _NONE, np.empty(0, np.uint32), dynamics.Euler(1.0, 0.0, 0.0, 0.0), 0)
"""No units: what is computed is taken as it is."""


@kernel
def integrate(drives: FloatArray, cells: Cells, start: int, size: int) -> None:
    """Move `size` units, a multiple of LANES, from `start` on. `drives` begins with the first of them."""
    rates, fatigue, (share, adaptation, fatigue_share, kick) = cells.rates, cells.fatigue, cells.euler
    kicks, units, key = np.empty(size if kick else 0, np.float32), cells.units[start:], np.uint32(cells.key)
    for at in range(len(kicks)):
        kicks[at] = _jitter(units[at], key)
    for at in range(0, size, LANES):
        drive, rate = load(drives, at, LANES), load(rates, start + at, LANES)
        if adaptation:
            tired = load(fatigue, start + at, LANES)
            drive = maximum(fma(drive - tired, adaptation, drive), 0)
            store(fatigue, start + at, above(fma(rate - tired, fatigue_share, tired), _TINY))
        rate = fma(drive - rate, share, rate)
        if kick:
            rate = fma(load(kicks, at, LANES) * kick, rate, rate)
        store(rates, start + at, above(rate, _TINY))
