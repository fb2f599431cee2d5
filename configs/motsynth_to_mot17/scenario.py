# From rendered video to real video.
_base_ = "../_base_/paper.py"

train_dataloader = dict(
    dataset=dict(
        source=dict(videos=[dict(path="{data_root}/MOTSynth", frame_offset=3)]),
        target=dict(videos=[dict(path="{data_root}/MOT17/train", half="first")]),
        views=[[dict(type="BlurView")]],
    ),
)
test_dataloader = dict(videos=[dict(path="{data_root}/MOT17/train", half="second")])
