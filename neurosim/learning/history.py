"""Learning curves and snapshots, taken at the pauses of a run."""

import numpy as np

from neurosim.learning.student import Student
from neurosim.model.arrays import FloatArray
from neurosim.model.weights import History, Prototypes

POINTS = 50  # of a curve, at most
_LONGEST_BLOCK = 100  # frames between pauses; more would wait in memory


def pauses(frames: int) -> tuple[int, int]:
    """Return how many frames lie between two pauses, and how many between two points of a curve."""
    block = min(_LONGEST_BLOCK, -(-frames // POINTS))
    return block, block * -(-frames // (POINTS * block))


class Historian:
    """Its own arrays join the student's memory, so that a run resumes with its history."""

    def __init__(self, student: Student, frames: int, history: History | None) -> None:
        self._student, self._frames, self._settings = student, frames, student.pupil.network.learning
        student.memory |= {"first": self._flat(), "last": self._flat(), "responses": np.zeros(2)}
        curves = {key: np.zeros(0) for key in ("change", "drift", "response")}
        self.history = history or History({"frame": np.zeros(0, np.int64), **curves}, {0: self._snapshot()})

    def _flat(self) -> FloatArray:
        return np.concatenate([group.values.ravel() for group in self._student.pupil.groups])

    def _snapshot(self) -> tuple[Prototypes, ...]:
        count = self._settings.snapshot_types
        return tuple(group.take(np.arange(min(count, len(group)))) for group in self._student.weights)

    def pause(self, done: int) -> None:
        memory, history = self._student.memory, self.history
        memory["responses"] += [self._student.pause(), 1]
        stride, left = pauses(self._frames)[1], self._frames - done
        if left and (done % stride or left < stride / 2):  # a short last stretch would look like a sudden calm
            return
        now = self._flat()
        point = {"frame": done, "response": memory["responses"][0] / memory["responses"][1]}
        for key, then in ("change", memory["last"]), ("drift", memory["first"]):
            point[key] = np.linalg.norm(now - then) / np.max([np.linalg.norm(now), np.linalg.norm(then), 1e-30])
        memory["last"][:], memory["responses"][:] = now, 0
        due = done * (self._settings.snapshots - 1) >= len(history.snapshots) * self._frames
        self.history = History(
            {key: np.append(column, point[key]) for key, column in history.curves.items()},
            {**history.snapshots, done: self._snapshot()} if due else history.snapshots,
        )
