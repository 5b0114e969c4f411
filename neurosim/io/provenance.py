"""The group /provenance of a result or model: the command that made it, its options and its inputs."""

import json
import os
from pathlib import Path

import h5py
import numpy as np

from neurosim.io.arrays import read_table, write_table
from neurosim.model.provenance import Provenance
from neurosim.runtime.inputs import CommandRecord
from neurosim.runtime.text import escape_surrogates


def write_provenance(file: h5py.Group, record: CommandRecord) -> None:
    group = file.create_group("provenance", track_order=True)
    directory = Path.cwd()
    output_directory = record.output_path.resolve().parent if record.output_path else directory
    is_same_drive = output_directory.drive == directory.drive
    group.attrs["command"] = record.command
    group.attrs["options"] = json.dumps(record.options)
    group.attrs["directory"] = escape_surrogates(str(directory))
    group.attrs["relative_directory"] = escape_surrogates(
        os.path.relpath(directory, output_directory) if is_same_drive else "."
    )
    paths = sorted(record.digests)
    columns = {"path": list(map(escape_surrogates, paths)), "sha256": [record.digests[path] for path in paths]}
    write_table(
        group.create_group("inputs", track_order=True), {key: np.array(v, object) for key, v in columns.items()}
    )


def read_provenance(file: h5py.Group) -> Provenance | None:
    if "provenance" not in file:
        return None
    attributes = file["provenance"].attrs
    columns = read_table(file["provenance/inputs"])
    return Provenance(
        attributes["command"],
        json.loads(attributes["options"]),
        dict(zip(columns["path"], columns["sha256"], strict=True)),
        attributes["directory"],
        attributes["relative_directory"],
    )
