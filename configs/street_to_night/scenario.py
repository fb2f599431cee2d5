# From streets by day at eye level to a crowded square at night, seen from above.
_base_ = "../_base_/street.py"

target = dict(path="{data_root}/MOT17/train", names=["MOT17-04"])
train_dataloader = dict(dataset=dict(target=dict(videos=[dict(target, half="first")])))
test_dataloader = dict(videos=[dict(target, half="second")])
