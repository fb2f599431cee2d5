"""Bounds on input, set well above real use, so that a wild value is refused before it costs time or memory."""

MAX_FRAME_NUMBER = 10_000_000  # nearly four days at 30 frames a second
MAX_BOXES_PER_FRAME = 10_000
MAX_CLASSES = 10_000
MAX_IDENTITY = 2**53 - 1  # larger whole numbers are not exact as floats
MAX_IMAGE_SIDE = 16_384  # pixels
MAX_FPS = 10_000
