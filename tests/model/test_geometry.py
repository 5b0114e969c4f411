import numpy as np
from helpers import networks, photograph, random_model, respond
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import neurosim
from neurosim.model.geometry import build_geometry
from neurosim.model.wiring import count_synapses, pooling_afferents

shapes = st.tuples(st.integers(12, 60), st.integers(12, 60))


@given(networks(), shapes, st.integers(0, 2**32))
def test_nothing_outside_a_field_affects_its_unit(network, shape, seed):
    rng = np.random.default_rng(seed)
    model, name = random_model(network, rng), rng.choice(["s1", "c1", "s2", "c2", "s3"])
    sheet = build_geometry(network, shape)[name]
    unit = rng.integers(sheet.size, size=1)
    top, bottom, left, right = sheet.fields_px(unit)[:, 0]
    image, other = rng.random((2, *shape), np.float32)
    other[top : bottom + 1, left : right + 1] = image[top : bottom + 1, left : right + 1]
    rates = respond(model, [image, other], {name: None})[name]
    assert rates[0, unit] == rates[1, unit]


@given(networks(), shapes)
def test_units_are_numbered_once_and_synapses_counted_as_built(network, shape):
    geometry = build_geometry(network, shape)
    for name in "c1", "c2", "c3":
        units = np.arange(geometry[name].size)
        assert_array_equal(geometry[name].index(*geometry[name].locate(units)), units)
        pre, post = pooling_afferents(network, geometry, name, units)
        assert len(set(zip(pre.tolist(), post.tolist(), strict=True))) == count_synapses(network, geometry, name)
        assert len(pre) == count_synapses(network, geometry, name, units)
        assert_array_equal(np.unique(post), units)


def test_positions_are_in_degrees_with_y_upwards(small):
    image = np.full((96, 96), 0.5)
    image[24:27, 69:72] = 1
    s1 = neurosim.extract(small, image, layers="s1")["s1"][0]
    centre = [float((s1 * s1[axis]).sum() / s1.sum()) for axis in ("x_deg", "y_deg")]
    assert_allclose(centre, np.array([70 - 47.5, 47.5 - 25]) * 7 / 256, atol=1e-3)


def test_a_larger_field_needs_no_new_learning(small):
    large = neurosim.load_model(small, {"retina.field_deg": 2 * 2.625})
    image = photograph("camera", (192, 192))
    corner = [neurosim.extract(m, i, layers="s2")["s2"][0] for m, i in ((small, image[:96, :96]), (large, image))]
    fine = [rates[rates.band == 0].values.reshape(48, side, side) for rates, side in zip(corner, (32, 64), strict=True)]
    assert_allclose(fine[0][:, :25, :25], fine[1][:, :25, :25], atol=1e-6)
