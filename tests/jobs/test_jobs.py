"""Long jobs: stopped, resumed, and spread over a cluster. Each must give what a plain run gives."""

import errno
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from helpers import TINY, contents, stimuli
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_equal
from PIL import Image

import neurosim
from neurosim.jobs import journal, work
from neurosim.jobs.fingerprints import PROTOCOL_DATA_SUFFIXES, compute_fingerprint
from neurosim.jobs.journal import Journal

COUNT = 40
SWEEP = {"units.count": 6, "recording.trials": 2}
NOISY = SWEEP | {"recording.duration_ms": 100, "layers.c1.noise": 0.2, "sweep.orientation_deg": [0, 45, 90, 135]}
PROTOCOLS = {
    "sweep": ("orientation-tuning", {"areas": "V2", "settings": SWEEP}),
    "noise": ("orientation-tuning", {"areas": "V2", "settings": NOISY}),
    "learn": ("foldiak-lines", {"settings": {"seeds": 3, "task.sweeps": 20}}),
    "code": ("infomax", {"settings": {"patches.count": 1500, "patches.side_px": 6, "learner.max_iter": 10}}),
    "decode": ("animal-task", {"data": "pictures", "settings": {"splits": 2}}),
}


class Stop(Exception):
    pass


def stop_after(calls):
    def progress(task, done, total):
        nonlocal calls
        if 0 < done < total and (calls := calls - 1) == 0:
            raise Stop

    return progress


@pytest.fixture(autouse=True)
def _pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(COUNT, 48, 48), dtype=np.uint8)):
        path = Path("pictures", ("Targets", "Distractors")[2 * number // COUNT], f"{number}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)


@pytest.fixture
def kept(monkeypatch):
    """A list that grows with each item that is computed and kept."""
    items, encoded = [], journal._encoded
    monkeypatch.setattr(journal, "_encoded", lambda item: items.append(None) or encoded(item))
    return items


def stopped(model, after=10):
    with pytest.raises(Stop):
        neurosim.extract(model, "pictures", "out.h5", progress=stop_after(after))


def equals_a_plain_run(model, **options):
    neurosim.extract(model, "pictures", "whole.h5", **options)
    assert_equal(contents("out.h5"), contents("whole.h5"))
    assert not Path("out.h5.unfinished").exists()


@settings(max_examples=40)
@given(st.integers(0, 2000), st.binary(max_size=40))
def test_a_log_that_is_torn_anywhere_gives_its_whole_records(tmp_path_factory, length, rubbish):
    labelled = xr.DataArray([[1.5, np.nan]], {"a": ["x"], "b": [1, 2]}, ["a", "b"], "name", {"unit": "deg"})
    items = [{"n": np.float32(n), "rows": np.eye(n, dtype=np.int16), "curve": labelled} for n in range(1, 5)]
    with Journal(tmp_path_factory.mktemp("log") / "out.h5", False, False) as own:
        sizes = [own.bytes for _ in own.kept("step", lambda: items)]
        (log,) = own.folder.glob("*.log")
        log.write_bytes(log.read_bytes()[:length] + b"\xff" + rubbish)
        whole = sum(size <= length for size in sizes)
        assert len(list(own.kept("step", lambda: items[whole:]))) == len(items)
        for found, item in zip(own.kept("step", list), items, strict=True):
            assert found.pop("curve").identical(labelled)
            assert repr(found) == repr({key: item[key] for key in found})


def test_a_stopped_extraction_goes_on_where_it_was(tiny, kept):
    stopped(tiny, 10)
    stopped(tiny, 25)
    assert not Path("out.h5").exists()
    neurosim.extract(tiny, "pictures", "out.h5", jobs=1)
    assert len(kept) == COUNT
    equals_a_plain_run(tiny)


def test_a_killed_command_goes_on_and_a_second_one_keeps_away(cli, kept):
    words = ["extract", "standard", "pictures", "-o", "out.h5", "--layers", "c1", "--grid", "2", "--jobs", "1"]
    with subprocess.Popen([sys.executable, "-m", "neurosim", *words], stderr=subprocess.DEVNULL) as process:
        while sum(path.stat().st_size for path in Path().glob("out.h5.unfinished/*.log")) < 2000:
            assert process.poll() is None
            time.sleep(0.005)
        with pytest.raises(neurosim.NeurosimError, match="another job"), Journal("out.h5", True, False):
            pass
        process.kill()
    assert "was stopped" in cli("show", "out.h5.unfinished", fails=True)
    cli(*words)
    assert 0 < len(kept) < COUNT
    equals_a_plain_run("standard", layers="c1", grid=2)


def test_other_images_weights_or_settings_are_refused(tiny, small):
    stopped(tiny)
    relearnt = neurosim.learn("standard-small", "pictures", rule="imprint", settings=TINY)
    for word, model, options in ("weights", relearnt, {}), ("settings", tiny, {"layers": "c3"}):
        with pytest.raises(neurosim.NeurosimError, match=f"with other {word}\\."):
            neurosim.extract(model, "pictures", "out.h5", **options)
    shutil.copyfile("pictures/Targets/0.jpg", "pictures/Targets/1.jpg")
    for options in {}, {"overwrite": True, "resume": True}:
        with pytest.raises(neurosim.NeurosimError, match=r"with other images\."):
            neurosim.extract(tiny, "pictures", "out.h5", **options)
    neurosim.extract(tiny, "pictures", "out.h5", overwrite=True)
    equals_a_plain_run(tiny)


def test_a_full_disk_keeps_the_work(tiny, monkeypatch, kept):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", lambda _: full() if kept else None)
        with pytest.raises(neurosim.NeurosimError, match=r"disk is full.*repeat the command"):
            neurosim.extract(tiny, "pictures", "out.h5")
    neurosim.extract(tiny, "pictures", "out.h5")
    assert len(kept) == COUNT
    equals_a_plain_run(tiny)


@pytest.mark.parametrize("remedy", ["mend", "remove", "skip"])
def test_a_bad_image_stops_the_job_and_costs_no_work(tiny, kept, remedy):
    pixels = (bad := Path("pictures/Targets/5.jpg")).read_bytes()
    bad.write_bytes(pixels[:1000])
    with pytest.raises(neurosim.NeurosimError, match=r"5\.jpg: is damaged.*--skip-bad.*work so far"):
        neurosim.extract(tiny, "pictures", "out.h5")
    assert len(kept) == 25
    {"mend": lambda: bad.write_bytes(pixels), "remove": bad.unlink, "skip": list}[remedy]()
    result = neurosim.extract(tiny, "pictures", "out.h5", skip_bad=remedy == "skip")
    assert len(kept) == len(result.stimuli["id"]) == COUNT - (remedy != "mend")
    equals_a_plain_run(tiny, skip_bad=True)


def test_skipped_images_are_listed_and_move_no_other(tiny):
    clean = neurosim.extract(tiny, "pictures")["c3"]
    Path("pictures/Distractors/20a.jpg").write_bytes(Path("pictures/Targets/5.jpg").read_bytes()[:1000])
    Path("pictures/Targets/text.jpg").write_text("no picture")
    Image.new("L", (9, 9)).save("pictures/Targets/tiny.png")
    with pytest.raises(neurosim.NeurosimError, match=r"text\.jpg.*--skip-bad"):
        neurosim.extract(tiny, "pictures")
    result = neurosim.extract(tiny, "pictures", "out.h5", skip_bad=True)
    assert result["c3"].equals(clean)
    assert result.summary["images_skipped"] == 3
    assert "truncated" in result.skipped["Distractors/20a.jpg"]
    neurosim.learn("standard-small", "pictures", "model.h5", rule="imprint", settings=TINY, skip_bad=True)
    assert neurosim.load_model("model.h5").skipped == result.skipped


def test_work_that_skipped_is_not_taken_for_work_that_did_not(tiny):
    Path("pictures/Distractors/20a.jpg").write_bytes(Path("pictures/Targets/5.jpg").read_bytes()[:1000])
    with pytest.raises(Stop):
        neurosim.extract(tiny, "pictures", "out.h5", skip_bad=True, progress=stop_after(COUNT + 10))
    with pytest.raises(neurosim.NeurosimError, match="skipped bad images"):
        neurosim.extract(tiny, "pictures", "out.h5")


def test_a_users_own_folder_is_not_taken_for_work(tiny):
    Path("out.h5.unfinished").mkdir()
    Path("out.h5.unfinished/notes.log").write_text("mine")
    Path("out.h5.unfinished/.DS_Store").touch()
    with pytest.raises(neurosim.NeurosimError, match="Move it"):
        neurosim.extract(tiny, "pictures", "out.h5", overwrite=True)
    assert Path("out.h5.unfinished/notes.log").read_text() == "mine"


def run(kind, model, output, monkeypatch, **more):
    monkeypatch.setenv("NEUROSIM_CACHE_DIR", str(Path(output).with_suffix(".cache").resolve()))
    name, options = PROTOCOLS[kind]
    neurosim.run(name, output, model=None if kind in ("learn", "code") else model, **options, **more)
    found = contents(output)
    for key in "layers_computed", "layers_reused":
        found["summary"][0].pop(key, None)
    return found


@pytest.mark.parametrize("kind", PROTOCOLS)
def test_a_stopped_protocol_goes_on_where_it_was(kind, tiny, kept, monkeypatch):
    whole, count = run(kind, tiny, "whole.h5", monkeypatch), len(kept)
    for stop in count // 3 + 1, count - 1:

        def progress(*_, stop=stop):
            if len(kept) >= count + stop:
                raise Stop

        with pytest.raises(Stop):
            run(kind, tiny, "out.h5", monkeypatch, progress=progress)
    with pytest.raises(neurosim.NeurosimError, match="other settings"):
        run(kind, tiny, "out.h5", monkeypatch, seed=1)
    assert_equal(run(kind, tiny, "out.h5", monkeypatch), whole)
    assert len(kept) == 2 * count


def test_a_changed_table_of_groups_is_refused(tiny, kept):
    names = [path.relative_to("pictures").as_posix() for path in sorted(Path("pictures").rglob("*.jpg"))]

    def classify(size, **options):
        rows = (f"{name},g{number // size}" for number, name in enumerate(names))
        Path("groups.csv").write_text("\n".join(["stimulus,group", *rows]))
        neurosim.classify(tiny, "pictures", "out.h5", groups="groups.csv", splits=2, **options)

    with pytest.raises(Stop):
        classify(2, progress=lambda task, done, total: done and task.startswith("Testing") and stop_after(1)("", 1, 2))
    with pytest.raises(neurosim.NeurosimError, match="other images"):
        classify(4)


def test_a_bad_stack_in_a_folder_may_be_removed(tiny, kept):
    Path("stacks").mkdir()
    for name, level in ("a", 0.5), ("b", np.nan):
        np.save(f"stacks/{name}.npy", np.full((3, 48, 48), level))
    with pytest.raises(neurosim.NeurosimError, match="NaN"):
        neurosim.extract(tiny, "stacks", "out.h5")
    with pytest.raises(neurosim.NeurosimError, match="stopped job"):
        neurosim.extract(tiny, stimuli(np.zeros((48, 48))), "out.h5")
    Path("stacks/b.npy").unlink()
    assert len(neurosim.extract(tiny, "stacks", "out.h5")["c3"]) == len(kept) == 3


def test_workers_that_see_other_files_stop():
    stamps = {"pictures": compute_fingerprint("pictures", suffixes=PROTOCOL_DATA_SUFFIXES)}
    assert work._prepare_worker(stamps, lambda: len) is len
    Path("pictures/boxes.mat").touch()
    with pytest.raises(neurosim.NeurosimError, match="pictures: is not the same"):
        work._prepare_worker(stamps, lambda: len)


def test_a_cluster_gives_the_same_files_though_a_worker_dies(tiny, monkeypatch):
    monkeypatch.setattr("neurosim.jobs.work.BATCH_IMAGES", 2)
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        address, first = cluster.scheduler_address, set(client.nthreads())

        def kill_one(task, done, total):
            if done == 2:
                cluster.workers[0].process.process._process.kill()

        neurosim.extract(tiny, "pictures", "out.h5", scheduler=address, progress=kill_one)
        assert len(first - set(client.nthreads())) == 1
        equals_a_plain_run(tiny)
        for kind in PROTOCOLS:
            before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
            spread = run(kind, tiny, f"{kind}-spread.h5", monkeypatch, scheduler=address, jobs=1)
            assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before + 1
            assert_equal(spread, run(kind, tiny, f"{kind}.h5", monkeypatch, jobs=1), kind)
        monkeypatch.setattr("neurosim.jobs.cluster.compute_code_fingerprint", lambda: "another")
        with pytest.raises(neurosim.NeurosimError, match="another version"):
            neurosim.extract(tiny, "pictures", scheduler=address)
    monkeypatch.setattr("neurosim.jobs.cluster.CONNECT_S", 0.2)
    with pytest.raises(neurosim.NeurosimError, match="no Dask scheduler answers"):
        neurosim.extract(tiny, "pictures", scheduler=address)
