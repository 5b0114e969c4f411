"""Identifies a model that is a function by its responses, since a result cannot store the function."""

from collections.abc import Sequence

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.experiments.recognition.features import Grid, respond
from neurosim.experiments.subject import Subject
from neurosim.io.pictures import open_pictures
from neurosim.model.arrays import FloatArray
from neurosim.model.responder import collect
from neurosim.model.result import Classifier

PROBE_KEY = "probe_responses"  # among the arrays of a read-out
_PROBE_SIZE_PX = 128
_RELATIVE_TOLERANCE = 1e-2  # allows for another processor, or for half precision
_NOISE_TOLERANCE = 3  # times the difference between two calls of a stochastic function


def measure_probe_responses(subject: Subject, layers: Sequence[str], grid: Grid) -> FloatArray:
    """Return (call, probe image, unit): the responses to the probe images in two separate calls."""
    stimuli = subject.stimuli(open_pictures(_render_probe_images()))
    calls = [collect(respond(subject, stimuli, layers, grid, 1)[1]) for _ in range(2)]
    return np.array([np.hstack([responses[layer] for layer in layers]) for responses in calls], np.float32)


def validate_same_function(classifier: Classifier, subject: Subject, trained_name: str) -> None:
    """Raise an error unless `subject` responds as the function on which `classifier` was trained.

    A read-out without stored probe responses identifies its function by name only.
    """
    if PROBE_KEY not in classifier.arrays:
        is_same = subject.origin == trained_name
    elif set(classifier.layers) <= set(subject.layers):
        expected = classifier.arrays[PROBE_KEY]
        actual = measure_probe_responses(subject, classifier.layers, classifier.grid)[0]
        noise = np.linalg.norm(expected[0] - expected[1])
        signal = np.linalg.norm(expected[0] - expected[0].mean(axis=0)) + 1e-4 * np.linalg.norm(expected[0])
        tolerance = _RELATIVE_TOLERANCE * signal + _NOISE_TOLERANCE * noise
        is_same = actual.shape == expected[0].shape and bool(np.linalg.norm(actual - expected[0]) <= tolerance)
    else:
        is_same = False
    if not is_same:
        raise NeurosimError(
            f"{subject.origin}: does not respond like the function {trained_name} on which the read-out was trained. "
            "Give that function, or run `classify` again."
        )


def _render_probe_images() -> FloatArray:
    """Return four asymmetric colour chirps, which cover all orientations and frequencies. They must never change."""
    y, x = np.mgrid[:_PROBE_SIZE_PX, :_PROBE_SIZE_PX] / _PROBE_SIZE_PX
    images = []
    for index in range(4):
        radius_squared = (x - 0.15 - 0.2 * index) ** 2 + (y - 0.8 + 0.17 * index) ** 2
        phase = 15 * 2**index * radius_squared + 3 * x
        images.append([0.5 + 0.45 * np.sin(phase + channel) for channel in range(3)])
    return np.moveaxis(np.array(images, np.float32), 1, -1)
