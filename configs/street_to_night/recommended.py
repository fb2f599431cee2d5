# oca_opa with pasted copies, longer gaps for OPA, refined boxes, and motion beside appearance.
_base_ = "oca_opa.py"

# Copies raise all scores, and clutter that stays out of the loss rises with them. So more of it counts as background.
labeller = dict(score_threshold=0.96, doubt_threshold=0.85)
model = dict(target_pastes=24, labeller=labeller, network=dict(refinements=1))
train_dataloader = dict(dataset=dict(target=dict(max_seconds=0.4)))
test_cfg = dict(tracker=dict(_delete_=True, type="Tracker"), odds=0.7)
