"""One pass over a video file's packets, and what it shows to be missing."""

from __future__ import annotations

import mmap
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from utopia.errors import UtopiaError

if TYPE_CHECKING:
    import av
    from av.container import InputContainer

BLANK_BYTES = 1024  # a compressed picture never has so many zeros in a row
REORDERED = 8  # packets within which frames are stored out of order
TRANSPORT_PACKET_BYTES = (188, 192, 204)
_ASF_FILE_PROPERTIES = uuid.UUID("8cabdca1-a947-11cf-8ee4-00c00c205365").bytes_le
_WITHOUT_TIMESTAMPS = ("h264", "hevc", "mjpeg", "jpeg_pipe", "m4v")


class Loss(NamedTuple):
    """Frames are missing after frame `after`."""

    after: int
    cause: str


@dataclass
class Packets:
    """The video's packets in the file's order. Timestamps are in the stream's units, and NaN where there are none."""

    shown: list[float] = field(default_factory=list)
    decoded: list[float] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    keys: list[tuple[int, int]] = field(default_factory=list)
    end_seconds: float = 0.0
    sound_seconds: float = 0.0
    last_is_partial: bool = False
    blanks: int = 0  # packets of nothing but zeros at the end, which are not listed
    skipped: int = 0  # those that give no frame


def read_packets(container: InputContainer, stream: av.VideoStream) -> Packets:
    packets, has_begun = Packets(), False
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
        else:
            packets.skipped += 1
    if packets.blanks:
        del packets.shown[-packets.blanks :], packets.decoded[-packets.blanks :], packets.places[-packets.blanks :]
    return packets


def find_loss(
    path: Path, container: InputContainer, stream: av.VideoStream, packets: Packets, stamps: np.ndarray, indexed: int
) -> Loss | None:
    """Frames that the file should hold and does not. A copy that was interrupted is cut, or has stretches of zeros.

    Args:
        stamps: the frames' timestamps, in playing order.
        indexed: how many frames the file's own index lists.
    """
    count, kind, tick = len(stamps), container.format.name.split(",")[0], float(stream.time_base or 0)
    gaps = np.nan_to_num(np.diff(stamps)) * tick
    lacks_indexed = kind == "avi" and indexed > count + packets.skipped
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        ends_blank = stream.codec_context.name != "rawvideo" and not any(data[-BLANK_BYTES:])
        # Raw pictures and sound can be zeros where a recording merely pauses.
        is_raw = any(
            each.codec_context and each.codec_context.name.startswith(("pcm", "raw")) for each in container.streams
        )
        anywhere = lacks_indexed or kind in _WITHOUT_TIMESTAMPS
        hole = (
            _first_hole(data, packets, gaps, anywhere) if anywhere or not (is_raw or kind in ("mov", "avi")) else None
        )
        is_cut = packets.last_is_partial or len(data) < _stated_bytes(data, kind, stream, indexed)
        ends_inside = kind == "mpegts" and not any(_is_transport_end(data, size) for size in TRANSPORT_PACKET_BYTES)

    stated = 0.0
    if kind in ("matroska", "asf", "flv"):  # other containers' durations are measured, and not stated
        stated = (container.duration or 0) / 1e6
    elif kind == "avi" and (indexed < count or ends_blank):  # with its index whole, it is the header that is wrong
        stated = stream.frames * tick
    # The stated duration can include the few packets with which a sound's encoder warms up.
    is_short = stated - packets.end_seconds > 2 * gaps[-REORDERED:].max(initial=0.05) + 3 * packets.sound_seconds
    is_cut |= is_short and kind == "matroska"
    if is_cut and not ends_blank:
        raise UtopiaError(
            f"{path} is cut short after {count:,} frames. Copy it again, or keep what is there with "
            "`ffmpeg -i CUT_VIDEO -c copy NEW_VIDEO`."
        )
    if hole:
        return Loss(hole, "a part of the file holds only zeros")
    if lacks_indexed:
        return Loss(count, f"its index lists {indexed:,}")
    if is_short:
        return Loss(count, f"it ends at {packets.end_seconds:.1f} of its {stated:.1f} seconds")
    if is_cut or packets.blanks or (ends_blank and not stated and kind not in ("mov", "avi")):
        return Loss(count, "the rest of the file holds only zeros")
    return Loss(count, "it is cut short in the middle of a packet") if ends_inside else None


def _first_hole(data: mmap.mmap, packets: Packets, gaps: np.ndarray, anywhere: bool) -> int | None:
    """The frames before a stretch of zeros. Padding is zeros too, so time must jump there, unless `anywhere`."""
    places = np.maximum.accumulate(packets.places or [0])
    jumps = np.flatnonzero(gaps > 2.5 * np.median(gaps)).tolist() if len(gaps) else []
    for first, last in [(0, len(places))] if anywhere else [(at - REORDERED, at + REORDERED) for at in jumps]:
        start, stop = places[np.clip([first, last], 0, len(places) - 1)].tolist()
        if (place := data.find(bytes(BLANK_BYTES), start, stop)) >= 0:
            return int(places.searchsorted(place, "right"))
    return None


def _stated_bytes(data: mmap.mmap, kind: str, stream: av.VideoStream, indexed: int) -> int:
    """How long the file says that it is at least."""
    if kind == "mov" and indexed:
        return stream.index_entries[-1].pos + stream.index_entries[-1].size
    if kind == "asf" and (place := data.find(_ASF_FILE_PROPERTIES, 0, 2**16)) >= 0:
        is_broadcast = data[place + 88] & 1
        return 0 if is_broadcast else int.from_bytes(data[place + 40 : place + 48], "little")
    return 0


def _is_transport_end(data: mmap.mmap, size: int) -> bool:
    """Whether the file ends in two whole packets of this size. Those of 192 bytes begin with four of a clock."""
    start = len(data) - size + 4 * (size == 192)
    return start >= size and data[start] == data[start - size] == 0x47
