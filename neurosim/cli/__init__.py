"""The command line: a few lines over the API for each command."""

import io
import logging
import signal
import sys
import threading
import warnings
from typing import Any

from neurosim.cli import inspection, outputs, recognition
from neurosim.cli.commands import app
from neurosim.errors import NeurosimError

app.add_typer(recognition.app)
app.add_typer(outputs.app)
app.add_typer(inspection.app)


def _stop_again(unraisable: Any) -> None:
    """A signal that arrives within a finaliser is dropped there. So it is sent once more, a moment later."""
    if issubclass(unraisable.exc_type, SystemExit | KeyboardInterrupt):
        number = signal.SIGTERM if unraisable.exc_type is SystemExit else signal.SIGINT
        threading.Timer(0.01, signal.raise_signal, [number]).start()
    else:
        sys.__unraisablehook__(unraisable)


class _ToStderr(logging.Handler):
    """Looks stderr up each time, since progress bars replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


def main() -> None:
    """Turn every fault of the input, the disk or the memory into one line and a non-zero exit."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a legacy encoding such as cp1252 lacks many characters
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that unfinished files are removed
    sys.unraisablehook = _stop_again
    warnings.filterwarnings("ignore", module="PIL")  # large images and odd metadata are read all the same
    notices = logging.getLogger("neurosim")
    notices.handlers = [_ToStderr()]
    notices.setLevel(logging.INFO)
    logging.getLogger("distributed.client").disabled = True  # its tracebacks repeat what the one line says
    try:
        app(prog_name="neurosim")
    except NeurosimError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else f"{error}. Check the disk."
    except MemoryError:
        message = "Out of memory. Use fewer --jobs, smaller images or fewer layers."
    sys.exit("error: " + " ".join(message.splitlines()))
