"""Files of images: which decoder opens each, and which decoders stay open."""

import threading
import weakref
from collections import OrderedDict
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from neurosim.errors import NeurosimError
from neurosim.io.images.array_files import ARRAY_FILE_SUFFIXES, open_array_file_decoder
from neurosim.io.images.decoder import Contents, Decoder, translate_decoding_errors
from neurosim.io.images.matlab_images import open_matlab_decoder
from neurosim.io.images.pillow_formats import PillowDecoder
from neurosim.io.images.pixels import LINEAR_SUFFIXES, DecodedImage
from neurosim.io.images.stacks import make_array_decoder, map_npy
from neurosim.io.images.stores import FileStore, get_suffix
from neurosim.io.images.van_hateren import VanHaterenDecoder
from neurosim.io.images.video import VIDEO_SUFFIXES, VideoDecoder

UNSUPPORTED_SUFFIXES = frozenset({
    # camera raw
    ".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".kdc", ".mrw", ".nef", ".nrw", ".orf", ".pef",
    ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f",
    # documents of editors, and vector graphics
    ".ai", ".emf", ".eps", ".psb", ".psd", ".svg", ".svgz", ".wmf", ".xcf",
    # other raster formats
    ".czi", ".dcm", ".dds", ".dib", ".dpx", ".exr", ".fits", ".hdr", ".jxl", ".jxr", ".lif", ".lsm", ".nd2", ".pam",
    ".pct", ".pcx", ".pict", ".qoi", ".ras", ".rgb", ".sgi", ".tga", ".wdp", ".xbm", ".xpm",
})  # fmt: skip
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


@dataclass(frozen=True, slots=True)
class ImageFile:
    """A file that is not open. `selector` is the NAME of FILE:NAME."""

    store: FileStore
    name: str
    selector: str | None = None

    @property
    def label(self) -> str:
        return self.store.get_label(self.name)

    @property
    def holds_no_handle(self) -> bool:
        """Whether its decoder can be kept without a file handle."""
        return get_suffix(self.name) in (".mat", ".npy")

    def open_decoder(self) -> Decoder:
        """Videos and arrays must be in a `DirectoryStore`."""
        suffix = get_suffix(self.name)
        label = self.label
        if suffix in UNSUPPORTED_SUFFIXES:
            raise NeurosimError(
                f"{label}: is an image in a format that cannot be read ({suffix}). Export it as PNG, JPEG or TIFF, "
                "or remove it."
            )
        if suffix == ".mat":
            return open_matlab_decoder(Path(label), self.selector)
        if suffix in ARRAY_FILE_SUFFIXES:
            return open_array_file_decoder(Path(label), self.selector)
        if suffix in VIDEO_SUFFIXES:
            return VideoDecoder(Path(label), self.selector)
        if suffix == ".npy":
            self._check_no_selector()
            return make_array_decoder(label, partial(map_npy, Path(label)))
        with ExitStack() as resources:
            file = resources.enter_context(self.store.open_file(self.name))
            with translate_decoding_errors(label):
                decoder = self._open_still_decoder(file, label)
            resources.push(decoder.resources)
            decoder.resources = resources.pop_all()
            return decoder

    def _open_still_decoder(self, file: IO[bytes], label: str) -> Decoder:
        """The content decides the format, because exports often have the wrong suffix."""
        signature = file.read(64)
        file.seek(0)
        is_van_hateren = self.name.lower().endswith(LINEAR_SUFFIXES)
        if signature.startswith(_TIFF_SIGNATURES) and not is_van_hateren:
            from neurosim.io.images.tiff import TiffDecoder

            return TiffDecoder(label, file, self.selector)
        self._check_no_selector()
        if is_van_hateren:
            return VanHaterenDecoder(label, file)
        is_heif = signature[4:8] == b"ftyp" and b"avif" not in signature and b"avis" not in signature
        return PillowDecoder(label, file, is_heif)

    def _check_no_selector(self) -> None:
        if self.selector is not None:
            raise NeurosimError(f"{self.label}: has no variables, tracks or channels to select. Omit :{self.selector}.")


class DecoderPool:
    """Keep the most recently used files of several images open, so that one image does not cost a pass over all."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._decoders: OrderedDict[ImageFile, Decoder] = OrderedDict()
        weakref.finalize(self, _close_decoders, self._decoders)

    def list_contents(self, file: ImageFile) -> Contents:
        with ExitStack() as resources:
            decoder = resources.enter_context(closing(file.open_decoder()))
            with translate_decoding_errors(decoder.label):
                contents = decoder.list_contents()
            if len(contents.headers) > 1:
                resources.pop_all()
                self._add_decoder(file, decoder)
            return contents

    def decode_image(self, file: ImageFile, index: int) -> DecodedImage:
        with self._lock:
            if file not in self._decoders:
                self._add_decoder(file, file.open_decoder())
            self._decoders.move_to_end(file)
            decoder = self._decoders[file]
            try:
                with translate_decoding_errors(decoder.label):
                    return decoder.decode_image(index)
            except NeurosimError:
                self._decoders.pop(file).close()  # its state is undefined
                raise

    def _add_decoder(self, file: ImageFile, decoder: Decoder) -> None:
        if file in self._decoders:  # a list may name a file twice
            self._decoders.pop(file).close()
        while len(self._decoders) >= decoder.max_open_count:
            self._decoders.popitem(last=False)[1].close()
        self._decoders[file] = decoder


def _close_decoders(decoders: OrderedDict[ImageFile, Decoder]) -> None:
    for decoder in decoders.values():
        decoder.close()
