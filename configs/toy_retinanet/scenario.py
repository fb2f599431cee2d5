# The toy scenario with mmdet's RetinaNet, on the same backbone and neck.
_base_ = "../toy/scenario.py"

detector = dict(
    _delete_=True,
    type="RetinaNet",
    backbone=_base_.model.network.detector.backbone,
    neck=_base_.model.network.detector.neck,
    bbox_head=dict(
        type="RetinaHead",
        in_channels=32,
        feat_channels=32,
        stacked_convs=1,
        norm_cfg=dict(type="GN", num_groups=4),
        anchor_generator=_base_.model.network.detector.rpn_head.anchor_generator,
        bbox_coder=dict(type="DeltaXYWHBBoxCoder", clip_border=False),
        loss_cls=dict(type="FocalLoss", use_sigmoid=True),
        loss_bbox=dict(type="L1Loss"),
    ),
    train_cfg=dict(
        assigner=dict(type="MaxIoUAssigner", pos_iou_thr=0.5, neg_iou_thr=0.4, min_pos_iou=0.2),
        allowed_border=-1,
        pos_weight=-1,
    ),
    test_cfg=dict(nms_pre=150, score_thr=0.05, nms=dict(type="nms", iou_threshold=0.5), max_per_img=50),
)
# The focal loss gives lower scores than Faster R-CNN's.
model = dict(network=dict(detector=detector), labeller=dict(score_threshold=0.45, doubt_threshold=0.3))
test_cfg = dict(tracker=dict(start_score=0.55, keep_score=0.35))
