"""Clips whose detections carry their identities."""

from collections.abc import Iterable

import numpy as np

from utopia.tracking.clip import Clip
from utopia.tracking.inputs import Screen

IDENTITY, TRUE_BOX = 6, slice(7, 11)
CLUTTER = -1


def labelled_clip(
    frames: Iterable[np.ndarray], cameras: np.ndarray | None, fps: float, times: np.ndarray | None = None
) -> Clip:
    """A clip from each frame's (N, 11) rows: the detection, its identity from 0 or `CLUTTER`, and its true box."""
    screen = Screen()
    return Clip([rows[screen.usable(rows[:, :6])] for rows in frames], cameras, fps, times=times)
