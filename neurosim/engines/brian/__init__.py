"""The Brian2 engine."""

import sys
import threading
from contextlib import nullcontext
from importlib import import_module
from types import ModuleType
from unittest.mock import patch


def _import_brian2() -> ModuleType:
    """Import Brian2 from any thread, and without its exception hook, which asks users to report every error."""
    exception_hook = sys.excepthook
    is_main_thread = threading.current_thread() is threading.main_thread()
    # Brian2 installs a SIGINT handler on import, which only the main thread may do.
    with nullcontext() if is_main_thread else patch("signal.signal"):
        module = import_module("brian2")
    sys.excepthook = exception_hook
    return module


_brian2 = _import_brian2()

# A circuit that is only inspected, or whose recording is refused, would warn once for each of its objects.
_brian2.BrianLogger.suppress_name("unused_brian_object")
# Spiking cells have a finer clock than the rates that count their spikes.
_brian2.BrianLogger.suppress_name("synapses_dt_mismatch")
