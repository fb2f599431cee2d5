"""Boxes as `x1 y1 x2 y2`: their overlap, their centres, and their motion with a camera."""

import numpy as np


def is_proper(boxes: np.ndarray) -> np.ndarray:
    """(N,) whether each box is finite and has area."""
    return np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)


def areas(boxes: np.ndarray) -> np.ndarray:
    """(...,) areas of (..., 4) boxes."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Areas shared by (..., 4) boxes that broadcast against each other."""
    width = np.minimum(first[..., 2], second[..., 2]) - np.maximum(first[..., 0], second[..., 0])
    height = np.minimum(first[..., 3], second[..., 3]) - np.maximum(first[..., 1], second[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def paired_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of (..., 4) boxes that broadcast against each other."""
    shared = intersections(first, second)
    return shared / np.maximum(areas(first) + areas(second) - shared, np.finfo(float).eps)


def iou(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(N, M) intersection over union."""
    return paired_iou(boxes[:, None], others)


def covered_fraction(boxes: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """(N,) how much of each box the union of the regions covers, from 0 to 1."""
    # The regions' edges cut the plane into cells that are each wholly inside or outside the union.
    xs, ys = np.unique(regions[:, ::2]), np.unique(regions[:, 1::2])
    inside = (_spans(regions[:, ::2], xs).T @ _spans(regions[:, 1::2], ys)) > 0
    covered = ((_spans(boxes[:, ::2], xs) @ inside) * _spans(boxes[:, 1::2], ys)).sum(axis=1)
    return covered / np.maximum(areas(boxes), np.finfo(float).eps)


def _spans(intervals: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(N, E - 1) the length of each of the (N, 2) intervals between each pair of neighbouring edges."""
    return np.maximum(np.minimum(intervals[:, 1:], edges[1:]) - np.maximum(intervals[:, :1], edges[:-1]), 0)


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
