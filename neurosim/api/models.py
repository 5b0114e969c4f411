"""Looking at models, and importing them."""

from pathlib import Path

from neurosim.api.recording import record_call
from neurosim.errors import NeurosimError
from neurosim.io import bundled
from neurosim.io.files import file_kind
from neurosim.io.models import load_model, save_model
from neurosim.io.patches import read_patches
from neurosim.io.results import read_result
from neurosim.io.toml import Settings, load_network, read_toml
from neurosim.model.overview import Overview, overview
from neurosim.model.weights import Model


def list_bundled() -> dict[str, dict[str, str]]:
    """Return the description of each bundled network, protocol and folder of protocols."""
    folders = {name: f"Every protocol of {name}" for name in bundled.suites()}
    listed = {
        f"{kind}s": {name: read_toml(name, known, kind)["description"] for name in known}
        for kind, known in (("network", bundled.networks()), ("protocol", bundled.protocols()))
    }
    return listed | {"protocols": folders | listed["protocols"]}


def show(source: str | Path | Model, *, settings: Settings | None = None) -> Overview:
    """Return the sizes of a network or model, or what a result found."""
    if not isinstance(source, Model) and file_kind(source) not in (None, "model"):
        if settings:
            raise NeurosimError(f"{source}: is a result, so --set has no effect. Remove it.")
        result = read_result(source)
        return Overview(result.summary, result.rows, result.claims)
    try:
        model = load_model(source, settings)
    except NeurosimError:  # a change that the weights no longer fit still has sizes to show
        model = load_model(Model(load_model(source).network, origin=str(source)), settings)
    return overview(model)


@record_call
def import_patches(
    path: str | Path,
    output: str | Path | None = None,
    *,
    variable: str = "patches",
    settings: Settings | None = None,
    overwrite: bool = False,
) -> Model:
    """Make a `serre2005` model of a MATLAB HMAX dictionary."""
    groups = read_patches(Path(path), variable)
    sizes = {
        "layers.s2.window": [group.window for group in groups],
        "layers.s2.types": [len(group) for group in groups],
    }
    network = load_network(
        "serre2005", {"description": f"serre2005 with the patches of {Path(path).name}", **sizes, **(settings or {})}
    )
    summary = {"s2_rule": "imported", "s2_types": sum(map(len, groups))}
    model = Model(network, {"s2": groups}, str(path), summary)  # type: ignore[arg-type]
    if output is not None:
        save_model(model, output, overwrite=overwrite)
    return model
