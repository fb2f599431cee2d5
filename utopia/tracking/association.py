"""What the tracking loop asks of a way to associate, and the assignment solver that all of them use."""

from typing import Protocol

import lap
import numpy as np

from utopia.tracking.clock import Clock

# Above this many cells, pairs with no rival are set aside so that the cubic solver sees only the contested ones.
DENSE_CELLS = 10_000


class TrackTable:
    """The book-keeping of T tracks, oldest first.

    Attributes:
        serials: (T,) a number of its own for each track, confirmed or not.
        ids: (T,) the reported identity, from 1; 0 until the track is confirmed.
        classes: (T,) the class that most of its detections have had.
        hits: (T,) detections matched so far.
        missed: (T,) frames since the last of them.
        unseen: (T,) seconds since the last of them.
        clock: The time of this frame, and the seconds since the one before.
    """

    serials: np.ndarray
    ids: np.ndarray
    classes: np.ndarray
    hits: np.ndarray
    missed: np.ndarray

    def __init__(self, clock: Clock) -> None:
        self.clock, self._next_serial = clock, 0
        self._hold(np.zeros((5, 0), np.int64), np.zeros(0))

    def __len__(self) -> int:
        return len(self.unseen)

    def start(self, classes: np.ndarray) -> np.ndarray:
        """Append a track for each of the (K,) classes, and return their places."""
        added, offsets, known = np.zeros((5, len(classes)), np.int64), np.arange(len(classes)), len(self)
        added[0], added[2], added[3] = self._next_serial + offsets, classes, 1
        self._next_serial += len(classes)
        self._hold(np.concatenate([self._columns, added], axis=1), np.concatenate([self.unseen, added[4]]))
        return known + offsets

    def keep(self, indices: np.ndarray) -> None:
        """Drop all tracks but these."""
        self._hold(self._columns.take(indices, axis=1), self.unseen[indices])

    def _hold(self, columns: np.ndarray, unseen: np.ndarray) -> None:
        self._columns, self.unseen = columns, unseen
        self.serials, self.ids, self.classes, self.hits, self.missed = columns


class Association(Protocol):
    """Motion state for the tracks of one video, in the order of the loop's `TrackTable`.

    Each frame, the loop calls `advance`, `see` if it has embeddings, `match`, then `start` and `keep` where tracks
    begin or end. The table's clock tells `match` how much time has passed.
    Detections are (N, 6) rows `x1 y1 x2 y2 score class`.
    """

    def reset(self, fps: float) -> None:
        """Forget all tracks, and get ready for a video at this rate."""

    def advance(self, camera: np.ndarray | None) -> None:
        """Begin a frame. `camera` is the (2, 3) affine map from the last frame to this one."""

    def see(self, embeddings: np.ndarray) -> None:
        """Take the (N, D) embeddings of the detections that `match` is about to get."""

    def match(self, tracks: TrackTable, detections: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pair tracks with detections and update them: (M,) track indices, (M,) detection indices, (M, 4) boxes."""

    def start(self, detections: np.ndarray, indices: np.ndarray) -> None:
        """Append a track for each of `detections[indices]`."""

    def keep(self, indices: np.ndarray) -> None:
        """Drop all tracks but these."""


def assign(rows: np.ndarray, columns: np.ndarray, gains: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Choose the pairs of highest total gain that share no row or column.

    Args:
        rows, columns, gains: (P,) candidate pairs, each listed once. One whose gain is not positive is never chosen.
        shape: Upper bounds of the rows and of the columns.

    Returns:
        Positions in the candidate list, rising.
    """
    if shape[0] * shape[1] <= DENSE_CELLS:
        return _solve(rows, columns, gains, shape).nonzero()[0] if len(gains) else rows
    useful = (gains > 0).nonzero()[0]
    rows, columns = rows[useful], columns[useful]
    chosen = (np.bincount(rows)[rows] == 1) & (np.bincount(columns)[columns] == 1)
    contested = (~chosen).nonzero()[0]
    if len(contested):
        rows, columns = (np.unique(side[contested], return_inverse=True)[1] for side in (rows, columns))
        chosen[contested] = _solve(rows, columns, gains[useful[contested]], (rows.max() + 1, columns.max() + 1))
    return useful[chosen]


def _solve(rows: np.ndarray, columns: np.ndarray, gains: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    size = max(shape)
    costs = np.zeros((size, size))
    useful = gains > 0
    costs[rows, columns] = -gains * useful
    return (lap.lapjv(costs, return_cost=False)[0][rows] == columns) & useful
