"""Run a trained network on frames."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.config import ConfigDict
from mmengine.device import get_device
from mmengine.registry import DefaultScope

from utopia.engine.checkpoints import read_checkpoint
from utopia.errors import UtopiaError
from utopia.models.weights import load_exactly

# A type in a config can name any Python callable, so a checkpoint's own config may use only these.
TRUSTED_TYPES = {
    *("UTOPIA", "TrackingNetwork", "Transport", "AgreementLabeller", "HubResNet", "ResNet", "FPN", "BN", "GN"),
    *("FasterRCNN", "RPNHead", "AnchorGenerator", "DeltaXYWHBBoxCoder", "StandardRoIHead", "SingleRoIExtractor"),
    *("RoIAlign", "Shared2FCBBoxHead", "QuasiDenseTrackHead", "QuasiDenseEmbedHead", "nms", "DoubtAssigner"),
    *("MaxIoUAssigner", "RandomSampler", "CombinedSampler", "InstanceBalancedPosSampler", "IoUBalancedNegSampler"),
    *("CrossEntropyLoss", "L1Loss", "SmoothL1Loss"),
}
GPU_BATCH = 8


class TrainedDetector:
    """Detections and embeddings from a UTOPIA model's teacher."""

    def __init__(self, model: Any) -> None:
        self.network, self.short_side = model.teacher, model.short_side
        self.class_names: tuple[str, ...] = model.classes
        self.device = self.network.pixel_mean.device

    def detect(self, frames: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each BGR frame: rows ``x1 y1 x2 y2 score class`` (N, 6) in its pixels, and embeddings (N, D)."""
        batch_size = 1 if self.device.type == "cpu" else GPU_BATCH
        for _, alike in itertools.groupby(frames, key=np.shape):
            while batch := list(itertools.islice(alike, batch_size)):
                yield from self._detect_batch(batch)

    @torch.inference_mode()
    def _detect_batch(self, frames: list[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
        size = np.array(frames[0].shape[1::-1])
        resized = np.maximum(1, np.rint(size * self.short_side / size.min())).astype(int)
        filtering = cv2.INTER_AREA if resized[0] < size[0] else cv2.INTER_LINEAR
        images = np.stack([cv2.resize(frame, resized.tolist(), interpolation=filtering) for frame in frames])
        features = self.network(torch.from_numpy(images).to(self.device))
        detections = self.network.detect(features)
        embeddings = self.network.embed(features, [rows[:, :4] for rows in detections])
        to_frame = np.r_[size / resized, size / resized, 1, 1]
        return [
            (rows.cpu().numpy() * to_frame, vectors.cpu().numpy())
            for rows, vectors in zip(detections, embeddings, strict=True)
        ]


def _types(config: Any) -> Iterator[str]:
    if isinstance(config, Mapping):
        yield from (str(config[key]) for key in ("type", "_scope_") if key in config)
        config = list(config.values())
    if isinstance(config, list):
        for each in config:
            yield from _types(each)


def load_detector(path: str | Path) -> TrainedDetector:
    """The detector in a checkpoint or work folder of tools/train.py, on the best device. No config file is run."""
    checkpoint = read_checkpoint(path)
    config = json.loads(checkpoint["meta"].get("model", "{}"))
    if config.get("type") != "UTOPIA":
        raise UtopiaError(f"{path} is not a detector that UTOPIA trained; give a checkpoint of one of its scenarios.")
    if untrusted := sorted(set(_types(config)) - TRUSTED_TYPES):
        raise UtopiaError(f"{path} uses {', '.join(untrusted)}; run it with tools/test.py and a config that you trust.")
    from utopia.plugin import MODELS

    with DefaultScope.overwrite_default_scope("mmdet"):
        model = MODELS.build(ConfigDict(config))
    load_exactly(model, checkpoint["state_dict"], path)
    return TrainedDetector(model.to(get_device()))
