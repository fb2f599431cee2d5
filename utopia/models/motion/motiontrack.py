"""MotionTrack as published: the two modules, their losses, and the association that uses them."""

from typing import Any

import numpy as np
import torch
from mmengine.model import BaseModel
from torch import Tensor
from torch.nn import functional as F

from utopia.models.motion.interaction import Interaction, squared_iou_loss
from utopia.models.motion.refind import Refind
from utopia.tracking.motiontrack.two_stage import InteractionMotion, KalmanMotion, TwoStageAssociation


class MotionTrack(BaseModel):
    """A batch trains the module that it is for, since the two have schedules of their own.

    Args:
        interaction, refind: The modules' sizes.
        offset_frames: See `InteractionMotion`. `TrackWindows` must be given the same.
    """

    def __init__(
        self, interaction: dict[str, Any] | None = None, refind: dict[str, Any] | None = None, offset_frames: int = 1
    ) -> None:
        super().__init__()
        self.offset_frames = offset_frames
        self.interaction, self.refind = Interaction(**interaction or {}), Refind(**refind or {})

    def forward(self, mode: str = "loss", **batch: Tensor) -> Any:  # type: ignore[override]
        """The loss on a batch of `TrackWindows` or `LostTracks`; to "predict", Refind's answers for each track."""
        if "history" not in batch:
            return {"loss_interaction": self.interaction_loss(**batch)}
        logits = self.refind(batch["history"], batch["candidates"])
        if mode == "predict":
            return list(logits.sigmoid())
        return {"loss_refind": F.binary_cross_entropy_with_logits(logits, batch["same"])}

    def interaction_loss(
        self, boxes: Tensor, offsets: Tensor, present: Tensor, gaps: Tensor, targets: Tensor, fps: Tensor
    ) -> Tensor:
        """The mean of `1 - IoU²` over a batch of `TrackWindows`, each track going on by its predicted offset."""
        counts, losses = present.sum(dim=1), []
        # The cost grows with the square of the padded size, so samples of like size go together.
        for group in counts.argsort().chunk(4):
            size = int(counts[group].max())
            last, target = boxes[group, :size], targets[group, :, :size]
            steps = self.interaction(last, offsets[group, :size], present[group, :size], fps[group])
            predicted, known = last[:, None] + steps[:, None] * gaps[group, :, None, None], target[..., 0].isfinite()
            losses.append(squared_iou_loss(predicted[known], target[known]))
        return torch.cat(losses).mean()

    def association(
        self, interaction: bool = True, refind: bool = True, filtered: bool = False, **settings: Any
    ) -> TwoStageAssociation:
        """Algorithm 1, with a Kalman filter in place of Interaction or without Refind if so asked."""
        motion = InteractionMotion(self._next_offsets, self.offset_frames, filtered) if interaction else KalmanMotion()
        return TwoStageAssociation(motion, self._correlation if refind else None, **settings)

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.refind.detection[0].weight.device)  # type: ignore[arg-type]

    @torch.inference_mode()
    def _next_offsets(self, boxes: np.ndarray, offsets: np.ndarray, fps: float) -> np.ndarray:
        present = self._tensor(np.ones((1, len(boxes)))).bool()
        predicted = self.interaction(
            self._tensor(boxes[None]), self._tensor(offsets[None]), present, self._tensor([fps])
        )
        return predicted[0].cpu().double().numpy()

    @torch.inference_mode()
    def _correlation(self, history: np.ndarray, detections: np.ndarray) -> np.ndarray:
        # Times count from now, since float32 would blur those of a long video.
        now = np.r_[detections[0, 0], 0, 0, 0, 0]
        candidates = self._tensor(detections - now).expand(len(history), -1, -1)
        return self.refind(self._tensor(history - now), candidates).sigmoid().cpu().numpy()
