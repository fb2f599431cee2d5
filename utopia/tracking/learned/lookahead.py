"""Association with the future in view.

A pass through the video in the opposite direction leaves a note on every detection: the state of its
track there, which sums up where the object goes next, and the links that the pass made.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from utopia.tracking.association import TrackTable
from utopia.tracking.filters import (
    BOTTOM,
    CENTRE,
    HEIGHT,
    LAST,
    MEDIUM,
    RECENT,
    SCORE,
    SLOW,
    TOP,
    USUAL,
    WIDTH,
    TrackStates,
)
from utopia.tracking.learned.cues import ERROR_FLOOR, Pairs
from utopia.tracking.learned.matching import LearnedAssociation
from utopia.tracking.learned.model import MotionModel

_FILTERS, _CHANNELS = (
    np.array([[RECENT], [USUAL], [MEDIUM], [SLOW]]),
    np.array([TOP, BOTTOM, CENTRE, WIDTH, HEIGHT, SCORE]),
)
_MOVING = slice(2, None)
# Rows of `Notes.links`. "Before" and "after" are in the order of the pass that wrote them.
SERIAL, HITS, GAP_BEFORE, ODDS_BEFORE, GAP_AFTER, ODDS_AFTER = range(6)


class Notes(NamedTuple):
    """What a pass learned of one frame's N detections.

    Attributes:
        motion: (3, 4, 6, N), the `summary` of each one's track just after it.
        links: (6, N): the track's serial (-1 for none) and hits, then the frames to the track's previous
            detection and the log odds of that link, and the same for its next. 0 where there is none.
    """

    motion: np.ndarray
    links: np.ndarray


def summary(states: TrackStates) -> np.ndarray:
    """Position, velocity and error of the steadier filters, (3, 4, 6, T)."""
    return states.cells[:, _FILTERS, _CHANNELS]


class LookaheadAssociation(LearnedAssociation):
    """Scores pairs by each track's past and each detection's future.

    Args:
        notes: One for each frame in the order that they will come, from a pass in the opposite order
            over the same screened detections.
    """

    network = "offline"

    def __init__(self, model: MotionModel, notes: Sequence[Notes]) -> None:
        super().__init__(model)
        self._notes = notes

    def reset(self, fps: float) -> None:
        super().reset(fps)
        self._frame = -1
        self._last_links = np.zeros((6, 0))

    def advance(self, camera: np.ndarray | None) -> None:
        super().advance(camera)
        self._frame += 1

    def candidates(self, tracks: TrackTable, channels: np.ndarray, classes: np.ndarray) -> Pairs:
        pairs, notes = super().candidates(tracks, channels, classes), self._notes[self._frame]
        motion = _motion_cues(pairs, notes.motion.take(pairs.detections, axis=3), self.fps)
        links = _link_cues(self._last_links[:, pairs.tracks], notes.links[:, pairs.detections], pairs.missed, self.fps)
        return pairs._replace(cues=np.concatenate([pairs.cues, motion, links], dtype=np.float32))

    def match(self, tracks: TrackTable, detections: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        seen, found, boxes = super().match(tracks, detections)
        self._last_links[:, seen] = self._notes[self._frame].links[:, found]
        return seen, found, boxes

    def start(self, detections: np.ndarray, indices: np.ndarray) -> None:
        super().start(detections, indices)
        self._last_links = np.concatenate([self._last_links, self._notes[self._frame].links[:, indices]], axis=1)

    def keep(self, indices: np.ndarray) -> None:
        super().keep(indices)
        self._last_links = self._last_links[:, indices]


def _motion_cues(pairs: Pairs, future: np.ndarray, fps: float) -> np.ndarray:
    """(96, P): how well the past and the future meet. The future's velocities point back in time."""
    position, velocity, error = summary(pairs.states)
    future_position, future_velocity, future_error = future
    seconds = pairs.missed / fps
    apart = future_position - position
    last_box = pairs.states.position[LAST, _CHANNELS]
    lengths = np.concatenate(
        [
            apart,
            apart[_MOVING] + (future_velocity + velocity)[_MOVING] * (seconds / 2),
            future_position[_MOVING] + future_velocity[_MOVING] * seconds - last_box,
            (future_velocity + velocity)[_MOVING] * 0.2,
            future_velocity[_MOVING] * 0.2,
        ]
    )
    lengths[:, :-1] /= pairs.states.sizes()
    lengths = np.abs(lengths)
    lengths[:4] += error + future_error
    lengths[4:8] += np.tile(future_error[_MOVING], (2, 1, 1))
    spreads = np.concatenate([lengths, future_error])
    return np.log(spreads + ERROR_FLOOR).reshape(96, -1)


def _link_cues(last: np.ndarray, found: np.ndarray, missed: np.ndarray, fps: float) -> np.ndarray:
    """(14, P): what the opposite pass did with the track's last detection, and with the candidate."""
    cues = [(last[SERIAL] == found[SERIAL]) & (found[SERIAL] >= 0), np.log1p(found[HITS]), np.log1p(last[HITS])]
    cues.append(np.log1p(found[GAP_BEFORE] * 10 / fps))
    for gap, odds in (last[GAP_BEFORE], last[ODDS_BEFORE]), (found[GAP_AFTER], found[ODDS_AFTER]):
        strength = np.log1p(odds)
        cues += [gap == 0, np.log1p(gap * 10 / fps), strength * (gap < missed), strength * (gap == missed)]
        cues.append(strength * (gap > missed))
    return np.array(cues, np.float32)
