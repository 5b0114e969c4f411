"""Results for other programs."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from neurosim.api.arguments import Names, apply_pixel_max, split_names
from neurosim.api.recording import record_call
from neurosim.errors import NeurosimError, suggest
from neurosim.io.files import claim_output, whole_file
from neurosim.io.pictures import Images, Picture, open_pictures
from neurosim.io.resources import require_disk, require_memory
from neurosim.io.results import read_result
from neurosim.io.tables.writing import write_csv
from neurosim.model.recordings import CELLS
from neurosim.model.result import Result

MAX_VALUES = {".csv": 10**8, ".mat": 2 * 10**8, ".nwb": math.inf}  # MATLAB's variables end at 2 GB
_OPTIONS = {"--spikes": ".csv", "--analysis": ".csv", "--stimuli": ".nwb"}


@record_call
def export(
    result: str | Path | Result,
    output: str | Path,
    *,
    layers: Names = (),
    part: str | None = None,
    spikes: bool = False,
    analysis: str | None = None,
    stimuli: Images | None = None,
    pixel_max: float | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write a result, or one `part` of it, in the format that `output` ends in: .nwb, .csv or .mat. Return the files.

    A CSV file holds the rates, or with `spikes` their counts, or one `analysis`. An NWB file also holds the pictures
    if `stimuli` says where they are.
    """
    if (suffix := (path := Path(output)).suffix.lower()) not in MAX_VALUES:
        raise NeurosimError(f"{path}: is no format that can be exported. End its name in {', '.join(MAX_VALUES)}.")
    for (option, own), given in zip(_OPTIONS.items(), (spikes, analysis, stimuli is not None), strict=True):
        if given and suffix != own:
            raise NeurosimError(f"{option} is for {own} files. Leave it out.")
    if analysis and layers:
        raise NeurosimError("--layers has no effect on --analysis, which is exported whole. Remove it.")
    stimuli = apply_pixel_max(stimuli, pixel_max)
    origin = "The result" if isinstance(result, Result) else f"{result}:"
    claim_output(path, overwrite)
    opened = result if isinstance(result, Result) else read_result(result)
    if part is not None:
        if part not in opened.parts:
            raise NeurosimError(f"{origin} has no part {part}. " + suggest(part, opened.parts or ["no --part"]))
        opened = opened.parts[part]
    chosen = [] if analysis else list(dict.fromkeys(split_names(layers))) or list(opened)
    for name in set(chosen) - set(opened):
        raise NeurosimError(f"{origin} has no layer {name}. " + suggest(name, list(opened) or ["no --layers"]))
    if not chosen and (spikes or suffix == ".nwb"):
        remedy = f"Name a --part: {', '.join(opened.parts)}." if opened.parts else "Export its findings as .mat."
        raise NeurosimError(f"{origin} holds no responses. {remedy}")
    if suffix == ".nwb" and CELLS in chosen:
        raise NeurosimError(f"{origin} holds recorded cells, and NWB export is for simulations. Use .csv or .mat.")
    _require_room(opened, chosen, path)

    if suffix == ".csv":
        from neurosim.io.export.spreadsheet import sheets

        found = sheets(opened, path, chosen, spikes, analysis)
        with ExitStack() as stack:
            for file, temporary in {one: stack.enter_context(whole_file(one, overwrite)) for one in found}.items():
                write_csv(temporary, *found[file])
        return list(found)
    if suffix == ".nwb" and not find_spec("pynwb"):
        raise NeurosimError('NWB files need pynwb. In neurosim\'s folder, run: pip install ".[nwb]"')
    with whole_file(path, overwrite) as temporary:
        if suffix == ".mat":
            from neurosim.io.export.matlab import write_matlab

            write_matlab(opened, temporary, chosen)
        else:
            from neurosim.io.export.nwb import write_nwb

            write_nwb(opened, temporary, chosen, [] if stimuli is None else _pictures(opened, stimuli))
    return [path]


def _require_room(result: Result, layers: Sequence[str], path: Path) -> None:
    def count(one: Result, names: Sequence[str]) -> int:
        within = sum(count(part, list(part)) for part in one.parts.values() if suffix == ".mat")
        return within + sum(math.prod(one.layers[name]) for name in names)

    suffix, remedy = path.suffix.lower(), "Choose fewer --layers, or read the HDF5 file itself."
    if (values := count(result, layers)) > MAX_VALUES[suffix]:
        raise NeurosimError(f"{path}: would hold {values:,} values, and the limit is {MAX_VALUES[suffix]:,}. {remedy}")
    require_memory(20 * values, f"Writing {path}", remedy)
    require_disk(values * (14 if suffix == ".csv" else 8 if result.spiking else 4), path, remedy)


def _pictures(result: Result, stimuli: Images) -> list[Picture]:
    if np.max(result.stimuli.get("frames", 1)) > 1:
        raise NeurosimError("NWB gets one picture a trial, and these stimuli are sequences. Leave --stimuli out.")
    pictures = open_pictures(stimuli, skip_bad=bool(result.skipped))
    known = {item.id: item for item in pictures.items}
    for name in (name for name in result.stimuli["id"] if name not in known):
        raise NeurosimError(f"{pictures.origin}: lacks {name}. Give the images that the result was made from.")
    chosen = [known[name] for name in result.stimuli["id"]]
    require_memory(4 * sum(math.prod(one.shape) for one in chosen), "Holding the pictures", "Leave --stimuli out.")
    return chosen
