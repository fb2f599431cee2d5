"""Comparing detectors on labelled frames. Each gets the same frames and the tracker's own threshold, and no tuning."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from utopia.adapting.crops import Labelled
from utopia.adapting.timeline import Place, Timeline
from utopia.detection.detector import Detector
from utopia.geometry import areas, covered_fraction, iou
from utopia.tracking.scores import START_SCORE

SAME_IOU = 0.5
MARGIN = 0.04  # of each side
# Fewer boxes of a class, or fewer frames, cannot tell two fair detectors apart.
ENOUGH_BOXES, ENOUGH_FRAMES = 30, 5


def with_margin(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A view that no label was made from, since a teacher would agree with itself, and the (6,) shift of its rows."""
    left, top = (round(MARGIN * side) for side in image.shape[1::-1])
    return cv2.copyMakeBorder(image, top, 0, left, 0, cv2.BORDER_CONSTANT), np.array([left, top, left, top, 0, 0])


def sure(rows: np.ndarray) -> np.ndarray:
    """The (N, 6) detections that would start a track."""
    return rows[rows[:, 4] >= START_SCORE]


def unmatched(rows: np.ndarray, labels: Labelled, least_iou: float = SAME_IOU) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the (N, 6) detections that are false, and of the labels that are missed.

    A detection on a doubtful box or in an ignored area is neither right nor wrong.
    """
    overlaps = iou(rows[:, :4], labels.boxes) * (rows[:, 5:] == labels.classes)
    overlaps[overlaps < least_iou] = 0
    pairs = np.array(linear_sum_assignment(overlaps, maximize=True))
    found, partners = pairs[:, overlaps[*pairs] > 0]
    excused = (iou(rows[:, :4], labels.doubtful) >= SAME_IOU).any(axis=1) | ~labels.known[rows[:, 5].astype(int)]
    if len(regions := labels.regions[areas(labels.regions) > 0]):
        excused |= covered_fraction(rows[:, :4], regions) >= 0.5
    return ~excused & ~np.isin(range(len(rows)), found), ~np.isin(range(len(labels.boxes)), partners)


class Check(NamedTuple):
    """A frame to judge on, with its labels in its own pixels, and the teacher's (N, 6) rows if there is a teacher."""

    place: Place
    labels: Labelled
    teachers_rows: np.ndarray | None


class Tally(NamedTuple):
    """(C,) counts for each class."""

    boxes: np.ndarray
    false: np.ndarray
    missed: np.ndarray

    @classmethod
    def of(cls, found: Sequence[np.ndarray], frames: Sequence[Labelled], classes: int) -> "Tally":
        counts = np.zeros((3, classes), int)
        for rows, labels in zip(map(sure, found), frames, strict=True):
            false, missed = unmatched(rows, labels)
            for count, each in zip(counts, (labels.classes, rows[false, 5], labels.classes[missed]), strict=True):
                count += np.bincount(each.astype(int), minlength=classes)
        return cls(*counts)

    def agreement(self, chosen: np.ndarray | int | slice = slice(None)) -> float:
        """The F1 over these classes, from 0 to 1."""
        boxes, false, missed = (int(count[chosen].sum()) for count in self)
        return 2 * (boxes - missed) / max(2 * boxes - missed + false, 1)


@dataclass(frozen=True)
class Judgement:
    """The two sides on the same frames.

    Attributes:
        student_rows: its (N, 6) detections in each of the ``checks``.
        teacher: None where there is none. It counts only for its (C,) ``taught`` classes.
    """

    checks: list[Check]
    student_rows: list[np.ndarray]
    student: Tally
    teacher: Tally | None
    taught: np.ndarray

    @classmethod
    def of(cls, student: Detector, checks: list[Check], timeline: Timeline, taught: np.ndarray) -> "Judgement":
        views = (with_margin(timeline.read(check.place)) for check in checks)
        rows, labels = [student.glance(image)[0] - shift for image, shift in views], [each.labels for each in checks]
        teachers = [each.teachers_rows for each in checks if each.teachers_rows is not None]
        teacher = Tally.of(teachers, labels, len(taught)) if teachers else None
        return cls(checks, rows, Tally.of(rows, labels, len(taught)), teacher, taught)

    @property
    def shortfall(self) -> float:
        """How far the student's agreement lies below the teacher's."""
        return self.teacher.agreement(self.taught) - self.student.agreement(self.taught) if self.teacher else 0

    def is_thin(self, index: int) -> bool:
        return len(self.checks) < ENOUGH_FRAMES or int(self.student.boxes[index]) < ENOUGH_BOXES
