"""Shows how a file would be read."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from neurosim.api.arguments import Names, Pair, apply_pixel_max
from neurosim.api.comparisons import load_scenes
from neurosim.api.reader_options import parse_reader_options
from neurosim.errors import NeurosimError, suggest
from neurosim.io.pictures import Images
from neurosim.io.recordings.options import Assignments
from neurosim.io.recordings.sources import Source
from neurosim.model.recordings import Shown

if TYPE_CHECKING:
    from neurosim.io.inspection import Inspection


def inspect(
    source: Source,
    *,
    stimuli: Images | Mapping[str, Any] | None = None,
    kind: str | None = None,
    units: Source | None = None,
    window_ms: Pair | None = None,
    baseline_ms: Pair | None = None,
    axes: Names = (),
    variable: str | None = None,
    columns: Assignments | None = None,
    neurons: Names = (),
    where: Assignments | None = None,
    order: str | None = None,
    pixel_max: float | None = None,
) -> Inspection:
    """Return the role of every column, variable or page of `source`, and the error that reading it would raise.

    `kind` is responses, units, rdm, features or images; by default it is inferred. With `stimuli`, the file is also
    matched to them. The other keywords are those of `compare`.
    """
    from neurosim.io.inspection import KINDS, infer_kind, inspect_images, inspect_recordings
    from neurosim.io.recordings.context import ReadContext

    options = parse_reader_options(
        variable=variable, axes=axes, window_ms=window_ms, baseline_ms=baseline_ms, columns=columns, neurons=neurons,
        where=where, order=order,
    )  # fmt: skip
    if kind is not None and kind not in KINDS:
        raise NeurosimError(f"--kind is {kind}. {suggest(kind, KINDS)}")
    has_recording_options = stimuli is not None or units is not None or bool(options.list_effects())
    kind = kind or infer_kind(source, may_be_images=not has_recording_options)
    if kind == "images":
        if has_recording_options:
            raise NeurosimError("Only --pixel-max has an effect on images. Remove the other options.")
        return inspect_images(apply_pixel_max(source, pixel_max))
    if stimuli is None:
        apply_pixel_max(None, pixel_max)
        shown = Shown("the stimuli", {"id": np.array([], object)})
    else:
        shown = load_scenes(stimuli, {}, 0, pixel_max).shown
    return inspect_recordings(source, kind, ReadContext(shown, options), units)
