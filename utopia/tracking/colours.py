"""The colours inside a box, as a cue to its identity.

An embedding head that has met a dozen objects for a few minutes tells them apart less well than their colours do, and
a pretrained detector has no such head.
"""

import cv2
import numpy as np

from utopia.tracking.separation import unit

PATCH_WIDTH, PATCH_HEIGHT, STRIPES = 8, 16, 4
# This share of a box's width on each side is mostly background.
MARGIN = 0.2
# The histogram's bins on OpenCV's 8-bit L, a and b. Strong colours all fall into the outer ones.
BINS = np.array([[20, 65, 110, 155, 200], [104, 116, 128, 140, 152], [104, 116, 128, 140, 152]], np.float32)
# The length of a unit embedding, beside that of the colours.
EMBEDDING_WEIGHT = 0.5


def _patch(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    inset = MARGIN * (box[2] - box[0]) * np.array([1, 0, -1, 0])
    left, top, right, bottom = (box + inset).clip(0, np.tile(image.shape[1::-1], 2) - 1).astype(int)
    crop = image[top : max(top, bottom) + 1, left : max(left, right) + 1]
    return cv2.resize(crop, (PATCH_WIDTH, PATCH_HEIGHT), interpolation=cv2.INTER_AREA)


def colour_histograms(image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Unit vectors (N, 500) for boxes (N, 4) on a BGR image: the root of a soft histogram of each horizontal stripe."""
    width = STRIPES * BINS.shape[1] ** 3
    if not len(boxes):
        return np.zeros((0, width), np.float32)
    patches = np.vstack([_patch(image, box) for box in np.nan_to_num(boxes, posinf=0, neginf=0)])
    pixels = cv2.cvtColor(patches, cv2.COLOR_BGR2Lab).reshape(len(boxes) * STRIPES, -1, 3, 1)
    steps = (pixels.clip(BINS[:, :1], BINS[:, -1:]) - BINS) / (BINS[:, 1:2] - BINS[:, :1])
    lightness, red, yellow = np.maximum(1 - np.abs(steps), 0).transpose(2, 0, 1, 3)
    counts = lightness.swapaxes(1, 2) @ (red[..., None] * yellow[..., None, :]).reshape(*red.shape[:2], -1)
    return np.sqrt(counts / (PATCH_WIDTH * PATCH_HEIGHT)).reshape(len(boxes), width)


def appearance_of(image: np.ndarray, detections: np.ndarray, embeddings: np.ndarray | None) -> np.ndarray:
    """What `Tracker` takes as the embeddings of (N, 6) detections: their colours, and a detector's own (N, D)."""
    colours = colour_histograms(image, detections[:, :4])
    return colours if embeddings is None else np.c_[colours, EMBEDDING_WEIGHT * unit(embeddings)]
