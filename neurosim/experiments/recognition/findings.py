"""The trials of a decoding protocol, gathered into arrays, a summary and panels."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from neurosim.analysis.detection import confusions
from neurosim.analysis.statistics import mean_interval, with_ends
from neurosim.experiments.measures.pictures import image_rows
from neurosim.experiments.recognition.collection import Collection
from neurosim.experiments.recognition.observers import agreement
from neurosim.experiments.recognition.protocol import MAX_NAMED_TASKS, MEASURES, OF_DICTIONARIES, DecodingProtocol
from neurosim.experiments.recognition.splits import Size, Split, Task
from neurosim.experiments.recognition.trials import ALARMS, Trial
from neurosim.io.tables.cells import normalize_column_name
from neurosim.model.arrays import BoolArray, FloatArray, Scalar, Table
from neurosim.model.result import Findings, Panel
from neurosim.model.seeds import sample_units
from neurosim.model.stimuli import Stimuli
from neurosim.model.summary import extend_summary
from neurosim.stimuli.views import fit_picture

EXAMPLE_CLASSES, EXAMPLES_A_CLASS, TILE_PX = 6, 10, 96
LABELS = {
    "accuracy": "mean accuracy of the classes",
    "equilibrium": "accuracy where misses equal false alarms",
    "roc_area": "area under the ROC curve",
    "d_prime": "d\N{PRIME}",
}


class Job(NamedTuple):
    task: int
    split: int
    size: int


@dataclass
class Ledger:
    protocol: DecodingProtocol
    collection: Collection
    tasks: Sequence[Task]
    sizes: Sequence[Size]
    subsets: dict[str, BoolArray]
    widths: dict[str, int] = field(default_factory=dict)  # the features of each condition

    def __post_init__(self) -> None:
        self._names = list(self.protocol.conditions)
        shape = len(self._names), self.protocol.splits, len(self.tasks), len(self.sizes)
        self._values: dict[str, FloatArray] = defaultdict(lambda: np.full(shape, np.nan))
        self._curves: dict[tuple[str, str], FloatArray] = {}  # by curve and condition: (split, point), over the tasks
        self._counts = np.zeros((3, *shape[1:]))  # training pictures, those of the first class, and test pictures
        self._tested, self._right = np.zeros((2, len(self.collection.labels)), np.int64)
        self._confusions = np.zeros((len(self.tasks[0].classes),) * 2, np.int64)

    def add(self, job: Job, split: Split, trials: Mapping[str, Trial]) -> None:
        place = job.split, job.task, job.size
        self._counts[:, *place] = len(split.train), (split.train_labels == 0).sum(), len(split.test)
        for name, trial in trials.items():
            for key, value in trial.values.items():
                self._values[key][self._names.index(name), *place] = value
            for key, curve in trial.curves.items():
                sums = self._curves.setdefault((key, name), np.zeros((self.protocol.splits, len(curve))))
                sums[job.split] += curve / len(self.tasks)
        if (main := trials.get(self._names[0])) and job.size == len(self.sizes) - 1:
            self._tested[split.test] += 1
            self._right[split.test] += main.chosen == split.test_labels
            self._confusions += confusions(split.test_labels, main.chosen, len(self._confusions))

    @property
    def _share_right(self) -> FloatArray:
        return self._right / np.where(self._tested, self._tested, np.nan)

    def pictures(self, observers: FloatArray | None) -> Table:
        """A row for each picture, with how the first condition did on it."""
        collection = self.collection
        table: Table = {"id": np.array(collection.ids, object)}
        table["class"] = np.array([*collection.classes, ""], object)[collection.labels]
        table |= {"group": collection.groups, "times_tested": self._tested, "share_right": self._share_right}
        return table | ({} if observers is None else {"observers": observers})

    @property
    def _overlap(self) -> float:
        """The ratio of test to training pictures. Above 1, it would exceed the test set's own error."""
        trained, _, tested = self._counts[..., -1].mean((1, 2))
        return min(float(tested / trained), 1.0)

    def findings(self, stimuli: Stimuli, observers: FloatArray | None, seed: int) -> Findings:
        trained, _, tested = self._counts[..., -1].mean((1, 2))
        summary: dict[str, Scalar] = {"splits": self.protocol.splits, **self.collection.summary}
        summary |= {"tasks": len(self.tasks)} if len(self.tasks) > 1 else {}
        summary |= {"training_pictures": round(trained), "test_pictures": round(tested)}
        summary |= {"chance": 1 / len(self._confusions), "units": self.widths[self._names[0]]}
        found = Findings(summary)
        self._examples(found, stimuli, seed)
        self._overall(found)
        self._in_parts(found)
        self._courses(found)
        if len(self.tasks) == 1:
            classes = np.array(self.tasks[0].classes, object)
            matrix = xr.DataArray(self._confusions, {"shown": classes, "chosen": classes}, ["shown", "chosen"])
            caption = f"Of the condition {self._names[0].replace('_', ' ')}, over all splits."
            _show(found, matrix, Panel(kind="confusions", data="confusions", caption=caption))
        if observers is not None:
            self._observed(found, observers, seed)
        return found

    def _state(self, found: Findings, key: str, values: FloatArray) -> None:
        """From (condition, split). The first condition's value also stands under the bare key."""
        for number, (name, row) in enumerate(zip(self._names, values, strict=True)):
            if np.isfinite(row).all():
                three = np.array(mean_interval(row, self._overlap))
                three = three.clip(0, 1) if key.startswith(MEASURES[:3]) and "gain_over" not in key else three
                for own in [key] * (number == 0) + [f"{key}_{name}"]:
                    extend_summary(found.summary, with_ends(own, three))

    def _array(self, values: FloatArray, **axis: Any) -> xr.DataArray:
        """(condition, split[, axis]), without the conditions that were not measured."""
        coords = {"condition": self._names, "split": np.arange(self.protocol.splits), **axis}
        array = xr.DataArray(values, coords, list(coords), attrs={"overlap": self._overlap})
        return array[np.isfinite(values).reshape(len(values), -1).any(1)]

    def _overall(self, found: Findings) -> None:
        main = self.protocol.measure
        for key in dict.fromkeys(key for key in (main, *MEASURES, *OF_DICTIONARIES) if key in self._values):
            self._state(found, key, values := self._values[key][..., -1].mean(2))
            found.analysis[key] = self._array(values)
            if key == main:
                self._state(
                    found, f"{key}_gain_over", np.vstack([np.full(values.shape[1], np.nan), values[0] - values[1:]])
                )
                found.panels.append(
                    Panel(kind="conditions", data=key, title="Read-outs and controls", label=LABELS[key])
                )
        if "effective_rank" in found.analysis:
            caption = f"Of the responses of {self.widths[self._names[0]]:,} units to the test pictures."
            found.panels.append(Panel(kind="conditions", data="effective_rank", caption=caption))

    def _in_parts(self, found: Findings) -> None:
        """By task, and by subset. The protocol's published values are drawn beside them."""
        main, marks = self.protocol.measure, {"published": json.dumps(self.protocol.published)}
        if self.protocol.against:
            names, values = [task.name for task in self.tasks], self._values[main][..., -1]
            for number, name in enumerate(names if len(names) <= MAX_NAMED_TASKS else ()):
                self._state(found, f"{main}_{normalize_column_name(name)}", values[..., number])
            panel = Panel(kind="groups", data="by_task", title="Each task", label=LABELS[main])
            _show(found, self._array(values, task=np.array(names, object)).assign_attrs(marks), panel)
        for key in ("accuracy", "d_prime"):
            if names := [name for name in self.subsets if f"{key}_{name}" in self._values]:
                values = np.stack([self._values[f"{key}_{name}"][..., -1].mean(2) for name in names], axis=2)
                for number, name in enumerate(names):
                    self._state(found, f"{key}_{name}", values[..., number])
                found.analysis[f"{key}_by_subset"] = self._array(values, subset=names)
        for key in [key for key in ("d_prime", "accuracy") if f"{key}_by_subset" in found.analysis][:1]:
            found.analysis[f"{key}_by_subset"].attrs |= marks
            found.panels.append(Panel(kind="groups", data=f"{key}_by_subset", title="Each subset", label=LABELS[key]))

    def _courses(self, found: Findings) -> None:
        protocol, main = self.protocol, self.protocol.measure
        values, course = self._values[main].mean(2), partial(Panel, kind="courses", label=LABELS[main], log=True)
        for number, size in enumerate(self.sizes):
            if isinstance(size, int) and len(protocol.train) > 1:
                self._state(found, f"{main}_{size}", values[..., number])
        if len(self.sizes) > 1 and (whole := np.isfinite(values).all((1, 2))).any():
            counts = self._counts[1] if protocol.against else self._counts[0] / len(self._confusions)
            axis = {f"training_{'targets' if protocol.against else 'pictures_of_a_class'}": counts.mean((0, 1))}
            array = self._array(np.where(whole[:, None, None], values, np.nan), **axis)
            _show(found, array, course(data="by_training_size", title="More training"))
        widths = {name: self.widths[name] for key, name in self._curves if key == "dictionary_size"}
        if widths and protocol.dictionary_sizes:
            sizes = {name: [*(one for one in protocol.dictionary_sizes if one < n), n] for name, n in widths.items()}
            array = self._curve("dictionary_size", "units", sizes)
            caption = "A random choice of units, with the read-out trained anew."
            _show(found, array, course(data="by_dictionary_size", title="More units", caption=caption))
            for size in protocol.dictionary_sizes:
                self._state_point(found, f"{main}_of_{size}_units", array, size)
        if widths and protocol.deleted:
            array = self._curve("deleted", "share_of_units_deleted", dict.fromkeys(widths, (0, *protocol.deleted)))
            caption = "Deleted units stay at their mean rate, and the read-out is not trained again."
            _show(found, array, course(data="by_deletion", title="Deleting units", caption=caption, log=False))
            for share in protocol.deleted:
                self._state_point(found, f"{main}_without_{100 * share:.0f}_percent", array, share)
        if ("roc", self._names[0]) in self._curves:
            array = self._curve("roc", "false_alarms", dict.fromkeys(self._names, ALARMS.tolist()))
            _show(found, array, Panel(kind="courses", data="roc", title="ROC curves", label="hits"))

    def _curve(self, key: str, axis: str, places: Mapping[str, Sequence[float]]) -> xr.DataArray:
        every = np.unique(np.concatenate(list(places.values())))
        values = np.full((len(self._names), self.protocol.splits, len(every)), np.nan)
        for name, own in places.items():
            values[self._names.index(name)][:, np.searchsorted(every, own)] = self._curves[key, name]
        return self._array(values, **{axis: every})

    def _state_point(self, found: Findings, key: str, array: xr.DataArray, place: float) -> None:
        self._state(found, key, array.reindex({"condition": self._names, array.dims[2]: [place]}).to_numpy()[..., 0])

    def _observed(self, found: Findings, observers: FloatArray, seed: int) -> None:
        present = self.collection.labels == 0
        said = np.where(present, self._share_right, 1 - self._share_right)
        extend_summary(found.summary, agreement(observers, said, present, self.subsets, seed))
        names, places = np.array([*self.subsets] or ["all"], object), np.full(len(said), -1 if self.subsets else 0)
        for number, inside in enumerate(self.subsets.values()):
            places[inside] = number
        subset, order = names[places], np.lexsort((~present, places))
        classes = np.array(self.tasks[0].classes, object)[1 - present]
        coords = {"by": ["observers", "model"], "subset": ("picture", subset), "class": ("picture", classes)}
        array = xr.DataArray(np.column_stack([observers, said]), coords, ["picture", "by"])
        caption = (
            "Each dot is a picture, moved a little at random. The model's share is over the splits that tested it."
        )
        panel = Panel(
            kind="answers", data="answers", title="Picture by picture", caption=caption, label=self.tasks[0].classes[0]
        )
        _show(found, array[order[(np.isfinite(observers + said) & (places >= 0))[order]]], panel)

    def _examples(self, found: Findings, stimuli: Stimuli, seed: int) -> None:
        collection, images, rows = self.collection, [], []
        for label in sample_units(len(collection.classes), EXAMPLE_CLASSES, seed, "classes"):
            numbers = sample_units(np.flatnonzero(collection.labels == label), EXAMPLES_A_CLASS, seed, "examples")
            images += [fit_picture(stimuli.luminance(number)[-1], "field", TILE_PX, 1) for number in numbers]
            rows += [collection.classes[label][:40]] * len(numbers)
        panel = Panel(kind="images", data="examples", title="Pictures", caption="A random few, as the model saw them.")
        _show(found, image_rows(images, rows), panel)


def _show(found: Findings, array: xr.DataArray, panel: Panel) -> None:
    found.analysis[panel.data] = array
    found.panels.append(panel)
