"""Near copies and frames of a sequence are found, and distinct stimuli are not merged."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageEnhance
from scipy.ndimage import gaussian_filter, rotate

import neurosim
from neurosim.experiments.common.related_images import compute_signature, find_originals, find_sequences
from neurosim.io.pictures import open_pictures

Y, X = np.mgrid[:48, :48] / 48 - 0.5
PIXEL_MODEL = neurosim.FunctionModel(lambda images: images.reshape(len(images), -1), field_deg=1, pixels_per_deg=32)


def make_textures(rng, count, temporal_sigma=0):
    textures = gaussian_filter(rng.normal(size=(count, 32, 32)), (temporal_sigma, 1, 1))
    return np.clip(128 + 40 * textures / textures.std(), 0, 255).astype(np.uint8)


def encode_jpeg(image):
    file = BytesIO()
    image.save(file, "JPEG", quality=60)
    return Image.open(file)


def make_copies(pixels):
    image = Image.fromarray(pixels)
    return [image, encode_jpeg(image), image.resize((50, 50)), ImageEnhance.Brightness(image).enhance(1.1)]


def find_related(images):
    items = open_pictures(list(images)).items
    signatures = np.array([compute_signature(item.read(0.5)) for item in items])
    return find_originals(signatures, range(len(items))), find_sequences(items, signatures)


def draw_grating(orientation_deg, frequency=4, phase_deg=0, contrast=1):
    angle = np.radians(orientation_deg)
    distance = X * np.cos(angle) + Y * np.sin(angle)
    return 0.5 + 0.5 * contrast * np.sin(2 * np.pi * frequency * distance + np.radians(phase_deg))


def make_turntable_views(rng):
    objects = make_textures(rng, 3) / 255 * (np.hypot(*np.mgrid[:32, :32] - 15.5) < 14)
    return [rotate(image, angle, reshape=False, order=1) for image in objects for angle in range(0, 360, 5)]


DISTINCT_SETS = {
    "orientations": lambda rng: [draw_grating(angle, frequency) for frequency in (3, 6) for angle in range(0, 180, 3)],
    "phases": lambda rng: [draw_grating(angle, 3, phase) for angle in (0, 45, 90) for phase in range(0, 360, 15)],
    "contrasts": lambda rng: [draw_grating(a, contrast=c) for a in (0, 45, 90, 135) for c in np.linspace(0.1, 1, 10)],
    "turntable": make_turntable_views,
    "dark": lambda rng: rng.integers(0, 3, (60, 20, 40)) / 255,
    "sparse": lambda rng: [np.eye(1, 1024, index).reshape(32, 32) for index in rng.permutation(1024)[:12]],
    "one template": lambda rng: draw_grating(0, 1, contrast=0.5) + rng.normal(0, 0.02, (60, 48, 48)),
}


def test_reencoded_rescaled_and_brightened_copies_are_found():
    textures = make_textures(np.random.default_rng(0), 40)
    originals, sequences = find_related(np.asarray(copy) for texture in textures for copy in make_copies(texture))
    np.testing.assert_array_equal(originals, np.arange(160) // 4 * 4)
    assert not sequences


@pytest.mark.parametrize("name", DISTINCT_SETS)
def test_similar_stimuli_stay_distinct(name):
    images = np.clip(DISTINCT_SETS[name](np.random.default_rng(0)), 0, 1)
    originals, sequences = find_related(images)
    assert len(set(originals)) >= 0.9 * len(images)
    assert not sequences


def test_real_frames_are_sequences_and_real_photographs_are_not(outside_data):
    for directory, expected_lengths in ("video", [60, 49]), ("caltech101_sample", []):
        items = open_pictures(outside_data / "data" / directory).items
        signatures = np.array([compute_signature(item.read(0.5)) for item in items])
        assert list(map(len, find_sequences(items, signatures))) == expected_lengths


def test_classify_is_at_chance_on_random_classes_with_near_copies(tmp_path):
    for index, texture in enumerate(make_textures(np.random.default_rng(0), 120)):
        directory = tmp_path / "ab"[index % 2]
        directory.mkdir(exist_ok=True)
        for copy_index, copy in enumerate(make_copies(texture)):
            copy.save(directory / f"{copy_index}_{index}.png")
    summary = neurosim.classify(PIXEL_MODEL, tmp_path).summary
    assert summary["copies_of_pictures"] == 360
    assert summary["accuracy"] == pytest.approx(0.5, abs=0.13)  # 3 standard errors for 120 images


def test_decode_measure_is_at_chance_on_random_categories_with_near_copies(tmp_path):
    for index, texture in enumerate(make_textures(np.random.default_rng(0), 60)):
        directory = tmp_path / "ab"[index % 2]
        directory.mkdir(exist_ok=True)
        for copy_index, copy in enumerate(make_copies(texture)[:2]):
            copy.save(directory / f"{index}_{copy_index}.png")
    protocol = {
        "stimulus": "object",
        "sweep": {"picture": "all", "size_deg": [1]},
        "units": {"centred": False},
        "curves": {"objects": {"along": ["picture", "size_deg"]}},
        "measures": {"accuracy": {"kind": "decode", "curve": "objects"}},
    }
    summary = neurosim.run(protocol, model=PIXEL_MODEL, data=tmp_path).summary
    assert summary["model_accuracy_1"] == pytest.approx(0.5, abs=0.2)  # 3 standard errors for 60 images


@pytest.mark.parametrize("clips_per_class", [1, 8])
def test_classify_is_at_chance_on_frames_of_slow_noise(clips_per_class, tmp_path):
    rng = np.random.default_rng(0)
    for class_name in "abcd":
        (tmp_path / class_name).mkdir()
        clips = [make_textures(rng, 120 // clips_per_class, temporal_sigma=2) for _ in range(clips_per_class)]
        for index, frame in enumerate(np.concatenate(clips)):
            Image.fromarray(frame).save(tmp_path / class_name / f"{index}.png")
    summary = neurosim.classify(PIXEL_MODEL, tmp_path).summary
    assert summary["accuracy_low"] < 0.25 < summary["accuracy_high"]
    assert summary["accuracy"] < 0.45
    assert neurosim.classify(PIXEL_MODEL, tmp_path, groups="none").summary["accuracy"] > 0.9
