"""The public verbs, one for each command.

Wherever they appear: `model` is a bundled name, a model file or a `Model`. `images` is a file, a folder tree, a zip,
a video, a .npy stack, an array, or a list of files or arrays. A result stays in memory unless `output` names a file.
`settings` replace values of the network or protocol by dotted key. `jobs` is the number of threads.
`scheduler` is the address of a Dask scheduler. A long job that is stopped keeps its work in OUTPUT.unfinished, and the
same call goes on from there. `overwrite` discards the work of a different job, unless `resume` is set.
"""

from neurosim.api.comparisons import compare
from neurosim.api.dynamics import build_circuit, simulate
from neurosim.api.experiments import draw_stimuli, run
from neurosim.api.exports import export
from neurosim.api.inspection import inspect
from neurosim.api.learning import learn
from neurosim.api.models import import_patches, list_bundled, show
from neurosim.api.recognition import classify, fetch, predict
from neurosim.api.reports import demo, write_report
from neurosim.api.reruns import rerun
from neurosim.api.responses import extract
from neurosim.engines import make_engine
from neurosim.engines.function import FunctionModel
from neurosim.errors import NeurosimError
from neurosim.io.models import load_model, save_model
from neurosim.io.results import read_result
from neurosim.model.result import Result
from neurosim.model.stimuli import Stimuli
from neurosim.model.weights import Model

__all__ = [
    "FunctionModel", "Model", "NeurosimError", "Result", "Stimuli", "build_circuit", "classify", "compare", "demo",
    "draw_stimuli", "export", "extract", "fetch", "import_patches", "inspect", "learn", "list_bundled", "load_model",
    "make_engine", "predict", "read_result", "rerun", "run", "save_model", "show", "simulate", "write_report",
]  # fmt: skip
