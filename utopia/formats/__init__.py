"""Sequences, label files and video. Nothing here imports torch."""
