"""A user's own model: any function from images to responses, as a `Responder`."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neurosim.errors import NeurosimError
from neurosim.model.arrays import FloatArray, IntArray, Shape, Table
from neurosim.model.layers import MAX_SIDE_PX
from neurosim.model.network import Retina
from neurosim.model.recordings import FIELD
from neurosim.model.responder import Chunk, Selection, check_selection
from neurosim.model.stimuli import Stimuli

LAYER = "model"
AREAS = {"s1": "V1", "c1": "V2", "c2": "V4", "c2b": "PIT", "c3": "PIT", "s4": "IT"}
MIN_SIDE_PX = 8


@dataclass(frozen=True)
class FunctionModel:
    """`function` takes float32 images, (image, row, column), from 0 to 1, and returns (image, ...) responses.

    It may return a dictionary of them, by layer. Images are `field_deg` wide and high, or with `any_size` as much
    larger as a protocol needs. `receptive_fields` gives x, y and size in degrees: three numbers, one row of them for
    each unit, or a dictionary of those by layer. Without it, fields are mapped when a protocol needs them.
    With `colour`, images are (image, 3, row, column): red, green and blue.
    """

    function: Callable[[FloatArray], Any]
    field_deg: float = 7.0
    pixels_per_deg: float = 256 / 7
    background: float = 0.5
    any_size: bool = False
    receptive_fields: ArrayLike | Mapping[str, ArrayLike] | None = None
    batch: int = 32
    colour: bool = False

    def __post_init__(self) -> None:
        if not MIN_SIDE_PX <= (side := self.retina.shape[0]) <= MAX_SIDE_PX:
            raise NeurosimError(f"{self.origin}: field_deg gives {side} pixels. Use {MIN_SIDE_PX} to {MAX_SIDE_PX}.")
        if self.batch < 1:
            raise NeurosimError(f"{self.origin}: batch is {self.batch}. Use 1 or more.")

    @property
    def origin(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    @property
    def retina(self) -> Retina:
        given = {key: getattr(self, key) for key in ("field_deg", "pixels_per_deg", "background", "colour")}
        return Retina.parse(given, self.origin)


@dataclass(frozen=True)
class _Outputs:
    """One layer of a function's outputs, numbered in C order. Three axes are taken as feature, row and column."""

    area: str
    shape: tuple[int, ...]
    span_deg: tuple[float, float]
    fields: FloatArray  # (unit, 3)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def table(self, units: IntArray) -> Table:
        feature = units // math.prod(self.shape[1:]) if len(self.shape) == 3 else units
        return {
            "area": np.full(len(units), self.area),
            "feature": feature.astype(np.int32),
            "band": np.zeros(len(units), np.int32),
            **dict(zip(FIELD, self.fields[units].T.astype(np.float32), strict=True)),
        }

    def central(self, position_deg: tuple[float, float] = (0, 0)) -> IntArray:
        numbers = np.arange(self.size).reshape(self.shape)
        if len(self.shape) != 3:
            return numbers.ravel()
        shares = 0.5 - position_deg[1] / self.span_deg[0], 0.5 + position_deg[0] / self.span_deg[1]
        row, column = (
            int(np.clip(share * side, 0, side - 1)) for share, side in zip(shares, self.shape[1:], strict=True)
        )
        return numbers[:, row, column]


class FunctionEngine:
    """Runs `model` on images of `shape`. It has no dynamics: at each time it answers the frame that is showing."""

    def __init__(self, model: FunctionModel, shape: Shape | None = None) -> None:
        self.model, self.shape = model, shape or model.retina.shape
        span = self.shape[0] / model.pixels_per_deg, self.shape[1] / model.pixels_per_deg
        outputs = self._call(np.full((2, *[3] * model.colour, *self.shape), model.background, np.float32))
        self.units = {
            name: _Outputs(AREAS.get(name, name), values.shape[1:], span, self._fields(name, values[0].size))
            for name, values in outputs.items()
        }
        for name in set(model.receptive_fields if isinstance(model.receptive_fields, Mapping) else ()) - set(outputs):
            raise NeurosimError(f"{model.origin}: receptive_fields names {name!r}. Choose from {', '.join(outputs)}.")

    def _fields(self, name: str, size: int) -> FloatArray:
        given = self.model.receptive_fields
        given = given.get(name) if isinstance(given, Mapping) else given
        fields = np.full(3, np.nan) if given is None else np.asarray(given, float)
        if fields.shape not in [(3,), (size, 3)] or (fields[..., 2] <= 0).any() or np.isinf(fields).any():
            raise NeurosimError(
                f"{self.model.origin}: the receptive fields of {name} do not fit. "
                f"Give x, y and a size above 0, once or for each of its {size} units."
            )
        return np.broadcast_to(fields, (size, 3))

    def _call(self, images: FloatArray) -> dict[str, FloatArray]:
        returned, outputs, origin = self.model.function(images), {}, self.model.origin
        for name, values in (returned if isinstance(returned, Mapping) and returned else {LAYER: returned}).items():
            if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]*", name)):
                raise NeurosimError(
                    f"{origin}: returned the layer {name!r}. Use a letter, then letters, digits, _ . or -."
                )
            try:
                outputs[name] = array = np.asarray(values, np.float32)
            except (TypeError, ValueError, RuntimeError) as error:
                raise NeurosimError(f"{origin}: did not return numbers ({error}). Return a NumPy array.") from None
            if array.shape[:1] != (len(images),) or not array.size:
                raise NeurosimError(
                    f"{origin}: returned the shape {array.shape} for {len(images)} images. Return a row for each."
                )
            if not np.isfinite(array).all():
                raise NeurosimError(f"{origin}: returned NaN or infinity in {name}. Check it on a blank image, too.")
        return outputs

    def respond(self, stimuli: Stimuli, units: Selection, times: FloatArray | None = None) -> Iterator[Chunk]:
        check_selection(self.units, units)
        if times is None:
            return self._answers((self._frames(stimuli, index)[-1] for index in range(len(stimuli))), units)
        return (self._time_course(stimuli, index, units, times) for index in range(len(stimuli)))

    def _frames(self, stimuli: Stimuli, index: int) -> FloatArray:
        if not self.model.colour:
            return stimuli.luminance(index)
        return (pixels := stimuli.pixels(index)).repeat(3 // pixels.shape[1], 1)

    def _answers(self, images: Iterator[FloatArray], units: Selection) -> Iterator[Chunk]:
        while batch := list(islice(images, self.model.batch)):
            outputs, chunk = self._call(np.stack(batch)), {}
            for name, chosen in units.items():
                if name not in outputs or outputs[name].shape[1:] != self.units[name].shape:
                    raise NeurosimError(
                        f"{self.model.origin}: its {name} changed shape. Return the same units each time."
                    )
                flat = outputs[name].reshape(len(batch), -1)
                chunk[name] = flat.copy() if chosen is None else flat[:, chosen]
            yield chunk

    def _time_course(self, stimuli: Stimuli, index: int, units: Selection, times: FloatArray) -> Chunk:
        frames = self._frames(stimuli, index)
        # As in the networks, a sample reflects what was shown up to its time.
        shown, which = np.unique(
            [stimuli.frame_at(max(time - 1e-6, 0), len(frames)) for time in times], return_inverse=True
        )
        chunks = list(self._answers(iter(frames[shown]), units))
        return {name: np.concatenate([chunk[name] for chunk in chunks])[which].T[None] for name in units}
