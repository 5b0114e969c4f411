"""Reading classes out of responses, and the published sets to do it on."""

from collections.abc import Sequence
from inspect import unwrap
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from neurosim.api.arguments import Names, apply_pixel_max
from neurosim.api.experiments import run
from neurosim.api.recording import record_call
from neurosim.api.subjects import AnyModel, load_subject
from neurosim.errors import NeurosimError
from neurosim.io.files import claim_output, whole_file
from neurosim.io.pictures import Images, open_pictures
from neurosim.io.results import Output, read_result
from neurosim.io.toml import Settings
from neurosim.model.responder import Progress, silent
from neurosim.model.result import Result


@record_call
def classify(
    model: AnyModel,
    images: Images,
    output: str | Path | None = None,
    *,
    readout: str | None = None,
    train: float | None = None,
    splits: int | None = None,
    groups: str | int | Path | Sequence[Any] | None = None,
    layers: Names = (),
    areas: Names = (),
    grid: int | str | None = None,
    pixel_max: float | None = None,
    seed: int = 0,
    settings: Settings | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Result:
    """Test how well a model tells the classes of `images`, a folder for each. Keep a read-out for `predict`.

    `readout` is svm, one-against-all, ridge, s4, boost or nearest. `train` is how many of each class, or a share.
    Pictures of one of `groups` stay on one side of each split.
    """
    from neurosim.experiments.protocol import load_protocol

    if train is not None and not (isinstance(train, Real) and (0 < train < 1 or (train >= 1 and train % 1 == 0))):
        raise NeurosimError(f"--train is {train}. Give a whole number of pictures, or a share between 0 and 1.")
    smaller = load_protocol("classify").model_dump()["train"][:-1]
    given = {
        "decoder.readout": readout and readout.lower(),
        "decoder.grid": int(grid) if str(grid).isdecimal() else grid,  # type: ignore[arg-type]
        "train": train and [*smaller, int(train) if train >= 1 else train],
        "splits": splits,
        "groups": str(groups) if isinstance(groups, str | Integral | Path) else _texts(groups),
    }
    settings = {key: value for key, value in given.items() if value is not None} | dict(settings or {})
    return unwrap(run)(  # within the record of this call
        "classify", output, model=model, layers=layers, areas=areas, data=images, pixel_max=pixel_max, seed=seed,
        settings=settings, jobs=jobs, overwrite=overwrite, progress=progress,
    )  # fmt: skip


def _texts(values: Any) -> list[str] | None:
    return None if values is None else list(map(str, values))


@record_call
def predict(
    classified: str | Path | Result,
    images: Images,
    output: str | Path | None = None,
    *,
    model: AnyModel | None = None,
    pixel_max: float | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Result:
    """Label images with the read-out that `classify` kept. The labels are `result.stimuli["label"]`.

    `output` is HDF5, or a table if it ends in .csv. `model` is needed only if it was a function, which is not kept.
    """
    from neurosim.experiments.recognition.model_identity import validate_same_function
    from neurosim.experiments.recognition.prediction import label_pictures
    from neurosim.io.tables.writing import write_csv

    as_table = output is not None and Path(claim_output(output, overwrite)).suffix.lower() == ".csv"
    if output is not None and not as_table and Path(output).suffix.lower() not in (".h5", ".hdf5"):
        raise NeurosimError(f"{output}: labels are written as .csv or .h5. Name it so.")
    origin = "The result" if isinstance(classified, Result) else f"{classified}:"
    trained = classified if isinstance(classified, Result) else read_result(classified)
    if (classifier := trained.read_classifier()) is None:
        raise NeurosimError(f"{origin} holds no read-out. Give a result of `neurosim classify`.")
    if (classifier.model is None) == (model is None):
        remedy = "Leave --model out" if model else f"Give {trained.attributes['model']} again, with --model"
        raise NeurosimError(f"{origin} holds {'its model' if model else 'the read-out of a function'}. {remedy}.")
    out, subject = (
        Output(None if as_table else output, overwrite),
        load_subject(model or classifier.model, "numba", {}, jobs),
    )
    if model:
        validate_same_function(classifier, subject, str(trained.attributes["model"]))
    outcome = label_pictures(classifier, subject, open_pictures(apply_pixel_max(images, pixel_max)), jobs, progress)
    with out.writer("predict", {**outcome.attributes, "seed": 0, "title": "Labels"}) as writer:
        outcome.write(writer)
    result = out.read()
    if as_table:
        with whole_file(output or "", overwrite) as temporary:
            write_csv(temporary, list(result.stimuli), zip(*result.stimuli.values(), strict=True))
    return result


def fetch(name: str, folder: str | Path | None = None, *, url: str | None = None, progress: Progress = silent) -> Path:
    """Download a published set, check its checksum and unpack it. Return its folder.

    Protocols find it unasked unless `folder` is given. `url` is that of a copy of the publisher's file.
    """
    from neurosim.io import datasets

    return datasets.fetch(name, None if folder is None else Path(folder), url, progress)
