"""RoIAlign over a whole feature pyramid, as one weighted gather of channels-last cells.

torchvision's CPU kernel walks one channel at a time on one thread, and needs a call and a mask for each level.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional


def _neighbours(positions: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """The two cells around each of (S,) positions on an axis, and their weights: both (S, 2)."""
    inside = (positions >= -1) & (positions <= lengths)
    positions = torch.minimum(positions.clamp_min(0), lengths - 1)
    low = positions.floor()
    share = positions - low
    cells = torch.stack([low, torch.minimum(low + 1, lengths - 1)], dim=1).int()
    return cells, torch.stack([1 - share, share], dim=1) * inside[:, None]


def pyramid_roi_align(
    pyramid: Sequence[Tensor], strides: Sequence[int], rois: Tensor, levels: Tensor, size: int, sampling_ratio: int
) -> Tensor:
    """torchvision's ``roi_align(aligned=True)`` of each RoI on its own level: (R, C, size, size), channels-last.

    Args:
        pyramid: (B, C, H, W) for each stride.
        rois: (R, 5) rows ``image x1 y1 x2 y2``, in pixels.
        levels: (R,) indices into the pyramid.
        sampling_ratio: samples along each side of a bin; 0 for one in each cell that the bin spans.
    """
    cells = torch.cat([level.permute(0, 2, 3, 1).flatten(0, 2) for level in pyramid])
    layout, first_cell = [], 0
    for level, step in zip(pyramid, strides, strict=True):
        layout.append((step, level.shape[3], level.shape[2], first_cell))
        first_cell += level[:, 0].numel()
    stride, width, height, first = torch.tensor(layout, device=rois.device)[levels].unbind(dim=1)
    first = first + rois[:, 0].long() * width * height
    corners = rois[:, 1:].detach().float().nan_to_num() / stride[:, None] - 0.5
    bin_sides = (corners[:, 2:] - corners[:, :2]) / size

    if sampling_ratio:
        grids, total = torch.full_like(bin_sides, sampling_ratio), len(rois) * (size * sampling_ratio) ** 2
    else:
        # The cap is for the wild boxes of an untrained network, whose bins are larger than the whole map.
        grids = torch.minimum(bin_sides.ceil().clamp_min(1), torch.maximum(width, height)[:, None])
        total = int(grids.prod(dim=1).long().sum()) * size**2
    # A bag holds the samples of one bin, and each sample four cells.
    counts = grids.prod(dim=1).long().repeat_interleave(size**2)
    starts = counts.cumsum(dim=0) - counts
    bag = torch.repeat_interleave(counts, output_size=total)
    of_roi = torch.cat([corners[:, :2], bin_sides, grids, width[:, None], height[:, None]], dim=1)
    roi = bag // size**2
    left, top, bin_width, bin_height, across, down, width, height = of_roi.T.index_select(1, roi)
    place, in_roi = (torch.arange(total, device=rois.device) - starts[bag]).float(), (bag - roi * size**2).float()
    row, bin_row = ((place + 0.5) / across).floor(), ((in_roi + 0.5) / size).floor()
    x, x_weights = _neighbours(
        left + bin_width * (in_roi - bin_row * size + (place - row * across + 0.5) / across), width
    )
    y, y_weights = _neighbours(top + bin_height * (bin_row + (row + 0.5) / down), height)
    rows, y_weights = y * width.int()[:, None] + first.int()[roi, None], y_weights / (across * down)[:, None]
    indices = torch.stack([rows[:, j] + x[:, i] for j in (0, 1) for i in (0, 1)], dim=1)
    weights = torch.stack([y_weights[:, j] * x_weights[:, i] for j in (0, 1) for i in (0, 1)], dim=1)
    pooled = functional.embedding_bag(
        indices.flatten(), cells.float(), starts.int() * 4, mode="sum", per_sample_weights=weights.flatten()
    )
    return pooled.view(len(rois), size, size, cells.shape[1]).permute(0, 3, 1, 2)
