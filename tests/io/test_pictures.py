import zipfile

import av
import numpy as np
import pytest
from helpers import photograph
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from neurosim import NeurosimError
from neurosim.io.pictures import as_stimuli, open_pictures
from neurosim.model.network import Retina

GREY = photograph("camera", (40, 56))
RGB = np.dstack([GREY, photograph("coffee", (40, 56)), photograph("brick", (40, 56))])


def read(source):
    items = open_pictures(source).items
    pixels = [item.read(0.5) for item in items]
    assert [item.shape for item in items] == [image.shape for image in pixels]
    return np.array(pixels)


def ids(source):
    return [item.id for item in open_pictures(source).items]


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("16.png", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("16.tif", Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2"))),
        ("16.pgm", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("float.TIFF", Image.fromarray(GREY.astype(np.float32) / 255)),
        ("rgb.bmp", Image.fromarray(GREY).convert("RGB")),
        ("rgba.png", Image.fromarray(GREY).convert("RGBA")),
        ("la.png", Image.fromarray(GREY).convert("LA")),
        ("palette.gif", Image.fromarray(GREY).convert("P").remap_palette(list(range(255, -1, -1)))),
        ("cmyk.tif", Image.fromarray(GREY).convert("CMYK")),
    ],
)
def test_other_encodings_equal_plain_8_bit(tmp_path, name, image):
    image.save(tmp_path / name)
    assert_allclose(read(tmp_path / name)[0], GREY / 255, atol=1e-7)


def test_colour_becomes_luminance(tmp_path):
    Image.fromarray(RGB).convert("CMYK").save(tmp_path / "cmyk.tif")
    Image.fromarray(RGB).save(tmp_path / "rgb.png")
    assert_array_equal(*read(tmp_path))
    assert_allclose(read(tmp_path)[0], RGB @ [0.299, 0.587, 0.114] / 255, atol=0.51 / 255)


def test_transparent_pixels_show_the_background(tmp_path):
    Image.fromarray(np.dstack([RGB, np.zeros_like(GREY)])).save(tmp_path / "rgba.png")
    Image.new("L", (56, 40), 3).convert("P").save(tmp_path / "palette.png", transparency=3)
    assert_allclose(read(tmp_path), 128 / 255)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "webp"])
@pytest.mark.parametrize(
    ("orientation", "stored"), [(3, np.rot90(GREY, 2)), (6, np.rot90(GREY)), (8, np.rot90(GREY, -1)), (5, GREY.T)]
)
def test_rotated_files_are_shown_upright(tmp_path, suffix, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    options = {"jpg": {"quality": 100}, "webp": {"lossless": True}}.get(suffix, {})
    Image.fromarray(stored).save(tmp_path / f"a.{suffix}", exif=exif, **options)
    assert_allclose(read(tmp_path)[0], GREY / 255, atol=2.5 / 255 if suffix == "jpg" else 1e-7)


def test_folders_and_zips_are_read_in_natural_order_without_hidden_files(tmp_path):
    names, folder = ["a2/img1.png", "a2/IMG2.PNG", "a2/img10.png", "a10/img1.png"], tmp_path / "images"
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for level, name in reversed(
            list(enumerate([*names, ".hidden.png", ".git/a.png", "__MACOSX/a.png", "notes.txt"]))
        ):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (20, 20), level).save(folder / name, "PNG")
            archive.write(folder / name, name)
    (folder / "a2" / "loop").symlink_to(folder)
    for source in folder, tmp_path / "all.zip":
        assert ids(source) == names
        assert_allclose(read(source)[:, 0, 0] * 255, range(4), atol=1e-5)
        assert open_pictures(source).passed_over == ["notes.txt"]


def test_every_page_of_a_tiff_is_a_stimulus(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.tif", save_all=True, append_images=[Image.fromarray(255 - GREY)])
    assert ids(tmp_path) == ["a.tif#0", "a.tif#1"]
    assert_allclose(read(tmp_path), [GREY / 255, 1 - GREY / 255], atol=1e-6)


@given(
    st.sampled_from([(np.uint8, 1), (">u2", 257), (np.int64, 1), (np.float32, 1 / 255), (np.float64, 1 / 255)]),
    st.sampled_from(
        [lambda a: a, lambda a: a[..., None], lambda a: np.stack([a] * 3, -1), lambda a: np.stack([a] * 3, 1)]
    ),
    st.integers(1, 5),
)
def test_arrays_of_any_type_and_layout_agree(tmp_path_factory, kind, layout, count):
    stack, path = np.stack([np.roll(GREY, shift) for shift in range(count)]), tmp_path_factory.mktemp("npy") / "a.npy"
    np.save(path, array := layout(stack.astype(float) * kind[1]).astype(kind[0]))
    assert_allclose(read(array), stack / 255, atol=1e-6)
    assert_allclose(read(path), stack / 255, atol=1e-6)


def test_video_frames_can_be_read_in_any_order_unless_some_are_missing(tmp_path):
    frames = np.stack([np.roll(GREY, shift, 1) for shift in range(80)])
    with av.open(tmp_path / "clip.mkv", "w") as container:
        stream = container.add_stream("ffv1", rate=25, width=56, height=40, pix_fmt="gray")
        for frame in [*(av.VideoFrame.from_ndarray(frame, "gray") for frame in frames), None]:
            container.mux(stream.encode(frame))
    items = open_pictures(tmp_path).items
    assert len(items) == 80
    for number in 5, 3, 79, 0, 40:
        assert_allclose(items[number].read(0.5), frames[number] / 255, atol=1e-6)
    (tmp_path / "cut.mkv").write_bytes((whole := (tmp_path / "clip.mkv").read_bytes())[: len(whole) // 2])
    with pytest.raises(NeurosimError, match=r"cut\.mkv: is truncated"):
        open_pictures(tmp_path)


@given(st.integers(16, 90), st.integers(16, 90), st.sampled_from(["field", "fill", "rows", "none"]))
def test_fitting_keeps_proportions(rows, columns, fit):
    stimuli = as_stimuli(open_pictures(np.ones((rows, columns))).items, Retina(field_deg=64, pixels_per_deg=1), fit)
    image = stimuli.luminance(0)[0]
    height, width = (image > 0.99).any(1).sum(), (image > 0.99).any(0).sum()
    assert set(np.round(image, 5).ravel()) <= {0.5, 1}
    assert {"field": max(height, width), "fill": min(height, width), "rows": height, "none": 64}[fit] == 64
    assert fit == "fill" or abs(width * rows - height * columns) < max(rows, columns)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.full((20, 20), np.nan), "NaN"),
        (GREY * 1.0, "outside 0 to 1"),
        (np.zeros(9), "shape"),
        (np.zeros((8, 80)), "too small"),
    ],
)
def test_bad_arrays_are_refused(array, message):
    with pytest.raises(NeurosimError, match=message):
        read(array)


@given(st.sampled_from(["png", "jpg", "tif", "bmp", "gif", "webp"]), st.floats(0, 0.9))
def test_a_truncated_file_is_named(tmp_path_factory, suffix, kept):
    path = tmp_path_factory.mktemp("cut") / f"cut.{suffix}"
    Image.fromarray(GREY).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(NeurosimError, match=f"cut.{suffix}: is"):
        read(path.parent)


def test_a_zip_that_swells_is_refused_before_it_is_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "images.zip", "w") as archive:
        for number in range(12):
            archive.writestr(f"{number}.bmp", b"0")
            archive.filelist[-1].file_size = 10**9
    with pytest.raises(NeurosimError, match="200 times its size"):
        open_pictures(tmp_path / "images.zip")
