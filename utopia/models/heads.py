"""mmdet's first stage and RoI extractor, with the same parameters and results, batched and with few device syncs."""

from typing import Any

import torch
from mmcv.ops import RoIAlign
from mmdet.models.dense_heads import RPNHead
from mmdet.models.roi_heads import SingleRoIExtractor
from mmdet.registry import MODELS
from torch import Tensor
from torchvision.ops import batched_nms, box_iou, nms

from utopia.errors import UtopiaError
from utopia.kernels.pooling import pyramid_roi_align
from utopia.kernels.sparse import with_sparse_backward

# The CPU compares every pair, so training's many proposals are worth splitting.
MOST_IN_ONE_CPU_NMS = 5000


def best_in_groups(boxes: Tensor, scores: Tensor, groups: Tensor, iou_threshold: float) -> Tensor:
    """Non-maximum suppression of (N, 4) boxes within each of their (N,) groups: indices, best first.

    torchvision's ``batched_nms`` loops over the groups of a large input, with two syncs for each.
    """
    if not len(boxes):
        return groups.long()
    if boxes.device.type == "cpu" and len(boxes) > MOST_IN_ONE_CPU_NMS:
        return batched_nms(boxes, scores, groups, iou_threshold)
    return nms(boxes + (groups * (boxes.max() - boxes.min() + 1))[:, None], scores, iou_threshold)


def voted(detections: Tensor, candidates: Tensor, least_iou: float) -> Tensor:
    """(N, 6) detections, each moved to the score-weighted mean of its class's (M, 6) candidates that overlap it."""
    near = (box_iou(detections[:, :4], candidates[:, :4]) >= least_iou) & (detections[:, 5:] == candidates[:, 5])
    weights = near * candidates[:, 4]
    totals = weights.sum(dim=1, keepdim=True)
    # An elementwise product stays in float32 under autocast. A box with no area overlaps not even itself.
    means = (weights[..., None] * candidates[:, :4]).sum(dim=1) / totals
    return torch.cat([torch.where(totals > 0, means, detections[:, :4]), detections[:, 4:]], dim=1)


@MODELS.register_module()
class ProposalHead(RPNHead):
    """``RPNHead`` with one convolution and sigmoid scores."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        square = all(across == down for across, down in self.prior_generator.strides)
        if self.num_convs != 1 or not self.use_sigmoid_cls or not square:
            raise UtopiaError("ProposalHead has one convolution, sigmoid scores and square cells; use type='RPNHead'.")

    def forward_single(self, level: Tensor) -> tuple[Tensor, ...]:
        return with_sparse_backward(self._predict, level, [*self.parameters()])

    def _predict(self, level: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.rpn_conv(level).relu_()
        return self.rpn_cls(hidden), self.rpn_reg(hidden)

    @torch.no_grad()
    def propose(
        self, objectness: list[Tensor], offsets: list[Tensor], size: tuple[int, int], settings: Any
    ) -> list[Tensor]:
        """Each image's proposals (P, 4), best first, from each level's (B, A, H, W) and (B, 4A, H, W) outputs."""
        generator, parts = self.prior_generator, []
        for level, (logits, deltas) in enumerate(zip(objectness, offsets, strict=True)):
            count, anchors, _, width = logits.shape
            logits = logits.permute(0, 2, 3, 1).flatten(1)
            logits, best = logits.topk(min(settings.nms_pre, logits.shape[1]))
            deltas = deltas.permute(0, 2, 3, 1).reshape(count, -1, 4).take_along_dim(best[..., None], dim=1)
            cells = best // anchors
            shifts = torch.stack([cells % width, cells // width] * 2, dim=2) * generator.strides[level][0]
            priors = generator.base_anchors[level].to(logits.device)[best % anchors] + shifts
            parts.append((priors, deltas, logits, torch.full_like(best, level)))
        priors, deltas, logits, levels = (torch.cat(column, dim=1) for column in zip(*parts, strict=True))
        boxes = self.bbox_coder.decode(priors.flatten(0, 1), deltas.flatten(0, 1), size).view_as(priors)
        return [
            image[best_in_groups(image, scores, groups, settings.nms.iou_threshold)[: settings.max_per_img]]
            for image, scores, groups in zip(boxes, logits, levels, strict=True)
        ]


@MODELS.register_module()
class PyramidRoIExtractor(SingleRoIExtractor):
    """``SingleRoIExtractor`` with square, aligned, averaging RoIAlign."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        layer = self.roi_layers[0]
        if not (
            type(layer) is RoIAlign and layer.aligned and layer.pool_mode == "avg" and len({*layer.output_size}) == 1
        ):
            raise UtopiaError(
                "PyramidRoIExtractor is square, aligned, averaging RoIAlign; use type='SingleRoIExtractor'."
            )

    def forward(self, feats: list[Tensor], rois: Tensor, roi_scale_factor: float | None = None) -> Tensor:
        layer, count = self.roi_layers[0], len(self.featmap_strides)
        # A box that is not finite comes with a loss that is not, which is what stops the run.
        levels = self.map_roi_levels(rois, count).clamp(0, count - 1)
        if roi_scale_factor is not None:
            rois = self.roi_rescale(rois, roi_scale_factor)
        size, ratio = layer.output_size[0], layer.sampling_ratio
        return pyramid_roi_align(feats[:count], self.featmap_strides, rois, levels, size, ratio)
