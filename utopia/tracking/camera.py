"""Estimating the camera's motion between frames, from corners followed by optical flow."""

import math

import cv2
import numpy as np

# Frames are shrunk by a whole factor to about this many pixels.
WORKING_PIXELS = 480 * 270
CORNERS = 200
FEWEST_AGREEING = 12
# The fit is strict, to find the far background. The check is lenient, since near things shift more.
FIT_PIXELS, AGREEING_PIXELS = 0.5, 3
# A map that moves no corner of the frame by this many of its pixels is the estimate's noise on a still camera.
STILL_PIXELS = 0.5
SMALLEST_IMAGE_SIDE = 32
# Grey levels by which a patch may differ from its match. Across a cut, nearly all differ by more.
LARGEST_PATCH_ERROR = 14
LARGEST_ZOOM, LARGEST_TURN = 1.2, math.radians(15)


class CameraEstimator:
    """Follows the background of one video."""

    def __init__(self) -> None:
        self._previous = np.zeros((0, 0), np.uint8)
        self._corners: np.ndarray | None = None

    def update(self, frame: np.ndarray, boxes: np.ndarray | None = None) -> np.ndarray:
        """The (2, 3) map from the last frame to this one: a shift, turn and zoom, or none where it cannot be told.

        Args:
            frame: (H, W, 3) BGR or (H, W) grey, uint8.
            boxes: (N, 4) objects in this frame. They move by themselves, so no corners are taken from them.
        """
        image, factor = _shrunk(frame)
        motion = None
        if self._corners is not None and image.shape == self._previous.shape:
            motion = _follow(self._previous, image, self._corners)
        self._previous, self._corners = image, _corners(image, np.zeros((0, 4)) if boxes is None else boxes / factor)
        if motion is None:
            return np.eye(2, 3)
        # A small pixel's centre lies in the middle of the block that it stands for.
        centre = np.full(2, (factor - 1) / 2)
        motion[:, 2] = motion[:, 2] * factor + centre - motion[:, :2] @ centre
        height, width = np.shape(frame)[:2]
        moved = (motion - np.eye(2, 3)) @ [[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]]
        return motion if np.abs(moved).max() >= STILL_PIXELS else np.eye(2, 3)


def _shrunk(frame: np.ndarray) -> tuple[np.ndarray, int]:
    frame = np.asarray(frame)
    if frame.dtype != np.uint8 or frame.ndim < 2 or frame.shape[2:] not in ((), (3,)) or not frame.size:
        raise ValueError(f"frame must be an (H, W, 3) or (H, W) uint8 image, not {frame.dtype} of shape {frame.shape}")
    height, width = frame.shape[:2]
    factor = max(1, min(round(math.sqrt(height * width / WORKING_PIXELS)), height, width))
    grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) if frame.ndim == 3 else frame
    size = width // factor, height // factor
    return cv2.resize(grey[: size[1] * factor, : size[0] * factor], size, interpolation=cv2.INTER_AREA), factor


def _corners(image: np.ndarray, boxes: np.ndarray) -> np.ndarray | None:
    """(K, 1, 2) well-spread corners of the background, or None if there are too few."""
    if min(image.shape) < SMALLEST_IMAGE_SIDE:
        return None
    background = np.ones_like(image)
    for left, top, right, bottom in boxes.clip(0, max(image.shape)).astype(int).tolist():
        background[top : bottom + 1, left : right + 1] = 0
    corners = cv2.goodFeaturesToTrack(image, CORNERS, 0.005, math.sqrt(image.size / CORNERS) / 2.5, mask=background)
    return corners if corners is not None and len(corners) >= FEWEST_AGREEING else None


def _follow(previous: np.ndarray, image: np.ndarray, corners: np.ndarray) -> np.ndarray | None:
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02)
    moved, found, errors = cv2.calcOpticalFlowPyrLK(
        previous, image, corners, corners.copy(), winSize=(15, 15), criteria=stop
    )
    followed = (found[:, 0] == 1) & (errors[:, 0] < LARGEST_PATCH_ERROR)
    needed = max(FEWEST_AGREEING, len(corners) // 5)
    if followed.sum() < needed:
        return None
    corners, moved = corners[followed], moved[followed]
    motion, _ = cv2.estimateAffinePartial2D(corners, moved, ransacReprojThreshold=FIT_PIXELS)
    if (
        motion is None
        or (np.linalg.norm(cv2.transform(corners, motion) - moved, axis=2) < AGREEING_PIXELS).sum() < needed
    ):
        return None
    zoom, turn = math.hypot(*motion[:, 0]), math.atan2(motion[1, 0], motion[0, 0])
    return motion if 1 / LARGEST_ZOOM < zoom < LARGEST_ZOOM and abs(turn) < LARGEST_TURN else None
