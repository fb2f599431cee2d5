"""Judging a detector with no labels, on frames that it was not trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from utopia.adapting.pseudo_labels import mirrored
from utopia.detection.detector import Detector, scale_odds
from utopia.detection.saved import USUAL_ODDS
from utopia.geometry import iou
from utopia.structures import Objects
from utopia.tracking.scores import START_SCORE

# The factors to try on the odds of a score, from the usual one outwards.
ODDS = [round(USUAL_ODDS * 1.6**power, 4) for power in sorted(range(-4, 7), key=abs)]
NOISE_OF_ONE_OBJECT = 0.25
SAME_IOU, NEXT_FRAME_IOU = 0.5, 0.3


class HeldOut(NamedTuple):
    """A frame, the one after it, and the teacher's confirmed boxes on the first."""

    image: np.ndarray
    next_image: np.ndarray
    objects: Objects


@dataclass(frozen=True)
class Signals:
    """The first three are from 0 to 1.

    Attributes:
        agreement: the F1 of the detections against the teacher's boxes.
        fit: the same, with each match counted by its IoU.
        steadiness: the share of the detections that are found again in the next frame, mirrored. Boxes that a
            collapsing detector makes up tend to flicker.
        odds: the factor on the scores' odds at which the tracker's threshold gives these.
    """

    agreement: float
    fit: float
    steadiness: float
    odds: float

    @property
    def merit(self) -> float:
        """What checkpoints are ranked by."""
        return self.fit * self.steadiness**0.5


def _overlaps(rows: np.ndarray, boxes: np.ndarray, classes: np.ndarray, least: float) -> np.ndarray:
    """(N,) each detection's IoU with its partner in the best one-to-one matching, or 0."""
    overlaps = iou(rows[:, :4], boxes) * (rows[:, 5:] == classes)
    overlaps[overlaps < least] = 0
    matched, partners = linear_sum_assignment(overlaps, maximize=True)
    result = np.zeros(len(rows))
    result[matched] = overlaps[matched, partners]
    return result


def _counted(rows: np.ndarray, odds: float) -> np.ndarray:
    return rows[scale_odds(rows[:, 4], odds) >= START_SCORE]


def against_labels(found: Sequence[np.ndarray], labels: Sequence[Objects], odds: float) -> tuple[float, float]:
    """Agreement and fit of each frame's (N, 6) detections. A detection on a doubtful box is neither right nor wrong."""
    matches, boxes = [], 0
    for rows, objects in zip((_counted(rows, odds) for rows in found), labels, strict=True):
        overlaps = _overlaps(rows, objects.boxes.numpy(), objects.classes.numpy(), SAME_IOU)
        excused = (iou(rows[:, :4], objects.doubtful.numpy()) >= SAME_IOU).any(axis=1) & (overlaps == 0)
        matches += overlaps[overlaps > 0].tolist()
        boxes += int((~excused).sum()) + len(objects.boxes)
    return 2 * len(matches) / max(boxes, 1), 2 * sum(matches) / max(boxes, 1)


def measure(detector: Detector, frames: Sequence[HeldOut]) -> Signals:
    """The signals of a detector whose classes are the teacher's and whose scores are not scaled."""
    found = [each.rows for each in detector.detect(frame.image for frame in frames)]
    table = np.array([against_labels(found, [frame.objects for frame in frames], odds) for odds in ODDS])
    # A few frames cannot tell close settings apart, so the usual one stays unless it is clearly worse.
    noise = NOISE_OF_ONE_OBJECT / np.sqrt(max(1, sum(len(frame.objects.boxes) for frame in frames)))
    best = np.flatnonzero(table[:, 1] >= (1 - noise) * table[:, 1].max())[0]
    again, later = [], detector.detect(frame.next_image[:, ::-1] for frame in frames)
    for rows, frame, (others, _) in zip(found, frames, later, strict=True):
        others = mirrored(_counted(others, ODDS[best]), frame.image.shape[1])
        again += (_overlaps(_counted(rows, ODDS[best]), others[:, :4], others[:, 5], NEXT_FRAME_IOU) > 0).tolist()
    agreement, fit = table[best].tolist()
    return Signals(agreement, fit, sum(again) / max(len(again), 1), ODDS[best])
