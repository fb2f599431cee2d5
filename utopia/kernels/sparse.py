"""A 3×3 convolution for maps of which the loss touches only a few cells, such as the first stage's sampled anchors."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from utopia.kernels.convolution import convolve


class _SparseBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, kernel: Tensor, bias: Tensor, conv: nn.Conv2d) -> Tensor:
        ctx.save_for_backward(maps, kernel)
        return convolve(maps, conv, kernel, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        maps, kernel = ctx.saved_tensors
        gradient, pixels = gradient.permute(0, 2, 3, 1), maps.permute(0, 2, 3, 1)
        image, row, column = gradient.abs().amax(dim=3).nonzero(as_tuple=True)
        touched, around = gradient[image, row, column].to(kernel.dtype), torch.arange(-1, 2)
        rows, columns = row[:, None, None] + around[:, None], column[:, None, None] + around
        height, width = pixels.shape[1:3]
        inside = ((rows >= 0) & (rows < height) & (columns >= 0) & (columns < width))[..., None]
        cells = ((image[:, None, None] * height + rows % height) * width + columns % width).flatten()
        patches = pixels.flatten(0, 2)[cells].view(-1, 3, 3, pixels.shape[3]).to(kernel.dtype) * inside
        weights = kernel.permute(0, 2, 3, 1)
        to_patches = functional.linear(touched, weights.flatten(1).T).view_as(patches) * inside
        to_pixels = pixels.new_zeros(pixels.shape)
        to_pixels.flatten(0, 2).index_add_(0, cells, to_patches.flatten(0, 2).to(pixels.dtype))
        to_kernel = (touched.T @ patches.flatten(1)).view_as(weights)
        return to_pixels.permute(0, 3, 1, 2), to_kernel.permute(0, 3, 1, 2), touched.sum(dim=0), None


class SparseGradientConv2d(nn.Conv2d):
    """On the CPU, the backward pass visits only the cells that have a gradient. Its result is the dense one's."""

    def forward(self, maps: Tensor) -> Tensor:
        if maps.device.type == "cpu":
            return _SparseBackward.apply(maps, self.weight, self.bias, self)
        return super().forward(maps)
