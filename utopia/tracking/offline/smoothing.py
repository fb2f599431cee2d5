"""Smoothing a track's boxes with hindsight, as far as the detector's noise explains their wobble."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from utopia.geometry import to_centres, to_corners

SMOOTHING_SECONDS = 0.17
# Wobble up to this share of the object's size, on top of its frame-to-frame jitter, is taken for noise.
STEADY_WOBBLE = 0.012
# Noise is at most this many times what the network has taken out of the boxes, so exact ones stay as they are.
MOST_NOISE = 2


def smoothing(boxes: np.ndarray, sizes: np.ndarray, times: np.ndarray, corrected: float) -> np.ndarray:
    """(F, 4) to add to the (F, 4) boxes of a track without gaps, whose (F,) sizes are in pixels.

    `corrected` is how far the network has moved the track's detections, as a root mean square in sizes.
    A walker's wobble is mostly the detector's, and a dancer's is mostly real.
    """
    if len(boxes) < 4 or (step := float(np.median(np.diff(times)))) <= 0:
        return np.zeros_like(boxes)
    path, sigma = to_centres(boxes), SMOOTHING_SECONDS / step
    margin = int(4 * sigma) + 1
    # Smoothing an even grid of times and mirroring through the end points both keep steady motion as it is.
    grid = np.linspace(times[0], times[-1], round((times[-1] - times[0]) / step) + 1)
    even = _resampled(path, times, grid)
    padded = np.pad(even, ((margin, margin), (0, 0)), "reflect", reflect_type="odd")
    wobble = _resampled(gaussian_filter1d(padded, sigma, axis=0)[margin:-margin] - even, grid, times)
    jitter = (np.diff(even, 2, axis=0) ** 2).mean() / 6 / (sizes**2).mean()
    noise = min(jitter + STEADY_WOBBLE**2, (MOST_NOISE * corrected) ** 2) + 1e-12
    explained = noise / max(((wobble / sizes[:, None]) ** 2).mean(), noise)
    return to_corners(wobble * explained**3)


def _resampled(values: np.ndarray, times: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(wanted, times, column) for column in values.T])
