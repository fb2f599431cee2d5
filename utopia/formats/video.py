"""Reading and writing video files, through PyAV."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Container, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING

import numpy as np

from utopia.errors import UtopiaError
from utopia.formats.atomic import atomic_path
from utopia.formats.images import check_size

if TYPE_CHECKING:
    import av
    from av.container import InputContainer

logger = logging.getLogger(__name__)

VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".avi", ".m4v", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".wmv", ".flv")
WORTH_SEEKING = 120  # frames; key frames are up to twice as far apart
_H264_SUFFIXES = VIDEO_SUFFIXES[:4]


@dataclass(frozen=True)
class VideoFile:
    """A video as a player shows it: turned by its rotation tag, with each frame once.

    Attributes:
        length: frames counted in the file, since headers are often wrong.
        fps: the mean rate, or None if the file gives no times.
        size: (width, height) in pixels.
        stamps: each frame's time in the stream's own units, where they are sure enough to seek by.
    """

    path: Path
    length: int
    fps: float | None
    size: tuple[int, int]
    stamps: np.ndarray | None = field(default=None, compare=False, repr=False)

    @classmethod
    def open(cls, path: Path) -> VideoFile:
        with _reading(path) as (container, stream):
            check_size(path, stream.codec_context.width, stream.codec_context.height)
            length, fps, stamps = _count_frames(path, container, stream)
        with _reading(path) as (container, stream):
            frame = next(container.decode(stream), None)
        if frame is None or not length:
            raise UtopiaError(f"{path} holds no frames that can be decoded.")
        size = (frame.height, frame.width) if _turns(frame) % 2 else (frame.width, frame.height)
        return cls(path, length, fps, size, stamps)

    def read(self, number: int) -> np.ndarray:
        """Decodes from the key frame before it in MP4 and Matroska files, and from the start in others."""
        for _, image in self.frames(number, number):
            return image
        raise UtopiaError(f"{self.path} has no frame {number}.")

    def some_frames(self, numbers: list[int]) -> Iterator[tuple[int, np.ndarray]]:
        """The frames of these rising numbers. A long gap is jumped where the file allows it."""
        jumps = np.flatnonzero((np.diff(numbers) > WORTH_SEEKING) & (self.stamps is not None)) + 1
        for run in np.split(numbers, jumps) if numbers else ():
            yield from self.frames(int(run[0]), int(run[-1]), set(run.tolist()))

    def frames(self, first: int, last: int, only: Container[int] | None = None) -> Iterator[tuple[int, np.ndarray]]:
        number, told_of_damage = 0, False
        with closing(self._decoded(first)) as decoded:
            for number, frame in decoded:
                if frame.is_corrupt and not told_of_damage:
                    logger.warning(f"{self.path} is damaged at frame {number}. The decoder patched the picture.")
                    told_of_damage = True
                if number > last:
                    logger.warning(
                        f"{self.path} decodes to more frames than the {last:,} it lists. The rest are unused."
                    )
                    return
                if number >= first and (only is None or number in only):
                    turns = _turns(frame)
                    width, height = self.size[::-1] if turns % 2 else self.size
                    image = frame.to_ndarray(width=width, height=height, format="bgr24")
                    yield number, np.ascontiguousarray(np.rot90(image, turns))
                if number == last < self.length:
                    return
        if number < last:
            logger.warning(f"Only {number:,} of the {self.length:,} frames in {self.path} could be decoded.")

    def _decoded(self, first: int) -> Generator[tuple[int, av.VideoFrame], None, None]:
        """Numbered frames, from one at or before `first`."""
        if self.stamps is not None and 1 < first <= self.length:
            with _reading(self.path) as (container, stream):
                container.seek(int(self.stamps[first - 1]), stream=stream)
                frames = container.decode(stream)
                landed = next(frames, None)
                if landed is not None and landed.key_frame and landed.pts in self.stamps[:first]:
                    number = int(self.stamps.searchsorted(landed.pts or 0)) + 1
                    yield from enumerate(itertools.chain([landed], frames), number)
                    return
        with _reading(self.path) as (container, stream):
            yield from enumerate(container.decode(stream), 1)


class VideoWriter:
    """Writes H.264 frame by frame, inside a `with` block. The file appears only if the block succeeds.

    Players need even sides, so an odd side gains one pixel at the right or the bottom.
    """

    def __init__(self, path: str | Path, fps: float) -> None:
        self.path, self.fps = Path(path), fps
        if self.path.suffix.lower() not in _H264_SUFFIXES:
            raise UtopiaError(f"Cannot write the video {path}. End its name with {', '.join(_H264_SUFFIXES)}.")
        self._count = 0

    def __enter__(self) -> VideoWriter:
        import av

        with ExitStack() as stack:
            partial = stack.enter_context(atomic_path(self.path))
            self._container = stack.enter_context(av.open(str(partial), "w"))
            rate = Fraction(self.fps).limit_denominator(1001)
            self._stream = self._container.add_stream("libx264", rate, {"crf": "20", "preset": "veryfast"})
            stack.push(self._flush)
            self._exits = stack.pop_all()
        return self

    def write(self, image: np.ndarray) -> None:
        """Add an (H, W, 3) BGR uint8 frame."""
        import av

        height, width = image.shape[:2]
        if height % 2 or width % 2:
            image = np.pad(image, [(0, height % 2), (0, width % 2), (0, 0)], mode="edge")
        if self._count == 0:
            self._stream.codec_context.height, self._stream.codec_context.width = image.shape[:2]
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="bgr24")
        frame.pts = self._count
        self._container.mux(self._stream.encode(frame))
        self._count += 1

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._exits.__exit__(kind, error, traceback)

    def _flush(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None and self._count == 0:
            raise UtopiaError(f"There are no frames to write to {self.path}.")
        if kind is None:
            self._container.mux(self._stream.encode())


@contextmanager
def _reading(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    import av

    try:
        # An absolute path is never taken for a URL, and a playlist may name only local files.
        with av.open(str(path.absolute()), options={"protocol_whitelist": "file"}) as container:
            stream = container.streams.best("video")
            # FFmpeg shows any text file as terminal art.
            if not isinstance(stream, av.VideoStream) or not stream.codec_context or container.format.name == "tty":
                raise UtopiaError(f"{path} holds no video. Give a video file or a folder of frames.")
            yield container, stream
    except av.FFmpegError as error:
        raise UtopiaError(f"{path} is cut short, damaged or not a video: {error.strerror}.") from None


def _count_frames(
    path: Path, container: InputContainer, stream: av.VideoStream
) -> tuple[int, float | None, np.ndarray | None]:
    """The frames' number, mean rate and stamps, from one pass over the packets. Refuses a file that is cut short."""
    count, end, sound_packet, is_cut = 0, 0.0, 0.0, False
    times: list[float] = []
    for packet in container.demux():
        if not packet.size:
            continue
        is_cut = packet.is_corrupt  # as the last packet is, when only a part of it is there
        if packet.pts is not None:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream in container.streams.audio:
                sound_packet = max(sound_packet, float((packet.duration or 0) * packet.time_base))
        # Decoders drop what an edit list hides and what comes before the first key frame.
        if packet.stream is stream and (count or packet.is_keyframe or times):
            count += not packet.is_discard
            if packet.pts is not None:
                times.append(np.nan if packet.is_discard else packet.pts)
    stamps = np.sort(times)
    stamps = stamps[np.isfinite(stamps)]
    gaps = np.diff(stamps) * float(stream.time_base or 0)
    seekable = container.format.name.startswith(("mov", "matroska")) and len(stamps) == count and gaps.all()

    if container.format.name.startswith("mov") and len(stream.index_entries) and container.size:
        final = stream.index_entries[-1]
        is_cut |= final.pos + final.size > container.size
    if container.format.name.startswith("matroska") and container.duration:  # its index is lost with its end
        # The stated duration can include the few packets with which a sound's encoder warms up.
        is_cut |= container.duration / 1e6 - end > 2 * gaps.max(initial=0.05) + 3 * sound_packet
    if is_cut:
        raise UtopiaError(
            f"{path} is cut short after {count:,} frames. Copy it again, or keep what is there with "
            "`ffmpeg -i CUT_VIDEO -c copy NEW_VIDEO`."
        )
    nominal = float(stream.guessed_rate) if stream.guessed_rate else None
    if len(gaps) + 1 < count or not gaps.sum():
        return count, nominal, None
    measured = float(1 / gaps.mean())
    rate = nominal if nominal and abs(measured / nominal - 1) < 0.01 else measured
    return count, rate, stamps if seekable else None


def _turns(frame: av.VideoFrame) -> int:
    """Anticlockwise quarter turns that make the frame upright."""
    return round(frame.rotation / 90) % 4
