import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import neurosim
from neurosim.io.bundled import PHOTOGRAPHS

CAMERA = PHOTOGRAPHS / "camera.png"


def test_the_demo_writes_a_model_a_result_and_a_page(cli):
    Path("neurosim-demo").mkdir()
    summary = json.loads(cli("demo", "--json"))
    assert summary["brian2_gap_to_steady_state"] < 1e-4
    assert all(summary[f"{name}_replacements"] > 0 for name in ("s2", "s2b", "s3"))
    result = neurosim.read_result("neurosim-demo-2/demo.h5")
    assert result.attributes["weights_hash"] == neurosim.load_model("neurosim-demo-2/model.h5").weights_hash
    page = Path("neurosim-demo-2/report.html").read_text(encoding="utf-8")
    assert page.count("<img") == len(result.panels) >= 8
    assert "--overwrite" in cli("demo", "-o", "neurosim-demo-2", fails=True)


def test_list_and_show(cli):
    assert all(name in cli("list") for name in ("serre2005", "standard-small", "position-invariance"))
    assert "28,754,000" in cli("show", "standard")
    assert json.loads(cli("show", "standard", "--set", "layers.s2.types=100", "--json"))["c2_features"] == 100


def test_learn_extract_simulate_run_and_report(cli):
    cli(
        "learn", "standard-small", PHOTOGRAPHS, "-o", "deep/model.h5", "--rule", "imprint", "--set", "layers.s4.types=9"
    )
    summary = json.loads(
        cli("extract", "deep/model.h5", PHOTOGRAPHS, "-o", "e.h5", "--areas", "v4,IT", "--grid", "2", "--json")
    )
    assert summary == json.loads(cli("show", "e.h5", "--json")) == {"stimuli": 8, "c2_units": 2 * 48 * 4, "s4_units": 9}
    cli("simulate", "deep/model.h5", CAMERA, "-o", "s.h5", "--layers", "c1", "--areas", "V1", "--duration-ms", "3")
    assert neurosim.read_result("s.h5").layers == {"s1": (1, 200, 4), "c1": (1, 7056, 4)}
    assert "holds" in cli("run", "orientation-tuning", "-o", "r.h5", "--model", "deep/model.h5", "--layers", "s1")
    assert "holds" in cli("show", "r.h5")
    cli("report", "e.h5", "s.h5", "r.h5", "-o", "page.html")
    assert Path("page.html").read_text(encoding="utf-8").count("<section") == 3


@pytest.mark.parametrize("name", ["standard", "serre2007", "serre2005", "standard-small"])
def test_bundled_models_give_graded_responses_to_unseen_photographs(name):
    result = neurosim.extract(name, PHOTOGRAPHS, areas="V4" if name == "serre2005" else "PIT,IT")
    for layer in result:
        low, high = np.percentile(result[layer], [25, 75])
        assert 0.02 < low < high - 0.1 < high < 0.9
        assert result[layer].std("stimulus").mean() > 0.05


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("extract standard-small empty", "empty: holds no images"),
        ("extract standard-small missing", "missing: no such file"),
        ("extract standard-small text.png", "text.png: is not an image"),
        ("extract standard-small text.zip", "text.zip: is truncated or not a zip"),
        ("extract standard-small text.mp4", "text.mp4: is damaged"),
        ("extract standard-small text.npy", "text.npy: is not a whole array"),
        ("extract standard-small nan.npy", "nan.npy, image 0: holds NaN"),
        ("extract serre2005 small.png --no-resize", "small.png: is too small"),
        ("extract standrd small.png", "Did you mean standard?"),
        ("extract text.png small.png", "text.png: is damaged, or not a neurosim file"),
        ("extract mine.toml small.png", "Run `neurosim learn mine.toml"),
        ("extract standard-small small.png --layers c9", "no layer 'c9'"),
        ("extract standard-small small.png --set layers.s2.sigam=1", "Did you mean sigma?"),
        ("extract standard-small small.png --set sigma", "has no value"),
        ("extract standard-small small.png --jobs 0", "jobs is 0"),
        ("simulate serre2007 small.png", "layers.c1.operation=softmax"),
        ("simulate standard-small small.png --duration-ms nan", "duration"),
        ("simulate standard-small small.png --engine nest", "no engine"),
        ("learn standard-small small.png --rule hebb", "'persistence', 'foldiak'"),
        ("learn standard-small small.png --seed -1", "seed"),
        ("import-patches text.mat", "text.mat: is damaged"),
        ("run orientation", "orientation-tuning"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(cli, arguments, message):
    Path("empty").mkdir()
    Path("mine.toml").write_text('extends = "standard-small"')
    for suffix in "png", "zip", "mp4", "npy", "mat":
        Path(f"text.{suffix}").write_text("not what its name says")
    np.save("nan.npy", np.full((50, 50), np.nan))
    Image.new("L", (37, 37)).save("small.png")
    before = set(Path().iterdir())
    assert message in cli(*arguments.split(), "-o", "out.h5", fails=True)
    assert set(Path().iterdir()) == before


def test_output_is_replaced_only_on_request(cli):
    Path("out.h5").write_text("precious")
    assert "--overwrite" in cli("extract", "standard-small", CAMERA, "-o", "out.h5", fails=True)
    assert Path("out.h5").read_text() == "precious"
    cli("extract", "standard-small", CAMERA, "-o", "out.h5", "--overwrite")
    assert list(neurosim.read_result("out.h5")) == ["c2b", "c3"]


def test_slow_libraries_load_only_when_needed():
    code = "import sys, neurosim.cli; assert 'numpy' not in sys.modules; neurosim.show('standard'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"brian2", "numba", "matplotlib", "xarray"} & set(loaded)
