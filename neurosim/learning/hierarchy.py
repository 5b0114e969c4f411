"""Learning a whole network from the bottom up. Layers with the same sources watch the frames together."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import methodcaller

import numpy as np

from neurosim.engines.fast.engine import FastEngine, Memo
from neurosim.errors import NeurosimError
from neurosim.io.resources import require_memory, thread_count
from neurosim.jobs.checkpoints import Checkpoints, Saved
from neurosim.learning.experience import Experience
from neurosim.learning.hebbian import Hebbian, blank_pools
from neurosim.learning.history import Historian, pauses
from neurosim.learning.imprint import Activity, Pupil, dealt, imprint_all
from neurosim.learning.selection import MemoryTrace, Persistence, with_candidates
from neurosim.learning.student import Student
from neurosim.learning.whitening import MAX_AFFERENTS, Whitener, calibrate
from neurosim.model.arrays import Scalar
from neurosim.model.geometry import build_geometry
from neurosim.model.layers import Tuning
from neurosim.model.responder import Progress, check_stimuli, silent
from neurosim.model.rules import AT_ONCE, DEFAULTS
from neurosim.model.seeds import named_rng
from neurosim.model.weights import History, Model, afferent_count


@dataclass(frozen=True)
class Course:
    """Goes on from the weights that `start` has. `layers` learn, with all above them and all that lack weights.

    Each layer draws from its own random stream, so adding a layer leaves those beside and below it unchanged.
    """

    start: Model
    experience: Experience
    seed: int
    layers: Sequence[str] = ()
    engine: str = "numba"
    jobs: int | None = None
    progress: Progress = silent
    checkpoints: Checkpoints | None = None
    memo: Memo | None = None

    @cached_property
    def _taught(self) -> dict[str, Tuning]:
        network, tuned = self.start.network, self.start.network.tuned
        lacking = {*tuned, *network.learnt_filters} - set(self.start.weights)
        chosen = {*(self.layers or tuned), *lacking}
        return {name: layer for name, layer in tuned.items() if chosen & set(network.upstream([name]))}

    def run(self) -> Model:
        start, taught = self.start, self._taught
        check_stimuli(start.network, self.experience.views, None)
        self._check()
        kept = {name: groups for name, groups in start.weights.items() if name not in taught}
        summary: dict[str, Scalar] = {"seed": self.seed, "engine": self.engine, "images": len(self.experience.views)}
        summary |= {f"{name}_rule": "kept" for name in kept}
        saved = self.checkpoints.read() if self.checkpoints else None
        model = saved.model if saved else Model(start.network, kept, start.origin, summary)
        for name in (name for name in start.network.learnt_filters if name not in model.weights):
            model = self._kept(self._with_filters(model, name))
        for name, layer in taught.items():
            if name not in model.weights:
                together = [other for other, one in taught.items() if one.source == layer.source]
                model, saved = self._kept(self._stage(model, together, saved if saved and saved.frame else None)), None
        return replace(model, origin=start.origin)

    def _kept(self, model: Model) -> Model:
        """Between two stages."""
        if self.checkpoints and self.checkpoints.due:
            self.checkpoints.write(model, 0, {}, {})
        return model

    def _with_filters(self, model: Model, name: str) -> Model:
        from neurosim.learning.coding.fitting import learn_filters

        layer, seen = model.network.learnt_filters[name], self.experience
        try:
            groups, summary = learn_filters(name, layer, seen.views, seen.origin, self.seed, self.jobs, self.progress)
        except NeurosimError as error:
            raise NeurosimError(
                f"{model.origin}: layers.{name}: {str(error).replace('n_components', 'types')}"
            ) from None
        return replace(model, weights={**model.weights, name: groups}, summary={**model.summary, **summary})

    def _stage(self, model: Model, names: list[str], saved: Saved | None) -> Model:
        activity = partial(
            FastEngine(model, jobs=self.jobs, memo=self.memo).activity, layers=self._taught[names[0]].source
        )
        weights, summary, students = dict(model.weights), dict(model.summary), {}
        for name in names:
            rule, signed = self._taught[name].rule, self._taught[name].operation == "dot-rectified"
            pupil, whiteners = self._pupil(name, None if signed or (saved and rule not in AT_ONCE) else activity), []
            if signed:
                fresh, seen = rule in AT_ONCE or name not in self.start.weights, self.experience
                whiteners = calibrate(pupil, fresh, seen.views, seen.origin, activity, self.progress)
            if rule in AT_ONCE:
                weights[name] = dealt(pupil.groups, pupil.rng) if rule == "random" and not signed else pupil.groups
            else:
                students[name] = self._student(pupil, whiteners)
        history = {**model.history, **self._watch(model, students, activity, saved)} if students else model.history
        for name in names:
            summary[f"{name}_rule"] = self._taught[name].rule
            if student := students.get(name):
                weights[name], starts = student.weights, self.experience.starts
                own = {"frames": len(starts), "sequences": int(starts.sum()), **student.summary}
                summary |= {f"{name}_{key}": value for key, value in own.items()}
        return replace(model, weights=weights, summary=summary, history=history)

    def _pupil(self, name: str, activity: Activity | None) -> Pupil:
        """A layer with its first weights. Without `activity` they are left blank, for a checkpoint to fill."""
        network, layer = self.start.network, self._taught[name]
        network = with_candidates(network, name) if layer.rule == "persistence" else network
        pupil, lacking = Pupil.untaught(network, name, named_rng(self.seed, name)), []
        earlier = () if layer.rule in AT_ONCE else self.start.weights.get(name, ())
        for number, group in enumerate(pupil.groups):
            known = len(earlier[number]) if earlier else 0
            if earlier:
                group.values[:known] = earlier[number].values
                if group.afferents is not None and (afferents := earlier[number].afferents) is not None:
                    group.afferents[:known] = afferents
            elif layer.operation == "weighted" and layer.rule != "imprint":
                group.values[:], known = blank_pools(layer, group.values.shape, pupil.rng), len(group)
            lacking.append(np.arange(len(group)) >= known)
        if activity:
            waiting, seen = np.flatnonzero(np.concatenate(lacking)), self.experience
            imprint_all(pupil, waiting, seen.views, seen.origin, activity, self.progress)
        return pupil

    def _student(self, pupil: Pupil, whiteners: Sequence[Whitener]) -> Student:
        if pupil.layer.rule == "trace":
            return MemoryTrace(pupil)
        if pupil.layer.rule == "persistence":
            return Persistence(pupil, [count for _, count in self._taught[pupil.name].groups])
        return Hebbian(pupil, len(self.experience.stream), self.engine, self.seed, whiteners)

    def _watch(
        self, model: Model, students: dict[str, Student], activity: Activity, saved: Saved | None
    ) -> dict[str, History]:
        stream, starts, first = self.experience.stream, self.experience.starts, saved.frame if saved else 0
        historians = {name: Historian(one, len(stream), model.history.get(name)) for name, one in students.items()}
        arrays = {f"{name}/{key}": array for name, one in students.items() for key, array in one.arrays.items()}
        generators = {name: one.pupil.rng for name, one in students.items()}
        if saved:
            saved.restore(arrays, generators)
        frames = activity(stream.take(np.arange(first, len(stream)))) if first else activity(stream)
        with ThreadPoolExecutor(thread_count(self.jobs)) as threads:
            each = threads.map if len(students) > 1 else map
            for done, (geometry, rates) in enumerate(frames, first + 1):
                list(each(methodcaller("see", geometry, rates, starts[done - 1]), students.values()))
                if done % pauses(len(stream))[0] == 0 or done == len(stream):
                    for historian in historians.values():
                        historian.pause(done)
                    history = {name: one.history for name, one in historians.items()}
                    if self.checkpoints and self.checkpoints.due and done < len(stream):
                        so_far = replace(model, history={**model.history, **history})
                        self.checkpoints.write(so_far, done, arrays, generators)
                self.progress(f"Learning {' and '.join(students)}", done, len(stream))
        return history

    def _check(self) -> None:
        network, taught = self.start.network, self._taught
        if self.engine == "brian2" and not any(layer.rule in DEFAULTS for layer in taught.values()):
            raise NeurosimError(
                f"{self.start.origin}: has no Hebbian rule for Brian2's synapses. Add --rule foldiak, or use numba."
            )
        for name in network.silenced & set(network.upstream(taught)):
            raise NeurosimError(
                f"{self.start.origin}: {name} is silenced, and cannot learn or teach. Learn with --set silence=[], and "
                "silence the model when you use it."
            )
        geometry, count, waiting = build_geometry(network), 0.0, 0
        for name, layer in taught.items():
            for window, types in layer.groups:
                if layer.operation == "dot-rectified" and afferent_count(network, name, window) > MAX_AFFERENTS:
                    raise NeurosimError(
                        f"{self.start.origin}: {name} has {afferent_count(network, name, window):,} afferents, and at "
                        f"most {MAX_AFFERENTS:,} can be whitened. Use a smaller window, or fewer types below it."
                    )
                more = layer.plasticity.candidates if layer.rule == "persistence" else 1
                count += more * types * afferent_count(network, name, window)
                if layer.rule in DEFAULTS:
                    sites = min(layer.plasticity.sites, geometry[name].size // geometry[name].features)
                    waiting += sites * window**2 * network.channels(name) * pauses(len(self.experience.stream))[0]
        rates = max((sum(geometry[source].size for source in layer.source) for layer in taught.values()), default=0)
        require_memory(
            int(48 * count) + 32 * rates + 8 * waiting,
            f"{self.start.origin}: learning {count:,.0f} weights",
            "Use fewer types, afferents or sites, or a smaller field.",
        )
