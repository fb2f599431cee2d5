"""The input scale, anchors and training window that suit a video's objects."""

from typing import Any

import numpy as np

from utopia.geometry import areas

# A size is the square root of a box's area, in the network's pixels. These are what its two levels resolve well.
LEAST_SIZE, TYPICAL_SIZE, LARGE_SIZE = 16, 48, 200
# The usual limit on the input keeps the model fast. It yields to objects that would otherwise vanish.
USUAL_PIXELS, MOST_PIXELS = 420_000, 2_100_000
# Up to this input, ResNet-50 is about as fast as ResNet-18 at the usual limit.
LARGE_BACKBONE_PIXELS = 210_000
# Where that leaves time, the input grows by up to this much, for the far objects among the near ones.
SPARE_ENLARGEMENT = 1.2
SHORTEST_SIDE, MOST_ENLARGEMENT = 128, 1.5
LEAST_ANCHOR_STEP = 1.2
ZOOM_RANGE = (0.75, 1.3)
CONFIGS = ("_base_/own_video.py", "_base_/own_video_large.py")
WINDOW = (320, 256)


def choose_short_side(boxes: np.ndarray, frame_size: tuple[int, int]) -> int:
    """The pixels on a frame's shorter side, for boxes (N, 4) that are in units of that side."""
    small, typical, large = np.percentile(np.sqrt(areas(boxes)), [15, 50, 97])
    cheap, usual, most = np.sqrt(
        np.array([LARGE_BACKBONE_PIXELS, USUAL_PIXELS, MOST_PIXELS]) * min(frame_size) / max(frame_size)
    )
    wanted = max(min(TYPICAL_SIZE / typical, LARGE_SIZE / large, usual), LEAST_SIZE / small, SHORTEST_SIDE)
    wanted = max(wanted, min(SPARE_ENLARGEMENT * wanted, cheap))
    return max(16, 16 * int(min(wanted, most, MOST_ENLARGEMENT * min(frame_size)) / 16))


def choose_config(short_side: int, frame_size: tuple[int, int]) -> str:
    """The config of a new student: the one with the larger backbone if the input is small enough."""
    pixels = short_side**2 * max(frame_size) / min(frame_size)
    return CONFIGS[pixels <= LARGE_BACKBONE_PIXELS]


def fit_anchors(boxes: np.ndarray) -> dict[str, Any]:
    """Config options for six anchor sizes on two levels that span the boxes (N, 4), in the network's pixels."""
    least, most = np.percentile(np.sqrt(areas(boxes)), [3, 97]) * (0.9, 1.1)
    step = max((most / least) ** (1 / 5), LEAST_ANCHOR_STEP)
    least = float(np.sqrt(least * most) / step**2.5)
    shapes = np.percentile((boxes[:, 3] - boxes[:, 1]) / (boxes[:, 2] - boxes[:, 0]), [10, 50, 90])
    anchors = {
        "base_sizes": [round(least, 1), round(float(least * step**3), 1)],
        "scales": [round(float(step**power), 2) for power in range(3)],
        "ratios": (shapes if shapes[2] > 2 * shapes[0] else shapes[1:2]).round(2).tolist(),
    }
    # An extractor changes level at twice this size, which is then between the two levels' anchors.
    finest = round(float(least * step**2.5 / 2), 1)
    return {
        **{f"model.network.detector.rpn_head.anchor_generator.{key}": value for key, value in anchors.items()},
        "model.network.detector.roi_head.bbox_roi_extractor.finest_scale": finest,
        "model.network.track_head.roi_extractor.finest_scale": finest,
    }


def training_window(short_side: int, frame_size: tuple[int, int]) -> dict[str, Any]:
    """The settings of a ``Window`` that is no larger than the frame."""
    scaled = np.array(frame_size) * short_side / min(frame_size)
    size = np.minimum(WINDOW, 16 * np.ceil(scaled / 16)).astype(int)
    return {"size": tuple(size.tolist()), "short_side": tuple(short_side * zoom for zoom in ZOOM_RANGE)}
