# What the two small real scenarios share: all but the target.
_base_ = "resnet18.py"

data_root = "data/sample"

model = dict(labeller=dict(score_threshold=0.95, doubt_threshold=0.7, nms_iou=0.45))

colour = dict(type="ColourView", brightness=(0.5, 1.4))
# The window is mirrored already. Keeping a pair the same way round lets the embedding tell left from right.
affine = dict(type="AffineView", flip=0)

train_dataloader = dict(
    batch_size=1,
    dataset=dict(
        type="DomainPairs",
        source=dict(
            videos=[
                dict(path="{data_root}/MOT17/train", names=["MOT17-09", "MOT17-11"]),
                dict(path="{data_root}/MOT15/train", names=["TUD-Campus", "TUD-Stadtmitte"]),
            ],
            window=dict(size=(192, 160), short_side=(160, 320), object_height=(40, 130)),
            max_gap=10,
        ),
        target=dict(window=dict(size=(320, 240), short_side=(390, 480)), max_gap=1),
        views=[
            [affine, colour],
            [affine, colour, dict(type="BlurView", sigma=(0.3, 1.2))],
            [affine, colour, dict(type="NoiseView", sigma=(2, 10))],
            [affine, colour, dict(type="CutMixView")],
        ],
        teacher_views=[[dict(type="AffineView", scale=(0.95, 1.1), shift=0.01, flip=1)]],
    ),
)
train_cfg = dict(type="AdaptationLoop", max_iters=2100, burn_in=1600 / 2100)
test_cfg = dict(tracker=dict(start_score=0.8, match_score=0.15))
