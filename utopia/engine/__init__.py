"""Training and testing on the mmengine runner."""
