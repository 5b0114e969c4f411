"""The manual's examples run."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import neurosim
from neurosim.io.bundled import PHOTOGRAPHS

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert found
    return found


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    shutil.copytree(PHOTOGRAPHS, tmp_path / "photos")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(
            f"docs/{name}.md"
            for name in (
                "api",
                "classify",
                "coding",
                "compare",
                "dynamics",
                "export",
                "files",
                "learning",
                "plasticity",
                "protocols",
                "stimuli",
            )
        ),
    ],
)
def test_python_examples(page, capsys):
    for block in blocks(page, "python"):
        exec(block, {})
        assert capsys.readouterr().out


def test_the_export_examples(cli):
    for command in blocks("docs/export.md", "sh")[0].splitlines():
        cli(*command.split()[1:])
    assert {path.suffix for path in Path().glob("out.*")} == {".h5", ".csv", ".mat", ".nwb"}


def test_the_pytorch_example(capsys):
    pytest.importorskip("timm")
    exec(blocks("docs/export.md", "py")[1], {})
    assert all(0 < float(width) <= 180 for width in capsys.readouterr().out.split())


def test_the_network_example():
    Path("mine.toml").write_text(blocks("docs/networks.md", "toml")[0])
    assert list(neurosim.extract(neurosim.learn("mine.toml", "photos", rule="imprint"), "photos")) == [
        "c3",
        "c2_global",
    ]


def test_the_learnt_filters_examples(cli):
    for command in blocks("docs/coding.md", "sh")[0].splitlines():
        cli(*command.partition("#")[0].split()[1:])
    Path("own.toml").write_text(blocks("docs/coding.md", "toml")[0])
    assert neurosim.show("own.toml").summary["c1_features"] == 12
    assert neurosim.show("mine.h5").summary["c1_features"] == 63


def test_the_learnt_pools_example(cli):
    Path("invariant.toml").write_text(blocks("docs/learning.md", "toml")[0])
    for command in blocks("docs/learning.md", "sh")[1].splitlines():
        cli(*command.split()[1:])
    assert len(set(neurosim.read_result("it.h5")["c4"].argmax("unit").values)) >= 6  # of eight photographs


def test_the_worked_experiment(cli):
    Path("masking.toml").write_text(blocks("docs/protocols.md", "toml")[0])
    for command in blocks("docs/protocols.md", "sh")[0].splitlines():
        cli(*command.split()[1:])
    result, page = neurosim.read_result("masking.h5"), (ROOT / "docs/protocols.md").read_text(encoding="utf-8")
    masked, alone = result.claims[0].measured.split(", ")
    said = re.search(r"`(\w+)`: the best response is ([\d.]+) alone and ([\d.]+) with the mask", page).groups()
    assert said[0] == result.claims[0].outcome
    # Rounding decides which rates are exactly 0, and with that which spikes are drawn.
    assert list(map(float, said[1:])) == pytest.approx([float(alone), float(masked)], abs=0.002)
    assert "Cross-orientation suppression" in Path("masking.html").read_text(encoding="utf-8")


def test_the_masking_experiment_finds_suppression_where_there_is_some():
    def normalised(images):
        power = np.abs(np.fft.rfft2(images - 0.5)) ** 2
        return {"s1": power[:, 0, 2:3] / (power.sum((1, 2))[:, None] + 1e-3)}

    Path("masking.toml").write_text(blocks("docs/protocols.md", "toml")[0])
    model = neurosim.FunctionModel(normalised, field_deg=1, receptive_fields=(0, 0, 1))
    assert neurosim.run("masking.toml", model=model).claims[0].outcome == "holds"
