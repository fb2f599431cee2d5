# The upper control of recommended.py: sup_opa with its pastes, its refined boxes and its tracker.
_base_ = "recommended.py"

model = dict(loss_weights=dict(agreement=0))
train_dataloader = dict(dataset=dict(target_mode="labelled"))
