"""MotionTrack's Refind module: whether a detection is a track that was lost long ago."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from utopia.models.motion.interaction import PIXEL_UNIT


class Refind(nn.Module):
    """The sizes default to the supplement's. Rows are `t x y w h`, in seconds and pixels."""

    def __init__(self, width: int = 256, layers: int = 4, kernel: int = 5) -> None:
        super().__init__()
        channels = [1, *(width >> halvings for halvings in range(layers - 1, 0, -1))]
        along_time = [
            layer
            for inputs, outputs in pairwise(channels)
            for layer in (nn.Conv2d(inputs, outputs, (kernel, 1), (2, 1), (kernel // 2, 0)), nn.ReLU())
        ]
        self.track = nn.Sequential(*along_time, nn.Conv2d(channels[-1], width, (1, kernel)), nn.ReLU())
        self.detection = nn.Sequential(nn.Linear(10, width), nn.ReLU())
        # One linear layer on two joined features could not compare them.
        self.compare = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, history: Tensor, detections: Tensor) -> Tensor:
        """(T, N) logits for (T, rows, 5) tracks, oldest row first, and the (T, N, 5) detections that each might be."""
        last = history[:, -1:]
        # Measured from the track's last row and in its heights, so that place and distance do not matter.
        unit = torch.cat([torch.ones_like(last[..., :1]), last[..., 4:].clamp(min=1).expand(-1, -1, 4) / 3], dim=2)
        track = self.track(((history - last) / unit)[:, None]).mean(dim=(2, 3))
        difference = (detections - last) / unit
        detection = self.detection(
            torch.cat([difference[..., :1], detections[..., 1:] / PIXEL_UNIT, difference], dim=2)
        )
        return self.compare(torch.cat([track[:, None].expand_as(detection), detection], dim=2))[..., 0]
