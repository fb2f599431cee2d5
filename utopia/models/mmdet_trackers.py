"""mmdet's ByteTrack, OC-SORT and SORT behind our trackers' interface, under mmdet's names."""

from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
import torch
from mmdet.registry import MODELS, TASK_UTILS
from mmengine.registry import DefaultScope
from mmengine.structures import InstanceData

from utopia.errors import UtopiaError
from utopia.geometry import is_proper


class MmdetTracker:
    """Takes the settings of mmdet's class of the same name. By default, lost tracks are kept for a second."""

    uses_scene = False
    defaults: ClassVar[dict[str, Any]] = {}

    def __init__(self, fps: float = 30.0, **settings: Any) -> None:
        usual = {"motion": {"type": "KalmanFilter"}, "num_frames_retain": max(1, round(fps))}
        if settings.get("reid"):
            raise UtopiaError(f"The reid of {type(self).__name__} needs a network of its own. Leave it out.")
        with DefaultScope.overwrite_default_scope("mmdet"):
            self._tracker = MODELS.build({"type": type(self).__name__, **usual, **self.defaults, **settings})
        self.reset()

    def reset(self) -> None:
        self._frame = 0  # at which mmdet forgets its tracks

    def update(self, detections: np.ndarray, frame: np.ndarray | None = None, **_unused: Any) -> np.ndarray:
        """As ``Tracker.update``, but every call is one step, and only boxes, scores and classes count."""
        proper = np.flatnonzero(is_proper(detections[:, :4]))
        rows = torch.tensor(detections[proper], dtype=torch.float32)
        found = InstanceData(bboxes=rows[:, :4], scores=rows[:, 4], labels=rows[:, 5].long())
        sample = SimpleNamespace(metainfo={"frame_id": self._frame}, pred_instances=found)
        out = self._tracker.track(model=None, img=None, data_sample=sample)
        self._frame += 1
        # mmdet hands back the detections that it tracked, in another order.
        place = {tuple(row): index for index, row in zip(proper, rows.tolist(), strict=True)}
        tracked = torch.cat([out.bboxes, out.scores[:, None], out.labels[:, None]], dim=1)
        indices = np.array([place[tuple(row)] for row in tracked.tolist()], dtype=int)
        ids = out.instances_id.numpy() + 1
        return np.c_[detections[indices, :4], ids, detections[indices, 4:], indices][np.argsort(ids)]


@TASK_UTILS.register_module()
class ByteTracker(MmdetTracker):
    pass


@TASK_UTILS.register_module()
class OCSORTTracker(MmdetTracker):
    pass


@TASK_UTILS.register_module()
class SORTTracker(MmdetTracker):
    # As in mmdet's own SORT config. The class's defaults are DeepSORT's.
    defaults: ClassVar[dict[str, Any]] = {"reid": None, "obj_score_thr": 0.5, "match_iou_thr": 0.5}
