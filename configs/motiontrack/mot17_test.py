# MOT17's second halves, from files of detections and camera motion.
# On top of a UTOPIA detector: --cfg-options test_dataloader.detector=CHECKPOINT, with videos that have frames.
data_root = "data/sample"
test_dataloader = dict(
    videos=[dict(path="{data_root}/MOT17/train", half="second")],
    detections="{data_root}/detections/MOT17",
    camera="{data_root}/camera/MOT17",
    detector=None,
)
test_cfg = dict(type="MotionTestLoop", tracker=dict(type="Tracker"))
test_evaluator = dict(rules=None)
