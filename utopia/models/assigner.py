"""Keep doubtful places out of the detection loss."""

from typing import Any

import torch
from mmdet.models.task_modules import AssignResult, MaxIoUAssigner
from mmdet.registry import TASK_UTILS
from mmdet.structures.bbox import bbox_overlaps
from mmengine.structures import InstanceData

REGION_COVER = 0.5
# A crowd has hundreds of doubtful boxes, and a large window 300,000 anchors.
BOXES_AT_ONCE = 64


@TASK_UTILS.register_module()
class DoubtAssigner(MaxIoUAssigner):
    """Like ``MaxIoUAssigner``, but ignored boxes only ever excuse background.

    mmdet's own rule also drops the positives near an ignored box, which in a crowd is most of them. Ignored
    instances have ``bboxes`` (N, 4) and ``is_region`` (N,). A doubtful object excuses the priors that would not be
    background if it were real; a region excuses those that lie mostly inside it.
    """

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
                part_is_region,
                bbox_overlaps(priors, part, mode="iof") > REGION_COVER,
                bbox_overlaps(priors, part) >= self.neg_iou_thr,
            )
            result.gt_inds.masked_fill_(excused.any(dim=1) & (result.gt_inds == 0), -1)
        return result
