"""Draw how every layer of `standard` responds to photographs, and print how near each softmax is to the maximum.

uv run python benchmarks/distributions.py PHOTOGRAPHS docs/images/responses.png
"""

import sys

import numpy as np

import neurosim
from neurosim.experiments.portrait import distributions
from neurosim.io.pictures import as_stimuli, open_pictures
from neurosim.model.seeds import sample_units
from neurosim.report.panels import draw


def main(photographs: str, figure: str) -> None:
    model = neurosim.load_model("standard")
    engine = neurosim.make_engine(model, "numba")
    stimuli = as_stimuli(open_pictures(photographs).items, model.network.retina, "fill")
    units = {name: sample_units(sheet.size, 200, 0, name) for name, sheet in engine.units.items()}
    result = neurosim.extract(model, stimuli, units=units)
    rates = {name: result[name].to_numpy() for name in result}
    findings = distributions(engine, rates, "")
    draw(findings.panels[0], findings.analysis["rate"]).savefig(figure, dpi=100)
    print("| Layer | 5% | Median | 95% | A unit's SD over images | Softmax / max |\n|---|---|---|---|---|---|")
    for name, values in rates.items():
        cells = [*np.percentile(values, [5, 50, 95]), values.std(0).mean()]
        if model.network.layers[name].operation == "softmax":
            hard = {f"layers.{name}.operation": "max"}
            cells.append(
                values.mean() / neurosim.extract(model, stimuli, units={name: units[name]}, settings=hard)[name].mean()
            )
        print(f"| {name} | " + " | ".join(f"{float(cell):.2f}" for cell in cells) + " |" * (6 - len(cells)))


if __name__ == "__main__":
    main(*sys.argv[1:])
