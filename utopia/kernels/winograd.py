"""3×3 convolution by Winograd's method, which needs a quarter of the multiplications.

torch's float32 CPU convolution is direct, and already near the processor's peak. Lavin and Gray, "Fast Algorithms for
Convolutional Neural Networks" (2016), transform each tile's input patch and the kernel to a few points, multiply
there, and transform back. Here each transform is a sparse matrix, with the padding and the cutting into tiles inside
it, so that it takes one pass over channels-last memory. Its transpose gives the gradient.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

# Larger tiles save multiplications, but have denser transforms and round more. That pays for a RoI, as a single tile.
USUAL_TILE, LARGEST_TILE = 4, 7
# A tile of side n takes the first n + 1 of these, and infinity. The first gives all of a tile's pixels weight 1.
POINTS = np.array([1, -1, 0, 2, -2, 0.5, -0.5, 4])


def _evaluation(tile: int, terms: int) -> np.ndarray:
    """(tile + 2, terms), from a polynomial's coefficients to its values at the points."""
    return np.r_[np.vander(POINTS[: tile + 1], terms, increasing=True), np.eye(terms)[-1:]]


@functools.lru_cache(maxsize=32)
def _matrix(kind: str, tile: int, height: int, width: int) -> Any:
    """The sparse (tiles * points, height * width) matrix that transforms every "patch", "tile" or the "kernel"."""
    if kind == "patch":
        transform, border = np.linalg.inv(_evaluation(tile, tile + 2)).T.round(12), 1
    else:
        transform, border = _evaluation(tile, 3 if kind == "kernel" else tile), 0
    axes = []
    for length in (height, width):
        each_tile = [transform @ np.eye(transform.shape[1], length, first - border) for first in range(0, length, tile)]
        axes.append(sparse.csr_array(np.vstack(each_tile)))
    matrix, side = sparse.kron(*axes, format="csr").astype(np.float32), tile + 2
    return matrix[np.arange(matrix.shape[0]).reshape(axes[0].shape[0] // side, side, -1, side).swapaxes(1, 2).ravel()]


@dataclass(frozen=True)
class _Transform:
    """A ``_matrix`` for a batch of ``count`` maps."""

    kind: str
    tile: int
    count: int
    height: int
    width: int

    def to_points(self, maps: Tensor) -> Tensor:
        """(B, C, H, W) to (points, B * tiles, C)."""
        points = self._multiply(False, maps.permute(0, 2, 3, 1))
        return points.view(-1, (self.tile + 2) ** 2, maps.shape[1]).transpose(0, 1)

    def to_pixels(self, points: Tensor) -> Tensor:
        """The transpose of ``to_points``. The result is channels-last."""
        pixels = self._multiply(True, points)
        return pixels.view(self.count, self.height, self.width, -1).permute(0, 3, 1, 2)

    def _multiply(self, transposed: bool, rows: Tensor) -> Tensor:
        indices, offsets, weights = (_bags_of_maps if self.tile == USUAL_TILE else _bags_of_rois)(self, transposed)
        table = rows.detach().contiguous().view(-1, rows.shape[-1])
        return functional.embedding_bag(indices, table, offsets, mode="sum", per_sample_weights=weights)


def _bags(of: _Transform, transposed: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The indices, offsets and weights of ``embedding_bag``, which multiplies far sooner than sparse tensors do."""
    matrix, image, points = _matrix(of.kind, of.tile, of.height, of.width), np.arange(of.count), (of.tile + 2) ** 2
    if transposed:
        tiles, matrix = matrix.shape[0] // points, matrix.T.tocsr()
        # `bmm` writes the whole batch point by point.
        tile, point = np.divmod(matrix.indices, points)
        indices = np.add.outer(image * tiles, point * of.count * tiles + tile)
    else:
        indices = np.add.outer(image * of.height * of.width, matrix.indices)
    offsets = np.add.outer(image * matrix.nnz, matrix.indptr[:-1])
    weights = np.tile(matrix.data, of.count)
    return torch.from_numpy(indices.ravel()), torch.from_numpy(offsets.ravel()), torch.from_numpy(weights)


# The number of RoIs changes with every frame, so theirs would fill a shared cache and never be used again.
_bags_of_maps, _bags_of_rois = functools.lru_cache(maxsize=64)(_bags), functools.lru_cache(maxsize=8)(_bags)


class WinogradConvolution(torch.autograd.Function):
    """``conv2d(maps, kernel, bias, padding=1)`` for float32 on the CPU."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
        count, _, height, width = maps.shape
        tile = max(height, width) if USUAL_TILE < max(height, width) <= LARGEST_TILE else USUAL_TILE
        ctx.patches, ctx.tiles = (_Transform(kind, tile, count, height, width) for kind in ("patch", "tile"))
        ctx.kernel = _Transform("kernel", tile, len(kernel), 3, 3)
        inputs, weights = ctx.patches.to_points(maps), ctx.kernel.to_points(kernel)
        ctx.save_for_backward(inputs if ctx.needs_input_grad[1] else None, weights)
        points = torch.bmm(inputs, weights.mT)
        if bias is not None:
            points[0] += bias
        # A view, which the result is, could not be changed in place afterwards.
        return ctx.tiles.to_pixels(points).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        (inputs, weights), needed, points = ctx.saved_tensors, ctx.needs_input_grad, ctx.tiles.to_points(gradient)
        return (
            ctx.patches.to_pixels(torch.bmm(points, weights)) if needed[0] else None,
            ctx.kernel.to_pixels(torch.bmm(points.mT, inputs)) if needed[1] else None,
            points[0].sum(dim=0) if needed[2] else None,
        )
