"""Frames in the order in which a user browses: a jump, then steps back and forth."""

import threading
from collections import OrderedDict
from collections.abc import Iterator

import numpy as np

from utopia.formats.labelled_video import Sequence
from utopia.formats.video import VideoFile

KEPT_BYTES = 200_000_000
LONGEST_STEP = 30  # frames; farther ahead, a jump may be quicker than decoding on


class FrameReader:
    """Keeps the frames last shown, and the decoder where it stopped. Threads may share it."""

    def __init__(self, sequence: Sequence) -> None:
        self._sequence, self._lock = sequence, threading.Lock()
        self._kept: OrderedDict[int, np.ndarray] = OrderedDict()
        self._ahead: Iterator[tuple[int, np.ndarray]] | None = None
        self._reached = 0

    def read(self, number: int) -> np.ndarray:
        """(H, W, 3) BGR uint8."""
        with self._lock:
            if number not in self._kept:
                self._kept[number] = self._decode(number)
            self._kept.move_to_end(number)
            image = self._kept[number]
            if len(self._kept) > max(2, KEPT_BYTES // image.nbytes):
                self._kept.popitem(last=False)
            return image

    def _decode(self, number: int) -> np.ndarray:
        if not isinstance(self._sequence.footage, VideoFile):
            return self._sequence.read_frame(number)
        ahead, self._ahead = self._ahead, None  # a decoder that fails is not used again
        if ahead is None or not 0 < number - self._reached <= LONGEST_STEP:
            ahead = enumerate(self._sequence.footage.images_from(number), number)
        image = next(image for reached, image in ahead if reached == number)
        self._ahead, self._reached = ahead, number
        return image
