"""A protocol's pictures, sorted into classes and groups."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from neurosim.analysis.statistics import first_alike, joined_groups
from neurosim.analysis.time_sequences import GuardInterval, assign_blocks, estimate_correlation_lag
from neurosim.errors import NeurosimError
from neurosim.experiments.common.related_images import (
    SIGNATURE_SHAPE,
    compute_signature,
    find_originals,
    find_sequences,
)
from neurosim.experiments.recognition.folders import read_folders
from neurosim.experiments.recognition.protocol import DecodingProtocol
from neurosim.io import datasets
from neurosim.io.pictures import Images, Picture, Pictures, open_pictures
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.groups import read_groups
from neurosim.io.resources import ordered_map, thread_count
from neurosim.io.windows import cut_windows
from neurosim.learning.sequences import sequences
from neurosim.model.arrays import BoolArray, FloatArray, IntArray, Scalar, Shape
from neurosim.model.recordings import Shown
from neurosim.model.responder import Progress
from neurosim.model.stimuli import LUMA
from neurosim.stimuli.views import as_small_jpeg, fit_picture

MAX_CLASSES = 1000
THUMBNAIL_PX = 32
NAMED_CLASSES = 8
BLOCKS_PER_SEQUENCE = 10
MAX_GUARD_FRACTION = 0.2  # of the shortest sequence that is cut into blocks
_BLANK = b"a blank picture"  # starts its digest


@dataclass(frozen=True)
class Collection:
    """Pictures of one group never lie on both sides of a split. Those of no class have the label -1."""

    pictures: Pictures
    classes: list[str]
    labels: IntArray
    groups: IntArray
    guard: GuardInterval
    held_out: BoolArray | None  # the publisher's test pictures
    thumbnails: FloatArray  # (picture, pixel), on disk
    digest: str  # of all the pixels
    summary: dict[str, Scalar]

    @property
    def ids(self) -> list[str]:
        return [item.id for item in self.pictures.items]

    @property
    def spare(self) -> IntArray:
        return np.flatnonzero(~np.isin(self.groups, self.groups[self.labels >= 0]))

    def take(self, numbers: IntArray) -> Pictures:
        return replace(self.pictures, items=[self.pictures.items[number] for number in numbers])


def matches(pattern: str | None, texts: Sequence[str]) -> BoolArray:
    return np.array([bool(pattern and re.search(pattern, text, re.IGNORECASE)) for text in texts])


def gather(
    protocol: DecodingProtocol, origin: str, data: Images | None, as_frames: bool, jobs: int | None, progress: Progress
) -> Collection:
    """`as_frames` is for a network that sees motion."""
    source = protocol.pictures if data is None else data
    source = datasets.locate(protocol.dataset, origin) if source is None else source
    patterns = [*protocol.classes.values(), protocol.test, protocol.spare]
    pictures = open_pictures(source, lambda name: not protocol.classes or any(matches(one, [name]) for one in patterns))
    items, classes, labels, held_out, within = _labelled(protocol, pictures)
    if protocol.common_shape:
        items = [_levelled(item, protocol.common_shape) for item in items]
    thumbnails, signatures, digests = _survey(items, jobs, progress)
    # A blank tells nothing of its class, and would join all the clips that start with one.
    content_keys = [index if digest.startswith(_BLANK) else digest for index, digest in enumerate(digests)]
    copies = first_alike(content_keys) if protocol.groups == "none" else find_originals(signatures, content_keys)
    links = [copies, np.arange(len(items)), _related(protocol, pictures.origin, items, labels, within)]
    for run, _ in sequences(items) if as_frames or items[0].is_video else ():
        links[1][run] = run[0]
        if as_frames and len(run) > 1:
            labels[run[0]] = -1  # nothing has moved yet
    guard = GuardInterval()
    if protocol.groups is None:
        blocks, guard = _block_sequences(items, signatures, labels, held_out, copies)
        links.append(blocks)
    groups, distinct = joined_groups(links), len(set(copies.tolist()))
    summary: dict[str, Scalar] = {"classes": len(classes)}
    summary["class_names"] = ", ".join(classes[:NAMED_CLASSES]) + ", ..." * (len(classes) > NAMED_CLASSES)
    summary |= {"copies_of_pictures": len(items) - distinct}
    summary |= {"groups": int(groups.max()) + 1} if groups.max() + 1 < distinct else {}
    summary |= {"guard_frames": guard.frame_count} if guard.sequences else {}
    timing = repr([(item.id, item.time_ms, item.frame_ms) for item in items]) if as_frames else ""
    digest = hashlib.sha256(b"".join(digests) + timing.encode()).hexdigest()
    pictures = replace(pictures, items=items)
    return Collection(
        pictures, classes, labels, groups, guard, held_out, thumbnails, digest, summary | pictures.summary
    )


def _block_sequences(
    items: list[Picture], signatures: FloatArray, labels: IntArray, held_out: BoolArray | None, originals: IntArray
) -> tuple[IntArray, GuardInterval]:
    """Return the first index of each image's block of consecutive frames, and the guard interval between blocks.

    A sequence is one block, unless it is more than half of its class. Videos and a given test set are not cut.
    """
    candidates = np.flatnonzero((labels >= 0) & (originals == np.arange(len(items))))
    if held_out is not None or not len(candidates):
        return np.arange(len(items)), GuardInterval()
    sequences = []
    block_counts = []
    for label in np.unique(labels[candidates]):
        members = candidates[labels[candidates] == label]
        for run in find_sequences([items[index] for index in members], signatures[members]):
            is_cut = 2 * len(run) > len(members) and not items[members[run[0]]].is_video
            sequences.append(members[run])
            block_counts.append(BLOCKS_PER_SEQUENCE if is_cut else 1)
    blocks = assign_blocks(sequences, block_counts, len(items))
    cut_sequences = [sequence for sequence, count in zip(sequences, block_counts, strict=True) if count > 1]
    if not cut_sequences:
        return blocks, GuardInterval()
    max_lag = int(MAX_GUARD_FRACTION * min(map(len, cut_sequences)))
    lag = estimate_correlation_lag(signatures.reshape(len(items), -1), cut_sequences, max_lag)
    # Copies are adjacent to their originals or in a parallel sequence, so the guard interval must cover them too.
    copy_sequences = [np.flatnonzero(np.isin(originals, sequence)) for sequence in cut_sequences]
    ordered = [indices[np.argsort(originals[indices], kind="stable")] for indices in copy_sequences]
    copies_per_frame = round(sum(map(len, ordered)) / sum(map(len, cut_sequences)))
    return blocks, GuardInterval(ordered, lag * copies_per_frame)


def _related(
    protocol: DecodingProtocol, origin: str, items: list[Picture], labels: IntArray, within: list[str]
) -> IntArray:
    """The user's groups. Or else each subfolder, stack or animation, unless it is the whole of its class."""
    if protocol.groups is None:
        keys = list(zip(labels.tolist(), within, strict=True))
        parts = Counter(label for label, _ in set(keys))
        return first_alike(key if key[1] and parts[key[0]] > 1 else number for number, key in enumerate(keys))
    if protocol.groups == "none":
        return np.arange(len(items))
    named = read_groups(
        protocol.groups, ReadContext(Shown(origin, {"id": np.array([item.id for item in items], object)})), {}
    )
    return first_alike(str(name).casefold() or number for number, name in enumerate(named))


def _labelled(
    protocol: DecodingProtocol, pictures: Pictures
) -> tuple[list[Picture], list[str], IntArray, BoolArray | None, list[str]]:
    items, origin = pictures.items, pictures.origin
    ids = [item.id for item in items]
    spare, held_out, within = matches(protocol.spare, ids), matches(protocol.test, ids), [""] * len(ids)
    if protocol.classes:
        names = np.full(len(ids), "", object)
        for name, pattern in reversed(protocol.classes.items()):
            names[matches(pattern, ids)] = name
    else:
        names, in_test_folder, within = read_folders(ids, origin)
        held_out = held_out if protocol.test else in_test_folder
    names[spare] = ""
    if protocol.locations and names.any():
        scenes, shape = [items[number] for number in np.flatnonzero(held_out)], items[int((names != "").argmax())].shape
        windows, present = cut_windows(scenes, beside(pictures, protocol.locations, True), shape)
        names[held_out], target, other = "", *protocol.classes
        items, names = items + windows, np.append(names, np.where(present, target, other))
        spare, held_out = np.pad(spare, (0, len(windows))), np.pad(held_out, (0, len(windows)), constant_values=True)
        within += [""] * len(windows)
    classes = [name for name in protocol.classes or dict.fromkeys(names.tolist()) if name and name in names]
    for name in (name for name in protocol.classes if name not in classes):
        if len(classes) < 2 or not protocol.against or matches(protocol.against, [name])[0]:
            raise NeurosimError(
                f"{origin}: has no pictures of the class {name}, whose paths match {protocol.classes[name]}. "
                + datasets.advice(protocol.dataset)
            )
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise NeurosimError(f"{origin}: has {len(classes):,} classes. Give from 2 to {MAX_CLASSES:,}, a folder each.")
    for name in (name for name in classes if (protocol.test or held_out.any()) and name not in names[held_out]):
        raise NeurosimError(f"{origin}: its test pictures include none of {name}. Add some, or remove that class.")
    kept, number = np.flatnonzero((names != "") | spare), {name: place for place, name in enumerate(classes)}
    labels, sides = np.array([number.get(name, -1) for name in names[kept]]), held_out[kept] if held_out.any() else None
    return [items[one] for one in kept], classes, labels, sides, [within[one] for one in kept]


def beside(pictures: Pictures, name: str, needed: bool = False) -> Path:
    """A file that came with the pictures, or else the path `name`."""
    for other in pictures.passed_over if Path(pictures.origin).is_dir() else ():
        if other.rpartition("/")[2].casefold() == name.casefold():
            return Path(pictures.origin, other)
    if needed and not Path(name).is_file():
        raise NeurosimError(f"{pictures.origin}: lacks {name}. Give the whole set, as a folder.")
    return Path(name)


def _levelled(item: Picture, shape: Shape) -> Picture:
    """Grey for every model, since colour may be all that tells such classes apart."""
    return replace(item, shape=shape, read=lambda background, *_: as_small_jpeg(item.read(background), shape))


def _survey(items: list[Picture], jobs: int | None, progress: Progress) -> tuple[FloatArray, FloatArray, list[bytes]]:
    """Return thumbnails, signatures and digests. Every image is read, so a damaged one raises an error early."""
    with TemporaryFile() as file:
        thumbnails = np.memmap(file, np.float32, "w+", shape=(len(items), THUMBNAIL_PX**2))
    signatures = np.empty((len(items), *SIGNATURE_SHAPE), np.float32)
    digests = []
    for index, (thumbnail, signature, digest) in enumerate(ordered_map(_describe_image, items, thread_count(jobs))):
        thumbnails[index] = thumbnail.ravel()
        signatures[index] = signature
        digests.append(digest)
        progress("Reading pictures", index + 1, len(items))
    return thumbnails, signatures, digests


def _describe_image(item: Picture) -> tuple[FloatArray, FloatArray, bytes]:
    pixels = item.read(0.5, "colour")
    luminance = pixels if pixels.ndim == 2 else pixels @ LUMA
    digest = hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).digest()
    if not np.ptp(luminance):
        digest = _BLANK + digest
    return fit_picture(luminance, "field", THUMBNAIL_PX, 0.5), compute_signature(luminance), digest
