"""The frames of a video file and their times, found with next to no decoding."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from utopia.errors import UtopiaError
from utopia.formats.frame import Timing
from utopia.formats.images import check_size
from utopia.formats.video_packets import Loss, find_loss, read_packets

if TYPE_CHECKING:
    import av
    from av.container import InputContainer

TRIAL_PACKETS = 8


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
        packets = read_packets(container, stream)
        tick = float(stream.time_base or 0)
        nominal = float(stream.guessed_rate) if stream.guessed_rate else None
        stamps = _in_playing_order(np.array(packets.shown), np.array(packets.decoded))
        loss = find_loss(path, container, stream, packets, stamps, indexed)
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
