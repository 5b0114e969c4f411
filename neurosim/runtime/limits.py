"""The memory and the processors that this process may use, within its cgroups and resource limits."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

PROCESS_DIRECTORY = Path("/proc/self")
# For cgroup v2 and v1: the limit, the usage, and the keys in memory.stat of the page cache, which can be reclaimed.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ("inactive_file", "active_file")),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_inactive_file", "total_active_file")),
)


def measure_available_bytes() -> int:
    """Return how much more memory this process can allocate."""
    return max(0, min([psutil.virtual_memory().available, *_measure_cgroup_memory(), *_measure_rlimit_memory()]))


def count_processors() -> int:
    """Return the number of processors that the affinity mask and any CPU quota of a cgroup allow."""
    return max(1, min([os.process_cpu_count() or 1, *_read_cpu_quotas()]))


@cache
def _list_cgroup_directories(process_directory: Path, controller: str) -> tuple[Path, ...]:
    """Return the cgroup of this process and its ancestors. A batch scheduler such as SLURM limits an ancestor."""
    try:
        memberships = [line.split(":", 2) for line in (process_directory / "cgroup").read_text("utf-8").splitlines()]
        mounts = [line.split() for line in (process_directory / "mountinfo").read_text("utf-8", "replace").splitlines()]
    except OSError:
        return ()
    directories = []
    for _, controllers, cgroup in memberships:
        for fields in mounts:
            is_unified = fields[-3] == "cgroup2" and not controllers
            is_controller = controller in controllers.split(",") and controller in fields[-1].split(",")
            if is_unified or (fields[-3] == "cgroup" and is_controller):
                mount_root = Path(fields[3])
                relative = Path(cgroup).relative_to(mount_root) if Path(cgroup).is_relative_to(mount_root) else Path()
                directories += [Path(fields[4], path) for path in (relative, *relative.parents)]
    return tuple(directories)


def _measure_cgroup_memory() -> Iterator[int]:
    for directory in _list_cgroup_directories(PROCESS_DIRECTORY, "memory"):
        for limit_name, usage_name, cache_keys in _MEMORY_FILES:
            with suppress(OSError, ValueError):  # the other cgroup version, or the limit "max"
                limit = int((directory / limit_name).read_bytes())
                usage = int((directory / usage_name).read_bytes())
                statistics = dict(line.split() for line in (directory / "memory.stat").read_text("ascii").splitlines())
                yield limit - usage + sum(int(statistics.get(key, 0)) for key in cache_keys)


def _measure_rlimit_memory() -> Iterator[int]:
    if sys.platform == "win32":
        return
    import resource

    for limit_id, usage_name in (
        (resource.RLIMIT_AS, "vms"),
        (resource.RLIMIT_DATA, "data"),
        (resource.RLIMIT_RSS, "rss"),
    ):
        limit = resource.getrlimit(limit_id)[0]
        if limit != resource.RLIM_INFINITY:
            yield limit - getattr(psutil.Process().memory_info(), usage_name, 0)


def _read_cpu_quotas() -> Iterator[int]:
    for directory in _list_cgroup_directories(PROCESS_DIRECTORY, "cpu"):
        for names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
            with suppress(OSError, ValueError):
                quota, period = map(int, b" ".join((directory / name).read_bytes() for name in names).split())
                if quota > 0:
                    yield math.ceil(quota / period)
