"""What a code is learnt from: grey, colour or stereo scenes, still or as clips, each read only when it is needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from neurosim.analysis.tuning import correlation
from neurosim.errors import NeurosimError
from neurosim.io import bundled
from neurosim.io.images.pixels import LINEAR_SUFFIXES, Tones
from neurosim.io.images.source import unwrap_images
from neurosim.io.pictures import Images, Picture, Pictures, open_pictures
from neurosim.io.scenes import cone_pictures, stereo_pairs
from neurosim.learning.sequences import sequences
from neurosim.model.arrays import FloatArray, Shape
from neurosim.model.description import Description
from neurosim.model.seeds import named_rng
from neurosim.model.stimuli import LUMA, Stimuli
from neurosim.stimuli import worlds
from neurosim.stimuli.views import rescale

MADE_UP = 24  # scenes of a made-up world
CLIP = 32  # frames that are held at once, unless patches need more
MIN_LIKENESS = 0.3  # of successive frames' detail
DARKEST = 0.01  # of a scene's mean, added under a logarithm
CHANNELS = {"grey": 1, "stereo": 2, "rgb": 3, "cones": 3}


class Unavailable(NeurosimError):
    """The pictures are sound, but not of the kind that is asked for."""


class Viewing(Description):
    """The keys are explained in docs/coding.md."""

    source: Literal["pictures", "stripes", "relief", "leaves"] = "pictures"
    pictures: str | None = None
    stripes_deg: float = 90.0
    channels: Literal["grey", "rgb", "cones", "stereo"] = "grey"
    calibrated: bool = False
    intensity: Literal["usual", "plain", "log", "saturating"] = "usual"
    motion: Literal["either", "video", "moved"] = "either"
    max_rows: Annotated[int, Field(ge=32)] | None = None
    max_scenes: Annotated[int, Field(gt=0)] = 1000
    blur_px: Annotated[float, Field(ge=0, le=20)] = 0.0
    noise: Annotated[float, Field(ge=0, le=10)] = 0.0
    scrambled: bool = False
    whiten: bool = False


@dataclass(frozen=True)
class Scene:
    """`read` gives (time, channel, y, x), with a mean of 0 and a variance of 1. A stereo pair's channels are eyes."""

    id: str
    shape: Shape
    frames: int
    read: Callable[[], FloatArray]


@dataclass(frozen=True)
class Scenes:
    """`text` says what they are, and `stand_in` whether they take the place of data that were not given."""

    origin: str
    items: Sequence[Scene]
    channels: str
    text: str
    stand_in: bool
    in_order: bool = False  # video decodes quickly only so


def open_scenes(images: Images | None, viewing: Viewing, frames: int, seed: int) -> Scenes:
    """With `frames` above 1, clips of at least that many if the pictures are video, and otherwise stills."""
    given = viewing.pictures or (images if viewing.source == "pictures" else None)
    pictures, text, calibrated = _given(given, viewing) if given is not None else (*_own(viewing, seed), False)
    stand_in = given is None and viewing.source in ("pictures", "relief")
    groups: list[list[list[Picture]]] = [[[one]] for one in pictures.items]  # scene, frame, eye
    if viewing.channels == "stereo":
        if given is None:
            groups, text = [[[one, _in_depth(one, seed)]] for one in pictures.items], f"{text} with made-up depth"
        else:
            groups = [[list(pair)] for pair in stereo_pairs(pictures)]
    elif frames > 1:
        clips = _clips(pictures, frames) if viewing.motion != "moved" and given is not None else []
        if viewing.motion == "video" and not clips:
            raise Unavailable(f"{text}: holds no video of {frames} frames or more. Give video, or folders of frames.")
        groups, text = (clips, text) if clips else (groups, f"{text}, set in motion")
        stand_in |= not clips and viewing.motion == "either"
    if viewing.channels == "cones" and not calibrated:
        text, stand_in = f"{text}, as cones estimated from RGB", True
    if CHANNELS[viewing.channels] == 3 and not any(map(_is_colour, _some(pictures.items))):
        raise Unavailable(f"{pictures.origin}: its pictures are grey. Give colour ones.")
    items, in_order = _scenes(groups, viewing, calibrated, seed), any(one.is_video for one in pictures.items)
    return Scenes(pictures.origin if given is not None else text, items, viewing.channels, text, stand_in, in_order)


def scenes_of(views: Stimuli, origin: str, viewing: Viewing, seed: int) -> Scenes:
    """Grey stills, as a retina has them."""

    def read(index: int, background: float, tones: Tones) -> FloatArray:
        return views.luminance(index)[-1]

    named = enumerate(zip(views.table["id"], views.shapes, strict=True))
    groups = [[[Picture(name, shape, partial(read, index))]] for index, (name, shape) in named]
    return Scenes(origin, _scenes(groups, viewing, False, seed), "grey", origin, False, True)


def _scenes(groups: list[list[list[Picture]]], viewing: Viewing, calibrated: bool, seed: int) -> list[Scene]:
    chosen, items = np.sort(named_rng(seed, "scenes").permutation(len(groups))[: viewing.max_scenes]), []
    for number, group in ((one, groups[one]) for one in chosen):
        rows, columns = group[0][0].shape
        scale = min(1, (viewing.max_rows or rows) / rows)
        shape = round(rows * scale), max(round(columns * scale), 1)
        read = partial(_read, group, shape, viewing, calibrated, seed, number)
        items.append(Scene(group[0][0].id, shape, len(group), read))
    return items


def _given(images: Images, viewing: Viewing) -> tuple[Pictures, str, bool]:
    """The pictures, their name, and whether they are the catches of cones."""
    source = unwrap_images(images)
    name = Path(source).resolve().name if isinstance(source, str | Path) else "the pictures given"
    # Every scene is standardised, so only the conversion from RGB to cones depends on the white level.
    requires_white_level = viewing.channels == "cones" and not viewing.calibrated
    if viewing.channels == "cones" and (cones := cone_pictures(images)):
        return cones, name, True
    try:
        return open_pictures(images, requires_white_level=requires_white_level), name, viewing.calibrated
    except NeurosimError:
        if cone_pictures(images):
            raise Unavailable(f"{images}: holds only cone images. Set scenes.channels to cones.") from None
        raise


def _own(viewing: Viewing, seed: int) -> tuple[Pictures, str]:
    if viewing.source == "pictures":
        folder = bundled.IN_COLOUR if CHANNELS[viewing.channels] == 3 else bundled.PHOTOGRAPHS
        return open_pictures(folder), "shipped photographs"
    draw = {
        "stripes": partial(worlds.stripes, viewing.stripes_deg),
        "relief": worlds.relief,
        "leaves": worlds.dead_leaves,
    }

    def read(name: str, background: float, tones: Tones) -> FloatArray:
        return draw[viewing.source](named_rng(seed, name))  # type: ignore[operator]

    names, text = (f"{viewing.source} {number}" for number in range(MADE_UP)), f"made-up {viewing.source}"
    return Pictures(text, [Picture(name, (worlds.SIDE_PX,) * 2, partial(read, name)) for name in names], []), text


def _in_depth(left: Picture, seed: int) -> Picture:
    def read(background: float, tones: Tones) -> FloatArray:
        return worlds.other_eye(left.read(background, tones), named_rng(seed, left.id))

    return Picture(left.id, left.shape, read)


def _some(items: Sequence[Picture]) -> list[Picture]:
    return list(items[:: -(-len(items) // 20)])


def _is_colour(picture: Picture) -> bool:
    return picture.read(0.5, "raw").ndim == 3


def _clips(pictures: Pictures, frames: int) -> list[list[list[Picture]]]:
    """Files that are numbered like frames are taken for such only if each is like the next."""
    runs = [[pictures.items[one] for one in run] for run, _ in sequences(pictures.items) if len(run) >= frames]
    runs = [run for run in runs if len({one.shape for one in run}) == 1]
    steps = [(run[place], run[place + 1]) for run in runs if not run[0].is_video for place in range(len(run) - 1)]
    if steps:
        likeness = [correlation(*map(_detail, pair)) for pair in steps[:: -(-len(steps) // 20)]]
        runs = runs if np.median(likeness) > MIN_LIKENESS else []
    pieces = (
        piece for run in runs for piece in np.array_split(np.array(run), max(len(run) // max(CLIP, 2 * frames), 1))
    )
    return [[[one] for one in piece] for piece in pieces]


def _detail(picture: Picture) -> FloatArray:
    small = rescale(_grey(picture.read(0.5, "raw")), (32, 32))
    return (small - rescale(rescale(small, (6, 6)), (32, 32))).ravel()


def _grey(levels: FloatArray) -> FloatArray:
    return levels if levels.ndim == 2 else levels @ LUMA


def _read(
    group: list[list[Picture]], shape: Shape, viewing: Viewing, calibrated: bool, seed: int, number: int
) -> FloatArray:
    def planes(picture: Picture) -> list[FloatArray]:
        levels = picture.read(0.5, "raw")
        if CHANNELS[viewing.channels] < 3:
            levels = _grey(levels)[..., None]
        elif levels.ndim == 2:
            levels = np.repeat(levels[..., None], 3, 2)
        if viewing.channels == "cones" and not calibrated:
            levels = worlds.cone_catches(levels / (255 if levels.max() > 2 else 1))
        every = np.moveaxis(levels, 2, 0)
        return list(every) if picture.shape == shape else [rescale(one, shape).clip(one.min(), None) for one in every]

    scene = np.array([[plane for eye in eyes for plane in planes(eye)] for eyes in group], np.float32)
    name, rng = group[0][0].id, named_rng(seed, f"scene {number}")
    if viewing.blur_px:
        from scipy.ndimage import gaussian_filter

        scene = gaussian_filter(scene, viewing.blur_px, axes=(2, 3))
    linear = viewing.channels == "cones" or name.lower().endswith(LINEAR_SUFFIXES)
    intensity = viewing.intensity if viewing.intensity != "usual" else "log" if linear else "plain"
    if intensity != "plain" and scene.min() < 0:
        raise NeurosimError(f"{name}: has negative values, which are no intensities. Set scenes.intensity to plain.")
    if intensity == "log":
        scene = np.log(scene + (DARKEST * scene.mean() or 1))
    elif intensity == "saturating":  # Doi et al. (2003): each cone's median response is a half
        scene = 1 - np.exp2(-scene / np.maximum(np.median(scene, (0, 2, 3), keepdims=True), 1e-6))
    scene = _standard(scene)
    if viewing.noise and scene.any():
        scene += viewing.noise * rng.standard_normal(scene.shape, np.float32)
    scene = _standard(worlds.whitened(scene)) if viewing.whiten else scene
    return worlds.scrambled(scene, rng) if viewing.scrambled else scene


def _standard(scene: FloatArray) -> FloatArray:
    if scene.min() == scene.max():
        return np.zeros_like(scene)
    return (scene - float(scene.mean(dtype=float))) / float(scene.std(dtype=float))
