"""The augmentation set of OCA. Each view keeps the matrix that leads back to its frame, and what it hid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import torch
from mmdet.registry import TRANSFORMS
from numpy.random import Generator

from utopia.datasets.draws import log_uniform
from utopia.structures import View, move_boxes

PADDING = (114, 114, 114)
Augmentation = Callable[[View, Generator], View]
Range = tuple[float, float]


def plain_view(image: np.ndarray) -> View:
    """The identity view of an image (H, W, 3)."""
    height, width = image.shape[:2]
    return View(torch.from_numpy(image), torch.eye(2, 3), torch.tensor([[0.0, 0, width, height]]), torch.zeros(0, 4))


def warp(view: View, matrix: np.ndarray, size: tuple[int, int]) -> View:
    """Move a view by ``matrix`` (2, 3) onto a canvas of ``size`` (width, height)."""
    # Boxes count from a pixel's corner, OpenCV from its centre.
    for_centres = np.c_[matrix[:, :2], matrix[:, 2] + matrix[:, :2].sum(axis=1) / 2 - 0.5]
    image = cv2.warpAffine(view.image.numpy(), for_centres, size, borderValue=PADDING)
    move = torch.from_numpy(matrix).float()
    extent = torch.minimum(move_boxes(view.extent, move).clamp_min(0), torch.tensor([*size, *size]))
    combined = move @ torch.cat([view.matrix, torch.tensor([[0.0, 0, 1]])])
    return View(torch.from_numpy(image), combined, extent, move_boxes(view.hidden, move))


def _repaint(view: View, image: np.ndarray) -> View:
    return replace(view, image=torch.from_numpy(image.clip(0, 255).astype(np.uint8)))


@TRANSFORMS.register_module()
@dataclass(frozen=True)
class BlurView:
    """Gaussian blur; ``sigma`` is in pixels."""

    sigma: Range = (0.3, 2.0)

    def __call__(self, view: View, rng: Generator) -> View:
        return _repaint(view, cv2.GaussianBlur(view.image.numpy(), (0, 0), rng.uniform(*self.sigma)))


@TRANSFORMS.register_module()
@dataclass(frozen=True)
class NoiseView:
    """Gaussian noise; ``sigma`` is in grey levels."""

    sigma: Range = (2.0, 15.0)

    def __call__(self, view: View, rng: Generator) -> View:
        noise = rng.standard_normal(tuple(view.image.shape), dtype=np.float32) * rng.uniform(*self.sigma)
        return _repaint(view, view.image.numpy() + noise)


@TRANSFORMS.register_module()
@dataclass(frozen=True)
class ColourView:
    """Colour distortion. Each range is a factor; ``tint`` is drawn for each channel."""

    brightness: Range = (0.6, 1.4)
    contrast: Range = (0.6, 1.4)
    saturation: Range = (0.5, 1.5)
    tint: Range = (0.85, 1.15)

    def __call__(self, view: View, rng: Generator) -> View:
        image = view.image.numpy()
        saturation, contrast = log_uniform(rng, *self.saturation), log_uniform(rng, *self.contrast)
        mixing = contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
        grey = np.full(3, (1 - contrast) * np.mean(cv2.mean(image)[:3]))
        gains = log_uniform(rng, *self.brightness) * rng.uniform(*self.tint, size=(3, 1))
        return _repaint(view, cv2.transform(image, gains * np.c_[mixing, grey]))


@TRANSFORMS.register_module()
@dataclass(frozen=True)
class CutMixView:
    """Paste a patch from elsewhere in the picture over it. ``side`` is the patch's share of each dimension."""

    side: Range = (0.15, 0.4)

    def __call__(self, view: View, rng: Generator) -> View:
        canvas = np.array([view.image.shape[1], view.image.shape[0]])
        width, height = np.maximum(1, rng.uniform(*self.side, size=2) * canvas).astype(int)
        (left, top), (from_left, from_top) = rng.integers(canvas - (width, height) + 1, size=(2, 2))
        image = view.image.clone()
        patch = view.image[from_top : from_top + height, from_left : from_left + width]
        image[top : top + height, left : left + width] = patch
        box = torch.tensor([[left, top, left + width, top + height]], dtype=torch.float32)
        return replace(view, image=image, hidden=torch.cat([view.hidden, box]))


@TRANSFORMS.register_module()
@dataclass(frozen=True)
class AffineView:
    """Zoom, turn, shift and mirror about the centre. ``shift`` is a share of the size, ``flip`` a probability."""

    scale: Range = (0.8, 1.25)
    degrees: float = 0.0
    shift: float = 0.05
    flip: float = 0.5

    def __call__(self, view: View, rng: Generator) -> View:
        height, width = view.image.shape[:2]
        size = np.array([width, height])
        linear = cv2.getRotationMatrix2D((0, 0), rng.uniform(-1, 1) * self.degrees, log_uniform(rng, *self.scale))[
            :, :2
        ]
        linear = linear * (-1 if rng.random() < self.flip else 1, 1)
        shift = size / 2 - linear @ size / 2 + rng.uniform(-self.shift, self.shift, size=2) * size
        return warp(view, np.c_[linear, shift], (width, height))


class ViewSet:
    """A set to draw views from. Each member is a list of augmentations applied in turn; ``[]`` is the identity."""

    def __init__(self, members: Sequence[Sequence[dict[str, Any]]]) -> None:
        self.members: list[list[Augmentation]] = [[TRANSFORMS.build(step) for step in member] for member in members]

    def draw(self, view: View, rng: Generator) -> View:
        for augment in self.members[rng.integers(len(self.members))]:
            view = augment(view, rng)
        return view
