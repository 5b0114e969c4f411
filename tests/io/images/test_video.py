import pickle
from fractions import Fraction

import av
import cloudpickle
import numpy as np
import pytest
from image_helpers import get_roles, make_pixels, read_levels, write_video
from numpy.testing import assert_allclose

import neurosim
from neurosim import NeurosimError
from neurosim.io.pictures import open_pictures
from neurosim.learning.experience import make_experience
from neurosim.learning.sequences import as_seen, usual_frame_ms
from neurosim.model.motion import as_sensed

GREY = make_pixels(24, 32)


@pytest.mark.parametrize("flips", [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_the_display_matrix_is_applied(tmp_path, degrees, flips):
    path = write_video(
        tmp_path / "a.mov",
        [GREY] * 2,
        codec="png",
        configure=lambda stream: stream.set_display_rotation(degrees, *flips),
    )
    expected = np.flip(np.rot90(GREY, degrees // 90), [axis for axis, flip in zip((1, 0), flips, strict=True) if flip])
    assert_allclose(read_levels(path), [expected / 255] * 2, atol=1e-6)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
@pytest.mark.parametrize(("aspect", "shape"), [(Fraction(3, 2), (24, 48)), (Fraction(1, 2), (48, 32))])
def test_pixel_aspect_is_applied(tmp_path, suffix, aspect, shape):
    def set_aspect(stream):
        stream.codec_context.sample_aspect_ratio = aspect

    path = write_video(tmp_path / f"a.{suffix}", [GREY] * 2, 25, "mpeg4", "yuv420p", set_aspect)
    assert read_levels(path).shape == (2, *shape)


@pytest.mark.parametrize("rate", [25, 60, Fraction(30000, 1001)])
@pytest.mark.parametrize("suffix", ["avi", "mp4", "mkv", "mts", "flv"])
def test_b_frames_are_in_presentation_order_at_the_stated_rate(tmp_path, suffix, rate):
    levels = np.arange(20) * 12
    frames = [np.full((32, 32), level, np.uint8) for level in levels]
    path = write_video(tmp_path / f"a.{suffix}", frames, rate, "libx264", "yuv420p", bf="2", b_strategy="0")
    items = open_pictures(path).items
    assert_allclose(read_levels(path).mean((1, 2)), levels / 255, atol=0.015)
    assert_allclose(np.diff([item.time_ms for item in items]), float(1000 / rate), rtol=2e-3)
    assert usual_frame_ms(items) == pytest.approx(1000 / rate, rel=2e-3)


def test_alpha_and_16_bit_video(tmp_path):
    transparent = np.dstack([GREY] * 3 + [np.zeros_like(GREY)])
    assert_allclose(read_levels(write_video(tmp_path / "a.mov", [transparent] * 2, 25, "png", "rgba")), 128 / 255)
    counts = make_pixels(2, 24, 32, maximum=4095, dtype="u2")
    path = write_video(tmp_path / "a.mkv", counts, pixel_format="gray16le")
    with pytest.raises(NeurosimError, match="--pixel-max"):
        open_pictures(path)
    assert_allclose(read_levels(path, 4095), counts / 4095, atol=1e-6)


def test_several_video_tracks_require_a_choice(tmp_path):
    path = tmp_path / "a.mkv"
    with av.open(path, "w") as container:
        streams = [container.add_stream("ffv1", 25, width=32, height=24, pix_fmt="gray") for _ in range(2)]
        for stream, pixels in zip(streams, (GREY, 255 - GREY), strict=True):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "gray")) + stream.encode())
    with pytest.raises(NeurosimError, match=r"video tracks 0, 1.*a\.mkv:0"):
        open_pictures(path)
    assert get_roles(path)["track 1"] == "candidate"
    assert_allclose(read_levels(f"{path}:1"), [1 - GREY / 255], atol=1e-6)


@pytest.fixture(scope="module")
def network():
    return neurosim.load_model("dorsal", {"retina.field_deg": 2.4, "layers.m1.k": 1e-9}).network


def write_drifting_grating(path, rate, timestamps):
    """The grating drifts rightwards at 12.5 pixels per second, which is half of the detectors' `speed_deg_s`."""
    positions = np.tile(np.arange(24), (24, 1))
    frames = [127.5 + 127 * np.sin(2 * np.pi * (positions - 12.5 * tick / rate) / 16) for tick in timestamps]
    write_video(path, np.rint(frames).astype(np.uint8), rate, timestamps=timestamps)


def compute_detector_rates(network, stimuli):
    sensed = as_sensed(network, stimuli)
    return {stimuli.table["id"][index]: sensed.settled(index)[0, 0, 12, 12] for index in range(len(stimuli))}


def test_each_clip_drives_the_detectors_at_its_own_frame_rate(tmp_path, network):
    clips = {"fast": (60, range(12)), "slow": (10, range(20)), "variable": (50, [0, 1, 2, 5, 6, 10, 11, 12, 13])}
    expected = {}
    for name, (rate, timestamps) in clips.items():
        write_drifting_grating(tmp_path / f"{name}.mkv", rate, timestamps)
        for index, tick in enumerate(timestamps):
            expected[f"{name}.mkv#{index}"] = np.tanh(0.5) * -np.expm1(-1000 * tick / rate / 228)
    pictures = open_pictures(tmp_path)
    stimuli = as_seen(pictures, network, "rows")
    rates = compute_detector_rates(network, stimuli)
    assert rates == pytest.approx(expected, abs=0.04)
    alone = as_seen(open_pictures(tmp_path / "fast.mkv"), network, "rows")
    learning = network.learning.model_copy(update={"passes": 2, "order": "shuffled"})
    training = make_experience(pictures, network.retina, learning, False, 0, detectors=network.detectors).stream
    sent_to_worker = pickle.loads(cloudpickle.dumps(stimuli.part(8, 35).drawn()))
    for subset in alone, training, sent_to_worker:
        subset_rates = compute_detector_rates(network, subset)
        assert subset_rates == pytest.approx({name: rates[name] for name in subset_rates}, abs=1e-6)
