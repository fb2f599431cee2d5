"""Run a trained network on frames."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import torch

from utopia.detection.detector import Found, scale_odds
from utopia.detection.devices import torch_device
from utopia.detection.saved import SavedDetector
from utopia.formats.classes import class_indices
from utopia.kernels.threads import map_on_cores

GPU_BATCH = 8


def resized(frame: np.ndarray, short_side: float) -> np.ndarray:
    """The (H, W, 3) frame with that many pixels on its shorter side."""
    size = np.array(frame.shape[1::-1])
    target = np.maximum(1, np.rint(size * short_side / size.min())).astype(int)
    return cv2.resize(frame, target.tolist(), interpolation=cv2.INTER_AREA if target[0] < size[0] else cv2.INTER_LINEAR)


class TrainedDetector:
    """Detections and embeddings from a ``TrackingNetwork``. See ``Detector``.

    Args:
        known: the network's class names.
        short_side: frames are resized to this many pixels on their shorter side.
        odds: scores have their odds multiplied by this.
        chosen: the classes to keep, in the order to number them. All by default.
    """

    def __init__(
        self, network: Any, known: Sequence[str], short_side: int, odds: float, chosen: Iterable[str] | None = None
    ) -> None:
        self.network, self.short_side, self.odds = network, short_side, odds
        self.class_names = tuple(chosen or known)
        self._renumbered = np.full(len(known), -1)
        self._renumbered[class_indices(self.class_names, known, "the model")] = range(len(self.class_names))
        self.device = network.pixel_mean.device

    @classmethod
    def of(cls, model: Any, odds: float = 1.0) -> Self:
        """The teacher of a ``UTOPIA`` model."""
        return cls(model.teacher, model.classes, model.short_side, odds)

    def detect(self, frames: Iterable[np.ndarray]) -> Iterator[Found]:
        batch_size = 1 if self.device.type == "cpu" else GPU_BATCH

        def batches() -> Iterator[list[np.ndarray]]:
            for _, alike in itertools.groupby(frames, key=np.shape):
                while batch := list(itertools.islice(alike, batch_size)):
                    yield batch

        return itertools.chain.from_iterable(map_on_cores(self._detect_batch, batches(), self.device))

    def glance(self, image: np.ndarray) -> tuple[np.ndarray, bool]:
        return self._detect_batch([image])[0].rows, False

    @torch.inference_mode()
    def _detect_batch(self, frames: list[np.ndarray]) -> list[Found]:
        images = np.stack([resized(frame, self.short_side) for frame in frames])
        features = self.network(torch.from_numpy(images).to(self.device))
        detections = self.network.detect(features)
        embeddings = self.network.embed(features, [rows[:, :4] for rows in detections])
        joined = torch.cat([torch.cat(detections), torch.cat(embeddings)], dim=1).cpu().numpy()
        to_frame, results = np.tile(np.divide(frames[0].shape[1::-1], images.shape[2:0:-1]), 2), []
        for part in np.split(joined, np.cumsum([len(rows) for rows in detections])[:-1]):
            scores = scale_odds(part[:, 4], self.odds)
            rows = np.c_[part[:, :4] * to_frame, scores, self._renumbered[part[:, 5].astype(int)]]
            results.append(Found(rows[rows[:, 5] >= 0], part[rows[:, 5] >= 0, 6:]))
        return results


def load_detector(path: str | Path, classes: Iterable[str] | None = None, device: str | None = None) -> TrainedDetector:
    """The detector in a model folder or checkpoint, by default on the best device. It runs no config file."""
    saved = SavedDetector.load(Path(path))
    return TrainedDetector(saved.build().to(torch_device(device)), saved.classes, saved.short_side, saved.odds, classes)
