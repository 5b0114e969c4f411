"""A fitted learner as V1 cells: their fields, their rates, and the arrays that hold them in a result."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from neurosim.engines.function import FunctionModel
from neurosim.errors import NeurosimError
from neurosim.learning.coding.stages import Stage
from neurosim.model.arrays import FloatArray
from neurosim.model.network import Retina
from neurosim.stimuli.worlds import frequencies, retinal_gain, whitened

if TYPE_CHECKING:
    import xarray as xr

    from neurosim.learning.coding.linear import Learner

LEARNERS = {
    "pca": "linear.PCA",
    "zca": "linear.ZCA",
    "random": "linear.RandomRotation",
    "ica": "linear.FastICA",
    "infomax": "linear.Infomax",
    "sparse": "sparse.SparseCoding",
    "isa": "subspaces.ISA",
    "sfa": "slow.SFA",
    "quadratic-sfa": "slow.QuadraticSFA",
    "slow-subspaces": "subspaces.SlowSubspaces",
}
IN_TIME = ("sfa", "quadratic-sfa", "slow-subspaces")
AXES = ("time", "channel", "y", "x")
ZOOM = 2  # screen pixels to one of a patch, which brings learnt frequencies within the protocols' range
MARGIN, WIDENED = 8, 2  # pixels around a patch that its whitening sees; and those that a network's filter keeps
SPREAD, WHITENED_SPREAD = 0.2, 0.08  # about the deviation of a scene's grey levels; and of a whitened scene over that


def learner_class(name: str) -> type[Learner]:
    """scikit-learn is slow to import, so this waits until it is needed."""
    module, _, kind = LEARNERS[name].partition(".")
    return getattr(import_module(f"neurosim.learning.coding.{module}"), kind)


def make_learner(name: str, given: Mapping[str, Any]) -> Learner:
    """With those of the `given` parameters that it has."""
    learner = learner_class(name)()
    return learner.set_params(**{key: value for key, value in given.items() if key in learner.get_params()})


@dataclass(frozen=True)
class Cells:
    """`shape` is that of the patches that `learner` was fitted to: (y, x), or (time, channel, y, x).

    `whitened` says that those were cut from whitened scenes, and `stage` is what they went through after that.
    """

    learner: Learner
    shape: tuple[int, ...]
    whitened: bool = False
    stage: Stage | None = None
    origin: str = "learnt cells"

    def __post_init__(self) -> None:
        if not hasattr(self.learner, "filters_"):
            raise NeurosimError(f"{self.origin}: the learner has no filters. Fit one of neurosim.coding first.")
        features = self.stage.weights.shape[1] if self.stage else len(self.learner.mean_)
        if len(self.shape) not in (2, 4) or self.shape[-1] != self.shape[-2] or math.prod(self.shape) != features:
            raise NeurosimError(
                f"{self.origin}: the shape {self.shape} does not make {features} features. Give that of a square patch."
            )
        object.__setattr__(self, "shape", (1, 1, *self.shape)[-4:])

    @property
    def name(self) -> str:
        kind = type(self.learner).__name__
        return next((name for name, path in LEARNERS.items() if path.endswith(f".{kind}")), kind)

    @property
    def subspace_size(self) -> int:
        return getattr(self.learner, "subspace_size", 1)

    @property
    def is_linear(self) -> bool:
        """Whether its units, or their subspaces' members, have fields."""
        return not (hasattr(self.learner, "forms_") or (self.stage and self.stage.rectify))

    def fields(self, which: Literal["filters", "bases"] = "filters") -> FloatArray:
        """(unit, time, channel, y, x)"""
        fields = getattr(self.learner, f"{which}_")
        return (fields @ self.stage.weights if self.stage else fields).reshape(-1, *self.shape)

    def on_scenes(self, wider: int = 0) -> FloatArray:
        """The filters with any whitening in them, which is given so many more pixels on each side."""
        if not self.whitened:
            return self.fields()
        inner = slice(MARGIN - wider, wider - MARGIN)
        return whitened(np.pad(self.fields(), [*[(0, 0)] * 3, *[(MARGIN, MARGIN)] * 2]))[..., inner, inner]

    def inputs(self, patches: FloatArray) -> FloatArray:
        rows = patches.reshape(len(patches), -1).astype(np.float32, copy=False)
        return self.stage(rows) if self.stage else rows

    def rates(self, patches: FloatArray) -> dict[str, FloatArray]:
        """Above the response to a blank, and rectified: `s1` for units with fields, and `c1` for the others."""
        inputs = self.inputs(np.concatenate([np.zeros_like(patches[:1]), patches]))
        inputs = inputs if self.stage and self.stage.rectify else inputs + self.learner.mean_.astype(np.float32)
        outputs = {"s1" if self.is_linear else "c1": self.learner.transform(inputs)}
        if hasattr(self.learner, "subspace_size") and self.is_linear:
            outputs = {"s1": self.learner.outputs(inputs), "c1": outputs["s1"]}
        return {name: np.maximum(one[1:] - one[0], 0) for name, one in outputs.items()}

    def as_function(self) -> FunctionModel:
        """The cells in the middle of a screen. Every frame, channel and eye sees the same grey picture."""
        side, retina = self.shape[-1], Retina()
        small = side + 2 * MARGIN
        kept = np.fft.fftfreq(small, 1 / small).round().astype(int)
        gain = retinal_gain(frequencies((small, small))) / WHITENED_SPREAD if self.whitened else 1

        def respond(images: FloatArray) -> dict[str, FloatArray]:
            top, left = (np.array(images.shape[1:]) - ZOOM * small) // 2
            spectra = np.fft.rfft2(images[:, top : top + ZOOM * small, left : left + ZOOM * small] - retina.background)
            seen = np.fft.irfft2(spectra[:, kept, : small // 2 + 1] * gain, (small, small)) / (SPREAD * ZOOM**2)
            patches = seen[:, None, None, MARGIN:-MARGIN, MARGIN:-MARGIN]
            return self.rates(np.broadcast_to(patches, (len(images), *self.shape)))

        respond.__name__, size_deg = self.origin, ZOOM * side / retina.pixels_per_deg
        field_deg = ZOOM * (small + side) / retina.pixels_per_deg
        return FunctionModel(respond, field_deg, any_size=True, receptive_fields=(0, 0, size_deg), batch=256)

    def grey_filters(self) -> FloatArray:
        """(unit, y, x), for a network, with an odd side."""
        if not self.is_linear or self.shape[:2] != (1, 1) or self.stage:
            raise NeurosimError(
                f"{self.origin}: a network's first layer takes linear filters of grey stills, and these cells are not. "
                "Probe them with `run --model`."
            )
        filters = self.on_scenes(WIDENED)[:, 0, 0]
        return np.pad(filters, ((0, 0), *[(0, 1 - filters.shape[1] % 2)] * 2))

    def arrays(self, prefix: str) -> dict[str, xr.DataArray]:
        import xarray as xr

        arrays = {key.rstrip("_"): np.asarray(getattr(self.learner, key), np.float32) for key in self.learner.stored}
        arrays |= {"stage": self.stage.weights} if self.stage else {}
        labelled = {}
        for key, values in arrays.items():
            if key in (("stage",) if self.stage else ("mean", "filters", "bases")):
                values, axes = values.reshape(*values.shape[:-1], *self.shape), ["unit", *AXES][key == "mean" :]
            else:
                values, axes = np.atleast_1d(values), ["unit", "input", "other_input"][: values.ndim or 1]
            labelled[f"{prefix}_{key}"] = xr.DataArray(values, dims=axes)
        flags = {"gain_control": self.stage.gain_control, "rectify": self.stage.rectify} if self.stage else {}
        described = {"learner": self.name, "parameters": self.learner.get_params(), "whitened": self.whitened}
        labelled[f"{prefix}_filters"].attrs["cells"] = json.dumps(described | flags)
        return labelled

    @staticmethod
    def of_result(arrays: Mapping[str, xr.DataArray], origin: str, condition: str | None = None) -> Cells:
        """Those of one condition of a coding protocol, by default the first."""
        known = [key.removesuffix("_filters") for key, array in arrays.items() if "cells" in array.attrs]
        if not known:
            raise NeurosimError(f"{origin}: holds no learnt cells. Give a model, or a result such as that of infomax.")
        if (prefix := condition or known[0]) not in known:
            raise NeurosimError(f"{origin}: has no condition {condition}. Choose from {', '.join(known)}.")
        described, staged = json.loads(arrays[f"{prefix}_filters"].attrs["cells"]), f"{prefix}_stage" in arrays

        def read(key: str) -> FloatArray:
            values = (array := arrays[f"{prefix}_{key}"]).to_numpy()
            return (
                values.reshape(*values.shape[:-4], -1) if "y" in array.dims else values[0] if key == "scale" else values
            )

        learner = make_learner(described["learner"], described["parameters"])
        for key in learner.stored:
            setattr(learner, key, read(key.rstrip("_")))
        stage = Stage(read("stage"), described["gain_control"], described["rectify"]) if staged else None
        shape = arrays[f"{prefix}_{'stage' if staged else 'filters'}"].shape[1:]
        return Cells(learner, shape, described["whitened"], stage, origin)
