"""Scenes that are more than one picture: stereo pairs, and the three planes of a cone image."""

import re
from functools import partial
from pathlib import Path

import numpy as np
from natsort import natsorted

from neurosim.errors import NeurosimError
from neurosim.io.images.pixels import Tones
from neurosim.io.images.source import get_pixel_max, unwrap_images
from neurosim.io.matlab import read_matlab
from neurosim.io.pictures import Images, Picture, Pictures
from neurosim.model.arrays import FloatArray

_NO_VIEW = re.compile(r"(?<![a-z])(disp(?!lay)|depth|mask|occl|nonocc|groundtruth)")
_ABBREVIATIONS = ("l", "r"), ("le", "re"), ("os", "od")
_NUMBERS = ("im2", "im6"), ("im0", "im1"), ("view1", "view5"), ("image_2", "image_3")  # Middlebury's, and KITTI's
_EYES = [
    re.compile(rf"(?:(?P<left>{left})|{right})")
    for left, right in (
        ("left", "right"),
        *((rf"(?<![a-z]){left}(?![a-z])", rf"(?<![a-z]){right}(?![a-z])") for left, right in _ABBREVIATIONS),
        *((rf"\b{left}\b", rf"\b{right}\b") for left, right in _NUMBERS),
        (r"\bl(?=im)", r"\br(?=im)"),
    )
]
_CONES = ("OL", "OM", "OS")


def stereo_pairs(pictures: Pictures) -> list[tuple[Picture, Picture]]:
    """The left and right views, by their names. Those of a stack come by turns. Maps of disparity are passed over."""
    views = [one for one in pictures.items if not _NO_VIEW.search(one.id.lower())]
    by_turns = len(views) == 2 or all(re.fullmatch(r"(.*#)?\d+", view.id) for view in views)
    pairs = list(zip(views[::2], views[1::2], strict=True)) if by_turns and len(views) % 2 == 0 else []
    for pattern in _EYES:
        named: dict[str, dict[bool, Picture]] = {}
        for view in views:
            if found := list(pattern.finditer(view.id.lower())):
                named.setdefault(pattern.sub("", view.id.lower()), {})[bool(found[-1]["left"])] = view
        if whole := [(eyes[True], eyes[False]) for eyes in named.values() if len(eyes) == 2]:
            for (lone,) in (eyes.values() for eyes in named.values() if len(eyes) == 1):
                raise NeurosimError(f"{pictures.origin}: {lone.id} lacks the other eye's view. Add it, or remove both.")
            pairs = whole
            break
    if not pairs or any(left.shape != right.shape for left, right in pairs):
        raise NeurosimError(
            f"{pictures.origin}: is not all stereo pairs. Give two views of one size for each scene, named alike but "
            "for left and right."
        )
    return pairs


def cone_pictures(images: Images) -> Pictures | None:
    """The Kyoto set's MATLAB files, if `images` is one or a folder of them. They are read as linear L, M and S."""
    pixel_max = get_pixel_max(images)
    images = unwrap_images(images)
    if not isinstance(images, str | Path):
        return None
    listed = natsorted(Path(images).rglob("*")) if Path(images).is_dir() else [Path(images)]
    files = [path for path in listed if path.suffix.lower() == ".mat" and not path.name.startswith(".")]
    if not files or not set(_CONES) <= set(read_matlab(files[0])):
        return None
    if pixel_max is not None:
        raise NeurosimError(f"{images}: --pixel-max has no effect on cone images. Omit it.")
    items = [Picture(path.name, _cones(path).shape[:2], partial(_cones, path)) for path in files]
    return Pictures(str(images), items, [])


def _cones(path: Path, background: float = 0, tones: Tones = "raw") -> FloatArray:
    """The files hold 1 - exp(-k r) of each cone's catch, r."""
    contents = read_matlab(path)
    planes = [np.asarray(contents.get(name)) for name in _CONES]
    if not all(
        one.ndim == 2 and one.shape == planes[0].shape and one.dtype.kind == "f" and 0 <= one.min() <= one.max() <= 1
        for one in planes
    ):
        raise NeurosimError(f"{path}: is no cone image. It needs OL, OM and OS, of one size and from 0 to 1.")
    return -np.log(np.maximum(1 - np.stack(planes, 2), 1e-12)).astype(np.float32)
