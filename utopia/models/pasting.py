"""Pasting copies of a picture's objects elsewhere in it.

A still camera shows each object against one background, and its labels leave out most of those that are partly
hidden. Copies show the same objects in new places, and in front of their neighbours.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from utopia.geometry import areas, intersections
from utopia.structures import MIN_VISIBLE, Objects, View

MOST_COVERED = 0.8
BESIDE_SHARE = 0.6
PATCH_MARGIN = 1.1
# A copy fades out between the margin and these shares of its half width and half height.
SOLID = (0.75, 0.95)


def _place(donor: np.ndarray, host: np.ndarray, width: int, rng: np.random.Generator) -> np.ndarray:
    """A box of the donor's shape on about the host's row, where objects have the host's size."""
    sides = donor[2:] - donor[:2]
    sides = sides * np.clip((host[3] - host[1]) / sides[1] * rng.uniform(0.85, 1.15), 0.5, 2)
    beside = (host[0] + host[2]) / 2 + rng.choice([-1, 1]) * rng.uniform(0.4, 1.1) * sides[0]
    centre = beside if rng.random() < BESIDE_SHARE else rng.uniform(0, width)
    bottom = host[3] + rng.uniform(0, 0.4) * sides[1]
    return np.array([centre - sides[0] / 2, bottom - sides[1], centre + sides[0] / 2, bottom])


def _blend(canvas: Tensor, original: Tensor, donor: np.ndarray, box: np.ndarray, mirror: bool) -> None:
    """Draw the donor's part of the original (1, 3, H, W) into the box on the canvas (H, W, 3)."""
    places, opacity, spans = [], [], []
    for axis, length in enumerate(canvas.shape[1::-1]):
        centre, half = box[axis::2].mean(), np.ptp(box[axis::2]) / 2
        spans.append(
            slice(max(0, int(centre - PATCH_MARGIN * half)), min(length, int(centre + PATCH_MARGIN * half) + 1))
        )
        offsets = (torch.arange(spans[-1].start, spans[-1].stop, device=canvas.device) + 0.5 - centre) / half
        opacity.append(((PATCH_MARGIN - offsets.abs()) / (PATCH_MARGIN - SOLID[axis])).clamp(0, 1))
        direction = -1 if mirror and axis == 0 else 1
        places.append((donor[axis::2].sum() + direction * offsets * np.ptp(donor[axis::2])) / length - 1)
    grid = torch.stack(torch.meshgrid(*places, indexing="xy"), dim=2)[None]
    patch = functional.grid_sample(original, grid, padding_mode="border", align_corners=False)[0].permute(1, 2, 0)
    region = canvas[spans[1], spans[0]]
    region.copy_(region.float().lerp(patch, (opacity[1][:, None] * opacity[0])[..., None]).round())


class _Copy(NamedTuple):
    donor: int  # among the view's objects
    box: np.ndarray  # (4,)
    mirror: bool


def _shown_alone(view: View, boxes: np.ndarray) -> np.ndarray:
    """Which boxes (N, 4) the view shows whole, and with little of any other."""
    shared = intersections(boxes[:, None], np.r_[boxes, view.hidden.cpu().numpy()]).sum(axis=1) - areas(boxes)
    whole = intersections(boxes, view.extent.cpu().numpy()) >= 0.98 * areas(boxes)
    return whole & (boxes[:, 2:] - boxes[:, :2] >= 2).all(axis=1) & (shared < 0.25 * areas(boxes))


def _in_view(boxes: np.ndarray, first: View, other: View) -> np.ndarray:
    """Boxes (N, 4) in the first view's pixels, in those of another view of its frame."""
    if other is first:
        return boxes
    return other.from_frame(first.to_frame(first.matrix.new_tensor(boxes))).cpu().double().numpy()


def _choose_copies(views: Sequence[View], labels: np.ndarray, attempts: int) -> list[_Copy]:
    """Places in the first view, whose objects are ``labels`` (N, 4), for donors that every view shows."""
    rng, first = np.random.default_rng(int(torch.randint(2**62, ()))), views[0]
    clean = np.flatnonzero(np.all([_shown_alone(view, _in_view(labels, first, view)) for view in views], axis=0))
    boxes, extent, copies = labels, first.extent.cpu().numpy()[0], []
    for donor in rng.choice(clean, attempts) if len(clean) else ():
        box = _place(labels[donor], labels[rng.integers(len(labels))], first.image.shape[1], rng)
        covers = (intersections(boxes, box) / areas(boxes)).max() >= MOST_COVERED
        if not covers and intersections(box, extent) > 0.6 * areas(box):
            copies.append(_Copy(donor, box, rng.random() < 0.5))
            boxes = np.r_[boxes, box[None]]
    return copies


def paste_same_copies(
    views: Sequence[View], objects: Sequence[Objects], attempts: int
) -> list[tuple[View, Objects, Tensor]]:
    """``paste_copies`` on views of one frame, which all get the same copies at the same places in that frame.

    A view that crops a copy away has it among the doubtful. Donors are counted among the first view's objects.
    """
    labels, pasted = objects[0].boxes.cpu().double().numpy(), []
    copies = _choose_copies(views, labels, attempts)
    donors = torch.tensor([each.donor for each in copies], dtype=torch.long, device=objects[0].ids.device)
    places = np.reshape([each.box for each in copies], (-1, 4))
    for view, own in zip(views, objects, strict=True):
        canvas, original = view.image.clone(), view.image.permute(2, 0, 1)[None].float()
        sources, boxes = _in_view(labels, views[0], view), _in_view(places, views[0], view)
        inside = intersections(boxes, view.extent.cpu().numpy()) / areas(boxes)
        for each, box, share in zip(copies, boxes, inside, strict=True):
            if share > 0:
                _blend(canvas, original, sources[each.donor], box, each.mirror)
        added, shown = own.boxes.new_tensor(boxes), torch.tensor(inside >= MIN_VISIBLE, device=donors.device)
        with_copies = replace(
            own,
            boxes=torch.cat([own.boxes, added[shown]]),
            classes=torch.cat([own.classes, objects[0].classes[donors[shown]]]),
            ids=torch.cat([own.ids, objects[0].ids[donors[shown]]]),
            doubtful=torch.cat([own.doubtful, added[~shown]]),
        )
        pasted.append((replace(view, image=canvas), with_copies, donors[shown]))
    return pasted


def paste_copies(view: View, objects: Objects, attempts: int) -> tuple[View, Objects, Tensor]:
    """Returns the new view, its objects with the K copies after them, and each copy's index (K,) in those objects.

    ``objects`` are in the view's pixels. The draws follow torch's global generator.
    """
    return paste_same_copies([view], [objects], attempts)[0]
