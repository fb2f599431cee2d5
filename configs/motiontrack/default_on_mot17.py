# Tests a checkpoint of default.py, which needs no data set itself.
_base_ = ["default.py", "mot17_test.py"]
