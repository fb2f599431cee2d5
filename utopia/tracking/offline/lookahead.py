"""Association with the future in view.

A pass through the video in the opposite direction leaves a note on every detection: the state of its
track there, which sums up where the object goes next, and the links that the pass made.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from utopia.tracking.association import TrackTable
from utopia.tracking.learned.cues import Pairs
from utopia.tracking.learned.future import link_cues, motion_cues
from utopia.tracking.learned.matching import LearnedAssociation
from utopia.tracking.learned.model import MotionModel


class Notes(NamedTuple):
    """What a pass learned of one frame's N detections.

    Attributes:
        motion: (3, 4, CHANNELS, N), the `summary` of each one's track just after it.
        links: (6, N): the track's serial (-1 for none) and hits, then the periods to the track's previous
            detection and the log odds of that link, and the same for its next. 0 where there is none.
    """

    motion: np.ndarray
    links: np.ndarray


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

    def candidates(self, tracks: TrackTable, channels: np.ndarray) -> Pairs:
        pairs, notes = super().candidates(tracks, channels), self._notes[self._frame]
        motion = motion_cues(pairs, notes.motion.take(pairs.detections, axis=3), self.period)
        last, found = self._last_links[:, pairs.tracks], notes.links[:, pairs.detections]
        links = link_cues(last, found, pairs.missed, self.period)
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
