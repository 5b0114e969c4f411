import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from image_helpers import get_roles, make_pixels, read_levels
from numpy.testing import assert_allclose
from PIL import Image

from neurosim import NeurosimError
from neurosim.io.pictures import open_pictures

GREY = make_pixels(24, 32)
RGB = make_pixels(24, 32, 3)
SMOOTH_RGB = np.asarray(Image.fromarray(make_pixels(2, 2, 3)).resize((32, 24), Image.Resampling.BILINEAR))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "image.tif"


@given(
    encoding=st.sampled_from([("u1", 255), ("u2", 65535), ("u4", 2**32 - 1), ("i2", 32767), ("f4", 1), ("f8", 1)]),
    photometric=st.sampled_from(["minisblack", "miniswhite", "rgb", "planar"]),
    compression=st.sampled_from([None, "lzw", "zlib", "packbits", "zstd"]),
    orientation=st.integers(1, 8),
    page_count=st.integers(1, 3),
    options=st.fixed_dictionaries(
        {"byteorder": st.sampled_from("<>"), "bigtiff": st.booleans()},
        optional={"tile": st.just((16, 16)), "metadata": st.none()},
    ),
)
def test_every_encoding_gives_the_same_levels(
    tmp_path_factory, encoding, photometric, compression, orientation, page_count, options
):
    path = tmp_path_factory.mktemp("tiff") / "image.tif"
    dtype, white_level = encoding
    levels = make_pixels(page_count, 24, 32, *([3] if photometric in ("rgb", "planar") else [])) / 255
    stored = (1 - levels if photometric == "miniswhite" else levels) * white_level
    stored = (stored if white_level == 1 else np.rint(stored)).astype(dtype)
    if photometric == "planar":
        stored = np.moveaxis(stored, 3, 1)
        options = options | {"planarconfig": "separate"}
        photometric = "rgb"
    tags = [(274, "H", 1, orientation, False)]
    tifffile.imwrite(path, stored, photometric=photometric, compression=compression, extratags=tags, **options)
    transposed = levels.swapaxes(1, 2)
    expected = [
        levels, levels[:, :, ::-1], levels[:, ::-1, ::-1], levels[:, ::-1],
        transposed, np.rot90(levels, -1, (1, 2)), transposed[:, ::-1, ::-1], np.rot90(levels, 1, (1, 2)),
    ][orientation - 1]  # fmt: skip
    assert_allclose(read_levels(path, tones="colour"), expected, atol=2e-5)


@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
@pytest.mark.parametrize("bits", [1, 2, 4, 10, 12, 14])
def test_bits_per_sample_give_the_white_level(path, bits, photometric):
    stored = make_pixels(24, 32, maximum=2**bits - 1, dtype=bool if bits == 1 else "u1" if bits < 8 else "u2")
    tifffile.imwrite(path, stored, bitspersample=bits, photometric=photometric)
    levels = stored / (2**bits - 1)
    assert_allclose(read_levels(path)[0], 1 - levels if photometric == "miniswhite" else levels, atol=1e-6)


def test_max_sample_value_is_a_white_level_only_if_it_is_that_of_a_bit_depth(path):
    stored = make_pixels(24, 32, maximum=3000, dtype="u2")
    tifffile.imwrite(path, stored, extratags=[(281, "H", 1, 4095, False)])
    assert_allclose(read_levels(path)[0], stored / 4095, atol=1e-6)
    tifffile.imwrite(path, stored, ome=True, metadata={"SignificantBits": 12})
    assert_allclose(read_levels(path)[0], stored / 4095, atol=1e-6)
    for stated_maximum in 3000, 65535:
        tifffile.imwrite(path, stored, extratags=[(281, "H", 1, stated_maximum, False)])
        with pytest.raises(NeurosimError, match="--pixel-max"):
            open_pictures(path)


def test_signed_samples_that_span_their_dtype(path):
    tifffile.imwrite(path, (GREY.astype(int) * 257 - 32768).astype("i2"))
    assert_allclose(read_levels(path)[0], GREY / 255, atol=1e-6)


def test_palette_and_cmyk(path):
    palette = make_pixels(3, 256, seed=1)
    tifffile.imwrite(path, GREY, photometric="palette", colormap=palette.astype("u2") * 257)
    assert_allclose(read_levels(path, tones="colour")[0], palette.T[GREY] / 255, atol=1e-6)
    inks = make_pixels(24, 32, 4, maximum=65535, dtype="u2")
    tifffile.imwrite(path, inks, photometric="separated")
    expected = (1 - inks[..., :3] / 65535) * (1 - inks[..., 3:] / 65535)
    assert_allclose(read_levels(path, tones="colour")[0], expected, atol=1e-5)


@pytest.mark.parametrize("encoding", ["jpeg", "YCbCr", "LAB"])
def test_luminance_and_chrominance_become_rgb(path, encoding):
    if encoding == "jpeg":
        tifffile.imwrite(path, np.rot90(SMOOTH_RGB), compression="jpeg", extratags=[(274, "H", 1, 6, False)])
    else:
        Image.fromarray(np.rot90(SMOOTH_RGB)).convert(encoding).save(path, tiffinfo={274: 6}, compression="tiff_lzw")
    assert np.abs(read_levels(path, tones="colour")[0] - SMOOTH_RGB / 255).mean() < 0.015


@pytest.mark.parametrize("kind", ["unassalpha", "assocalpha", "unspecified"])
def test_extra_samples(path, kind):
    opacity = GREY[..., None] / 255
    colours = RGB / 255 * opacity if kind == "assocalpha" else RGB / 255
    stored = np.rint(65535 * np.dstack([colours, opacity])).astype("u2")
    tifffile.imwrite(path, stored, photometric="rgb", extrasamples=[kind])
    expected = RGB / 255 if kind == "unspecified" else 0.5 + opacity * (RGB / 255 - 0.5)
    assert_allclose(read_levels(path, tones="colour")[0], expected, atol=2e-5)


def test_a_mask_page_is_alpha(path):
    with tifffile.TiffWriter(path) as writer:
        writer.write(GREY)
        writer.write(GREY > 99, photometric="mask", subfiletype=4)
    assert_allclose(read_levels(path), [np.where(GREY > 99, GREY, 128) / 255], atol=1e-6)


def test_non_square_pixels_are_stretched(path):
    tifffile.imwrite(path, np.tile(GREY[0], (24, 1)), resolution=(200, 100))
    assert_allclose(read_levels(path)[0], np.tile(GREY[0], (48, 1)) / 255, atol=1e-6)


@pytest.mark.parametrize("metadata", [None, {}])
@pytest.mark.parametrize("layout", ["thumbnail first", "thumbnail last", "pyramid", "image in SubIFD"])
def test_reduced_pages_are_no_stimuli(path, layout, metadata):
    image = make_pixels(64, 64)
    writes = [(image, {}), (image[::2, ::2], {"subfiletype": 1})]
    if layout in ("thumbnail first", "image in SubIFD"):
        writes.reverse()
    if layout in ("pyramid", "image in SubIFD"):
        writes[0][1]["subifds"] = 1
    with tifffile.TiffWriter(path) as writer:
        for pixels, options in writes:
            writer.write(pixels, metadata=metadata, **options)
    assert_allclose(read_levels(path), [image / 255], atol=1e-6)
    assert "thumbnail" in get_roles(path).values()


def test_pages_of_mixed_shapes_keep_their_order(path):
    sizes = [64, 32, 64, 16]
    for size in sizes:
        tifffile.imwrite(path, make_pixels(size, size), append=True, metadata=None)
    assert [item.shape[0] for item in open_pictures(path).items] == sizes


@pytest.mark.parametrize(
    "options",
    [{"imagej": True}, {"imagej": True, "truncate": True}, {"imagej": True, "compression": "zlib"}, {"ome": True}, {}],
)
def test_channels_of_a_hyperstack_are_not_frames(path, options):
    stack = make_pixels(5, 3, 24, 32)
    tifffile.imwrite(path, stack, photometric="minisblack", metadata={"axes": "TCYX", "mode": "color"}, **options)
    with pytest.raises(NeurosimError, match=r"3 channels.*:C0 to :C2.*:RGB"):
        open_pictures(path)
    assert get_roles(path)["series 0"] == "candidate"
    assert_allclose(read_levels(f"{path}:C1"), stack[:, 1] / 255, atol=1e-6)
    assert_allclose(read_levels(f"{path}:rgb", tones="colour"), np.moveaxis(stack, 1, 3) / 255, atol=1e-6)
    assert_allclose(read_levels(f"{path}:ALL"), stack.reshape(15, 24, 32) / 255, atol=1e-6)


@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {}])
def test_pages_that_the_metadata_does_not_list_are_kept(path, options, count):
    tifffile.imwrite(path, make_pixels(count, 24, 32), metadata={"axes": "ZYX"}, **options)
    tifffile.imwrite(path, make_pixels(40, 40), append="force", metadata=None)
    tifffile.imwrite(path, make_pixels(16, 16), append="force", metadata=None, subfiletype=1)
    assert [item.read(0.5).shape for item in open_pictures(path).items] == [(24, 32)] * count + [(40, 40)]


def test_channels_that_the_metadata_calls_colours(path):
    planes = np.moveaxis(RGB, 2, 0)
    tifffile.imwrite(path, planes, imagej=True, metadata={"axes": "CYX", "mode": "composite"})
    assert_allclose(read_levels(path, tones="colour"), [RGB / 255], atol=1e-6)
    metadata = {"axes": "CYX", "Channel": {"Name": ["Red", "Green", "Blue"]}}
    tifffile.imwrite(path, planes, ome=True, photometric="minisblack", metadata=metadata)
    assert_allclose(read_levels(path, tones="colour"), [RGB / 255], atol=1e-6)


def test_channels_within_a_greyscale_page(path):
    tifffile.imwrite(path, RGB, photometric="minisblack", planarconfig="contig", extrasamples=[0, 0])
    with pytest.raises(NeurosimError, match="3 channels"):
        open_pictures(path)
    assert_allclose(read_levels(f"{path}:C2"), [RGB[..., 2] / 255], atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "options", "frame_ms"),
    [
        ((9, 24, 32), {"imagej": True, "truncate": True}, None),
        ((9, 24, 32), {"imagej": True, "metadata": {"axes": "ZYX"}}, None),
        ((9, 24, 32, 3), {"imagej": True, "metadata": {"axes": "TYXS", "finterval": 0.02}}, 20),
        ((9, 24, 32), {"ome": True, "metadata": {"axes": "TYX", "TimeIncrement": 0.1}}, 100),
        ((9, 24, 32), {"imagej": True, "metadata": {"axes": "TYX"}}, 40),
        ((9, 24, 32), {"volumetric": True, "tile": (16, 16, 16)}, None),
    ],
)
def test_stacks_and_their_frame_interval(path, shape, options, frame_ms):
    stack = make_pixels(*shape)
    tifffile.imwrite(path, stack, **options)
    assert_allclose(read_levels(path, tones="colour"), stack / 255, atol=1e-6)
    assert open_pictures(path).items[3].frame_ms == pytest.approx(frame_ms)


def test_a_stack_is_parsed_once(path, monkeypatch):
    tifffile.imwrite(path, make_pixels(20, 24, 32), compression="zlib")
    items = open_pictures(path).items
    monkeypatch.setattr("neurosim.io.images.tiff.TiffFile", None)
    assert all(item.read(0.5).shape == (24, 32) for item in reversed(items))


@pytest.mark.parametrize("fraction", [0.12, 0.5, 0.9])
@pytest.mark.parametrize(
    "options", [{}, {"imagej": True}, {"imagej": True, "truncate": True}, {"ome": True}, {"compression": "zlib"}]
)
def test_a_truncated_stack_is_not_a_shorter_stack(path, options, fraction):
    tifffile.imwrite(path, make_pixels(10, 64, 64), metadata={"axes": "TYX"}, **options)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(NeurosimError, match=r"image\.tif: is damaged or truncated"):
        read_levels(path)


def test_raw_sensor_data_is_named(path):
    tifffile.imwrite(path, GREY, photometric="cfa")
    with pytest.raises(NeurosimError, match="PhotometricInterpretation CFA"):
        open_pictures(path)
