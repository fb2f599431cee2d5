# From people who look different to dancers who look alike.
_base_ = "../_base_/paper.py"

train_dataloader = dict(
    dataset=dict(
        source=dict(videos=[dict(path="{data_root}/MOT17/train")]),
        target=dict(videos=[dict(path="{data_root}/DanceTrack/train")]),
        views=[[dict(type="CutMixView"), dict(type="ColourView")]],
    ),
)
test_dataloader = dict(videos=[dict(path="{data_root}/DanceTrack/val")])
