# The whole method: OCA, the source's plan loss, and 1:1 association on the target.
_base_ = "oca.py"

model = dict(loss_weights=dict(plan=1.0, target_association=0.25))
