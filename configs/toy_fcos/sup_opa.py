# The upper bound: labelled boxes, with identities from OPA.
_base_ = "sup.py"

model = dict(loss_weights=dict(plan=1.0, target_association=0.25))
