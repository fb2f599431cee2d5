# Adds the agreement loss, and pseudo-labels on the target.
_base_ = "aug.py"

model = dict(loss_weights=dict(agreement=1.0, target_detection=1.0))
train_dataloader = dict(dataset=dict(target_mode="unlabelled"))
