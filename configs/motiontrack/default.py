# The default tracker's weights, from generated motion alone. To replace those in the package:
#   python tools/train.py configs/motiontrack/default.py --cfg-options train_cfg.out=utopia/tracking/default_model
_base_ = ["runtime.py"]

model = dict(type="MotionNetworks", widths=[96, 48])
rounds = [
    dict(clips=60, steps=600),
    dict(clips=200, steps=2000),
    dict(clips=1000, steps=12000),
    dict(clips=100, steps=1000, network="offline"),
    dict(clips=450, steps=6000, network="offline"),
]
train_cfg = dict(type="RecordingLoop", rounds=rounds)
train_dataloader = dict(batch_size=2500)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=3e-3, weight_decay=0.05), clip_grad=dict(max_norm=1))
param_scheduler = dict(
    type="CosineRestartLR",
    by_epoch=False,
    periods=[each["steps"] for each in rounds],
    restart_weights=[1] * len(rounds),
    eta_min=1e-5,
)

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=500, log_metric_by_epoch=False),
    checkpoint=dict(type="SafeCheckpointHook", by_epoch=False, interval=500, max_keep_ckpts=2),
)
log_processor = dict(by_epoch=False, window_size=500)
