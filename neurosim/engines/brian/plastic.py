"""The Hebbian rules of `model.rules`, online: plastic Synapses onto units with a trace. A frame is one time step."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import brian2
import numpy as np

from neurosim.io.resources import require_memory
from neurosim.model import rules
from neurosim.model.arrays import FloatArray, IntArray
from neurosim.model.overview import BRIAN_BYTES_PER_SYNAPSE
from neurosim.model.rules import Constants, State, Turn

_CARRIED = ("trace", "mean", "frames", "threshold", "gain")
_OF_UNITS = (*_CARRIED, "dot", "energy", "norm", "drive", "score", "beaten", "y", "earlier", "step", "ongoing", "peak")
_OF_INPUTS = ("x", "x_to_p", "x_to_q", "seen", "seen_trace", "ongoing", "peak")


def _operator(form: str) -> Callable[[_Term, object], _Term]:
    return lambda self, other: _Term(form.format(self.text, other))


class _Term:
    """Arithmetic on a term writes Brian2's code for it."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text

    __add__, __radd__ = _operator("({0} + {1})"), _operator("({1} + {0})")
    __sub__, __rsub__ = _operator("({0} - {1})"), _operator("({1} - {0})")
    __mul__, __rmul__ = _operator("({0} * {1})"), _operator("({1} * {0})")
    __truediv__, __rtruediv__ = _operator("({0} / {1})"), _operator("({1} / {0})")
    __pow__, __rpow__ = _operator("({0} ** {1})"), _operator("({1} ** {0})")
    __gt__, __ge__, __lt__ = _operator("int({0} > {1})"), _operator("int({0} >= {1})"), _operator("int({0} < {1})")


def _code(c: Constants) -> dict[str, str]:
    """The statements of each stage of a time step."""

    def call(equation: Callable[..., Any], names: str) -> Any:
        constants = [] if equation in (rules.contributions, rules.fires) else [c]
        return equation(*constants, *map(_Term, names.split()))

    sums = zip(("dot", "energy", "norm"), call(rules.contributions, "w x_to_p_pre x_to_q_pre"), strict=True)
    mean, frames = call(rules.running_mean, "drive mean frames")
    threshold, gain = call(rules.threshold_and_gain, "y score threshold gain")
    return {
        "input": f"""
            x_to_p = x**{c.p}
            x_to_q = x**{c.q}
            seen_trace = ongoing * {call(rules.traced, "seen_trace seen")}
            seen = {call(rules.presynaptic, "x peak")}
        """,
        "synapses": "w : 1\n" + "".join(f"{name}_post = {term} : 1 (summed)\n" for name, term in sums),
        "respond": f"""
            earlier = ongoing * trace
            drive = {call(rules.drive, "dot energy norm")}
            mean = {mean}
            frames = {frames}
            score = {call(rules.score, "drive mean earlier")}
        """,
        "rivalry": "beaten_post = int(score_pre > score_post or (score_pre == score_post and i < j)) : 1 (summed)",
        "fire": f"""
            y = int(beaten == 0) * {call(rules.fires, "score threshold")}
            trace = {call(rules.traced, "earlier y")}
            step = clip({c.rate} * gain * {call(rules.gate, "y score trace earlier ongoing peak")}, 0, 1)
            threshold = {threshold}
            gain = {gain}
        """,
        "learn": f"w += step_post * {call(rules.change, 'w seen_pre seen_trace_pre')}",
    }


class BrianLearner:
    """Builds its groups on the first call. `network` then holds `inputs`, `units`, `plastic` and `rivalry`."""

    def __init__(self, constants: Constants, afferents: IntArray | None) -> None:
        self._constants, self._afferents = constants, afferents
        self._running: Iterator[None] = iter(())
        self.network = brian2.Network()

    def _build(self, state: State) -> None:
        (size, count), code = state.weights.shape, _code(self._constants)
        require_memory(BRIAN_BYTES_PER_SYNAPSE * size * (size + count), "Learning in Brian2", "Use --engine numba.")
        clock, numpy = brian2.Clock(brian2.ms), {"codeobj_class": brian2.NumpyCodeObject}
        inputs, units = (
            brian2.NeuronGroup(n, "\n".join(f"{one} : 1" for one in variables), name=name, clock=clock, **numpy)
            for name, n, variables in (("inputs", len(state.pre_trace), _OF_INPUTS), ("units", size, _OF_UNITS))
        )
        plastic = brian2.Synapses(inputs, units, code["synapses"], name="plastic", clock=clock, **numpy)
        pre = np.tile(np.arange(count), size) if self._afferents is None else self._afferents.ravel()
        plastic.connect(i=pre, j=np.repeat(np.arange(size), count))
        rivalry = brian2.Synapses(units, units, code["rivalry"], name="rivalry", clock=clock, **numpy)
        rivalry.connect(i=np.tile(np.arange(size), size), j=np.repeat(np.arange(size), size))
        # The plastic synapses sum at order -1, and the rivalry has to wait for the scores.
        rivalry.summed_updaters["beaten_post"].order = 2
        for owner, stage, order in (
            (inputs, "input", -2),
            (units, "respond", 1),
            (units, "fire", 3),
            (plastic, "learn", 4),
        ):
            owner.run_regularly(code[stage], when="groups", order=order, **numpy)
        show = brian2.NetworkOperation(lambda: next(self._running), clock=clock, when="start")
        self.network.add(inputs, units, plastic, rivalry, show)

    def __call__(self, *turns: Turn) -> list[FloatArray]:
        """All in one run, since each run of Brian2 has a fixed cost."""
        if not self.network.objects:
            self._build(turns[0].state)
        scores: list[FloatArray] = [np.empty((len(turn.inputs), len(turn.state.weights))) for turn in turns]
        self._running = itertools.chain(*map(self._script, turns, scores, strict=True))
        self.network.run(sum(map(len, scores)) * brian2.ms, namespace={})
        next(self._running, None)
        return scores

    def _script(self, turn: Turn, scores: FloatArray) -> Iterator[None]:
        """Load the state, yield while Brian2 takes each frame's step, and store the state again."""
        inputs, units, plastic = (self.network[name].variables for name in ("inputs", "units", "plastic"))
        state, weights = turn.state, turn.state.weights.reshape(-1)
        carried = [(plastic["w"], weights), *((units[name], getattr(state, name)) for name in _CARRIED)]
        # The first step blends `seen` into `seen_trace`, which leaves that as it is if the two are equal.
        for variable, values in *carried, (inputs["seen"], state.pre_trace), (inputs["seen_trace"], state.pre_trace):
            variable.set_value(values)
        for frame, x in enumerate(np.asarray(turn.inputs, np.float32)):
            inputs["x"].set_value(x)
            for group in inputs, units:
                group["ongoing"].set_value(not turn.starts[frame])
                group["peak"].set_value(x.max())
            yield
            scores[frame] = units["score"].get_value()
        for variable, values in carried:
            values[:] = variable.get_value()
        state.pre_trace[:] = rules.traced(self._constants, inputs["seen_trace"].get_value(), inputs["seen"].get_value())
