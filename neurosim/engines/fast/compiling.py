"""How the kernels are compiled, and kept on disk."""

import hashlib
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit
from numba.core import config, event

from neurosim.runtime.directories import get_cache_directory, get_temporary_directory, is_writable_directory

_HERE = Path(__file__).parent
_SOURCES = [
    *sorted(_HERE.glob("*.py")),
    *(_HERE.parents[1] / "model" / name for name in ("dynamics.py", "rules.py", "weights.py")),
]
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]

helper = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
inline = njit(inline="always")


class _Notice(event.Listener):  # type: ignore[misc]
    """Says once why nothing seems to happen. numba sends no event for a kernel that it finds in its cache."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__qualname__.endswith(_DIGEST):
            self.given = True
            logging.getLogger("neurosim").info("Compiling for this processor. That takes up to half a minute, once.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())


def kernel(function: Callable[..., Any]) -> Any:
    """numba's cache watches only a function's own file, and would keep what it calls from others after an update.

    The cache's files are named after the function, so its name takes in every file that a kernel may use.
    """
    function.__qualname__ += f"_{_DIGEST}"
    compile_function = njit(nogil=True, cache=True, error_model="numpy")
    try:
        return compile_function(function)
    except RuntimeError:  # neither the package nor the home directory is writable
        directory = get_cache_directory() / "numba"
        os.environ["NUMBA_CACHE_DIR"] = (
            str(directory) if is_writable_directory(directory) else get_temporary_directory().name
        )
        config.reload_config()
        return compile_function(function)
