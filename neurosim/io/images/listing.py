"""The files that a path, array or list gives, and a reader for each of their images."""

import csv
import io
import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np

from neurosim.errors import NeurosimError, Stopped
from neurosim.io.images.decoder import Decoder, make_too_large_error, translate_decoding_errors
from neurosim.io.images.image_files import UNSUPPORTED_SUFFIXES, DecoderPool, ImageFile
from neurosim.io.images.pixels import (
    IMAGE_SUFFIXES,
    MAX_PIXEL_COUNT,
    MIN_SIDE_PX,
    DecodedImage,
    ImageHeader,
    PixelRange,
    SampleType,
    Tones,
    compute_levels,
)
from neurosim.io.images.source import PlainImages
from neurosim.io.images.stacks import make_array_decoder
from neurosim.io.images.stores import DirectoryStore, FileStore, ZipStore, get_suffix
from neurosim.io.images.video import VIDEO_SUFFIXES
from neurosim.io.rig_folder import STIMULI
from neurosim.io.variables import split_part
from neurosim.model.arrays import FloatArray
from neurosim.runtime.inputs import register_input
from neurosim.runtime.text import escape_surrogates

PICTURE_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | {".npy"}  # of the files that a directory may give

NameFilter = Callable[[str], bool]
_WORKING_DIRECTORY = DirectoryStore(Path())


class Entry(NamedTuple):
    """A file or array of images. `name` starts their ids. If `is_skippable`, it is one of several."""

    name: str
    source: ImageFile | Callable[[], Decoder]
    is_skippable: bool

    def open_decoder(self) -> Decoder:
        return self.source.open_decoder() if isinstance(self.source, ImageFile) else self.source()


@dataclass
class ReaderContext:
    """What the readers of one set share. `pixel_ranges` is filled once all of them are listed."""

    pool: DecoderPool = field(default_factory=DecoderPool)
    pixel_ranges: dict[SampleType, PixelRange] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, eq=False)
class ImageReader:
    """Read one image. A set may have millions, so it holds only references. `index` is None in a file of one image."""

    context: ReaderContext
    source: ImageFile | Decoder
    index: int | None
    header: ImageHeader

    def __call__(self, background: float, tones: Tones = "grey") -> FloatArray:
        is_image_file = self.index is None and isinstance(self.source, ImageFile)
        label = self.source.label if is_image_file else f"{self.source.label}, image {self.index or 0}"
        pixel_range = self.context.pixel_ranges[self.header.sample_type]
        return compute_levels(self.decode_image(), self.header, pixel_range, background, tones, label)

    def decode_image(self) -> DecodedImage:
        if isinstance(self.source, Decoder):
            return self.source.decode_image(self.index or 0)
        if self.index is not None:
            return self.context.pool.decode_image(self.source, self.index)
        with closing(self.source.open_decoder()) as decoder, translate_decoding_errors(decoder.label):
            return decoder.decode_image(0)


class ListedImage(NamedTuple):
    id: str
    reader: ImageReader
    time_ms: float | None


def get_source_name(images: PlainImages) -> str:
    if isinstance(images, str | os.PathLike):
        return str(images)
    return "the array" if hasattr(images, "__array__") else "the list"


def list_entries(images: PlainImages, is_selected: NameFilter, ignored_names: list[str]) -> Iterator[Entry]:
    """Yield the files and arrays of `images` in order, and append other visible files to `ignored_names`."""
    if isinstance(images, str | os.PathLike):
        yield from _list_path(Path(images), is_selected, ignored_names, None)
    elif hasattr(images, "__array__"):
        yield Entry("", _make_array_opener("the array", images), False)
    else:
        for index, image in enumerate(images):
            if not isinstance(image, str | os.PathLike):
                if not hasattr(image, "__array__"):
                    raise NeurosimError(f"Image {index} of the list is a {type(image).__name__}. Give paths or arrays.")
                yield Entry(str(index), _make_array_opener(f"array {index}", image), True)
            elif Path(image).is_dir():
                raise NeurosimError(f"{image}: is a folder. Give it alone, or list its files.")
            else:
                try:
                    yield from _list_path(Path(image), is_selected, ignored_names, str(image))
                except Stopped:
                    raise
                except NeurosimError as error:  # deferred, so that the caller can skip it like any other bad file
                    yield Entry(str(image), partial(_raise_error, error), True)


def _raise_error(error: NeurosimError) -> NoReturn:
    raise error


def _make_array_opener(label: str, array: Any) -> Callable[[], Decoder]:
    return partial(make_array_decoder, label, np.asarray(array).view)


def _list_path(path: Path, is_selected: NameFilter, ignored_names: list[str], list_name: str | None) -> Iterator[Entry]:
    path, selector = split_part(path)
    store: FileStore
    if path.is_file():
        register_input(path)
    if path.is_dir():
        store = DirectoryStore(path)
        names = store.list_names()
        register_input(path, [name for name in names if get_suffix(name) in PICTURE_SUFFIXES])
        if any(map(is_selected, names)):
            still_suffixes = IMAGE_SUFFIXES | UNSUPPORTED_SUFFIXES
            names = [name for name in names if is_selected(name) or get_suffix(name) not in still_suffixes]
        suffixes = _select_suffixes(path, names)
    elif path.suffix.lower() == ".zip":
        if selector is not None:
            raise NeurosimError(f"{path}: is read as a whole. Omit :{selector}, or unzip it.")
        store = ZipStore(path)
        names = store.list_names()
        suffixes = IMAGE_SUFFIXES
    else:
        yield Entry(list_name or path.name, ImageFile(_WORKING_DIRECTORY, str(path), selector), list_name is not None)
        return
    # A raw file or an editor's document is no loss if the same image is there in a readable format.
    has_unsupported = any(get_suffix(name) in UNSUPPORTED_SUFFIXES for name in names)
    readable_stems = _collect_stems(names, IMAGE_SUFFIXES) if has_unsupported else set()
    for name in names:
        suffix = get_suffix(name)
        if suffix in suffixes or (suffix in UNSUPPORTED_SUFFIXES and _get_stem(name) not in readable_stems):
            yield Entry(name, ImageFile(store, name), True)
        else:
            ignored_names.append(name)


def _select_suffixes(directory: Path, names: list[str]) -> frozenset[str]:
    """Return the suffixes of the one kind of file that a directory gives: stills, or else videos, or else stacks."""
    suffixes = set(map(get_suffix, names))
    if not suffixes & IMAGE_SUFFIXES:
        return VIDEO_SUFFIXES if suffixes & VIDEO_SUFFIXES else frozenset({".npy"})
    if suffixes & VIDEO_SUFFIXES:
        # The clip of a Live Photo has the name of its still.
        still_stems = _collect_stems(names, IMAGE_SUFFIXES)
        videos = [name for name in names if get_suffix(name) in VIDEO_SUFFIXES and _get_stem(name) not in still_stems]
        stills = [name for name in names if get_suffix(name) in IMAGE_SUFFIXES]
        if len(videos) > len(stills):
            raise NeurosimError(
                f"{directory}: holds {len(videos)} videos such as {videos[0]}, but also stills such as {stills[0]}, "
                "and either could be the stimuli. Move one kind to another directory."
            )
    return IMAGE_SUFFIXES


def _get_stem(name: str) -> str:
    return posixpath.splitext(name)[0].lower()


def _collect_stems(names: list[str], suffixes: frozenset[str]) -> set[str]:
    return {_get_stem(name) for name in names if get_suffix(name) in suffixes}


def list_images(entry: Entry, context: ReaderContext) -> list[ListedImage]:
    """Read the headers of one file or array, and check the size of its images."""
    source: ImageFile | Decoder
    if isinstance(entry.source, ImageFile) and not entry.source.holds_no_handle:
        source = entry.source
        contents = context.pool.list_contents(source)
    else:
        source = entry.open_decoder()
        contents = source.list_contents()
    name = escape_surrogates(entry.name)
    is_single = len(contents.headers) == 1
    images = []
    for index, header in enumerate(contents.headers):
        if contents.ids:
            image_id = contents.ids[index]
        elif not name:
            image_id = str(index)
        else:
            image_id = name if is_single else f"{name}#{index}"
        _check_size(header, image_id)
        reader = ImageReader(context, source, None if is_single else index, _intern_header(header))
        images.append(ListedImage(image_id, reader, contents.times_ms[index] if contents.times_ms else None))
    return images


@lru_cache(maxsize=4096)
def _intern_header(header: ImageHeader) -> ImageHeader:
    return header


def _check_size(header: ImageHeader, image_id: str) -> None:
    row_count, column_count = header.shape
    if row_count * column_count > MAX_PIXEL_COUNT:
        raise make_too_large_error(image_id)
    if min(row_count, column_count) < MIN_SIDE_PX:
        stack_advice = ", with the images along a stack's first axis" if "#" in image_id else ""
        raise NeurosimError(
            f"{image_id}: is too small, at {row_count} x {column_count} pixels. "
            f"Use at least {MIN_SIDE_PX} a side{stack_advice}."
        )


def is_rig_export(readers: Sequence[ImageReader]) -> bool:
    """Return whether `neurosim stimuli` wrote all these images. They use the full range, however dark they are."""
    read_file_names = cache(_read_exported_file_names)
    for reader in readers:
        if not isinstance(reader.source, ImageFile):
            return False
        directory, file_name = os.path.split(reader.source.name)
        if file_name not in read_file_names(reader.source.store, directory):
            return False
    return True


def _read_exported_file_names(store: FileStore, directory: str) -> set[str]:
    try:
        file = store.open_file(posixpath.join(directory, STIMULI))
    except OSError:
        return set()
    with io.TextIOWrapper(file, "utf-8-sig", "replace", newline="") as text:
        table = csv.DictReader(text)
        is_export = {"file", "block", "onset_ms"} <= set(table.fieldnames or ())
        return {row["file"] for row in table} if is_export else set()
