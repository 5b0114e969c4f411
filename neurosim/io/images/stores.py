"""Directory trees and zip archives as collections of named files."""

import io
import os
import posixpath
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from natsort import natsorted, ns

from neurosim.errors import NeurosimError
from neurosim.io.files import UNFINISHED
from neurosim.io.images.pixels import IMAGE_SUFFIXES

MAX_MEMBER_BYTES = 2**30
MAX_EXPANSION = 200  # of a zip whose images exceed ten times MAX_MEMBER_BYTES
_SYSTEM_NAMES = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "@eadir"}
_UTF8_FLAG = 1 << 11
# Names are too short to tell more code pages apart. cp850 has the letters of cp437, which is the format's default.
_NAME_ENCODINGS = ["utf_8", "cp850", "cp866"]


class DirectoryStore:
    """The files below `root`, by their relative paths."""

    def __init__(self, root: Path) -> None:
        self._root = str(root) if root.parts else ""  # pathlib would take a quarter of the time of a listing

    def list_names(self) -> list[str]:
        return sort_naturally(walk(Path(self._root)))

    def open_file(self, name: str) -> IO[bytes]:
        return open(self.get_label(name), "rb")  # noqa: PTH123

    def get_label(self, name: str) -> str:
        return os.path.join(self._root, name)  # noqa: PTH118


class ZipStore:
    """The members of a zip archive, by the paths that they have once it is unpacked."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._archive = zipfile.ZipFile(path)
        except zipfile.BadZipFile, UnicodeDecodeError:
            raise NeurosimError(f"{path}: is truncated or not a zip file. Copy or download it again.") from None
        self._members: dict[str, zipfile.ZipInfo] = {}
        self._conflicting_names: set[str] = set()
        for member, name in _decode_member_names(self._archive.infolist()):
            parts = [part for part in name.split("/") if part not in ("", ".", "..")]
            if name.endswith("/") or not parts or any(map(is_hidden, parts)):
                continue
            first = self._members.setdefault("/".join(parts), member)
            if (first.CRC, first.file_size) != (member.CRC, member.file_size):
                self._conflicting_names.add("/".join(parts))
        size = sum(member.file_size for name, member in self._members.items() if get_suffix(name) in IMAGE_SUFFIXES)
        if size > max(MAX_EXPANSION * path.stat().st_size, 10 * MAX_MEMBER_BYTES):
            raise NeurosimError(
                f"{path}: unpacks to more than {MAX_EXPANSION} times its size. If you trust it, unzip it."
            )

    def list_names(self) -> list[str]:
        return sort_naturally(self._members)

    def open_file(self, name: str) -> IO[bytes]:
        if name not in self._members:
            raise FileNotFoundError(self.get_label(name))
        if name in self._conflicting_names:
            raise NeurosimError(f"{self._path}: holds different files with the name {name}. Unzip it, and keep one.")
        if self._members[name].file_size > MAX_MEMBER_BYTES:
            raise NeurosimError(f"{self._path}: {name} unpacks to more than 1 GiB. Scale it down or remove it.")
        try:
            return io.BytesIO(self._archive.read(self._members[name]))
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
            raise NeurosimError(
                f"{self._path}: {name} cannot be unpacked ({error}). Unzip the archive first."
            ) from None

    def get_label(self, name: str) -> str:
        return f"{self._path}: {name}"


FileStore = DirectoryStore | ZipStore


def _decode_member_names(members: list[zipfile.ZipInfo]) -> Iterator[tuple[zipfile.ZipInfo, str]]:
    """Yield each member with its name, which has / as its separator."""
    # zipfile reads a name as cp437 unless the member has the UTF-8 flag or a Unicode Path field.
    encoded_names = {
        member: member.orig_filename.encode("cp437")
        for member in members
        if not member.flag_bits & _UTF8_FLAG
        and not member.filename.isascii()
        and member.filename == member.orig_filename.replace(os.sep, "/")
    }
    decoded_names = {}
    keeps_backslashes = False
    if encoded_names:
        from charset_normalizer import from_bytes

        match = from_bytes(b"\n".join(encoded_names.values()), cp_isolation=_NAME_ENCODINGS, threshold=100).best()
        decoded_names = dict(zip(encoded_names, str(match).split("\n"), strict=True))
        # In the double-byte code pages of East Asia, the byte of a backslash also occurs within characters.
        is_legacy = match is not None and match.encoding != "utf_8"
        keeps_backslashes = is_legacy and any("/" in name for name in decoded_names.values())
    for member in members:
        name = decoded_names.get(member, member.filename)
        yield member, name if keeps_backslashes and member in decoded_names else name.replace("\\", "/")


def walk(directory: Path, prefix: str = "", ancestors: tuple[Path, ...] = ()) -> Iterator[str]:
    """Yield the relative paths of the visible files. Links to directories are followed, unless they form a cycle."""
    real_path = directory.resolve()
    if real_path in ancestors:
        return
    with os.scandir(directory) as entries:
        for entry in entries:
            if is_hidden(entry.name):
                continue
            if entry.is_dir():
                yield from walk(Path(entry), f"{prefix}{entry.name}/", (*ancestors, real_path))
            else:
                yield prefix + entry.name


def sort_naturally(names: Iterable[str]) -> list[str]:
    return natsorted(sorted(names), alg=ns.PATH | ns.IGNORECASE)


def get_suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES or name.endswith(UNFINISHED)
