"""MotionTrack as published: the two modules, their losses, and the association that uses them."""

from typing import Any

import numpy as np
import torch
from mmengine.model import BaseModel
from torch import Tensor
from torch.nn import functional as F

from utopia.models.motion.interaction import Interaction, squared_iou_loss
from utopia.models.motion.refind import Refind
from utopia.tracking.motiontrack.two_stage import InteractionMotion, KalmanMotion, TwoStageAssociation, newest_share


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

    def interaction_loss(self, boxes: Tensor, target: Tensor, missed: Tensor, present: Tensor, fps: Tensor) -> Tensor:
        """The mean of `1 - IoU²` over the tracks of a batch of `TrackWindows`."""
        counts, total = present.sum(dim=1), boxes.new_zeros(())
        # The cost grows with the square of the padded size, so samples of like size go together.
        for group in counts.argsort().chunk(4):
            size = int(counts[group].max())
            seen, lost, real = boxes[group, :, :size], missed[group, :, :size, None], present[group, :size]
            last, share = seen[:, self.offset_frames], newest_share(self.offset_frames)
            offsets = (last - seen[:, 0]) / self.offset_frames
            with torch.no_grad():
                for frame in range(self.offset_frames + 1, seen.shape[1]):
                    predicted = self.interaction(last, offsets, real, fps[group])
                    steps = torch.where(lost[:, frame], predicted, seen[:, frame] - last)
                    last, offsets = last + steps, offsets.lerp(steps, share)
            predicted = last + self.interaction(last, offsets, real, fps[group])
            total = total + squared_iou_loss(predicted, target[group, :size])[real].sum()
        return total / counts.sum()

    def association(self, interaction: bool = True, refind: bool = True, **settings: Any) -> TwoStageAssociation:
        """Algorithm 1, with a Kalman filter in place of Interaction or without Refind if so asked."""
        motion = InteractionMotion(self._next_offsets, self.offset_frames) if interaction else KalmanMotion()
        return TwoStageAssociation(motion, self._correlation if refind else None, **settings)

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.refind.detection[0].weight.device)  # type: ignore[arg-type]

    @torch.inference_mode()
    def _next_offsets(self, boxes: np.ndarray, offsets: np.ndarray, fps: float) -> np.ndarray:
        present = self._tensor(np.ones((1, len(boxes)))).bool()
        predicted = self.interaction(
            self._tensor(boxes[None]), self._tensor(offsets[None]), present, self._tensor([fps])
        )
        return predicted[0].double().cpu().numpy()

    @torch.inference_mode()
    def _correlation(self, history: np.ndarray, detections: np.ndarray) -> np.ndarray:
        # Times count from now, since float32 would blur those of a long video.
        now = np.r_[detections[0, 0], 0, 0, 0, 0]
        candidates = self._tensor(detections - now).expand(len(history), -1, -1)
        return self.refind(self._tensor(history - now), candidates).sigmoid().cpu().numpy()
