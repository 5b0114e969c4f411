"""The directories of the bundled files and of the cache."""

import atexit
import os
import tempfile
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

CACHE_VARIABLE = "NEUROSIM_CACHE_DIR"
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_WHEEL_DIRECTORY = _PACKAGE_DIRECTORY / "bundled"
BUNDLED_ROOT = _WHEEL_DIRECTORY if _WHEEL_DIRECTORY.is_dir() else _PACKAGE_DIRECTORY.parent


def get_cache_directory() -> Path:
    """Return NEUROSIM_CACHE_DIR, or the user's cache directory, or a temporary one if that is not writable."""
    if os.environ.get(CACHE_VARIABLE):
        return Path(os.environ[CACHE_VARIABLE])
    directory = user_cache_path("neurosim")
    return directory if is_writable_directory(directory) else Path(get_temporary_directory().name)


@cache
def get_temporary_directory() -> tempfile.TemporaryDirectory[str]:
    """Return a private directory that is removed when the process exits."""
    directory = tempfile.TemporaryDirectory(prefix="neurosim-", ignore_cleanup_errors=True)
    atexit.register(directory.cleanup)
    return directory


def is_writable_directory(directory: Path) -> bool:
    """Create `directory` if necessary, and return whether a file can be created in it."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:
        return False
    return True
