"""The folder OUTPUT.unfinished, in which a long job keeps its work until the output is whole."""

import errno
import hashlib
import json
import logging
import shutil
import struct
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import IO, Any, Self

import numpy as np
from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from neurosim.errors import NeurosimError, Stopped
from neurosim.io.files import UNFINISHED, claim_output, validate_output_format, whole_file
from neurosim.jobs.fingerprints import compute_code_fingerprint

_LOCK, _JOB, _LOG, CHECKPOINT = "neurosim.lock", "job.json", ".log", "checkpoint.h5"
_STALE_LOCK_TIMEOUT_S = 0.5  # for filelock to remove the marker of a dead process on this host
_HEADER = struct.Struct("<QQI")  # the lengths of a record's JSON and of its arrays, and their CRC


class Journal:
    """One job holds it at a time. It is removed if the job ends well, or before it has done any work."""

    def __init__(self, output: str | Path, overwrite: bool, resume: bool) -> None:
        validate_output_format(output, ".h5")
        self.output, self._overwrite, self._resume = claim_output(output, overwrite), overwrite, resume
        self.folder = self.output.with_name(self.output.name + UNFINISHED)
        self._job: dict[str, Any] = {}

    def __enter__(self) -> Self:
        names = {path.name for path in self.folder.glob("[!.]*")}
        if self.folder.is_file() or (names and not any(name.startswith((_LOCK, _JOB)) for name in names)):
            raise NeurosimError(f"{self.folder}: is where unfinished work goes, and is not that. Move it away.")
        self.folder.mkdir(exist_ok=True)
        self._lock = self._acquire_lock()
        for path in self.folder.glob(".*.part"):  # of a job that was killed
            path.unlink()
        return self

    def _acquire_lock(self) -> BaseFileLock:
        """On a file system without `flock`, such as NFS without a lock daemon, a marker file is the lock."""
        lock: BaseFileLock = FileLock(self.folder / _LOCK, blocking=False, fallback_to_soft=False)
        remedy = "Wait for it, or choose another name."
        try:
            try:
                lock.acquire()
            except OSError as error:
                if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                    raise
                lock = SoftFileLock(self.folder / f"{_LOCK}.marker", timeout=_STALE_LOCK_TIMEOUT_S)
                remedy = f"Wait for it; or if it is no longer running, delete {lock.lock_file}."
                lock.acquire()
        except Timeout:
            raise NeurosimError(f"{self.output}: another job is writing it. {remedy}") from None
        return lock

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if not (kept := error is not None and bool(self._work())):
            for path in *self._work(), self.folder / _JOB:
                path.unlink(missing_ok=True)
            with suppress(OSError):  # Windows keeps a file that is open
                (self.folder / _LOCK).unlink()
        self._lock.release()
        with suppress(OSError):  # it holds work, or another job has begun
            self.folder.rmdir()
        note = f"The work so far is in {self.folder}: repeat the command to go on." * (kept and bool(self._job))
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise Stopped(f"{self.output}: the disk is full. Make room. {note}".strip()) from None
        if note and isinstance(error, NeurosimError):
            raise type(error)(f"{error} {note}") from None
        if note:
            logging.getLogger("neurosim").info(note)

    def _work(self) -> list[Path]:
        return [*self.folder.glob(f"*{_LOG}"), *self.folder.glob(CHECKPOINT)]

    @property
    def bytes(self) -> int:
        return sum(path.stat().st_size for path in self._work())

    def begin(self, images: Callable[[Collection[str]], str], weights: object, settings: object) -> None:
        """Keep earlier work only if it is this job's. `images` stamps them, without the files that it is given."""
        self._images, now = images, {"images": images(()), "weights": _digest(weights), "settings": _digest(settings)}
        now["code"] = compute_code_fingerprint()
        if self._work():
            try:
                before = json.loads((self.folder / _JOB).read_bytes())
            except FileNotFoundError, ValueError:
                before = {}
            alike = now | {"images": images(before["excused"])} if before.get("excused") else now
            if not (changed := [key for key in now if before.get(key) != alike[key]]):
                logging.getLogger("neurosim").info(f"Going on from {self.folder}")
            elif self._resume or not self._overwrite:
                raise NeurosimError(
                    f"{self.folder}: holds a stopped job with other {' and '.join(changed)}. Repeat that one as it "
                    f"was, or start again with --overwrite{' and without --resume' * self._resume}."
                )
            for path in self._work() if changed else ():
                path.unlink()
        self._describe(now)

    def excuse(self, files: Collection[str]) -> None:
        """These images have given no work, so they may be mended or removed before the job goes on."""
        self._describe(self._job | {"images": self._images(files), "excused": sorted(files)})

    def _describe(self, job: Mapping[str, Any]) -> None:
        with whole_file(self.folder / _JOB, True) as temporary:
            temporary.write_text(json.dumps(job), encoding="utf-8")
        self._job = dict(job)

    def has_room(self, size: int) -> bool:
        return shutil.disk_usage(self.folder).free + self.bytes > size

    def _path(self, name: object) -> Path:
        return self.folder / (_digest(name)[:32] + _LOG)

    def kept[T](self, name: object, rest: Callable[[], Iterable[T]]) -> Iterator[T]:
        """Yield the items kept under `name`, and then those of `rest`, each of which is kept before it is yielded.

        Items are made of what JSON holds, arrays and `DataArray`s.
        """
        if (path := self._path(name)).exists():
            with path.open("r+b") as file:
                yield from _records(file, path.stat().st_size)
        for item in rest():
            with path.open("ab") as file:
                file.writelines(_encoded(item))
            yield item

    def forget(self, name: object) -> None:
        self._path(name).unlink(missing_ok=True)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=lambda one: np.asarray(one).tolist()).encode()).hexdigest()


def _encoded(item: object) -> list[bytes]:
    blob = bytearray()

    def plain(value: Any) -> Any:
        if not isinstance(value, np.ndarray | np.generic):
            return {"$labelled": value.to_dict(data="array")}
        if value.dtype == object:
            return {"$objects": value.tolist()}
        blob.extend(value.tobytes())
        return {"$array": [value.dtype.str, value.shape, len(blob) - value.nbytes]}

    text = json.dumps(item, default=plain).encode()
    return [_HEADER.pack(len(text), len(blob), zlib.crc32(blob, zlib.crc32(text))), text, bytes(blob)]


def _decoded(text: bytes, blob: bytes) -> Any:
    def rich(found: dict[str, Any]) -> Any:
        match found:
            case {"$array": [dtype, shape, start]}:
                return np.frombuffer(blob, dtype, int(np.prod(shape)), start).reshape(shape).copy()[()]
            case {"$objects": values}:
                return np.array(values, object)
            case {"$labelled": parts}:
                import xarray as xr

                return xr.DataArray.from_dict(parts)
        return found

    return json.loads(text, object_hook=rich)


def _records(file: IO[bytes], size: int) -> Iterator[Any]:
    """A record that a kill or a full disk has torn is cut off, with all after it."""
    whole = 0
    while len(header := file.read(_HEADER.size)) == _HEADER.size:
        *lengths, check = _HEADER.unpack(header)
        if not 0 < sum(lengths) <= size - file.tell():
            break
        text, blob = map(file.read, lengths)
        if zlib.crc32(blob, zlib.crc32(text)) != check:
            break
        whole = file.tell()
        yield _decoded(text, blob)
    file.truncate(whole)
