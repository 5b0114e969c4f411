"""A network as a scikit-learn transformer."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

import neurosim
from neurosim.api.arguments import Names
from neurosim.api.responses import chosen_layers
from neurosim.errors import NeurosimError
from neurosim.experiments.common.settings import validate_settings_have_effect
from neurosim.io.toml import Settings
from neurosim.model.arrays import FloatArray
from neurosim.model.weights import Model


class InvalidSamplesError(NeurosimError, ValueError):
    """X or a parameter is invalid. scikit-learn expects a ValueError."""


@contextmanager
def _raise_value_errors() -> Iterator[None]:
    try:
        yield
    except (NeurosimError, ValueError) as error:
        raise InvalidSamplesError(str(error)) from None


class VentralFeatures(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """`fit` learns the network's dictionary from the images alone, unless `learn` is false, and sets `model_`.

    X is a stack of images, a list of files or arrays, or with `image_shape` one row of pixels for each image.
    `transform` gives the rates of `layers` and `areas`, with retinotopic ones averaged down to `grid`. By default they
    are those that `classify` reads. The other parameters are those of `neurosim.learn`.

    `n_features_in_` is the length of a row of pixels. Images in other forms may differ in shape, so it is not set.
    """

    def __init__(
        self,
        network: str | Path | Model = "standard-small",
        *,
        layers: Names = (),
        areas: Names = (),
        grid: int = 4,
        learn: bool = True,
        rule: str | None = None,
        settings: Settings | None = None,
        image_shape: tuple[int, ...] | None = None,
        seed: int = 0,
        jobs: int | None = None,
    ) -> None:
        self.network, self.layers, self.areas, self.grid = network, layers, areas, grid
        self.learn, self.rule, self.settings = learn, rule, settings
        self.image_shape, self.seed, self.jobs = image_shape, seed, jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.input_tags.string = self.image_shape is None  # paths of image files
        tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @_raise_value_errors()
    def fit(self, X: Any, y: object = None) -> Self:
        images = self._validate_images(X, reset=True)
        if self.learn:
            options: dict[str, Any] = {"rule": self.rule, "seed": self.seed, "settings": self.settings}
            model = neurosim.learn(self.network, images, jobs=self.jobs, **options)
        else:
            if self.rule is not None:
                raise NeurosimError(f"rule is {self.rule!r}, which has no effect with learn=False. Remove it.")
            model = neurosim.load_model(self.network, self.settings)
        validate_settings_have_effect(self.settings, model.network, "settings", learns=self.learn)
        self.layers_ = chosen_layers(model, self.layers, self.areas) or list(
            model.network.readout or model.network.tops
        )
        self.model_ = model
        return self

    def transform(self, X: Any) -> FloatArray:
        check_is_fitted(self)
        with _raise_value_errors():
            images = self._validate_images(X, reset=False)
            result = neurosim.extract(self.model_, images, layers=self.layers_, grid=self.grid, jobs=self.jobs)
        image_count = len(result.stimuli["id"])
        if image_count != len(images):
            raise InvalidSamplesError(
                f"X has {len(images)} samples, which hold {image_count} pictures. Give one picture for each."
            )
        return np.hstack([result[name].to_numpy() for name in self.layers_])

    def get_feature_names_out(self, input_features: object = None) -> Any:
        from neurosim.engines.fast.engine import FastEngine

        check_is_fitted(self)
        units = FastEngine(self.model_, grid=self.grid).units
        return np.array([f"{name}_{unit}" for name in self.layers_ for unit in range(units[name].size)], object)

    def _validate_images(self, X: Any, reset: bool) -> Any:
        """Return the samples of X as images. With `reset`, record the number and names of its columns."""
        if isinstance(X, str | Path):
            raise NeurosimError(f"X is the one path {X}. Give a list of files.")
        if self.image_shape:
            pixels = validate_data(self, X, reset=reset, allow_nd=True, ensure_non_negative=True)
            if pixels[0].size != math.prod(self.image_shape):
                raise NeurosimError(
                    f"X has {pixels[0].size} features, but image_shape {self.image_shape} needs "
                    f"{math.prod(self.image_shape)}. Correct image_shape."
                )
            return pixels.reshape(len(pixels), *self.image_shape)
        if reset:
            self.__dict__.pop("n_features_in_", None)
            self.__dict__.pop("feature_names_in_", None)
        samples = list(X if isinstance(X, list | tuple) else np.atleast_1d(X))
        if not samples:
            raise NeurosimError("X has 0 samples. Give at least one image.")
        for index, sample in enumerate(samples):
            if isinstance(sample, str | Path):
                continue
            if np.ndim(sample) < 2:
                raise NeurosimError("X has a row of pixels for each image. Give their image_shape.")
            samples[index] = check_array(sample, allow_nd=True, input_name="X")
        return samples
