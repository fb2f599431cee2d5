"""A detector and a tracker together, for Python programs that have frames."""

import os
from typing import Any

import numpy as np

from utopia.detection.open_model import motion_folder, open_detector
from utopia.tracking.colours import appearance_of
from utopia.tracking.tracker import Tracker


class VideoTracker:
    """What `utopia track` does, one frame at a time.

    Args:
        model: A folder that `utopia adapt` wrote, a checkpoint, or a Hugging Face detector. DETR by default.
        classes: The names to track, in the order to number them. All of the model's by default.
        fps, settings: As for `Tracker`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        classes: list[str] | None = None,
        fps: float = 30,
        **settings: Any,
    ) -> None:
        name = None if model is None else os.fspath(model)
        self.tracker = Tracker(fps, motion_folder(name), **settings)
        self.detector = open_detector(name, [classes] if isinstance(classes, str) else classes)
        self.class_names = self.detector.class_names

    def update(self, frame: np.ndarray) -> np.ndarray:
        """From an (H, W, 3) BGR uint8 frame to (M, 8) rows `x1 y1 x2 y2 id score class index`."""
        frame = np.asarray(frame)
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,) or not frame.size:
            raise ValueError(f"frame must be an (H, W, 3) BGR uint8 image, not {frame.dtype} of shape {frame.shape}")
        ((rows, embeddings),) = self.detector.detect([frame])
        return self.tracker.update(rows, frame, embeddings=appearance_of(frame, rows, embeddings))

    def reset(self) -> None:
        """Forget all tracks, for a new video."""
        self.tracker.reset()
