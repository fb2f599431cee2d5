"""Detecting with the small one-stage network that `utopia adapt` trains, whatever runs that network."""

from collections.abc import Callable

import cv2
import numpy as np

from utopia.detection.detector import Found
from utopia.geometry import iou, is_proper

STRIDE, COARSEST_STRIDE = 8, 32
PADDING = 114
WEAKEST_SCORE, MOST_DETECTIONS, SAME_OBJECT_IOU = 0.05, 1000, 0.6
# (1, 3, H, W) RGB floats in; (1, C, h, w) scores, (1, 4, h, w) distances and (1, D, h, w) embeddings out.
Network = Callable[[np.ndarray], list[np.ndarray]]
_AROUND = np.mgrid[-1:2, -1:2].reshape(2, 1, 9)


def at_short_side(frame: np.ndarray, short_side: float) -> np.ndarray:
    """The (H, W, 3) frame with that many pixels on its shorter side."""
    size = np.array(frame.shape[1::-1])
    target = np.maximum(1, np.rint(size * short_side / size.min())).astype(int)
    # Halving is as smooth as OpenCV's INTER_AREA, and several times as quick.
    while frame.shape[1] >= 2 * target[0] and frame.shape[0] >= 2 * target[1]:
        frame = cv2.resize(frame, (frame.shape[1] // 2, frame.shape[0] // 2))
    return cv2.resize(frame, target.tolist())


def planes_of(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """(1, 3, height, width) RGB floats, with the BGR image at the top left."""
    planes = np.full((1, 3, height, width), PADDING, np.float32)
    for plane, channel in zip(planes[0, ::-1], cv2.split(image), strict=True):
        plane[: len(channel), : channel.shape[1]] = channel
    return planes


def network_input(frame: np.ndarray, short_side: int) -> tuple[np.ndarray, np.ndarray]:
    """The planes of a frame, and the (4,) factors that take a box from those back to the frame."""
    image = at_short_side(frame, short_side)
    height, width = (-(-side // COARSEST_STRIDE) * COARSEST_STRIDE for side in image.shape[:2])
    return planes_of(image, height, width), np.tile(np.divide(frame.shape[1::-1], image.shape[1::-1]), 2)


def find(network: Network, frame: np.ndarray, short_side: int) -> Found:
    """The detections in a frame's pixels, best first, with the network's own scores."""
    planes, to_frame = network_input(frame, short_side)
    rows, embeddings = decode(*(each[0] for each in network(planes)))
    rows[:, :4] = (rows[:, :4] * to_frame).clip(0, frame.shape[1::-1] * 2)
    kept = is_proper(rows[:, :4])
    return Found(rows[kept], embeddings[kept])


def decode(scores: np.ndarray, distances: np.ndarray, embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, 6) rows and (N, D) embeddings: one for each peak of the (C, h, w) scores, with its neighbours' mean box."""
    best = scores.max(axis=0)
    ys, xs = np.nonzero((best >= WEAKEST_SCORE) & (best == cv2.dilate(best, np.ones((3, 3), np.uint8))))
    order = np.argsort(-best[ys, xs], kind="stable")[:MOST_DETECTIONS]
    ys, xs = ys[order], xs[order]
    near_ys, near_xs = (np.stack([ys, xs])[..., None] + _AROUND).clip(0, np.reshape(best.shape, (2, 1, 1)) - 1)
    centres = (np.stack([near_xs, near_ys] * 2) + 0.5) * STRIDE
    corners = centres + distances[:, near_ys, near_xs] * np.reshape([-1, -1, 1, 1], (4, 1, 1))
    weights = best[near_ys, near_xs] ** 2
    boxes = ((corners * weights).sum(axis=2) / weights.sum(axis=1)).T
    rows = np.c_[boxes, best[ys, xs], scores[:, ys, xs].argmax(axis=0)]
    kept = ~np.triu((iou(boxes, boxes) > SAME_OBJECT_IOU) & (rows[:, 5:] == rows[:, 5]), 1).any(axis=0)
    return rows[kept], embeddings[:, ys, xs].T[kept]
