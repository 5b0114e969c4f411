"""A network as real Brian2 objects, with what Brian2 lacks for rates: a retina, delays, and a state of rest."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import brian2
import numpy as np

from neurosim.engines.brian.layers import add_layer
from neurosim.engines.brian.parts import Parts, Turn
from neurosim.engines.brian.upstream import Wiring
from neurosim.errors import NeurosimError
from neurosim.model.arrays import FloatArray
from neurosim.model.dynamics import Euler, delay_steps, jitter, noise_key
from neurosim.model.layers import Layer, Pooling, Seeing

SPIKING_REST_MS = 100  # spikes never settle, so they run for this long
MAX_SETTLING_STEPS = 5000

Script = Iterator[None]
"""Yields whenever Brian2 is to take one time step."""


class Circuit:
    """`groups[layer]` holds the units numbered `units[layer]`, and `groups["layer.role"]` a circuit's other cells.

    `synapses` is keyed by (source, target). `drives` give the first layers' f for an image. Layers that have neither
    a drive nor synapses are silent.
    """

    def __init__(
        self,
        layers: Mapping[str, Layer],
        wirings: Mapping[str, Wiring],
        drives: Mapping[str, Callable[[FloatArray], FloatArray]],
        dt_ms: float,
        target: str = "numpy",
        equations: Mapping[str, str] | None = None,
        namespace: Mapping[str, Any] | None = None,
    ) -> None:
        self._layers, self._drives, self._dt_ms = {name: layers[name] for name in wirings}, drives, dt_ms
        self.units = {name: wiring.units for name, wiring in wirings.items()}
        parts, operations = Parts(brian2.Clock(dt_ms * brian2.ms), target), []
        self._late: dict[str, FloatArray] = {}  # (step, unit): the drives that are on their way

        def each_step(function: Callable[[], None], when: str, order: int) -> None:
            operations.append(brian2.NetworkOperation(lambda: function(), clock=parts.clock, when=when, order=order))

        for parts.depth, (parts.name, layer) in enumerate(self._layers.items()):
            name, wiring = parts.name, wirings[parts.name]
            pools = [one for key, one in self._layers.items() if name in wirings[key].projections]
            soft = [one for one in pools if isinstance(one, Pooling) and one.operation != "energy"]
            exponents = {one.q for one in soft if one.circuit in ("ideal", "feedforward")}
            late = 0 if isinstance(layer, Seeing) else delay_steps(layer, dt_ms)
            extra = (equations or {}).get(name, "")
            add_layer(parts, layer, wiring, wirings, bool(late), exponents, extra, namespace or {} if extra else {})
            if late:
                self._late[name] = np.zeros((late, len(wiring.units)))
                each_step(partial(self._delay, name), "groups", parts.order(Turn.DELAY))
            if layer.noise:
                each_step(partial(self._add_noise, name), "groups", parts.order(Turn.NOISE))
        each_step(self._begin_step, "before_start", 0)
        self.groups, self.synapses = parts.groups, parts.synapses
        self.network = brian2.Network(*self.groups.values(), *self.synapses.values(), *operations)
        self._script: Script | None = None
        self._screens: dict[str, Iterator[FloatArray | None]] = {}
        self._trial: tuple[int, int] | None = None  # its seed and number; None while settling
        self._now = 0
        self._blank: FloatArray | None = None
        self._rest: list[tuple[FloatArray, FloatArray]] = []

    @property
    def spiking(self) -> list[str]:
        return [name for name in self._layers if f"{name}.output" in self.groups]

    @property
    def idle_steps(self) -> int:
        """For how long a trial is sure to stay at rest. `play` may skip so many."""
        if self.spiking or any(layer.noise for layer in self._layers.values()):
            return 0
        return min((delay_steps(self._layers[name], self._dt_ms) for name in self._drives), default=0)

    def array(self, group: str, variable: str) -> FloatArray:
        """The group's own memory, which is much quicker to reach than its attribute."""
        values: FloatArray = self.groups[group].variables[variable].get_value()
        return values

    def run(self, script: Script) -> None:
        """Follow a script to its end. Each run of Brian2 has a fixed cost, so short trials should share one."""
        self._script = script
        try:
            self.network.run(10**9 * self._dt_ms * brian2.ms, namespace={})
            if self._script is not None:  # later versions of Brian2 stop quietly at Ctrl+C
                raise KeyboardInterrupt
        finally:
            self._script, self.network.t_ = None, 0.0

    def settle(self, image: FloatArray) -> Script:
        """With tau = dt and no delay, one step from the bottom up lands on the fixed point. Circuits take longer."""
        self._trial = None
        self._screens = {name: iter([image]) for name in self._drives}
        self._set_time_constants(instant=True)
        for name in (name for name, layer in self._layers.items() if layer.circuit == "feedback"):
            if f"{name}.relays" in self.groups:  # with no trace of an earlier winner
                self.array(f"{name}.relays", "y")[:] = 1
        yield
        if self.spiking:
            yield from itertools.repeat(None, round(SPIKING_REST_MS / self._dt_ms))
        elif len(self.groups) > len(self._layers):
            yield from self._until_still()
        self._set_time_constants(instant=False)
        for name in (name for name, layer in self._layers.items() if layer.adaptation):
            self.array(name, "a")[:] = self.array(name, "r")

    def _until_still(self) -> Script:
        state = self._state(("r", "u", "y"))
        for _ in range(MAX_SETTLING_STEPS):
            before = [values.copy() for values in state]
            yield
            if all(np.allclose(*pair, rtol=1e-6, atol=1e-30) for pair in zip(before, state, strict=True)):
                return
        raise NeurosimError(f"The circuits have not settled in {MAX_SETTLING_STEPS} steps. Lower q or inhibition.")

    def find_rest(self, blank: FloatArray) -> Script:
        """Settle on a blank screen, unless that state is known. Brian2's `store` would take in weights and monitors."""
        if self._blank is None or not np.array_equal(self._blank, blank):
            yield from self.settle(blank)
            self._blank, self._rest = blank, [(one, one.copy()) for one in (*self._state(), *self._late.values())]

    def return_to_rest(self) -> None:
        for values, resting in self._rest:
            values[:] = resting

    def play(self, screens: Iterator[FloatArray | None], seed: int, trial: int, skipped: int = 0) -> None:
        """From the next step on, show one of `screens` each step. None leaves the last."""
        self._trial, self._now = (seed, trial), -1
        self._screens = {
            name: itertools.chain(itertools.repeat(None, delay_steps(self._layers[name], self._dt_ms) - skipped), own)
            for name, own in zip(self._drives, itertools.tee(screens, len(self._drives)), strict=True)
        }

    @property
    def steps_taken(self) -> int:
        return self._now + 1

    def progress(self) -> tuple[int, dict[str, FloatArray]]:
        """What Brian2 does not know of a trial: the steps taken, and the drives that are on their way."""
        return self.steps_taken, {name: ring.copy() for name, ring in self._late.items()}

    def resume(self, steps: int, late: Mapping[str, FloatArray]) -> None:
        """After `play`, go on from that `progress`."""
        self._now = steps - 1
        self._screens = {name: itertools.islice(screens, steps, None) for name, screens in self._screens.items()}
        for name, ring in late.items():
            self._late[name][:] = ring

    def _state(self, only: tuple[str, ...] | None = None) -> list[FloatArray]:
        """All that one step hands to the next."""
        return [
            self.array(key, variable)
            for key, group in self.groups.items()
            for variable in sorted(
                group.equations.diff_eq_names | (group.equations.parameter_names & {"f", "spikes", "current"})
            )
            if only is None or variable in only
        ]

    def _set_time_constants(self, instant: bool) -> None:
        for key, group in self.groups.items():
            name, _, role = key.partition(".")
            layer = self._layers[name]
            if "tau" in group.variables:
                own = layer.interneuron_ms if role and not isinstance(layer, Seeing) else layer.tau_ms
                self.array(key, "tau")[:] = (self._dt_ms if instant and name not in self.spiking else own) / 1000
            if layer.adaptation and not role:
                self.array(key, "adaptation")[:] = 0 if instant else layer.adaptation

    def _begin_step(self) -> None:
        if self._script is not None and next(self._script, True):
            self._script = None
            self.network.stop()
        self._now += 1
        for name, screens in self._screens.items():
            if (image := next(screens, None)) is not None:
                self.array(name, "f")[:] = self._drives[name](image)

    def _delay(self, name: str) -> None:
        """Brian2 delays only spikes. Here a layer's drive waits in a ring of steps."""
        arriving, ring = self.array(name, "arriving"), self._late[name]
        if self._trial is None:
            ring[:] = arriving
        else:
            place = self._now % len(ring)
            arriving[:], ring[place] = ring[place], arriving.copy()

    def _add_noise(self, name: str) -> None:
        if self._trial is not None:
            rates, key = self.array(name, "r"), np.uint32(noise_key(*self._trial, name, self._now))
            kicks = Euler.of(self._layers[name], self._dt_ms).kick * jitter(self.units[name].astype(np.uint32), key)
            rates *= np.maximum(1 + kicks, 0, dtype=float)
