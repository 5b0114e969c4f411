"""SHA-256 digests of the contents of files and directories."""

import hashlib
from collections.abc import Iterable
from pathlib import Path


def compute_file_digest(path: str | Path) -> str:
    """Return the digest that `sha256sum` prints, or "unreadable". The reader of such a file reports the cause."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return "unreadable"


def compute_directory_digest(directory: Path, member_names: Iterable[str]) -> str:
    """Return one digest of the relative paths and the contents of these files of `directory`."""
    digest = hashlib.sha256()
    for name in sorted(member_names):
        digest.update(f"{compute_file_digest(f'{directory}/{name}')} {name!a}\n".encode())
    return digest.hexdigest()
