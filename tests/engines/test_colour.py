"""Colour from the file to the opponent cells, and the bundled network that uses it."""

import numpy as np
import pytest
import reference
from helpers import respond
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import neurosim
from neurosim.io.bundled import IN_COLOUR


@pytest.fixture(scope="module")
def model():
    return neurosim.load_model("ventral-small")


@pytest.fixture(scope="module")
def cat():
    with Image.open(IN_COLOUR / "chelsea.png") as image:
        return image.convert("RGB").resize((64, 64))


def test_both_engines_give_every_layer_of_the_equations(model, cat):
    image = np.moveaxis(np.asarray(cat.crop((10, 10, 50, 50)), np.float32) / 255, 2, 0)
    expected = reference.respond(model, image)
    for engine in "numba", "brian2":
        for name, rates in respond(model, [image], engine=engine, colour=True).items():
            assert expected[name].std() > 1e-3, name
            assert_allclose(rates[0], expected[name], atol=1e-4, rtol=0, err_msg=name)


@pytest.mark.parametrize(
    ("colour", "rates"),
    [
        ((255, 0, 0), [0, 0.201, 0.25, 0, 0, 0.125]),
        ((0, 0, 255), [0, 0.386, 0, 0, 0.25, 0]),
        ((255, 255, 255), [0.5, 0, 0, 0, 0, 0]),
    ],
)
def test_opponent_cells_on_a_plain_colour(model, colour, rates):
    result = neurosim.extract(model, np.full((64, 64, 3), colour, np.uint8), layers="opponents", grid=1)
    assert_allclose(result["opponents"][0], rates, atol=1e-6)


def test_every_way_to_save_a_picture_gives_the_same_rates(model, cat, tmp_path):
    cat = cat.quantize(200).convert("RGB")
    cat.save(tmp_path / "plain.png")
    cat.save(tmp_path / "other.TIF")
    cat.convert("RGBA").save(tmp_path / "alpha.png")
    cat.convert("P", palette=Image.Palette.ADAPTIVE).save(tmp_path / "palette.png")
    (exif := Image.Exif())[0x0112] = 6
    cat.rotate(90).save(tmp_path / "turned.png", exif=exif)
    np.save(tmp_path / "floats.npy", np.asarray(cat) / 255)
    np.save(tmp_path / "deep.npy", np.asarray(cat).astype(np.uint16) * 257)
    expected = neurosim.extract(model, np.asarray(cat), layers="c2")["c2"]
    for file in tmp_path.iterdir():
        assert_allclose(neurosim.extract(model, file, layers="c2")["c2"], expected, atol=1e-3, err_msg=file.name)


def test_only_the_colour_stream_tells_a_picture_from_its_grey(model, cat):
    grey = np.asarray(cat) / 255 @ [0.299, 0.587, 0.114]
    result = neurosim.extract(model, [np.asarray(cat), grey, np.dstack([grey] * 3)], layers="c2,c2f")
    assert_allclose(result["c2f"][0], result["c2f"][1], atol=5e-3)
    assert abs(result["c2"][0] - result["c2"][1]).max() > 0.05
    assert_array_equal(result["c2"][1], result["c2"][2])


def test_a_function_sees_colour_only_if_it_asks():
    def means(images):
        return images.reshape(len(images), -1, *images.shape[-2:]).mean((2, 3))

    pictures = np.random.default_rng(0).random((40, 1, 1, 3)) * np.ones((32, 32, 1))
    red_against_green = pictures[:, 0, 0, :2] @ [[0.587], [-0.299]]
    found = [
        neurosim.compare(neurosim.FunctionModel(means, colour=colour), pictures, responses=red_against_green).summary
        for colour in (True, False)
    ]
    assert found[0]["best_median_r"] > 0.99 > 0.6 > found[1]["best_median_r"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"retina.colour": False}, "has opponent cells"),
        ({"readout": "c9"}, "readout names c9"),
        ({"layers.s2.afferents": 5}, 'takes "all" afferents'),
        ({"layers.s2.rule": "trace"}, "cannot learn signed weights"),
        ({"layers.blobs.stride": 5}, "grids differ"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(neurosim.NeurosimError, match=message):
        neurosim.load_model("ventral-small", settings)
