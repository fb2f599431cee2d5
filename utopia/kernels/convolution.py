"""Convolutions that take the quickest route to torch's own result."""

import itertools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from utopia.kernels.winograd import USUAL_TILE, WinogradConvolution

# With fewer channels, or fewer pixels than channels, Winograd's transforms cost more than they save.
FEWEST_CHANNELS = 64


def convolve(maps: Tensor, conv: nn.Conv2d, kernel: Tensor, bias: Tensor | None) -> Tensor:
    """What ``conv`` would give for (B, C, H, W) if it had this kernel and bias."""
    count, channels, height, width = maps.shape
    if maps.device.type == "cpu" and maps.dtype == torch.float32 and not torch.is_autocast_enabled("cpu"):
        shape = conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups
        pays = FEWEST_CHANNELS <= channels <= count * height * width and max(height, width) >= USUAL_TILE
        if pays and shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1):
            return WinogradConvolution.apply(maps, kernel, bias)
    return functional.conv2d(maps, kernel, bias, conv.stride, conv.padding, conv.dilation, conv.groups)


class FastConv2d(nn.Conv2d):
    def forward(self, maps: Tensor) -> Tensor:
        return convolve(maps, self, self.weight, self.bias)


def use_fast_convolutions(network: nn.Module) -> None:
    """Change a network's plain convolutions in place. Their parameters and names stay."""
    for module in network.modules():
        if type(module) is nn.Conv2d and module.padding_mode == "zeros":
            module.__class__ = FastConv2d


def folded(conv: nn.Conv2d, norm: Any) -> tuple[Tensor, Tensor]:
    """The kernel and bias of ``conv`` followed by a batch norm with fixed statistics."""
    gain = norm.weight * torch.rsqrt(norm.running_var + getattr(norm, "eps", 1e-5))
    shift = -norm.running_mean if conv.bias is None else conv.bias - norm.running_mean
    return conv.weight * gain[:, None, None, None], norm.bias + shift * gain


@torch.no_grad()
def fold_frozen_norms(network: nn.Module) -> None:
    """For inference, merge each frozen batch norm of a transformers ResNet into the convolution before it."""
    for parent in list(network.modules()):
        for (_, conv), (name, norm) in itertools.pairwise(list(parent.named_children())):
            if type(conv) is nn.Conv2d and type(norm).__name__.endswith("FrozenBatchNorm2d"):
                conv.weight, conv.bias = map(nn.Parameter, folded(conv, norm))
                setattr(parent, name, nn.Identity())
