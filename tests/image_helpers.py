"""Seeded images and video files for the tests of the image readers."""

import av
import numpy as np

from neurosim.io.images.description import describe_images
from neurosim.io.images.source import with_pixel_max
from neurosim.io.pictures import open_pictures


def make_pixels(*shape, maximum=255, dtype=np.uint8, seed=0):
    """Return random integers that include 0 and `maximum`."""
    pixels = np.random.default_rng(seed).integers(0, maximum, shape, endpoint=True)
    pixels.flat[:2] = 0, maximum
    return pixels.astype(dtype)


def read_levels(images, pixel_max=None, tones="grey"):
    items = open_pictures(with_pixel_max(images, pixel_max)).items
    levels = [item.read(0.5, tones) for item in items]
    assert [item.shape for item in items] == [image.shape[:2] for image in levels]
    return np.array(levels)


def list_ids(images):
    return [item.id for item in open_pictures(images).items]


def get_roles(images):
    return {name: role for name, role, _ in describe_images(images)}


def write_video(path, frames, rate=25, codec="ffv1", pixel_format="gray", configure=None, timestamps=None, **options):
    """`configure` is called with the stream. `timestamps` are in units of 1 / `rate` seconds."""
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate, options)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = pixel_format
        if configure:
            configure(stream)
        for index, pixels in enumerate(frames):
            source_format = "rgba" if pixels.ndim == 3 else "gray" if pixels.dtype == np.uint8 else "gray16le"
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), source_format)
            frame.pts = index if timestamps is None else timestamps[index]
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
