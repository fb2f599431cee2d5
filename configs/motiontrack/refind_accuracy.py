# Refind's accuracy on pairs drawn from the labels of MOT17's second halves, to test only.
_base_ = ["refind.py"]

test_cfg = dict(_delete_=True, type="TestLoop")
test_dataloader = dict(
    _delete_=True,
    batch_size=256,
    dataset=dict(
        type="LostTracks",
        videos=[dict(path="{data_root}/MOT17/train", half="second")],
        camera="{data_root}/camera/MOT17",
    ),
    sampler=dict(type="DefaultSampler", shuffle=False),
    collate_fn=dict(type="default_collate"),
)
test_evaluator = dict(_delete_=True, type="PairAccuracy")
