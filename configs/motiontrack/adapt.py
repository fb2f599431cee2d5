# `utopia adapt --detections` runs this. It fills in the starting model, the length of the round and the clips.
_base_ = ["runtime.py"]

model = dict(type="MotionNetworks", start=None)
train_cfg = dict(type="RecordingLoop", rounds=[])
train_dataloader = dict(batch_size=1500)
optim_wrapper = dict(optimizer=dict(type="Adam", lr=1.5e-3), clip_grad=dict(max_norm=1))
param_scheduler = dict(type="CosineAnnealingLR", by_epoch=False, T_max=1)

default_hooks = dict(checkpoint=None, logger=None)
log_level = "ERROR"
