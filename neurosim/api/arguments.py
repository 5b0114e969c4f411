"""Arguments that several verbs share."""

import math
from collections.abc import Sequence
from typing import Any

from neurosim.errors import NeurosimError
from neurosim.io.images.source import with_pixel_max
from neurosim.model.stimuli import Stimuli

Names = str | Sequence[str]
"""Names of layers or areas, as a list or with commas between them."""


Pair = str | Sequence[float]
"""Two numbers, as such or with a comma between them."""


def checked_pair(pair: Pair | None, option: str, example: str) -> tuple[float, float] | None:
    if pair is None:
        return None
    try:
        first, second = map(float, pair.split(",") if isinstance(pair, str) else pair)
    except TypeError, ValueError:
        first = second = math.nan
    if not math.isfinite(first + second):
        raise NeurosimError(f"{option} is {pair}. Give two numbers, as in {option} {example}.")
    return first, second


def split_names(names: Names) -> list[str]:
    texts = [names] if isinstance(names, str) else names
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


def apply_pixel_max(images: Any, pixel_max: float | None) -> Any:
    """Return `images` with their white level, which must be None unless they are image files or arrays."""
    if pixel_max is not None and (images is None or isinstance(images, Stimuli)):
        raise NeurosimError("--pixel-max has no effect without image files or arrays. Remove it.")
    return with_pixel_max(images, pixel_max)


def checked_seed(seed: int) -> int:
    if not 0 <= seed < 2**63:
        raise NeurosimError(f"The seed is {seed}. Use a whole number from 0 to 2^63 - 1.")
    return seed
