import shutil

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from image_helpers import get_roles, make_pixels, read_levels
from numpy.testing import assert_allclose
from PIL import Image, ImageFile

import neurosim
from neurosim import NeurosimError
from neurosim.coding import sample_patches
from neurosim.io.images.source import ImageSource, unwrap_images, with_pixel_max
from neurosim.io.pictures import open_pictures
from neurosim.io.rig_folder import write_rig_folder
from neurosim.model.responder import silent

CONTAINERS = ["array", "list", "npy", "png", "tif"]


def save_set(directory, stack, container):
    if container in ("array", "list"):
        return stack if container == "array" else list(stack)
    for index, image in enumerate(stack):
        save = {"npy": np.save, "png": imagecodecs.imwrite, "tif": tifffile.imwrite}[container]
        save(directory / f"{index}.{container}", image)
    return directory


@given(
    st.sampled_from(CONTAINERS),
    st.sampled_from([("u1", 1), ("u2", 1), ("u1", 255), ("u2", 65535)]),
    st.sampled_from([(), (3,)]),
    st.permutations([0, 1, 2, 3]),
)
def test_dark_images_stay_dark_wherever_they_are_in_the_set(tmp_path_factory, container, encoding, channels, order):
    dtype, white_level = encoding
    maxima = [white_level, 1, max(white_level // 20, 1), 0]
    stack = np.array([make_pixels(16, 20, *channels, maximum=maxima[index], dtype=dtype) for index in order])
    levels = read_levels(
        save_set(tmp_path_factory.mktemp("set"), stack, container), tones="colour" if not channels else "grey"
    )
    expected = stack @ [0.299, 0.587, 0.114] if channels else stack
    is_8_bit = white_level == 255 or (white_level == 65535 and container == "png" and channels)
    assert_allclose(levels, expected / white_level, atol=1.5 / 255 if is_8_bit else 1e-6)


@pytest.mark.parametrize("dtype", [bool, "i1", "i4", "i8", "u4"])
def test_masks_are_black_and_white(dtype):
    masks = make_pixels(2, 16, 20, maximum=1, dtype=dtype)
    assert_allclose(read_levels(masks), masks)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(("dtype", "maximum"), [("u2", 4095), ("u2", 255), ("u2", 16383), ("u1", 3)])
def test_an_ambiguous_white_level_requires_pixel_max(tmp_path, container, dtype, maximum):
    stack = np.array([make_pixels(16, 20, maximum=level, dtype=dtype) for level in (1, maximum, 2)])
    images = save_set(tmp_path, stack, container)
    with pytest.raises(NeurosimError, match=f"--pixel-max N, such as {maximum} "):
        open_pictures(images, skip_bad=True)
    assert get_roles(images)["white level"] == "error"
    assert_allclose(read_levels(images, maximum), stack / maximum, atol=1e-6)
    with pytest.raises(NeurosimError, match=f"pixels reach {maximum}"):
        read_levels(images, maximum - 1)


def test_floats_of_another_range():
    stack = make_pixels(3, 16, 20, maximum=80, dtype=float)
    stack[0] /= 80
    with pytest.raises(NeurosimError, match=r"outside 0 to 1.*--pixel-max"):
        read_levels(stack)
    with pytest.raises(NeurosimError, match="--pixel-max"):
        open_pictures(stack, skip_bad=True)
    assert_allclose(read_levels(stack, 100), stack / 100, atol=1e-6)
    for dtype in float, "i2":
        with pytest.raises(NeurosimError, match="black is 0"):
            read_levels((stack - 40).astype(dtype), 100)


def test_pixel_max_applies_only_to_the_ambiguous_images_of_a_mixed_set():
    grey = make_pixels(16, 20)
    images = [grey, grey / 255, grey.astype("u2") * 16]
    assert_allclose(read_levels(images, 255 * 16), [grey / 255] * 3, atol=1e-6)


@pytest.mark.parametrize(("name", "pixel_max"), [("a.jpg", 255), ("a.png", 4095), ("a.pbm", 1)])
def test_pixel_max_without_effect_is_an_error(tmp_path, name, pixel_max):
    Image.fromarray(make_pixels(16, 20)).convert("1" if name == "a.pbm" else "L").save(tmp_path / name)
    with pytest.raises(NeurosimError, match="has no effect"):
        read_levels(tmp_path, pixel_max)


def test_with_pixel_max_validates_and_unwraps():
    assert with_pixel_max("images", None) == "images"
    assert with_pixel_max(with_pixel_max("images", 1), np.uint16(7)) == ImageSource("images", 7)
    assert unwrap_images(ImageSource("images", 7)) == "images"
    for value in 0, -1, np.nan, np.inf, "4095", True:
        with pytest.raises(NeurosimError, match="--pixel-max is"):
            with_pixel_max("images", value)


def test_a_dark_export_for_a_rig_keeps_its_levels(tmp_path):
    frames = make_pixels(2, 1, 1, 16, 20) / 255 * 0.05
    table = {"id": np.array(["a", "b"]), "block": np.array(["dim", "dim"])}
    stimuli = neurosim.Stimuli(table, frames.__getitem__, [(16, 20)] * 2, 10)
    write_rig_folder(tmp_path / "rig", stimuli, [1, 1], np.array([[0], [1]]), 16, 1, False, silent)
    archive = shutil.make_archive(tmp_path / "rig", "zip", tmp_path, "rig")
    for images in tmp_path / "rig", archive, [tmp_path / "rig/a.png", tmp_path / "rig/b.png"]:
        assert_allclose(read_levels(images), frames[:, 0, 0], atol=1e-5)


def test_standardised_patches_need_no_white_level():
    image = make_pixels(40, 40, maximum=4095, dtype="u2")
    expected = sample_patches(image / 4095, count=20)
    for images in image, with_pixel_max(image, 4095):
        assert_allclose(sample_patches(images, count=20), expected, atol=1e-4)


@pytest.mark.parametrize(("suffix", "expected_count"), [("jpg", 0), ("png", 1)])
def test_listing_decodes_at_most_one_ordinary_image(tmp_path, monkeypatch, suffix, expected_count):
    for index in range(6):
        Image.fromarray(make_pixels(16, 20, 3)).save(tmp_path / f"{index}.{suffix}")
    decoded = []
    load_prepare = ImageFile.ImageFile.load_prepare
    monkeypatch.setattr(ImageFile.ImageFile, "load_prepare", lambda image: decoded.append(load_prepare(image)))
    open_pictures(tmp_path)
    assert len(decoded) == expected_count
