"""COCO's average precision, with no cap on the boxes in a frame.

pycocotools visits every pair of boxes at every threshold, which is slow in a crowd. This visits only the pairs
that overlap, and the tests hold it to pycocotools.
"""

from dataclasses import dataclass

import numpy as np

from utopia.evaluation.preparation import MATCH_IOU
from utopia.geometry import iou
from utopia.rows import Rows

IOU_THRESHOLDS = np.linspace(MATCH_IOU, 0.95, 10)
RECALL_LEVELS = np.linspace(0, 1, 101)
MISS, HIT, IGNORED = 0, 1, 2


@dataclass(frozen=True)
class Verdicts:
    """One class's detections in one sequence: (D,) scores and (thresholds, D) MISS, HIT or IGNORED."""

    scores: np.ndarray
    outcomes: np.ndarray
    object_count: int


def judge(detections: Rows, objects: Rows, ignored: Rows) -> Verdicts:
    """Give each detection, best first, its best free object, or failing that its best free ignored box."""
    detections = detections[np.lexsort((-detections.scores, detections.frames))]
    objects, ignored = objects.by_frame(), ignored.by_frame()
    outcomes = np.full((len(IOU_THRESHOLDS), len(detections)), MISS, np.int8)
    frames = np.unique(detections.frames)
    for own, real, spare in zip(*(rows.slices(frames) for rows in (detections, objects, ignored)), strict=True):
        overlaps = iou(detections.boxes[own], np.vstack([objects.boxes[real], ignored.boxes[spare]]))
        outcomes[:, own] = _judge_frame(overlaps, real.stop - real.start)
    return Verdicts(detections.scores, outcomes, len(objects))


def average_precision(classes: list[list[Verdicts]]) -> dict[str, float]:
    """AP50 and mAP in percent: each class pooled over its sequences, then the mean over classes that have labels."""
    curves = [_class_precision(parts) for parts in classes if any(part.object_count for part in parts)]
    by_threshold = 100 * np.mean(curves, axis=0) if curves else np.zeros(len(IOU_THRESHOLDS))
    return {"AP50": float(by_threshold[0]), "mAP": float(by_threshold.mean())}


def _judge_frame(overlaps: np.ndarray, object_count: int) -> np.ndarray:
    """(thresholds, D) outcomes from (D, boxes) IoUs, where objects come before ignored boxes."""
    outcomes = np.full((len(IOU_THRESHOLDS), len(overlaps)), MISS, np.int8)
    rows, columns = np.nonzero(overlaps >= MATCH_IOU)
    values = overlaps[rows, columns]
    order = np.lexsort((-columns, -values, columns >= object_count, rows))
    for outcome, threshold in zip(outcomes, IOU_THRESHOLDS, strict=True):
        close = order[values[order] >= threshold]
        taken, last_matched = set(), -1
        for row, column in zip(rows[close].tolist(), columns[close].tolist(), strict=True):
            if row != last_matched and column not in taken:
                outcome[row] = HIT if column < object_count else IGNORED
                taken.add(column)
                last_matched = row
    return outcomes


def _class_precision(parts: list[Verdicts]) -> list[float]:
    """Average precision at each IoU threshold."""
    order = np.argsort(-np.concatenate([part.scores for part in parts]), kind="stable")
    object_count = sum(part.object_count for part in parts)
    averages = []
    for outcomes in np.hstack([part.outcomes for part in parts])[:, order]:
        hits = np.cumsum(outcomes[outcomes != IGNORED] == HIT)
        precision = np.append(hits / np.arange(1, len(hits) + 1), 0)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        averages.append(float(envelope[np.searchsorted(hits / object_count, RECALL_LEVELS)].mean()))
    return averages
