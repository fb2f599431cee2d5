"""Detectors that other people trained. Nothing here imports mmdet."""
