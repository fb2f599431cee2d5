"""Faster R-CNN with a QDTrack embedding head, under the parameter names of mmdet's own QDTrack."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from mmdet.models.task_modules import SamplingResult
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox2roi
from mmengine.model import BaseModule
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn import functional

from utopia.kernels.convolution import use_fast_convolutions
from utopia.kernels.precision import check_precision, dense_precision
from utopia.models.heads import best_in_groups, voted
from utopia.structures import Objects

# What counts as a detection among the boxes that the second stage was trained on.
DETECTION_SCORE, DETECTION_NMS_IOU = 0.5, 0.5


@dataclass(frozen=True)
class Features:
    """One batch after the dense layers. Each list has an entry for each pyramid level."""

    pyramid: list[Tensor]  # (B, C, H, W), channels-last, in the dense layers' precision
    objectness: list[Tensor]  # (B, anchors, H, W)
    offsets: list[Tensor]  # (B, 4 * anchors, H, W)
    image_info: list[dict[str, Any]]  # one for each image, as mmdet's heads want it


@dataclass(frozen=True)
class DetectorStep:
    """A training pass over one batch. Each list has an entry for each image."""

    losses: dict[str, Tensor]
    proposals: list[Tensor]  # (P, 4)
    sampled: list[SamplingResult]
    logits: list[Tensor]  # (S, classes + 1), for the sampled proposals
    offsets: list[Tensor]  # (S, 4 * classes)


def _instances(objects: Objects) -> tuple[InstanceData, InstanceData]:
    """The labels and the ignored boxes, as mmdet's assigners take them."""
    ignored = torch.cat([objects.doubtful, objects.regions])
    is_region = torch.arange(len(ignored), device=ignored.device) >= len(objects.doubtful)
    return InstanceData(bboxes=objects.boxes, labels=objects.classes), InstanceData(bboxes=ignored, is_region=is_region)


def sample_proposals(head: Any, proposals: Tensor, objects: Objects) -> SamplingResult:
    """Positives and negatives among one image's proposals (P, 4), by the head's assigner and sampler."""
    labels, ignored = _instances(objects)
    priors = InstanceData(priors=proposals)
    return head.bbox_sampler.sample(head.bbox_assigner.assign(priors, labels, ignored), priors, labels)


@MODELS.register_module()
class TrackingNetwork(BaseModule):
    """Detects objects and embeds them.

    Args:
        detector: the config of mmdet's ``FasterRCNN``.
        track_head: the config of mmdet's ``QuasiDenseTrackHead``.
        pixel_mean, pixel_std: of the backbone's input, from 0 to 255, in its channel order.
        rgb: whether that order is RGB.
        precision: of the dense layers. "auto" is bfloat16 where the hardware has it. Boxes are always float32.
        refinements: how often detections go through the second stage again. It helps a briefly trained network.
        voting_iou: a detection's box becomes the mean of the candidates that overlap it by this much; see ``voted``.
    """

    def __init__(
        self,
        detector: dict[str, Any],
        track_head: dict[str, Any],
        pixel_mean: Sequence[float] = (123.675, 116.28, 103.53),
        pixel_std: Sequence[float] = (58.395, 57.12, 57.375),
        rgb: bool = True,
        precision: str = "auto",
        refinements: int = 0,
        voting_iou: float | None = None,
    ) -> None:
        super().__init__()
        check_precision(precision)
        self.detector = MODELS.build(detector)
        self.track_head = MODELS.build(track_head)
        self.register_buffer("pixel_mean", torch.tensor(pixel_mean), persistent=False)
        self.register_buffer("pixel_std", torch.tensor(pixel_std), persistent=False)
        self.rgb, self.precision, self.refinements, self.voting_iou = rgb, precision, refinements, voting_iou
        self.to(memory_format=torch.channels_last)
        use_fast_convolutions(self)

    def forward(self, images: Tensor) -> Features:
        """``images`` is (B, H, W, 3), BGR, uint8."""
        count, height, width = images.shape[:3]
        pixels = ((images.flip(-1) if self.rgb else images) - self.pixel_mean) / self.pixel_std
        # Whole cells on every backbone stage keep the pyramid's levels aligned.
        stride = 2 ** (self.detector.backbone.num_stages + 1)
        pixels = functional.pad(pixels, (0, 0, 0, -width % stride, 0, -height % stride))
        with dense_precision(self.precision, images.device):
            pyramid = self.detector.extract_feat(pixels.permute(0, 3, 1, 2))
            objectness, offsets = self.detector.rpn_head(pyramid)
        return Features(
            [level.contiguous(memory_format=torch.channels_last) for level in pyramid],
            [level.float() for level in objectness],
            [level.float() for level in offsets],
            [{"img_shape": (height, width), "pad_shape": tuple(pixels.shape[1:3])}] * count,
        )

    def _propose(self, features: Features, settings: Any) -> list[Tensor]:
        size = features.image_info[0]["img_shape"]
        return self.detector.rpn_head.propose(features.objectness, features.offsets, size, settings)

    def _second_stage(self, features: Features, rois: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (R, classes + 1) and offsets (R, 4 * classes) of RoIs (R, 5)."""
        head = self.detector.roi_head.bbox_head
        hidden = self.detector.roi_head.bbox_roi_extractor(features.pyramid, rois).flatten(1)
        with dense_precision(self.precision, rois.device):
            for layer in head.shared_fcs:
                hidden = layer(hidden).relu_()
        with torch.autocast(rois.device.type, enabled=False):
            return head.fc_cls(hidden.float()), head.fc_reg(hidden.float())

    def _score(self, features: Features, rois: Tensor) -> tuple[Tensor, Tensor]:
        """Boxes (R, classes, 4) and scores (R, classes) of RoIs (R, 5)."""
        logits, offsets = self._second_stage(features, rois)
        coder, size = self.detector.roi_head.bbox_head.bbox_coder, features.image_info[0]["img_shape"]
        return coder.decode(rois[:, 1:], offsets, size).unflatten(1, (-1, 4)), logits.softmax(dim=1)[:, :-1]

    def detect(self, features: Features) -> list[Tensor]:
        """Each image's detections, best first: rows ``x1 y1 x2 y2 score class``."""
        settings, proposals = self.detector.test_cfg.rcnn, self._propose(features, self.detector.test_cfg.rpn)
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

    def embed(self, features: Features, boxes: Sequence[Tensor]) -> list[Tensor]:
        """Each image's embeddings (N, D) for its boxes (N, 4)."""
        pooled = self.track_head.extract_roi_feats(features.pyramid, boxes)
        with dense_precision(self.precision, pooled.device):
            embeddings = self.track_head.embed_head(pooled)
        return list(embeddings.float().split([len(each) for each in boxes]))

    def detector_step(self, features: Features, objects: Sequence[Objects]) -> DetectorStep:
        """Eq. 4 for both stages, with each image's objects in its own pixels."""
        roi_head = self.detector.roi_head
        labels, ignored = zip(*map(_instances, objects), strict=True)
        # The first stage knows one class, "object".
        unnamed = [InstanceData(bboxes=each.bboxes, labels=torch.zeros_like(each.labels)) for each in labels]
        first_stage = self.detector.rpn_head.loss_by_feat(
            features.objectness, features.offsets, unnamed, features.image_info, list(ignored)
        )
        proposals = self._propose(features, self.detector.train_cfg.rpn_proposal)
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
        return DetectorStep(losses, proposals, sampled, list(logits.split(counts)), list(offsets.split(counts)))

    def detections_with_gradient(self, step: DetectorStep, image: int) -> Tensor:
        """The boxes (N, 4) that the second stage detected in one image of a training pass."""
        sampled = step.sampled[image]
        scores, classes = step.logits[image].detach().softmax(dim=1)[:, :-1].max(dim=1)
        # Labels that the sampler added as proposals are not detections.
        scores[: len(sampled.pos_is_gt)] *= 1 - sampled.pos_is_gt.float()
        found = (scores > DETECTION_SCORE).nonzero()[:, 0]
        offsets = step.offsets[image].unflatten(1, (-1, 4))[found, classes[found]]
        boxes = self.detector.roi_head.bbox_head.bbox_coder.decode(sampled.priors[found], offsets)
        return boxes[best_in_groups(boxes.detach(), scores[found], classes[found], DETECTION_NMS_IOU)]

    def score_entropy(self, features: Features) -> Tensor:
        """The mean entropy of the second stage's class scores over all proposals, in nats."""
        rois = bbox2roi(self._propose(features, self.detector.test_cfg.rpn))
        logits, _ = self._second_stage(features, rois)
        return -(logits.softmax(dim=1) * logits.log_softmax(dim=1)).sum() / max(len(rois), 1)


def build_network(config: dict[str, Any], classes: int) -> TrackingNetwork:
    """The network of a config, with a head for so many classes."""
    config = copy.deepcopy(config)
    config["detector"]["roi_head"]["bbox_head"]["num_classes"] = classes
    return MODELS.build(config)
