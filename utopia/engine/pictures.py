"""Captioned pictures of boxes, to be set side by side."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from utopia.formats.drawing import draw_tracks
from utopia.formats.rows import Rows

MIN_HEIGHT = 384
WHITE, GREY = (255, 255, 255), (170, 170, 170)


def panel(
    image: np.ndarray, rows: Rows, caption: str, class_names: Sequence[str] = (), grey_boxes: Iterable[np.ndarray] = ()
) -> np.ndarray:
    """The BGR image, enlarged if it is small, with its boxes drawn and a caption above."""
    zoom = max(1.0, MIN_HEIGHT / len(image))
    canvas = cv2.resize(image, None, fx=zoom, fy=zoom)
    for box in grey_boxes:
        left, top, right, bottom = (box * zoom).astype(int).tolist()
        cv2.rectangle(canvas, (left, top), (right, bottom), GREY)
    canvas = draw_tracks(canvas, replace(rows, boxes=rows.boxes * zoom), class_names)
    canvas = np.pad(canvas, ((32, 0), (2, 2), (0, 0)))
    return cv2.putText(canvas, caption, (10, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.6, WHITE, 1, cv2.LINE_AA)
