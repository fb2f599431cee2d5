"""Revising one track with hindsight: filling the frames in which it was lost, and smoothing its boxes."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from utopia.geometry import to_centres, to_corners, under_camera

SMOOTHING_SECONDS = 0.17
# Wobble up to this share of the object's size, on top of its frame-to-frame jitter, is taken for noise.
STEADY_WOBBLE = 0.012


def fill(frames: np.ndarray, boxes: np.ndarray, guide: np.ndarray | None = None) -> np.ndarray:
    """A box for every frame from a track's first to its last, (F, 4).

    Args:
        frames: (K,) rising frame numbers of the (K, 4) known boxes.
        guide: (F, 4), a path whose shape to follow through the gaps. It is bent to meet the known boxes, which
            is MotionTrack's error compensation when it holds the predictions. Without it, gaps are straight.
    """
    known, every = frames - frames[0], np.arange(frames[-1] - frames[0] + 1)
    if guide is None:
        guide = np.zeros((len(every), 4))
    return guide + np.column_stack([np.interp(every, known, errors) for errors in (boxes - guide[known]).T])


def camera_path(boxes: np.ndarray, cameras: np.ndarray) -> np.ndarray:
    """(F, 4), how far the camera alone has moved a track's (F, 4) boxes, given the (F, 2, 3) motion into each frame."""
    shifts = under_camera(boxes[:-1], cameras[1:]) - boxes[:-1]
    return np.concatenate([np.zeros((1, 4)), shifts.cumsum(axis=0)])


def smoothing(boxes: np.ndarray, sizes: np.ndarray, fps: float) -> np.ndarray:
    """(F, 4) to add to a track's (F, 4) boxes, whose (F,) sizes are in pixels.

    A walker's wobble is mostly the detector's, and a dancer's is mostly real. So a track moves to its
    smoothed path only as far as noise explains its wobble.
    """
    if len(boxes) < 4:
        return np.zeros_like(boxes)
    path, sigma = to_centres(boxes), SMOOTHING_SECONDS * fps
    margin = int(4 * sigma) + 1
    # Mirroring through the end points keeps a moving object's ends in place.
    padded = np.pad(path, ((margin, margin), (0, 0)), "reflect", reflect_type="odd")
    wobble = gaussian_filter1d(padded, sigma, axis=0)[margin:-margin] - path
    jitter = ((np.diff(path, 2, axis=0) / sizes[1:-1, None]) ** 2).mean() / 6
    noise = jitter + STEADY_WOBBLE**2
    explained = noise / max(((wobble / sizes[:, None]) ** 2).mean(), noise)
    return to_corners(wobble * explained**3)
