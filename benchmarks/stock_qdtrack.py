"""mmdet's own QDTrack as the peer, our model with the same network, and weights that both can load."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mmdet
import torch
from mmengine.config import Config
from mmengine.registry import DefaultScope

from utopia.engine.config import load_config, shipped_config
from utopia.engine.runner import build_runner
from utopia.engine.warm_start import load_into_utopia
from utopia.models.backbone import fetch_weights
from utopia.models.checkpoints import read_checkpoint, write_checkpoint
from utopia.plugin import MODELS

STOCK_CONFIG = Path(mmdet.__file__).parent / ".mim/configs/qdtrack/qdtrack_faster-rcnn_r50_fpn_4e_base.py"
# The stock pipeline fits a frame into 1088 pixels, which makes MOT17-04 1088 by 612.
LONG_SIDE = 1088
AS_STOCK = {
    "model.network.detector.test_cfg.rcnn.max_per_img": 100,
    "model.network.track_head.train_cfg.assigner.neg_iou_thr": 0.5,
}
TRAINING_STEPS = 300
# So brief a training leaves most people below the 0.9 from which stock starts a track. This is added to their logit.
CONFIDENCE = 2.0


def _our_config(options: dict[str, Any]) -> Config:
    return load_config(shipped_config("_base_/mmdet_qdtrack.py"), AS_STOCK | options)


def make_weights(path: Path, sequence: Path) -> None:
    """Train the heads briefly on the sequence's first half, over a frozen ImageNet backbone."""
    source = dict(
        videos=[dict(path=str(sequence), half="first")],
        window=dict(size=(256, 224), short_side=(590, 630), on_object=0.8, shared=False),
    )
    config = _our_config(
        {
            "work_dir": str(path.parent / "training"),
            "model.network.detector.backbone.frozen_stages": 4,
            "model.network.detector.train_cfg.rpn.assigner.pos_iou_thr": 0.5,
            "model.network.detector.train_cfg.rpn_proposal.nms_pre": 200,
            "model.network.detector.train_cfg.rcnn.sampler.num": 48,
            "model.network.detector.train_cfg.rcnn.sampler.pos_fraction": 0.5,
            "model.network.track_head.train_cfg.sampler.num": 8,
            "default_hooks.teacher.momentum": 0.05,
        }
    )
    config.train_dataloader = dict(batch_size=1, dataset=dict(type="DomainPairs", source=source, key_views=1))
    config.train_cfg = dict(type="AdaptationLoop", max_iters=TRAINING_STEPS)
    config.optim_wrapper = dict(optimizer=dict(type="AdamW", lr=2e-4, fused=True), clip_grad=dict(max_norm=10))
    config.param_scheduler = dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=20)
    config.auto_scale_lr = config.test_cfg = config.test_evaluator = config.default_hooks.checkpoint = None
    config.log_level = "ERROR"
    runner = build_runner(config)
    runner.model.init_weights()
    backbone = fetch_weights("timm/resnet50.tv_in1k")
    # The stock network takes BGR with no scaling, so the first layer has to make up for both.
    backbone["conv1.weight"] = (backbone["conv1.weight"] / torch.tensor([58.4, 57.1, 57.4])[:, None, None]).flip(1)
    for network in (runner.model.student, runner.model.teacher):
        network.detector.backbone.load_state_dict(backbone, strict=False)
    runner._has_loaded, runner.model.init_weights = True, lambda: None
    runner.train()
    runner.model.teacher.detector.roi_head.bbox_head.fc_cls.bias[0] += CONFIDENCE
    write_checkpoint(path, {"meta": {}, "state_dict": runner.model.teacher.state_dict()})


def make_random_weights(path: Path) -> None:
    """Weights that are sure of every proposal, so that both sides embed and track as many boxes as they may."""
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope("mmdet"):
        model = MODELS.build(_our_config({}).model)
    model.init_weights()
    network = model.teacher.detector
    network.backbone.conv1.weight /= 600  # the pixels come in unscaled
    network.roi_head.bbox_head.fc_cls.bias[0] += 6
    write_checkpoint(path, {"meta": {}, "state_dict": model.teacher.state_dict()})


@dataclass(frozen=True)
class Contest:
    """What both sides are given.

    Attributes:
        precision: of both; by default each one's own.
        most_boxes: to propose and sample in a picture, in place of the stock config's hundreds.
    """

    weights: Path
    precision: str | None = None
    long_side: int = LONG_SIDE
    most_boxes: int | None = None

    def limits(self, prefix: str) -> dict[str, int]:
        stages = ("detector.test_cfg.rpn", "detector.train_cfg.rpn_proposal")
        keys = [f"{stage}.max_per_img" for stage in stages]
        keys += ["detector.train_cfg.rcnn.sampler.num", "track_head.train_cfg.sampler.num"]
        return {f"{prefix}.{key}": self.most_boxes for key in keys} if self.most_boxes else {}

    def stock_model(self) -> Any:
        config = Config.fromfile(STOCK_CONFIG)
        config.merge_from_dict(self.limits("model"))
        with DefaultScope.overwrite_default_scope("mmdet"):
            model = MODELS.build(config.model)
        model.load_state_dict(read_checkpoint(self.weights)["state_dict"])
        return model

    def our_model(self, frame_size: tuple[int, int]) -> Any:
        options = {
            "model.network.precision": self.precision or "auto",
            "model.short_side": round(self.long_side * min(frame_size) / max(frame_size)),
        }
        with DefaultScope.overwrite_default_scope("mmdet"):
            model = MODELS.build(_our_config(options | self.limits("model.network")).model)
        load_into_utopia(model, read_checkpoint(self.weights), str(self.weights), to_train=False)
        return model
