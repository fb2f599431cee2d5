"""Whole tracks, each as (K, 9) rows: the 8 of `Tracker.update`, then the frame's index."""

from collections.abc import Iterable, Iterator

import numpy as np

from utopia.tracking.offline.passes import Step

ID, SCORE, CLASS, INDEX, FRAME = range(4, 9)
# The index of a box that no detection gave.
FILLED = -1


def whole_tracks(passed: Iterable[Step]) -> Iterator[np.ndarray]:
    """Each track that was ever confirmed, from its first detection on, with its final class."""
    parts = [np.c_[step.rows, np.full(len(step.rows), step.frame), step.serials] for step in passed]
    rows = np.concatenate([np.zeros((0, 10)), *parts])
    rows = rows[rows[:, -1].argsort(kind="stable")]
    for track in np.split(rows[:, :-1], np.flatnonzero(np.diff(rows[:, -1])) + 1):
        if len(track) and track[-1, ID]:
            track[:, [ID, CLASS]] = track[-1, [ID, CLASS]]
            yield track


def by_frame(tracks: Iterable[np.ndarray], frames: int) -> list[np.ndarray]:
    """Each frame's (M, 8) rows, by rising id."""
    rows = np.concatenate([np.zeros((0, 9)), *tracks])
    rows = rows[np.lexsort((rows[:, ID], rows[:, FRAME]))]
    return np.split(rows[:, :FRAME], rows[:, FRAME].searchsorted(range(1, frames)))[:frames]


def frames_of(track: np.ndarray) -> np.ndarray:
    """(K,) its frames' indices."""
    return track[:, FRAME].astype(int)
