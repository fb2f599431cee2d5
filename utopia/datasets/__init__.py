"""Training data: pairs of frames, their views, and generated video."""
