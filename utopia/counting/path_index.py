"""The paths of many objects' centres, indexed so that the few steps near an edge are quick to find."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

STEPS_IN_A_BLOCK = 32
# A small box jitters by as much as its size, so every box is taken to reach this many pixels from its centre.
LEAST_REACH = 4.0


@dataclass(frozen=True, eq=False)
class Paths:
    """N sightings, by identity and then by time. Between two of its sightings, an object moves in a straight line.

    Attributes:
        ids: (N,) identities.
        seconds: (N,) times.
        centres: (N, 2) `x y` in pixels.
        sizes: (N, 2) the boxes' widths and heights.
    """

    ids: np.ndarray
    seconds: np.ndarray
    centres: np.ndarray
    sizes: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: np.ndarray) -> Paths:
        rows = np.flatnonzero(index) if index.dtype == bool else index
        # `take` is several times as quick as indexing, on narrow arrays.
        return Paths(self.ids[rows], self.seconds[rows], self.centres.take(rows, 0), self.sizes.take(rows, 0))

    @cached_property
    def firsts(self) -> np.ndarray:
        """(I,) each identity's first row."""
        return np.flatnonzero(np.diff(self.ids, prepend=self.ids[:1] - 1))

    @cached_property
    def lasts(self) -> np.ndarray:
        """(I,) each identity's last row."""
        return np.flatnonzero(np.diff(self.ids, append=self.ids[-1:] + 1))

    @cached_property
    def following(self) -> np.ndarray:
        """(N,) the row that each one steps to. An identity's last row stays where it is."""
        rows = np.arange(1, len(self) + 1)
        rows[self.lasts] -= 1
        return rows

    def owners(self, rows: np.ndarray) -> np.ndarray:
        """Each row's identity, as an index into `firsts`."""
        return self.firsts.searchsorted(rows, "right") - 1

    def near(self, edge: np.ndarray) -> np.ndarray:
        """Rows that include all whose box, or whose step to the next, touches the (2, 2) edge."""
        starts, lengths, tree = self._blocks
        found = tree.query(shapely.linestrings(edge), "intersects")
        lengths = lengths[found]
        return np.repeat(starts[found] - lengths.cumsum() + lengths, lengths) + np.arange(lengths.sum())

    @cached_property
    def _blocks(self) -> tuple[np.ndarray, np.ndarray, shapely.STRtree]:
        """The starts and lengths of short stretches of one identity's rows, and a tree of the areas that they sweep."""
        starts = np.union1d(self.firsts, np.arange(0, len(self), STEPS_IN_A_BLOCK))
        lengths = np.diff(starts, append=len(self))
        beyond = self.centres[self.following[starts + lengths - 1]]
        reach = np.maximum(np.maximum.reduceat(self.sizes, starts) / 2, LEAST_REACH)
        lowest = np.minimum(np.minimum.reduceat(self.centres, starts), beyond) - reach
        highest = np.maximum(np.maximum.reduceat(self.centres, starts), beyond) + reach
        return starts, lengths, shapely.STRtree(shapely.box(*lowest.T, *highest.T))
