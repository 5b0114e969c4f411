"""JPEG, PNG, HEIF and the other formats that Pillow opens."""

import struct
from dataclasses import replace
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageFile

from neurosim.io.images.decoder import Contents, Decoder, compute_median_interval
from neurosim.io.images.pixels import BILEVEL, FIXED_8_BIT, DecodedImage, ImageHeader, Orientation, Raster, SampleType

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "JPEG2000", "AVIF")  # none starts another program
_PHOTOGRAPHIC_FORMATS = ("JPEG", "MPO", "HEIF", "AVIF")  # lossy, so they hold no labels or camera counts
_PNG_SIGNATURE_BYTES = 8
_PNG_METADATA_CHUNKS = (b"eXIf", b"tEXt", b"zTXt", b"iTXt")


class PillowDecoder(Decoder):
    def __init__(self, label: str, file: IO[bytes], is_heif: bool) -> None:
        super().__init__(label)
        self._file = file
        self._image = _open_heif(file) if is_heif else Image.open(file, formats=_FORMATS)
        # Pillow discards its decoding parameters when it loads the image.
        self._tile = self._image.tile[0] if self._image.tile else None
        is_preview_container = self._image.format == "MPO"
        self._frame_count = 1 if is_preview_container else getattr(self._image, "n_frames", 1)
        # An animated PNG may start with a fallback image that is not part of the animation.
        self._first_frame = 1 if self._frame_count > 1 and self._image.info.get("default_image") else 0

    def list_contents(self) -> Contents:
        image = self._image
        is_animation = self._frame_count > 1 and image.format != "HEIF"
        headers = []
        durations_ms = []
        for frame in range(self._first_frame, self._frame_count):
            image.seek(frame)
            headers.append(ImageHeader((image.height, image.width), self._get_sample_type(), self._read_orientation()))
            if is_animation:
                image.load()  # WebP and AVIF give the duration only then
                durations_ms.append(image.info.get("duration", 0))
        if is_animation:
            frame_ms = compute_median_interval(durations_ms)
            headers = [replace(header, frame_ms=frame_ms) for header in headers]
        return Contents(headers)

    def decode_image(self, index: int) -> DecodedImage:
        image = self._image
        image.seek(self._first_frame + index)
        if self._is_16_bit_png():
            from imagecodecs import png_decode  # Pillow drops transparency, and the bits of 12-bit colour

            self._file.seek(0)
            pixels = np.atleast_3d(png_decode(self._file.read()))
            return Raster(pixels, is_colour_png=pixels.shape[2] >= 3)
        if self._is_16_bit_binary_pnm():
            assert self._tile is not None
            shape = image.height, image.width, len(image.getbands())
            self._file.seek(self._tile.offset)
            return Raster(np.frombuffer(self._file.read(2 * int(np.prod(shape))), ">u2").reshape(shape))
        if image.mode.startswith("I"):
            return Raster(np.atleast_3d(np.asarray(image, np.uint16)))
        if image.mode == "F" or (image.mode == "1" and not image.has_transparency_data):
            return Raster(np.atleast_3d(np.asarray(image)))
        if image.has_transparency_data:
            return image.convert("RGBA")
        if image.mode not in ("L", "RGB"):
            return image.convert("RGB")
        image.load()
        return image.copy() if self._frame_count > 1 else image

    def _get_sample_type(self) -> SampleType:
        image = self._image
        if image.format in _PHOTOGRAPHIC_FORMATS and not image.mode.startswith("I"):
            return FIXED_8_BIT
        if image.mode == "1" and not image.has_transparency_data:
            return BILEVEL
        if image.mode == "F":
            return SampleType("float32")
        maxval = self._get_pnm_maxval()
        if maxval not in (None, 255, 65535):
            if self._is_16_bit_binary_pnm():
                return SampleType("uint16", maxval, is_fixed=True)
            # Pillow has scaled the samples by maxval.
            return SampleType("uint16", 65535, is_fixed=True) if image.mode == "I" else FIXED_8_BIT
        is_16_bit = image.mode.startswith("I") or self._is_16_bit_png() or self._is_16_bit_binary_pnm()
        return SampleType("uint16" if is_16_bit else "uint8")

    def _is_16_bit_png(self) -> bool:
        is_still_png = self._image.format == "PNG" and self._frame_count == 1
        return is_still_png and self._tile is not None and str(self._tile.args).endswith(";16B")

    def _get_pnm_maxval(self) -> int | None:
        """Return None for other formats, and where Pillow reads the samples without scaling them."""
        if self._image.format != "PPM" or self._tile is None or self._tile.codec_name == "raw":
            return None
        return int(self._tile.args[-1]) if isinstance(self._tile.args, tuple) else None

    def _is_16_bit_binary_pnm(self) -> bool:
        return (self._get_pnm_maxval() or 0) > 255 and self._tile is not None and self._tile.codec_name == "ppm"

    def _read_orientation(self) -> Orientation:
        # The PNG plug-in's own method decodes the whole image, to reach any metadata behind it.
        can_skip_decoding = self._image.format == "PNG" and not _may_have_trailing_metadata(self._file)
        exif = Image.Image.getexif(self._image) if can_skip_decoding else self._image.getexif()
        return Orientation.from_exif(exif.get(ExifTags.Base.Orientation))


def _open_heif(file: IO[bytes]) -> ImageFile.ImageFile:
    """libheif applies rotation and mirroring, and the plug-in resets the EXIF orientation."""
    from pillow_heif.as_plugin import HeifImageFile

    return HeifImageFile(file)  # type: ignore[no-untyped-call]


def _may_have_trailing_metadata(file: IO[bytes]) -> bool:
    """Return whether a PNG file has EXIF or text chunks behind its pixels, or is truncated."""
    position = file.tell()
    file.seek(_PNG_SIGNATURE_BYTES)
    is_behind_pixels = False
    try:
        while len(chunk_header := file.read(8)) == 8:
            length, kind = struct.unpack(">I4s", chunk_header)
            if kind == b"IEND":
                return False
            if is_behind_pixels and kind in _PNG_METADATA_CHUNKS:
                return True
            is_behind_pixels |= kind == b"IDAT"
            file.seek(length + 4, 1)  # the data and its checksum
        return True
    finally:
        file.seek(position)
