"""Video frames by index, decoded on demand."""

from collections import OrderedDict
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io.images.decoder import Contents, Decoder, DescriptionRow, compute_median_interval
from neurosim.io.images.pixels import FIXED_8_BIT, ImageHeader, Orientation, Raster, SampleType
from neurosim.model.stimuli import Stimuli

VIDEO_SUFFIXES = frozenset({
    ".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv", ".webm", ".wmv",
})  # fmt: skip
# No playlists, which could name other files or addresses.
_CONTAINERS = "avi,mov,matroska,mpeg,mpegvideo,mpegts,m4v,asf,flv,ogg"
_CACHED_FRAME_COUNT = 32  # threads request frames slightly out of order
_MAX_TIMESTAMP_ROUNDING_MS = 1.0  # Matroska, FLV and ASF store whole milliseconds


class VideoDecoder(Decoder):
    """`selector` is the index of a video track, which is required if there are several."""

    max_open_count = 2

    def __init__(self, path: Path, selector: str | None) -> None:
        super().__init__(str(path))
        self._path = path
        self._selector = selector
        self._cached_frames: OrderedDict[int, Any] = OrderedDict()
        self._frames: Generator[Any] | None = None
        self._next_index = 0

    def list_contents(self) -> Contents:
        """Headers miscount frames, so all are decoded."""
        with self._open_container() as container:
            stream = self._select_stream(container)
            pixel_aspect = float(stream.sample_aspect_ratio or 1)
            frame_rate = float(stream.guessed_rate or stream.average_rate or 1000 / Stimuli.frame_ms)
        shapes = []
        timestamps_s = []
        first_header = None
        for frame in self._decode_frames():
            shapes.append((frame.height, frame.width))
            timestamps_s.append(frame.time)
            if first_header is None:
                sample_type = SampleType("uint16") if _select_format(frame) == "gray16le" else FIXED_8_BIT
                first_header = ImageHeader(shapes[0], sample_type, self._read_orientation(frame), pixel_aspect)
        if first_header is None:
            raise NeurosimError(f"{self.label}: holds no frames. Replace or remove it.")
        times_ms = _compute_presentation_times(timestamps_s, 1000 / frame_rate)
        frame_ms = compute_median_interval(np.diff(times_ms).tolist())
        headers = {shape: replace(first_header, stored_shape=shape, frame_ms=frame_ms) for shape in set(shapes)}
        return Contents([headers[shape] for shape in shapes], times_ms=times_ms)

    def decode_image(self, index: int) -> Raster:
        if index not in self._cached_frames:
            if self._frames is None or index < self._next_index:
                self.close()
                self._frames = self._decode_frames()
                self._next_index = 0
            while self._next_index <= index:
                self._cached_frames[self._next_index] = next(self._frames)
                self._cached_frames.move_to_end(self._next_index)
                self._next_index += 1
                if len(self._cached_frames) > _CACHED_FRAME_COUNT:
                    self._cached_frames.popitem(last=False)
        frame = self._cached_frames[index]
        return Raster(np.atleast_3d(frame.to_ndarray(format=_select_format(frame))))

    def describe_parts(self) -> list[DescriptionRow]:
        rows = []
        with self._open_container() as container:
            tracks = _list_video_tracks(container)
            for stream in container.streams:
                name = str(stream.index)
                if name not in tracks:
                    role = "thumbnail" if stream.type == "video" else "ignored"
                    rows.append((f"track {name}", role, stream.type))
                    continue
                role = "video" if len(tracks) == 1 else "candidate"
                if self._selector:
                    role = "video" if name == self._selector else "ignored"
                codec = stream.codec_context
                rows.append((f"track {name}", role, f"{codec.name}, {codec.height} x {codec.width} stored pixels"))
        return rows

    def close(self) -> None:
        if self._frames is not None:
            self._frames.close()
            self._frames = None

    @contextmanager
    def _open_container(self) -> Iterator[Any]:
        try:
            import av
            from av import FFmpegError  # an unfinished video is closed at exit, when `av` has been emptied
        except ImportError:
            raise NeurosimError(
                f"{self.label}: reading video needs PyAV. Run `pip install av`, "
                "or `uv run --extra video neurosim ...` in a checkout."
            ) from None
        try:
            with (
                self._path.open("rb") as file,
                av.open(file, "r", container_options={"format_whitelist": _CONTAINERS}) as container,
            ):
                yield container
        except FFmpegError as error:
            raise NeurosimError(
                f"{self.label}: is damaged, truncated or not a video ({error.strerror}). Replace or remove it."
            ) from None

    def _select_stream(self, container: Any) -> Any:
        tracks = _list_video_tracks(container)
        if not tracks:
            raise NeurosimError(f"{self.label}: holds no video track. Give a video or images.")
        if self._selector is None and len(tracks) == 1:
            return next(iter(tracks.values()))
        if self._selector is None or self._selector not in tracks:
            raise NeurosimError(
                f"{self.label}: has the video tracks {', '.join(tracks)}. "
                f"Name one, as in {self._path.name}:{next(iter(tracks))}."
            )
        return tracks[self._selector]

    def _decode_frames(self) -> Generator[Any]:
        """Yield PyAV's frames. Codecs return them in presentation order."""
        with self._open_container() as container:
            stream = self._select_stream(container)
            end_time_s = 0.0
            is_corrupt = False
            for packet in container.demux():
                is_corrupt |= packet.is_corrupt
                packet_end = (packet.pts or 0) + (packet.duration or 0)
                end_time_s = max(end_time_s, float(packet_end * (packet.time_base or 0)))
                if packet.stream is stream and not is_corrupt:
                    yield from packet.decode()
            # Matroska silently drops a truncated packet, but its header holds the true duration in microseconds.
            stated_duration_s = (container.duration or 0) / 1e6 if "matroska" in container.format.name else 0
            if is_corrupt or end_time_s < stated_duration_s - 0.5:
                raise NeurosimError(f"{self.label}: is truncated or damaged. Copy it again, or remove it.")

    def _read_orientation(self, frame: Any) -> Orientation:
        """The display matrix maps the stored point (x, y) to (a x + c y, b x + d y)."""
        side_data = frame.side_data.get("DISPLAYMATRIX")
        if side_data is None:
            return Orientation()
        (a, b), (c, d) = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2].tolist()
        if min(abs(a), abs(b)) > 0.02 * max(abs(a), abs(b)):
            raise NeurosimError(
                f"{self.label}: its display matrix rotates by {frame.rotation} degrees, which is not a multiple of 90. "
                "Encode it again with the rotation applied."
            )
        return Orientation(True, b < 0, c < 0) if abs(b) > abs(a) else Orientation(False, d < 0, a < 0)


def _list_video_tracks(container: Any) -> dict[str, Any]:
    """Return the video streams by index, without cover art and chapter thumbnails."""
    from av.stream import Disposition

    previews = Disposition.attached_pic | Disposition.timed_thumbnails
    return {str(stream.index): stream for stream in container.streams.video if not stream.disposition & previews}


def _select_format(frame: Any) -> str:
    if frame.format.name.startswith("gray16"):  # scientific cameras, which may use fewer bits
        return "gray16le"
    return "rgba" if any(component.is_alpha for component in frame.format.components) else "rgb24"


def _compute_presentation_times(timestamps_s: Sequence[float | None], nominal_interval_ms: float) -> list[float]:
    """Return increasing times in ms. AVI stamps frames in decoding order, and raw streams may have no timestamps."""
    times_ms = np.sort(1000 * np.array(timestamps_s, float))
    regular_times_ms = np.nan_to_num(times_ms[0]) + nominal_interval_ms * np.arange(len(times_ms))
    is_increasing = np.isfinite(times_ms).all() and (np.diff(times_ms) > 0).all()
    if not is_increasing or np.abs(times_ms - regular_times_ms).max() < _MAX_TIMESTAMP_ROUNDING_MS:
        return regular_times_ms.tolist()
    return times_ms.tolist()
