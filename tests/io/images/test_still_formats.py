import struct
import zipfile
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from image_helpers import get_roles, list_ids, make_pixels, read_levels, write_video
from numpy.testing import assert_allclose
from PIL import Image

from neurosim import NeurosimError
from neurosim.io.pictures import open_pictures

GREY = make_pixels(24, 32)


def save_heic(path, pixels, orientation=1):
    exif = Image.Exif()
    exif[274] = orientation
    pillow_heif.from_pillow(Image.fromarray(pixels).convert("RGB")).save(path, quality=-1, exif=exif.tobytes())


def write_zip(path, names):
    """Store each name as these exact bytes, without the UTF-8 flag. Member i is the image GREY rolled by i."""
    placeholders = [chr(ord("A") + index) * len(name) for index, name in enumerate(names)]
    with zipfile.ZipFile(path, "w") as archive:
        for index, placeholder in enumerate(placeholders):
            archive.writestr(placeholder, imagecodecs.png_encode(np.roll(GREY, index)))
    contents = path.read_bytes()
    for placeholder, name in zip(placeholders, names, strict=True):
        contents = contents.replace(placeholder.encode(), name)
    path.write_bytes(contents)
    return path


@pytest.mark.parametrize("channel_count", [2, 3, 4])
def test_16_bit_png_with_colour_or_alpha(tmp_path, channel_count):
    stored = make_pixels(24, 32, channel_count, maximum=65535, dtype="u2")
    imagecodecs.imwrite(tmp_path / "a.png", stored)
    levels = stored / 65535
    expected = levels if channel_count == 3 else 0.5 + levels[..., -1:] * (levels[..., :-1] - 0.5)
    assert_allclose(
        read_levels(tmp_path, tones="colour")[0], expected.squeeze(), atol=1e-6 if channel_count == 2 else 0.01
    )


def test_12_bit_colour_in_a_16_bit_png_keeps_its_precision(tmp_path):
    stored = make_pixels(24, 32, 3, maximum=4095, dtype="u2")
    imagecodecs.imwrite(tmp_path / "a.png", stored)
    assert_allclose(read_levels(tmp_path, 4095, "colour")[0], stored / 4095, atol=1e-6)


def test_a_missing_file_in_a_list_can_be_skipped(tmp_path):
    images = [GREY, tmp_path / "missing.png"]
    with pytest.raises(NeurosimError, match="no such file"):
        open_pictures(images)
    assert list(open_pictures(images, skip_bad=True).skipped) == [str(images[1])]


def test_the_transparent_value_of_a_16_bit_png_shows_the_background(tmp_path):
    Image.fromarray(GREY.astype("u2") * 257).save(tmp_path / "a.png", transparency=0)
    assert_allclose(read_levels(tmp_path)[0], np.where(GREY == 0, 0.5, GREY / 255), atol=1e-6)


def test_exif_behind_the_pixels_of_a_png(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    chunk = b"eXIf" + exif.tobytes()[6:]
    chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    encoded = imagecodecs.png_encode(np.rot90(GREY).copy())
    (tmp_path / "a.png").write_bytes(encoded[:-12] + chunk + encoded[-12:])
    assert_allclose(read_levels(tmp_path)[0], GREY / 255, atol=1e-6)


@pytest.mark.parametrize("magic", ["P2", "P5", "P6"])
@pytest.mark.parametrize("maxval", [1, 15, 255, 1023, 65535])
def test_maxval_is_the_white_level_of_a_pnm_file(tmp_path, magic, maxval):
    channels = [3] if magic == "P6" else []
    stored = make_pixels(24, 32, *channels, maximum=maxval, dtype="u1" if maxval < 256 else ">u2")
    data = " ".join(map(str, stored.flat)).encode() if magic == "P2" else stored.tobytes()
    (tmp_path / "a.pnm").write_bytes(f"{magic} 32 24 {maxval}\n".encode() + data)
    assert_allclose(read_levels(tmp_path, tones="colour")[0], stored / maxval, atol=1e-5)


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_an_animation_has_its_frame_interval(tmp_path, suffix):
    stack = make_pixels(4, 24, 32)
    first, *others = map(Image.fromarray, stack)
    first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=others, duration=100, lossless=True)
    items = open_pictures(tmp_path).items
    assert [(item.frame_ms, item.is_frame, item.is_video) for item in items] == [(100, True, False)] * 4
    for index in 2, 0, 3, 1:
        assert_allclose(items[index].read(0.5), stack[index] / 255, atol=1e-6)


@pytest.mark.parametrize(("orientation", "store"), [(1, np.copy), (6, np.rot90), (2, np.fliplr), (5, np.transpose)])
def test_heic_photographs_are_upright_and_their_live_clips_are_ignored(tmp_path, orientation, store):
    upright = make_pixels(64, 96)
    save_heic(tmp_path / "IMG_1.HEIC", store(upright), orientation)
    save_heic(tmp_path / "IMG_2.jpg", upright)  # the wrong suffix
    write_video(tmp_path / "IMG_1.MOV", make_pixels(3, 32, 32), codec="png")
    assert list_ids(tmp_path) == ["IMG_1.HEIC", "IMG_2.jpg"]
    assert_allclose(read_levels(tmp_path), [upright / 255] * 2, atol=2 / 255)


@pytest.mark.parametrize("name", ["b.CR2", "b.dng", "b.jxl", "b.psd", "b.svg"])
def test_an_unreadable_format_does_not_drop_out_of_a_set(tmp_path, name):
    (tmp_path / name).write_bytes(b"II*\0")
    write_video(tmp_path / "clip.mkv", [GREY] * 2)
    with pytest.raises(NeurosimError, match=f"{name}: is an image in a format that cannot be read"):
        open_pictures(tmp_path)
    Image.fromarray(GREY).save(tmp_path / "a.png")
    assert get_roles(tmp_path) == {
        "a.png": "image",
        "clip.mkv": "ignored",
        name: "error",
        "uint8 pixels": "white level",
    }
    assert list(open_pictures(tmp_path, skip_bad=True).skipped) == [name]
    Image.fromarray(GREY).save(tmp_path / "b.jpg")
    assert list_ids(tmp_path) == ["a.png", "b.jpg"]


def test_one_poster_does_not_replace_a_set_of_videos(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "poster.png")
    for name in "ab":
        write_video(tmp_path / f"{name}.mkv", [GREY] * 2)
    with pytest.raises(NeurosimError, match="either could be the stimuli"):
        open_pictures(tmp_path)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("ascii", ["pets\\cat\\2.png", "pets\\cat\\10.png"]),
        ("utf-8", ["käse\\1.png", "猫猫/1.png"]),
        ("cp437", ["käse.png", "vögel.png"]),
        ("cp850", ["blåbær\\søt.png"]),
        ("cp866", ["кошки/1.png", "собаки/1.png"]),
    ],
)
def test_zip_member_names_from_windows(tmp_path, encoding, names):
    clutter = [b"pets\\Thumbs.db", b"desktop.ini", b"pets\\cat\\", b"__MACOSX\\a.png", b"pets\\.hidden.png"]
    path = write_zip(tmp_path / "a.zip", [name.encode(encoding) for name in names] + clutter)
    assert list_ids(path) == [name.replace("\\", "/") for name in names]
    assert_allclose(read_levels(path), [np.roll(GREY, index) / 255 for index in range(len(names))], atol=1e-6)
    assert open_pictures(path).passed_over == []


def test_zip_members_with_the_same_name(tmp_path):
    with pytest.raises(NeurosimError, match=r"different files with the name a/1\.png"):
        open_pictures(write_zip(tmp_path / "a.zip", [b"a/1.png", b"a\\1.png"]))
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        for name in "a/1.png", "./a/1.png":
            archive.writestr(name, imagecodecs.png_encode(GREY))
    assert list_ids(tmp_path / "b.zip") == ["a/1.png"]


def test_a_selector_without_effect_is_an_error(tmp_path):
    for name in "a.png", "a.tif":
        Image.fromarray(GREY).save(tmp_path / name)
        with pytest.raises(NeurosimError, match="Omit :C0"):
            open_pictures(f"{tmp_path / name}:C0")
