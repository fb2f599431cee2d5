"""Motion models of format 1, whose networks took fewer cues, as networks over today's."""

import numpy as np

from utopia.tracking.filters import (
    BOTTOM,
    HEIGHT,
    LAST,
    LEFT,
    MEDIUM,
    QUICK,
    RECENT,
    RIGHT,
    SCORE,
    SLOW,
    TOP,
    USUAL,
    WIDTH,
    X,
)
from utopia.tracking.learned.cues import Cue, cells
from utopia.tracking.learned.future import LINK_CUES, MOTION_ROWS

_FILTERS = [LAST, RECENT, USUAL, QUICK, MEDIUM, SLOW]
_CHANNELS = [LEFT, TOP, RIGHT, BOTTOM, X, WIDTH, HEIGHT, SCORE]
_CUES = [
    *cells("usual error", _FILTERS, _CHANNELS),
    *cells("error", _FILTERS, _CHANNELS),
    *map(Cue, ["periods unseen", "rate", "hits", "variance", "tracks a detection"]),
    Cue("side", 0, HEIGHT),
    *(Cue("overlap", source) for source in _FILTERS),
    *(Cue("history", row) for row in range(3)),
    *map(Cue, ["other detections", "other tracks", "score", "last score", "confirmed"]),
]
_FUTURE_CUES = [
    *cells("meeting", range(MOTION_ROWS), [TOP, BOTTOM, X, WIDTH, HEIGHT, SCORE]),
    *(Cue("link", index) for index in range(LINK_CUES)),
]
FORMAT_1_INPUTS = {"online": _CUES, "offline": _CUES + _FUTURE_CUES}
FORMAT_1_OUTPUTS = [Cue("log odds"), *cells("share", _FILTERS, [LEFT, TOP, RIGHT, BOTTOM])]


def placing(old: list[Cue], new: list[Cue]) -> np.ndarray:
    """The (old, new) matrix that puts each of the old inputs or outputs in its new place."""
    return np.eye(len(new), dtype=np.float32)[[new.index(name) for name in old]]
