"""Random patterns. Each is fixed by its `sample` number and the run's seed."""

from abc import abstractmethod
from functools import lru_cache
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat

from neurosim.errors import NeurosimError
from neurosim.model.arrays import FloatArray
from neurosim.model.seeds import named_rng
from neurosim.stimuli.screen import Fraction, Patch, Screen, covered

MAX_PATCH_PX = 8192


class Checks(Patch):
    """A square of `checks` x `checks` flat cells."""

    size_deg: PositiveFloat
    checks: Annotated[int, Field(ge=1, le=MAX_PATCH_PX)] = 16
    sample: NonNegativeInt = 0
    square: ClassVar[bool] = True

    def check(self, screen: Screen) -> None:
        super().check(screen)
        if self.checks > (most := self.size_deg * screen.pixels_per_deg) + 1e-6:
            raise NeurosimError(
                f"{self.checks} checks across {self.size_deg:.3g} degrees are smaller than a pixel, and would alias. "
                f"Use at most {int(most)}, or a larger size."
            )

    @abstractmethod
    def values(self, seed: int) -> FloatArray:
        """(row, column) of checks, from the top left."""

    def pattern(self, x: FloatArray, y: FloatArray, screen: Screen, time_ms: float) -> FloatArray:
        side = self.size_deg / self.checks
        middles = (np.arange(self.checks) - (self.checks - 1) / 2) * side
        # The aperture deals with the outer edge, so a pixel there takes the mean of the checks that it touches.
        down, across = (covered(axis - middles, side / 2, screen) for axis in (-y, x.T))
        down, across = (shares / np.maximum(shares.sum(1, keepdims=True), 1e-9) for shares in (down, across))
        return down @ self.values(screen.seed) @ across.T


class WhiteNoise(Checks):
    """Each check is light or dark."""

    def values(self, seed: int) -> FloatArray:
        return named_rng(seed, f"white {self.sample}").integers(2, size=(self.checks, self.checks)) * 2.0 - 1


class SparseNoise(Checks):
    """`spots` checks are light or dark, and the rest stay at the background."""

    spots: Annotated[int, Field(ge=1)] = 1

    def check(self, screen: Screen) -> None:
        super().check(screen)
        if self.spots > self.checks**2:
            raise NeurosimError(f"spots is {self.spots}. Use at most the number of checks, {self.checks**2}.")

    def values(self, seed: int) -> FloatArray:
        rng, values = named_rng(seed, f"sparse {self.spots} {self.sample}"), np.zeros((self.checks, self.checks))
        values.flat[rng.choice(values.size, self.spots, replace=False)] = rng.choice([-1, 1], self.spots)
        return values


class Pixels(Patch):
    """A pattern that is made pixel for pixel. It is placed to the nearest pixel, which keeps its spectrum."""

    sample: NonNegativeInt = 0

    def side_px(self, screen: Screen) -> int:
        if self.size_deg:
            return int(self.size_deg * screen.pixels_per_deg) + 2
        far = np.abs(np.add(screen.centre_deg, (self.x_deg, self.y_deg))).max()
        return max(screen.shape) + 2 * int(np.ceil(far * screen.pixels_per_deg))

    def check(self, screen: Screen) -> None:
        super().check(screen)
        if self.side_px(screen) > MAX_PATCH_PX:
            raise NeurosimError(f"the pattern would be {self.side_px(screen)} pixels wide. Use at most {MAX_PATCH_PX}.")

    @abstractmethod
    def pixels(self, side: int, screen: Screen) -> FloatArray: ...

    def pattern(self, x: FloatArray, y: FloatArray, screen: Screen, time_ms: float) -> FloatArray:
        side = self.side_px(screen)
        rows, columns = (
            np.clip(round(float(axis.flat[0]) * screen.pixels_per_deg + side / 2 - 0.49) + steps, 0, side - 1)
            for axis, steps in ((-y, np.arange(y.size)), (x, np.arange(x.size)))
        )
        return self.pixels(side, screen)[np.ix_(rows, columns)]


class Mask(Pixels):
    """Noise whose amplitude falls as 1 / f^`exponent`. `rms_contrast` is its standard deviation over the background."""

    exponent: Annotated[float, Field(ge=0, le=4)] = 1.0
    rms_contrast: Fraction = 0.3
    picture: str | None = None  # that it masks; each gets other noise

    def pixels(self, side: int, screen: Screen) -> FloatArray:
        spread = self.rms_contrast * screen.background / screen.amplitude
        return spread * _coloured_noise(side, self.exponent, screen.seed, f"{self.sample}{self.picture or ''}")


@lru_cache(maxsize=8)
def _coloured_noise(side: int, exponent: float, seed: int, sample: str) -> FloatArray:
    frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    amplitude = np.divide(1, frequency**exponent, np.zeros_like(frequency), where=frequency > 0)
    noise = np.fft.irfft2(amplitude * np.exp(1j * random_phases(side, named_rng(seed, f"mask {sample}"))), (side, side))
    return noise / noise.std()


def random_phases(side: int, rng: np.random.Generator) -> FloatArray:
    """Phases for `rfft2` that have the symmetry of a real image, and leave its mean alone."""
    phases = np.angle(np.fft.rfft2(rng.normal(size=(side, side))))
    phases[0, 0] = 0
    return phases
