"""Tracks the files that one command reads, so that they are recorded in its result and are never overwritten.

Readers call `register_input`, which also covers the files that only a protocol or a network names.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from neurosim.errors import Stopped
from neurosim.runtime.digests import compute_directory_digest, compute_file_digest
from neurosim.runtime.directories import BUNDLED_ROOT


@dataclass
class CommandRecord:
    """A running command: its `options` as JSON values, and the digest of each input by path.

    `expected_digests` are those of the original command, if this one is its rerun.
    """

    command: str
    options: Mapping[str, Any]
    output_path: Path | None = None
    expected_digests: Mapping[str, str] | None = None
    digests: dict[str, str] = field(default_factory=dict)
    _digest_cache: dict[tuple[Path, int], str] = field(default_factory=dict)
    _directory_members: dict[Path, Collection[str]] = field(default_factory=dict)
    _file_identities: set[tuple[int, int]] = field(default_factory=set)

    def protect_input(self, path: Path, member_names: Collection[str] | None = None) -> None:
        """Raise an error if `path`, or one of its `member_names`, is or becomes an output."""
        if member_names is not None:
            self._directory_members[path.resolve()] = member_names
        elif path.is_file():
            self._file_identities.add(_get_file_identity(path))
        if self.output_path:
            self.validate_output(self.output_path)

    def validate_output(self, path: Path) -> None:
        if not path.exists():
            return
        target = path.resolve()
        is_input = _get_file_identity(path) in self._file_identities
        for directory, member_names in self._directory_members.items():
            is_member = target.is_relative_to(directory) and target.relative_to(directory).as_posix() in member_names
            is_input |= is_member or target == directory
        if is_input:
            raise Stopped(f"{path}: is one of the inputs. Choose another name for the output.")

    def compute_digest(self, path: Path, member_names: Sequence[str] | None) -> str:
        key = path, hash(None if member_names is None else frozenset(member_names))
        if key not in self._digest_cache:
            self._digest_cache[key] = _compute_digest(path, member_names)
        return self._digest_cache[key]


_active_record: ContextVar[CommandRecord | None] = ContextVar("neurosim_command", default=None)


def get_active_record() -> CommandRecord | None:
    return _active_record.get()


@contextmanager
def activate_record(record: CommandRecord | None) -> Iterator[None]:
    token = _active_record.set(record)
    try:
        yield
    finally:
        _active_record.reset(token)


def register_input(path: Path, member_names: Sequence[str] | None = None) -> None:
    """Record that the active command reads the file `path`, or the files `member_names` of that directory.

    A bundled file is protected but not recorded, since the package version identifies it.
    """
    record = get_active_record()
    if record is None or not path.exists():
        return
    record.protect_input(path, member_names)
    if any(path.is_relative_to(BUNDLED_ROOT / name) for name in ("networks", "protocols", "data")):
        return
    digest = record.compute_digest(path, member_names)
    expected = record.expected_digests
    is_moved = expected is not None and str(path) not in expected and digest in expected.values()
    if expected is not None and digest != expected.get(str(path)) and not is_moved:
        raise Stopped(f"{path}: its contents differ from those that the result was computed from. Restore them.")
    record.digests[str(path)] = digest


def get_digest(path: Path, member_names: Sequence[str] | None = None) -> str:
    """Return the digest of a file, or of some files of a directory. Each is computed once in a command."""
    record = get_active_record()
    return record.compute_digest(path, member_names) if record else _compute_digest(path, member_names)


def _compute_digest(path: Path, member_names: Sequence[str] | None) -> str:
    return compute_file_digest(path) if member_names is None else compute_directory_digest(path, member_names)


def _get_file_identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
