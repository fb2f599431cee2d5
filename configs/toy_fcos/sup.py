# The target's labelled boxes in place of pseudo-labels.
_base_ = "aug.py"

model = dict(loss_weights=dict(target_detection=1.0))
train_dataloader = dict(dataset=dict(target_mode="labelled"))
