# The paper's network: Faster R-CNN on ResNet-50 and FPN, with QDTrack's embedding head.
_base_ = "runtime.py"


def _box_coder(stds):
    # Tracking labels reach outside the image.
    return dict(type="DeltaXYWHBBoxCoder", target_stds=stds, clip_border=False)


def _assigner(positive, negative, best_for_each=False):
    return dict(
        type="DoubtAssigner",
        pos_iou_thr=positive,
        neg_iou_thr=negative,
        min_pos_iou=negative,
        match_low_quality=best_for_each,
    )


def _proposals(before_nms, after_nms):
    return dict(nms_pre=before_nms, max_per_img=after_nms, nms=dict(type="nms", iou_threshold=0.7))


def _roi_extractor():
    return dict(
        type="PyramidRoIExtractor",
        roi_layer=dict(type="RoIAlign", output_size=7, sampling_ratio=0),
        out_channels=256,
        featmap_strides=[4, 8, 16, 32],
    )


model = dict(
    type="UTOPIA",
    classes=["pedestrian"],
    short_side=800,
    network=dict(
        type="TrackingNetwork",
        detector=dict(
            type="FasterRCNN",
            backbone=dict(
                type="HubResNet",
                weights="timm/resnet50.tv_in1k",
                depth=50,
                frozen_stages=1,
                norm_cfg=dict(type="BN", requires_grad=False),
            ),
            neck=dict(type="FPN", in_channels=[256, 512, 1024, 2048], out_channels=256, num_outs=5),
            rpn_head=dict(
                type="ProposalHead",
                in_channels=256,
                feat_channels=256,
                anchor_generator=dict(
                    type="AnchorGenerator", scales=[8], ratios=[0.5, 1.0, 2.0], strides=[4, 8, 16, 32, 64]
                ),
                bbox_coder=_box_coder([1.0, 1.0, 1.0, 1.0]),
                loss_cls=dict(type="CrossEntropyLoss", use_sigmoid=True),
                loss_bbox=dict(type="SmoothL1Loss", beta=1 / 9),
            ),
            roi_head=dict(
                type="StandardRoIHead",
                bbox_roi_extractor=_roi_extractor(),
                bbox_head=dict(
                    type="Shared2FCBBoxHead",
                    in_channels=256,
                    fc_out_channels=1024,
                    bbox_coder=_box_coder([0.1, 0.1, 0.2, 0.2]),
                    loss_bbox=dict(type="L1Loss"),
                ),
            ),
            train_cfg=dict(
                rpn=dict(
                    assigner=_assigner(0.7, 0.3, best_for_each=True),
                    sampler=dict(type="RandomSampler", num=256, pos_fraction=0.5, add_gt_as_proposals=False),
                    allowed_border=-1,
                    pos_weight=-1,
                ),
                rpn_proposal=_proposals(2000, 1000),
                rcnn=dict(
                    assigner=_assigner(0.5, 0.5),
                    sampler=dict(type="RandomSampler", num=512, pos_fraction=0.25),
                    pos_weight=-1,
                ),
            ),
            test_cfg=dict(
                rpn=_proposals(1000, 1000),
                rcnn=dict(score_thr=0.05, nms=dict(type="nms", iou_threshold=0.5), max_per_img=300),
            ),
        ),
        track_head=dict(
            type="QuasiDenseTrackHead",
            roi_extractor=_roi_extractor(),
            embed_head=dict(
                type="QuasiDenseEmbedHead",
                num_convs=4,
                num_fcs=1,
                embed_channels=512,
                norm_cfg=dict(type="GN", num_groups=32),
                loss_track_aux=None,
            ),
            train_cfg=dict(
                assigner=_assigner(0.7, 0.3),
                sampler=dict(
                    type="CombinedSampler",
                    num=256,
                    pos_fraction=0.5,
                    neg_pos_ub=3,
                    add_gt_as_proposals=True,
                    pos_sampler=dict(type="InstanceBalancedPosSampler"),
                    neg_sampler=dict(type="IoUBalancedNegSampler", floor_thr=0, num_bins=3),
                ),
            ),
        ),
    ),
    labeller=dict(type="AgreementLabeller", score_threshold=0.3, doubt_threshold=0.1),
    transport=dict(type="Transport", regulariser=0.5, iterations=100),
    loss_weights=dict(multi_positive=0.25),
)

del _box_coder, _assigner, _proposals, _roi_extractor
