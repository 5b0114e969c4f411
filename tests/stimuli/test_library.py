from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

from neurosim.io import bundled
from neurosim.stimuli.library import KINDS, make_stimulus
from neurosim.stimuli.screen import Materials, Screen
from neurosim.stimuli.toys import toys

RAMP = np.tile(np.linspace(1, 0.6, 90, dtype=np.float32)[:, None], (1, 120))
SPOTS = np.float32(0.45) + np.random.default_rng(0).random((64, 64), np.float32) ** 6 / 4
PICTURES = {"white": lambda _: np.ones((50, 70), np.float32), "ramp": lambda _: RAMP, "spots": lambda _: SPOTS} | toys()
SCREEN = Screen((64, 64), 16, materials=Materials(PICTURES, [lambda _: np.zeros((40, 40))], bundled.outlines()))
X, Y = SCREEN.degrees()
places, angles = st.floats(-0.8, 0.8), st.floats(-360, 360)
EXAMPLES = {
    "bar": {"width_deg": 0.2, "length_deg": 1.5, "orientation_deg": 30, "offset_deg": 0.2},
    "edge": {"size_deg": 2},
    "grating": {"frequency_cpd": 2, "size_deg": 2},
    "annulus": {"frequency_cpd": 2, "size_deg": 2, "hole_deg": 1},
    "plaid": {"frequency_cpd": 2, "size_deg": 2, "fade": 0.3},
    "polar": {"frequency_cpd": 2, "size_deg": 2, "spokes": 3},
    "hyperbolic": {"frequency_cpd": 2, "size_deg": 2},
    "white-noise": {"size_deg": 2, "checks": 5},
    "sparse-noise": {"size_deg": 2, "spots": 30},
    "mask": {"size_deg": 2},
    "shape": {"shape": 200, "size_deg": 2, "rotation_deg": 20},
    "paperclip": {"clip": 3, "size_deg": 2, "rotation_deg": 40},
    "object": {"picture": "b/2", "size_deg": 1.3, "rotation_deg": 30, "displacement": 0.1, "clutter_deg": 1},
    "sequence": {"picture": "b/2", "size_deg": 1.3, "each_ms": 10, "target_ms": 20, "order": "given"},
    "texture": {"picture": "spots", "size_deg": 2, "scrambled": 1},
}


def draw(kind, screen=SCREEN, time_ms=0, **given):
    stimulus = make_stimulus(kind, given, 1, "test")
    stimulus.check(screen)
    return screen.draw([stimulus], time_ms)


def centroid(ink):
    return np.array([(ink * X).sum(), (ink * Y).sum()]) / ink.sum()


@pytest.mark.parametrize("kind", KINDS)
def test_a_stimulus_moves_whole_stays_within_its_reach_and_can_be_drawn_in_part(kind):
    image, reach = draw(kind, **EXAMPLES[kind]), make_stimulus(kind, EXAMPLES[kind], 1, "test").extent_deg
    assert 0 <= image.min() < image.max() - 0.1 <= image.max() <= 1
    assert_allclose(image[(np.abs(X) > reach[0] + 1 / 16) | (np.abs(Y) > reach[1] + 1 / 16)], 0.5, atol=0.01)
    moved = draw(kind, **EXAMPLES[kind], x_deg=0.5, y_deg=0.25)
    assert_allclose(moved, np.roll(image, (-4, 8), (0, 1)), atol=0.02)
    part = draw(kind, replace(SCREEN, centre_deg=(0.5, 0.25), seen_deg=1), **EXAMPLES[kind])
    assert_allclose(part[20:36, 32:48], moved[20:36, 32:48], atol=0.02)


def test_gratings_have_their_frequency_orientation_contrast_and_drift():
    wave = {"frequency_cpd": 5 / 4, "orientation_deg": np.degrees(np.arctan2(3, 4)), "contrast": 0.5}
    spectrum = np.abs(np.fft.fft2(draw("grating", **wave))) / 64**2
    assert_allclose([spectrum[0, 0], spectrum[-3, 4]], [0.5, 0.125], atol=1e-6)
    spectrum = np.abs(np.fft.fft2(draw("plaid", **wave | {"orientation_deg": wave["orientation_deg"] + 45}))) / 64**2
    assert_allclose([spectrum[-3, 4], spectrum[4, 3]], 0.0625, atol=1e-6)
    before, after = (draw("grating", time_ms=time, frequency_cpd=1, drift_hz=2) for time in (0, 125))
    assert_allclose(after, np.roll(before, 4, 1), atol=1e-5)


def test_curved_gratings_follow_their_formulas_and_do_not_alias():
    away = np.minimum(np.abs(X), np.abs(Y)) > 0.5
    polar = np.cos(2 * np.pi * np.hypot(X, Y) + 2 * np.arctan2(Y, X) + np.pi / 2)
    assert_allclose(draw("polar", frequency_cpd=1, spokes=2, phase_deg=90)[away], (0.5 + polar / 2)[away], atol=0.01)
    assert_allclose(
        draw("hyperbolic", frequency_cpd=1)[away],
        (0.5 + np.cos(2 * np.pi * np.sqrt(np.abs(X * Y))) / 2)[away],
        atol=0.01,
    )
    assert draw("polar", frequency_cpd=0, spokes=30)[29:35, 29:35].std() < 0.15  # point samples would give 0.35


@given(places, places, angles, st.floats(0.03, 0.5), st.floats(-0.3, 0.3))
def test_a_bar_has_its_area_and_place_even_if_thinner_than_a_pixel(x, y, angle, width, offset):
    ink = 1 - 2 * draw(
        "bar", x_deg=x, y_deg=y, orientation_deg=angle, width_deg=width, length_deg=1, offset_deg=offset, contrast=-1
    )
    assert_allclose(ink.sum() / 16**2, width, rtol=0.03)
    assert_allclose(
        centroid(ink), [x + offset * np.cos(np.radians(angle)), y + offset * np.sin(np.radians(angle))], atol=0.02
    )


def test_an_edge_is_light_on_the_right_and_an_annulus_is_open():
    assert_allclose(draw("edge", offset_deg=1 / 64, contrast=0.5)[0, 30:35], [0.25, 0.25, 0.625, 0.75, 0.75])
    ink = 2 * draw("annulus", frequency_cpd=0, size_deg=3, hole_deg=1) - 1
    assert_allclose([ink.sum() / 16**2, ink[32, 32]], [2 * np.pi, 0], rtol=0.005)


@given(st.integers(1, 366), places, angles)
def test_a_shape_has_the_area_and_centre_of_its_spline(number, x, angle):
    outline = bundled.outlines()[number - 1]
    points, count = outline.points @ [1, 1j] / 1.6, len(outline.points)
    curve = BSpline(np.arange(-3, count + 4), np.append(points, points[:3]), 3)(np.linspace(0, count, 2000))
    curve *= np.exp(1j * np.radians(outline.rotation_deg + angle))
    areas = (curve[:-1].conj() * curve[1:]).imag / 2
    centre = (areas * (curve[:-1] + curve[1:])).sum() / (3 * areas.sum())
    ink = 2 * draw("shape", shape=number, size_deg=2, x_deg=x, rotation_deg=angle) - 1
    assert_allclose(ink.sum() / 16**2, abs(areas.sum()), rtol=0.04)
    assert_allclose(centroid(ink), [centre.real + x, centre.imag], atol=0.005)


def test_boundary_elements_are_as_the_paper_describes():
    elements = [outline.elements for outline in bundled.outlines()]
    assert (len(elements), min(map(len, elements)), max(map(len, elements))) == (366, 4, 8)
    assert_allclose(np.percentile(np.vstack(elements)[:, 1], [0, 100]), [-0.31, 1], atol=0.01)


def test_a_paperclip_turns_in_depth():
    front, side, back = (draw("paperclip", clip=1, size_deg=3, rotation_deg=angle) for angle in (0, 90, 180))
    assert_allclose(back, front[:, ::-1], atol=1e-4)
    assert np.abs(side - front).max() > 0.4
    assert_allclose(*(np.flatnonzero((view > 0.6).any(1))[[0, -1]] for view in (front, side)), atol=1)


def test_noise_is_seeded_and_has_its_statistics():
    white = [
        draw("white-noise", replace(SCREEN, seed=seed), size_deg=4, sample=n)
        for seed, n in ((0, 0), (0, 0), (0, 1), (1, 0))
    ]
    assert [np.array_equal(white[0], other) for other in white[1:]] == [True, False, False]
    assert set(white[0].ravel()) == {0, 1}
    assert (draw("sparse-noise", size_deg=4, spots=5) != 0.5).sum() == 5 * 4 * 4
    mask = draw("mask", rms_contrast=0.2, exponent=1.5)
    amplitude = np.abs(np.fft.fft2(mask))
    assert_allclose([mask.mean(), mask.std(), amplitude[0, 3] / amplitude[12, 0]], [0.5, 0.1, 8], rtol=1e-3)


def test_scrambling_keeps_the_spectrum_and_nothing_else():
    whole, scrambled = (draw("texture", picture="spots", scrambled=share) for share in (0, 1))
    assert_allclose(np.abs(np.fft.fft2(scrambled)), np.abs(np.fft.fft2(whole)), atol=1e-3)
    assert np.corrcoef(whole.ravel(), SPOTS.ravel())[0, 1] > 0.97
    assert abs(np.corrcoef(whole.ravel(), scrambled.ravel())[0, 1]) < 0.1


@given(places, places, st.floats(0.5, 1.9))
def test_an_object_is_centred_to_a_fraction_of_a_pixel(x_deg, y_deg, size_deg):
    ink = draw("object", picture="white", size_deg=size_deg, x_deg=x_deg, y_deg=y_deg) - 0.5
    assert_allclose(centroid(ink), [x_deg, y_deg], atol=0.1 / 16)
    assert_allclose(ink.sum() / 16**2, 0.5 * np.pi * (0.45 * size_deg) ** 2, rtol=0.05)


def test_an_object_is_upright_turns_anticlockwise_and_hides_its_clutter():
    image = draw("object", picture="ramp", size_deg=2)
    assert image[24, 32] > image[40, 32]
    assert_allclose(draw("object", picture="ramp", size_deg=2, rotation_deg=90), np.rot90(image), atol=1e-3)
    assert (draw("object", picture="ramp", size_deg=2, x_deg=9) == 0.5).all()
    assert_allclose(draw("object", picture="a/1", size_deg=3, contrast=0, rotation_deg=10), 0.5, atol=1e-5)
    cluttered = draw("object", picture="ramp", size_deg=2, clutter_deg=3)
    assert_allclose(cluttered[32, [2, 10, 32]], [0.5, 0, image[32, 32]], atol=1e-5)
    whole = draw("object", picture="white", size_deg=3.5, aperture="none", contrast=0.5) - 0.5
    assert_allclose(whole.sum() / 16**2, 0.25 * 3.5 * 2.5, rtol=0.02)
