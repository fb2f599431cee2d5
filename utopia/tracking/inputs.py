"""Checks on what callers hand to the tracker."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from utopia.formats.camera import is_camera_motion

# Larger values would overflow the float32 state once multiplied, so they count as not finite.
LARGEST_VALUE = 1e9
SMALLEST_SIDE = 1e-6
LIKELY_SCORE = 0.3


def as_detections(detections: ArrayLike) -> np.ndarray:
    """The (N, 6) float64 rows `x1 y1 x2 y2 score class`; anything empty gives (0, 6)."""
    expected = "detections must be an (N, 6) array of rows x1 y1 x2 y2 score class"
    try:
        rows = np.asarray(detections, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{expected}: {error}") from error
    if rows.ndim and not len(rows):
        return np.zeros((0, 6))
    if rows.ndim != 2 or rows.shape[1] != 6:
        raise ValueError(f"{expected}, but the shape is {rows.shape}")
    return rows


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
    return detections[_sound(detections) & (detections[:, 4] >= LIKELY_SCORE), :4]


def _sound(detections: np.ndarray) -> np.ndarray:
    finite = (np.abs(detections) < LARGEST_VALUE).all(axis=1)
    return finite & (detections[:, 2:4] > detections[:, :2] + SMALLEST_SIDE).all(axis=1)


class Screen:
    """Picks the detections of one video that can be tracked, and warns once of those that cannot."""

    def __init__(self, min_score: float) -> None:
        self.min_score = max(min_score, 0)
        self._warned = False
        self._width: int | None = None

    def embeddings(self, embeddings: ArrayLike | None, count: int) -> np.ndarray | None:
        """(count, D) float32, or None for a video without. The first frame that has detections settles D."""
        if not count:
            return np.zeros((0, self._width), np.float32) if self._width else None
        vectors = np.zeros((count, 0), np.float32) if embeddings is None else np.asarray(embeddings, np.float32)
        if vectors.ndim != 2 or len(vectors) != count or not np.isfinite(vectors).all():
            raise ValueError(f"embeddings must be a finite ({count}, D) array, but the shape is {vectors.shape}")
        if self._width not in (None, vectors.shape[1]):
            raise ValueError(f"embeddings must have one length on all frames: {self._width}, not {vectors.shape[1]}")
        self._width = vectors.shape[1]
        return vectors if self._width else None

    def usable(self, detections: np.ndarray) -> np.ndarray:
        """Indices into (N, 6) detections, in an order that their values alone decide."""
        usable = detections[:, 4] >= self.min_score
        if len(detections) and not (
            np.abs(detections).max() < LARGEST_VALUE and (detections[:, 2:4] - detections[:, :2]).min() > SMALLEST_SIDE
        ):
            usable &= _sound(detections)
            if not self._warned:
                self._warned = True
                warnings.warn("Ignoring detections that have no area or are not finite.", stacklevel=4)
        order = np.lexsort(detections.T[::-1])
        return order[usable[order]]
