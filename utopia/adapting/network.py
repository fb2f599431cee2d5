"""The student: a small one-stage detector with embeddings, built to be quick on a CPU in training and in use."""

import math
from typing import Any, NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from utopia.detection.student import STRIDE
from utopia.models.weights import fetch_weights, load_exactly

BACKBONE, BACKBONE_WEIGHTS = "mobilenetv4_conv_small", "timm/mobilenetv4_conv_small.e2400_r224_in1k"
# The backbone's stages that end at strides 8, 16 and 32, with their channels.
LEVELS = {1: 64, 2: 96, 3: 128}
WIDTH, EMBEDDING_WIDTH = 64, 32
PRIOR_SCORE, PRIOR_HALF_SIDE, LONGEST_HALF_SIDE = 0.02, 16, 4096
# ImageNet's, for RGB from 0 to 255.
MEAN, DEVIATION = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)


class Maps(NamedTuple):
    """For each cell of ``STRIDE`` pixels: (B, C, h, w) logits that an object's centre lies in it, (B, 4, h, w) pixels
    from its centre to that object's left, top, right and bottom, and (B, D, h, w) embeddings."""

    logits: Tensor
    distances: Tensor
    embeddings: Tensor


def _convolution(inputs: int, outputs: int, side: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    )


class StudentNetwork(nn.Module):
    """Takes (B, H, W, 3) BGR uint8 images whose sides are multiples of 32."""

    mean: Tensor
    gain: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        whole: Any = timm.create_model(BACKBONE)
        self.backbone = nn.ModuleDict(
            {"conv_stem": whole.conv_stem, "bn1": whole.bn1, "blocks": whole.blocks[: max(LEVELS) + 1]}
        )
        self.laterals = nn.ModuleList(_convolution(channels, WIDTH, 1) for channels in LEVELS.values())
        self.merges = nn.ModuleList(_convolution(WIDTH, WIDTH, 3) for _ in range(2))
        self.tower = _convolution(WIDTH, WIDTH, 3)
        self.centres, self.sides, self.embedder = (nn.Conv2d(WIDTH, each, 1) for each in (classes, 4, EMBEDDING_WIDTH))
        for layer, bias in (self.centres, math.log(PRIOR_SCORE)), (self.sides, math.log(PRIOR_HALF_SIDE)):
            nn.init.normal_(layer.weight, std=0.01)
            layer.bias = nn.Parameter(torch.full((layer.out_channels,), bias))
        self.register_buffer("mean", torch.tensor(MEAN)[:, None, None], persistent=False)
        self.register_buffer("gain", 1 / torch.tensor(DEVIATION)[:, None, None], persistent=False)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def load_backbone(self) -> None:
        """Start from ImageNet's weights, which are downloaded once."""
        published, needed = fetch_weights(BACKBONE_WEIGHTS), self.backbone.state_dict()
        load_exactly(self.backbone, {key: published[key] for key in needed if key in published}, BACKBONE_WEIGHTS)

    def forward(self, images: Tensor) -> Maps:
        return self.from_planes(images.flip(3).permute(0, 3, 1, 2).float())

    def from_planes(self, planes: Tensor) -> Maps:
        """From (B, 3, H, W) RGB floats, 0 to 255."""
        features = self.backbone["bn1"](self.backbone["conv_stem"]((planes - self.mean) * self.gain))
        levels: list[Tensor] = []
        for index, stage in enumerate(self.backbone["blocks"].children()):
            features = stage(features)
            if index in LEVELS:
                levels.append(self.laterals[len(levels)](features))
        merged = levels.pop()
        for merge in self.merges:
            merged = merge(levels.pop() + functional.interpolate(merged, scale_factor=2.0))
        head = self.tower(merged)
        distances = self.sides(head).float().clamp(max=math.log(LONGEST_HALF_SIDE)).exp()
        return Maps(self.centres(head).float(), distances, self.embedder(merged).float())


def cell_centres(height: int, width: int, device: torch.device) -> Tensor:
    """(h, w, 2) x y of each cell's centre, in pixels."""
    xs, ys = ((torch.arange(count, device=device) + 0.5) * STRIDE for count in (width, height))
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"), dim=2)
