"""What circuits are given: the afferents of real units on real pictures, and made-up ones that vary one thing."""

from dataclasses import dataclass

import numpy as np

from neurosim.engines.brian.bench import Case
from neurosim.engines.brian.upstream import wire
from neurosim.engines.fast.engine import FastEngine
from neurosim.model.arrays import FloatArray
from neurosim.model.layers import Tuning
from neurosim.model.responder import collect
from neurosim.model.seeds import named_rng, sample_units
from neurosim.model.stimuli import Stimuli
from neurosim.model.weights import Model

CANDIDATES = 2000  # units among which patterns are chosen
MOST_PICTURES = 16
WINNER = 0.8
DIRECTIONS = 8


@dataclass(frozen=True)
class Series:
    """`cases` run along `values`, and within each value through some repeats."""

    axis: str
    values: FloatArray
    cases: list[Case]
    title: str
    caption: str
    log: bool = False


def natural(model: Model, name: str, stimuli: Stimuli, count: int, seed: int, jobs: int | None) -> list[Case]:
    """Pairs of a unit and a picture whose responses are spread evenly from the least to the greatest, in that order."""
    stimuli = stimuli.take(np.unique(np.linspace(0, len(stimuli) - 1, MOST_PICTURES).astype(int)))
    engine = FastEngine(model, jobs=jobs)
    units = sample_units(engine.units[name].size, CANDIDATES, seed, name)
    rates = collect(engine.respond(stimuli, {name: units}))[name]
    levels = np.linspace(rates.min(), rates.max(), count)
    pictures, chosen = np.unravel_index([np.abs(rates - level).argmin() for level in levels], rates.shape)
    wiring = wire(model, engine.units, name, units[chosen])
    links = list(wiring.projections.values())
    seen = collect(engine.respond(stimuli, {source: link.pre for source, link in wiring.projections.items()}))
    x = np.hstack([seen[source] for source in wiring.projections])
    post = np.concatenate([link.post for link in links])
    cases = [Case(x[picture, post == number]) for number, picture in enumerate(pictures)]
    if not isinstance(model.network.layers[name], Tuning):
        return cases
    w, overhang = np.concatenate([link.weights for link in links]), wiring.constants["overhang"]
    return [  # one silent afferent stands for all those past the edge
        Case(np.append(case.x, 0), np.append(w[post == number], np.sqrt(overhang[number])))
        for number, case in enumerate(cases)
    ]


def for_max() -> dict[str, Series]:
    shares, counts = np.linspace(0, 1, 21), 2 ** np.arange(9)
    return {
        "runner_up": Series(
            "runner_up_over_winner",
            shares,
            [Case(WINNER * np.array([1, share])) for share in shares],
            "Two inputs",
            f"One input is {WINNER}. A maximum ignores the other.",
        ),
        "distractors": Series(
            "number_of_weaker_inputs",
            counts.astype(float),
            [Case(WINNER * np.append(1, np.full(count, 0.75))) for count in counts],
            "Many weaker inputs",
            f"One input is {WINNER}, and the others three quarters of that.",
            log=True,
        ),
    }


def for_tuning(cases: list[Case], seed: int) -> dict[str, Series]:
    """Around the stored patterns of the units that responded most."""
    stored, rng = [case.w for case in cases[-DIRECTIONS:] if case.w is not None], named_rng(seed, "directions")
    away = [(one := rng.normal(size=len(w))) * np.linalg.norm(w) / np.linalg.norm(one) for w in stored]
    steps, gains = np.linspace(0, 1, 11), np.linspace(0, 2, 21)
    return {
        "distance": Series(
            "distance_over_length_of_pattern",
            steps,
            [Case(np.maximum(w + step * one, 0), w) for step in steps for w, one in zip(stored, away, strict=True)],
            "Away from the stored pattern",
            f"The mean of {len(stored)} units, each moved in a random direction. Inputs stop at 0.",
        ),
        "gain": Series(
            "multiple_of_the_stored_pattern",
            gains,
            [Case(gain * stored[-1], stored[-1]) for gain in gains],
            "The stored pattern, weaker and stronger",
            "A Gaussian prefers one strength. A normalised dot product only saturates.",
        ),
    }
