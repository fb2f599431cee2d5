"""A detector and a tracker together, for Python programs that have frames."""

import os
from typing import Any

import numpy as np

from utopia.detection.open_model import open_model
from utopia.formats.frame import Frame
from utopia.pipeline.loop import track_one
from utopia.pipeline.observations import Memory, observe_frames


class VideoTracker:
    """What `utopia track` does, one frame at a time.

    Args:
        model: A folder that `utopia adapt` wrote, a checkpoint, or a Hugging Face detector. DETR by default.
        classes: The names to track, in the order to number them. All of the model's by default.
        device: Where the detector runs, such as "cpu" or "cuda:1". By default on an accelerator if there is one.
        fps, settings: As for `Tracker`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        classes: list[str] | None = None,
        fps: float = 30,
        *,
        device: str | None = None,
        **settings: Any,
    ) -> None:
        opened = open_model(model, [classes] if isinstance(classes, str) else classes, device)
        self.detector, self.class_names = opened.detector, opened.class_names
        self.tracker = opened.tracker(fps, **settings)
        self.reset()

    def update(self, frame: np.ndarray, *, time: float | None = None) -> np.ndarray:
        """From an (H, W, 3) BGR uint8 frame to (M, 8) rows `x1 y1 x2 y2 id score class index`.

        Args:
            time: The frame's time in seconds, from any origin. Without it, each call is one step of 1 / `fps`.
        """
        frame = np.asarray(frame)
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,) or not frame.size:
            raise ValueError(f"frame must be an (H, W, 3) BGR uint8 image, not {frame.dtype} of shape {frame.shape}")
        (seen,) = observe_frames([Frame(0, time or 0.0, frame)], self.detector, memory=self._memory)
        return track_one(self.tracker, seen, timed=time is not None)

    def reset(self) -> None:
        """Forget all tracks, for a new video."""
        self.tracker.reset()
        self._memory: Memory = {}
