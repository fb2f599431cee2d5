# From streets at eye level to a campus road, seen from a surveillance camera.
_base_ = "../_base_/street.py"

target = dict(path="{data_root}/MOT15/train", names=["PETS09-S2L1"])
train_dataloader = dict(dataset=dict(target=dict(videos=[dict(target, half="first")])))
test_dataloader = dict(videos=[dict(target, half="second")])
