"""mmdet's ResNet, with weights from Hugging Face and frozen batch norm folded into the convolutions."""

from typing import Any

from mmdet.models.backbones import ResNet
from mmdet.models.backbones.resnet import Bottleneck
from mmdet.registry import MODELS
from torch import Tensor, nn

from utopia.errors import UtopiaError
from utopia.kernels.convolution import convolve, folded
from utopia.models.weights import fetch_weights, load_exactly


def convolve_and_normalise(features: Tensor, conv: nn.Conv2d, norm: nn.Module) -> Tensor:
    """``norm(conv(features))``. With fixed statistics the norm scales the small kernel, not the large feature map."""
    if not isinstance(norm, nn.BatchNorm2d) or norm.training or norm.running_mean is None:
        return norm(conv(features))
    return convolve(features, conv, *folded(conv, norm))


def _residual_block(features: Tensor, block: Any) -> Tensor:
    branch = convolve_and_normalise(features, block.conv1, block.norm1).relu_()
    branch = convolve_and_normalise(branch, block.conv2, block.norm2)
    if isinstance(block, Bottleneck):
        branch = convolve_and_normalise(branch.relu_(), block.conv3, block.norm3)
    if block.downsample is not None:
        features = convolve_and_normalise(features, *block.downsample)
    return branch.add_(features).relu_()


@MODELS.register_module()
class HubResNet(ResNet):
    """A plain ResNet with the parameter names of mmdet, torchvision and timm.

    Args:
        weights: a Hugging Face repository with ``model.safetensors``, or None for a random start.
        prefix: what comes before the ResNet's own names there, if it is part of a larger model.
    """

    def __init__(self, weights: str | None = None, prefix: str = "", **options: Any) -> None:
        super().__init__(**options)
        if self.deep_stem or self.avg_down or self.plugins or self.with_cp or self.dcn or self.conv_cfg:
            raise UtopiaError(
                "HubResNet is a plain ResNet; for stems, plugins, dcn, conv_cfg or with_cp use type='ResNet'."
            )
        self.weights, self.prefix = weights, prefix

    def init_weights(self) -> None:
        super().init_weights()
        if self.weights is None:
            return
        published = {key.removeprefix(self.prefix): value for key, value in fetch_weights(self.weights).items()}
        # The classifier, and any stage that this variant leaves out, are not needed.
        parts = dict(self.named_children())
        load_exactly(self, {key: value for key, value in published.items() if key.split(".")[0] in parts}, self.weights)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        features = self.maxpool(convolve_and_normalise(images, self.conv1, self.norm1)).relu_()
        stages = []
        for name in self.res_layers:
            for block in getattr(self, name):
                features = _residual_block(features, block)
            stages.append(features)
        return tuple(stages[index] for index in self.out_indices)
