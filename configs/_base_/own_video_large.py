# Large objects need few pixels, which leaves time for DETR's ResNet-50. It has learnt from COCO what is an object and
# what is a bag, and stays frozen because a short video would teach it to forget that.
_base_ = "own_video.py"

backbone = dict(
    weights="facebook/detr-resnet-50", prefix="model.backbone.conv_encoder.model.", depth=50, frozen_stages=3
)
# Beside that backbone, a wider pyramid and more samples cost little.
width = 128
model = dict(
    network=dict(
        detector=dict(
            backbone=backbone,
            neck=dict(in_channels=[512, 1024], out_channels=width, norm_cfg=dict(type="GN", num_groups=8)),
            rpn_head=dict(in_channels=width),
            roi_head=dict(bbox_roi_extractor=dict(out_channels=width), bbox_head=dict(in_channels=width)),
            train_cfg=dict(rpn_proposal=dict(nms_pre=400, max_per_img=300), rcnn=dict(sampler=dict(num=192))),
        ),
        track_head=dict(roi_extractor=dict(out_channels=width), embed_head=dict(in_channels=width)),
    )
)
