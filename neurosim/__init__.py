"""A simulator of the primate ventral stream, from V1 to IT. The API loads when first used, so importing is quick."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from neurosim.api import *  # noqa: F403

    __version__: str
else:

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("neurosim-ventral")
        if name.startswith("_") and name != "__all__":
            raise AttributeError(name)
        return getattr(import_module("neurosim.api"), name)

    def __dir__() -> list[str]:
        return list(__getattr__("__all__"))
