"""The student's training pictures: zoomed, turned and tinted crops of labelled frames, with objects pasted in."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from utopia.formats.images import read_image
from utopia.geometry import areas, intersections, to_centres

CROP_SIDE, ZOOM, STRETCH = 256, 1.35, 1.12
ON_OBJECT_SHARE = 0.75
# An object that a crop shows less of is neither object nor background.
SHOWN_SHARE = 0.6
PASTES, MOST_COVERED, BESIDE_SHARE = 3, 0.6, 0.6
# A pasted object fades out between these shares of its half sides.
SOLID, MARGIN = 0.85, 1.15
CACHED_FRAMES = 200
PADDING = (114, 114, 114)


def _no_boxes() -> np.ndarray:
    return np.zeros((0, 4))


@dataclass(frozen=True, eq=False)
class Labelled:
    """The labels of one picture. Boxes are (N, 4) x1 y1 x2 y2.

    Attributes:
        classes: (N,) indices.
        known: (C,) the classes whose objects are all there. The picture says nothing about the others.
        doubtful: boxes that may be objects.
        regions: areas that may hold any number of objects.
        ids: (N,) which object of its frame each one is, or None for all in order.
    """

    boxes: np.ndarray
    classes: np.ndarray
    known: np.ndarray
    doubtful: np.ndarray = field(default_factory=_no_boxes)
    regions: np.ndarray = field(default_factory=_no_boxes)
    ids: np.ndarray | None = None

    @property
    def identities(self) -> np.ndarray:
        return np.arange(len(self.boxes)) if self.ids is None else self.ids

    def mapped(self, matrix: np.ndarray) -> "Labelled":
        """Under a (2, 3) map that keeps boxes upright."""

        def move(boxes: np.ndarray) -> np.ndarray:
            corners = boxes.reshape(-1, 2, 2) @ matrix[:, :2].T + matrix[:, 2]
            return np.sort(corners, axis=1).reshape(-1, 4)

        return replace(self, boxes=move(self.boxes), doubtful=move(self.doubtful), regions=move(self.regions))

    def scaled(self, factor: float) -> "Labelled":
        return self.mapped(np.eye(2, 3) * factor)


@dataclass(frozen=True, eq=False)
class Example:
    """A stored frame with labels in units of its shorter side."""

    file: Path
    labels: Labelled


class Crop(NamedTuple):
    """A (S, S, 3) BGR uint8 picture. Crops of one ``scene`` share identities, and -1 is a stranger's."""

    image: np.ndarray
    labels: Labelled
    scene: int


def turns_freely(boxes: np.ndarray) -> bool:
    """Whether these objects may be seen any way up. Those that stand or lie on the ground are all tall or all wide."""
    shapes = np.log((boxes[:, 3] - boxes[:, 1]) / (boxes[:, 2] - boxes[:, 0]))
    # The three added to the count keep a few animals that happen to lie alike from passing for upright.
    return bool(max((shapes > 0.3).sum(), (shapes < -0.3).sum()) < 0.75 * (len(shapes) + 3))


class Cropper:
    """Draws crops of frames at about ``short_side`` pixels. With ``turning``, they come any way up."""

    def __init__(self, short_side: int, turning: bool) -> None:
        self.short_side, self.turning = short_side, turning
        self._read = functools.lru_cache(CACHED_FRAMES)(self._load)

    def _load(self, file: Path) -> np.ndarray:
        image = read_image(file)
        # Warping does not smooth, so it must not have far to shrink.
        factor = min(1, self.short_side * ZOOM**0.5 / min(image.shape[:2]))
        return cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)

    def _linear_map(self, rng: np.random.Generator, scale: float) -> np.ndarray:
        signs = rng.choice([-1, 1], 2) if self.turning else np.array([rng.choice([-1, 1]), 1])
        matrix = np.diag(signs * scale * STRETCH ** (rng.uniform(-0.5, 0.5) * np.array([1, -1])))
        return matrix[::-1] if self.turning and rng.random() < 0.5 else matrix

    def pair(self, example: Example, donors: list[Example], scene: int, rng: np.random.Generator) -> list[Crop]:
        """Two crops of a frame, with copies of its objects and of those of ``donors`` pasted in."""
        crops = []
        for _ in range(2):
            image, labels = self._crop(example, rng)
            for _ in range(rng.integers(2 * PASTES)):
                donor = example if rng.random() < 0.5 else donors[rng.integers(len(donors))]
                labels = self._paste(image, labels, donor, donor is example, rng)
            crops.append(Crop(_tinted(image, rng), labels, scene))
        return crops

    def _crop(self, example: Example, rng: np.random.Generator) -> tuple[np.ndarray, Labelled]:
        image = self._read(example.file)
        size, labels = np.array(image.shape[1::-1]), example.labels.scaled(min(image.shape[:2]))
        scale = self.short_side / size.min() * ZOOM ** rng.uniform(-1, 1)
        reach = CROP_SIDE / 2 / scale
        centre = rng.uniform(0, size)
        if len(labels.boxes) and rng.random() < ON_OBJECT_SHARE:
            centre = to_centres(rng.choice(labels.boxes))[:2] + rng.uniform(-0.8, 0.8, 2) * reach
        centre = centre.clip(np.minimum(0.85 * reach, size / 2), np.maximum(size - 0.85 * reach, size / 2))
        linear = self._linear_map(rng, scale)
        matrix = np.c_[linear, CROP_SIDE / 2 - linear @ centre]
        labels = labels.mapped(matrix)
        shown = intersections(labels.boxes, np.array([0, 0, CROP_SIDE, CROP_SIDE])) / areas(labels.boxes)
        kept = shown >= SHOWN_SHARE
        return _warp(image, matrix, (CROP_SIDE, CROP_SIDE)), replace(
            labels,
            boxes=labels.boxes[kept],
            classes=labels.classes[kept],
            ids=labels.identities[kept],
            regions=np.r_[labels.regions, labels.boxes[~kept & (shown > 0)]],
        )

    def _paste(
        self, canvas: np.ndarray, labels: Labelled, donor: Example, same_scene: bool, rng: np.random.Generator
    ) -> Labelled:
        """Draw one of the donor's objects on the canvas, unless it would hide another or bring one along."""
        if not len(donor.labels.boxes):
            return labels
        image, index = self._read(donor.file), rng.integers(len(donor.labels.boxes))
        source = donor.labels.scaled(min(image.shape[:2]))
        box, others = source.boxes[index], np.r_[source.boxes, source.doubtful, source.regions]
        cut = (box[:2] < 1).any() or (box[2:] > np.array(image.shape[1::-1]) - 1).any()
        if cut or intersections(others, box).sum() > 1.2 * areas(box):
            return labels
        linear = self._linear_map(rng, self.short_side / min(image.shape[:2]) * ZOOM ** rng.uniform(-1, 1))
        half, centre = np.abs(linear @ (box[2:] - box[:2])) / 2, rng.uniform(0, CROP_SIDE, 2)
        if len(labels.boxes) and rng.random() < BESIDE_SHARE:
            host = to_centres(rng.choice(labels.boxes))
            centre = host[:2] + rng.uniform(-1, 1, 2) * (half + host[2:] / 2) * (1.2, 1.2 if self.turning else 0.4)
        placed = np.r_[centre - half, centre + half]
        shown = intersections(placed, np.array([0, 0, CROP_SIDE, CROP_SIDE])) / areas(placed)
        if shown < SHOWN_SHARE or (intersections(labels.boxes, placed) > MOST_COVERED * areas(labels.boxes)).any():
            return labels
        first, last = ((centre + sign * (MARGIN * half + 1)).clip(0, CROP_SIDE).astype(int) for sign in (-1, 1))
        patch = _warp(image, np.c_[linear, centre - first - linear @ to_centres(box)[:2]], last - first)
        across, down = (
            ((MARGIN - np.abs(np.arange(*ends) + 0.5 - middle) / reach) / (MARGIN - SOLID)).clip(0, 1)
            for *ends, middle, reach in zip(first, last, centre, half, strict=True)
        )
        opacity = np.outer(down, across).astype(np.float32)
        target = canvas[first[1] : last[1], first[0] : last[0]]
        target[:] = cv2.blendLinear(patch, target, opacity, 1 - opacity)
        return replace(
            labels,
            boxes=np.r_[labels.boxes, placed[None]],
            classes=np.r_[labels.classes, source.classes[index]],
            ids=np.r_[labels.identities, source.identities[index] if same_scene else -1],
        )


def _warp(image: np.ndarray, matrix: np.ndarray, size: Sequence[int] | np.ndarray) -> np.ndarray:
    """``matrix`` maps boxes, whose pixels' centres lie at halves. OpenCV's lie at whole numbers."""
    centred = np.c_[matrix[:, :2], matrix[:, 2] + matrix[:, :2].sum(axis=1) / 2 - 0.5]
    return cv2.warpAffine(image, centred, (int(size[0]), int(size[1])), borderValue=PADDING)


def _tinted(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    saturation, contrast = rng.uniform(0.6, 1.4), rng.uniform(0.7, 1.3)
    mixing = (saturation * np.eye(3) + (1 - saturation) / 3) * contrast * rng.uniform(0.92, 1.08, (3, 1))
    offset = np.mean(cv2.mean(image)[:3]) * (rng.uniform(0.75, 1.25) - contrast)
    image = cv2.transform(image, np.c_[mixing, np.full(3, offset)])
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.1)) if rng.random() < 0.25 else image
