"""Faster R-CNN by a quicker route than mmdet's own, to the same detections."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from mmdet.models.detectors import FasterRCNN
from mmdet.models.roi_heads import BBoxHead, ConvFCBBoxHead, Shared2FCBBoxHead, Shared4Conv1FCBBoxHead, StandardRoIHead
from mmdet.models.task_modules import OHEMSampler, SamplingResult
from mmdet.structures.bbox import bbox2roi
from mmengine.structures import InstanceData
from torch import Tensor

from utopia.kernels.precision import Float32Linear, dense_precision
from utopia.models.detectors.base import DETECTION_SCORE, DetectorStep, Features, as_instances, sample_proposals
from utopia.models.heads import ProposalHead, best_in_groups, voted
from utopia.structures import Objects

PLAIN_BOX_HEADS = (BBoxHead, ConvFCBBoxHead, Shared2FCBBoxHead, Shared4Conv1FCBBoxHead)
DETECTION_NMS_IOU = 0.5


def _is_plain(settings: Any, limit: str) -> bool:
    """Whether a stage's settings ask for positive limits and ordinary suppression, and nothing else."""
    return (
        set(settings) == {limit, "max_per_img", "nms"}
        and min(settings[limit], settings.max_per_img - 1) >= 0
        and settings.nms == {"type": "nms", "iou_threshold": (settings.nms or {}).get("iou_threshold")}
    )


def is_plain_faster_rcnn(detector: Any) -> bool:
    """Whether ``FastFasterRCNN`` runs all that this detector has."""
    if type(detector) is not FasterRCNN or type(detector.roi_head) is not StandardRoIHead:
        return False
    roi_head, box_head = detector.roi_head, detector.roi_head.bbox_head
    proposing = [detector.test_cfg.rpn, (detector.train_cfg or {}).get("rpn_proposal", detector.test_cfg.rpn)]
    return (
        type(detector.rpn_head) is ProposalHead
        and type(box_head) in PLAIN_BOX_HEADS
        and box_head.with_cls
        and box_head.with_reg
        and type(box_head.fc_cls) is type(box_head.fc_reg) is torch.nn.Linear
        and not (box_head.custom_cls_channels or roi_head.with_shared_head)
        and not isinstance(roi_head.bbox_sampler, OHEMSampler)
        and all(_is_plain(each, "nms_pre") and each.nms_pre > 0 for each in proposing)
        and _is_plain(detector.test_cfg.rcnn, "score_thr")
    )


@dataclass
class FastFasterRCNN:
    """A ``TrainableDetector`` that batches both stages. See ``TrackingNetwork`` for the arguments."""

    detector: Any
    precision: str
    refinements: int
    voting_iou: float | None

    def __post_init__(self) -> None:
        head = self.detector.roi_head.bbox_head
        head.fc_cls.__class__ = head.fc_reg.__class__ = Float32Linear

    def _first_stage(self, features: Features) -> tuple[list[Tensor], list[Tensor]]:
        """Each level's objectness (B, anchors, H, W) and offsets (B, 4 * anchors, H, W)."""
        with dense_precision(self.precision, features.pixels.device):
            objectness, offsets = self.detector.rpn_head(features.pyramid)
        return [level.float() for level in objectness], [level.float() for level in offsets]

    def _test_proposals(self, features: Features) -> list[Tensor]:
        return self.detector.rpn_head.propose(*self._first_stage(features), features.size, self.detector.test_cfg.rpn)

    def _second_stage(self, features: Features, rois: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (R, classes + 1) and offsets (R, 4 * classes) of RoIs (R, 5); (R, 4) if classes share a box."""
        extractor = self.detector.roi_head.bbox_roi_extractor
        pooled = extractor(features.pyramid[: extractor.num_inputs], rois)
        with dense_precision(self.precision, rois.device):
            return self.detector.roi_head.bbox_head(pooled)

    def _score(self, features: Features, rois: Tensor) -> tuple[Tensor, Tensor]:
        """Boxes (R, classes, 4) and scores (R, classes) of RoIs (R, 5)."""
        logits, offsets = self._second_stage(features, rois)
        head, boxes_each = self.detector.roi_head.bbox_head, offsets.shape[1] // 4
        priors = rois[:, None, 1:].expand(-1, boxes_each, -1).flatten(0, 1)
        boxes = head.bbox_coder.decode(priors, offsets.reshape(-1, 4), features.size).view(-1, boxes_each, 4)
        return boxes.expand(-1, head.num_classes, -1), logits.softmax(dim=1)[:, :-1]

    def detect(self, features: Features) -> list[Tensor]:
        settings, proposals = self.detector.test_cfg.rcnn, self._test_proposals(features)
        rois = bbox2roi(proposals)
        boxes, class_scores = self._score(features, rois)
        for _ in range(self.refinements):
            best, classes = class_scores.max(dim=1, keepdim=True)
            moved = boxes.take_along_dim(classes[..., None], dim=1)[:, 0]
            rois[:, 1:] = torch.where(best > settings.score_thr, moved, rois[:, 1:])
            boxes, class_scores = self._score(features, rois)
        counts, detections = [len(each) for each in proposals], []
        for candidates, scores in zip(boxes.split(counts), class_scores.split(counts), strict=True):
            proposal, classes = (scores > settings.score_thr).nonzero(as_tuple=True)
            found = candidates[proposal, classes]
            rows = torch.cat([found, scores[proposal, classes, None], classes[:, None]], dim=1)
            kept = best_in_groups(found, rows[:, 4], classes, settings.nms.iou_threshold)
            best = rows[kept[: settings.max_per_img]]
            detections.append(voted(best, rows, self.voting_iou) if self.voting_iou else best)
        return detections

    def step(self, features: Features, objects: Sequence[Objects]) -> DetectorStep:
        rpn_head, roi_head, maps = self.detector.rpn_head, self.detector.roi_head, self._first_stage(features)
        labels, ignored = zip(*map(as_instances, objects), strict=True)
        # The first stage knows one class, "object".
        unnamed = [InstanceData(bboxes=each.bboxes, labels=torch.zeros_like(each.labels)) for each in labels]
        first_stage = rpn_head.loss_by_feat(*maps, unnamed, features.image_info(), list(ignored))
        settings = self.detector.train_cfg.get("rpn_proposal", self.detector.test_cfg.rpn)
        proposals = rpn_head.propose(*maps, features.size, settings)
        sampled = [sample_proposals(roi_head, *image) for image in zip(proposals, objects, strict=True)]
        rois = bbox2roi([each.priors for each in sampled])
        logits, offsets = self._second_stage(features, rois)
        second_stage = roi_head.bbox_head.loss_and_target(logits, offsets, rois, sampled, roi_head.train_cfg)
        losses = {
            "rpn_class": sum(first_stage["loss_rpn_cls"]),
            "rpn_box": sum(first_stage["loss_rpn_bbox"]),
            # mmdet leaves the key out when every proposal is ignored; all ranks need the same keys.
            "class": second_stage["loss_bbox"].get("loss_cls", logits.sum()),
            "box": second_stage["loss_bbox"]["loss_bbox"],
        }
        counts = [len(each.priors) for each in sampled]
        images = list(zip(sampled, logits.split(counts), offsets.split(counts), strict=True))
        return DetectorStep(losses, lambda: proposals, lambda image: self._detected(*images[image]))

    def _detected(self, sampled: SamplingResult, logits: Tensor, offsets: Tensor) -> Tensor:
        """The boxes (N, 4) that the second stage detected among the proposals that it was trained on."""
        head = self.detector.roi_head.bbox_head
        scores, classes = logits.detach().softmax(dim=1)[:, :-1].max(dim=1)
        # Labels that the sampler added as proposals are not detections.
        scores[: len(sampled.pos_is_gt)] *= 1 - sampled.pos_is_gt.float()
        found = (scores > DETECTION_SCORE).nonzero()[:, 0]
        offsets = offsets.unflatten(1, (-1, 4)).expand(-1, head.num_classes, -1)[found, classes[found]]
        boxes = head.bbox_coder.decode(sampled.priors[found], offsets)
        return boxes[best_in_groups(boxes.detach(), scores[found], classes[found], DETECTION_NMS_IOU)]

    def score_entropy(self, features: Features) -> Tensor:
        """Over all proposals."""
        rois = bbox2roi(self._test_proposals(features))
        logits, _ = self._second_stage(features, rois)
        return -(logits.softmax(dim=1) * logits.log_softmax(dim=1)).sum() / max(len(rois), 1)
