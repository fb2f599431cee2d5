"""Joining the videos that `VideoWriter` wrote into one, without encoding them again."""

from collections.abc import Iterable
from pathlib import Path

from utopia.formats.video import VideoWriter
from utopia.formats.video_index import reading


class VideoJoiner(VideoWriter):
    """Takes parts of one size, rate and suffix in place of frames. The same parts always give the same bytes."""

    def __init__(self, path: Path, fps: float) -> None:
        super().__init__(path, fps, {"fflags": "+bitexact"})

    def add(self, part: Path, times: Iterable[float]) -> None:
        """Append a part's frames at these times."""
        with reading(part) as (container, stream):
            if self._stamp is None:
                self._stream = self._container.add_stream_from_template(stream)
                self._stream.time_base = self._tick
            packets = [packet for packet in container.demux(stream) if packet.size]
        for packet, time in zip(packets, times, strict=False):
            packet.pts = packet.dts = self._stamp = self._next_stamp(time)
            packet.stream, packet.time_base = self._stream, self._tick
        self._mux(packets)

    def _start(self) -> None:
        """The first part brings the stream's settings."""

    def _flush(self, *_: object) -> None:
        """No encoder holds frames back."""
