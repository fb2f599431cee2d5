"""Pasting copies of a picture's objects elsewhere in it.

A still camera shows each object against one background, and its labels leave out most of those that are partly
hidden. Copies show the same objects in new places, and in front of their neighbours.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from utopia.geometry import areas, intersections
from utopia.structures import Objects, View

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


def paste_copies(view: View, objects: Objects, attempts: int) -> tuple[View, Objects, Tensor]:
    """Returns the new view, its objects with the K copies after them, and each copy's index (K,) in those objects.

    ``objects`` are in the view's pixels. The draws follow torch's global generator.
    """
    rng, boxes = np.random.default_rng(int(torch.randint(2**62, ()))), objects.boxes.cpu().double().numpy()
    extent, hidden = view.extent.cpu().numpy(), view.hidden.cpu().numpy()
    # A donor's box must show the donor alone, and all of it.
    shared = intersections(boxes[:, None], np.r_[boxes, hidden]).sum(axis=1) - areas(boxes)
    whole = (intersections(boxes, extent) >= 0.98 * areas(boxes)) & (boxes[:, 2:] - boxes[:, :2] >= 2).all(axis=1)
    clean = np.flatnonzero(whole & (shared < 0.25 * areas(boxes)))
    canvas, original, donors = view.image.clone(), view.image.permute(2, 0, 1)[None].float(), []
    for donor in rng.choice(clean, attempts) if len(clean) else ():
        box = _place(boxes[donor], boxes[rng.integers(len(objects.boxes))], canvas.shape[1], rng)
        if (intersections(boxes, box) / areas(boxes)).max() < MOST_COVERED and intersections(
            box, extent[0]
        ) > 0.6 * areas(box):
            _blend(canvas, original, boxes[donor], box, mirror=rng.random() < 0.5)
            boxes = np.r_[boxes, box[None]]
            donors.append(donor)
    indices = torch.tensor(donors, dtype=torch.long, device=canvas.device)
    classes, ids = (torch.cat([column, column[indices]]) for column in (objects.classes, objects.ids))
    pasted = replace(objects, boxes=objects.boxes.new_tensor(boxes), classes=classes, ids=ids)
    return replace(view, image=canvas), pasted, indices
