"""What `--model` names: the model object, the detectors behind it, and the model folder."""
