"""`x1 y1 x2 y2` boxes as centres and sizes, and under camera motion."""

import numpy as np


def to_centres(boxes: np.ndarray) -> np.ndarray:
    """(..., 4) corners as `x y w h` about the centre."""
    return np.concatenate([(boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]], axis=-1)


def to_corners(boxes: np.ndarray) -> np.ndarray:
    """The inverse of `to_centres`."""
    return np.concatenate([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], axis=-1)


def under_camera(boxes: np.ndarray, camera: np.ndarray) -> np.ndarray:
    """(..., 4) boxes under (..., 2, 3) affine maps. A box's centre follows the map, and it stays upright."""
    centred = to_centres(boxes)
    centres = (camera[..., :2] @ centred[..., :2, None])[..., 0] + camera[..., 2]
    return to_corners(np.concatenate([centres, centred[..., 2:] * camera[..., [0, 1], [0, 1]]], axis=-1))


def square(cameras: np.ndarray) -> np.ndarray:
    """(..., 2, 3) affine maps as (..., 3, 3) matrices, which multiply and invert."""
    return np.concatenate([cameras, np.broadcast_to([0, 0, 1], (*cameras.shape[:-2], 1, 3))], axis=-2)
