"""The protocols that compare a model with published recordings."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from neurosim.datasets import published_recordings
from neurosim.errors import NeurosimError
from neurosim.experiments.comparison.options import ComparisonProtocol
from neurosim.experiments.comparison.runner import Compared, Comparer
from neurosim.experiments.comparison.scenes import Scenes
from neurosim.experiments.outcome import Outcome
from neurosim.io.pictures import Pictures, open_pictures
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.groups import read_groups
from neurosim.io.recordings.options import ReaderOptions
from neurosim.io.recordings.responses import read_responses
from neurosim.model.recordings import Shown


def run_comparison(protocol: ComparisonProtocol, origin: str, comparer: Comparer, files: list[Path]) -> Outcome:
    """`files` are what `published_recordings.find` found of the protocol's recordings."""
    if protocol.recordings == "kriegeskorte":
        return _kriegeskorte(comparer, files).outcome
    if not files:
        raise NeurosimError(
            f"{origin}: needs {published_recordings.SETS['cowley'].words}. Give their folder with --data."
        )
    return _cowley(protocol, comparer, files).outcome


def _cowley(protocol: ComparisonProtocol, comparer: Comparer, files: list[Path]) -> Compared:
    parts = {}
    for day, (images, responses) in published_recordings.cowley_days(files).items():
        scenes = Scenes.of_pictures(open_pictures(images))
        axes = ("neuron", "stimulus", "repeat")[: 3 if "raw" in responses.name else 2]
        context = ReadContext(scenes.shown, ReaderOptions(axes=axes))
        recordings = replace(read_responses(responses, context), origin=responses.name)
        parts[f"day_{day}"] = comparer.with_responses(scenes, recordings)
        if day in protocol.blocks:
            labels = read_groups(protocol.blocks[day], context, {})
            parts[f"day_{day}_blocks"] = comparer.with_responses(scenes, recordings, labels)
    return comparer.joined(parts, "V4", [name for name in parts if name.endswith("_blocks")])


def _kriegeskorte(comparer: Comparer, files: list[Path]) -> Compared:
    """Without the images, the two species are still compared with each other."""
    matrices = published_recordings.it_dissimilarities()
    count = len(matrices["monkey_it"])
    if files:
        scenes = Scenes.of_pictures(open_pictures(files[0]))
        if len(scenes.shown) != count:
            raise NeurosimError(f"{files[0]}: holds {len(scenes.shown)} images, not {count}. Download it again.")
    else:
        shown, comparer = Shown("the 92 images", {"id": np.arange(count).astype(str)}), replace(comparer, sources=())
        scenes = Scenes(shown, Pictures(shown.origin, [], []), np.arange(count))
    parts = {
        name: comparer.with_matrix(scenes, matrices[name], name.replace("_it", " IT"), other_species=matrices[other])
        for name, other in zip(matrices, reversed(matrices), strict=True)
    }
    return comparer.joined(parts, "IT")
