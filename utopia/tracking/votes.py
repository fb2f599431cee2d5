"""Each track's class, by the vote of its detections."""

from collections import Counter

import numpy as np

from utopia.tracking.association import TrackTable


class ClassVotes:
    """Only votes against a track's class are stored, since nearly all are for it. A tie keeps the class."""

    def __init__(self) -> None:
        self._dissent: dict[int, Counter[int]] = {}

    def count(self, tracks: TrackTable, seen: np.ndarray, classes: np.ndarray) -> None:
        """Take in the (M,) classes of the detections that the tracks `seen` have just been credited with."""
        for index in (tracks.classes[seen] != classes).nonzero()[0].tolist():
            track, voted = seen[index], int(classes[index])
            dissent = self._dissent.setdefault(int(tracks.serials[track]), Counter())
            dissent[voted] += 1
            if dissent[voted] > (support := tracks.hits[track] - dissent.total()):
                del dissent[voted]
                dissent[int(tracks.classes[track])] = support
                tracks.classes[track] = voted

    def forget(self, serials: np.ndarray) -> None:
        """Drop the votes of tracks that have ended."""
        for serial in serials.tolist():
            self._dissent.pop(serial, None)
