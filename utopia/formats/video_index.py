"""What a video file holds, from one pass over its packets: its frames, their times, and what is missing."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from utopia.errors import UtopiaError
from utopia.formats.frame import Timing
from utopia.formats.images import check_size

if TYPE_CHECKING:
    import av
    from av.container import InputContainer

TRIAL_PACKETS = 8
BLANK_BYTES = 1024  # compressed video never has so many zeros in a row


class Loss(NamedTuple):
    """Frames are missing after frame `after`."""

    after: int
    cause: str


@dataclass(frozen=True, eq=False)
class VideoIndex:
    """Where a video's frames are.

    Attributes:
        stamps: (length,) each frame's rising timestamp, in the stream's units, where decoded frames can be told by it.
        keys: (K, 2) the rising timestamps at which each key frame is shown and decoded.
    """

    length: int
    timing: Timing
    stamps: np.ndarray | None
    keys: np.ndarray
    loss: Loss | None


@dataclass
class _Packets:
    """The video's packets in the file's order. Timestamps are in the stream's units, and NaN where there are none."""

    shown: list[float] = field(default_factory=list)
    decoded: list[float] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    keys: list[tuple[int, int]] = field(default_factory=list)
    end_seconds: float = 0.0
    sound_seconds: float = 0.0
    last_is_partial: bool = False
    blanks: int = 0


@contextmanager
def reading(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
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


def index_video(path: Path) -> tuple[VideoIndex, av.VideoFrame]:
    """The index and the first frame. Refuses a file that is cut short."""
    with reading(path) as (container, stream):
        check_size(path, stream.codec_context.width, stream.codec_context.height)
        indexed = len(stream.index_entries)  # before reading adds to them
        packets = _read_packets(container, stream)
        tick = float(stream.time_base or 0)
        nominal = float(stream.guessed_rate) if stream.guessed_rate else None
        stamps = _in_playing_order(np.array(packets.shown), np.array(packets.decoded))
        loss = _find_loss(path, container, stream, packets, stamps, indexed)
        is_avi = container.format.name == "avi"
    with reading(path) as (container, stream):
        tried, frames = _try_decoding(container, stream)
    if not frames or not len(stamps):
        raise UtopiaError(f"{path} holds no frames that can be decoded.")

    found = [frame.pts for frame in frames]
    if len(frames) < len(tried) and None not in tried and None not in found:
        # A recording that was cut from another can begin with pictures that depend on what came before.
        early = np.flatnonzero(stamps == found[0])[:1].sum()
        stamps, tried = stamps[early:], [each for each in tried if (each or 0) >= (found[0] or 0)]
    if len(frames) != len(tried):  # as where each field of an interlaced frame is a packet
        stamps = _decoded_stamps(path)
    is_unique = bool((np.diff(stamps) > 0).all()) and found == stamps[np.isin(stamps, np.array(found, float))].tolist()
    moments = np.array(packets.decoded[-len(stamps) :]) if is_avi else stamps  # AVI stores no time of showing
    timing = Timing.of(_continued(moments) * tick, tick, nominal) if np.isfinite(moments).all() else Timing(nominal)
    if loss:
        loss = loss._replace(after=min(loss.after, len(stamps)))
    keys = np.array(packets.keys, np.int64).reshape(-1, 2)
    return VideoIndex(len(stamps), timing, stamps if is_unique else None, keys, loss), frames[0]


def _read_packets(container: InputContainer, stream: av.VideoStream) -> _Packets:
    packets, has_begun = _Packets(), False
    sound = {each.index for each in container.streams.audio}
    is_raw = stream.codec_context.name == "rawvideo"
    for packet in container.demux():
        if not packet.size:
            continue
        shown, decoded = packet.pts, packet.dts
        packets.last_is_partial = packet.is_corrupt
        if (start := decoded if shown is None else shown) is not None:
            tick, duration = float(packet.time_base), packet.duration or 0
            packets.end_seconds = max(packets.end_seconds, (start + duration) * tick)
            if packet.stream_index in sound:
                packets.sound_seconds = max(packets.sound_seconds, duration * tick)
        if packet.stream_index != stream.index:
            continue
        if packet.is_keyframe and shown is not None:
            packets.keys.append((shown, shown if decoded is None else decoded))
        # Decoders drop what comes before the first key frame, and what an edit list hides.
        has_begun = has_begun or packet.is_keyframe
        if has_begun and not packet.is_discard:
            packets.shown.append(np.nan if shown is None else shown)
            packets.decoded.append(np.nan if decoded is None else decoded)
            packets.places.append(packet.pos or 0)
            packets.blanks = 0 if is_raw or any(memoryview(packet)[:BLANK_BYTES]) else packets.blanks + 1
    if packets.blanks:
        del packets.shown[-packets.blanks :], packets.decoded[-packets.blanks :], packets.places[-packets.blanks :]
    return packets


def _try_decoding(container: InputContainer, stream: av.VideoStream) -> tuple[list[int | None], list[av.VideoFrame]]:
    """The timestamps of the first few packets that should give a frame, and the frames that they do give."""
    tried: list[int | None] = []
    frames: list[av.VideoFrame] = []
    for packet in itertools.dropwhile(lambda each: not each.is_keyframe, container.demux(stream)):
        if not packet.size:
            continue
        frames += stream.decode(packet)
        tried += [] if packet.is_discard else [packet.pts]
        if frames and len(tried) >= TRIAL_PACKETS:
            break
    return tried, frames + stream.decode(None)


def _decoded_stamps(path: Path) -> np.ndarray:
    with reading(path) as (container, stream):
        stream.codec_context.thread_type = "AUTO"
        stamps = np.array([np.nan if frame.pts is None else frame.pts for frame in container.decode(stream)], float)
    # Where a container does not store the order of showing, the stamps come out of the decoder shuffled.
    return stamps if (np.diff(stamps) < 0).mean() < 0.1 else np.sort(stamps)


def _in_playing_order(shown: np.ndarray, decoded: np.ndarray) -> np.ndarray:
    """Each frame's timestamp. Recordings that were joined end to end are sorted one by one."""
    stamps = shown if np.isfinite(shown).sum() >= np.isfinite(decoded).sum() else decoded
    if (known := np.flatnonzero(np.isfinite(stamps))).size:
        stamps = np.interp(np.arange(len(stamps)), known, stamps[known])
    timed = np.flatnonzero(np.isfinite(decoded))
    restarts = timed[1:][np.diff(decoded[timed]) < 0]
    return np.concatenate([np.sort(part) for part in np.split(stamps, restarts)])


def _continued(stamps: np.ndarray) -> np.ndarray:
    """Times from 0, in which a clock that starts again goes on by the usual step."""
    gaps = np.diff(stamps)
    usual = np.median(gaps[gaps > 0]) if (gaps > 0).any() else 0
    return np.r_[0, np.where(gaps > 0, gaps, usual).cumsum()]


def _find_loss(
    path: Path, container: InputContainer, stream: av.VideoStream, packets: _Packets, stamps: np.ndarray, indexed: int
) -> Loss | None:
    """Frames that the file should hold and does not. A copy that was interrupted is cut, or filled up with zeros."""
    count, kind, tick = len(stamps), container.format.name.split(",")[0], float(stream.time_base or 0)
    size, gaps = path.stat().st_size, np.nan_to_num(np.diff(stamps)) * tick
    usual = float(np.median(gaps)) if len(gaps) else 0.0

    with path.open("rb") as file:

        def is_blank(place: int) -> bool:
            file.seek(max(place, 0))
            return stream.codec_context.name != "rawvideo" and not any(file.read(BLANK_BYTES))

        ends_blank = is_blank(size - BLANK_BYTES)
        places = np.maximum.accumulate(packets.places).tolist()
        jumps = (
            np.flatnonzero(np.diff(np.fmax.accumulate(packets.shown)) * tick > 2 * usual).tolist()
            if kind != "mov"
            else []
        )
        hole = next((at + 1 for at in jumps if is_blank((places[at] + places[at + 1]) // 2)), None)

    stated = 0.0
    if kind in ("matroska", "asf", "flv"):  # other containers' durations are measured, and not stated
        stated = (container.duration or 0) / 1e6
    elif kind == "avi" and (indexed < count or ends_blank):  # with its index whole, it is the header that is wrong
        stated = stream.frames * tick
    # The stated duration can include the few packets with which a sound's encoder warms up.
    last_gap = gaps[-TRIAL_PACKETS:].max(initial=0.05)
    is_short = stated - packets.end_seconds > 2 * last_gap + 3 * packets.sound_seconds
    is_cut = packets.last_is_partial or (is_short and kind == "matroska")
    if kind == "mov" and indexed:
        final = stream.index_entries[-1]
        is_cut |= final.pos + final.size > size
    if is_cut and not ends_blank:
        raise UtopiaError(
            f"{path} is cut short after {count:,} frames. Copy it again, or keep what is there with "
            "`ffmpeg -i CUT_VIDEO -c copy NEW_VIDEO`."
        )
    if hole:
        return Loss(hole, "a part of the file holds only zeros")
    if is_short:
        return Loss(count, f"it ends at {packets.end_seconds:.1f} of its {stated:.1f} seconds")
    if is_cut or packets.blanks or (ends_blank and not stated and kind not in ("mov", "avi")):
        return Loss(count, "the rest of the file holds only zeros")
    return None
