"""What `utopia adapt` does with video: a teacher labels some frames, and a small detector learns the scene."""
