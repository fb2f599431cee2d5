"""Frames from a source that has no length and cannot be read twice: a camera, a network address or a pipe."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import av
import numpy as np

from utopia.errors import FramesLost, UtopiaError
from utopia.formats.addresses import Address, Medium
from utopia.formats.connection import PATIENCE_SECONDS, Connection, connected
from utopia.formats.frame import Frame
from utopia.formats.images import check_size
from utopia.formats.levels import Levels
from utopia.formats.limits import MAX_FPS
from utopia.formats.sequences import ASSUMED_FPS
from utopia.formats.stream_clock import StreamClock
from utopia.formats.video import orientation_of

logger = logging.getLogger(__name__)

MOST_WAITING = 8  # decoded frames
# Frames that arrive together are all taken if they can be worked off in this time. If not, the newest are.
CATCH_UP_SECONDS = 0.1
QUICKEST_RETRY_SECONDS, SLOWEST_RETRY_SECONDS = 0.2, 5.0
_POLL_SECONDS = 0.1


class _Arrived(NamedTuple):
    number: int
    time: float
    picture: av.VideoFrame
    aspect: float  # of a pixel


class Stream:
    """A thread reads it for the length of a `with` block, which begins once there is a first frame.

    A live stream does not wait for its reader, and is connected again when it drops. A pipe, or a file on a server,
    is read whole, and ends.

    Args:
        fps: In place of the stream's rate. Unless it is live, this also replaces its times.
    """

    def __init__(self, address: Address, fps: float | None = None) -> None:
        if fps is not None and not 0 < fps <= MAX_FPS:
            raise UtopiaError(f"--fps must be above 0 and at most {MAX_FPS:,}, not {fps:g}.")
        self.address, self._given_fps = address, fps
        self.fps, self.is_live, self.is_stopped = fps or ASSUMED_FPS, False, False
        self._waiting: deque[_Arrived] = deque(maxlen=MOST_WAITING)
        self._changed = threading.Condition()
        self._number, self._time = 0, 0.0
        self._has_ended = False
        self._error: BaseException | None = None
        self._lost_at: float | None = None
        # A daemon, since nothing can interrupt its wait on a silent pipe.
        self._thread = threading.Thread(target=self._read, name="stream", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        if not self._wait_for_frame() and self._error:
            raise self._error
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._thread.join(3 * _POLL_SECONDS)

    def stop(self) -> None:
        """End `frames`. It takes no lock, so a signal handler may call it."""
        self.is_stopped = True

    def frames(self) -> Iterator[Frame]:
        """Numbered from 1 and timed from 0, from the first that is taken. A skipped frame keeps its number."""
        first, busy = None, math.inf
        while self._wait_for_frame():
            with self._changed:
                while self.is_live and len(self._waiting) > max(1, CATCH_UP_SECONDS / max(busy, 1e-6)):
                    self._waiting.popleft()
                taken = self._waiting.popleft()
                self._changed.notify_all()
            if first is None:
                first, image_of = taken, self._converter(taken)
            began = time.monotonic()
            yield Frame(taken.number - first.number + 1, taken.time - first.time, image_of(taken.picture))
            busy = time.monotonic() - began
        if self._error and not self.is_stopped:
            raise self._error

    def _converter(self, first: _Arrived) -> Callable[[av.VideoFrame], np.ndarray]:
        """Every image gets the first one's size, so that pixels keep their meaning if the resolution changes."""
        width, height = max(1, round(first.picture.width * first.aspect)), first.picture.height
        check_size(self.address.shown, width, height)
        orientation = orientation_of(first.picture)
        is_raw = first.picture.format.name.startswith("gray16")
        levels = Levels.of([first.picture.to_ndarray(format="gray16le")]) if is_raw else None

        def image_of(picture: av.VideoFrame) -> np.ndarray:
            image = picture.to_ndarray(width=width, height=height, format="gray16le" if levels else "bgr24")
            return orientation.apply(levels.apply(image) if levels else image)

        return image_of

    def _wait_for_frame(self) -> bool:
        with self._changed:
            while not (self._waiting or self._has_ended or self.is_stopped):
                self._changed.wait(_POLL_SECONDS)
            return bool(self._waiting) and not self.is_stopped

    def _read(self) -> None:
        try:
            cause = self._read_connection()
            if not self._number:
                raise UtopiaError(f"No video comes from {self.address.shown}: {cause or 'it is empty'}.{self._hint()}")
            if cause and not self.is_live:
                raise FramesLost(f"{self.address.shown} broke off after frame {self._number:,}: {cause}.")
            while self.is_live and not self.is_stopped:
                if self._lost_at is None:
                    self._lost_at = time.monotonic()
                    logger.warning(f"Lost {self.address.shown}: {cause or 'it hung up'}. Trying again until stopped.")
                away = time.monotonic() - self._lost_at
                time.sleep(min(max(QUICKEST_RETRY_SECONDS, away / 20), SLOWEST_RETRY_SECONDS))
                cause = self._read_connection()
        except BaseException as error:  # it is raised in the reader's thread
            self._error = error
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()

    def _read_connection(self) -> str | None:
        """Hand on one connection's frames. Returns what ended it, unless that was its end."""
        try:
            with connected(self.address) as connection:
                if not self._number:
                    self._learn_from(connection)
                self._clock.reconnected()
                self._hand_on(connection)
                if connection.damaged and not self.is_live and not self.is_stopped:
                    logger.warning(f"{self.address.shown} is damaged or cut short, in {connection.damaged:,} frames.")
        except av.ExitError:
            return f"it was silent for {PATIENCE_SECONDS:g} seconds"
        except (av.FFmpegError, OSError) as error:
            return error.strerror
        except UtopiaError as error:
            if not self._number:
                raise
            return str(error).rstrip(".")
        return None

    def _learn_from(self, connection: Connection) -> None:
        medium = self.address.medium
        self.is_live = medium is Medium.CAMERA or (medium is Medium.NETWORK and not connection.is_recording)
        self.fps = self._given_fps or connection.fps or ASSUMED_FPS
        if not (self.is_live or self._given_fps or connection.has_times or connection.fps):
            logger.warning(
                f"{self.address.shown} states no frame rate, so {self.fps:g} a second is assumed. Set it with --fps."
            )
        self._clock = StreamClock(self.fps, self.is_live)

    def _hand_on(self, connection: Connection) -> None:
        is_stamped = connection.has_times and (self.is_live or not self._given_fps)
        aspect, pictures = float(connection.video.sample_aspect_ratio or 1), connection.frames()
        if self.is_live and connection.comes_in_bursts:
            pictures = _paced(pictures)
        elif self._number and is_stamped:
            pictures = _once_caught_up(pictures)
        for picture in pictures:
            seconds = self._clock.time_of(picture.time if is_stamped else None, time.monotonic())
            if self._lost_at is not None:
                logger.warning(f"{self.address.shown} is back, after {seconds - self._time:.1f} seconds.")
                self._number += max(0, round((seconds - self._time) * self.fps) - 1)
            self._number, self._time, self._lost_at = self._number + 1, seconds, None
            with self._changed:
                while len(self._waiting) == MOST_WAITING and not (self.is_live or self.is_stopped):
                    self._changed.wait(_POLL_SECONDS)
                self._waiting.append(_Arrived(self._number, seconds, picture, aspect))
                self._changed.notify_all()
            if self.is_stopped:
                return

    def _hint(self) -> str:
        if self.address.medium is Medium.PIPE:
            return " Send a format that can be read in one pass, such as MPEG-TS or Matroska."
        if self.address.medium is Medium.CAMERA:
            return " Check that it is a camera, and that no other program is using it."
        is_encrypted = self.address.shown.partition(":")[0].endswith("s")
        certificate = " For a self-signed certificate, set SSL_CERT_FILE to its path." if is_encrypted else ""
        return f" Check the address, and any user name and password.{certificate}"


def _once_caught_up(pictures: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """Without a new connection's backlog, whose late arrival would make the outage seem longer than it was."""
    previous, deadline = None, math.inf
    for picture in pictures:
        now = time.monotonic()
        if (
            picture.time is None
            or now > deadline
            or (previous and now - previous[0] > (picture.time - previous[1]) / 2)
        ):
            yield picture
            break
        previous, deadline = (now, picture.time), min(deadline, now + 0.5)
    yield from pictures


def _paced(pictures: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """At their own rate. Seconds of them arrive at once, and all but the newest would otherwise be skipped."""
    due, previous = time.monotonic(), None
    for picture in pictures:
        step = 0 if picture.time is None or previous is None else picture.time - previous
        due, previous = max(due + (step if 0 < step < 1 else 0), time.monotonic() - CATCH_UP_SECONDS), picture.time
        time.sleep(max(0, due - time.monotonic()))
        yield picture
