# The baseline, to test only. It takes any checkpoint of the two modules, and uses neither.
_base_ = ["interaction.py"]

test_cfg = dict(association=dict(interaction=False))
