"""A frame, and the times of a video's frames."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# A gap that is longer than both is a pause, and does not count towards the rate.
PAUSE_SECONDS, PAUSE_STEPS = 1.0, 4


class Frame(NamedTuple):
    """Its number from 1, its seconds since the video's first frame, and its (H, W, 3) BGR uint8 image."""

    number: int
    time: float
    image: np.ndarray


@dataclass(frozen=True, eq=False)
class Timing:
    """What a source says about time.

    Attributes:
        fps: the mean rate between pauses, or None if the source does not state one.
        steps: (F,) each frame's time since the first, in units of 1 / fps. None where they count 0, 1, 2 and so on.
        only_gaps: the steps tell where frames are missing, and hold at any rate.
    """

    fps: float | None = None
    steps: np.ndarray | None = None
    only_gaps: bool = False

    @classmethod
    def of(cls, seconds: np.ndarray, resolution: float = 0, nominal_fps: float | None = None) -> "Timing":
        """From (F,) times that never go back, and that were rounded to `resolution` seconds."""
        seconds, gaps = seconds - seconds[:1], np.diff(seconds)
        if not gaps.any():
            return cls(nominal_fps)
        median = np.quantile(gaps[gaps > 0], 0.5, method="lower")
        fps = float(f"{1 / gaps[gaps < max(PAUSE_SECONDS, PAUSE_STEPS * median)].mean():.9g}")
        if nominal_fps and abs(fps / nominal_fps - 1) < 0.01:
            fps = nominal_fps
        steps = seconds * fps
        is_steady = np.abs(steps - np.arange(len(steps))).max() <= np.clip(1.5 * resolution * fps, 0.01, 0.4)
        return cls(fps, None if is_steady else steps)
