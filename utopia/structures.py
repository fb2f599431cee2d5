"""What the data sets hand to the model: views of frames, and the boxes on them."""

from dataclasses import dataclass, fields, replace
from typing import Self

import torch
from torch import Tensor
from torchvision.ops import box_area

# An object that shows less of itself than this is neither a label nor background.
MIN_VISIBLE = 0.4


def move_boxes(boxes: Tensor, matrix: Tensor, back: bool = False) -> Tensor:
    """Move boxes (N, 4) by an affine ``matrix`` (2, 3), or undo that move.

    A box follows its inscribed ellipse. Following its corners would grow it under rotation, with no way back.
    """
    linear, shift = matrix[:, :2], matrix[:, 2]
    centres, squared_sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]).square()
    with torch.autocast(boxes.device.type, enabled=False):
        if back:
            centres, squared_sizes = (centres - shift) @ linear.inverse().T, squared_sizes @ linear.square().inverse().T
        else:
            centres, squared_sizes = centres @ linear.T + shift, squared_sizes @ linear.square().T
    halves = squared_sizes.clamp_min(1e-6).sqrt() / 2
    return torch.cat([centres - halves, centres + halves], dim=1)


def _share_inside(boxes: Tensor, regions: Tensor) -> Tensor:
    """The share (N,) of each box (N, 4) that the regions (K, 4) cover, if those do not overlap."""
    sides = torch.minimum(boxes[:, None, 2:], regions[:, 2:]) - torch.maximum(boxes[:, None, :2], regions[:, :2])
    return sides.clamp_min(0).prod(dim=2).sum(dim=1) / box_area(boxes).clamp_min(1e-6)


class _Tensors:
    def to(self, device: torch.device) -> Self:
        """A copy of this dataclass of tensors on ``device``."""
        return type(self)(*(getattr(self, field.name).to(device) for field in fields(self)))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Objects(_Tensors):
    """The labels or pseudo-labels of one frame. Boxes are x1 y1 x2 y2 in pixels, and may reach outside it."""

    boxes: Tensor  # (N, 4)
    classes: Tensor  # (N,)
    ids: Tensor  # (N,), -1 where the identity is unknown
    doubtful: Tensor  # (D, 4), perhaps objects: not background
    regions: Tensor  # (R, 4), unlabelled areas: nothing inside is background


@dataclass(frozen=True)
class View(_Tensors):
    """One augmented picture of a frame."""

    image: Tensor  # (H, W, 3), BGR, uint8
    matrix: Tensor  # (2, 3), from the frame's pixels to the view's
    extent: Tensor  # (1, 4), the part of the view that the frame fills
    hidden: Tensor  # (K, 4), patches pasted over the view

    def from_frame(self, boxes: Tensor) -> Tensor:
        return move_boxes(boxes, self.matrix)

    def to_frame(self, boxes: Tensor) -> Tensor:
        return move_boxes(boxes, self.matrix, back=True)

    def shows(self, boxes: Tensor) -> Tensor:
        """Which boxes (N, 4), in the frame's pixels, have not been cropped away or pasted over."""
        moved = self.from_frame(boxes)
        return _share_inside(moved, self.extent) - _share_inside(moved, self.hidden) >= MIN_VISIBLE

    def place(self, objects: Objects) -> Objects:
        """A frame's objects in this view's pixels. Those that it barely shows become doubtful."""
        boxes, shown = self.from_frame(objects.boxes), self.shows(objects.boxes)
        doubtful = torch.cat([self.from_frame(objects.doubtful), boxes[~shown]])
        return replace(
            objects,
            boxes=boxes[shown],
            classes=objects.classes[shown],
            ids=objects.ids[shown],
            doubtful=doubtful[_share_inside(doubtful, self.extent) > 0],
            regions=torch.cat([self.from_frame(objects.regions), self.hidden]),
        )


@dataclass(frozen=True)
class Frame:
    """A frame as the student sees it, with either its labels or the two views that the teacher labels it from."""

    views: tuple[View, ...]
    objects: Objects | None = None
    teacher_views: tuple[View, ...] = ()

    def to(self, device: torch.device) -> "Frame":
        return Frame(
            tuple(view.to(device) for view in self.views),
            self.objects and self.objects.to(device),
            tuple(view.to(device) for view in self.teacher_views),
        )


@dataclass(frozen=True)
class Sample:
    """One draw of Algorithm 1: a key frame and a nearby one from each domain."""

    source: tuple[Frame, Frame]
    target: tuple[Frame, ...]  # empty in the burn-in, and in arms that use no target
    adapting: bool  # false in the burn-in
