"""The measures of codes, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.signal import fftconvolve
from scipy.stats import multivariate_t, ortho_group

from neurosim.analysis import energy, spectra
from neurosim.analysis.densities import gain_controlled, gaussian_log_density, log_density
from neurosim.analysis.gabors import fit_gabors, values_and_slopes
from neurosim.analysis.stereo import disparity_curves
from neurosim.experiments.coding.threshold import modulation_ratios


def gabor(side, x, y, orientation_deg, frequency, width, length, phase_deg):
    down, right = np.indices((side, side)) - (side - 1) / 2
    turned = (right - x + 1j * (-down - y)) * np.exp(-1j * np.radians(orientation_deg))
    envelope = np.exp(-(turned.real**2) / (2 * width**2) - turned.imag**2 / (2 * length**2))
    return envelope * np.cos(2 * np.pi * frequency * turned.real + np.radians(phase_deg))


@pytest.mark.parametrize("seed", range(3))
def test_planted_gabors_are_recovered(seed):
    rng = np.random.default_rng(seed)
    planted = rng.uniform([-3, -3, 3, 0.15, 1.6, 1.5, -170], [3, 3, 177, 0.35, 3, 3.5, 170], (100, 7))
    fields = np.array([gabor(16, *one) for one in planted])
    fits = fit_gabors(fields * rng.lognormal(size=(100, 1, 1), sigma=3))
    assert fits.accepted(16).all()
    assert (np.abs(np.transpose(fits[:7]) - planted) < [0.02, 0.02, 0.3, 0.002, 0.03, 0.03, 2]).all()
    noisy = fit_gabors(fields + rng.normal(0, 0.05, fields.shape))
    assert np.median(np.abs(noisy.width * noisy.frequency / (planted[:, 3] * planted[:, 4]) - 1)) < 0.03


def test_noise_blanks_and_flanks_are_no_gabors():
    fields = [*np.random.default_rng(0).normal(size=(20, 12, 12)), np.zeros((12, 12))]
    assert not fit_gabors(np.array(fields)).accepted(12).any()
    assert fit_gabors(np.array([gabor(16, x, 0, 90, 0.2, 2, 3, 0) for x in (5, 8)])).accepted(16).tolist() == [
        True,
        False,
    ]


def test_the_slopes_of_a_gabor():
    point = np.array([0.5, -1, 0.7, 1.3, 0.6, 0.9, 0.8, -0.4])
    numerical = approx_fprime(point, lambda one: values_and_slopes(one[None], 9)[0][0])
    assert_allclose(values_and_slopes(point[None], 9)[1][0], numerical.T, atol=1e-6)


@pytest.mark.parametrize("orientation", [0, 30, 90, 125])
def test_the_tuning_of_a_gabor(orientation):
    fields, half = gabor(32, 1.5, -2.5, orientation, 0.2, 2.5, 4, 90)[None], np.sqrt(2 * np.log(2)) / (2 * np.pi)
    assert_allclose(spectra.spectral_peaks(fields), [[0.2], [orientation]], atol=0.004, rtol=0.03)
    assert_allclose(
        spectra.bandwidths(fields),
        [[np.log2((0.5 + half) / (0.5 - half))], [2 * np.degrees(np.arcsin(half / 0.8))]],
        rtol=0.03,
    )
    assert_allclose(
        spectra.envelopes(fields, np.array([orientation]))[:, 0], [1.5, -2.5, 2.355 * 2.5, 2.355 * 4], rtol=0.02
    )


def test_a_blob_is_low_pass():
    assert spectra.bandwidths(gabor(16, 0, 0, 0, 0.05, 2, 2, 0)[None])[0] == spectra.WIDEST_OCTAVES


@pytest.mark.parametrize("orientation", [0, 90, 200])
def test_drifting_and_standing_fields(orientation):
    there, back = (
        np.array([gabor(12, 0, 0, orientation, 0.25, 2.5, 2.5, way * 60 * t) for t in range(12)]) for way in (1, -1)
    )
    films = np.array([there, there + back, there + back / 2]) * np.hanning(14)[1:-1, None, None]
    spatial, temporal, index = spectra.motion_tuning(films)
    assert_allclose([spatial, temporal], [[0.25] * 3, [1 / 6] * 3], atol=0.015)
    assert_allclose(index, [1, 0, 0.6], atol=0.02)


def test_disparity_curves():
    field = gabor(16, 0, 0, 0, 0.2, 2, 2, 0)
    pairs = [[field, gabor(16, 3, 0, 0, 0.2, 2, 2, 0)], [field, -field], [0 * field, field]]
    shifted, opposite, one_eyed = disparity_curves(np.array(pairs), 5)
    assert (shifted.argmax() - 5, opposite.argmin() - 5) == (3, 0)
    assert_allclose(one_eyed, (field**2).sum())


def test_folded_filtering_is_a_convolution():
    rng = np.random.default_rng(0)
    views, filters = rng.normal(size=(2, 2, 80, 80)), rng.normal(size=(3, 16, 16, 2)) @ [1, 1j]
    outputs = energy.Filterer(views, 32, 16)(filters)
    for number, view, time in np.ndindex(3, 2, 2):
        direct = fftconvolve(views[view, time, 16:64, 16:64], filters[number], "valid")[1::4, 1::4]
        assert_allclose(outputs[number, view, time], direct.ravel(), atol=1e-3)


@pytest.mark.parametrize("kind", ["gabor", "dc-corrected", "log-gabor"])
def test_quadrature_pairs(kind):
    pair = energy.quadrature_pair(kind, 6, 8, np.radians(30), 64)
    expected = gabor(64, 0, 0, 30, 1 / 8, 6, 6, 0) + 1j * gabor(64, 0, 0, 30, 1 / 8, 6, 6, -90)
    assert np.vdot(pair, expected).real / np.linalg.norm(pair) / np.linalg.norm(expected) > 0.97
    narrow = energy.quadrature_pair(kind, 1.5, 8, 0, 64)
    assert (abs(narrow.sum()) < 1e-4 * np.abs(narrow).sum()) == (kind != "gabor")


def test_both_objectives_on_gaussian_noise():
    noise = np.random.default_rng(0).normal(size=(8, 256, 258))
    filterer = energy.Filterer(np.stack([noise[..., :-2], noise[..., 2:]], 1), 192, 64)
    outputs = filterer(np.array([energy.quadrature_pair("gabor", sigma, 6, 1, 64) for sigma in (1, 4, 6)]))
    sparse, slow = energy.objectives(energy.moments(outputs).mean(2))
    assert_allclose(sparse, np.sqrt(np.pi) / 2, atol=0.006)
    assert_allclose(slow[1:], 2 * (1 - np.exp(-4 / (2 * np.array([4, 6]) ** 2))), rtol=0.07)


def test_densities_reach_known_entropies():
    rng = np.random.default_rng(0)
    learnt, tested = rng.laplace(size=(2, 30_000, 4))
    truth = (-np.abs(tested) - np.log(2)).sum(1)
    for size in 1, 2, 4:  # independent Laplacians are L1-spherical
        assert -0.015 < np.mean(log_density(learnt, tested, size) - truth) < 0.002
    assert np.isfinite(log_density(learnt, np.array([[0.0] * 4, [1e6] * 4]), 2)).all()


def test_gain_control_makes_a_spherical_density_gaussian():
    law = multivariate_t(np.zeros(6), df=5, seed=0)
    learnt, tested = law.rvs(30_000), law.rvs(30_000) @ ortho_group.rvs(6, random_state=0)
    _, after, jacobian = gain_controlled(learnt, tested)
    assert_allclose([np.mean(after**2), np.mean(after**4)], [1, 3], rtol=0.03)
    assert np.mean(gaussian_log_density(after) + jacobian - law.logpdf(tested)) == pytest.approx(0, abs=0.01)
    assert np.mean(log_density(learnt, tested, 1) - law.logpdf(tested)) < -0.15


def test_the_ratio_of_a_rectified_sinusoid():
    chi, below = np.linspace(-0.99, 0.98, 57), -np.geomspace(1, 500, 20)
    q = np.arccos(chi)
    assert_allclose(modulation_ratios(chi, 1), (q - chi * np.sin(q)) / (np.sin(q) - chi * q), rtol=1e-3)
    assert_allclose(modulation_ratios(below, 1), -1 / below, rtol=1e-3)
    assert_allclose(modulation_ratios(np.array([0, 1.0]), 2), [16 / (3 * np.pi), np.nan], rtol=1e-4)
