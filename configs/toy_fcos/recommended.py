# oca_opa with pasted copies, longer gaps for OPA, and motion beside appearance.
_base_ = "oca_opa.py"

model = dict(target_pastes=3)
train_dataloader = dict(dataset=dict(target=dict(max_seconds=0.4)))
test_cfg = dict(tracker=dict(_delete_=True, type="Tracker"), odds=3.0)
