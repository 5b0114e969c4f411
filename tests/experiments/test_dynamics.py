import tracemalloc

import h5py
import numpy as np
import pytest
import xarray as xr
from helpers import photograph, respond
from numpy.testing import assert_allclose, assert_array_equal

import neurosim
from neurosim.analysis.tuning import onset

IMAGES = np.stack([photograph(name, (48, 48)) for name in ("camera", "brick", "coffee")])
GREY = np.full((48, 48), 0.5, np.float32)
QUICK = {"areas.all.delay_ms": 0}


def simulate(model, images=IMAGES, output=None, **options):
    return neurosim.simulate(model, images, output, **{"engine": "numba", "layers": "c1", "settings": QUICK} | options)


def film(model, frames, frame_ms, duration_ms):
    frames = np.stack([GREY if frame is None else IMAGES[frame] / np.float32(255) for frame in frames])
    times = np.arange(duration_ms + 1.0)
    return respond(neurosim.load_model(model, QUICK), [frames], {"c1": None}, "numba", times, frame_ms)["c1"][0]


def test_flashes_and_sequences_are_the_frames_that_they_name(tiny):
    assert_allclose(simulate(tiny, flash_ms=7, duration_ms=30)["c1"][1], film(tiny, [1, None], 7, 30), atol=1e-6)
    stream = simulate(tiny, frame_ms=20, flash_ms=10)["c1"]
    assert_allclose(stream, [film(tiny, [0, None, 1, None, 2, None], 10, 260)], atol=1e-6)


def test_a_video_plays_at_its_own_pace(tiny, tmp_path):
    import av

    with av.open(tmp_path / "clip.mkv", "w") as container:
        stream = container.add_stream("ffv1", 50, width=48, height=48, pix_fmt="gray")
        for frame in [*(av.VideoFrame.from_ndarray(image, "gray") for image in IMAGES), None]:
            container.mux(stream.encode(frame))
    result = simulate(tiny, tmp_path / "clip.mkv")
    assert result.stimuli["id"].tolist() == ["clip.mkv"]
    assert_allclose(result["c1"][0], film(tiny, [0, 1, 2, None], 20, 260), atol=1e-5)


def test_spikes_are_poisson_and_their_three_records_agree(tiny, tmp_path):
    options = {"layers": (), "areas": "V4", "count": 20, "duration_ms": 45, "spontaneous_hz": 5, "rate_hz": 300}
    result = simulate(tiny, IMAGES[:2], tmp_path / "out.h5", trials=150, spikes=True, **options)
    counts, raster, psth = result.spikes("c2"), result.raster("c2"), result.psth("c2")
    expected = (5 + 300 * result["c2"][:, 0, :, 1:].sum("time_ms") / 45).values * 0.045
    totals = counts.sum("time_ms").values
    assert np.std((totals.mean(1) - expected) / np.sqrt(expected / 150)) == pytest.approx(1, abs=0.3)
    assert np.mean(totals.var(1) / totals.mean(1)) == pytest.approx(1, abs=0.1)
    own = raster[(raster.stimulus == "1") & (raster.trial == 9) & (raster.unit == counts.unit[3].item())]
    assert_array_equal(np.ceil(own), np.repeat(counts.time_ms.values, counts[1, 9, 3]))
    assert len(raster) == counts.sum()
    assert_allclose(psth, 100 * counts.values[..., 1:41].reshape(2, 150, 20, 4, 10).sum(4).mean(1), rtol=1e-4)
    with xr.open_datatree(tmp_path / "out.h5", engine="h5netcdf", phony_dims="sort") as tree:
        assert tree["psth/c2"].dims == ("stimulus", "c2_unit", "psth_ms")
    assert neurosim.write_report(result, tmp_path / "page.html").read_text(encoding="utf-8").count("<img") == 2


def test_memory_is_flat_over_trials(tiny, tmp_path):
    def peak(trials):
        settings = QUICK | {"layers.c1.noise": 0.01}
        tracemalloc.start()
        simulate(
            tiny, IMAGES[0], tmp_path / f"{trials}.h5", trials=trials, duration_ms=20, spikes=True, settings=settings
        )
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    few, many = peak(45), peak(200)
    with h5py.File(tmp_path / "200.h5") as file:
        assert many - few < file["responses/c1"].nbytes / 20


def test_timed_parts_come_and_go_when_they_are_told():
    protocol = {
        "stimulus": {"target": "object", "mask": "mask"},
        "fixed": {"target_size_deg": 1, "target_duration_ms": 20, "mask_onset_ms": 30, "mask_duration_ms": 10},
        "sweep": {"picture": ["brick.png", "camera.png"]},
        "recording": {"duration_ms": 50},
    }
    one, other = (neurosim.draw_stimuli(protocol, field_deg=2).luminance(index) for index in (0, 1))
    assert (one.std((1, 2)) > 0).tolist() == [True, True, False, True, False]
    assert (one[0, 0] == 0.5).all()
    assert abs(np.corrcoef(one[3].ravel(), other[3].ravel())[0, 1]) < 0.5
    with pytest.raises(neurosim.NeurosimError, match="every 20 ms"):
        neurosim.draw_stimuli(protocol, settings={"recording.frame_ms": 20})
    with pytest.raises(neurosim.NeurosimError, match="less than a time step"):
        neurosim.run(protocol, settings={"dt_ms": 20, "areas.all.tau_ms": 20})


def test_a_sequence_shows_its_target_once_among_the_others():
    fixed, recording = {"size_deg": 1, "each_ms": 20, "target_ms": 30}, {"duration_ms": 400}
    stills = neurosim.draw_stimuli({"stimulus": "object", "fixed": {"size_deg": 1}, "sweep": {"picture": "all"}})
    stream = neurosim.draw_stimuli(
        {"stimulus": "sequence", "fixed": fixed | {"picture": "coffee.png"}, "recording": recording}
    )
    known = {stills.luminance(index).tobytes(): name for index, name in enumerate(stills.table["picture"])}
    names = np.array([known[frame.tobytes()] for frame in stream.luminance(0)])
    assert np.flatnonzero(names == "coffee.png").tolist() == [3, 4]
    assert (names[1:-1:2] == names[2::2]).all()
    assert len(set(names)) > 5


def test_onset_of_a_ramp_ignores_earlier_noise():
    times = np.arange(100.0)
    ramp = np.clip((times - 40) / 25, 0, 1)
    assert_allclose(onset(np.stack([ramp, ramp + 0.2 * (times == 9), -ramp]), times, 0.1), [42.5, 42.5, np.nan])


@pytest.mark.parametrize("engine", ["numba", "brian2"])
def test_latencies_rise_and_follow_a_delay(tiny, engine):
    settings = {"fixed.size_deg": 1.3, "sweep.picture.count": 1, "units.count": 20}
    usual, late = (
        neurosim.run("latencies", model=tiny, engine=engine, settings=settings | more)
        for more in ({}, {"layers.s4.delay_ms": 15})
    )
    assert usual.claims[0].outcome == "holds"
    assert usual.summary["latency_v1_ms"] == pytest.approx(55, abs=0.01)  # one step gives a fifth, at 55.5
    assert late.summary["latency_v4_ms"] == usual.summary["latency_v4_ms"]
    assert late.summary["latency_it_ms"] - usual.summary["latency_it_ms"] == pytest.approx(7, abs=0.2)


def test_a_protocol_silences_unless_the_user_says_otherwise(tiny):
    protocol = {"stimulus": "mask", "silence": "bypass", "units": {"areas": "PIT"}}
    silenced, intact = (neurosim.run(protocol, model=tiny, settings=more) for more in ({}, {"silence": []}))
    assert neurosim.show(tiny, settings={"silence": "V1, it"}).summary["silenced"] == "s1, s4"
    with pytest.raises(neurosim.NeurosimError, match="is silenced"):
        neurosim.learn("standard-small", IMAGES, settings={"silence": "V2"})
    assert silenced.summary["silenced"] == "c2b, s2b"
    assert not silenced["c2b"].any()
    assert intact["c2b"].all()
    assert_array_equal(silenced["c3"], intact["c3"])


def test_a_noisy_network_gives_each_trial_its_own_course(tiny):
    protocol = {"stimulus": "mask", "units": {"areas": "V2"}, "recording": {"duration_ms": 20, "trials": 3}}
    for noise in 0, 0.05:
        rates = neurosim.run(protocol, model=tiny, settings=QUICK | {"layers.c1.noise": noise})["c1"]
        assert (np.ptp(rates.values, axis=1).min() > 0) == bool(noise)


def test_the_read_out_is_hurt_by_a_mask_and_follows_the_response_in_time(tmp_path):
    """V2 of the small model, whose response to the target lasts from 63 to about 95 ms."""
    options = {"model": "standard-small", "layers": "c1"}
    quick = {"dt_ms": 5, "areas.V2.delay_ms": 10, "retina.field_deg": 2.5, "recording.trials": 100}
    masked = neurosim.run("backward-masking", settings=quick | {"sweep.mask_onset_ms": [0, 80]}, **options)
    assert masked.summary["c1_accuracy_0_ms_high"] < masked.summary["c1_accuracy_80_ms_low"]
    timed = neurosim.run("readout-in-time", settings=quick | {"recording.duration_ms": 87.5}, **options)
    assert timed.summary["c1_accuracy_62.5_ms"] < 0.25 < timed.summary["c1_accuracy_87.5_ms_low"]
    assert timed.psth("c1").time_ms[0] == 12.5
    assert neurosim.write_report([masked, timed], tmp_path / "page.html").read_text(encoding="utf-8").count("<img") == 6


@pytest.mark.parametrize(
    ("protocol", "exact"), [("max-circuits", "mutual_inhibition"), ("tuning-circuits", "dot_product")]
)
def test_circuits_are_measured_and_drawn(tiny, tmp_path, protocol, exact):
    result = neurosim.run(protocol, model=tiny, settings={"patterns": 8, "duration_ms": 100})
    assert result.summary[f"{exact}_error"] < result.summary["spiking_error"] < 0.15
    assert np.ptp(result.analysis["ideal"].values) > 0.5
    assert neurosim.write_report(result, tmp_path / "page.html").read_text(encoding="utf-8").count("<img") == 7


def test_each_circuit_has_its_own_constants(tiny):
    circuits = {"usual": {"circuit": "feedforward"}, "wide": {"circuit": "feedforward", "sigma": 0.666}}
    result = neurosim.run({"kind": "circuits", "layer": "s2", "circuits": circuits, "patterns": 5}, model=tiny)
    for name in "output", "ideal":
        usual, wide = result.analysis[name].values.reshape(2, -1)
        assert_allclose(wide**4, usual, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"flash_ms": 0.2}, "time step"),
        ({"flash_ms": 30, "frame_ms": 20}, "longer than a frame"),
        ({"trials": 0}, "--trials"),
        ({"rate_hz": 50}, "Add --spikes"),
        ({"spikes": True, "rate_hz": float("nan")}, "--rate-hz"),
        ({"spikes": True, "bin_ms": 999}, "--bin-ms"),
        ({"count": 0}, "--count"),
    ],
)
def test_bad_options_are_refused(tiny, options, message):
    with pytest.raises(neurosim.NeurosimError, match=message):
        simulate(tiny, **options)
