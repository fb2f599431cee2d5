"""What the tracking loop asks of a way to associate, and the assignment solver that all of them use."""

from typing import Protocol

import lap
import numpy as np

# Above this many cells, pairs with no rival are set aside so that the cubic solver sees only the contested ones.
DENSE_CELLS = 10_000


class TrackTable:
    """The book-keeping of T tracks, oldest first. Every attribute is a (T,) integer array.

    Attributes:
        serials: A number of its own for each track, confirmed or not.
        ids: The reported identity, from 1; 0 until the track is confirmed.
        classes: The class of the detection that started the track.
        hits: Detections matched so far.
        missed: Frames since the last of them.
    """

    serials: np.ndarray
    ids: np.ndarray
    classes: np.ndarray
    hits: np.ndarray
    missed: np.ndarray

    def __init__(self, columns: np.ndarray | None = None) -> None:
        self.columns = np.zeros((5, 0), np.int64) if columns is None else columns
        self.serials, self.ids, self.classes, self.hits, self.missed = self.columns

    def __len__(self) -> int:
        return self.columns.shape[1]


class Association(Protocol):
    """Motion state for the tracks of one video, in the order of the loop's `TrackTable`.

    Each frame, the loop calls `advance`, `see` if it has embeddings, `match`, then `start` and `keep` where tracks
    begin or end.
    Detections are (N, 6) rows `x1 y1 x2 y2 score class`.
    """

    def reset(self, fps: float) -> None:
        """Forget all tracks, and get ready for a video at this rate."""

    def advance(self, camera: np.ndarray | None) -> None:
        """Predict one frame ahead. `camera` is the (2, 3) affine map from the last frame to this one."""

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
