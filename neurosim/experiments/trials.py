"""Trials: their order, their timing, and spike counts."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from neurosim.errors import NeurosimError
from neurosim.experiments.sweep import Display, Plan
from neurosim.model.arrays import BoolArray, FloatArray, IntArray
from neurosim.model.description import Description
from neurosim.model.recordings import mean_of_present
from neurosim.model.responder import step_ends
from neurosim.model.seeds import named_rng
from neurosim.model.stimuli import Film
from neurosim.stimuli.screen import Screen

MAX_TRIALS = 10_000
MAX_SAMPLES = 1_000_000
STEADY_WINDOW_MS = 500.0
MAX_MEAN_COUNT = 1e9


class Recording(Description):
    """Without `duration_ms`, a response is the steady state, and `window_ms` only says how long spikes are counted."""

    trials: Annotated[int, Field(gt=0, le=MAX_TRIALS)] = 1
    blanks: Annotated[int, Field(gt=0, le=MAX_TRIALS)] = 1
    duration_ms: PositiveFloat | None = None
    bin_ms: PositiveFloat = 10.0
    frame_ms: PositiveFloat = 10.0
    window_ms: tuple[NonNegativeFloat, PositiveFloat] | None = None
    poisson: bool = False
    rate_hz: PositiveFloat = 100.0  # at a response of 1
    mean_hz: PositiveFloat | None = None  # in place of that, each unit's mean over the stimuli
    spontaneous_hz: NonNegativeFloat = 0.0
    noise_share: dict[str, Annotated[float, Field(ge=0, lt=1)]] = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.window_ms and self.window_ms[0] >= self.window_ms[1]:
            raise ValueError("window_ms must end after it starts.")
        if self.mean_hz and not self.poisson:
            raise ValueError("mean_hz is for spike counts. Set poisson to true.")
        if self.duration_ms:
            if not self.bin_ms <= self.duration_ms <= MAX_SAMPLES * min(self.bin_ms, self.frame_ms):
                raise ValueError(f"duration_ms must hold from 1 to {MAX_SAMPLES:,} bins and frames.")
            if self.window_ms and (self.window_ms[1] > self.duration_ms or not self.in_window.any()):
                raise ValueError("window_ms must hold the end of a bin, and end within duration_ms.")
        return self

    @property
    def times(self) -> FloatArray | None:
        """The end of each bin."""
        return step_ends(self.duration_ms, self.bin_ms) if self.duration_ms else None

    def sample_times(self, step_ms: float) -> FloatArray | None:
        """When to ask a model that takes such steps, so that `binned` can average them."""
        return None if self.times is None else np.arange(1, np.ceil(self.times[-1] / step_ms - 1e-9) + 1) * step_ms

    def binned(self, samples: FloatArray, step_ms: float) -> FloatArray:
        """The mean within each bin, along the last axis. A step that a bin's end cuts is shared out."""
        if self.times is None or step_ms == self.bin_ms:
            return samples
        ends = np.append(0, self.times) / step_ms
        step = np.minimum(ends.astype(int), samples.shape[-1] - 1)
        totals = np.cumsum(samples, -1, dtype=float)[..., step] - (step + 1 - ends) * samples[..., step]
        return np.diff(totals) * step_ms / self.bin_ms

    @property
    def in_window(self) -> BoolArray:
        times, (start, stop) = self.times, self.window_ms or (0, np.inf)
        assert times is not None
        return (times > start + 1e-9) & (times <= stop + 1e-9)

    @property
    def counted_ms(self) -> tuple[float, float]:
        return self.window_ms or (0, STEADY_WINDOW_MS)

    @property
    def _counted_s(self) -> float:
        start, stop = self.counted_ms
        return (self.bin_ms if self.duration_ms else stop - start) / 1000

    def order(self, stimuli: int, seed: int) -> IntArray:
        """Number the presentations, (stimulus, trial): every stimulus once in a shuffled order, and then again."""
        rng = named_rng(seed, "trial order")
        return np.stack([trial * stimuli + rng.permutation(stimuli) for trial in range(self.trials)], axis=1)

    def observe(
        self, rates: FloatArray, of_layer: Mapping[str, BoolArray], plan: Plan, seed: int
    ) -> tuple[FloatArray, dict[str, IntArray]]:
        """Return `rates`, (stimulus, trial, unit[, time]), as noise and counting show them, and each layer's counts.

        In a block of `noise_share`, Gaussian noise makes up that share of the variance of each unit's mean responses.
        """
        if not (self.poisson or self.noise_share):
            return rates, {}
        observed, spikes = rates.astype(float), {}
        for name, here in of_layer.items():
            if self.poisson:
                rng = named_rng(seed, f"spikes {name}")
                spikes[name], observed[:, :, here] = self._count_spikes(rates[:, :, here], rng, plan)
            for block, share in self.noise_share.items():
                part = observed[plan.sweeps[block].start : plan.sweeps[block].numbers.stop]
                variance = mean_of_present((part[:, :, here] - mean_of_present(part[:, :, here], 0)) ** 2, 0)
                noise = named_rng(seed, f"noise {name} {block}").normal(size=(len(part), *variance.shape))
                part[:, :, here] += noise * np.sqrt(self.trials * variance * share / (1 - share))
        return observed, spikes

    def _count_spikes(self, rates: FloatArray, rng: np.random.Generator, plan: Plan) -> tuple[IntArray, FloatArray]:
        """Poisson counts, and those back on the scale of the responses. A stimulus that was not shown counts -1."""
        gain: FloatArray | float = self.rate_hz
        if self.mean_hz:
            mean = mean_of_present(np.maximum(rates[: plan.count], 0), (0, 1, 3)[: rates.ndim - 1])
            gain = (self.mean_hz / np.where(mean > 0, mean, 1)).reshape(-1, *[1] * (rates.ndim - 3))
        means = np.maximum(self.spontaneous_hz + gain * np.nan_to_num(rates), 0) * self._counted_s
        if means.max() > MAX_MEAN_COUNT:
            raise NeurosimError(f"{plan.origin}: a count would be {means.max():.0e} spikes. Lower recording.rate_hz.")
        counts = np.where(np.isnan(rates), -1, rng.poisson(means)).astype(np.int32)
        return counts, np.where(counts < 0, np.nan, (counts / self._counted_s - self.spontaneous_hz) / gain)

    def check(self, displays: Sequence[Display], origin: str, step_ms: float = 0) -> None:
        """`step_ms` is the model's time step, if it has one."""
        for part in (part for display in displays for part in display if part.moves or part.timing):
            if not self.duration_ms:
                raise NeurosimError(
                    f"{origin}: a stimulus that drifts, flashes or changes has no steady state. "
                    "Give recording.duration_ms."
                )
            if (drift := abs(getattr(part, "drift_hz", 0))) >= (nyquist := 500 / self.frame_ms):
                raise NeurosimError(
                    f"{origin}: drift_hz is {drift:g}, which would alias. Stay below {nyquist:g}, or shorten "
                    "recording.frame_ms."
                )
            if (part.onset_ms or 0) >= self.duration_ms:
                raise NeurosimError(f"{origin}: onset_ms is {part.onset_ms:g}. Lengthen recording.duration_ms past it.")
            for key, value in part.timing.items():
                if key in ("duration_ms", "each_ms") and value < step_ms:
                    raise NeurosimError(f"{origin}: {key} is {value:g}, less than a time step. Lower dt_ms to that.")
                if abs(value / self.frame_ms - round(value / self.frame_ms)) > 1e-6:
                    raise NeurosimError(
                        f"{origin}: {key} is {value:g}, but the screen changes only every {self.frame_ms:g} ms. "
                        "Use a multiple of that, or shorten recording.frame_ms."
                    )

    def frame_count(self, display: Display) -> int:
        changes = any(part.moves or part.timing for part in display)
        return int(np.ceil(self.duration_ms / self.frame_ms - 1e-9)) if self.duration_ms and changes else 1

    def moment(self, display: Display, frame: int) -> Hashable:
        """Equal for frames that look the same."""
        return tuple(part.moment(frame * self.frame_ms) for part in display)

    def frames(self, display: Display, screen: Screen) -> Film:
        drawn: dict[Hashable, FloatArray] = {}

        def draw(frame: int) -> FloatArray:
            if (moment := self.moment(display, frame)) not in drawn:
                drawn.clear()
                drawn[moment] = screen.draw(display, frame * self.frame_ms)[None]
            return drawn[moment]

        return Film(self.frame_count(display), draw)
