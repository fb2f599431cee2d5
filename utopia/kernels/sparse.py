"""A cheap backward pass for maps of which the loss touches only a few cells, such as the first stage's anchors."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

# From maps (B, C, H, W) to maps (B, K, H, W). Each cell depends on itself and its eight neighbours, padded with zeros.
Head = Callable[[Tensor], tuple[Tensor, ...]]


class _SparseBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, head: Head, maps: Tensor, *parameters: Tensor) -> tuple[Tensor, ...]:
        ctx.save_for_backward(maps)
        ctx.head, ctx.parameters = head, parameters
        return head(maps)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        pixels = ctx.saved_tensors[0].permute(0, 2, 3, 1)
        _, height, width, channels = pixels.shape
        gradient, around = torch.cat(gradients, dim=1), torch.arange(-1, 2)
        image, row, column = gradient.any(dim=1).nonzero(as_tuple=True)
        rows, columns = row[:, None, None] + around[:, None], column[:, None, None] + around
        inside = ((rows >= 0) & (rows < height) & (columns >= 0) & (columns < width))[..., None]
        cells = ((image[:, None, None] * height + rows % height) * width + columns % width).flatten()
        patches = pixels.flatten(0, 2)[cells].float().requires_grad_()
        with torch.enable_grad():
            outputs = ctx.head((patches.view(-1, 3, 3, channels) * inside).permute(0, 3, 1, 2))
            centres = torch.cat(outputs, dim=1)[:, :, 1, 1]
        touched = gradient[image, :, row, column].float()
        to_patches, *to_parameters = torch.autograd.grad(centres, [patches, *ctx.parameters], touched)
        to_pixels = pixels.new_zeros(pixels.shape)
        to_pixels.flatten(0, 2).index_add_(0, cells, to_patches.to(pixels.dtype))
        return None, to_pixels.permute(0, 3, 1, 2), *to_parameters


def with_sparse_backward(head: Head, maps: Tensor, parameters: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """``head(maps)``. On the CPU, the backward pass runs the head again on the cells that have a gradient alone."""
    if maps.device.type != "cpu":
        return head(maps)
    return _SparseBackward.apply(head, maps, *(each for each in parameters if each.requires_grad))
