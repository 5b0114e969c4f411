import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import neurosim
from neurosim.io.bundled import PHOTOGRAPHS


def table(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_exported_files_give_the_recorded_responses_in_the_recorded_order(cli, small):
    few = ["--set", "sweep.shape={count=30}", "--set", "recording.trials=2", "--seed", "3"]
    units = ["--set", "units.count=8"]
    cli("stimuli", "boundary-conformation", "-o", "rig", "--rf-deg", 2.625, "--field-deg", 2.625, "--bits", 16, *few)
    cli("run", "boundary-conformation", "-o", "run.h5", "--model", "standard-small", "--areas", "IT", *few, *units)
    rows, recorded = table("rig/stimuli.csv"), neurosim.read_result("run.h5")["s4"]
    assert [row["id"] for row in rows] == list(recorded.stimulus)
    assert (float(rows[0]["size_deg"]), rows[0]["background"], rows[29]["outline"]) == (0.75 * 2.625, "0.125", "50")
    shown = neurosim.extract(small, [f"rig/{row['file']}" for row in rows], units={"s4": recorded.unit}, resize=False)
    assert_allclose(shown["s4"], recorded[:, 0], atol=2e-3)
    for trial in table("rig/trials.csv"):
        assert recorded.presentation.sel(stimulus=trial["id"], trial=int(trial["trial"])) == int(trial["presentation"])


def test_a_drifting_grating_gets_a_file_for_each_frame(tmp_path):
    protocol = {"stimulus": "grating", "fixed": {"frequency_cpd": 1, "drift_hz": 25}, "recording": {"duration_ms": 40}}
    neurosim.draw_stimuli(protocol, tmp_path, pixels_per_deg=16, field_deg=2)
    rows = table(tmp_path / "stimuli.csv")
    assert [row["onset_ms"] for row in rows] == ["0", "10", "20", "30", "0"]
    first, second = (np.asarray(Image.open(tmp_path / row["file"])) for row in rows[:2])
    assert_allclose(second, np.roll(first, 4, 1), atol=1)


def test_only_an_earlier_export_is_replaced_and_names_stay_text(cli):
    Path("pictures").mkdir()
    shutil.copy(PHOTOGRAPHS / "brick.png", "pictures/=1+1.png")
    export = ["stimuli", "position-invariance", "-o", "rig", "--data", "pictures", "--pixels-per-deg", 8]
    cli(*export)
    assert table("rig/stimuli.csv")[0]["picture"] == "'=1+1.png"
    assert table("rig/stimuli.csv")[0]["x_deg"] == "-3.5"
    assert "--overwrite" in cli(*export, fails=True)
    cli(*export, "--overwrite", "--set", "sweep.x_deg=0")
    assert sorted(path.name for path in Path("rig").iterdir()) == [
        "blank.png",
        "object-0.png",
        "stimuli.csv",
        "trials.csv",
    ]
    Path("rig/notes.txt").write_text("mine")
    assert "notes.txt" in cli(*export, "--overwrite", fails=True)
    assert len(list(Path("rig").iterdir())) == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["two-bar"], "--rf-deg"), (["spatial-frequency-tuning", "--pixels-per-deg", 20], "Nyquist")],
)
def test_what_cannot_be_drawn_leaves_no_folder(cli, arguments, message):
    assert message in cli("stimuli", *arguments, "-o", "rig", fails=True)
    assert not Path("rig").exists()
