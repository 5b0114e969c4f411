"""Threads, memory and disk: the one map for long jobs, and the refusals that come before any work."""

import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import copy_context
from pathlib import Path

from rich.filesize import decimal

from neurosim.errors import NeurosimError
from neurosim.runtime.limits import count_processors, measure_available_bytes


def ordered_map[T, R](function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """Yield `function` of each item in order. Only a few are ever waiting, so memory stays flat."""
    executor = ThreadPoolExecutor(threads)
    waiting: deque[Future[R]] = deque()
    try:
        for item in items:
            waiting.append(executor.submit(copy_context().run, function, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        executor.shutdown(cancel_futures=True)


def thread_count(jobs: int | None) -> int:
    """Return `jobs`, or else the number of processors that this process may use."""
    if jobs is not None and jobs < 1:
        raise NeurosimError(f"jobs is {jobs}. Use 1 or more, or leave it out to use every processor.")
    return jobs or count_processors()


def one_blas() -> AbstractContextManager[object]:
    """SciPy's wheel has threads of its own. Where calls to it and to NumPy alternate, each spins in the other's way."""
    from threadpoolctl import ThreadpoolController

    controller = ThreadpoolController()
    paths = [one["filepath"] for one in controller.info()]
    return controller.select(filepath=[p for p in paths if {"scipy", "scipy.libs"} & set(Path(p).parts[-3:])]).limit(
        limits=1
    )


def require_memory(size: int, what: str, remedy: str) -> int:
    """Refuse `size` bytes if they are not free. Return how many times they fit."""
    free = measure_available_bytes()
    if size > free:
        raise NeurosimError(f"{what} needs about {decimal(size)} of memory, and {decimal(free)} is free. {remedy}")
    return int(free // max(size, 1))


def threads_that_fit(jobs: int | None, size: int, what: str, remedy: str) -> int:
    """Return how many threads to use when each takes `size` bytes."""
    return min(thread_count(jobs), require_memory(size, what, remedy))


def require_disk(size: int, path: Path, remedy: str) -> None:
    free = shutil.disk_usage(path.parent).free
    if size > free:
        raise NeurosimError(
            f"{path}: would take about {decimal(size)}, and the disk has {decimal(free)} free. {remedy}"
        )
