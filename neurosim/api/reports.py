"""Reports, and the demo that ends in one."""

from collections.abc import Sequence
from pathlib import Path

from neurosim.api.arguments import Names, split_names
from neurosim.api.learning import learn
from neurosim.api.recording import record_call
from neurosim.errors import NeurosimError
from neurosim.io import bundled
from neurosim.io.files import claim_output, file_kind, validate_output_format, whole_file
from neurosim.io.models import load_model, provenance, save_model
from neurosim.io.pictures import open_pictures
from neurosim.io.results import Output, read_result
from neurosim.model.responder import Progress, silent
from neurosim.model.result import Result
from neurosim.model.weights import Model


@record_call
def write_report(
    results: str | Path | Result | Model | Sequence[str | Path | Result | Model],
    output: str | Path,
    *,
    figures: str | Path | None = None,
    formats: Names = "svg",
    overwrite: bool = False,
) -> Path:
    """Write one self-contained HTML page of these results, or of how these models learnt.

    If `figures` names a folder, each figure is also written there in each of `formats`: svg, pdf or png.
    """
    from neurosim.report.page import FORMATS, figure_names, render, sections_of

    several = [results] if isinstance(results, str | Path | Result | Model) else results
    opened = [one if isinstance(one, Result) else _opened(one) for one in several]
    kinds = list(dict.fromkeys(name.lower().lstrip(".") for name in split_names(formats)))
    if not opened or not kinds or set(kinds) - set(FORMATS):
        raise NeurosimError(f"Give one or more results, and formats from {', '.join(FORMATS)}.")
    validate_output_format(output, ".html")
    if figures is None and kinds != ["svg"]:
        raise NeurosimError("formats has no effect without figures, the directory of the figure files. Add that.")
    claim_output(output, overwrite)
    sections = sections_of(opened)
    for name in () if figures is None else figure_names(sections, kinds):
        claim_output(Path(figures or "", name), overwrite)

    def save(name: str, content: bytes) -> None:
        with whole_file(Path(figures or "", name), overwrite) as temporary:
            temporary.write_bytes(content)

    page = render(opened, sections, () if figures is None else kinds, save)
    with whole_file(output, overwrite) as temporary:
        temporary.write_text(page, encoding="utf-8")
    return Path(output)


def _opened(source: str | Path | Model) -> Result:
    if not isinstance(source, Model) and source not in bundled.networks() and file_kind(source) != "model":
        return read_result(source)
    from neurosim.experiments.portrait import learning_history

    model, out = load_model(source), Output(None, False)
    own = {"title": f"How {Path(model.origin).name} learnt", "seed": model.summary.get("seed", 0)}
    own |= {"engine": model.summary.get("engine", "numba"), "rows": ",".join(model.weights)}
    with out.writer("learning", provenance(model) | own) as writer:
        writer.add_findings(learning_history(model))
    return out.read()


def demo(
    folder: str | Path | None = None,
    *,
    seed: int = 0,
    jobs: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> tuple[Result, Path]:
    """Learn, probe and simulate on the shipped photographs. Return the result and the page.

    The folder gets model.h5, demo.h5 and report.html. By default it is neurosim-demo, or the next free name after it.
    """
    from neurosim.experiments.demo import NETWORK, SETTINGS, demonstrate

    if folder is None:
        names = (Path("neurosim-demo" + (f"-{number}" if number > 1 else "")) for number in range(1, 10**6))
        folder = next(name for name in names if overwrite or not name.exists())
    model_path, result_path, page = (
        claim_output(Path(folder, name), overwrite) for name in ("model.h5", "demo.h5", "report.html")
    )
    model = learn(NETWORK, bundled.PHOTOGRAPHS, seed=seed, settings=SETTINGS, jobs=jobs, progress=progress)
    out, title = Output(result_path, overwrite), "From V1 to IT: a small ventral stream, learnt from eight photographs"
    with out.writer("demo", provenance(model) | {"engine": "numba and brian2", "seed": seed, "title": title}) as writer:
        demonstrate(model, open_pictures(bundled.PHOTOGRAPHS), writer, seed, jobs, progress)
    save_model(model, model_path, overwrite=overwrite)
    result = out.read()
    return result, write_report(result, page, overwrite=overwrite)
