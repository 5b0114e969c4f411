"""The user's images as a lazy list, from a file, a directory tree, a zip, a video, a stack or arrays."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from neurosim.errors import BadImage, NeurosimError
from neurosim.io.images.listing import (
    ImageReader,
    NameFilter,
    ReaderContext,
    get_source_name,
    is_rig_export,
    list_entries,
    list_images,
)
from neurosim.io.images.source import Images as Images
from neurosim.io.images.source import get_pixel_max, unwrap_images
from neurosim.io.images.white_level import decide_pixel_ranges
from neurosim.io.resources import ordered_map, thread_count
from neurosim.model.arrays import FloatArray, Scalar, Shape
from neurosim.model.network import Retina
from neurosim.model.responder import Progress
from neurosim.model.stimuli import Stimuli
from neurosim.runtime.text import escape_surrogates
from neurosim.stimuli.views import Fit, fit_picture, fitted_shape


@dataclass(frozen=True, slots=True)
class Picture:
    """One image, not yet decoded. `read(background, tones="grey")` gives its levels, (row, column[, colour]).

    `time_ms` is its presentation time in a video. `frame_ms` is the median frame interval of the video, animation
    or TIFF time series that it belongs to, and None for a still.
    """

    id: str
    shape: Shape
    read: Callable[..., FloatArray]
    time_ms: float | None = None
    frame_ms: float | None = None

    @property
    def is_video(self) -> bool:
        return self.time_ms is not None

    @property
    def is_frame(self) -> bool:
        """Whether its file marks it as part of a time sequence."""
        return self.is_video or self.frame_ms is not None

    def planes(self, background: float, colour: bool) -> FloatArray:
        """Return (channel, row, column), with three channels if `colour` is true and the image has colour."""
        levels = self.read(background, "colour") if colour else self.read(background)
        return np.moveaxis(np.atleast_3d(levels), 2, 0)


@dataclass(frozen=True)
class Pictures:
    origin: str
    items: list[Picture]
    passed_over: list[str]  # visible files that are not read
    skipped: dict[str, str] = field(default_factory=dict)  # the error of each bad image that was skipped

    @property
    def summary(self) -> dict[str, Scalar]:
        summary: dict[str, Scalar] = {}
        if self.passed_over:
            summary["files_passed_over"] = len(self.passed_over)
            summary["first_passed_over"] = escape_surrogates(self.passed_over[0])
        if self.skipped:
            summary["images_skipped"] = len(self.skipped)
            summary["first_skipped"] = next(iter(self.skipped))
        return summary


def open_pictures(
    images: Images, is_selected: NameFilter = bool, skip_bad: bool = False, *, requires_white_level: bool = True
) -> Pictures:
    """List the images in natural order, check their headers, and decide their white level.

    In a directory, only the images whose paths satisfy `is_selected` are listed. A caller that standardises each image
    sets `requires_white_level` to false, and an ambiguous white level is then no error.
    """
    source_name = get_source_name(unwrap_images(images))
    context = ReaderContext()
    items: list[Picture] = []
    readers: list[ImageReader] = []
    ignored_names: list[str] = []
    skipped = {}
    for entry in list_entries(unwrap_images(images), is_selected, ignored_names):
        try:
            listed = list_images(entry, context)
        except (NeurosimError, OSError) as error:
            if entry.is_skippable and skip_bad:
                skipped[escape_surrogates(entry.name)] = escape_surrogates(str(error))
                continue
            if entry.is_skippable and isinstance(error, NeurosimError):
                raise BadImage(str(error)) from None
            raise
        for image_id, reader, time_ms in listed:
            items.append(Picture(image_id, _intern_shape(reader.header.shape), reader, time_ms, reader.header.frame_ms))
            readers.append(reader)
    pictures = _check_not_empty(Pictures(source_name, items, ignored_names, skipped))
    context.pixel_ranges = decide_pixel_ranges(
        readers, get_pixel_max(images), source_name, is_rig_export,
        allow_ambiguous=not requires_white_level, check_floats=skip_bad,
    )  # fmt: skip
    return pictures


def _check_not_empty(pictures: Pictures) -> Pictures:
    if pictures.items:
        return pictures
    if pictures.skipped:
        first_error = next(iter(pictures.skipped.values()))
        raise NeurosimError(f"{pictures.origin}: all its images are bad. The first: {first_error}")
    ignored_names = pictures.passed_over
    others = f", only {len(ignored_names)} other files such as {ignored_names[0]}" if ignored_names else ""
    raise NeurosimError(
        f"{pictures.origin}: holds no images{others}. Give PNG, JPEG or TIFF files, a video, or the file of a stack."
    )


def drop_bad_pictures(
    pictures: Pictures, check: Callable[[Picture], object], jobs: int | None, progress: Progress
) -> Pictures:
    """Move the pictures for which `check` raises an error from `items` to `skipped`."""

    def find_error(item: Picture) -> str:
        try:
            check(item)
        except (NeurosimError, OSError) as error:
            return escape_surrogates(str(error))
        return ""

    valid_items = []
    skipped = dict(pictures.skipped)
    for index, message in enumerate(ordered_map(find_error, pictures.items, thread_count(jobs))):
        if message:
            skipped[pictures.items[index].id] = message
        else:
            valid_items.append(pictures.items[index])
        progress("Checking images", index + 1, len(pictures.items))
    return _check_not_empty(replace(pictures, items=valid_items, skipped=skipped))


def as_stimuli(items: Sequence[Picture], retina: Retina, fit: Fit) -> Stimuli:
    size_px = retina.shape[0]

    def read_frames(index: int) -> FloatArray:
        planes = items[index].planes(retina.background, retina.colour)
        return np.array([[fit_picture(plane, fit, size_px, retina.background) for plane in planes]])

    return Stimuli(
        {"id": np.array([item.id for item in items], object)},
        read_frames,
        [_intern_shape(fitted_shape(item.shape, fit, size_px)) for item in items],
        retina.pixels_per_deg,
        retina.background,
    )


@lru_cache(maxsize=4096)
def _intern_shape(shape: Shape) -> Shape:
    """Return one tuple for all the images of a shape."""
    return shape


def file_of(picture_id: str) -> str:
    return re.sub(r"#\d+$", "", picture_id)
