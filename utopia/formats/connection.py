"""One connection to a stream, through PyAV."""

from __future__ import annotations

import os
import ssl
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import av
from av.container import InputContainer

from utopia.errors import UtopiaError
from utopia.formats.addresses import Address, Medium

PATIENCE_SECONDS = 10.0  # for an answer, and then for each next frame
# FFmpeg holds back the first frames while it studies them, by default for five seconds.
_QUICK_START = {"analyzeduration": "200000"}
_NETWORK = {
    "protocol_whitelist": "http,https,httpproxy,rtmp,rtmps,tcp,tls,rtp,udp,crypto",  # a playlist may not name a file
    "rtsp_flags": "prefer_tcp",  # over UDP, a lost packet smears the picture
    "allowed_media_types": "video",
    "reconnect": "1",  # goes on with a file where it broke off
    "reconnect_delay_max": "8",
    "tls_verify": "1",
}
_CAMERA_FORMATS = {"darwin": "avfoundation", "win32": "dshow"}


@dataclass(eq=False)
class Connection:
    """An open stream and its video.

    Attributes:
        damaged: how many packets so far could not be decoded whole.
    """

    container: InputContainer
    video: av.VideoStream
    damaged: int = 0

    @property
    def is_recording(self) -> bool:
        """Whether a server states where it ends, as it does for a file."""
        if self.container.format.name in ("rtsp", "hls"):
            return bool(self.container.duration)
        return (self.container.size or 0) > 0

    @property
    def has_times(self) -> bool:
        """For a mere run of pictures, FFmpeg makes times up, at 25 a second."""
        kind = self.container.format
        made_up = kind.flags & av.format.Flags.no_timestamps.value and kind.name != "rtsp"
        return not (made_up or kind.name.endswith(("mpjpeg", "_pipe", "image2pipe")))

    @property
    def comes_in_bursts(self) -> bool:
        return self.container.format.name == "hls"

    @property
    def fps(self) -> float | None:
        rate = self.video.guessed_rate if self.has_times else self.video.codec_context.framerate
        return float(rate) if rate and rate <= 1000 else None  # above that, it is the rate of the stream's clock

    def frames(self) -> Iterator[av.VideoFrame]:
        for packet in self.container.demux(self.video):
            try:
                frames = self.video.decode(packet)
            except av.InvalidDataError:
                frames, packet.is_corrupt = [], True
            self.damaged += packet.is_corrupt or any(frame.is_corrupt for frame in frames)
            yield from frames


@contextmanager
def connected(address: Address) -> Iterator[Connection]:
    """Raises `av.FFmpegError`, whose text holds the password: show only its `strerror`."""
    with ExitStack() as stack:
        container = stack.enter_context(_open(address, stack))
        video = container.streams.best("video")
        if not isinstance(video, av.VideoStream) or not video.codec_context:
            raise UtopiaError(f"{address.shown} holds no video.")
        yield Connection(container, video)


def _open(address: Address, stack: ExitStack) -> InputContainer:
    # Each protocol takes only some of the options.
    warnings.filterwarnings("ignore", "The demuxer did not use these options", module=__name__)
    if address.medium is Medium.PIPE:
        descriptor = 0
        if address.target != "-":
            stack.callback(os.close, descriptor := os.open(address.target, os.O_RDONLY))
        elif os.isatty(0):
            raise UtopiaError("Standard input is the terminal. Pipe a video into the command, or name one.")
        return av.open("fd:", container_options=_QUICK_START | {"fd": str(descriptor), "protocol_whitelist": "fd"})
    if address.medium is Medium.CAMERA:
        kind = _CAMERA_FORMATS.get(sys.platform, "v4l2")
        options = {"framerate": "30"} if kind == "avfoundation" else {}  # few cameras offer its default of 29.97
        device = f"video={address.target}" if kind == "dshow" else address.target
        return av.open(device, "r", kind, container_options=_QUICK_START | options, timeout=PATIENCE_SECONDS)
    # PyAV's own build of FFmpeg does not know where this system keeps its certificates.
    trusted = {"ca_file": file} if (file := ssl.get_default_verify_paths().cafile) else {}
    return av.open(address.target, container_options=_QUICK_START | _NETWORK | trusted, timeout=PATIENCE_SECONDS)
