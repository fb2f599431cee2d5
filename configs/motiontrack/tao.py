# The supplement's run on TAO's validation set, to test only: the modules trained on MOT17, with no setting changed.
# `detections` is any detector's output on the labelled frames, one a second, as a list in COCO's JSON.
_base_ = ["refind.py"]

data_root = "data"
test_dataloader = dict(
    videos=[dict(path="{data_root}/TAO/annotations/validation.json")],
    detections="{data_root}/TAO/detections/validation.json",
    camera=None,
)
