"""The interface that every image format implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from neurosim.errors import NeurosimError
from neurosim.io.images.pixels import DecodedImage, ImageHeader
from neurosim.model.stimuli import Stimuli

DescriptionRow = tuple[str, str, str]
"""The name, role and detail of a file, page, track or variable."""


class Contents(NamedTuple):
    """The images of one file, in order."""

    headers: Sequence[ImageHeader]
    ids: Sequence[str] | None = None  # if the file names its images
    times_ms: Sequence[float] | None = None  # if it is a video


class Decoder(ABC):
    """An open file of one or more images. `label` names it in errors. It is used by one thread at a time."""

    max_open_count = 8  # of decoders that a pool keeps, counting this one

    def __init__(self, label: str) -> None:
        self.label = label
        self.resources = ExitStack()

    @abstractmethod
    def list_contents(self) -> Contents:
        """Raise `NeurosimError` if it is ambiguous which images the file holds."""

    @abstractmethod
    def decode_image(self, index: int) -> DecodedImage:
        """Return stored pixels that stay valid after `close`. This may be called without `list_contents`."""

    def describe_parts(self) -> list[DescriptionRow]:
        """Return the pages, tracks or variables of the file, even if it is ambiguous."""
        return []

    def close(self) -> None:
        self.resources.close()


def compute_median_interval(intervals_ms: Sequence[float]) -> float:
    """Return the median of the positive intervals, or the default of `Stimuli` if there are none."""
    positive = [interval for interval in intervals_ms if interval > 0]
    return float(np.median(positive)) if positive else Stimuli.frame_ms


def make_too_large_error(label: str) -> NeurosimError:
    return NeurosimError(f"{label}: has more than 178 million pixels. Scale it down.")


@contextmanager
def translate_decoding_errors(label: str) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        raise NeurosimError(
            f"{label}: is not an image that can be read. Save it as PNG, JPEG or TIFF, or remove it."
        ) from None
    except Image.DecompressionBombError:
        raise make_too_large_error(label) from None
    except NeurosimError, MemoryError, PermissionError, FileNotFoundError:
        raise
    except Exception as error:  # damaged data raise many kinds, from OSError to struct.error
        cause = " ".join(str(error).split())
        raise NeurosimError(f"{label}: is damaged or truncated ({cause}). Replace or remove it.") from None
