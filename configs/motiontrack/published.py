# What MotionTrack's two training runs share. Both learn from the labels of MOT17's first halves.
_base_ = ["runtime.py", "mot17_test.py"]

# The paper's offset spans one frame, in which a detector's noise outweighs a walker's motion.
offset_frames = 9
model = dict(
    type="MotionTrack",
    offset_frames=offset_frames,
    interaction=dict(width=64, heads=4, layers=3, kernel=3, threshold=0.6),
    refind=dict(width=256, layers=4, kernel=5),
)
train_dataloader = dict(
    dataset=dict(videos=[dict(path="{data_root}/MOT17/train", half="first")], camera="{data_root}/camera/MOT17"),
    sampler=dict(type="DefaultSampler", shuffle=True),
    collate_fn=dict(type="default_collate"),
)
optim_wrapper = dict(optimizer=dict(type="Adam", lr=1e-3))
default_hooks = dict(checkpoint=dict(type="SafeCheckpointHook", interval=1, max_keep_ckpts=2))

test_cfg = dict(
    # As in ByteTrack, a track is reported from its second detection, whatever its score.
    tracker=dict(min_score=0.1, start_score=0.7, instant_score=2, lost_seconds=4),
    association=dict(filtered=True, high_score=0.6, min_iou=0.2, min_correlation=0.9),
)
