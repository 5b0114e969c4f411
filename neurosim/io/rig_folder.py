"""Stimuli as a folder for a rig: PNG files, a table of their parameters, and a table of trials."""

import csv
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from neurosim.errors import NeurosimError
from neurosim.io.resources import ordered_map, require_disk, thread_count
from neurosim.io.tables.writing import write_csv
from neurosim.model.arrays import IntArray
from neurosim.model.responder import Progress
from neurosim.model.stimuli import Stimuli

STIMULI, TRIALS = "stimuli.csv", "trials.csv"
DEPTHS = {8: np.uint8, 16: np.uint16}


def write_rig_folder(
    folder: Path,
    stimuli: Stimuli,
    frame_counts: Sequence[int],
    order: IntArray,
    bits: int,
    jobs: int | None,
    overwrite: bool,
    progress: Progress,
) -> None:
    """The table has a row for each file. A moving stimulus has a file for each frame."""
    if bits not in DEPTHS:
        raise NeurosimError(f"PNG files cannot have {bits} bits. Use 8 or 16.")
    old, ids = _replaceable(folder, overwrite), stimuli.table["id"]
    folder.mkdir(parents=True, exist_ok=True)
    pixels = sum(frame_counts) * stimuli.shapes[0][0] * stimuli.shapes[0][1]
    require_disk(pixels * bits // 8, folder / STIMULI, "Use fewer stimuli or pixels.")
    names = [
        [f"{name}.png"] if count == 1 else [f"{name}_{frame:0{len(str(count - 1))}}.png" for frame in range(count)]
        for name, count in zip(ids, frame_counts, strict=True)
    ]
    with tempfile.TemporaryDirectory(".part", ".", folder) as temporary:

        def save(index: int) -> None:
            for name, frame in zip(names[index], stimuli.luminance(index), strict=True):
                Image.fromarray(np.rint(frame * (2**bits - 1)).astype(DEPTHS[bits])).save(Path(temporary, name))

        for done, _ in enumerate(ordered_map(save, range(len(stimuli)), thread_count(jobs)), 1):
            progress("Drawing", done, len(stimuli))
        rows = (
            [name, *(column[index] for column in stimuli.table.values()), frame * stimuli.frame_ms]
            for index, files in enumerate(names)
            for frame, name in enumerate(files)
        )
        write_csv(Path(temporary, STIMULI), ["file", *stimuli.table, "onset_ms"], rows)
        shown, trial = np.unravel_index(np.argsort(order, axis=None), order.shape)
        write_csv(
            Path(temporary, TRIALS),
            ["presentation", "trial", "id"],
            zip(range(order.size), trial, ids[shown], strict=True),
        )
        for path in old:
            path.unlink()
        for path in sorted(Path(temporary).iterdir(), key=lambda path: path.suffix == ".csv"):
            shutil.move(path, folder / path.name)


def _replaceable(folder: Path, overwrite: bool) -> list[Path]:
    """Only an earlier export is ever replaced."""
    if folder.is_file():
        raise NeurosimError(f"{folder}: is a file. Name a folder.")
    present = [path for path in folder.iterdir() if not path.name.startswith(".")] if folder.exists() else []
    ours = set()
    if (folder / STIMULI).is_file():
        with (folder / STIMULI).open(encoding="utf-8", errors="replace", newline="") as file:
            reader = csv.DictReader(file)
            if {"file", "block", "onset_ms"} <= set(reader.fieldnames or ()):
                ours = {STIMULI, TRIALS, *(row["file"] for row in reader)}
    if other := next((path for path in present if path.name not in ours), None):
        raise NeurosimError(f"{folder}: holds {other.name}, which is not from an export. Choose a new or empty folder.")
    if present and not overwrite:
        raise NeurosimError(f"{folder}: already holds stimuli. Choose another folder, or add --overwrite.")
    return present
