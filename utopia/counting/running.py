"""Counts that are kept up as the frames come, in memory that does not grow."""

import numpy as np

from utopia.counting.crossings import Boundary
from utopia.counting.path_index import Paths
from utopia.geometry import to_centres
from utopia.rows import Rows

MOST_WAITING_ROWS = 256  # of one identity; only one that is parked on the boundary gathers so many


class RunningCount:
    """One boundary's crossings so far, as `Boundary.crossings` counts them.

    A crossing is added once its object is clear of the boundary, or has been unseen for `lost_seconds`.

    Attributes:
        inward, outward: crossings so far.
        inside: how many objects are in the zone now.
    """

    def __init__(self, boundary: Boundary, lost_seconds: float) -> None:
        self.boundary, self._lost_seconds = boundary, lost_seconds
        self.inward = self.outward = self.inside = 0
        # Each identity's sightings since it was last clear.
        self._waiting = Paths(np.zeros(0, np.int64), np.zeros(0), np.zeros((0, 2)), np.zeros((0, 2)))

    def add(self, tracks: Rows, seconds: float) -> None:
        """Take the next frame."""
        boxes, old = to_centres(tracks.boxes), self._waiting
        if self.boundary.zone is not None:
            self.inside = int(self.boundary.holds(boxes[:, :2]).sum())
        ids, times = np.r_[old.ids, tracks.ids], np.r_[old.seconds, np.full(len(tracks), seconds)]
        paths = Paths(ids, times, np.r_[old.centres, boxes[:, :2]], np.r_[old.sizes, boxes[:, 2:]])
        paths = paths[ids.argsort(kind="stable")]
        cuts, _, clearance = self.boundary.survey(paths)
        owners, lengths = paths.owners(np.arange(len(paths))), paths.lasts - paths.firsts + 1
        gone = seconds - paths.seconds[paths.lasts] > self._lost_seconds
        settled = gone | (clearance[paths.lasts] >= 1)
        if settled[owners[cuts.rows]].any():
            inward = self.boundary.crossings(paths[settled[owners]]).inward
            self.inward, self.outward = self.inward + int(inward.sum()), self.outward + int((~inward).sum())
        places = np.arange(len(paths)) - paths.firsts[owners]
        kept = ~settled[owners] & ((lengths[owners] <= MOST_WAITING_ROWS) | (places % 2 == 0))
        kept[paths.lasts] = ~gone
        self._waiting = paths[kept]
