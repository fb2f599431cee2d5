"""Object Consistency Agreement: what two views of one frame agree on (Eq. 9 to 11)."""

from dataclasses import dataclass

import torch
from mmdet.registry import TASK_UTILS
from torch import Tensor
from torchvision.ops import box_iou, generalized_box_iou, nms

from utopia.structures import Objects, View


def _in_frame(detections: Tensor, view: View) -> Tensor:
    return torch.cat([view.to_frame(detections[:, :4]), detections[:, 4:]], dim=1)


def agreement_loss(boxes: tuple[Tensor, Tensor], views: tuple[View, View]) -> Tensor:
    """Eq. 10, in both directions, for the boxes (N, 4) and (M, 4) detected in two views, in each view's pixels.

    A box that the other view does not show has no counterpart and is left out. No boxes give 0.
    """
    first, second = (view.to_frame(found) for found, view in zip(boxes, views, strict=True))
    agreement = generalized_box_iou(first, second)
    if agreement.numel() == 0:
        return agreement.sum()
    best = torch.cat([agreement.amax(dim=1), agreement.amax(dim=0)])
    counted = torch.cat([views[1].shows(first.detach()), views[0].shows(second.detach())])
    return ((1 - best) * counted).sum() / counted.sum().clamp_min(1)


@TASK_UTILS.register_module()
@dataclass(frozen=True)
class AgreementLabeller:
    """Eq. 11: pseudo-labels from the detections that two views agree on.

    Args:
        score_threshold: the mean score that an agreeing pair needs to become a label.
        doubt_threshold: a detection from this score up that is not confirmed stays out of the loss.
        min_giou: the GIoU above which two detections of one class agree.
        nms_iou: a detection of any class that overlaps a better label by more than this is its duplicate, and so
            background. Duplicates that became labels would multiply.
    """

    score_threshold: float = 0.3
    doubt_threshold: float = 0.1
    min_giou: float = 0.4
    nms_iou: float = 0.5

    def __call__(self, detections: tuple[Tensor, Tensor], views: tuple[View, View]) -> Objects:
        """Detections are rows ``x1 y1 x2 y2 score class`` in each view's pixels; the labels are in the frame's."""
        first, second = (_in_frame(found, view) for found, view in zip(detections, views, strict=True))
        labels = self.confirm(first, second)
        candidates = torch.cat([first, second])
        candidates = candidates[candidates[:, 4] >= self.doubt_threshold, :4]
        explained = (box_iou(candidates, labels[:, :4]) > self.nms_iou).any(dim=1)
        classes = labels[:, 5].long()
        # Nothing can be confirmed where one view is pasted over.
        unseen = torch.cat([view.to_frame(view.hidden) for view in views])
        return Objects(labels[:, :4], classes, torch.full_like(classes, -1), candidates[~explained], unseen)

    def confirm(self, first: Tensor, second: Tensor) -> Tensor:
        """The means of the agreeing pairs among two views' detections, all in the frame's pixels."""
        if not len(first) or not len(second):
            return first[:0]
        agreement = generalized_box_iou(first[:, :4], second[:, :4])
        best, partner = agreement.masked_fill(first[:, 5, None] != second[:, 5], -1).max(dim=1)
        merged = (first + second[partner]) / 2
        merged = merged[(best > self.min_giou) & (merged[:, 4] >= self.score_threshold)]
        return merged[nms(merged[:, :4], merged[:, 4], self.nms_iou)]
