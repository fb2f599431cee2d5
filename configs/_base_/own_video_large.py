# Large objects need few pixels, which leaves time for DETR's ResNet-50. It has learnt from COCO what is an object and
# what is a bag, and stays frozen because a short video would teach it to forget that.
_base_ = "own_video.py"

backbone = dict(
    weights="facebook/detr-resnet-50", prefix="model.backbone.conv_encoder.model.", depth=50, frozen_stages=3
)
model = dict(network=dict(detector=dict(backbone=backbone, neck=dict(in_channels=[512, 1024]))))
