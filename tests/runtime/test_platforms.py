"""Clusters and platforms: cgroups, resource limits, file locks, read-only directories, threads and consoles."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import neurosim
from neurosim.io.resources import require_memory, thread_count
from neurosim.jobs.journal import Journal
from neurosim.runtime import directories, limits

IMAGE = np.random.default_rng(0).random((48, 48))
CGROUP_FILES = {
    2: {
        "proc/cgroup": "0::/slurm/job/step",
        "proc/mountinfo": "30 25 0:26 / {root}/unified rw shared:4 - cgroup2 cgroup2 rw",
        "unified/slurm/job/step/memory.max": "max",
        "unified/slurm/job/step/cpu.max": "max 100000",
        "unified/slurm/job/memory.max": "900000",
        "unified/slurm/job/memory.current": "700000",
        "unified/slurm/job/memory.stat": "anon 400000\ninactive_file 200000\nactive_file 100000",
        "unified/slurm/job/cpu.max": "250000 100000",
    },
    1: {
        "proc/cgroup": "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc",
        "proc/mountinfo": "31 25 0:27 /docker/abc {root}/memory rw - cgroup cgroup rw,memory\n"
        "32 25 0:28 /docker/abc {root}/cpu rw - cgroup cgroup rw,cpu,cpuacct",
        "memory/memory.limit_in_bytes": "900000",
        "memory/memory.usage_in_bytes": "700000",
        "memory/memory.stat": "total_inactive_file 300000",
        "cpu/cpu.cfs_quota_us": "250000",
        "cpu/cpu.cfs_period_us": "100000",
    },
}


def run_python(code, directory, **environment):
    command = [sys.executable, "-c", code]
    process = subprocess.run(command, cwd=directory, env=os.environ | environment, capture_output=True, check=False)
    assert process.returncode == 0, process.stderr.decode()
    return process.stdout


@pytest.mark.parametrize("cgroup_version", CGROUP_FILES)
def test_memory_and_threads_follow_the_cgroup(cgroup_version, tmp_path, monkeypatch):
    for name, text in CGROUP_FILES[cgroup_version].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.format(root=tmp_path) + "\n")
    monkeypatch.setattr(limits, "PROCESS_DIRECTORY", tmp_path / "proc")
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert thread_count(None) == 3
    assert require_memory(100_000, "A request", "") == 5
    with pytest.raises(neurosim.NeurosimError, match=r"500\.0 kB is free"):
        require_memory(500_001, "A request", "")


@pytest.mark.skipif(sys.platform != "linux", reason="needs rlimits that are enforced")
@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_available_memory_follows_resource_limits(limit, tmp_path):
    code = f"""
import resource
from neurosim.runtime.limits import measure_available_bytes
resource.setrlimit(resource.{limit}, (300_000_000, 300_000_000))
available = measure_available_bytes()
print(available, len(bytearray(available - 10_000_000)))
"""
    assert 200_000_000 < int(run_python(code, tmp_path).split()[0]) < 300_000_000


@pytest.mark.parametrize("error_number", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_jobs_exclude_each_other_without_flock(error_number, tiny, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", fail)
    with Journal(tmp_path / "out.h5", False, False), pytest.raises(neurosim.NeurosimError, match="another job"):
        neurosim.extract(tiny, IMAGE, tmp_path / "out.h5")
    assert neurosim.extract(tiny, IMAGE, tmp_path / "out.h5").summary["stimuli"] == 1
    assert [path.name for path in tmp_path.iterdir()] == ["out.h5"]


def test_locked_result_can_be_read(tiny, tmp_path):
    fcntl = pytest.importorskip("fcntl")
    expected = neurosim.extract(tiny, IMAGE, tmp_path / "out.h5")["c3"]
    with (tmp_path / "out.h5").open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert neurosim.read_result(tmp_path / "out.h5")["c3"].equals(expected)


def test_cache_falls_back_to_a_temporary_directory(tmp_path, monkeypatch):
    (tmp_path / "home").touch()  # a file blocks directories below it, even for root
    monkeypatch.delenv(directories.CACHE_VARIABLE)
    monkeypatch.setattr(directories, "user_cache_path", lambda name: tmp_path / "home" / name)
    directory = directories.get_cache_directory()
    assert directories.is_writable_directory(directory)
    assert not directory.is_relative_to(tmp_path)


def test_kernels_compile_without_a_writable_package_or_home(tmp_path):
    for name in "home", "__pycache__":
        (tmp_path / name).touch()
    source = "from neurosim.engines.fast.compiling import kernel\n@kernel\ndef add_one(x):\n    return x + 1\n"
    (tmp_path / "own_kernel.py").write_text(source)
    home = str(tmp_path / "home")
    environment = {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": "", "NEUROSIM_CACHE_DIR": ""}
    assert run_python("import own_kernel; print(own_kernel.add_one(2))", tmp_path, **environment).strip() == b"3"


def test_brian2_is_imported_in_a_worker_thread(tmp_path):
    code = """
import importlib, signal
from concurrent.futures import ThreadPoolExecutor
ThreadPoolExecutor().submit(importlib.import_module, "neurosim.engines.brian").result()
print(signal.signal(signal.SIGINT, signal.SIG_DFL) is signal.default_int_handler)
"""
    assert run_python(code, tmp_path).strip() == b"True"


def test_cp1252_console_prints_any_name(tmp_path):
    Path(tmp_path, "cells.csv").write_text("stimulus,\N{GREEK SMALL LETTER ALPHA}1\na.png,1.5", encoding="utf-8")
    code = "import sys; from neurosim.cli import main; sys.argv[1:] = ['inspect', 'cells.csv']; main()"
    assert b"\\u03b11" in run_python(code, tmp_path, PYTHONIOENCODING="cp1252")
