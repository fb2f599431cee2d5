"""3×3 convolution by Winograd's F(4×4, 3×3), which needs a quarter of the multiplications.

torch's float32 CPU convolution is direct, and already near the processor's peak. See Lavin and Gray, "Fast Algorithms
for Convolutional Neural Networks" (2016), for the three transforms.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

TILE, PATCH = 4, 6
POINTS = PATCH * PATCH
# Tiles times channels in one piece of work, so that its intermediate values stay in the cache.
PIECE = 256 * 256

_FROM_PATCH = torch.tensor(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
).float()
_FROM_KERNEL = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_TO_TILE = torch.tensor([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]).float()


def _squares(maps: Tensor, border: int) -> Tensor:
    """(B, C, H, W) as tiles with a border: a view (side, side, B, rows, columns, C) of a zero-padded copy."""
    height, width = maps.shape[2:]
    margins = (0, 0, border, border + -width % TILE, border, border + -height % TILE)
    pixels = maps.permute(0, 2, 3, 1)
    pixels = functional.pad(pixels, margins) if any(margins) else pixels
    side = TILE + 2 * border
    return pixels.unfold(1, side, TILE).unfold(2, side, TILE).permute(4, 5, 0, 1, 2, 3)


def _pieces(squares: Tensor) -> Iterator[tuple[slice, ...]]:
    """Indices that cut squares into whole images or, of a large image, whole rows of tiles."""
    count, rows, columns, channels = squares.shape[2:]
    rows_at_once = max(1, PIECE // (columns * max(channels, 256)))
    images_at_once = max(1, rows_at_once // rows)
    for image in range(0, count, images_at_once):
        for row in range(0, rows, rows_at_once):
            yield slice(None), slice(None), slice(image, image + images_at_once), slice(row, row + rows_at_once)


def _transformed(transform: Tensor, squares: Tensor) -> Tensor:
    """Apply an (m, n) transform along both leading axes of (n, n, ..., C), or of (n * n, ..., C): (m * m, N, C)."""
    rows, columns = transform.shape
    halfway = (transform @ squares.reshape(columns, -1)).view(rows, columns, -1)
    return torch.bmm(transform.expand(rows, -1, -1), halfway).view(rows * rows, -1, squares.shape[-1])


def transform_kernel(kernel: Tensor) -> Tensor:
    """(out, in, 3, 3) to (POINTS, in, out)."""
    return _transformed(_FROM_KERNEL, kernel.permute(2, 3, 0, 1)).mT


def apply_kernel(maps: Tensor, transformed_kernel: Tensor, bias: Tensor | None) -> Tensor:
    """Convolve (B, C, H, W) with a padding of 1, with no gradient. The result is channels-last."""
    patches = _squares(maps, border=1)
    count, rows, columns = patches.shape[2:5]
    result = maps.new_empty(count, rows * TILE, columns * TILE, transformed_kernel.shape[2]).permute(0, 3, 1, 2)
    tiles = _squares(result, border=0)
    for piece in _pieces(patches):
        points = torch.bmm(_transformed(_FROM_PATCH, patches[piece]), transformed_kernel)
        if bias is not None:
            points[PATCH + 1] += bias  # the one point that adds to every pixel of its tile with weight 1
        tiles[piece] = _transformed(_TO_TILE, points).view_as(tiles[piece])
    return result[:, :, : maps.shape[2], : maps.shape[3]].contiguous(memory_format=torch.channels_last)


def _kernel_gradient(maps: Tensor, gradient: Tensor) -> Tensor:
    patches, tiles = _squares(maps, border=1), _squares(gradient, border=0)
    total = maps.new_empty(POINTS, gradient.shape[1], maps.shape[1])
    for index, piece in enumerate(_pieces(patches)):
        factors = _transformed(_TO_TILE.T, tiles[piece]).mT, _transformed(_FROM_PATCH, patches[piece])
        total.baddbmm_(*factors, beta=min(index, 1))
    kernel = _transformed(_FROM_KERNEL.T, total).view(3, 3, *total.shape[1:]).permute(2, 3, 0, 1)
    return kernel.contiguous(memory_format=torch.channels_last)


class WinogradConvolution(torch.autograd.Function):
    """``conv2d(maps, kernel, bias, padding=1)`` for float32 on the CPU."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(maps, kernel)
        # A view, which the result can be, could not be changed in place afterwards.
        return apply_kernel(maps, transform_kernel(kernel), bias).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        (maps, kernel), needed = ctx.saved_tensors, ctx.needs_input_grad
        return (
            apply_kernel(gradient, transform_kernel(kernel.flip(2, 3)).mT, None) if needed[0] else None,
            _kernel_gradient(maps, gradient) if needed[1] else None,
            gradient.sum(dim=(0, 2, 3)) if needed[2] else None,
        )
