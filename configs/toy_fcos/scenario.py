# The toy scenario with mmdet's FCOS, on the same backbone and neck.
_base_ = "../toy/scenario.py"

detector = dict(
    _delete_=True,
    type="FCOS",
    backbone=_base_.model.network.detector.backbone,
    neck=_base_.model.network.detector.neck,
    bbox_head=dict(
        type="FCOSHead",
        in_channels=32,
        feat_channels=32,
        stacked_convs=1,
        strides=[8],
        regress_ranges=[(-1, 1e8)],
        norm_on_bbox=True,
        centerness_on_reg=True,
        norm_cfg=dict(type="GN", num_groups=4),
        bbox_coder=dict(type="DistancePointBBoxCoder", clip_border=False),
        loss_bbox=dict(type="GIoULoss"),
    ),
    test_cfg=dict(nms_pre=150, score_thr=0.05, nms=dict(type="nms", iou_threshold=0.5), max_per_img=50),
)
# A score is the class's times the centreness, and so far lower than Faster R-CNN's.
model = dict(network=dict(detector=detector), labeller=dict(score_threshold=0.15, doubt_threshold=0.05))
test_cfg = dict(tracker=dict(start_score=0.4, keep_score=0.2))
