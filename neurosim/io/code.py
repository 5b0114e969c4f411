"""The one place where a user's code is loaded, and only because they named it as FILE.py:NAME."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

from neurosim.errors import NeurosimError, suggest
from neurosim.runtime.inputs import register_input


def load_object(file: str, name: str) -> Any:
    """Import a file as Python would run it, so that it finds the modules beside it."""
    spec = importlib.util.spec_from_file_location("neurosim_user_model", file)
    if not (Path(file).is_file() and spec and spec.loader):
        raise NeurosimError(f"{file}: no such file. Check the path.")
    register_input(Path(file))
    sys.path.insert(0, str(Path(file).resolve().parent))
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if not hasattr(module, name):
        raise NeurosimError(
            f"{file}: defines no {name}. {suggest(name, [key for key in vars(module) if key[0] != '_'])}"
        )
    return getattr(module, name)
