"""Faces move over ever new clutter, and the types of S layers learn. Then they look for faces in new photographs."""

import itertools
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from neurosim.analysis.decoding import equilibrium_error
from neurosim.experiments.plasticity.base import Condition, Count, Lab, Run, Task, Trial, learning_curve
from neurosim.experiments.plasticity.matches import Probes
from neurosim.experiments.plasticity.objects import tiles
from neurosim.io.faces import FaceSet, open_faces, shipped_clutter
from neurosim.io.pictures import Picture
from neurosim.io.resources import ordered_map, require_memory, thread_count
from neurosim.io.toml import load_network
from neurosim.learning.experience import Experience
from neurosim.model.arrays import BoolArray, FloatArray, Shape
from neurosim.model.description import Name, Several
from neurosim.model.geometry import build_geometry
from neurosim.model.network import Network, Retina
from neurosim.model.rules import DEFAULTS
from neurosim.model.seeds import named_rng
from neurosim.model.stimuli import Stimuli
from neurosim.model.weights import Model
from neurosim.stimuli import stand_ins
from neurosim.stimuli.motion import Pose, cut_out, glimpse, laid_over, path, placed
from neurosim.stimuli.views import resample

MOTIONS = ("shift", "loom", "background")
LEARNT, TESTED = 0.5, 0.4  # the first and last shares of the files; one person's photographs are consecutive
MIN_FACES, MAX_PICTURES = 10, 500  # more are thinned out evenly
MIN_BACKGROUNDS = 50  # with fewer, whole photographs would be told from too few others
MIN_TESTS = 100  # of each kind, where test pictures are made
FACE_SIZE = 0.66  # of a face in a test photograph, as a share of the field
ASPECT = 0.72  # of a face's box
SHOWN = 12
_STREAM_KEYS = ("order", "passes", "motion", "frames_per_still", "max_stills")


@dataclass(frozen=True)
class Half:
    """The pictures of one side of the split."""

    cut_outs: list[FloatArray]
    clutter: list[FloatArray]
    probes: Probes


class Faces(Task):
    """`layers` of `network`, which `settings` change, take each condition's rule."""

    name: Literal["faces"]
    network: str = "standard-small"
    settings: dict[str, Any] = {}  # noqa: RUF012
    layers: Several[Name] = ("s2",)
    sequences: Count = 400
    frames: Annotated[int, Field(ge=2, le=1000)] = 10
    face_share: Annotated[float, Field(gt=0, le=1)] = 0.3

    stand_in: ClassVar[str] = "made-up faces"

    def _prefix(self, layer: str) -> str:
        return "" if layer == self.layers[0] else f"{layer}_"

    @property
    def makes(self) -> dict[str, tuple[str, ...]]:
        layers = dict.fromkeys([*self.layers, "s3"])  # so that the bundled claims on S3 may go untested
        values = tuple(self._prefix(layer) + key for layer in layers for key in ("on_face", "error"))
        images = ("stimuli", *(f"{layer}_matches" for layer in layers))
        return {"conditions": values, "courses": ("learning",), "images": images}

    def _network(self, lab: Lab, condition: Condition) -> Network:
        network = load_network(self.network, self.settings)
        for name in (name for name in self.layers if name not in network.tuned):
            raise lab.refusal(f"task.layers names {name}, which is no layer with weights in {self.network}. Remove it.")
        plain = load_network(self.network)
        changed = [key for key in _STREAM_KEYS if getattr(network.learning, key) != getattr(plain.learning, key)]
        for name, key in itertools.product(set(self.layers) & set(plain.layers), ("rule", "plasticity")):
            changed += [key] * (getattr(network.layers[name], key) != getattr(plain.layers[name], key))
        for key in changed:
            raise lab.refusal(f"task.settings change {key}, which the task and its conditions decide. Set those.")
        if lab.engine == "brian2" and not any(one.rule in DEFAULTS for one in lab.conditions.values()):
            raise lab.refusal("has no Hebbian rule for Brian2's synapses. Use --engine numba.")
        own = {f"layers.{name}": condition.keys for name in self.layers}
        return load_network(self.network, {**self.settings, **own, "learning.snapshot_types": 10**6})

    def prepare(self, lab: Lab) -> Run:
        from neurosim.learning.hierarchy import Course

        networks = {one: self._network(lab, one) for one in lab.conditions.values()}
        first = next(iter(networks.values()))
        retina, drawn = first.retina, stand_ins.faces().items()
        made_up = FaceSet([Picture(name, stand_ins.FACE_SHAPE, read) for name, read in drawn], [])
        source = made_up if lab.pictures is None else open_faces(lab.pictures)
        lab.summary["backgrounds"] = len(source.clutter) or "the shipped photographs"
        source = replace(source, clutter=source.clutter or shipped_clutter())
        if len(source.faces) < MIN_FACES or len(source.clutter) < 3:
            raise lab.refusal(f"needs {MIN_FACES} faces and 3 backgrounds or more, to hold some out. Add pictures.")
        pasted = source.boxes is None or len(source.clutter) < MIN_BACKGROUNDS
        learnt, tested = (_half(source, side, pasted, retina.shape, lab) for side in (False, True))
        lab.summary |= {"faces_learnt": len(learnt.cut_outs), "faces_held_out": len(tested.cut_outs)}
        lab.summary["tested_on"] = "faces pasted on new clutter" if pasted else "photographs"
        lab.summary["face_area"] = tested.probes.face_area
        memo: Any = lru_cache(maxsize=1)(lambda seed: {})  # a seed's conditions all filter the same frames
        kept = sum(build_geometry(first)[name].size for name in first.layers[self.layers[0]].source)
        require_memory(8 * kept * self.sequences * self.frames, f"{lab.origin}: the frames", "Lower task.sequences.")

        def run(seed: int, condition: Condition, show: bool) -> Trial:
            seen, with_face = self._experience(learnt, retina, seed)
            shown = seen.shuffled(named_rng(seed, "order")) if condition.shuffled else seen
            start, trial = Model(networks[condition], origin=lab.origin), Trial({})
            model = Course(start, shown, seed, engine=lab.engine, jobs=1, memo=memo(seed)).run()
            known, new = (one.probes.match(model, self.layers) for one in (learnt, tested))
            for layer in self.layers:
                error = equilibrium_error(
                    known[layer].peaks, learnt.probes.labels, new[layer].peaks, tested.probes.labels
                )
                trial.values[f"{self._prefix(layer)}on_face"] = tested.probes.on_face(new[layer])
                trial.values[f"{self._prefix(layer)}error"] = error
                if show:
                    trial.pictures[f"{layer}_matches"] = {"": tested.probes.mean_patches(new[layer], SHOWN)}
            trial.curves["learning"] = learning_curve(
                "frames", len(seen.stream), self._course(model, tested.probes, trial)
            )
            if show:
                starts = {"face": with_face.argmax(), "no face": with_face.argmin()}
                trial.pictures["stimuli"] = {
                    key: tiles(seen.stream, range(one * self.frames, one * self.frames + min(self.frames, SHOWN)))
                    for key, one in starts.items()
                }
            return trial

        return run

    def _course(self, model: Model, probes: Probes, trial: Trial) -> list[float]:
        """`on_face` of the lowest layer's snapshots. Weights that never changed give a flat line."""
        layer, points = self.layers[0], model.network.learning.snapshots
        snapshots = list(model.history[layer].snapshots.values())[:-1] if layer in model.history else []
        earlier = [replace(model, weights={**model.weights, layer: one}) for one in snapshots]
        shares = [probes.on_face(probes.match(one, [layer], faces_only=True)[layer]) for one in earlier]
        return shares + [trial.values["on_face"]] * (points - len(shares))

    def _experience(self, half: Half, retina: Retina, seed: int) -> tuple[Experience, BoolArray]:
        """Where there is no face, a new piece of clutter takes its place on each frame, so that the oval is no cue."""
        with_face = named_rng(seed, "faces").permutation(self.sequences) < self.face_share * self.sequences

        @lru_cache(maxsize=2)
        def sequence(number: int) -> tuple[FloatArray, list[Pose]]:
            rng = named_rng(seed, f"sequence {number}")
            return half.cut_outs[rng.integers(len(half.cut_outs))], path(retina.shape, MOTIONS, self.frames, rng)  # type: ignore[arg-type]

        def frames(index: int) -> FloatArray:
            (face, poses), rng = sequence(index // self.frames), named_rng(seed, f"frame {index}")
            shown = _composite(
                half.clutter, face, with_face[index // self.frames], poses[index % self.frames], retina.shape, rng
            )
            return shown[None, None]

        count = self.sequences * self.frames
        stream = Stimuli({"id": np.arange(count)}, frames, [retina.shape] * count, retina.pixels_per_deg)
        return Experience("the frames", stream, stream, np.arange(count) % self.frames == 0), with_face


def _composite(
    clutter: list[FloatArray], face: FloatArray, keep: bool, pose: Pose, shape: Shape, rng: np.random.Generator
) -> FloatArray:
    scene, other = (clutter[number] for number in rng.integers(len(clutter), size=2))
    thing = face if keep else np.stack([face[1] * glimpse(other, face.shape[1:], rng), face[1]])
    return laid_over(glimpse(scene, shape, rng), thing, pose)


def _half(source: FaceSet, held_out: bool, pasted: bool, shape: Shape, lab: Lab) -> Half:
    def part(count: int) -> list[int]:
        every = range(count - int(TESTED * count), count) if held_out else range(int(LEARNT * count))
        return list(every[:: -(-len(every) // MAX_PICTURES)])

    def box(number: int) -> FloatArray:
        rows, columns = source.faces[number].shape
        margin = max(columns - ASPECT * rows, 0) / 2
        return np.array([margin, 0, columns - margin, rows]) if source.boxes is None else source.boxes[number]

    def sized(picture: FloatArray) -> FloatArray:
        return resample(picture, (rows, round(rows * picture.shape[1] / picture.shape[0])))

    def face(number: int) -> tuple[FloatArray, FloatArray]:
        picture, (left, top, right, bottom) = source.faces[number].read(0.5), box(number).tolist()
        piece = resample(picture, (height, round(height * (right - left) / (bottom - top))), (left, top, right, bottom))
        return cut_out(piece, piece), sized(picture)

    # Photographs with and without faces get the same number of rows, so that sharpness is no cue.
    heights = [(box(number)[3] - box(number)[1]) / item.shape[0] for number, item in enumerate(source.faces)]
    rows, height = round(FACE_SIZE * shape[0] / np.median(heights[: len(heights) // 2])), round(0.8 * shape[0])
    numbers, threads = part(len(source.faces)), thread_count(lab.jobs)
    cut_outs, photographs = map(list, zip(*ordered_map(face, numbers, threads), strict=True))
    rows = shape[0] if pasted else rows
    clutter = list(ordered_map(lambda one: sized(source.clutter[one].read(0.5)), part(len(source.clutter)), threads))
    if not pasted:
        boxes = np.array([box(number) * rows / source.faces[number].shape[0] for number in numbers])
        return Half(cut_outs, clutter, Probes(photographs + clutter, boxes))
    rng, count = named_rng(lab.seed, f"tests {held_out}"), max(len(cut_outs), MIN_TESTS)
    poses = [path(shape, MOTIONS, 2, rng)[0] for _ in range(2 * count)]  # type: ignore[arg-type]
    things = [cut_outs[number % len(cut_outs)] for number in range(2 * count)]
    tests = [_composite(clutter, things[n], n < count, pose, shape, rng) for n, pose in enumerate(poses)]
    boxes = np.array([placed(shape, thing.shape[1:], pose) for thing, pose in zip(things[:count], poses, strict=False)])
    return Half(cut_outs, clutter, Probes(tests, boxes))
