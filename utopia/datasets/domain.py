"""One domain's training video, cut into pairs of nearby frames."""

from collections.abc import Sequence as Many
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator

from utopia.datasets.draws import log_uniform
from utopia.datasets.videos import open_videos
from utopia.datasets.views import plain_view, warp
from utopia.geometry import is_proper
from utopia.rows import Rows
from utopia.structures import Objects, View


@dataclass(frozen=True)
class Window:
    """The part of a frame that a step trains on.

    Args:
        size: its width and height in pixels.
        short_side: the range of sizes that the frame's shorter side is resized to.
        object_height: on labelled frames, a range in pixels to resize one object to instead, and cut around it.
        on_object: without ``object_height``, the share of the windows that are still cut around an object.
        shared: whether both frames of a pair go through one window. If not, each gets its own, on one object.
    """

    size: tuple[int, int]
    short_side: tuple[float, float]
    object_height: tuple[float, float] | None = None
    on_object: float = 0.0
    shared: bool = True

    def draw(self, frame_size: np.ndarray, box: np.ndarray | None, rng: Generator) -> np.ndarray:
        """A matrix (2, 3) from the frame to a window, around the box if there is one, mirrored half of the time."""
        size = np.array(self.size)
        if box is not None and self.object_height:
            scale = log_uniform(rng, *self.object_height) / max(box[3] - box[1], 1)
        else:
            scale = log_uniform(rng, *self.short_side) / frame_size.min()
        if box is not None and (self.object_height or rng.random() < self.on_object):
            corner = (box[:2] + box[2:]) / 2 * scale - rng.uniform(0.2, 0.8, size=2) * size
        else:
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


def objects_of(rows: Rows, ignored: Rows) -> Objects:
    """One frame's labels, with the ignored boxes as regions."""
    rows = rows[is_proper(rows.boxes)]
    return Objects(
        torch.tensor(rows.boxes, dtype=torch.float32),
        torch.tensor(rows.classes, dtype=torch.long),
        torch.tensor(rows.ids, dtype=torch.long),
        doubtful=torch.zeros(0, 4),
        regions=torch.tensor(ignored.boxes, dtype=torch.float32),
    )


class Domain:
    """The frames of some videos, drawn in a shuffled order that depends on the seed alone.

    Args:
        videos: see ``open_videos``.
        window: see ``Window``.
        classes: the model's class names.
        labelled: whether to read the labels. If not, no label file is opened.
        max_gap: the most frames between the two of a pair.
        max_seconds: the same as a time, in its place.
        guided: whether the labels choose frames and windows. If not, these are as without labels, and no box has an id.
    """

    def __init__(
        self,
        videos: Many[dict[str, Any]],
        window: dict[str, Any],
        classes: Many[str],
        labelled: bool,
        max_gap: int = 1,
        max_seconds: float | None = None,
        guided: bool = True,
    ) -> None:
        self.sequences = open_videos(videos, labelled=labelled)
        self.window, self.max_gap, self.max_seconds = Window(**window), max_gap, max_seconds
        self.labels = [sequence.with_classes(classes).labels() for sequence in self.sequences] if labelled else None
        self.guided = labelled and guided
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
        objects = objects_of(self.labels[video].objects.at(number), self.labels[video].ignored.at(number))
        return objects if self.guided else replace(objects, ids=torch.full_like(objects.ids, -1))

    def _nearby(self, video: int, number: int, rng: Generator) -> int:
        """Another frame, which has one of this one's identities if the labels guide. Failing that, this one."""
        sequence = self.sequences[video]
        gap = self.max_gap if self.max_seconds is None else max(1, round(self.max_seconds * sequence.fps))
        near = np.arange(max(sequence.first, number - gap), min(sequence.last, number + gap) + 1)
        if self.labels and self.guided:
            rows = self.labels[video].objects.between(near[0], near[-1])
            near = np.unique(rows.frames[np.isin(rows.ids, rows.at(number).ids)])
        return int(rng.choice(near[near != number] if len(near) > 1 else [number]))

    def pair(self, seed: int, index: int, rng: Generator) -> list[tuple[View, Objects | None]]:
        """The ``index``-th key frame and a nearby one, each through its window and with its labels."""
        position = self._shuffled(seed, index)
        video = int(np.searchsorted(self.starts, position, side="right")) - 1
        sequence = self.sequences[video]
        key = sequence.numbers[position - self.starts[video]]
        numbers = (key, self._nearby(video, key, rng))
        images = [sequence.read_frame(key)]
        images.append(images[0] if numbers[1] == key else sequence.read_frame(numbers[1]))
        objects = [self._objects(video, number) for number in numbers]
        size, boxes = np.array(images[0].shape[1::-1]), [None, None]
        if self.guided and objects[0] and objects[1] and len(objects[0].ids):
            identity = objects[0].ids[rng.integers(len(objects[0].ids))]
            boxes = [next(iter(each.boxes[each.ids == identity].numpy()), None) for each in (objects[0], objects[1])]
        first = self.window.draw(size, boxes[0], rng)
        matrices = first, first if self.window.shared else self.window.draw(size, boxes[1], rng)
        return list(zip(map(self.window.cut, images, matrices), objects, strict=True))
