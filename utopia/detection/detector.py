"""What tracking and adapting ask of a detector."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
MODEL_FILE = "model.json"


class Found(NamedTuple):
    """One frame's (N, 6) rows `x1 y1 x2 y2 score class`, and their (N, D) embeddings if the detector has any."""

    rows: np.ndarray
    embeddings: np.ndarray | None = None


class Detector(Protocol):
    """Frames are (H, W, 3) BGR uint8. Classes index `class_names`.

    One whose scores are not on the tracker's own scale sets `is_calibrated = False`. One that carries anything
    from frame to frame keeps it in `memory`, a dict of plain values and arrays. It changes that in place as it yields
    each result, and is given an empty one for each new video.
    """

    class_names: tuple[str, ...]
    device: Any

    def detect(self, frames: Iterable[np.ndarray]) -> Iterator[Found]:
        """One result for each frame, in order. It may read a few frames ahead."""

    def glance(self, image: np.ndarray) -> tuple[np.ndarray, bool]:
        """One pass with no tiles: the rows, weak ones too, and whether they near the most that it can return."""


def scale_odds(scores: np.ndarray, factor: float) -> np.ndarray:
    """Scores whose odds are `factor` times these. A loss that weighs background lightly inflates them that way."""
    return factor * scores / (factor * scores + 1 - scores)
