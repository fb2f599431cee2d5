"""Reading and writing video files, through PyAV."""

from __future__ import annotations

import hashlib
import itertools
import logging
import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from utopia.errors import FramesLost, UtopiaError
from utopia.formats.atomic import atomic_path, growing_path
from utopia.formats.frame import Timing
from utopia.formats.images import check_size
from utopia.formats.levels import Levels, spread
from utopia.formats.video_index import VideoIndex, index_video, reading

if TYPE_CHECKING:
    import av

logger = logging.getLogger(__name__)

WRITTEN_SUFFIXES = (".mp4", ".mov", ".mkv", ".avi")
SIGNATURE = "Drawn by UTOPIA"  # in a file's comment, by which we know the ones that we may replace
# A second at a time. Once it is closed, it is an ordinary MP4.
_GROWING_MP4 = {"movflags": "hybrid_fragmented+empty_moov", "frag_duration": "1000000"}
WORTH_SEEKING = 30  # frames that need not be decoded
MOST_REPEATED_AT_END = 2  # some encoders close with packets that hold no picture


class Orientation(NamedTuple):
    """What makes a stored frame upright, in this order."""

    swaps_axes: bool = False
    mirrors: bool = False
    flips: bool = False

    def apply(self, image: np.ndarray) -> np.ndarray:
        image = image.swapaxes(0, 1) if self.swaps_axes else image
        return np.ascontiguousarray(image[:: -1 if self.flips else 1, :: -1 if self.mirrors else 1])


@dataclass(frozen=True)
class VideoFile:
    """A video as a player shows it: turned, mirrored and widened as its tags say, with each frame once.

    Attributes:
        unturned_size: (width, height) in square pixels, before it is turned.
        stored_shape: the stored frames' width over their height.
    """

    path: Path
    unturned_size: tuple[int, int]
    stored_shape: float
    orientation: Orientation
    index: VideoIndex = field(compare=False, repr=False)

    @classmethod
    def open(cls, path: Path) -> VideoFile:
        index, frame = index_video(path)
        with reading(path) as (_, stream):
            unturned = max(1, round(frame.width * (stream.sample_aspect_ratio or 1))), frame.height
        check_size(path, *unturned)
        return cls(path, unturned, frame.width / frame.height, orientation_of(frame), index)

    @property
    def size(self) -> tuple[int, int]:
        """(width, height) in pixels."""
        return self.unturned_size[::-1] if self.orientation.swaps_axes else self.unturned_size

    @property
    def length(self) -> int:
        """The frames counted in the file, since headers are often wrong."""
        return self.index.length

    @property
    def timing(self) -> Timing:
        return self.index.timing

    def fingerprint(self, last: int) -> bytes:
        return self._digest

    def images(self, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        """The images of these rising frame numbers. A gap is jumped where the file allows it."""
        return (self._image(number, frame) for number, frame in self._frames(numbers))

    def images_from(self, first: int) -> Iterator[np.ndarray]:
        """The images from frame `first` on, for a user who waits: every core decodes. Take none beyond the last."""
        return (self._image(number, frame) for number, frame in self._without_gaps(first, alone=True))

    def refuse_lost_frames(self, first: int, last: int) -> None:
        if (loss := self.index.loss) and first <= loss.after <= last:
            raise self._lost(*loss)

    @cached_property
    def _digest(self) -> bytes:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha1").digest()

    @cached_property
    def _levels(self) -> Levels:
        return Levels.of(frame.to_ndarray(format="gray16le") for _, frame in self._frames(spread(self.length)))

    def _image(self, number: int, frame: av.VideoFrame) -> np.ndarray:
        # A stream may change its resolution to suit the network. One that changes its shape is another picture.
        if abs(frame.width / frame.height / self.stored_shape - 1) > 0.02:
            raise UtopiaError(
                f"{self.path} changes its shape to {frame.width}x{frame.height} by frame {number}. "
                f"Split it there, or take the first part with --frames 1:{number - 1}."
            )
        width, height = self.unturned_size
        if frame.format.name.startswith("gray16"):  # a sensor's raw values
            image = self._levels.apply(frame.to_ndarray(width=width, height=height, format="gray16le"))
        else:
            image = frame.to_ndarray(width=width, height=height, format="bgr24")
        return self.orientation.apply(image)

    def _frames(self, numbers: Sequence[int]) -> Iterator[tuple[int, av.VideoFrame]]:
        with ExitStack() as stack:
            decoded: Iterator[tuple[int, av.VideoFrame]] = iter(())
            at, damaged = None, 0
            for number in numbers:
                if at is None or (number - at > WORTH_SEEKING and self._key_before(number)[0] - at > WORTH_SEEKING):
                    stack.close()
                    decoded = stack.enter_context(closing(self._without_gaps(number, len(numbers) == 1)))
                at, frame = next(each for each in decoded if each[0] >= number)
                damaged = number if frame.is_corrupt else damaged
                yield at, frame
        # Streams that state no length show in no other way that they were cut.
        if (
            damaged > max(0, self.length - MOST_REPEATED_AT_END - 1)
            and isinstance(numbers, range)
            and not self.index.loss
        ):
            raise self._lost(damaged, "it is cut short in the middle of that frame")

    def _without_gaps(self, first: int, alone: bool) -> Generator[tuple[int, av.VideoFrame], None, None]:
        """Each frame from `first` on. Where the decoder gives none, the one before stays, as in a player."""
        expected, is_told = first, False
        previous: av.VideoFrame | None = None
        with closing(self._decoded(first, alone)) as decoded:
            for number, frame in decoded:
                if number >= expected and (frame.is_corrupt or number > expected) and not is_told:
                    logger.warning(f"{self.path} is damaged at frame {expected}. The decoder patched the picture.")
                    is_told = True
                yield from zip(range(expected, number), itertools.repeat(previous or frame))
                if number >= expected:
                    yield number, frame
                expected, previous = max(expected, number + 1), frame
        if previous is not None and self.length - expected < MOST_REPEATED_AT_END:
            logger.warning(f"{self.path} has no picture for frame {expected}, at its end. The one before is repeated.")
            yield from zip(range(expected, self.length + 1), itertools.repeat(previous))
        raise self._lost(expected - 1, f"the rest of its {self.length:,} frames cannot be decoded")

    def _decoded(self, first: int, alone: bool) -> Generator[tuple[int, av.VideoFrame], None, None]:
        """Numbered frames, from one at or before `first`. With `alone`, nothing else needs the cores."""
        key = self._key_before(first)
        if key[0] > 1:
            with closing(self._decoded_from(key, first, alone)) as frames:
                if (landed := next(frames, None)) and landed[0] <= first and landed[1].key_frame:
                    yield landed
                    yield from frames
                    return
        yield from self._decoded_from(None, first, alone)

    def _decoded_from(
        self, key: tuple[int, int, int] | None, first: int, alone: bool
    ) -> Generator[tuple[int, av.VideoFrame], None, None]:
        import av

        stamps, number = self.index.stamps, 0
        with reading(self.path) as (container, stream):
            if alone:  # threads that work on several frames at once would take a detector's cores
                stream.codec_context.thread_type = "AUTO"
            try:
                if key:
                    container.seek(key[1] if container.format.name.startswith("mov") else key[2], stream=stream)
                packets = container.demux(stream)
                if key:
                    packets = itertools.dropwhile(lambda each: each.pts != key[1], packets)
                for packet in packets:
                    # On the way to a frame, those that no other frame depends on need no decoding.
                    is_early = stamps is not None and packet.pts is not None and packet.pts < stamps[first - 1]
                    stream.codec_context.skip_frame = "NONREF" if is_early else "DEFAULT"
                    for frame in stream.decode(packet):
                        if stamps is None or frame.pts is None:
                            number += 1
                        elif frame.pts >= (key[1] if key else stamps[0]):
                            number = max(number + 1, int(stamps.searchsorted(frame.pts)) + 1)
                        else:
                            continue
                        yield number, frame
            except av.FFmpegError as error:
                if number or not key:
                    raise self._lost(number, f"it is damaged there ({error.strerror})") from None

    def _key_before(self, number: int) -> tuple[int, int, int]:
        """The number of the key frame from which to reach a frame, and when it is shown and decoded."""
        stamps, keys = self.index.stamps, self.index.keys
        if stamps is None or not (place := int(keys[:, 0].searchsorted(stamps[number - 1], "right"))):
            return 1, 0, 0
        shown, decoded = keys[place - 1].tolist()
        return int(stamps.searchsorted(shown)) + 1, shown, decoded

    def _lost(self, after: int, cause: str) -> FramesLost:
        part = f", or take the part before with --frames 1:{after - 1}" if after > 1 else ""
        return FramesLost(f"{self.path} has lost frames after frame {after}: {cause}. Copy it again{part}.")


def orientation_of(frame: av.VideoFrame) -> Orientation:
    """The frame's display matrix, to the nearest quarter turn."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return Orientation()
    x_from_x, y_from_x, _, x_from_y, y_from_y = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(y_from_x) > abs(x_from_x):
        return Orientation(True, x_from_y < 0, y_from_x < 0)
    return Orientation(False, x_from_x < 0, y_from_y < 0)


def is_our_video(path: Path) -> bool:
    try:
        with reading(path) as (container, _):
            return SIGNATURE in container.metadata.values()
    except UtopiaError:
        return False


class VideoWriter:
    """Writes H.264 frame by frame, inside a `with` block. The file appears only if the block succeeds.

    Players need even sides, so an odd side gains one pixel at the right or the bottom.

    Args:
        fps: the usual rate.
        options: for FFmpeg's muxer.
        growing: write in place, in pieces that can be played at once, and keep them if the block fails. It is for
            footage that cannot be read again.
    """

    def __init__(
        self, path: str | Path, fps: float, options: dict[str, str] | None = None, growing: bool = False
    ) -> None:
        self.path, self.fps, self._options, self._growing = Path(path), fps, options or {}, growing
        if self.path.suffix.lower() not in WRITTEN_SUFFIXES:
            raise UtopiaError(f"Cannot write the video {path}. End its name with {', '.join(WRITTEN_SUFFIXES)}.")
        self._rate = Fraction(fps).limit_denominator(1001) if fps >= 1 else 1 / Fraction(1 / fps).limit_denominator(100)
        if self.path.suffix.lower() == ".avi":  # it has no timestamps, and marks a pause with empty frames
            self._tick, self._longest_gap = 1 / self._rate, 60_000
        else:  # a millisecond or less, and a whole number of them to a steady frame
            per_second = self._rate.numerator * math.ceil(max(1000, 10 * fps) / self._rate.numerator)
            self._tick, self._longest_gap = Fraction(1, per_second), 2**31 - 2
        self._origin: float | None = None
        self._stamp: int | None = None

    def __enter__(self) -> Self:
        import av

        with ExitStack() as stack:
            partial = stack.enter_context((growing_path if self._growing else atomic_path)(self.path))
            is_mp4 = self.path.suffix.lower() in (".mp4", ".mov")
            options = {"video_track_timescale": str(self._tick.denominator)} if is_mp4 else {}
            if self._growing:
                options |= {"flush_packets": "1"} | (_GROWING_MP4 if is_mp4 else {})
            self._container = stack.enter_context(av.open(str(partial), "w", options=options | self._options))
            self._container.metadata["comment"] = SIGNATURE
            self._start()
            stack.push(self._flush)
            self._exits = stack.pop_all()
        return self

    def write(self, image: np.ndarray, time: float | None = None) -> None:
        """Add an (H, W, 3) BGR uint8 frame, at `time` in seconds on any origin, or else 1 / fps after the last."""
        import av

        height, width = image.shape[:2]
        if height % 2 or width % 2:
            image = np.pad(image, [(0, height % 2), (0, width % 2), (0, 0)], mode="edge")
        if self._stamp is None:
            self._stream.codec_context.height, self._stream.codec_context.width = image.shape[:2]
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="bgr24")
        frame = frame.reformat(format="yuv420p", dst_colorspace="ITU601", dst_color_range="MPEG")
        frame.pts = self._stamp = self._next_stamp(time)
        frame.time_base = self._tick
        self._mux(self._stream.encode(frame))

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._exits.__exit__(kind, error, traceback)

    def _start(self) -> None:
        # Frames stored out of order could not span a long pause. The colours are those that PyAV converts to.
        colours = {"colorspace": "smpte170m", "color_range": "tv", "color_primaries": "bt709", "color_trc": "bt709"}
        settings = {"crf": "20", "preset": "veryfast", "bf": "0"} | colours
        if self._growing:
            settings["tune"] = "zerolatency"
        self._stream = self._container.add_stream("libx264", self._rate, settings)
        self._stream.codec_context.time_base = self._tick

    @property
    def _step(self) -> int:
        return min(round(1 / self._rate / self._tick), self._longest_gap)

    def _next_stamp(self, time: float | None) -> int:
        last, tick = self._stamp, float(self._tick)
        stamp = 0 if last is None else last + self._step
        if time is None:
            return stamp
        if last is None or self._origin is None:
            self._origin = time - stamp * tick
            return stamp
        stamp = round((time - self._origin) / tick)
        excess = max(0, stamp - last - self._longest_gap)
        self._origin += excess * tick
        return max(stamp - excess, last + 1)

    def _mux(self, packets: list[av.Packet]) -> None:
        for packet in packets:
            packet.duration = self._step  # without it, players drop the last frame
            self._container.mux(packet)

    def _flush(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None and self._stamp is None:
            raise UtopiaError(f"There are no frames to write to {self.path}.")
        if kind is None or (self._growing and self._stamp is not None):
            self._mux(self._stream.encode())
