# Generated video, from day to a rainy night, with a tiny network trained from random weights.
_base_ = "../_base_/resnet18.py"

data_root = "data/toy"

pooling = dict(roi_layer=dict(output_size=5), out_channels=32, featmap_strides=[8])
model = dict(
    classes=["walker", "cart"],
    short_side=128,
    network=dict(
        detector=dict(
            backbone=dict(
                weights=None,
                base_channels=16,
                num_stages=2,
                strides=(1, 2),
                dilations=(1, 1),
                out_indices=(1,),
                frozen_stages=-1,
                norm_cfg=dict(type="GN", num_groups=4, requires_grad=True),
            ),
            neck=dict(in_channels=[32], out_channels=32, num_outs=1),
            rpn_head=dict(
                in_channels=32, feat_channels=32, anchor_generator=dict(scales=[2.7], ratios=[0.7, 2.3], strides=[8])
            ),
            roi_head=dict(
                bbox_roi_extractor=pooling, bbox_head=dict(in_channels=32, roi_feat_size=5, fc_out_channels=128)
            ),
            train_cfg=dict(rpn=dict(assigner=dict(pos_iou_thr=0.5)), rpn_proposal=dict(nms_pre=150, max_per_img=80)),
            test_cfg=dict(rpn=dict(nms_pre=150, max_per_img=50)),
        ),
        track_head=dict(
            roi_extractor=pooling,
            embed_head=dict(num_convs=0, in_channels=32, roi_feat_size=5, fc_out_channels=128),
        ),
    ),
    labeller=dict(score_threshold=0.8, doubt_threshold=0.3, nms_iou=0.25),
)

window = dict(size=(128, 96), short_side=(120, 136))
colour = dict(type="ColourView", brightness=(0.7, 1.2), contrast=(0.8, 1.2), saturation=(0.8, 1.2), tint=(0.93, 1.07))
night = dict(type="ToyVideos", path="{data_root}", look="night", frames=80)

train_dataloader = dict(
    batch_size=1,
    dataset=dict(
        type="DomainPairs",
        source=dict(
            videos=[dict(night, look="day", first_seed=0, count=16, frames=30)],
            window=window,
            max_gap=10,
        ),
        target=dict(videos=[dict(night, first_seed=0, count=4)], window=window, max_gap=1),
        views=[[colour], [colour, dict(type="NoiseView", sigma=(2, 10))], [colour, dict(type="CutMixView")]],
        teacher_views=[[dict(type="AffineView", scale=(0.95, 1.1), shift=0.01, flip=1)]],
    ),
)
train_cfg = dict(type="AdaptationLoop", max_iters=1200, burn_in=0.5)
optim_wrapper = dict(optimizer=dict(lr=2e-3))
default_hooks = dict(teacher=dict(momentum=0.03))

test_dataloader = dict(videos=[dict(night, first_seed=400, count=8, frames=50)])
test_cfg = dict(tracker=dict(start_score=0.95, match_score=0.15, memory_seconds=3.0, momentum=0.3))
