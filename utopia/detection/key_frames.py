"""A large detector on every few frames, with its boxes carried between them by optical flow."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import cv2
import numpy as np

from utopia.detection.detector import Detector, Found
from utopia.detection.student import at_short_side
from utopia.geometry import to_centres

FLOW_SIDE, FLOW_WINDOW = 540, (15, 15)
# The points that are followed in a box, as shares of its sides from its centre.
GRID = np.stack(np.meshgrid([-0.2, -0.07, 0.07, 0.2], [-0.3, -0.15, 0, 0.15, 0.3]), axis=2).reshape(-1, 2)
# A point is followed if going back ends this near its start, in pixels. A box needs this share of its points.
RETURN_PIXELS, FOLLOWED_SHARE = 1.0, 0.25
CARRIED_SCORE, SURE_SCORE = 0.1, 0.5


class Teacher(Protocol):
    def __call__(self, frame: np.ndarray) -> np.ndarray: ...

    def glance(self, image: np.ndarray) -> tuple[np.ndarray, bool]: ...


def carried(before: np.ndarray, after: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Boxes (N, 4) moved from one grey image to the next, and (N,) whether each could be followed."""
    if not len(boxes):
        return boxes, np.zeros(0, bool)
    centred = to_centres(boxes)[:, None]
    points = (centred[..., :2] + GRID * centred[..., 2:]).reshape(-1, 1, 2).astype(np.float32)
    moved, there, _ = cv2.calcOpticalFlowPyrLK(before, after, points, points.copy(), winSize=FLOW_WINDOW)
    returned, back, _ = cv2.calcOpticalFlowPyrLK(after, before, moved, moved.copy(), winSize=FLOW_WINDOW)
    good = (np.logical_and(there, back) & (np.linalg.norm(returned - points, axis=2) < RETURN_PIXELS)).reshape(
        len(boxes), -1
    )
    shifts = np.ma.array((moved - points).reshape(len(boxes), -1, 2), mask=np.stack([~good] * 2, axis=2))
    return boxes + np.tile(np.ma.median(shifts, axis=1).filled(0), 2), good.mean(axis=1) >= FOLLOWED_SHARE


class KeyFrameDetector:
    """See ``Detector``. It follows one video across calls, and the teacher looks at every ``period``-th frame.

    Where most objects cannot be followed, as at a cut, the teacher looks again at once. The student runs only for
    classes that are not among ``its_classes``: mixing in its boxes for those was measured to gain nothing.
    """

    def __init__(self, student: Detector, teacher: Teacher, its_classes: np.ndarray, period: int) -> None:
        self.student, self.teacher, self.its_classes, self.period = student, teacher, its_classes, period
        self.class_names, self.device = student.class_names, student.device
        self.memory: dict[str, Any] = {}

    def detect(self, frames: Iterable[np.ndarray]) -> Iterator[Found]:
        return (Found(np.r_[self._teachers_rows(frame), self._other_classes(frame)]) for frame in frames)

    def glance(self, image: np.ndarray) -> tuple[np.ndarray, bool]:
        rows, crowded = self.teacher.glance(image)
        return np.r_[rows, self._other_classes(image)], crowded

    def _other_classes(self, frame: np.ndarray) -> np.ndarray:
        if len(self.its_classes) == len(self.class_names):
            return np.zeros((0, 6))
        rows, _ = self.student.glance(frame)
        return rows[~np.isin(rows[:, 5], self.its_classes)]

    def _teachers_rows(self, frame: np.ndarray) -> np.ndarray:
        grey = at_short_side(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), min(FLOW_SIDE, *frame.shape[:2]))
        age, before, rows = self.memory.get("last", (self.period, grey, None))
        is_key = age >= self.period or grey.shape != before.shape
        if not is_key:
            scale = len(grey) / len(frame)
            boxes, followed = carried(before, grey, rows[:, :4] * scale)
            rows, sure = np.c_[boxes / scale, rows[:, 4:]], rows[:, 4] >= SURE_SCORE
            is_key = 2 * (sure & ~followed).sum() > sure.sum()
        if is_key:
            rows = self.teacher(frame)
            rows = rows[rows[:, 4] >= CARRIED_SCORE]
        self.memory["last"] = 1 if is_key else age + 1, grey, rows
        return rows
