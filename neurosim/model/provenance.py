"""How a result was made."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Provenance:
    """`options` are the arguments of the function `command`. `inputs` has the SHA-256 digest of each path.

    Relative paths start from `directory`. `relative_directory` is the same directory, as seen from the result.
    """

    command: str
    options: dict[str, Any]
    inputs: dict[str, str]
    directory: str
    relative_directory: str
