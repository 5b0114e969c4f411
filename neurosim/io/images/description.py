"""How a set of images would be read, for `neurosim inspect`."""

from collections import defaultdict
from contextlib import closing

from neurosim.errors import NeurosimError, format_name_list
from neurosim.io.images.decoder import DescriptionRow, translate_decoding_errors
from neurosim.io.images.listing import (
    Entry,
    ListedImage,
    ReaderContext,
    get_source_name,
    is_rig_export,
    list_entries,
    list_images,
)
from neurosim.io.images.pixels import PixelRange, SampleType
from neurosim.io.images.source import Images, get_pixel_max, unwrap_images
from neurosim.io.images.stores import get_suffix
from neurosim.io.images.white_level import decide_pixel_ranges

MAX_DETAILED_FILE_COUNT = 5  # in larger sets, pages and tracks are listed only for files that cannot be read
MAX_ERROR_COUNT = 20


def describe_images(images: Images) -> list[DescriptionRow]:
    """Return the name, role and detail of each page, variable, track and kind of file.

    The roles are image, video, ids, alpha, thumbnail, candidate, ignored, white level and error. Whatever would make
    `open_pictures` raise an error gives a row with the role error, next to the candidates.
    """
    source_name = get_source_name(unwrap_images(images))
    ignored_names: list[str] = []
    try:
        entries = list(list_entries(unwrap_images(images), bool, ignored_names))
    except NeurosimError as error:
        return [(source_name, "error", str(error))]
    context = ReaderContext()
    listed: list[ListedImage] = []
    part_rows: list[DescriptionRow] = []
    error_rows: list[DescriptionRow] = []
    for entry in entries:
        is_detailed = len(entries) <= MAX_DETAILED_FILE_COUNT
        try:
            listed += list_images(entry, context)
        except (NeurosimError, OSError) as error:
            error_rows.append((entry.name or source_name, "error", str(error)))
            is_detailed = len(error_rows) <= MAX_ERROR_COUNT
        if is_detailed:
            part_rows += _describe_parts(entry, has_prefix=len(entries) > 1)
    if len(error_rows) > MAX_ERROR_COUNT:
        error_rows[MAX_ERROR_COUNT:] = [(f"{len(error_rows) - MAX_ERROR_COUNT} more files", "error", "cannot be read")]
    rows = part_rows + _summarize_images(listed) + _summarize_ignored(ignored_names) + error_rows
    if not entries:
        return [*rows, (source_name, "error", f"{source_name}: holds no images.")]
    try:
        readers = [image.reader for image in listed]
        pixel_max = get_pixel_max(images) if listed else None
        pixel_ranges = decide_pixel_ranges(readers, pixel_max, source_name, is_rig_export, check_floats=True)
    except NeurosimError as error:
        return [*rows, ("white level", "error", str(error))]
    return rows + [_describe_range(*item) for item in pixel_ranges.items()]


def _describe_parts(entry: Entry, has_prefix: bool) -> list[DescriptionRow]:
    try:
        with closing(entry.open_decoder()) as decoder, translate_decoding_errors(decoder.label):
            rows = decoder.describe_parts()
    except NeurosimError, OSError:
        return []  # the entry has its error row
    return [(f"{entry.name}: {name}" if has_prefix else name, role, detail) for name, role, detail in rows]


def _summarize_images(listed: list[ListedImage]) -> list[DescriptionRow]:
    """Return one row for the images that differ in nothing but their shape."""
    groups: dict[object, list[ListedImage]] = defaultdict(list)
    for image in listed:
        header = image.reader.header
        groups[header.sample_type, header.orientation, header.pixel_aspect, header.frame_ms].append(image)
    rows = []
    for group in groups.values():
        name = group[0].id if len(group) == 1 else f"{group[0].id} to {group[-1].id} ({len(group):,} images)"
        detail = str(group[0].reader.header)
        shape_count = len({image.reader.header.shape for image in group})
        if shape_count > 1:
            detail += f"; {shape_count:,} shapes in all"
        rows.append((name, "image" if group[0].time_ms is None else "video", detail))
    return rows


def _summarize_ignored(names: list[str]) -> list[DescriptionRow]:
    groups = defaultdict(list)
    for name in names:
        groups[get_suffix(name)].append(name)
    return [(format_name_list(group, 2), "ignored", "not read as a stimulus") for group in groups.values()]


def _describe_range(sample_type: SampleType, pixel_range: PixelRange) -> DescriptionRow:
    detail = f"black is {pixel_range.black:.10g}, white is {pixel_range.white:.10g}"
    is_stated = sample_type.white_level == pixel_range.white
    return f"{sample_type.dtype} pixels", "white level", f"{detail}, as the format states" if is_stated else detail
