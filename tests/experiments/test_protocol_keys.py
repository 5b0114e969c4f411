"""Each key of a protocol has its documented effect, or is an error."""

import tomllib

import numpy as np
import pytest
import xarray as xr

import neurosim
from neurosim import NeurosimError
from neurosim.experiments.claim_keys import validate_claim_layers
from neurosim.experiments.protocol import load_protocol
from neurosim.io import bundled
from neurosim.io.toml import to_toml

LINEAR_CELL = neurosim.FunctionModel(
    lambda images: (images - 0.5).mean((1, 2))[:, None], field_deg=2, pixels_per_deg=16
)
BARS = {
    "stimulus": "bar",
    "fixed": {"width_deg": 0.5},
    "sweep": {"length_deg": [0.5, 1], "contrast": [0.8, 0.2, 0.4]},
    "curves": {"tuning": {"along": ["length_deg", "contrast"]}},
    "measures": {"kept": {"kind": "retention", "curve": "tuning"}},
}


def make_claims(key):
    return {"claims": [{"text": "A claim", "keys": key, "between": [0, 1]}]}


@pytest.mark.parametrize(
    ("contrasts", "expected"),
    [([0.8, 0.2, 0.4], 0.375), ({"start": 0.8, "stop": 0.2, "count": 3}, 0.4375), (["0.4", "0.1"], 0.25)],
)
def test_retention_is_relative_to_the_first_listed_condition(contrasts, expected):
    result = neurosim.run(BARS, model=LINEAR_CELL, settings={"sweep.contrast": contrasts})
    assert result.summary["model_kept"] == pytest.approx(expected, abs=1e-3)


def test_retention_of_recorded_cells_uses_the_order_of_the_protocol(tmp_path):
    rows = [f"{length},{contrast},{100 * length * contrast}" for length in (0.5, 1) for contrast in (0.2, 0.4, 0.8)]
    (tmp_path / "cells.csv").write_text("\n".join(["length_deg,contrast,cell1", *rows]))
    assert neurosim.run(BARS, responses=tmp_path / "cells.csv").summary["cells_kept"] == pytest.approx(0.375)


@pytest.mark.parametrize(("contrasts", "expected"), [([0.6, 0.2], 0.5), ([0.2, 0.6], -0.5)])
def test_modulation_subtracts_the_second_listed_version(contrasts, expected):
    settings = {"sweep.contrast": contrasts, "measures.kept.kind": "modulation"}
    summary = neurosim.run(BARS, model=LINEAR_CELL, settings=settings).summary
    assert summary["model_kept_index"] == pytest.approx(expected, abs=1e-3)


def test_quoted_relative_sizes_are_relative():
    protocol = {"stimulus": "grating", "fixed": {"size_rf": "1"}, "sweep": {"frequency_per_rf": ["2"]}}
    table = neurosim.draw_stimuli(protocol, rf_deg=4).table
    assert (table["size_deg"][0], table["frequency_cpd"][0]) == (4, 0.5)


@pytest.mark.parametrize("name", bundled.protocols())
def test_stored_protocol_parses_to_an_equal_protocol_in_the_same_order(name):
    protocol = load_protocol(name)
    restored = load_protocol(tomllib.loads(to_toml(protocol)))
    assert restored == protocol
    assert restored.model_dump_json(exclude={"monkey", "panels"}) == protocol.model_dump_json(
        exclude={"monkey", "panels"}
    )
    assert not any(claim.optional for claim in protocol.claims or ())
    validate_claim_layers(protocol, name)


def test_stored_sweep_keeps_steps_before_lists():
    sweep = {"length_deg": {"start": 1, "stop": 2, "count": 2}, "view": {"b": {}, "a": {"x_deg": 1}}, "contrast": [1]}
    stored = tomllib.loads(to_toml(load_protocol({"stimulus": "bar", "sweep": sweep})))["blocks"]["bar"]["sweep"]
    assert list(stored) == ["length_deg", "view", "contrast"]
    assert list(stored["view"]) == ["b", "a"]


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("orientation-tuning", "s1_orientation_bandwith_deg"),
        ("backward-masking", "c2b_accuracy_21_ms"),
        ("latencies", "latency_v1_sec"),
        ("foldiak-lines", "nothing"),
        ("classify", "accuracy_gain_over_pixel"),
        ("classify", "accuracy_low"),
        ("max-circuits", "feedbak_error"),
        ("v4-natural-images", "day_190923_best_median"),
        ("it-geometry", "monky_it_highest_rsa"),
    ],
)
def test_claim_on_an_unknown_key_is_an_error(name, key):
    with pytest.raises(NeurosimError, match=f"claims name {key}, which this protocol does not measure"):
        load_protocol(name, make_claims(key))


@pytest.mark.parametrize("name", ["foldiak-lines", "infomax"])
def test_claim_on_a_misspelt_condition_is_an_error(name):
    key = load_protocol(name).list_estimate_keys()[-1]
    load_protocol(name, make_claims(key))
    with pytest.raises(NeurosimError, match="does not measure"):
        load_protocol(name, make_claims(key + "x"))


def test_misspelt_layer_is_an_error_and_unrecorded_layer_is_not_tested():
    assert neurosim.run(BARS | make_claims("c2_kept"), model=LINEAR_CELL).claims[0].outcome == "not tested"
    with pytest.raises(NeurosimError, match=r"claims name modle_kept.*model_kept"):
        neurosim.run(BARS | make_claims("modle_kept"), model=LINEAR_CELL)


def test_settings_may_remove_what_inherited_claims_and_keys_need():
    protocol = load_protocol("cbcl-faces", {"conditions.boost": "unset"})
    assert [claim.optional for claim in protocol.claims] == [False, True]
    assert load_protocol(tomllib.loads(to_toml(protocol))) == protocol
    counted = BARS | {"recording": {"poisson": True, "rate_hz": 40}}
    assert load_protocol(counted, {"recording.poisson": False}) == load_protocol(BARS)


def test_misspelt_kind_is_an_error():
    with pytest.raises(NeurosimError, match=r"kind is 'decod'\. Did you mean decode"):
        load_protocol("classify", {"kind": "decod"})


@pytest.mark.parametrize(
    ("source", "settings"),
    [
        ("classify", {"conditions.low": {"features": "pixels"}}),
        ("classify", {"subsets.pixels": "a"}),
        ("foldiak-lines", {"conditions.high": {"trace": False}}),
        ("infomax", {"conditions.low": {}}),
        (BARS, {"measures.kept_high": {"kind": "retention", "curve": "tuning"}}),
        (BARS, {"measures.units": {"kind": "retention", "curve": "tuning"}}),
    ],
)
def test_names_that_collide_in_the_summary_are_an_error(source, settings):
    with pytest.raises(NeurosimError, match=r"summary key.*Rename"):
        load_protocol(source, settings)


def test_sweep_conditions_may_be_named_low_and_high():
    curves = {name: {"along": "length_deg", "at": {"contrast": value}} for name, value in (("a", 0.2), ("b", 0.8))}
    measures = {"rate": {"kind": "class-preference", "classes": {"low": "a", "high": "b"}}}
    summary = neurosim.run(BARS | {"curves": curves, "measures": measures}, model=LINEAR_CELL).summary
    assert summary["model_rate_best_high"] == pytest.approx(4 * summary["model_rate_best_low"], rel=1e-3)


@pytest.mark.parametrize(
    ("source", "settings"),
    [
        (BARS, {"recording.bin_ms": 5}),
        (BARS, {"recording.rate_hz": 40}),
        (BARS, {"recording.window_ms": [0, 100]}),
        (BARS, {"pictures": "objects"}),
        (BARS, {"panels": [{"kind": "histogram", "data": "kept", "align": True}]}),
        ("classify", {"conditions.pixels.grid": 2}),
        ("foldiak-lines", {"pictures": "images"}),
        ("it-geometry", {"folds": 3}),
        ("it-geometry", {"blocks.190923": 80}),
    ],
)
def test_key_without_effect_is_an_error(source, settings):
    with pytest.raises(NeurosimError, match="has no effect, because"):
        load_protocol(source, settings)


def test_xarray_opens_a_comparison_whose_table_has_a_stimulus_column(tmp_path):
    rng = np.random.default_rng(0)
    images = tmp_path / "images.npy"
    np.save(images, rng.random((12, 16, 16)))
    rows = [f"images.npy#{index},{a},{b},{c}" for index, (a, b, c) in enumerate(rng.random((12, 3)))]
    (tmp_path / "cells.csv").write_text("\n".join(["stimulus,n1,n2,n3", *rows]))
    result = neurosim.compare(LINEAR_CELL, images, tmp_path / "fit.h5", responses=tmp_path / "cells.csv")
    with xr.open_datatree(tmp_path / "fit.h5", engine="h5netcdf", phony_dims="sort") as tree:
        np.testing.assert_array_equal(tree["analysis/r/values"], result.analysis["r"])


@pytest.mark.parametrize(
    "analysis",
    [
        {"measures": {"shown": {"kind": "chart"}}},
        {
            "recording": {"duration_ms": 100, "window_ms": [20, 80]},
            "curves": {"course": {"along": "time_ms", "reduce": {"orientation_deg": "max"}}},
        },
    ],
)
def test_xarray_opens_an_analysis_whose_axis_differs_from_that_of_the_responses(tmp_path, analysis):
    protocol = {"stimulus": "bar", "fixed": {"width_deg": 0.2, "length_deg": 1}, "sweep": {"orientation_deg": [0, 45]}}
    result = neurosim.run(protocol | analysis, tmp_path / "out.h5", model=LINEAR_CELL)
    with xr.open_datatree(tmp_path / "out.h5", engine="h5netcdf", phony_dims="sort") as tree:
        for name, array in result.analysis.items():
            np.testing.assert_array_equal(tree[f"analysis/{name}/values"], array)
