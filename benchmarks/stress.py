"""Check that `extract` keeps its memory flat, and loses nothing to kills, alone or on a Dask cluster.

uv run --extra cluster python benchmarks/stress.py PHOTOGRAPHS [--only memory|kills]
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from distributed import LocalCluster
from PIL import Image

import neurosim

KILLS, SIDE_PX = 20, 48


def write_crops(photographs: list[Path], folder: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    for number in range(count):
        if number % 1000 == 0:
            (own := folder / f"class_{number // 1000:03}").mkdir(parents=True)
            whole = Image.open(photographs[number // 1000 % len(photographs)]).convert("L").resize((300, 300))
        left, top = rng.integers(300 - SIDE_PX, size=2).tolist()
        whole.crop((left, top, left + SIDE_PX, top + SIDE_PX)).save(own / f"image_{number:06}.jpg")


def start(*words: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "neurosim", "extract", "standard-small", *words]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def memory(photographs: list[Path]) -> None:
    for count in 1, 10_000, 100_000:  # the first compiles
        write_crops(photographs, Path(str(count)), count)
        began, process = time.perf_counter(), start(str(count), "-o", f"{count}.h5", "--no-resize")
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        print(f"{count:,} images: {usage.ru_maxrss / 1000:.0f} MB, {time.perf_counter() - began:.0f} s", flush=True)


def kept(output: str) -> bytes:
    return b"".join(path.read_bytes() for path in Path(f"{output}.unfinished").glob("*.log"))


def kills(photographs: list[Path]) -> None:
    write_crops(photographs, Path("images"), 3000)
    whole, rng = neurosim.extract("standard-small", "images"), np.random.default_rng(0)
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        for output, words in ("alone.h5", []), ("dask.h5", ["--scheduler", cluster.scheduler_address]):
            before, gains = b"", 0
            for _ in range(KILLS):
                process = start("images", "-o", output, *words)
                time.sleep(rng.uniform(0.5, 2.8))
                assert process.poll() is None
                process.kill()
                process.wait()
                now = kept(output)
                assert now.startswith(before[:-2000])  # all but a record that was torn
                before, gains = now, gains + (len(now) > len(before))
            assert start("images", "-o", output, *words).wait() == 0
            assert all(whole[layer].identical(neurosim.read_result(output)[layer]) for layer in whole)
            print(f"{output}: equal after {KILLS} kills, of which {gains} came after new work", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photographs", type=lambda text: sorted(Path(text).resolve().rglob("*.jpg")))
    parser.add_argument("--only", choices=["memory", "kills"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for check in memory, kills:
            if args.only in (None, check.__name__):
                check(args.photographs)
