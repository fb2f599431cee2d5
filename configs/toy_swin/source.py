# The source alone, with no views.
_base_ = "scenario.py"

train_dataloader = dict(dataset=dict(views=[]))
