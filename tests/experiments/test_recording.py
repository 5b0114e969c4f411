import h5py
import numpy as np
import pytest
import xarray as xr
from cells import PPD, SIDE, blob, drive, model
from numpy.testing import assert_allclose, assert_array_equal

import neurosim

CONTRASTS = {"stimulus": "grating", "fixed": {"frequency_cpd": 4}, "sweep": {"contrast": [0.2, 0.5, 1]}}
SPOTS = {"stimulus": "bar", "fixed": {"width_rf": 0.3, "length_rf": 3}, "sweep": {"x_rf": [-0.3, 0, 0.2]}}


def test_a_function_is_shown_every_trial_in_the_recorded_order(tmp_path):
    seen = []

    def counting(contrast):
        seen.extend(contrast.max((1, 2)))
        return np.arange(len(seen) - len(contrast), len(seen))

    settings = {"recording": {"trials": 6, "blanks": 2}}
    result = neurosim.run(CONTRASTS, tmp_path / "out.h5", model=model(counting, 1), settings=settings)
    responses, before = result["model"], len(seen) - 30
    assert responses.dims == ("stimulus", "trial", "unit")
    assert_array_equal(responses[..., 0] - before, responses.presentation)
    assert_array_equal(responses.presentation // 5, [range(6)] * 5)
    assert len({tuple(order) for order in (responses.presentation % 5).values.T}) > 3
    assert_allclose(
        np.array(seen)[before + responses.presentation], np.outer([0.2, 0.5, 1, 0, 0], np.ones(6)), atol=0.01
    )
    with xr.open_datatree(tmp_path / "out.h5", engine="h5netcdf", phony_dims="sort") as tree:
        assert tree["responses/model"].sel(stimulus="blank-1").dims == ("trials", "model_unit")


def test_spike_counts_are_poisson_and_seeded(tmp_path):
    recording = {"trials": 3000, "poisson": True, "rate_hz": 40, "spontaneous_hz": 4, "window_ms": [50, 300]}
    protocol = CONTRASTS | {"recording": recording, "curves": {"curve": {"along": "contrast"}}}
    one, same, other = (
        neurosim.run(protocol, tmp_path / f"{n}.h5", model="standard-small", areas="V2", seed=seed)
        for n, seed in enumerate((0, 0, 1))
    )
    counts, rates = one.spikes("c1"), one["c1"].isel(trial=0)
    expected = (4 + 40 * rates.values) * 0.25
    assert_allclose(counts.mean("trial"), expected, rtol=0.08)
    assert_allclose((counts.var("trial") / expected).mean(), 1, atol=0.02)
    assert_array_equal(counts, same.spikes("c1"))
    assert (counts.values != other.spikes("c1").values).mean() > 0.5
    driven = rates.sel(unit=one.analysis["curve"].number.values).values[:3].T
    assert 1e-4 < np.abs(one.analysis["curve"] - driven).max() < 0.02
    with h5py.File(tmp_path / "0.h5") as file:
        assert [axis.label for axis in file["spikes/c1"].dims] == ["stimulus", "trials", "c1_unit"]
    with pytest.raises(neurosim.NeurosimError, match=r"recording\.poisson"):
        neurosim.run(CONTRASTS, model="standard-small", areas="V1").spikes("s1")


@pytest.mark.parametrize("engine", ["numba", "brian2"])
def test_a_window_averages_the_time_course(tiny, engine):
    recording = {"duration_ms": 70, "bin_ms": 2.5, "window_ms": [57.5, 65], "trials": 2, "poisson": False}
    protocol = CONTRASTS | {"curves": {"curve": {"along": "contrast"}}, "units": {"areas": "V1", "centred": False}}
    steady, timed = (
        neurosim.run(protocol | more, model=tiny, engine=engine) for more in ({}, {"recording": recording})
    )
    assert timed["s1"].dims == ("stimulus", "trial", "unit", "time_ms")
    # Euler steps of a fifth of the time constant, after 55 ms of delay. The window holds half of the third.
    risen = 1 - np.average(0.8 ** np.arange(3, 11), weights=[0.5, *[1] * 7])
    numbers = timed.analysis["curve"].number.values
    assert_allclose(timed.analysis["curve"], risen * steady["s1"].sel(unit=numbers)[:3, 0].T, atol=1e-5)


@pytest.mark.parametrize("position", [(0, 0), (1.7, -0.6)])
def test_each_unit_gets_stimuli_on_its_own_field(small, position):
    """Drawn whole, from what the result says of each unit, they give the recorded responses."""
    result = neurosim.run(SPOTS, model=small, settings={"units": {"position_deg": position, "count": 3}})
    shape = tuple(round(result.summary[f"field_{side}_deg"] * PPD) for side in ("height", "width"))
    assert shape == ((96, 96) if position == (0, 0) else (140, 222))
    y, x = ((np.arange(side) - (side - 1) / 2) / PPD for side in shape)
    for layer in result:
        for unit in result[layer].transpose("unit", ...):
            size, centre = float(unit.rf_deg), (float(unit.centre_x_deg), float(unit.centre_y_deg))
            assert np.abs(np.subtract(centre, position)).max() < 0.45
            assert layer in ("c2b", "c3", "s4") or centre == (unit.x_deg, unit.y_deg) or unit.size_deg > 2.6

            def cover(distance, half):
                return np.clip((half - distance) * PPD + 0.5, 0, 1) - np.clip((-half - distance) * PPD + 0.5, 0, 1)

            down = cover(-y - centre[1], 1.5 * size)
            images = [0.5 + np.outer(down, cover(x - centre[0] - at * size, 0.15 * size)) / 2 for at in (-0.3, 0, 0.2)]
            whole = neurosim.extract(small, images, units={layer: [int(unit.unit)]}, resize=False)[layer]
            assert_allclose(unit[:3, 0], whole[:, 0], atol=1e-4)


def test_units_are_sampled_by_seed_feature_and_band(tiny):
    runs = [
        neurosim.run(CONTRASTS, model=tiny, areas="V1", layers="c2", settings={"units.count": 5}, seed=seed)
        for seed in (0, 0, 1)
    ]
    assert runs[0].layers == {"s1": (4, 1, 5), "c2": (4, 1, 12)}
    assert list(runs[0]["s1"].unit) == list(runs[1]["s1"].unit) != list(runs[2]["s1"].unit)
    chosen = neurosim.run(CONTRASTS, model=tiny, areas="V1", settings={"units": {"features": [1, 6], "bands": 2}})["s1"]
    assert (chosen.feature.values.tolist(), chosen.band.values.tolist()) == ([1, 6], [2, 2])


def test_a_noisy_map_of_features_gives_its_middle_column_and_their_fields():
    rng = np.random.default_rng(0)
    filters = [blob(sigma, x, y) for sigma in (0.1, 0.2) for y in (0.8, 0, -0.8) for x in (-0.8, 0, 0.8)]

    def cells(contrast):
        return (drive(contrast, *filters) + rng.normal(0, 1e-4, (len(contrast), 18))).reshape(-1, 2, 3, 3)

    units = neurosim.run(SPOTS, model=model(cells), settings={"units.position_deg": [0.8, 0.8]})["model"]
    assert (units.unit.values.tolist(), units.feature.values.tolist()) == ([2, 11], [0, 1])
    assert_allclose([units.x_deg, units.y_deg], 0.8, atol=0.08)
    assert_allclose(units.size_deg, [0.4, 0.75], rtol=0.2)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda images: images.mean(), r"shape \(\) for 2 images"),
        (lambda images: np.full(len(images), np.nan), "NaN"),
        (lambda images: None, "shape"),
        (lambda images: [["a"]] * len(images), "numbers"),
        (lambda images: {"a/b": images[:, 0]}, "a/b"),
        (lambda images: images[:, 0, : len(images)], "changed shape"),
        (neurosim.FunctionModel(lambda images: images[:, 0], receptive_fields=[[0, 0, 1]] * 2), "256 units"),
        (neurosim.FunctionModel(lambda images: images[:, 0], SIDE / 6, 6), "alias"),
    ],
)
def test_a_faulty_function_is_named_with_its_fault(function, message):
    with pytest.raises(neurosim.NeurosimError, match=message):
        neurosim.run(CONTRASTS, model=function)
