"""Scores and their tables. Nothing here imports torch."""
