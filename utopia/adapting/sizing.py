"""The input scale that suits a video's objects."""

import numpy as np

from utopia.geometry import areas

# A size is the square root of a box's area, in the network's pixels. These are what it resolves well.
LEAST_SIZE, TYPICAL_SIZE, LARGE_SIZE = 14, 40, 160
# The usual limit on the input keeps the model fast. It yields to objects that would otherwise vanish.
USUAL_PIXELS, MOST_PIXELS = 520_000, 2_100_000
# Up to this input there is time to spare, so objects may grow to this size, at which their outlines show better.
CHEAP_PIXELS, CLEAR_SIZE = 270_000, 56
SHORTEST_SIDE, MOST_ENLARGEMENT = 256, 1.3


def choose_short_side(boxes: np.ndarray, frame_size: tuple[int, int]) -> int:
    """The pixels on a frame's shorter side, for boxes (N, 4) that are in units of that side."""
    small, typical, large = np.percentile(np.sqrt(areas(boxes)), [15, 50, 97])
    cheap, usual, most = np.sqrt(
        np.array([CHEAP_PIXELS, USUAL_PIXELS, MOST_PIXELS]) * min(frame_size) / max(frame_size)
    )
    wanted = max(TYPICAL_SIZE / typical, min(CLEAR_SIZE / typical, cheap), SHORTEST_SIDE)
    wanted = max(min(wanted, LARGE_SIZE / large, usual), LEAST_SIZE / small)
    return 32 * max(2, round(min(wanted, most, MOST_ENLARGEMENT * min(frame_size)) / 32))
