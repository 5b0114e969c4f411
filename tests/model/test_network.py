import tomllib

import pytest

import neurosim
from neurosim.io import bundled
from neurosim.io.toml import load_network, to_toml
from neurosim.model.network import Network


@pytest.mark.parametrize("name", bundled.networks())
def test_bundled_weights_belong_to_their_network_file(name):
    model = neurosim.load_model(name)
    assert model.network == load_network(name) == Network.parse(tomllib.loads(to_toml(model.network)), name)
    model.require_weights(model.network.layers)
    timeless = {"areas.all.tau_ms": 1, "description": ""} | {
        f"layers.{layer}.delay_ms": 0 for layer in model.network.layers
    }
    assert neurosim.load_model(bundled.weights(name), timeless).network == load_network(name, timeless)
    assert bundled.weights(name).stat().st_size < 10e6


def test_the_standard_model_has_the_published_sizes_and_areas():
    network, sizes = load_network("standard"), neurosim.show("standard").summary
    assert network.areas == {"V1": ["s1"], "V2": ["c1"], "V4": ["c2"], "PIT": ["c2b", "c3"], "IT": ["s4"]}
    assert [network.features(name) for name in ("s2", "s2b", "s3", "s4")] == [2000, 2000, 2000, 256]
    assert (sizes["s1_field_deg"], sizes["c1_field_deg"]) == ("0.2-1.1", "0.4-1.6")
    assert sizes["c1_units"] == 4 * sum((-(-256 // stride)) ** 2 for stride in (3, 5, 7, 8, 10, 12, 13, 15))


def test_an_area_sets_its_layers_and_delays_only_what_enters_it(tmp_path):
    (tmp_path / "mine.toml").write_text(
        'extends = "standard"\nareas.pit = { tau_ms = 7, delay_ms = 3 }\nareas.all.tau_ms = 9\nlayers.c3.tau_ms = 2'
    )
    layers = load_network(tmp_path / "mine.toml", {"areas.V1.delay_ms": 1, "layers.s3.delay_ms": 4}).layers
    assert [layer.tau_ms for layer in layers.values()] == [9, 9, 9, 9, 7, 7, 7, 2, 9]
    assert [layer.delay_ms for layer in layers.values()] == [1, 8, 8, 0, 3, 0, 4, 0, 8]


def test_a_file_can_extend_add_drop_and_resize(tmp_path):
    (tmp_path / "base.toml").write_text(
        'extends = "standard-small"\ndrop = ["s2b", "c2b"]\nlayers.s4.source = ["c3", "top"]'
    )
    (tmp_path / "mine.toml").write_text(
        '\ufeffextends = "base.toml"\r\nlayers.s2.types = 7\r\n'
        '[layers.top]\narea = "V4"\noperation = "max"\nsource = "c2"\nwindow = "global"',
        encoding="utf-8",
    )
    model = neurosim.learn(tmp_path / "mine.toml", bundled.PHOTOGRAPHS, rule="imprint")
    assert model.network.order == ["s1", "c1", "s2", "c2", "s3", "c3", "top", "s4"]
    result = neurosim.extract(model, bundled.PHOTOGRAPHS, layers="c2,top,s4")
    assert (result["top"].values == result["c2"].groupby("feature").max().values).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("layers.s2.sigam = 1", "layers.s2.sigam is not a known key. Did you mean sigma?"),
        ("layer.s2.sigma = 1", "layer is not a known key. Did you mean layers?"),
        ("layers.s22.sigma = 1", "layers.s22.operation is missing"),
        ("layers.s2.afferents = 100", "layers.s2.afferents is 100, but a 3 x 3 window on c1 holds only 36"),
        ("layers.s2.afferents = 0", "layers.s2.afferents is 0"),
        ("layers.s2.sigma = nan", "layers.s2.sigma is nan"),
        ("layers.s2.types = 0", "layers.s2.types is 0"),
        ("layers.s2.types = [1, 2]", "layers.s2.types needs one value"),
        ('layers.s2.operation = "gauss"', "layers.s2.operation is 'gauss'. Choose from"),
        ('layers.s2.source = "c3"', "loop"),
        ('drop = ["c2b"]', "layers.s4.source names c2b, which is not a layer"),
        ('drop = ["c9"]', "drop names c9"),
        ('layers.s4.source = ["c2", "c3"]', "whose grids differ"),
        ("layers.s4.window = 3", "has one position"),
        ("layers.c1.bands = [[0, 99]]", "layers.c1.bands holds [0, 99]"),
        ("layers.c1.stride = [3, 5]", "layers.c1.stride has 2 values"),
        ("layers.c1.q = 65", "layers.c1.q is 65"),
        ("layers.c1.tau_ms = 0.1", "below the time step"),
        ("areas.MT.tau_ms = 3", "Use V1, V2, V4, PIT, IT, all"),
        ('silence = "V5"', "no area or layer"),
        ('layers.s2.circuit = "mutual-inhibition"', "takes a max"),
        ('dt_ms = 4\nlayers.c2.circuit = "feedback"', "inhibition_ms is below the time step"),
        ("layers.s1.sizes_px = [8]", "even size"),
        ("retina.field_deg = 0.5", "retina.field_deg gives 18 pixels"),
        ("retina.field_deg = 1e6", "retina.field_deg gives"),
        ("layers = 3", "layers is 3"),
        ("[layers", "line 2"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(f'extends = "standard"\n{text}\n')
    with pytest.raises(neurosim.NeurosimError) as error:
        load_network(tmp_path / "mine.toml")
    assert str(error.value).startswith(str(tmp_path / "mine.toml"))
    assert message in str(error.value)


def test_a_file_cannot_extend_itself(tmp_path):
    (tmp_path / "a.toml").write_text('extends = "a.toml"')
    with pytest.raises(neurosim.NeurosimError, match="itself"):
        load_network(tmp_path / "a.toml")


@pytest.mark.parametrize(
    "settings",
    [
        {"layers.s2.types": 30},
        {"layers.s2.afferents": 9},
        {"layers.s1.orientations_deg": [0, 30, 60, 90, 120]},
        {"layers.s4.source": ["c3", "c2b"]},
    ],
)
def test_settings_that_the_weights_no_longer_fit_are_refused(small, settings):
    with pytest.raises(neurosim.NeurosimError, match="learn new weights"):
        neurosim.load_model(small, settings)
