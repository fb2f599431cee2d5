"""MotionTrack's Interaction module: each track's next offset, in view of the tracks that affect it."""

import torch
from torch import Tensor, nn

# Boxes enter in thousands of pixels, and offsets in object heights a second.
PIXEL_UNIT = 1000.0


class Interaction(nn.Module):
    """The sizes default to the supplement's.

    Args:
        threshold: A link between two tracks is kept if its sigmoid passes this.
    """

    def __init__(
        self, width: int = 64, heads: int = 4, layers: int = 3, kernel: int = 3, threshold: float = 0.6
    ) -> None:
        super().__init__()
        self.heads, self.threshold = heads, threshold
        self.embed, self.query, self.key = nn.Linear(8, width), nn.Linear(width, width), nn.Linear(width, width)
        self.across = nn.ModuleList(nn.Conv2d(heads, heads, (1, kernel), padding="same") for _ in range(layers))
        self.down = nn.ModuleList(nn.Conv2d(heads, heads, (kernel, 1), padding="same") for _ in range(layers))
        self.activations = nn.ModuleList(nn.PReLU() for _ in range(layers))
        self.graph = nn.Linear(4, width, bias=False)
        self.head = nn.Sequential(nn.PReLU(), nn.Linear(width, width), nn.PReLU(), nn.Linear(width, 4))

    def forward(self, boxes: Tensor, offsets: Tensor, present: Tensor, fps: Tensor) -> Tensor:
        """The next (B, T, 4) offsets, in pixels a frame.

        Args:
            boxes, offsets: (B, T, 4) `x y w h` and its last change, after camera compensation.
            present: (B, T), false for padding, which affects no track. Each sample has at least one track.
            fps: (B,).
        """
        # The convolutions see neighbours in the matrix, so the geometry fixes the order: left to right.
        order = boxes[..., 1].argsort(dim=1, stable=True)
        order = order.gather(
            1, boxes[..., 0].masked_fill(~present, torch.inf).gather(1, order).argsort(dim=1, stable=True)
        )
        boxes, offsets = (values.take_along_dim(order[..., None], dim=1) for values in (boxes, offsets))
        unit = boxes[..., 3:].clamp(min=1) / fps[:, None, None]
        speeds = offsets / unit
        adjacency = self.adjacency(torch.cat([boxes / PIXEL_UNIT, speeds], dim=2), present.gather(1, order))
        mixed = (adjacency @ self._split(self.graph(speeds))).transpose(1, 2).flatten(2)
        return (self.head(mixed) * unit).take_along_dim(order.argsort(dim=1)[..., None], dim=1)

    def adjacency(self, tracks: Tensor, present: Tensor) -> Tensor:
        """(B, heads, T, T) weights, each row of which sums to 1, for (B, T, 8) tracks."""
        embedded = self.embed(tracks)
        queries, keys = self._split(self.query(embedded)), self._split(self.key(embedded))
        logits = queries @ keys.transpose(2, 3) / queries.shape[3] ** 0.5
        real = (present[:, :, None] & present[:, None])[:, None]
        links = attention = logits.masked_fill(~present[:, None, None], -torch.inf).softmax(dim=3) * real
        for across, down, activation in zip(self.across, self.down, self.activations, strict=True):
            links = activation(across(links) + down(links)) * real
        soft = links.sigmoid()
        # The threshold acts going forwards, and the sigmoid carries the gradient back.
        kept = attention * ((soft > self.threshold).to(soft.dtype) + soft - soft.detach())
        kept = kept + torch.eye(kept.shape[3], device=kept.device)
        return kept / kept.sum(dim=3, keepdim=True)

    def _split(self, features: Tensor) -> Tensor:
        return features.unflatten(2, (self.heads, -1)).transpose(1, 2)


def squared_iou_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """`1 - IoU²` of (..., 4) boxes `x y w h`."""
    sides, target_sides = predicted[..., 2:].clamp(min=0), target[..., 2:]
    reach = (sides + target_sides) / 2 - (predicted[..., :2] - target[..., :2]).abs()
    shared = torch.minimum(reach, torch.minimum(sides, target_sides)).clamp(min=0).prod(dim=-1)
    return 1 - (shared / (sides.prod(dim=-1) + target_sides.prod(dim=-1) - shared + 1e-6)) ** 2
