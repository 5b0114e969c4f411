"""Against the outputs of the authors' MATLAB code."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import neurosim
from neurosim.io.toml import load_network
from neurosim.model.filters import gabor_bank
from neurosim.model.weights import Model, Prototypes

IMAGES = ["astronaut_tall", "camera", "camera_flat", "coins", "text"]


@pytest.fixture
def read(outside_data):
    def read(name):
        with np.load(outside_data / "reference" / "serre2005" / f"{name}.npz") as arrays:
            return dict(arrays)

    return read


def test_filters(read):
    layer, expected = load_network("serre2005").layers["s1"], read("gabors")
    for band, size in enumerate(layer.sizes_px):
        assert_allclose(gabor_bank(layer, band), expected[f"gabor_{size}"], atol=1e-12)


@pytest.mark.parametrize("name", IMAGES)
def test_s1_and_c1(read, name):
    expected = read(name)
    result = neurosim.extract("serre2005", expected["image"], layers="s1,c1", resize=False)
    s1, c1 = result["s1"][0], result["c1"][0]
    assert_allclose(s1[s1.band == 0], expected["s1_size7"].ravel(), atol=1e-4, rtol=0)
    assert_allclose(s1[s1.band == 15], expected["s1_size37"].ravel(), atol=1e-4, rtol=0)
    assert_allclose(c1, np.concatenate([expected[f"c1_band{band}"].ravel() for band in range(8)]), atol=1e-4, rtol=0)


@pytest.mark.parametrize("side", [4, 5, 8, 12, 16])
def test_s2_and_c2_distances(read, side):
    network = load_network("serre2005", {"layers.s2.window": side, "layers.s2.types": 20})
    model = Model(network, {"s2": (Prototypes(side, read("prototypes")[f"p{side}"].reshape(20, -1).astype("f4")),)})
    for expected in map(read, IMAGES):
        result = neurosim.extract(model, expected["image"], layers="s2,c2", resize=False, distance=True)
        s2 = result["s2"][0]
        assert_allclose(
            s2[(s2.band == 1) & (s2.feature == 0)], expected[f"s2_band1_p{side}_first"].ravel(), atol=1e-3, rtol=0
        )
        assert_allclose(result["c2"][0], expected[f"c2_p{side}"], atol=1e-3, rtol=0)


def test_through_the_commands(read, outside_data, tmp_path, cli):
    (tmp_path / "images").mkdir()
    for name in IMAGES:
        Image.fromarray(np.round(255 * read(name)["image"]).astype(np.uint8)).save(tmp_path / "images" / f"{name}.png")
    cli("import-patches", outside_data / "reference" / "serre2005" / "patches.mat", "-o", "model.h5")
    cli("extract", "model.h5", "images", "-o", "out.h5", "--no-resize", "--distance")
    c2 = neurosim.read_result("out.h5")["c2"]
    for name in IMAGES:
        expected = np.concatenate([read(name)[f"c2_p{side}"] for side in (4, 8, 12, 16)])
        assert_allclose(c2.sel(stimulus=f"{name}.png"), expected, atol=1e-3, rtol=0)
