"""A mean curve is over the same units at every point."""

import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

from neurosim.model.result import Panel
from neurosim.report import dynamics, plots
from neurosim.report.style import Sheet


@pytest.mark.parametrize(("kind", "draw"), [("curve", plots.curves), ("lines", dynamics.lines)])
@pytest.mark.parametrize(("missing", "expected"), [(np.s_[3, 2:], [2, 2, 2, 2, 2]), (np.s_[1:, 4], [4, 4, 4, 4])])
def test_mean_of_flat_curves_is_flat_where_units_drop_out(kind, draw, missing, expected):
    rates = np.repeat([[1.0], [2.0], [3.0], [10.0]], 5, axis=1)
    rates[missing] = np.nan
    coords = {"x_deg": np.arange(5.0), "layer": ("unit", ["c2"] * 4), "area": ("unit", ["V4"] * 4)}
    sheet = Sheet(Figure(), Panel(kind=kind, data="a"), {"a": xr.DataArray(rates, coords, ["unit", "x_deg"])}, {}, {})
    draw(sheet)
    np.testing.assert_allclose(sheet.figure.axes[0].lines[-1].get_ydata(), expected)
