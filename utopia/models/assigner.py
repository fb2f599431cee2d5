"""Keep doubtful places out of the detection loss."""

from typing import Any

import numpy as np
import torch
from mmdet.models.task_modules import AssignResult, MaxIoUAssigner
from mmdet.registry import TASK_UTILS
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import box_area

REGION_COVER = 0.5
# A crowd has hundreds of doubtful boxes, and a large window 300,000 anchors.
BOXES_AT_ONCE = 64


def _intersections(boxes: Tensor, priors: Tensor) -> Tensor:
    """The areas (N, P) that boxes (N, 4) share with priors (P, 4). mmdet's (N, P, 2) arrays are far slower."""
    edges = priors.T.contiguous()
    width, height = (
        torch.minimum(boxes[:, axis + 2, None], edges[axis + 2]).sub_(torch.maximum(boxes[:, axis, None], edges[axis]))
        for axis in (0, 1)
    )
    return width.relu_().mul_(height.relu_())


def _iou(boxes: Tensor, priors: Tensor) -> Tensor:
    shared = _intersections(boxes, priors)
    return shared.div_((box_area(boxes)[:, None] + box_area(priors)).sub_(shared).clamp_min_(1e-6))


@TASK_UTILS.register_module()
class DoubtAssigner(MaxIoUAssigner):
    """Like ``MaxIoUAssigner``, but ignored boxes only ever excuse background.

    mmdet's own rule also drops the positives near an ignored box, which in a crowd is most of them. Ignored
    instances have ``bboxes`` (N, 4) and ``is_region`` (N,). A doubtful object excuses the priors that would not be
    background if it were real; a region excuses those that lie mostly inside it.
    """

    def __init__(self, *thresholds: float, **options: Any) -> None:
        super().__init__(*thresholds, **options)
        self.iou_calculator = _iou

    def assign(
        self,
        pred_instances: InstanceData,
        gt_instances: InstanceData,
        gt_instances_ignore: InstanceData | None = None,
        **options: Any,
    ) -> AssignResult:
        result = super().assign(pred_instances, gt_instances, **options)
        if gt_instances_ignore is None:
            return result
        priors, boxes, is_region = pred_instances.priors, gt_instances_ignore.bboxes, gt_instances_ignore.is_region
        for part, part_is_region in zip(boxes.split(BOXES_AT_ONCE), is_region.split(BOXES_AT_ONCE), strict=True):
            excused = torch.where(
                part_is_region[:, None],
                _intersections(part, priors) > REGION_COVER * box_area(priors),
                _iou(part, priors) >= np.max(self.neg_iou_thr),
            )
            result.gt_inds.masked_fill_(excused.any(dim=0) & (result.gt_inds == 0), -1)
        return result
