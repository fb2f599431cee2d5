# The source alone, with views. Gains are measured from this arm.
_base_ = "scenario.py"
