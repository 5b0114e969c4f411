"""Time neurosim beside the PyTorch baselines, in alternating rounds on the same photographs.

    uv run python benchmarks/speed.py PHOTOGRAPHS --torch-python /path/to/an/environment/with/torch/bin/python

Both start from images in memory. neurosim is timed through `extract`, so its planning and writing count.
"""

import argparse
import json
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import neurosim
from neurosim.io.bundled import PHOTOGRAPHS
from neurosim.io.pictures import Picture, open_pictures
from neurosim.stimuli.views import resample

HERE = Path(__file__).parent
BASELINE_IMAGES = 8  # its speed does not depend on their number, and it repeats them eight times


def pixels(items: list[Picture], shape: tuple[int, int], colour: bool = False) -> np.ndarray:
    """In 8 bits, because the baseline's FFT fails on fainter windows."""
    stack = []
    for item in items:
        planes = np.dstack([resample(plane, shape) for plane in item.planes(0.5, colour)])
        stack.append(planes * np.ones(3) if colour else planes[..., 0])
    return (np.round(255 * np.stack(stack)) / 255).astype(np.float32)


def time_baseline(model: neurosim.Model, images: np.ndarray, args: argparse.Namespace, folder: Path) -> float:
    if model.network.retina.colour:
        return float(subprocess.check_output([args.torch_python, HERE / "resnet_baseline.py"]))
    np.save(folder / "images.npy", images[:BASELINE_IMAGES])
    command = [args.torch_python, "-W", "ignore", HERE / "torch_baseline.py", folder / "images.npy"]
    if dense := "s3" not in model.weights:
        np.savez(folder / "p.npz", *(g.values.reshape(len(g), 4, g.window, g.window) for g in model.weights["s2"]))
        command += ["--prototypes", folder / "p.npz", "--output", folder / "c2.npy"]
    printed = subprocess.check_output(command)
    if dense:
        ours = neurosim.extract(model, images[:BASELINE_IMAGES], resize=False, distance=True)["c2"]
        np.testing.assert_allclose(ours, np.load(folder / "c2.npy"), atol=1e-3, rtol=0)
    return float(json.loads(printed)["images_per_second"])


def time_ours(model: neurosim.Model, images: np.ndarray) -> float:
    """`ventral` computes every area, since its global pooling layer needs only a part of it."""
    options: dict[str, Any] = {"areas": "V2,V4,PIT,IT", "grid": 4} if model.network.retina.colour else {}
    neurosim.extract(model, images[:2], resize=False, **options)
    start = time.perf_counter()
    neurosim.extract(model, images, resize=False, **options)
    return len(images) / (time.perf_counter() - start)


def cases(items: list[Picture]) -> dict[str, tuple[neurosim.Model, np.ndarray]]:
    wide, square, serre2005 = pixels(items, (140, 186)), pixels(items, (256, 256)), neurosim.load_model("serre2005")
    fewer = neurosim.learn("serre2005", PHOTOGRAPHS, settings={"layers.s2.types": 250})
    return {
        "`serre2005`, 4,000 prototypes": (serre2005, wide),
        "`serre2005`, 1,000 prototypes": (fewer, wide),
        "`serre2005`, 4,000 prototypes, white noise": (serre2005, np.random.default_rng(0).random(wide.shape, "f")),
        "`serre2007`": (neurosim.load_model("serre2007"), square),
        "`standard`": (neurosim.load_model("standard"), square),
        "`ventral`, beside ResNet-50": (neurosim.load_model("ventral"), pixels(items, (140, 140), colour=True)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photographs")
    parser.add_argument("--torch-python", required=True)
    parser.add_argument("--images", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", metavar="REGEX")
    args = parser.parse_args()
    items = open_pictures(args.photographs).items
    items = [items[number] for number in np.linspace(0, len(items) - 1, args.images).astype(int)]
    print("| Model | Pixels | neurosim, images/s | PyTorch, images/s | Ratio |\n|---|---|---|---|---|")
    for name, (model, images) in cases(items).items():
        if re.search(args.only, name):
            with tempfile.TemporaryDirectory() as folder:
                rounds = [
                    (time_ours(model, images), time_baseline(model, images, args, Path(folder)))
                    for _ in range(args.rounds)
                ]
            ours, baseline = np.transpose(rounds)
            a, b = (f"{np.median(r):.1f} ({min(r):.1f}-{max(r):.1f})" for r in (ours, baseline))
            ratio = np.median(ours) / np.median(baseline)
            print(f"| {name} | {images.shape[1]} x {images.shape[2]} | {a} | {b} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
