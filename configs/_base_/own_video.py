# `utopia adapt` trains its student with this. It fills in the classes, the frames and their scale.
custom_imports = dict(imports=["utopia.adapting.training"])
runner_type = "UtopiaRunner"
randomness = dict(seed=0)
log_level = "ERROR"

model = dict(type="StudentTraining")
# Each frame gives two crops. A GPU takes four times as many frames.
train_dataloader = dict(batch_size=2)
train_cfg = dict(type="ClockLoop")
# The clock sets the learning rate's schedule, and the times to save.
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=3e-3, weight_decay=0.02, fused=True),
    clip_grad=dict(max_norm=10),
    constructor="BackboneShare",
    paramwise_cfg=dict(share=0.3),
)
default_hooks = dict(
    checkpoint=dict(type="SafeCheckpointHook", by_epoch=False, interval=-1, max_keep_ckpts=1),
    finite_loss=dict(type="FiniteLossHook"),
    logger=None,
    timer=None,
    sampler_seed=None,
)
