"""Time every feature once through the API and once through the command line. All of them take some hours.

    uv run python benchmarks/features.py PHOTOGRAPHS [--only PATTERN] [--data PROTOCOL=FOLDER ...]

PHOTOGRAPHS holds 1,000 or more. A protocol that lacks its data prints the reason. Stored features are never reused.
"""

import argparse
import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import neurosim
from neurosim.io import bundled

MODELS = "standard", "serre2007", "serre2005", "ventral"
RULES = "imprint", "random", "trace", "persistence", "foldiak", "previous-frame", "einhauser", "competitive"


class Case(NamedTuple):
    name: str
    verb: str
    arguments: tuple[Any, ...]
    options: dict[str, Any] = {}  # noqa: RUF012

    def call(self, output: Path) -> None:
        if self.verb == "report":
            neurosim.write_report(list(self.arguments), output)
        else:
            getattr(neurosim, self.verb)(*self.arguments, output, **self.options)

    def command(self, output: Path) -> list[str]:
        words = [self.verb, *self.arguments, "-o", output, "--overwrite"]
        if self.verb == "compare":
            words.insert(2, "--stimuli")
        for key, value in self.options.items():
            flag = key.replace("_", "-")
            words += [f"--no-{flag}"] if value is False else [f"--{flag}", value]
        return list(map(str, words))


def prepare(photographs: Path) -> None:
    """Make the inputs, in the working folder."""
    files = sorted(photographs.rglob("*.jpg"))
    for count in 1, 100, 1000:
        for number in np.linspace(0, len(files) - 1, count).astype(int):
            (folder := Path(str(count), "ab"[2 * number // len(files)])).mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.jpg").symlink_to(files[number])
    tiles = [Image.open(file).convert("L").resize((270, 270)) for file in files[:: len(files) // 36][:36]]
    mosaic = np.reshape(tiles, (6, 6, 270, 270)).swapaxes(1, 2).reshape(1620, 1620)
    for side in 512, 1620:
        Image.fromarray(mosaic[:side, :side]).save(f"{side}.png")
    rng = np.random.default_rng(0)
    np.save("noise.npy", rng.integers(256, size=(100, 140, 186), dtype=np.uint8))
    np.save("cells.npy", rng.normal(size=(1000, 80)))
    for types in 400, 4000:
        neurosim.learn("serre2005", "100", f"{types}.h5", settings={"layers.s2.types": types // 4})
    for name in MODELS:  # which compiles the kernels
        neurosim.extract(name, "1")


def cases(data: dict[str, Path]) -> Iterator[Case]:
    for model in MODELS:
        for count in 1, 100, 1000:
            yield Case(f"extract {model}, {count} images", "extract", (model, str(count)))
        for side, jobs in (512, 2), (1620, 2), (1620, 1):
            name = f"extract {model}, {side} pixels, {jobs} threads"
            yield Case(name, "extract", (model, f"{side}.png"), {"resize": False, "jobs": jobs})
        yield Case(f"extract {model}, 100 images, 1 thread", "extract", (model, "100"), {"jobs": 1})
    for types in 400, 4000:
        yield Case(f"extract {types} prototypes", "extract", (f"{types}.h5", "100"))
    yield Case("extract serre2005, noise", "extract", ("serre2005", "noise.npy"))
    for rule in RULES:
        yield Case(f"learn {rule}", "learn", ("standard-small", "100"), {"rule": rule})
    yield Case("learn ventral-small", "learn", ("ventral-small", "100"))
    for engine, duration in ("brian2", 1), ("brian2", 250), ("numba", 250):
        options = {"engine": engine, "duration_ms": duration}
        yield Case(f"simulate {duration} ms, {engine}", "simulate", ("standard-small", "1"), options)
    yield Case("compare", "compare", ("standard-small", "1000"), {"responses": "cells.npy"})
    yield Case("report of compare", "report", ("compare.h5",))
    yield Case("classify", "classify", ("standard-small", "1000"))
    yield Case("predict from classify", "predict", ("classify.h5", "1000"))
    for name in bundled.protocols():
        yield Case(f"run {name}", "run", (name,), {"data": data[name]} if name in data else {})


def time_command(words: list[str]) -> str:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "neurosim", *words], capture_output=True, text=True)
    return done.stderr.splitlines()[-1] if done.returncode else f"{time.perf_counter() - start:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photographs", type=lambda text: Path(text).resolve())
    parser.add_argument("--only", default="", help="a regular expression, sought in each case's name")
    parser.add_argument("--data", nargs="+", default=[], metavar="PROTOCOL=FOLDER")
    args = parser.parse_args()
    data = {name: Path(folder).resolve() for name, folder in (one.split("=", 1) for one in args.data)}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        prepare(args.photographs)
        print(f"| Case | API, s | Command, s |\n|---|---|---|\n| --help | | {time_command(['--help'])} |")
        for case in (one for one in cases(data) if re.search(args.only, one.name)):
            output = Path(case.name + (".html" if case.verb == "report" else ".h5"))
            os.environ["NEUROSIM_CACHE_DIR"], start = tempfile.mkdtemp(dir=folder), time.perf_counter()
            try:
                case.call(output)
            except neurosim.NeurosimError as error:
                print(f"| {case.name} | {error} | |", flush=True)
                continue
            os.environ["NEUROSIM_CACHE_DIR"], seconds = tempfile.mkdtemp(dir=folder), time.perf_counter() - start
            print(
                f"| {case.name} | {seconds:.2f} | {time_command(case.command(output.with_stem('again')))} |", flush=True
            )


if __name__ == "__main__":
    main()
