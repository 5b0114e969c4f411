"""Published sets of pictures: what is known of each, and downloading those whose address is known."""

import logging
import shutil
import tarfile
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

from neurosim.errors import NeurosimError, suggest
from neurosim.io import bundled
from neurosim.io.cache import cache_folder
from neurosim.model.description import Description
from neurosim.model.responder import Progress


class Dataset(Description):
    description: str
    layout: str
    url: str | None = None
    sha256: str | None = None
    archive: str = ""  # the download's name, whose suffix gives its format
    inner: str | None = None  # the archive within it that holds the pictures


def known() -> dict[str, Dataset]:
    table = tomllib.loads((bundled.ROOT / "data" / "datasets.toml").read_text(encoding="utf-8"))
    return {name: Dataset(**keys) for name, keys in table.items()}


def usual_folder(name: str) -> Path:
    return cache_folder().parent / "datasets" / name


def advice(name: str | None) -> str:
    """How to come by the pictures."""
    if (one := known().get(name or "")) is None:
        return "Give --data a folder with one folder for each class."
    return (f"Run `neurosim fetch {name}`, or give" if one.url else "Give") + f" --data {one.layout}."


def locate(name: str | None, origin: str) -> Path:
    """Where `fetch` has put the set."""
    if (one := known().get(name or "")) is None or not (folder := usual_folder(name or "")).is_dir():
        raise NeurosimError(f"{origin}: needs {one.description if one else 'pictures'}. {advice(name)}")
    return folder


def fetch(name: str, folder: Path | None, url: str | None, progress: Progress) -> Path:
    """The folder appears only when it is whole. One that an earlier call made is left as it is."""
    if (one := known().get(name := name.lower())) is None:
        raise NeurosimError(f"There is no data set {name!r}. {suggest(name, known())}")
    if not (one.url and one.sha256):
        raise NeurosimError(
            f"{name}: no address is known for {one.description}. With a copy, run a protocol with --data."
        )
    folder, mark = folder or usual_folder(name), f".{name}.{one.sha256[:16]}"
    if (folder / mark).exists():
        return folder
    if folder.is_file() or (folder.exists() and any(folder.iterdir())):
        raise NeurosimError(f"{folder}: holds something else. Choose a new or empty folder.")
    folder.resolve().parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{name}.", suffix=".part", dir=folder.resolve().parent) as scratch:
        unpacked = _unpack(_download(one, url or one.url, Path(scratch), progress), Path(scratch, "outer"))
        unpacked = _unpack(unpacked / one.inner, Path(scratch, "inner")) if one.inner else unpacked
        (unpacked / mark).touch()
        if folder.exists():
            folder.resolve().rmdir()
        unpacked.rename(folder.resolve())
    return folder


class _Bar:
    """What pooch expects of a progress bar."""

    def __init__(self, progress: Progress) -> None:
        self.total, self._done, self._progress = 0, 0, progress

    def update(self, count: int) -> None:
        self._done += count
        if self.total >= 1000:
            self._progress("Downloading (kB)", min(self._done, self.total) // 1000, self.total // 1000)

    def reset(self) -> None:
        self._done = 0

    close = reset


def _download(one: Dataset, url: str, folder: Path, progress: Progress) -> Path:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    downloader = pooch.HTTPDownloader(progressbar=_Bar(progress), chunk_size=2**16)
    try:
        return Path(pooch.retrieve(url, f"sha256:{one.sha256}", one.archive, folder, downloader=downloader))
    except OSError as error:  # as all those of requests are
        cause = getattr(getattr(error, "response", None), "reason", None) or error.strerror or type(error).__name__
        raise NeurosimError(f"{url}: could not be downloaded ({cause}). Try again, or give --url of a copy.") from None
    except ValueError:
        raise NeurosimError(
            f"{url}: is not the publisher's file, by its checksum, and was deleted. Try again, or give --url of a copy."
        ) from None


def _unpack(archive: Path, folder: Path) -> Path:
    try:
        shutil.unpack_archive(archive, folder, filter=None if archive.suffix == ".zip" else "data")
    except (tarfile.TarError, shutil.ReadError) as error:
        raise NeurosimError(f"{archive.name}: cannot be unpacked ({error}). Unpack a copy, and use --data.") from None
    return folder
