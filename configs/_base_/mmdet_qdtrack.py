# The paper's schedule with the network of mmdet's own QDTrack, so that load_from takes its checkpoints.
_base_ = "paper.py"

model = dict(
    network=dict(
        pixel_mean=(103.53, 116.28, 123.675),
        pixel_std=(1.0, 1.0, 1.0),
        rgb=False,
        detector=dict(backbone=dict(style="caffe", weights=None)),
        track_head=dict(embed_head=dict(embed_channels=256)),
    ),
)
