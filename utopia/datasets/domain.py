"""One domain's training video, cut into pairs of nearby frames."""

from collections.abc import Sequence as Many
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator

from utopia.datasets.videos import open_videos
from utopia.datasets.views import log_uniform, plain_view, warp
from utopia.formats.geometry import is_proper
from utopia.formats.sequences import Sequence
from utopia.structures import Objects, View


@dataclass(frozen=True)
class Window:
    """The part of a frame that a step trains on.

    Args:
        size: its width and height in pixels.
        short_side: the range of sizes that the frame's shorter side is resized to.
        object_height: on labelled frames, a range in pixels to resize one object to instead, and cut around it.
    """

    size: tuple[int, int]
    short_side: tuple[float, float]
    object_height: tuple[float, float] | None = None

    def draw(self, frame_size: np.ndarray, boxes: np.ndarray, rng: Generator) -> np.ndarray:
        """A matrix (2, 3) from the frame to the window, mirrored half of the time."""
        size = np.array(self.size)
        if self.object_height and len(boxes):
            box = boxes[rng.integers(len(boxes))]
            scale = log_uniform(rng, self.object_height) / max(box[3] - box[1], 1)
            corner = (box[:2] + box[2:]) / 2 * scale - rng.uniform(0.2, 0.8, size=2) * size
        else:
            scale = log_uniform(rng, self.short_side) / frame_size.min()
            # Drawn past the edges and pushed back in, so that the border is seen about as often as the middle.
            corner = rng.uniform(-size / 2, frame_size * scale - size / 2)
        spare = frame_size * scale - size
        corner = corner.clip(np.minimum(spare, 0), np.maximum(spare, 0))
        matrix = np.c_[scale * np.eye(2), -corner]
        if rng.random() < 0.5:
            matrix[0] = (0, 0, size[0]) - matrix[0]
        return matrix

    def cut(self, image: np.ndarray, matrix: np.ndarray) -> View:
        """The window as a view of the frame, with the frame's own pixels as its coordinates."""
        view = plain_view(image)
        # Warping alone would alias when it shrinks by more than half.
        while matrix[1, 1] / view.matrix[1, 1] < 0.7 and min(view.image.shape[:2]) > 1:
            halved = cv2.resize(view.image.numpy(), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            view = replace(plain_view(halved), matrix=view.matrix / 2)
        remaining = np.c_[matrix[:, :2] / float(view.matrix[1, 1]), matrix[:, 2]]
        return warp(view, remaining, self.size)


class Domain:
    """The frames of some videos, drawn in a shuffled order that depends on the seed alone.

    Args:
        videos: see ``open_videos``.
        window: see ``Window``.
        max_gap: the most frames between the two of a pair.
        classes: the model's class names.
        labelled: whether to read the labels. If not, no label file is opened.
    """

    def __init__(
        self, videos: Many[dict[str, Any]], window: dict[str, Any], max_gap: int, classes: Many[str], labelled: bool
    ) -> None:
        self.sequences = open_videos(videos)
        self.window, self.max_gap = Window(**window), max_gap
        self.labels = [sequence.with_classes(classes).labels() for sequence in self.sequences] if labelled else None
        self.starts = np.cumsum([0] + [len(sequence.numbers) for sequence in self.sequences])
        self._order: tuple[tuple[int, int] | None, np.ndarray] = (None, np.zeros(0))

    def __len__(self) -> int:
        return int(self.starts[-1])

    def _shuffled(self, seed: int, index: int) -> int:
        key = (seed, index // len(self))
        if self._order[0] != key:
            self._order = (key, np.random.default_rng(key).permutation(len(self)))
        return int(self._order[1][index % len(self)])

    def _objects(self, video: int, number: int) -> Objects | None:
        if self.labels is None:
            return None
        rows, ignored = self.labels[video].objects.at(number), self.labels[video].ignored.at(number)
        rows = rows[is_proper(rows.boxes)]
        return Objects(
            torch.tensor(rows.boxes, dtype=torch.float32),
            torch.tensor(rows.classes, dtype=torch.long),
            torch.tensor(rows.ids, dtype=torch.long),
            doubtful=torch.zeros(0, 4),
            regions=torch.tensor(ignored.boxes, dtype=torch.float32),
        )

    def _nearby(self, sequence: Sequence, number: int, rng: Generator) -> int:
        near = range(max(sequence.first, number - self.max_gap), min(sequence.last, number + self.max_gap) + 1)
        return int(rng.choice([other for other in near if other != number] or [number]))

    def pair(self, seed: int, index: int, rng: Generator) -> list[tuple[View, Objects | None]]:
        """The ``index``-th key frame and a nearby one, through the same window, each with its labels."""
        position = self._shuffled(seed, index)
        video = int(np.searchsorted(self.starts, position, side="right")) - 1
        sequence = self.sequences[video]
        key = sequence.numbers[position - self.starts[video]]
        numbers = (key, self._nearby(sequence, key, rng))
        images = [sequence.read_frame(number) for number in numbers]
        objects = [self._objects(video, number) for number in numbers]
        boxes = objects[0].boxes.numpy() if objects[0] else np.zeros((0, 4))
        matrix = self.window.draw(np.array(images[0].shape[1::-1]), boxes, rng)
        return [(self.window.cut(image, matrix), labels) for image, labels in zip(images, objects, strict=True)]
