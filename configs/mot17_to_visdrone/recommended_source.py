# The lower control of recommended.py: aug with its pastes, its refined boxes and its tracker, and no target.
_base_ = "recommended.py"

losses = dict(agreement=0, plan=0, target_detection=0, target_association=0)
model = dict(loss_weights=losses, source_pastes=_base_.model.target_pastes, paste_in_burn_in=False)
train_dataloader = dict(dataset=dict(target_mode="unused"))
