"""An mmdet detector with a QDTrack embedding head, under the parameter names of mmdet's own QDTrack."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor
from torch.nn import functional

from utopia.errors import UtopiaError
from utopia.kernels.convolution import use_fast_convolutions
from utopia.kernels.precision import check_precision, dense_precision
from utopia.models.detectors.base import DetectorStep, Features, TrainableDetector
from utopia.models.detectors.building import build_detector, with_classes
from utopia.models.detectors.faster_rcnn import FastFasterRCNN, is_plain_faster_rcnn
from utopia.models.detectors.stock import StockDetector
from utopia.structures import Objects

IMAGENET = {"mean": (123.675, 116.28, 103.53), "std": (58.395, 57.12, 57.375), "bgr_to_rgb": True}


@MODELS.register_module()
class TrackingNetwork(BaseModule):
    """Detects objects and embeds them.

    Args:
        detector: the config of a one-stage or two-stage detector of mmdet.
        track_head: the config of mmdet's ``QuasiDenseTrackHead``.
        pixel_mean, pixel_std: of the backbone's input, from 0 to 255, in its channel order. By default those of the
            detector's ``data_preprocessor``, or else ImageNet's.
        rgb: whether that order is RGB, with the same default.
        precision: of the dense layers. "auto" is bfloat16 where the hardware has it. Boxes are always float32.
        refinements: how often detections go through the second stage again. It helps a briefly trained network.
        voting_iou: a detection's box becomes the mean of the candidates that overlap it by this much; see ``voted``.
    """

    def __init__(
        self,
        detector: dict[str, Any],
        track_head: dict[str, Any],
        pixel_mean: Sequence[float] | None = None,
        pixel_std: Sequence[float] | None = None,
        rgb: bool | None = None,
        precision: str = "auto",
        refinements: int = 0,
        voting_iou: float | None = None,
    ) -> None:
        super().__init__()
        check_precision(precision)
        self.detector = build_detector(detector)
        self.track_head = MODELS.build(track_head)
        pixels: Any = detector.get("data_preprocessor") or IMAGENET
        self.register_buffer("pixel_mean", torch.tensor(pixel_mean or pixels.get("mean") or [0.0]), persistent=False)
        self.register_buffer("pixel_std", torch.tensor(pixel_std or pixels.get("std") or [1.0]), persistent=False)
        self.rgb, self.precision = pixels.get("bgr_to_rgb", False) if rgb is None else rgb, precision
        # Whole cells on every backbone stage keep the pyramid's levels aligned.
        stages = getattr(self.detector.backbone, "num_stages", 4)
        self.size_divisor = math.lcm(2 ** (stages + 1), pixels.get("pad_size_divisor", 1))
        self.heads: TrainableDetector
        if is_plain_faster_rcnn(self.detector):
            self.heads = FastFasterRCNN(self.detector, precision, refinements, voting_iou)
        elif refinements or voting_iou:
            raise UtopiaError(
                "model.network.refinements and voting_iou need a plain FasterRCNN with a ProposalHead, and this "
                f"{type(self.detector).__name__} is not one. Set them to 0 and None."
            )
        else:
            self.heads = StockDetector(self.detector)
        for name, part in (*self.detector.named_children(), *self.track_head.named_children()):
            # Some of mmdet's second stages take views that need torch's usual layout.
            if name != "roi_head" or isinstance(self.heads, FastFasterRCNN):
                use_fast_convolutions(part.to(memory_format=torch.channels_last))

    def forward(self, images: Tensor) -> Features:
        """``images`` is (B, H, W, 3), BGR, uint8."""
        height, width = images.shape[1:3]
        pixels = ((images.flip(-1) if self.rgb else images) - self.pixel_mean) / self.pixel_std
        padding = (0, 0, 0, -width % self.size_divisor, 0, -height % self.size_divisor)
        pixels = functional.pad(pixels, padding).permute(0, 3, 1, 2)
        with dense_precision(self.precision, images.device):
            pyramid = self.detector.extract_feat(pixels)
        return Features(
            pixels, [level.contiguous(memory_format=torch.channels_last) for level in pyramid], (height, width)
        )

    def detect(self, features: Features) -> list[Tensor]:
        """Each image's detections, best first: rows ``x1 y1 x2 y2 score class``."""
        return self.heads.detect(features)

    def embed(self, features: Features, boxes: Sequence[Tensor]) -> list[Tensor]:
        """Each image's embeddings (N, D) for its boxes (N, 4)."""
        pooled = self.track_head.extract_roi_feats(features.pyramid, boxes)
        with dense_precision(self.precision, pooled.device):
            embeddings = self.track_head.embed_head(pooled)
        return list(embeddings.float().split([len(each) for each in boxes]))

    def detector_step(self, features: Features, objects: Sequence[Objects]) -> DetectorStep:
        """Eq. 4, with each image's objects in its own pixels."""
        self._check_embedded_levels(features)
        return self.heads.step(features, objects)

    def _check_embedded_levels(self, features: Features) -> None:
        """With the strides of another neck, the embeddings would be pooled from the wrong places."""
        pixels, extractor = features.pixels.shape[3], self.track_head.roi_extractor
        given, channels = list(extractor.featmap_strides), self.track_head.embed_head.in_channels
        levels = features.pyramid[: len(given)]
        fits = len(levels) == len(given) and all(
            abs(level.shape[3] - pixels / stride) < 1 and level.shape[1] == channels
            for level, stride in zip(levels, given, strict=True)
        )
        if not fits:
            strides = [2 ** round(math.log2(pixels / level.shape[3])) for level in features.pyramid]
            raise UtopiaError(
                f"The track_head reads {channels} channels at strides {given}, and the detector gives "
                f"{[level.shape[1] for level in features.pyramid]} at {strides}. "
                "Set its roi_extractor.featmap_strides and embed_head.in_channels to suit."
            )


def build_network(config: dict[str, Any], classes: int) -> TrackingNetwork:
    """The network of a config, with a head for so many classes."""
    network = config.copy()
    network["detector"] = with_classes(config["detector"], classes)
    return MODELS.build(network)
