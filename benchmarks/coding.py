"""Sparse coding beside scikit-learn's, and the time to fit Gabors.

python benchmarks/coding.py SCENES
"""

import sys
import time
import warnings

import numpy as np
from sklearn.decomposition import MiniBatchDictionaryLearning, sparse_encode

from neurosim.coding import SparseCoding, fit_gabors, sample_patches

ALPHA = 0.8


def objective(patches: np.ndarray, bases: np.ndarray) -> float:
    """With scikit-learn's own inference, for both."""
    codes = sparse_encode(patches, bases.astype(float), algorithm="lasso_cd", alpha=ALPHA, max_iter=2000)
    return float(np.mean(((patches - codes @ bases) ** 2).sum(1) / 2 + ALPHA * np.abs(codes).sum(1)))


def timed(learner, patches: np.ndarray) -> float:
    start = time.perf_counter()
    learner.fit(patches)
    return time.perf_counter() - start


def main(scenes: str) -> None:
    warnings.simplefilter("ignore")
    for side, units in (8, 64), (12, 144):
        patches = np.random.default_rng(0).permutation(sample_patches(scenes, side_px=side, count=53_000, whiten=True))
        held_out, patches = np.split((patches - patches.mean(0)) / patches.std(), [3000])
        held_out, ours = held_out.astype(float), []
        for passes in 1, 2, 4, 8, 16:
            learner = SparseCoding(units, alpha=ALPHA, max_iter=passes, tol=0, random_state=0)
            ours.append((timed(learner, patches), objective(held_out, learner.bases_)))
        print(f"{units} bases of {side} x {side}; ours:", ", ".join(f"{cost:.2f} in {s:.1f} s" for s, cost in ours))
        to_the_end = {"fit_algorithm": "cd", "tol": 0, "max_no_improvement": None, "max_iter": 1}
        for name, options in ("its defaults", {}), ("cd", {"fit_algorithm": "cd"}), ("cd, one whole pass", to_the_end):
            theirs = MiniBatchDictionaryLearning(units, alpha=ALPHA, random_state=0, **options)
            seconds, cost = timed(theirs, patches), objective(held_out, theirs.components_)
            reached = next((f"{s:.1f} s" for s, own in ours if own <= cost), "never")
            print(f"  scikit-learn, {name}: {cost:.2f} in {seconds:.1f} s; we reach that in {reached}", flush=True)
    patches = sample_patches(scenes, side_px=16, count=50_000, whiten=True)
    bases = SparseCoding(256, alpha=ALPHA, max_iter=4, random_state=0).fit(patches / patches.std()).bases_
    start = time.perf_counter()
    fit_gabors(bases.reshape(256, 16, 16))
    print(f"256 Gabors of 16 x 16: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main(sys.argv[1])
