"""Time courses of the user's stimuli, written one presentation at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.experiments import portrait
from neurosim.experiments.spikes import RASTER_ROWS, example_raster, spike_times
from neurosim.io.results import ResultWriter
from neurosim.model.arrays import FloatArray, IntArray, Table
from neurosim.model.network import Network
from neurosim.model.responder import SPIKES, Chunk, Progress, Responder, Selection, step_ends
from neurosim.model.seeds import named_rng
from neurosim.model.stimuli import Stimuli

MAX_TRIALS = 1_000_000
MAX_RATE_HZ = 1000
SHOWN_UNITS = 200
SHOWN_MS = 2000


@dataclass(frozen=True)
class Poisson:
    """A unit fires at `spontaneous_hz`, and `rate_hz` more for a rate of 1."""

    rate_hz: float
    spontaneous_hz: float
    bin_ms: float  # of the PSTH

    def counts(self, rates: FloatArray, times: FloatArray, rng: np.random.Generator) -> IntArray:
        """In the step before each of (unit, time)."""
        return rng.poisson(np.maximum(self.spontaneous_hz + self.rate_hz * rates, 0) * np.diff(times, prepend=0) / 1000)


class Simulation:
    """Refuses, when it is made, what cannot be run. Without noise, one time course serves all trials of a stimulus."""

    def __init__(
        self,
        network: Network,
        responder: Responder,
        stimuli: Stimuli,
        units: Selection,
        times: FloatArray,
        trials: int | None,
        poisson: Poisson | None,
    ) -> None:
        if trials is not None and not 1 <= trials <= MAX_TRIALS:
            raise NeurosimError(f"--trials is {trials}. Use from 1 to {MAX_TRIALS:,}.")
        if poisson:
            for option, hz in ("--rate-hz", poisson.rate_hz), ("--spontaneous-hz", poisson.spontaneous_hz):
                if not 0 <= hz <= MAX_RATE_HZ:
                    raise NeurosimError(f"{option} is {hz:g}. Use from 0 to {MAX_RATE_HZ}.")
            if not network.dt_ms <= poisson.bin_ms <= times[-1]:
                raise NeurosimError(f"--bin-ms is {poisson.bin_ms:g}. Use from {network.dt_ms:g} to {times[-1]:g}.")
        self._responder, self._stimuli, self._units, self._times = responder, stimuli, units, times
        self._trials, self._poisson = trials or (1 if poisson else None), poisson
        self._computed = (self._trials or 1) if network.is_noisy(units) else 1
        shown = stimuli.take(np.repeat(np.arange(len(stimuli)), self._computed)) if self._computed > 1 else stimuli
        self._chunks = responder.respond(shown, units, times)

    def _presentations(self) -> Iterator[Chunk]:
        """(unit, time), by stimulus and then by trial."""
        for chunk in self._chunks:
            for row in zip(*chunk.values(), strict=True):
                for _ in range((self._trials or 1) // self._computed):
                    yield dict(zip(chunk, row, strict=True))

    def write(self, writer: ResultWriter, task: str, progress: Progress) -> None:
        stimuli, times, trials, poisson = self._stimuli, self._times, self._trials or 1, self._poisson
        placed, total = len(set(stimuli.shapes)) == 1, len(stimuli) * trials
        each = (poisson.rate_hz + poisson.spontaneous_hz) * times[1] / 1000 if poisson else None
        datasets = writer.declare(
            stimuli.table, self._responder.units, self._units, times, placed, self._trials, spikes=each
        )
        bins = step_ends(times[-1], poisson.bin_ms) if poisson else None
        spikes, figures = writer.spikes(bins), _Figures(self._responder, times)
        rngs = {name: named_rng(stimuli.seed, f"spikes {name}") for name in datasets}
        progress(task, 0, total)
        for number, presentation in enumerate(self._presentations()):
            stimulus, trial = divmod(number, trials)
            for name, dataset in datasets.items():
                dataset[(stimulus, trial) if self._trials else stimulus] = rates = presentation[name]
                raster = None
                if poisson:
                    own = presentation.get(name + SPIKES)
                    counts = poisson.counts(rates, times, rngs[name]) if own is None else own.astype(int)
                    raster = spike_times(counts[None, None], times, times[1], rngs[name] if own is None else None)
                    spikes.add(name, stimulus, trial, counts[None, None], raster)
                if not stimulus and trial < RASTER_ROWS:
                    figures.see(name, trial, rates, raster)
            progress(task, number + 1, total)
        writer.summary |= {"duration_ms": float(times[-1])} | ({"trials": trials} if self._trials else {})
        figures.write(writer, str(stimuli.table["id"][0]))


class _Figures:
    """Keeps the start of the first stimulus's first trials, for a few units of each layer."""

    def __init__(self, responder: Responder, times: FloatArray) -> None:
        self._responder, self._times = responder, times[times <= max(SHOWN_MS, times[1])]
        self._rates: dict[str, FloatArray] = {}
        self._rasters: dict[str, list[Table]] = {}

    def see(self, name: str, trial: int, rates: FloatArray, raster: Table | None) -> None:
        gap = -(-len(rates) // SHOWN_UNITS)
        self._rates.setdefault(name, rates[::gap, : len(self._times)].copy())
        if raster is not None:
            kept = (raster["unit"] % gap == 0) & (raster["time_ms"] <= self._times[-1])
            moved = raster | {"unit": raster["unit"] // gap, "trial": raster["trial"] + trial}
            self._rasters.setdefault(name, []).append({key: column[kept] for key, column in moved.items()})

    def write(self, writer: ResultWriter, stimulus: str) -> None:
        caption = f"Up to {SHOWN_UNITS} units a layer, after {stimulus} replaces a blank screen."
        first = {name: rates[None] for name, rates in self._rates.items()}
        findings = portrait.time_courses(self._responder, first, self._times, caption)
        # It may be cut short, and so needs another name than the file's own axis.
        findings.analysis = {key: one.rename(time_ms="since_onset_ms") for key, one in findings.analysis.items()}
        if self._rasters:
            trials = len(next(iter(self._rasters.values())))
            raster = example_raster(
                {name: np.broadcast_to(one, (1, trials, *one.shape[1:])) for name, one in first.items()},
                {
                    name: {k: np.concatenate([t[k] for t in each]) for k in each[0]}
                    for name, each in self._rasters.items()
                },
                {name: self._responder.units[name].area for name in first},
                float(self._times[-1]),
            )
            findings.add(raster)
        writer.add_findings(findings)
