"""What the student should answer on a crop, and how far it is from that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from utopia.adapting.crops import Crop, Labelled
from utopia.adapting.network import Maps, cell_centres
from utopia.detection.student import STRIDE
from utopia.geometry import to_centres
from utopia.models.embedding_losses import multi_positive_loss

# The bump of score around a centre has this share of the box's sides as its deviation.
SPREAD, LEAST_SPREAD = 0.13, 0.5 * STRIDE
LEAST_BUMP = 0.1
BOX_WEIGHT, EMBEDDING_WEIGHT, TEMPERATURE = 3.0, 0.1, 0.1


class Targets(NamedTuple):
    """For one crop or a batch.

    Attributes:
        scores, counted: (C, h, w) the score to learn, and whether that is known.
        boxes, box_weights: (h, w, 4) the box of each cell's nearest object, and (h, w) weights that sum to 1 for each.
    """

    scores: np.ndarray
    counted: np.ndarray
    boxes: np.ndarray
    box_weights: np.ndarray


def _bumps(boxes: np.ndarray, cells: int) -> np.ndarray:
    """(N, h, w) a Gaussian around each box's centre, whose highest cell is 1."""
    centred = to_centres(boxes)[:, :, None]
    offsets = ((np.arange(cells) + 0.5) * STRIDE - centred[:, :2]) / np.maximum(SPREAD * centred[:, 2:], LEAST_SPREAD)
    squares = offsets**2
    across, down = np.exp((squares.min(axis=2, keepdims=True) - squares) / 2).transpose(1, 0, 2)
    return down[:, :, None] * across[:, None]


def targets_of(labels: Labelled, cells: int) -> Targets:
    """For a square crop of this many cells a side."""
    scores, unknown = np.zeros((len(labels.known), cells, cells)), np.zeros((cells, cells), bool)
    centres = to_centres(labels.doubtful)
    cores = np.c_[centres[:, :2] - centres[:, 2:] / 4, centres[:, :2] + centres[:, 2:] / 4]
    for box in np.r_[labels.regions, cores] / STRIDE:
        left, top, right, bottom = np.r_[np.floor(box[:2]), np.ceil(box[2:])].clip(0, cells).astype(int)
        unknown[top:bottom, left:right] = True
    boxes, weights = np.zeros((cells, cells, 4)), np.zeros((cells, cells))
    if len(labels.boxes):
        bumps = _bumps(labels.boxes, cells)
        for index in np.unique(labels.classes):
            scores[index] = bumps[labels.classes == index].max(axis=0)
        owners, weights = bumps.argmax(axis=0), bumps.max(axis=0)
        weights = np.where(weights >= LEAST_BUMP, weights, 0)
        boxes, weights = labels.boxes[owners], weights / np.bincount(owners.flat, weights.flat)[owners].clip(1)
    counted = (labels.known[:, None, None] & ~unknown) | (scores >= LEAST_BUMP)
    return Targets(*(each.astype(np.float32) for each in (scores, counted, boxes, weights)))


def student_losses(maps: Maps, crops: Sequence[Crop]) -> dict[str, Tensor]:
    device, cells = maps.logits.device, maps.logits.shape[-1]
    columns = zip(*(targets_of(crop.labels, cells) for crop in crops), strict=True)
    scores, counted, boxes, weights = (torch.from_numpy(np.stack(column)).to(device) for column in columns)
    objects = max(sum(len(crop.labels.boxes) for crop in crops), len(crops))
    # The quality focal loss.
    errors = functional.binary_cross_entropy_with_logits(maps.logits, scores, reduction="none")
    errors = errors * (maps.logits.sigmoid() - scores).square() * counted
    centres, distances, used = cell_centres(cells, cells, device), maps.distances.permute(0, 2, 3, 1), weights > 0
    predicted = torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], dim=3)
    misfits = generalized_box_iou_loss(predicted[used], boxes[used]) * weights[used]
    return {
        "loss_centres": errors.sum() / objects,
        "loss_boxes": BOX_WEIGHT * misfits.sum() / objects,
        "loss_embeddings": EMBEDDING_WEIGHT * _embedding_loss(maps.embeddings, crops),
    }


def _embedding_loss(embeddings: Tensor, crops: Sequence[Crop]) -> Tensor:
    """An object should be nearer to itself, in another crop or pasted, than to the others of its scene."""
    places = []
    for index, (_, labels, scene) in enumerate(crops):
        cells = (to_centres(labels.boxes)[:, :2] // STRIDE).clip(0, embeddings.shape[-1] - 1)
        places.append(np.c_[np.full((len(cells), 2), (index, scene)), labels.identities, cells][labels.identities >= 0])
    images, scenes, ids, xs, ys = torch.from_numpy(np.vstack(places).astype(np.int64)).to(embeddings.device).T
    vectors = functional.normalize(embeddings[images, :, ys, xs], dim=1)
    related, same = scenes[:, None] == scenes, ids[:, None] == ids
    others = ~torch.eye(len(ids), dtype=torch.bool, device=ids.device)
    return multi_positive_loss(vectors @ vectors.T / TEMPERATURE, related & same & others, related & ~same)
