"""The motion networks: MotionTrack's two modules, and the training form of the default tracker's."""
