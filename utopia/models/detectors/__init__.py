"""What OCA and OPA ask of a detector, and the two ways in which mmdet's detectors give it."""
