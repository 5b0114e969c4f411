"""Fits to planted cells. The C2 cell is written here from the paper's equations."""

import numpy as np
import pytest
from scipy.signal import fftconvolve

import neurosim
from neurosim.io import bundled

SIZES = {80: (54, 60), 60: (40, 45), 48: (32, 36)}
CELLS = [  # field, orientation, top, left and weight of each subunit, in an S2 field of 120 pixels
    [(60, 45, 0, 0, 1.0), (60, 135, 0, 60, 1.0), (48, 90, 48, 24, -0.7), (80, 0, 40, 40, 0.3)],
    [(48, 0, 24, 72, 1.0), (60, 90, 60, 30, 0.8), (60, 45, 30, 0, -0.8), (48, 135, 0, 48, 0.5)],
]


def subunit_map(images, size, orientation_deg):
    down, right = np.meshgrid(*[np.linspace(-np.pi, np.pi, size)] * 2, indexing="ij")
    cos, sin = np.cos(np.radians(orientation_deg)), np.sin(np.radians(orientation_deg))
    across, along = right * cos - down * sin, right * sin + down * cos
    gabor = np.exp(-((across / 2.09) ** 2 + (along / 3.49) ** 2) / 2) * np.cos(2 * np.pi * across / 2.1)
    gabor = (gabor - gabor.mean()) / np.linalg.norm(gabor)
    power = fftconvolve(images**2, np.ones((1, size, size)), "valid", axes=(1, 2))
    return np.abs(fftconvolve(images, gabor[None], "valid", axes=(1, 2))) / np.sqrt(power)


def drive(images, subunits):
    inputs = np.zeros((len(images), 3, 3, len(subunits)))
    for number, (side, orientation, top, left, _) in enumerate(subunits):
        for size in SIZES[side]:
            s1, span = subunit_map(images, size, orientation), side - size + 1
            for row, column in np.ndindex(3, 3):
                pooled = s1[:, top + 30 * row :, left + 30 * column :][:, :span, :span].max((1, 2))
                inputs[:, row, column, number] = np.maximum(inputs[:, row, column, number], pooled)
    return (inputs @ [one[-1] for one in subunits] / np.sqrt((inputs**2).sum(3) + 1e-4)).max((1, 2))


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    shapes = neurosim.draw_stimuli("boundary-conformation", pixels_per_deg=40, field_deg=4.5, rf_deg=3)
    images = np.array([shapes.luminance(index)[0] for index in range(366)])
    drives = np.stack([drive(images, cell) for cell in CELLS], 1)
    rates = 40 / (1 + np.exp(-2 * (drives - drives.mean(0)) / drives.std(0) + 1))
    counts = np.random.default_rng(0).poisson(0.25 * rates[:, None].repeat(4, 1))
    path, axes = tmp_path_factory.mktemp("fit") / "fit.h5", "stimulus,repeat,neuron"
    return rates, path, neurosim.compare([], "pasupathy-connor", path, responses=counts, axes=axes, fit="cadieu,apc")


def test_a_planted_c2_cell_is_recovered_under_poisson_noise(planted):
    _, _, result = planted
    assert result.analysis["noise_ceiling"].max() < 0.98
    assert result.analysis["normalised_r"].sel(layer="cadieu").min() >= 0.9
    assert (result.analysis["r"].sel(layer="cadieu") > result.analysis["r"].sel(layer="apc2")).all()
    assert result.analysis["cadieu_subunits"].shape[0] == len(CELLS)


def test_a_fitted_cell_is_a_unit_that_protocols_probe(planted, tmp_path):
    rates, path, result = planted
    probed = neurosim.run("boundary-conformation", model=path)["c2"].to_numpy()[:366, 0]
    assert min(np.corrcoef(one, other)[0, 1] for one, other in zip(probed.T, rates.T, strict=True)) > 0.93
    assert "c2_two_bar_slope" in neurosim.run("two-bar", model=result).summary
    assert "Fitted subunits" in neurosim.write_report(result, tmp_path / "a.html").read_text(encoding="utf-8")


def test_an_angle_curvature_cell_is_recovered_and_noise_is_not(tmp_path):
    rng, rates = np.random.default_rng(1), []
    for outline in bundled.outlines():
        angle, curvature = outline.elements.T
        rates.append(
            np.exp(-((np.angle(np.exp(1j * (angle - 2))) / 0.5) ** 2 + ((curvature - 0.9) / 0.3) ** 2) / 2).max()
        )
    rows = [f"{shape},{rng.poisson(3 + 60 * rate)},{rng.poisson(9)}" for shape, rate in enumerate(rates, 1)]
    (tmp_path / "cells.csv").write_text("shape,tuned,untuned\n" + "\n".join(rng.permutation(rows)))
    found = neurosim.compare(
        [], "pasupathy-connor", responses=tmp_path / "cells.csv", neurons="*", fit="apc,cadieu", groups="outline"
    )
    r = found.analysis["r"]
    assert r.sel(layer="apc2", neuron="tuned") > 0.98 * np.corrcoef(rates, found["cells"][:, 0, 0])[0, 1]
    assert r.sel(neuron="untuned").max() < 0.12
    assert found.analysis["apc2_parameters"][0, :2].to_numpy() == pytest.approx([2, 0.9], abs=0.08)
    assert found.summary["groups"] == 51
