import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.io import savemat
from scipy.ndimage import gaussian_filter

from neurosim import NeurosimError
from neurosim.analysis.stereo import matches
from neurosim.coding import sample_patches
from neurosim.io.pictures import open_pictures
from neurosim.learning.coding.patches import Sampling, sample
from neurosim.learning.coding.scenes import Unavailable, Viewing, open_scenes
from neurosim.stimuli.worlds import cone_catches, scrambled, whitened


def texture(shape, seed=0, blur=1.0):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=shape), blur, axes=(0, 1))
    return np.round(255 * (noise - noise.min()) / np.ptp(noise)).astype(np.uint8)


def standard(values):
    return (values - values.mean()) / values.std()


def scene(images, frames=1, **keys):
    return open_scenes(images, Viewing(**keys), frames, 0).items[0].read()


@settings(max_examples=25)
@given(st.integers(16, 40), st.integers(16, 60), st.integers(2, 8), st.integers(1, 3000), st.integers(0, 99))
def test_patches_are_distinct_windows_and_held_out_ones_share_no_pixel(rows, columns, side, count, seed):
    numbers = np.arange(float(rows * columns)).reshape(rows, columns)
    scenes, sampling = open_scenes(numbers, Viewing(), 1, seed), Sampling(side_px=side, count=count, keep_mean=True)
    learnt, held = (
        np.round(one.values[:, 0] * numbers.std() + numbers.mean())
        for one in sample(scenes, sampling, seed, held_out=20)
    )
    assert len(learnt) == min(count, (rows - side + 1) * (columns - max(columns // 4, side) - side + 1))
    assert len(set(learnt[:, 0])) == len(learnt)
    assert (learnt - learnt[:, :1] == numbers[:side, :side].ravel()).all()
    assert not set(learnt.ravel()) & set(held.ravel())


def test_the_seed_decides_and_the_threads_do_not():
    one, same, other = (
        sample_patches(count=300, frames=2, seed=seed, jobs=jobs) for seed, jobs in ((1, 1), (1, 2), (2, 1))
    )
    assert_array_equal(one, same)
    assert not np.allclose(one, other)
    assert_allclose(one.mean(1), 0, atol=1e-5)


def test_a_blank_scene_gives_no_patches():
    patches = sample_patches([texture((40, 40)), np.full((40, 40), 0.3)], side_px=4, count=200, noise=0.1)
    assert len(patches) == 100
    with pytest.raises(NeurosimError, match="its scenes are blank"):
        sample_patches(np.full((40, 40), 0.3))


def test_files_are_not_paired_by_guess(tmp_path):
    for name in "abcd":
        Image.fromarray(texture((40, 40))).save(tmp_path / f"{name}.png")
    with pytest.raises(NeurosimError, match="not all stereo pairs"):
        sample_patches(tmp_path, channels="stereo")


def test_colour_keeps_its_channels_in_every_format(tmp_path):
    rgb = texture((30, 40, 3))
    Image.fromarray(rgb).save(tmp_path / "a.PNG")
    Image.fromarray(rgb).convert("RGBA").save(tmp_path / "b.tif")
    for images in tmp_path / "a.PNG", tmp_path / "b.tif", rgb, rgb.astype(np.uint16) * 257, rgb - 500.0:
        assert_allclose(scene(images, channels="rgb")[0], standard(np.moveaxis(rgb, 2, 0)), atol=1e-4)
    with pytest.raises(NeurosimError, match="its pictures are grey"):
        sample_patches(rgb[..., [0, 0, 0]], channels="rgb")
    with pytest.raises(NeurosimError, match="negative values"):
        sample_patches(rgb - 500.0, intensity="log")


def test_van_haterens_files(tmp_path):
    counts = np.random.default_rng(0).integers(100, 5000, (1024, 1536))
    counts.astype(">u2").tofile(tmp_path / "imk1.IML")
    inner = counts[:, 2:-2]
    assert_allclose(open_pictures(tmp_path).items[0].read(0.5), inner / inner.max(), rtol=1e-6)
    assert_allclose(scene(tmp_path)[0, 0], standard(np.log(inner + inner.mean() / 100)), atol=1e-4)
    (tmp_path / "imk2.imc").write_bytes(b"0" * 1000)
    with pytest.raises(NeurosimError, match=r"imk2.imc: has 1,000 bytes"):
        open_pictures(tmp_path)


def test_a_real_iml_file_is_a_smooth_scene(outside_data):
    image = scene(outside_data / "data/vanhateren")[0, 0]
    assert np.mean(image[:, 1:] * image[:, :-1]) > 0.9
    assert image[:, 0].std() > 0.1 < image[:, -1].std()


def test_cone_images(tmp_path):
    catches = np.random.default_rng(0).lognormal(size=(3, 21, 31))
    responses = 1 - 0.5 ** (catches / np.median(catches, (1, 2), keepdims=True))
    savemat(tmp_path / "osLMS1.mat", dict(zip(("OL", "OM", "OS"), responses, strict=True)))
    for images, calibrated in (tmp_path, False), (np.moveaxis(catches, 0, 2), True):
        keys = {"channels": "cones", "intensity": "saturating", "calibrated": calibrated}
        assert_allclose(scene(images, **keys)[0], standard(responses), atol=1e-4)
        assert not open_scenes(images, Viewing(**keys), 1, 0).stand_in
    with pytest.raises(Unavailable, match="only cone images"):
        sample_patches(tmp_path, channels="rgb")
    assert open_scenes(texture((30, 30, 3)), Viewing(channels="cones"), 1, 0).stand_in
    assert_allclose(cone_catches(np.array([[1.0] * 3, [0.5] * 3])), [[1] * 3, [0.214] * 3], atol=1e-3)
    assert (cone_catches(np.eye(3)) / cone_catches(np.eye(3)).sum(1, keepdims=True)).argmax(0).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "names",
    [
        ("x/im2", "x/im6"),
        ("Right/a", "Left/a"),
        ("a_L", "a_R"),
        ("a-right", "a-left"),
        ("view1", "view5"),
        ("image_2/0", "image_3/0"),
        ("1", "2"),
    ],
)
def test_stereo_pairs_are_fixated(tmp_path, names):
    wide, (left, right) = texture((60, 130)), sorted(names, key=str.lower)
    for name, pixels in (left, wide[:, :120]), (right, wide[:, 7:127]), ("disp2", wide[:, :120] // 9):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
    assert_allclose(standard(scene(tmp_path, channels="stereo")[0, 0]), standard(wide[:, :120]), atol=1e-4)
    for keys, alike in ({}, True), ({"matched": False}, False), ({"vergence_px": 5}, False):
        eyes = sample_patches(tmp_path, channels="stereo", side_px=6, count=500, **keys).reshape(500, 2, -1)
        assert (np.mean(np.abs(eyes[:, 0] - eyes[:, 1]).max(1) < 1e-4) > 0.95) == alike


def test_what_is_no_stereo_pair(tmp_path):
    with pytest.raises(NeurosimError, match="few points that match"):
        sample_patches([texture((60, 90), seed) for seed in (0, 1)], channels="stereo")
    with pytest.raises(NeurosimError, match="not all stereo pairs"):
        sample_patches([texture((60, 90))] * 3, channels="stereo")
    for name in "a_left", "a_right", "b_left":
        Image.fromarray(texture((40, 40))).save(tmp_path / f"{name}.png")
    with pytest.raises(NeurosimError, match=r"b_left.png lacks the other eye"):
        sample_patches(tmp_path, channels="stereo")


def test_matches_agree_with_measured_disparity(outside_data):
    folder = outside_data / "data/stereo/cones"
    left, right, truth = (
        np.asarray(Image.open(folder / name).convert("L"), np.float32) for name in ("im2.ppm", "im6.ppm", "disp2.pgm")
    )
    shifts, likeness = matches(left, right)
    assert np.mean(np.abs(shifts + truth / 4)[(likeness > 0.8) & (truth > 0)] <= 1.5) > 0.85


def test_frames_are_told_from_numbered_stills(tmp_path):
    wide = texture((48, 120), blur=2)
    for folder, frame in ("clip", lambda n: wide[:, n : n + 64]), ("stills", lambda n: texture((48, 64), n, 2)):
        (tmp_path / folder).mkdir()
        for number in range(12):
            Image.fromarray(frame(number)).save(tmp_path / folder / f"{number}.png")
    keys = {"frames": 2, "steps": 2, "side_px": 5, "count": 100, "keep_mean": True, "motion": "video"}
    patches = sample_patches(tmp_path / "clip", **keys).reshape(100, 2, 2, 5, 5)
    assert_array_equal(patches[:, 0, 1], patches[:, 1, 0])
    assert_array_equal(patches[:, :, 0, :, 1:], patches[:, :, 1, :, :-1])
    with pytest.raises(NeurosimError, match="stills: holds no video of 3 frames"):
        sample_patches(tmp_path / "stills", **keys)


@pytest.mark.parametrize(("key", "size"), [("shift_px", 1.5), ("turn_deg", 10), ("zoom", 0.1)])
def test_a_window_moves_as_asked(key, size):
    """On a ramp, a patch's mean is its place, and its gradient shows its angle and scale."""
    ramp = np.tile(np.arange(900.0), (900, 1))
    keys = {"shift_px": 0, key: size, "keep_mean": True, "side_px": 4, "steps": 2, "count": 2000}
    patches = sample_patches(ramp, **keys).reshape(-1, 2, 4, 4) * ramp.std()
    slopes = np.diff(patches, axis=3).mean((2, 3)) + 1j * np.diff(patches, axis=2).mean((2, 3))
    ratio = np.log(slopes[:, 1] / slopes[:, 0])
    steps = {"shift_px": np.diff(patches.mean((2, 3))), "turn_deg": np.degrees(ratio.imag), "zoom": ratio.real}
    for name, step in steps.items():
        assert np.median(np.abs(step)) / 0.6745 == pytest.approx(size * (name == key), rel=0.08, abs=0.005)


def test_whitening_and_scrambling():
    wave = np.tile(np.cos(2 * np.pi * 0.25 * (np.arange(32) + 0.5)), (20, 1))
    assert_allclose(whitened(wave), wave * 0.25 * np.exp(-((0.25 / 0.4) ** 4)), atol=1e-6)
    image = standard(texture((32, 48)).astype(float))
    mixed = scrambled(image, np.random.default_rng(1))
    assert_allclose(np.abs(np.fft.fft2(mixed)), np.abs(np.fft.fft2(image)), atol=1e-3)
    assert abs(np.mean(mixed * image)) < 0.3
