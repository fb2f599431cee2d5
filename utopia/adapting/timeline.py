"""Which frames of the user's videos the teacher labels, which stay out of training, and which are tracked."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from utopia.formats.labelled_video import Sequence

# Neighbouring frames are near copies, so whole blocks stay out of training. The last ones also hold objects that
# training has not met, as later video will.
BLOCKS, HELD_OUT_BLOCKS = 20, (10, 18, 19)
STRETCH_SECONDS = 8.0


class Place(NamedTuple):
    """A frame: its video's index and its own number."""

    video: int
    number: int


def spread(count: int) -> Iterator[int]:
    """All of 0 to ``count`` - 1, from the middle, in an order of which every beginning is evenly spread."""
    seen: set[int] = set()
    for bits in range(1, count.bit_length() + 2 if count else 0):
        for odd in sorted(range(2 ** (bits - 1)), key=lambda value: f"{value:0{bits}b}"[::-1]):
            if (index := (2 * odd + 1) * count >> bits) not in seen:
                seen.add(index)
                yield index


class Timeline:
    """The frames of some videos, end to end."""

    def __init__(self, sequences: list[Sequence]) -> None:
        self.sequences = sequences
        self._starts = np.cumsum([0, *(len(sequence.numbers) for sequence in sequences)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _place(self, position: int) -> Place:
        video = int(self._starts.searchsorted(position, side="right")) - 1
        return Place(video, self.sequences[video].numbers[position - self._starts[video]])

    def places(self) -> Iterator[Place]:
        """Every frame, in ``spread`` order."""
        return map(self._place, spread(len(self)))

    def is_held_out(self, place: Place) -> bool:
        position = self._starts[place.video] + place.number - self.sequences[place.video].first
        return (2 * position + 1) * BLOCKS // (2 * len(self)) in HELD_OUT_BLOCKS

    def read(self, place: Place) -> np.ndarray:
        return self.sequences[place.video].read_frame(place.number)

    def short_side(self, place: Place) -> int:
        return min(self.sequences[place.video].size or ())

    def caption(self, place: Place) -> str:
        return f"{self.sequences[place.video].name}, frame {place.number}"

    def stretches(self) -> Iterator[Sequence]:
        """The videos in parts of about ``STRETCH_SECONDS``, in ``spread`` order."""
        parts = []
        for sequence in self.sequences:
            count = max(1, round(len(sequence.numbers) / (STRETCH_SECONDS * sequence.fps)))
            ends = np.linspace(sequence.first, sequence.last + 1, min(count, len(sequence.numbers)) + 1).astype(int)
            parts += [(sequence, first, end - 1) for first, end in itertools.pairwise(ends.tolist())]
        for index in spread(len(parts)):
            sequence, first, last = parts[index]
            yield sequence.cut(first, last)
