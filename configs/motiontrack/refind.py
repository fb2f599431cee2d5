# Trains the Refind module beside a trained Interaction module, and tracks with both.
_base_ = ["published.py"]

load_from = "work_dirs/motiontrack/interaction"
train_dataloader = dict(batch_size=64, dataset=dict(type="LostTracks"))
train_cfg = dict(by_epoch=True, max_epochs=10)
