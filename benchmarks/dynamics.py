"""Time courses: numba beside Brian2's Cython target, and the full model in each engine.

    uv run python benchmarks/dynamics.py

The first part needs a C++ compiler, for Brian2. Each of the others runs in a process of its own, to measure its memory.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import neurosim
from neurosim.engines.brian.engine import BrianEngine
from neurosim.io.bundled import PHOTOGRAPHS
from neurosim.io.pictures import as_stimuli, open_pictures
from neurosim.model.seeds import sample_units

IMAGE = PHOTOGRAPHS / "chelsea.png"
ROUNDS = 3


def engines(title: str, settings: dict[str, float]) -> None:
    """One thread each, after building and compiling. The times are for 200 units a layer; the gap is over all."""
    model = neurosim.load_model("standard-small", settings)
    stimuli, times = as_stimuli(open_pictures(IMAGE).items, model.network.retina, "field"), np.arange(251.0)
    both = neurosim.make_engine(model, "numba", jobs=1), BrianEngine(model, target="cython")
    fast, slow = (next(one.respond(stimuli, dict.fromkeys(one.units), times)) for one in both)
    gap = max(float(np.abs(fast[name] - slow[name]).max()) for name in fast)
    units = {name: sample_units(sheet.size, 200, 0, name) for name, sheet in both[0].units.items()}
    seconds = np.zeros((1 + ROUNDS, 2))
    for turn, which in np.ndindex(seconds.shape):
        start = time.perf_counter()
        next(both[which].respond(stimuli, units, times))
        seconds[turn, which] = time.perf_counter() - start
    ours, brian = np.median(seconds[1:], axis=0)
    print(f"| {title} | {ours:.3f} s | {brian:.1f} s | {brian / ours:.0f} | {gap:.0e} |", flush=True)


def command(folder: Path, *arguments: object) -> tuple[neurosim.Result, str]:
    output, start = folder / "out.h5", time.perf_counter()
    words = [sys.executable, "-m", "neurosim", "simulate", *map(str, arguments), "-o", str(output), "--overwrite"]
    process = subprocess.Popen([*words, "--json"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert process.stdout
    json.load(process.stdout)
    usage = os.wait4(process.pid, 0)[2]
    return neurosim.read_result(output), f"{time.perf_counter() - start:.1f} s | {usage.ru_maxrss / 1e6:.2f} GB"


def whole_commands(folder: Path) -> None:
    print("| Command | Time | Peak memory | Gap to the steady state |\n|---|---|---|---|")
    sheet = neurosim.make_engine(neurosim.load_model("standard"), "numba").units["c2"]
    for band, unit in enumerate(sheet.central()[:: sheet.features].tolist()):
        result, cost = command(folder, "standard", IMAGE, "--units", f"c2={unit}")
        steady = neurosim.extract("standard", IMAGE, units={"c2": [unit]})["c2"].item()
        gap = abs(result["c2"][0, 0, -1].item() - steady)
        print(f"| Brian2, one C2 unit of band {band}, at {steady:.2f} | {cost} | {gap:.0e} |", flush=True)
    for title, more in ("", ()), (", without delays", ("--set", "areas.all.delay_ms=0")):
        cost = command(folder, "standard", IMAGE, "--engine", "numba", "--duration-ms", 200, *more)[1]
        print(f"| numba, all of standard for 200 ms{title} | {cost} | |", flush=True)
    for trials in 100, 1000:
        noisy = ("--spikes", "--set", "areas.IT.noise=0.02", "--engine", "numba", "--areas", "V4,IT")
        cost = command(folder, "standard-small", IMAGE, "--trials", trials, *noisy)[1]
        print(f"| numba, {trials} noisy trials of standard-small, with spikes | {cost} | |", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        whole_commands(Path(folder))  # first, because a child's peak memory starts at its parent's
    print("\n| standard-small, 250 ms | numba | Brian2, Cython | Ratio | Largest gap |\n|---|---|---|---|---|")
    engines("As bundled", {})
    engines("Without delays, which numba skips", {"areas.all.delay_ms": 0})


if __name__ == "__main__":
    main()
