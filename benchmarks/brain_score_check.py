"""Score the Brain-Score adapter with the real package, on local pictures and made-up neurons.

    BRAIN_SCORE_ENVIRONMENT/bin/python benchmarks/brain_score_check.py PHOTOGRAPHS .venv/bin/neurosim

The neurons are noisy mixtures of the model's V4. So V4 must predict them, and must not once they are shuffled.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

os.environ["RESULTCACHING_DISABLE"] = "1"
os.environ["BRAINSCORE_HOME"] = (home := tempfile.TemporaryDirectory()).name
sys.path.append(str(Path(__file__).parents[1] / "neurosim" / "adapters"))

from brain_score import NeuroidAssembly, VentralStream
from brainscore_core import Score
from brainscore_core.supported_data_standards.brainio.stimuli import StimulusSet
from brainscore_vision.benchmark_helpers.neural_common import NeuralBenchmark
from brainscore_vision.benchmark_helpers.screen import place_on_screen
from brainscore_vision.metrics.regression_correlation import (
    CrossRegressedCorrelation,
    pearsonr_correlation,
    pls_regression,
)

COUNT, NEURONS = 200, 30
files = sorted(Path(sys.argv[1]).rglob("*.jpg"))
files = files[:: len(files) // COUNT][:COUNT]
ids = [f"picture{number}" for number in range(COUNT)]
stimuli = StimulusSet({"stimulus_id": ids, "object_name": [f"kind{number % 4}" for number in range(COUNT)]})
stimuli.stimulus_paths, stimuli.identifier = dict(zip(ids, files, strict=True)), "local"

model = VentralStream("ventral-small", sys.argv[2])
model.start_recording("V4", [(70, 170), (170, 270)])
rates = model.look_at(place_on_screen(stimuli, model.visual_degrees(), model.visual_degrees()))
assert rates.dims == ("presentation", "neuroid", "time_bin") and list(rates["stimulus_id"].values) == ids
rng, v4 = np.random.default_rng(0), rates.values[..., 0]
mixed = np.linalg.svd(v4 - v4.mean(0), full_matrices=False)[0][:, :5] @ rng.normal(size=(5, NEURONS))
cells = mixed / mixed.std(0) + rng.normal(0, 0.3, mixed.shape)

scores = {}
for name, responses in ("as recorded", cells), ("shuffled", rng.permutation(cells)):
    coords = {key: ("presentation", stimuli[key].to_numpy()) for key in stimuli.columns}
    coords |= {"neuroid_id": ("neuroid", range(NEURONS)), "region": ("neuroid", ["V4"] * NEURONS)}
    coords |= {"time_bin_start": ("time_bin", [70]), "time_bin_end": ("time_bin", [170])}
    assembly = NeuroidAssembly(responses[..., None], coords=coords, dims=["presentation", "neuroid", "time_bin"])
    assembly = assembly.squeeze("time_bin")
    assembly.attrs["stimulus_set"] = stimuli
    metric = CrossRegressedCorrelation(pls_regression(), pearsonr_correlation())
    benchmark = NeuralBenchmark(
        name, assembly, metric, model.visual_degrees(), 1, ceiling_func=lambda: Score(1.0), version=1, parent="V4"
    )
    scores[name] = float(benchmark(model).raw)
    print(f"{model.identifier}, {name}: r = {scores[name]:.2f}")
assert scores["as recorded"] > 0.8 > 0.2 > abs(scores["shuffled"])
