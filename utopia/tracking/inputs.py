"""Checks on what callers hand to the tracker."""

import itertools
import math
import operator
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from utopia.formats.camera_files import is_camera_motion
from utopia.geometry import paired_iou
from utopia.tracking.scores import MIN_SCORE, ScoreScale

# Larger values would overflow the float32 state once multiplied, so they count as not finite.
LARGEST_VALUE = 1e9
SMALLEST_SIDE = 1e-6
MOVING_OBJECT_SCORE = 0.3
# Boxes of two classes that overlap this much are one object. A rider and a bicycle overlap by about half.
SAME_OBJECT_IOU = 0.7


def as_detections(detections: Any) -> np.ndarray:
    """The (N, 6) float64 rows `x1 y1 x2 y2 score class`; anything empty gives (0, 6)."""
    expected = "detections must be an (N, 6) array of rows x1 y1 x2 y2 score class"
    if hasattr(detections, "xyxy"):
        detections = _from_columns(detections)
    elif hasattr(detections, "boxes"):
        raise ValueError(f"{expected}. Of an ultralytics result, pass `result.boxes`.")
    try:
        rows = np.asarray(_on_host(detections), np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{expected}: {error}") from error
    if rows.ndim and not len(rows):
        return np.zeros((0, 6))
    if rows.ndim != 2 or rows.shape[1] != 6:
        raise ValueError(f"{expected}, but the shape is {rows.shape}")
    return rows


def _from_columns(found: Any) -> np.ndarray:
    """The rows of `supervision.Detections` or of ultralytics' `Boxes`."""
    rows = np.tile([0, 0, 0, 0, 1.0, 0], (len(found), 1))
    rows[:, :4] = _on_host(found.xyxy)
    names = ("confidence", "class_id") if hasattr(found, "confidence") else ("conf", "cls")
    for column, name in enumerate(names, 4):
        if (values := getattr(found, name)) is not None:
            rows[:, column] = _on_host(values)
    return rows


def _on_host(values: Any) -> Any:
    return values.detach().cpu().double().numpy() if hasattr(values, "detach") else values


def as_camera(camera: ArrayLike) -> np.ndarray:
    """The (2, 3) affine map, which must keep the picture the right way round and at a like size."""
    matrix = np.asarray(camera, np.float64)
    if matrix.shape != (2, 3):
        raise ValueError(f"camera must be a (2, 3) affine matrix, but the shape is {matrix.shape}")
    if not is_camera_motion(*matrix.ravel().tolist()):
        raise ValueError(f"camera must be a (2, 3) affine matrix near the identity, not {matrix.tolist()}")
    return matrix


def moving_objects(detections: np.ndarray) -> np.ndarray:
    """The (K, 4) boxes, among (N, 6) detections, that camera estimation should look past."""
    return detections[_sound(detections) & (detections[:, 4] >= MOVING_OBJECT_SCORE), :4]


def _sound(detections: np.ndarray) -> np.ndarray:
    finite = (np.abs(detections) < LARGEST_VALUE).all(axis=1)
    return finite & (detections[:, 2:4] > detections[:, :2] + SMALLEST_SIDE).all(axis=1)


class Screen:
    """Picks the detections of one video that can be tracked, and warns once of those that cannot.

    Args:
        min_score: The lowest score to keep. By default it follows the `scale` of the detector's scores.
    """

    def __init__(self, min_score: float | None = None) -> None:
        self.min_score, self.scale = min_score, ScoreScale()
        self._warned = False
        self._width: int | None = None

    def embeddings(self, embeddings: ArrayLike | None, count: int) -> np.ndarray | None:
        """(count, D) float32, or None for a video without. The first frame that has detections settles D."""
        if not count:
            return np.zeros((0, self._width), np.float32) if self._width else None
        if embeddings is None and self._width == 0:
            return None
        vectors = np.zeros((count, 0), np.float32) if embeddings is None else np.asarray(embeddings, np.float32)
        if vectors.ndim != 2 or len(vectors) != count or not np.isfinite(vectors).all():
            raise ValueError(f"embeddings must be a finite ({count}, D) array, but the shape is {vectors.shape}")
        if self._width not in (None, vectors.shape[1]):
            raise ValueError(f"embeddings must have one length on all frames: {self._width}, not {vectors.shape[1]}")
        self._width = vectors.shape[1]
        return vectors if self._width else None

    def usable(self, detections: np.ndarray) -> np.ndarray:
        """Indices into (N, 6) detections, one for each object, in an order that their values alone decide."""
        if not len(detections):
            return np.zeros(0, np.intp)
        order = np.lexsort(detections.T[::-1])
        # On a frame's few rows, plain Python is quicker than NumPy.
        values = detections.T.tolist()
        left, top, right, bottom, scores, classes = values
        sides = *map(operator.sub, right, left), *map(operator.sub, bottom, top)
        if not (math.hypot(*itertools.chain(*values)) < LARGEST_VALUE and min(sides) > SMALLEST_SIDE):
            order = order[_sound(detections)[order]]
            scores, classes = detections[order, 4:].T.tolist()
            if len(order) < len(detections) and not self._warned:
                self._warned = True
                warnings.warn("Ignoring detections that have no area or are not finite.", stacklevel=4)
        self.scale.see(max(scores, default=0))
        lowest = MIN_SCORE / self.scale.gain if self.min_score is None else max(self.min_score, 0)
        if min(scores, default=lowest) < lowest:
            order = order[detections[order, 4] >= lowest]
        return order[~_doubles(detections[order])] if len(set(classes)) > 1 else order


def _doubles(detections: np.ndarray) -> np.ndarray:
    """(N,) whether a better box of another class shows the same object. The (N, 6) rows are ordered from the left."""
    boxes, scores, classes = detections[:, :4], detections[:, 4], detections[:, 5]
    # Only boxes whose left sides are this close can overlap enough.
    ends = boxes[:, 0].searchsorted(boxes[:, 0] + (1 - SAME_OBJECT_IOU) * (boxes[:, 2] - boxes[:, 0]), "right")
    counts = ends - np.arange(1, len(boxes) + 1)
    first = np.repeat(np.arange(len(boxes)), counts)
    second = np.arange(len(first)) + np.repeat(ends - counts.cumsum(), counts)
    same = (classes[first] != classes[second]) & (paired_iou(boxes[first], boxes[second]) >= SAME_OBJECT_IOU)
    doubles = np.zeros(len(boxes), bool)
    doubles[np.where(scores[first] < scores[second], first, second)[same]] = True
    return doubles
