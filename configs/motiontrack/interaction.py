# Trains the Interaction module, and tracks with it alone.
_base_ = ["published.py"]

train_dataloader = dict(batch_size=256, dataset=dict(type="TrackWindows", offset_frames={{_base_.offset_frames}}))
# The supplement has 100 epochs and a step at 50. Seven half sequences are overfitted by then.
train_cfg = dict(by_epoch=True, max_epochs=20)
param_scheduler = dict(type="MultiStepLR", milestones=[10], gamma=0.1)
test_cfg = dict(association=dict(refind=False))
