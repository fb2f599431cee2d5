"""The time of one video's frames, and the pace at which they and their detections usually come."""

import math
from collections import deque

import numpy as np

RECENT_INTERVALS = 5
# Longer stretches without a detection are an empty scene, and not a detector that skips frames.
LONGEST_SKIP_SECONDS = 1.0


class Clock:
    """All in seconds.

    Attributes:
        now: Since the first frame.
        elapsed: Since the frame before.
        step: The usual time between frames, which a pause or a few dropped frames do not change.
        period: The usual time between frames with detections. It is longer where a detector skips frames.
    """

    def __init__(self, fps: float) -> None:
        self._nominal = self.elapsed = self.step = self.period = 1 / fps
        self.now, self.frames = 0.0, 0
        self._origin: float | None = None
        self._detected_at: float | None = None
        self._steps = deque([self.step], RECENT_INTERVALS)
        self._periods = deque([self.step], RECENT_INTERVALS)

    def tick(self, time: float | None, has_detections: bool) -> None:
        """Go on to a frame at `time`, on any origin, or without one by a step of the stated rate."""
        now = self.now + self._nominal * (self.frames > 0)
        if time is not None:
            if not math.isfinite(time):
                raise ValueError(f"time must be a finite number of seconds, not {time}")
            if self._origin is None:
                self._origin = float(time) - now
            elif (now := float(time) - self._origin) < self.now:
                raise ValueError(
                    f"time must not go back, but {time} follows {self.now + self._origin}. "
                    "Call reset() for a new video."
                )
        if self.frames:
            self.elapsed = now - self.now
        self.now, self.frames = now, self.frames + 1
        if self.frames > 1 and self.elapsed:
            self._steps.append(self.elapsed)
            self.step = _median(self._steps)
        if has_detections:
            if self._detected_at is not None and now > self._detected_at:
                self._periods.append(now - self._detected_at)
            self._detected_at = now
        self.period = max(self.step, min(_median(self._periods), LONGEST_SKIP_SECONDS))


def _median(intervals: deque[float]) -> float:
    """The lower one, of an even number."""
    return sorted(intervals)[(len(intervals) - 1) // 2]


def usual_period(seconds: np.ndarray, has_detections: np.ndarray, fps: float) -> float:
    """`Clock.period` for a whole video, from its frames' (F,) times."""
    step, period = (
        float(np.median(intervals[intervals > 0])) if intervals.any() else 1 / fps
        for intervals in (np.diff(seconds), np.diff(seconds[has_detections]))
    )
    return max(step, min(period, LONGEST_SKIP_SECONDS))
