# `utopia adapt` trains with this. It fills in the classes, the videos, and the scale and anchors that suit them.
_base_ = "resnet18.py"

model = dict(
    network=dict(
        # A short run learns to place boxes last, so that gets more samples and more weight.
        detector=dict(
            rpn_head=dict(loss_bbox=dict(loss_weight=3)),
            roi_head=dict(bbox_head=dict(loss_bbox=dict(loss_weight=4))),
            train_cfg=dict(rpn=dict(assigner=dict(pos_iou_thr=0.5)), rcnn=dict(sampler=dict(num=96, pos_fraction=0.5))),
        ),
        refinements=1,
        voting_iou=0.7,
        track_head=dict(embed_head=dict(embed_channels=128)),
    ),
    loss_weights=dict(plan=1.0),
    source_pastes=3,
)

colour = dict(type="ColourView", brightness=(0.7, 1.3), contrast=(0.7, 1.3), saturation=(0.7, 1.3), tint=(0.93, 1.07))
train_dataloader = dict(
    batch_size=1,
    dataset=dict(
        type="DomainPairs",
        source=dict(window=dict(on_object=0.8, shared=False), max_gap=10),
        key_views=1,
        views=[[colour], [colour], [colour, dict(type="BlurView", sigma=(0.3, 1.0))]],
    ),
)
train_cfg = dict(type="AdaptationLoop", max_iters=1000)
optim_wrapper = dict(optimizer=dict(lr=1e-3), paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.25))))
# The clock sets the learning rate and the times to save.
param_scheduler = None
default_hooks = dict(teacher=dict(momentum=0.02), checkpoint=dict(interval=-1, max_keep_ckpts=1), logger=None)

test_cfg = test_evaluator = None
log_level = "ERROR"
