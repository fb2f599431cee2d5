"""mmdet's own QDTrack as the peer, our model with the same network, and weights that both can load."""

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
LONG_SIDE, SHORT_SIDE = 1088, 612
AS_STOCK = {
    "model.short_side": SHORT_SIDE,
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


def stock_model(weights: Path) -> Any:
    with DefaultScope.overwrite_default_scope("mmdet"):
        model = MODELS.build(Config.fromfile(STOCK_CONFIG).model)
    model.load_state_dict(read_checkpoint(weights)["state_dict"])
    return model


def our_model(weights: Path, precision: str) -> Any:
    with DefaultScope.overwrite_default_scope("mmdet"):
        model = MODELS.build(_our_config({"model.network.precision": precision}).model)
    load_into_utopia(model, read_checkpoint(weights), str(weights), to_train=False)
    return model
