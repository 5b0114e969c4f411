"""A map over the workers of a Dask scheduler."""

import asyncio
import logging
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack
from typing import Any, Self

from neurosim.errors import NeurosimError, Stopped
from neurosim.jobs.fingerprints import compute_code_fingerprint

CONNECT_S = 20
_HELD = 4  # functions that a worker keeps ready

type Preparation[T, R] = Callable[[], Callable[[T], R]]
"""Is sent to each worker, and run there once. It returns the function that is mapped."""

_ready: dict[str, Callable[[Any], Any]] = {}
_preparing = threading.Lock()


class Cluster:
    def __init__(self, address: str) -> None:
        self._address, self._stack = address, ExitStack()
        self._last: tuple[object, str, Any] | None = None

    def __enter__(self) -> Self:
        try:
            import dask.config
            from distributed import Client
            from distributed.comm import resolve_address
        except ImportError:
            raise NeurosimError(
                '--scheduler needs Dask. In neurosim\'s folder, run: pip install ".[cluster]"'
            ) from None
        with ExitStack() as stack:
            stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "4 GB"}))
            try:
                resolve_address(self._address)  # a client that is given no address hangs when Python exits
                self._client = Client(self._address, timeout=CONNECT_S, set_as_default=False)
            except (OSError, ValueError) as error:
                raise NeurosimError(
                    f"{self._address}: no Dask scheduler answers ({error}). Give the address that it printed."
                ) from None
            stack.callback(self._client.close)
            self._stack = stack.pop_all()
        if not self._client.nthreads():
            logging.getLogger("neurosim").info(f"Waiting for {self._address} to have workers.")
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def map[T, R](self, prepare: Preparation[T, R], items: Iterable[T]) -> Iterator[R]:
        """Yield results in order. Few items wait at once, and Dask runs again what a lost worker had."""
        import cloudpickle
        from distributed import KilledWorker

        client, waiting = self._client, deque[Any]()
        try:
            if not self._last or self._last[0] != prepare:
                # As a task's argument, and not as scattered data, it outlives any worker.
                self._last = prepare, uuid.uuid4().hex, client.submit(bytes, cloudpickle.dumps(prepare), pure=False)
            for item in items:
                waiting.append(client.submit(_work, compute_code_fingerprint(), *self._last[1:], item, pure=False))
                while len(waiting) > 2 * max(sum(client.nthreads().values()), 1):
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        except KilledWorker:
            raise Stopped(
                f"{self._address}: its workers keep dying. Give them more memory, or fewer threads."
            ) from None
        except CancelledError, asyncio.CancelledError:
            raise Stopped(f"{self._address}: the scheduler was lost. Start it again.") from None


def _work(code: str, token: str, pickled: bytes, item: Any) -> Any:
    import cloudpickle

    if code != compute_code_fingerprint():
        raise Stopped("A worker has another version of neurosim. Start the workers from this environment.")
    with _preparing:
        if token not in _ready:
            for old in list(_ready)[: -_HELD + 1]:
                del _ready[old]
            _ready[token] = cloudpickle.loads(pickled)()
        function = _ready[token]
    return function(item)
