"""Tracking a whole video at once, with the future in view."""
