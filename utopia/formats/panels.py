"""Captioned pictures of boxes, to be set side by side."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from utopia.formats.drawing import draw_tracks
from utopia.rows import Rows

MIN_HEIGHT = 384
WHITE, GREY = (255, 255, 255), (170, 170, 170)


def with_boxes(
    image: np.ndarray, zoom: float, rows: Rows, class_names: Sequence[str], grey_boxes: Iterable[np.ndarray]
) -> np.ndarray:
    """The BGR image resized by ``zoom``, with its tracks drawn over thin grey boxes."""
    canvas = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
    for box in grey_boxes:
        left, top, right, bottom = (box * zoom).astype(int).tolist()
        cv2.rectangle(canvas, (left, top), (right, bottom), GREY)
    return draw_tracks(canvas, replace(rows, boxes=rows.boxes * zoom), class_names)


def panel(
    image: np.ndarray, rows: Rows, caption: str, class_names: Sequence[str] = (), grey_boxes: Iterable[np.ndarray] = ()
) -> np.ndarray:
    """The BGR image, enlarged if it is small, with its boxes drawn and a caption above."""
    canvas = with_boxes(image, max(1.0, MIN_HEIGHT / len(image)), rows, class_names, grey_boxes)
    canvas = np.pad(canvas, ((32, 0), (2, 2), (0, 0)))
    return cv2.putText(canvas, caption, (10, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.6, WHITE, 1, cv2.LINE_AA)
