"""A detector to train offers its loss and its detections, from features that are also embedded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from mmdet.models.task_modules import SamplingResult
from mmengine.structures import InstanceData
from torch import Tensor

from utopia.structures import Objects

# From this softmax score up, a box counts as a detection in the agreement loss.
DETECTION_SCORE = 0.5


@dataclass(frozen=True)
class Features:
    """One batch after the backbone and the neck."""

    pixels: Tensor  # (B, 3, H, W), normalised and padded
    pyramid: list[Tensor]  # (B, C, H, W) for each level, channels-last, in the dense layers' precision
    size: tuple[int, int]  # the images' height and width, before padding

    def image_info(self) -> list[dict[str, Any]]:
        """One for each image, as mmdet's heads want it."""
        padded = tuple(self.pixels.shape[2:])
        shapes = {"img_shape": self.size, "ori_shape": self.size, "pad_shape": padded, "batch_input_shape": padded}
        return [shapes | {"scale_factor": (1.0, 1.0), "border": (0, 0, 0, 0)} for _ in self.pixels]


@dataclass(frozen=True)
class DetectorStep:
    """A training pass over one batch. What only some losses need is computed when they ask."""

    losses: dict[str, Tensor]
    proposals: Callable[[], list[Tensor]]  # each image's (P, 4) boxes on and off the objects, to embed
    detected: Callable[[int], Tensor]  # one image's detected boxes (N, 4), with their gradient


class TrainableDetector(Protocol):
    def detect(self, features: Features) -> list[Tensor]:
        """Each image's detections, best first: rows ``x1 y1 x2 y2 score class``."""

    def step(self, features: Features, objects: Sequence[Objects]) -> DetectorStep:
        """Eq. 4, with each image's objects in its own pixels."""

    def score_entropy(self, features: Features) -> Tensor:
        """The mean entropy of the class scores, in nats."""


def as_instances(objects: Objects) -> tuple[InstanceData, InstanceData]:
    """The labels and the ignored boxes, as mmdet's assigners take them."""
    ignored = torch.cat([objects.doubtful, objects.regions])
    is_region = torch.arange(len(ignored), device=ignored.device) >= len(objects.doubtful)
    return InstanceData(bboxes=objects.boxes, labels=objects.classes), InstanceData(bboxes=ignored, is_region=is_region)


def sample_proposals(head: Any, proposals: Tensor, objects: Objects) -> SamplingResult:
    """Positives and negatives among one image's proposals (P, 4), by the head's assigner and sampler."""
    labels, ignored = as_instances(objects)
    priors = InstanceData(priors=proposals)
    return head.bbox_sampler.sample(head.bbox_assigner.assign(priors, labels, ignored), priors, labels)
