"""Detecting more objects than a detector can return at once, by looking again at four overlapping tiles."""

from collections.abc import Callable

import numpy as np

from utopia.geometry import iou

# An (H, W, 3) image in; (N, 6) x1 y1 x2 y2 score class out, and whether the detector was near its limit.
Detect = Callable[[np.ndarray], tuple[np.ndarray, bool]]

TILE_FRACTION = 0.6  # of each side, so that neighbouring tiles share a fifth of the image
BORDER_FRACTION = 0.03  # of each side; a box this near a tile's inner border is taken as cut by it
TWIN_IOU = 0.5
SMALLEST_SIDE_TO_SPLIT = 64  # pixels; a smaller image is not split


def detect_in_tiles(detect: Detect, image: np.ndarray, max_depth: int) -> np.ndarray:
    """(N, 6) detections of the image, split in four while it is crowded, at most `max_depth` times over."""
    whole, crowded = detect(image)
    return zoom_in(detect, image, whole, max_depth) if crowded and max_depth else whole


def zoom_in(detect: Detect, image: np.ndarray, whole: np.ndarray, max_depth: int = 1) -> np.ndarray:
    """The detections of four tiles, with those of the `whole` image that no tile shows in full."""
    size = np.array(image.shape[1::-1])
    if size.min() < SMALLEST_SIDE_TO_SPLIT:
        return whole
    views, left_to_whole = [], np.ones(len(whole), bool)
    for tile in quarter_tiles(size):
        x1, y1, x2, y2 = tile
        found = detect_in_tiles(detect, image[y1:y2, x1:x2], max_depth - 1) + np.array([x1, y1, x1, y1, 0, 0])
        views.append(found[_belongs(found[:, :4], tile, size, strict=False)])
        # Stricter here, so that an object on the edge of the rule is found twice and never lost.
        left_to_whole &= ~_belongs(whole[:, :4], tile, size, strict=True)
    return _merge([*views, whole[left_to_whole]])


def quarter_tiles(size: np.ndarray) -> list[np.ndarray]:
    """Four x1 y1 x2 y2 tiles, one in each corner of an image of (width, height) `size`."""
    side = np.ceil(size * TILE_FRACTION).astype(int)
    corners = [(size - side) * (right, bottom) for bottom in (0, 1) for right in (0, 1)]
    return [np.concatenate([corner, corner + side]) for corner in corners]


def _belongs(boxes: np.ndarray, tile: np.ndarray, size: np.ndarray, strict: bool) -> np.ndarray:
    """(N,) whether each box is clear of the tile's inner borders and centred in the tile's quarter of the image.

    The centre rules out the sliver of a cut object whose box stops short of the border.
    """
    margin = BORDER_FRACTION * size
    clearance = margin * (2 if strict else 1)
    centres, is_far_side = (boxes[:, :2] + boxes[:, 2:]) / 2, tile[:2] > 0
    clear = np.where(is_far_side, boxes[:, :2] > tile[:2] + clearance, boxes[:, 2:] < tile[2:] - clearance)
    past_middle = np.where(is_far_side, size / 2 - centres, centres - size / 2)
    return (clear & (past_middle <= (0 if strict else margin))).all(axis=1)


def _merge(views: list[np.ndarray]) -> np.ndarray:
    """Keep the best box of each object. A box removes at most one from each other view, and none from its own.

    Plain non-maximum suppression would also remove the overlapping people of the crowd.
    """
    found, view_of = np.vstack(views), np.repeat(np.arange(len(views)), [len(view) for view in views])
    order = np.argsort(-found[:, 4], kind="stable")
    found, view_of = found[order], view_of[order]
    overlaps = iou(found[:, :4], found[:, :4])
    overlaps[(view_of[:, None] == view_of) | (found[:, 5:] != found[:, 5])] = 0
    overlaps = np.triu(overlaps)
    kept = np.ones(len(found), bool)
    for best in np.flatnonzero((overlaps >= TWIN_IOU).any(axis=1)):
        twins = np.flatnonzero(kept[best] & kept & (overlaps[best] >= TWIN_IOU))
        twins = twins[np.argsort(-overlaps[best, twins], kind="stable")]
        kept[twins[np.unique(view_of[twins], return_index=True)[1]]] = False
    return found[kept]
