"""A video's detections, held in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from utopia.geometry import square


@dataclass(frozen=True)
class Clip:
    """F frames of detections.

    Attributes:
        detections: For each frame, (N, 6) rows. Further columns travel with them, and the tracker does not see those.
        cameras: (F, 2, 3), the motion from the frame before, or None for a still camera.
        embeddings: For each frame, (N, D), or None to go by motion alone.
        times: (F,) seconds, or None where the frames follow `fps`.
    """

    detections: Sequence[np.ndarray]
    cameras: np.ndarray | None
    fps: float
    embeddings: Sequence[np.ndarray] | None = None
    times: np.ndarray | None = None

    def seconds(self) -> np.ndarray:
        """(F,) each frame's time since the first."""
        return np.arange(len(self.detections)) / self.fps if self.times is None else self.times - self.times[:1]

    def cut(self, start: int, stop: int) -> Self:
        """Frames `start` up to `stop`, counted from 0."""
        return replace(
            self,
            detections=self.detections[start:stop],
            cameras=None if self.cameras is None else self.cameras[start:stop],
            embeddings=self.embeddings and self.embeddings[start:stop],
            times=None if self.times is None else self.times[start:stop],
        )

    def backwards(self) -> Self:
        """The same video, played from its end."""
        cameras = self.cameras
        return replace(
            self,
            detections=self.detections[::-1],
            cameras=None if cameras is None else np.roll(np.linalg.inv(square(cameras))[::-1, :2], 1, axis=0),
            embeddings=self.embeddings and self.embeddings[::-1],
            times=None if self.times is None else -self.times[::-1],
        )
