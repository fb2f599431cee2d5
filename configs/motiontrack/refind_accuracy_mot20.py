_base_ = ["refind_accuracy.py"]

test_dataloader = dict(
    dataset=dict(videos=[dict(path="{data_root}/MOT20/train", names=["MOT20-01"])], camera="{data_root}/camera/MOT20")
)
