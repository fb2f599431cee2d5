"""Drawing tracks on frames."""

import colorsys
from collections.abc import Sequence

import cv2
import numpy as np

from utopia.geometry import is_proper
from utopia.rows import Rows

_GOLDEN_RATIO = 0.6180339887  # steps of this size round the hue circle keep neighbouring ids far apart


def draw_tracks(frame: np.ndarray, rows: Rows, class_names: Sequence[str] | None = None) -> np.ndarray:
    """A copy of the (H, W, 3) BGR frame with each box in its identity's colour.

    A box is captioned with its id, if it has one, and with its class, if there are several names.
    """
    canvas = np.array(frame, order="C")
    height, width = canvas.shape[:2]
    thickness = max(1, round(min(height, width) / 480))
    font_scale = max(0.3, min(height, width) / 1500)
    rows = rows[is_proper(rows.boxes)]
    # A side beyond the frame stays out of sight, and within the integers that OpenCV takes.
    margin = 2 * thickness
    boxes = np.clip(rows.boxes, -margin, np.array([width, height] * 2) + margin).round().astype(int)
    for (x1, y1, x2, y2), identity, index in zip(boxes.tolist(), rows.ids.tolist(), rows.classes.tolist(), strict=True):
        if x2 < 0 or y2 < 0 or x1 >= width or y1 >= height:
            continue
        colour = identity_colour(identity)
        cv2.rectangle(canvas, (x1, y1), (x2, y2), colour, thickness)
        name = class_names[index] if class_names and len(class_names) > 1 and index < len(class_names) else ""
        if caption := f"{name} {identity if identity >= 0 else ''}".strip():
            _draw_caption(canvas, caption, max(x1, 0), y1, colour, font_scale)
    return canvas


def identity_colour(identity: int) -> tuple[int, int, int]:
    """A light BGR colour that depends only on the id."""
    red, green, blue = colorsys.hsv_to_rgb(identity * _GOLDEN_RATIO % 1, 0.7, 255)
    return int(blue), int(green), int(red)


def _draw_caption(canvas: np.ndarray, text: str, x: int, y: int, colour: tuple[int, int, int], scale: float) -> None:
    weight = max(1, round(scale * 1.5))
    (width, height), descent = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, weight)
    bottom = max(y, height + descent)
    cv2.rectangle(canvas, (x, bottom - height - descent), (x + width + 1, bottom), colour, cv2.FILLED)
    cv2.putText(
        canvas, text, (x + 1, bottom - descent), cv2.FONT_HERSHEY_SIMPLEX, scale, (0, 0, 0), weight, cv2.LINE_AA
    )
