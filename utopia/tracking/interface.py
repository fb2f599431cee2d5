"""What the pipeline asks of a tracker."""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike


class OnlineTracker(Protocol):
    """`Tracker` states the contract. A tracker ignores the arguments that it has no use for.

    One that takes a detector's own embeddings, with no colours and no camera, sets `uses_scene = False`.
    """

    def update(
        self,
        detections: ArrayLike,
        frame: np.ndarray | None = None,
        *,
        time: float | None = None,
        camera: ArrayLike | None = None,
        embeddings: ArrayLike | None = None,
    ) -> np.ndarray:
        """From (N, 6) rows `x1 y1 x2 y2 score class` to (M, 8) rows `x1 y1 x2 y2 id score class index`."""

    def reset(self) -> None:
        """Forget everything, for a new video."""


def uses_scene(tracker: OnlineTracker) -> bool:
    """Whether it is worth measuring colours and the camera's motion for this tracker."""
    return getattr(tracker, "uses_scene", True)
