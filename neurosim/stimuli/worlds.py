"""Made-up worlds to learn from, and what the eye does to a scene before the cortex sees it."""

import numpy as np
from PIL import Image, ImageDraw

from neurosim.model.arrays import FloatArray, Shape
from neurosim.stimuli.screen import turned
from neurosim.stimuli.views import resample

SIDE_PX = 320
JITTER_DEG, SENSOR_NOISE = 3.0, 0.01  # of stripes: without them, patches would have as few dimensions as rows
_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])  # from sRGB
_TO_LMS = np.array([[0.4002, 0.7076, -0.0808], [-0.2263, 1.1653, 0.0457], [0, 0, 0.9182]])  # Hunt, Pointer & Estevez


def frequencies(shape: Shape) -> FloatArray:
    """In cycles a pixel, for each element of an `rfft2`."""
    return np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1]))


def retinal_gain(frequency: FloatArray) -> FloatArray:
    """Olshausen & Field's filter, which flattens a spectrum of 1 / f and cuts off its corners."""
    return frequency * np.exp(-((frequency / 0.4) ** 4))


def whitened(images: FloatArray) -> FloatArray:
    """Filter (..., y, x) by `retinal_gain`. The cosine transform mirrors it, so that its borders make no edges."""
    from scipy.fft import dctn, idctn

    down, across = (np.arange(side) / (2 * side) for side in images.shape[-2:])
    gain = retinal_gain(np.hypot(down[:, None], across)).astype(np.float32)
    return idctn(dctn(images, axes=(-2, -1)) * gain, axes=(-2, -1))


def scrambled(images: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Keep the amplitudes of (..., y, x), and add the same random phases to every plane."""
    turns = np.fft.rfft2(rng.standard_normal(images.shape[-2:]))
    return np.fft.irfft2(np.fft.rfft2(images) * turns / np.abs(turns), images.shape[-2:]).astype(np.float32)


def cone_catches(rgb: FloatArray) -> FloatArray:
    """From sRGB, (..., 3), to linear L, M and S, which are 1 for white."""
    linear = np.where(rgb > 0.04045, ((np.maximum(rgb, 0) + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    return linear @ (_TO_LMS @ _TO_XYZ).T.astype(np.float32)


def stripes(orientation_deg: float, rng: np.random.Generator) -> FloatArray:
    """Black and white stripes, from 2 to 20 pixels wide, as an animal with a nearly upright head sees them."""
    edges, axis = np.cumsum(rng.uniform(2, 20, SIDE_PX)) - SIDE_PX, np.arange(SIDE_PX) - SIDE_PX / 2
    across = turned(axis, -axis[:, None], orientation_deg + rng.normal(0, JITTER_DEG))[0]
    white = np.concatenate([[0], np.cumsum(np.diff(edges) * (np.arange(SIDE_PX - 1) % 2))])
    covered = np.interp(across + 0.5, edges, white) - np.interp(across - 0.5, edges, white)
    return (0.1 + 0.8 * covered + rng.normal(0, SENSOR_NOISE, covered.shape)).astype(np.float32)


def _smooth_noise(shape: Shape, wavelength_px: float, rng: np.random.Generator) -> FloatArray:
    gain = np.exp(-((frequencies(shape) * wavelength_px) ** 2))
    noise = np.fft.irfft2(np.fft.rfft2(rng.standard_normal(shape)) * gain, shape)
    return (noise - noise.mean()) / noise.std()


def relief(rng: np.random.Generator) -> FloatArray:
    """Mountains with sharp ridges at several scales, lit from a random side."""
    heights = sum(-size * np.abs(_smooth_noise((SIDE_PX, SIDE_PX), size, rng)) for size in (16, 32, 64, 128))
    down, across = np.gradient(heights)
    light = turned(across, down, rng.uniform(0, 360))[0]
    return (0.5 + np.tanh(light / (3 * light.std())) / 2).astype(np.float32)


def dead_leaves(rng: np.random.Generator) -> FloatArray:
    """Grey discs that hide each other. Radii have the density 1 / r^3, so that it looks alike at all scales."""
    side, count = 3 * SIDE_PX, 20_000
    canvas, radii = Image.new("F", (side, side), 0.5), 6 / np.sqrt(rng.uniform((6 / side) ** 2 * 16, 1, count))
    draw, centres = ImageDraw.Draw(canvas), rng.uniform(-0.05 * side, 1.05 * side, (count, 2))
    for centre, radius, grey in zip(centres.tolist(), radii.tolist(), rng.uniform(0.1, 0.9, count), strict=True):
        draw.circle(centre, radius, float(grey))
    return resample(np.asarray(canvas), (SIDE_PX, SIDE_PX))


def other_eye(picture: FloatArray, rng: np.random.Generator) -> FloatArray:
    """The picture as a right eye would see it on a made-up surface, with slopes and steps."""
    from scipy.ndimage import map_coordinates

    shape = picture.shape[0], picture.shape[1]
    disparity = 2 * _smooth_noise(shape, 150, rng) + 4 * (_smooth_noise(shape, 100, rng) > 0.3)
    y, x = np.indices(shape)
    return map_coordinates(picture, [y, x + disparity], mode="mirror")
