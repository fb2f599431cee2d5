# A network for CPUs: three stages of ResNet-18, a 64-channel pyramid on strides 8 and 16, and narrow heads.
_base_ = "resnet50.py"

model = dict(
    short_side=528,
    network=dict(
        detector=dict(
            backbone=dict(
                weights="timm/resnet18.tv_in1k",
                depth=18,
                num_stages=3,
                strides=(1, 2, 2),
                dilations=(1, 1, 1),
                out_indices=(1, 2),
            ),
            neck=dict(in_channels=[128, 256], out_channels=64, num_outs=2),
            rpn_head=dict(
                in_channels=64,
                feat_channels=64,
                anchor_generator=dict(scales=[3, 4.2, 5.9], ratios=[2.6], strides=[8, 16]),
            ),
            roi_head=dict(
                bbox_roi_extractor=dict(
                    roi_layer=dict(sampling_ratio=1), out_channels=64, featmap_strides=[8, 16], finest_scale=36
                ),
                bbox_head=dict(in_channels=64, fc_out_channels=256),
            ),
            train_cfg=dict(
                rpn=dict(assigner=dict(pos_iou_thr=0.6), sampler=dict(num=128)),
                rpn_proposal=dict(nms_pre=300, max_per_img=150),
                rcnn=dict(sampler=dict(num=64, pos_fraction=0.35)),
            ),
            test_cfg=dict(rpn=dict(nms_pre=600, max_per_img=250)),
        ),
        track_head=dict(
            roi_extractor=dict(
                roi_layer=dict(sampling_ratio=1), out_channels=64, featmap_strides=[8, 16], finest_scale=36
            ),
            embed_head=dict(
                num_convs=1, in_channels=64, conv_out_channels=32, fc_out_channels=256, norm_cfg=dict(num_groups=4)
            ),
            train_cfg=dict(assigner=dict(pos_iou_thr=0.6), sampler=dict(num=32, neg_pos_ub=1)),
        ),
    ),
    transport=dict(iterations=20),
)

optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=3e-4, weight_decay=0.05, fused=True),
    clip_grad=dict(max_norm=10),
)
# The teacher's average takes the place of a decay.
param_scheduler = [dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=50)]
