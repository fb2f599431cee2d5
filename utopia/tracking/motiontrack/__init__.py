"""MotionTrack's association and error compensation."""
