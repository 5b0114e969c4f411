"""From spike counts to spike times, and the raster that a report shows."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from neurosim.io.resources import require_memory
from neurosim.model.arrays import FloatArray, IntArray, Table
from neurosim.model.result import Findings, Panel

RASTER = "raster"
RASTER_ROWS = 40


def spike_times(counts: IntArray, ends_ms: FloatArray, bin_ms: float, rng: np.random.Generator | None) -> Table:
    """List the spikes of (stimulus, trial, unit, bin) in order: anywhere in their bins, or without `rng` midway."""
    require_memory(80 * int(counts.clip(0).sum()), "Listing every spike", "Use fewer trials or units, or lower rates.")
    filled = np.nonzero(counts > 0)
    stimulus, trial, unit, place = (np.repeat(axis, counts[filled]) for axis in filled)
    times = ends_ms[place] - bin_ms * (rng.random(len(place)) if rng else 0.5)
    order = np.lexsort([times, np.ravel_multi_index((stimulus, trial, unit), counts.shape[:3])])
    return {"stimulus": stimulus, "trial": trial, "unit": unit, "time_ms": times[order]}


def raster_array(spikes: Mapping[str, tuple[str, IntArray, FloatArray, int]], duration_ms: float) -> xr.DataArray:
    """From each layer's area, its spikes' rows and times, and its number of rows. One NaN keeps a silent layer in."""
    sizes = [len(times) + 1 for _, _, times, _ in spikes.values()]
    areas, rows, times, counts = zip(*spikes.values(), strict=True)
    coords = {"layer": list(spikes), "area": areas, "rows": counts}
    return xr.DataArray(
        np.concatenate([np.append(one, np.nan) for one in times]),
        {key: ("spike", np.repeat(column, sizes)) for key, column in coords.items()}
        | {"row": ("spike", np.concatenate([np.append(one, 0) for one in rows]))},
        "spike",
        attrs={"duration_ms": duration_ms},
    )


def example_raster(
    rates: Mapping[str, FloatArray], rasters: Mapping[str, Table], areas: Mapping[str, str], duration_ms: float
) -> Findings:
    """`rates` are (stimulus, trial, unit, time). Rows are the trials of one unit, or if there are few, units."""
    spikes, by_trial = {}, min(one.shape[1] for one in rates.values()) >= 5
    for name, table in rasters.items():
        mean = np.nan_to_num(rates[name][:, :RASTER_ROWS].mean(1))
        rise = mean.max(2) - mean[..., 0]
        stimulus, best = np.unravel_index(rise.argmax(), rise.shape)
        if by_trial:
            count, rows, kept = min(RASTER_ROWS, rates[name].shape[1]), table["trial"], table["unit"] == best
        else:
            count, kept = min(RASTER_ROWS, rise.shape[1]), table["trial"] == 0
            rows = np.argsort(np.argsort(-rise[stimulus]))[table["unit"]]
        kept &= (table["stimulus"] == stimulus) & (rows < count)
        spikes[name] = areas[name], rows[kept], table["time_ms"][kept], count
    what = "trials of each layer's most responsive unit" if by_trial else "each layer's most responsive units"
    caption = f"Rows are {what}, and below is their mean rate."
    panel = Panel(kind="raster", data=RASTER, title="Rasters and PSTHs", caption=caption)
    return Findings(analysis={RASTER: raster_array(spikes, duration_ms)}, panels=[panel])
