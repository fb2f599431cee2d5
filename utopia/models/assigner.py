"""Keep doubtful places out of the detection loss."""

from typing import Any

import torch
from mmdet.models.task_modules import AssignResult, MaxIoUAssigner
from mmdet.registry import TASK_UTILS
from mmdet.structures.bbox import bbox_overlaps
from mmengine.structures import InstanceData

REGION_COVER = 0.5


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
        if gt_instances_ignore is not None and len(gt_instances_ignore):
            priors, boxes = pred_instances.priors, gt_instances_ignore.bboxes
            excused = torch.where(
                gt_instances_ignore.is_region,
                bbox_overlaps(priors, boxes, mode="iof") > REGION_COVER,
                bbox_overlaps(priors, boxes) >= self.neg_iou_thr,
            )
            result.gt_inds.masked_fill_(excused.any(dim=1) & (result.gt_inds == 0), -1)
        return result
