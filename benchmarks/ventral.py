"""Print the tables of docs/ventral.md: how each layer of `ventral` scores, or what each of its parts is worth.

    uv run python benchmarks/ventral.py layers RECORDINGS CALTECH_101
    uv run python benchmarks/ventral.py ablations RECORDINGS CALTECH_101 DAVIS

RECORDINGS is the folder that `neurosim run scorecard` takes. Ablations see only the data that are open to design.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.stats import spearmanr

import neurosim
from neurosim.experiments.protocol import load_protocol
from neurosim.experiments.recognition.collection import gather
from neurosim.experiments.recognition.splits import Splitter
from neurosim.model.responder import silent

DESIGN_DAYS, OTHER_DAY = ("190923", "201025"), "210325"
ROWS = ["c1", "c1v", "c2v", "c2", "c2f", "c2v c2 c2f", "c3", "c2b", "c3 c2b", "s4"]

REDUCED = """
extends = "ventral"
drop = ["s1v", "n1v", "c1v", "s2v", "n2v", "c2v", "s2f", "n2f", "l2f", "c2f", "s3", "n3", "c3", "c2b", "s4"]
readout = "c2"
learning.max_stills = 150
layers.s2 = { types = 384, window = 4 }
"""
ABLATIONS = {
    "Random weights": {"layers.s2.rule": "random"},
    "Imprinted weights": {"layers.s2.rule": "imprint"},
    "No trace": {"layers.s2.plasticity.trace": False},
    "No whitening": {"layers.s2.plasticity.whitening": 0},
    "No colour": {"layers.opponents.gains": [1, 0, 0]},
    "No colour and no luminance": {"layers.s2.source": "c1"},
    "No odd filters": {"layers.s1.phase_deg": 0},
    "No normalisation in V1": {"layers.c1.k": 1, "layers.c1.gain": 1.75},
    "No normalisation in V4": {"layers.l2.source": "s2"},
    "No threshold": {"layers.s2.threshold": 0},
    "No wide pooling": {"layers.c2.window": 1},
    "A third of the types": {"layers.s2.types": 128},
    "A fifth of the learning rate": {"layers.s2.plasticity.rate": 0.004},
}
OWN_DIET = "Learnt from the images of day 190923"

Grams = dict[str, np.ndarray]


def grams_of(model: neurosim.Model | str, images: object, layers: set[str], settings: dict | None = None) -> Grams:
    """For each layer on a 4 x 4 grid: the Gram matrix of its standardised responses, and last of a row of ones."""
    result, grams = neurosim.extract(model, images, layers=sorted(layers), grid=4, settings=settings), {}
    for name in layers:
        x = result[name].to_numpy()
        spread = x.std(0)
        x = (x - x.mean(0)) / (spread + 1e-6 * spread.mean())
        sums = x.sum(1)
        grams[name] = np.block([[x @ x.T, sums[:, None]], [sums, x.shape[1]]]).astype(float)
    return grams


def predictivity(gram: np.ndarray, responses: np.ndarray) -> float:
    """The median held-out r, over five interleaved folds of ridge. Leaving one out chooses the penalty in each."""
    fold, predicted = np.arange(len(gram)) % 5, np.zeros_like(responses)
    for test in (fold == number for number in range(5)):
        values, vectors = np.linalg.eigh(gram[~test][:, ~test])
        y, fits = responses[~test] - responses[~test].mean(0), []
        for penalty in np.logspace(-2, 2, 9):
            dual = vectors @ (vectors.T @ y / (values + penalty)[:, None])
            residual = dual / (vectors**2 @ (1 / (values + penalty)))[:, None]
            fits.append(((residual**2 / y.var(0)).mean(), dual))
        predicted[test] = gram[test][:, ~test] @ min(fits, key=lambda fit: fit[0])[1] + responses[~test].mean(0)
    return float(np.median([np.corrcoef(pair)[0, 1] for pair in zip(predicted.T, responses.T, strict=True)]))


def left_out_accuracy(gram: np.ndarray, labels: np.ndarray) -> float:
    targets, inverse = np.eye(labels.max() + 1)[labels], np.linalg.inv(gram + 1 + 0.03 * np.eye(len(gram)))
    return float(((targets - inverse @ targets / np.diag(inverse)[:, None]).argmax(1) == labels).mean())


def validation(caltech: Path) -> tuple[list[Path], np.ndarray]:
    """The pictures that `caltech101-transfer` always trains on."""
    protocol = load_protocol("caltech101-transfer")
    collection = gather(protocol, "", caltech, False, None, silent)
    common, ids = Splitter(protocol, collection, 0).common, collection.ids
    return [caltech / ids[number] for number in common], collection.labels[common]


def scores(model: neurosim.Model | str, rows: list[str], days: list[str], recordings: Path, pictures: tuple) -> list:
    """(row, measure): each day, and then Caltech."""
    layers, columns = set(" ".join(rows).split()), []
    for day in days:
        grams = grams_of(model, next(recordings.rglob(f"images_{day}.zip")), layers)
        responses = np.load(next(recordings.rglob(f"responses_{day}.npy"))).T
        columns.append([f"{predictivity(joined(grams, row)[0], responses):.3f}" for row in rows])
    grams = grams_of(model, pictures[0], layers, {"retina.fit": "rows"})
    columns.append([f"{100 * left_out_accuracy(joined(grams, row)[0], pictures[1]):.1f}" for row in rows])
    return np.transpose(columns).tolist()


def joined(grams: Grams, row: str) -> tuple[np.ndarray, np.ndarray]:
    """Over all the units of these layers: the mean products of each pair of images, and each image's mean."""
    total = sum(grams[name] for name in row.split())
    return total[:-1, :-1] / total[-1, -1], total[-1, :-1] / total[-1, -1]


def geometry(rows: list[str], recordings: Path) -> list[str]:
    """The rank correlation of correlation distances with those of monkey IT."""
    file = next(recordings.rglob("Kriegeskorte_Neuron2008_supplementalData.mat"))
    images = [one["image"] for one in loadmat(file, simplify_cells=True)["stimuli_92objs"]]
    grams, found = grams_of("ventral", images, set(" ".join(rows).split())), []
    monkey = np.loadtxt(Path(__file__).parents[1] / "data" / "it-92.csv", delimiter=",", skiprows=1)[:, 0]
    for products, means in (joined(grams, row) for row in rows):
        spreads = np.sqrt(np.diag(covariance := products - np.outer(means, means)))
        distances = 1 - covariance / np.outer(spreads, spreads)
        found.append(f"{spearmanr(distances[np.triu_indices(len(images), 1)], monkey)[0]:.3f}")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=["layers", "ablations"])
    parser.add_argument("recordings", type=Path)
    parser.add_argument("caltech", type=Path)
    parser.add_argument("davis", nargs="?")
    parser.add_argument("--only", nargs="+", help="the names of some ablations")
    args = parser.parse_args()
    pictures = validation(args.caltech)
    if args.table == "layers":
        it = geometry(ROWS, args.recordings)
        table = scores("ventral", ROWS, [*DESIGN_DAYS, OTHER_DAY], args.recordings, pictures)
        for name, cells, last in zip(ROWS, table, it, strict=True):
            print("|", " | ".join([name, *cells, last]), "|")
        return
    runs = {f"Seed {seed}": {"seed": seed} for seed in range(3)} | {
        n: {"settings": one} for n, one in ABLATIONS.items()
    }
    runs[OWN_DIET] = {"images": next(args.recordings.rglob("images_190923.zip"))}
    with tempfile.TemporaryDirectory() as folder:
        (network := Path(folder, "reduced.toml")).write_text(REDUCED)
        for name in args.only or runs:
            model = neurosim.learn(network, **{"images": args.davis} | runs[name])
            (cells,) = scores(model, ["c2"], DESIGN_DAYS, args.recordings, pictures)
            print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
