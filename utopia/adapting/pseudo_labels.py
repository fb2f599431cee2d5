"""The teacher's two views of a frame, and the labels that they agree on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from utopia.adapting.crops import Labelled
from utopia.datasets.views import plain_view
from utopia.detection.tiling import Detect, zoom_in
from utopia.geometry import areas
from utopia.models.agreement import AgreementLabeller

LIKELY_SCORE, POSSIBLE_SCORE = 0.4, 0.1
# Objects below this share of the frame's shorter side gain from tiles. It is COCO's "large" at DETR's input size.
SMALL_SHARE = 0.12
# A teacher is sure of large, clear objects and unsure in a crowd, so the bar for a label follows the square of its
# typical score.
SHARE_OF_TYPICAL_SCORE, LOWEST_LABEL_SCORE = 0.65, 0.25
# Boxes from these shares of the bar stay out of the loss. The unsure boxes of a teacher that is sure of most objects
# are mostly clutter, and clutter that is sometimes a label and never background would be learnt as an object.
DOUBT_SHARE, SURE_TEACHERS_DOUBT_SHARE, SURE_TEACHERS_BAR = 0.5, 0.9, 0.5


class TeacherViews(NamedTuple):
    """(N, 6) detections in a frame's pixels, in two views that are to agree."""

    first: np.ndarray
    second: np.ndarray


def mirrored(rows: np.ndarray, width: int) -> np.ndarray:
    return np.c_[width - rows[:, 2], rows[:, 1], width - rows[:, 0], rows[:, 3:]]


def look_twice(glance: Detect, image: np.ndarray) -> TeacherViews:
    """The frame is one view. The other is its mirror image, in zoomed tiles if the objects are small or many."""
    (plain, crowded), mirror, width = glance(image), image[:, ::-1], image.shape[1]
    sizes = np.sqrt(areas(plain[plain[:, 4] >= LIKELY_SCORE, :4]))
    if len(sizes) and not crowded and np.median(sizes) >= SMALL_SHARE * min(image.shape[:2]):
        return TeacherViews(mirrored(glance(mirror)[0], width), plain)
    zoomed = mirrored(zoom_in(glance, mirror, mirrored(plain, width)), width)
    if (zoomed[:, 4] >= LIKELY_SCORE).sum() > 2 * (plain[:, 4] >= POSSIBLE_SCORE).sum():
        # Most objects are too small to show in the whole frame, so only other tiles can confirm them.
        return TeacherViews(zoomed, zoom_in(glance, image, plain))
    return TeacherViews(zoomed, plain)


def _tensors(views: TeacherViews) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.tensor(views.first, dtype=torch.float32), torch.tensor(views.second, dtype=torch.float32)


def label_threshold(frames: Sequence[TeacherViews]) -> float:
    """The mean score that two agreeing detections need in this video."""
    lenient = AgreementLabeller(score_threshold=POSSIBLE_SCORE)
    scores = torch.cat([lenient.confirm(*_tensors(views))[:, 4] for views in frames])
    return max(LOWEST_LABEL_SCORE, SHARE_OF_TYPICAL_SCORE * float(scores.median().nan_to_num()) ** 2)


def confirmed(views: TeacherViews, threshold: float, known: np.ndarray) -> Labelled:
    """A frame's pseudo-labels, for the (C,) ``known`` classes."""
    doubt_share = SURE_TEACHERS_DOUBT_SHARE if threshold >= SURE_TEACHERS_BAR else DOUBT_SHARE
    labeller = AgreementLabeller(threshold, doubt_share * threshold, nms_iou=0.6)
    unmoved = plain_view(np.zeros((1, 1, 3), np.uint8))
    objects = labeller(_tensors(views), (unmoved, unmoved))
    return Labelled(objects.boxes.double().numpy(), objects.classes.numpy(), known, objects.doubtful.double().numpy())
