# From street level to a drone's view, for pedestrians only.
_base_ = "../_base_/paper.py"

train_dataloader = dict(
    dataset=dict(
        source=dict(videos=[dict(path="{data_root}/MOT17/train")]),
        target=dict(videos=[dict(path="{data_root}/VisDrone2019-MOT-train")]),
        views=[[dict(type="AffineView", scale=(0.4, 1.2), degrees=10)]],
    ),
)
test_dataloader = dict(videos=[dict(path="{data_root}/VisDrone2019-MOT-val")])
