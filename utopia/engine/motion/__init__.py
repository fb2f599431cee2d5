"""Training, adapting and testing the motion models."""
