"""A neurosim model for Brain-Score, which needs an older Python and NumPy than neurosim does.

So this file stands alone: copy it to Brain-Score's side. It runs the `neurosim` command of another environment.
"""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from brainscore_core.supported_data_standards.brainio.assemblies import NeuroidAssembly
from brainscore_vision.model_interface import BrainModel


class VentralStream(BrainModel):  # type: ignore[misc]
    """`command` is the path of the `neurosim` program. A region is the model's area, unless `layers` has an entry.

    Retinotopic layers are averaged down to `grid`. Every time bin gets the steady state.
    """

    def __init__(
        self,
        model: str = "ventral",
        command: str = "neurosim",
        layers: Mapping[str, str] | None = None,
        grid: int = 4,
    ) -> None:
        self._model, self._command, self._layers, self._grid = model, command, layers or {}, grid
        self._shown = self._run("show", model)
        self._region, self._time_bins = "", list[Sequence[int]]()

    @property
    def identifier(self) -> str:
        """Brain-Score keeps results under it, so it changes with the weights."""
        chosen = "".join(f"-{region}={names}" for region, names in sorted(self._layers.items()))
        return f"neurosim-{Path(self._model).stem}-{self._shown['weights_hash'][:8]}-grid{self._grid}{chosen}"

    def visual_degrees(self) -> float:
        return float(self._shown["field_deg"])

    def start_task(self, task: str, fitting_stimuli: Any = None) -> None:
        if task != BrainModel.Task.passive:
            raise NotImplementedError(f"{self.identifier} has neurons and no behaviour. Use a neural benchmark.")

    def start_recording(self, recording_target: str, time_bins: Sequence[Sequence[int]]) -> None:
        self._region, self._time_bins = str(recording_target), list(time_bins)

    def look_at(self, stimuli: Any, number_of_trials: int = 1, require_variance: bool = False) -> Any:
        """`stimuli` is a StimulusSet, or a list of files. The model has no noise, so trials are all alike."""
        if not self._region:
            raise RuntimeError("Nothing is being recorded. Call start_recording first.")
        if hasattr(stimuli, "get_stimulus"):
            files = [stimuli.get_stimulus(name) for name in stimuli["stimulus_id"]]
            labels = {key: stimuli[key].to_numpy() for key in stimuli.columns}
        else:
            files, labels = stimuli, {"stimulus_id": np.array([str(file) for file in stimuli])}
        rates, units = self._respond(files)
        coords = {key: ("presentation", column) for key, column in (labels | {"presented": range(len(files))}).items()}
        coords |= {key: ("neuroid", column) for key, column in units.items()}
        if len(self._time_bins) < 2:
            return NeuroidAssembly(rates, coords=coords, dims=["presentation", "neuroid"])
        starts, ends = np.transpose(self._time_bins)
        coords |= {"time_bin_start": ("time_bin", starts), "time_bin_end": ("time_bin", ends)}
        rates = np.repeat(rates[..., None], len(starts), 2)
        return NeuroidAssembly(rates, coords=coords, dims=["presentation", "neuroid", "time_bin"])

    def _respond(self, files: Sequence[Any]) -> tuple[Any, dict[str, Any]]:
        chosen = ["--layers", self._layers[self._region]] if self._region in self._layers else ["--areas", self._region]
        with tempfile.TemporaryDirectory() as folder:
            (images := Path(folder, "images")).mkdir()
            for number, file in enumerate(files):
                shutil.copyfile(file, images / f"{number}{Path(file).suffix}")
            output = Path(folder, "out.h5")
            summary = self._run("extract", self._model, images, "-o", output, "--grid", self._grid, *chosen)
            if summary["stimuli"] != len(files):
                raise RuntimeError(f"{len(files)} files gave {summary['stimuli']} pictures. Give still images.")
            with h5py.File(output) as result:
                layers = {name: rates[()] for name, rates in result["responses"].items()}
        pairs = [(name, unit) for name, rates in layers.items() for unit in range(rates.shape[1])]
        units = {"neuroid_id": [f"{name}_{unit}" for name, unit in pairs], "layer": [name for name, _ in pairs]}
        return np.hstack(list(layers.values())), units | {"region": [self._region] * len(pairs)}

    def _run(self, *words: object) -> dict[str, Any]:
        done = subprocess.run([self._command, *map(str, words), "--json"], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr.strip().splitlines()[-1])
        return dict(json.loads(done.stdout))
