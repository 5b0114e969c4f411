from pathlib import Path
from xml.etree import ElementTree

import pytest

import neurosim
from neurosim.io import bundled

NASTY = "<script>$\\nosuch$ 猫</script>"
QUICK = {
    "boundary-conformation": {"sweep.shape": {"count": 30}},
    "clutter": {"blocks.scenes.sweep.picture": {"count": 24}},
    "critical-features": {"measures.critical.count": 1},
    "object-readout": {"sweep.picture": {"count": 24}},
    "paperclip-invariance": {f"blocks.{name}.sweep.clip": [0, 1] for name in ("rotation", "scale", "position")},
    "position-invariance": {"sweep.x_deg.count": 5},
    "preferred-stimuli": {"measures.optimum": {"count": 1, "presentations": 44}},
    "reverse-correlation": {f"blocks.{name}.sweep.sample": list(range(40)) for name in ("white", "sparse")},
    "selectivity-tolerance": {"sweep.picture.count": 5},
    "bypass-route": {"sweep.picture.count": 5},
}


def test_the_whole_battery_runs_at_both_ends_of_the_hierarchy_and_is_drawn(tiny, tmp_path):
    settings = {f"{name}.{key}": value for name, own in QUICK.items() for key, value in own.items()}
    result = neurosim.run("physiology", model=tiny, areas="V1,IT", settings=settings | {"units.count": 4})
    assert list(result.parts) == sorted(path.stem for path in bundled.suites()["physiology"].iterdir())
    page = neurosim.write_report(result, tmp_path / "page.html").read_text(encoding="utf-8")
    assert page.count("<img") == sum(len(part.panels) for part in result.parts.values()) > 70
    assert "<td>34 parafoveal, 42 foveal</td><td>44</td>" in page
    assert "http" not in page.split("base64")[0]


def test_users_text_stays_text_in_the_page_and_in_vector_figures(tiny, cli):
    panel = {"kind": "curve", "data": "orientation_curve", "label": NASTY, "title": NASTY}
    settings = {"description": NASTY, "sweep.frequency_cpd": 4.5, "panels": [panel]}
    neurosim.run("orientation-tuning", "out.h5", model=tiny, settings=settings)
    cli("report", "out.h5", "-o", "page.html", "--figures", "figures", "--format", "svg,PDF")
    page = Path("page.html").read_text(encoding="utf-8")
    assert "<script>" not in page
    assert "<h1>&lt;script&gt;" in page
    assert NASTY in ElementTree.parse("figures/01-orientation-tuning-2-orientation_curve.svg").getroot().itertext()
    assert Path("figures/01-orientation-tuning-2-orientation_curve.pdf").read_bytes().startswith(b"%PDF")
    assert "--overwrite" in cli("report", "out.h5", "-o", "other.html", "--figures", "figures", fails=True)
    assert not Path("other.html").exists()


def test_a_report_never_replaces_a_result(tiny, tmp_path):
    neurosim.run("two-bar", tmp_path / "out.h5", model=tiny)
    for name, cause in ("out.h5", "one of the inputs"), ("other.h5", "HTML"):
        with pytest.raises(neurosim.NeurosimError, match=cause):
            neurosim.write_report(tmp_path / "out.h5", tmp_path / name, overwrite=True)
