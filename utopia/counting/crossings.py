"""When objects cross a line, or the outline of a zone.

A centre that lingers on a boundary cuts it again and again. So the cuts are gathered into passages, each of which
lasts until the object is clear of the boundary, and a passage counts for its net direction.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from utopia.counting.path_index import LEAST_REACH, Paths
from utopia.counting.regions import Regions

# An object has left a boundary once its box is clear of it, or once it has kept to one side for a while, on average
# this share of the way to being clear.
PARTLY_CLEAR, BRIEF_SECONDS = 0.4, 0.3
# One that turns back short of that has still been across, if it stayed there this long without a break, or a while
# that was most of its passage.
STAY_SECONDS = 1.0
# Boundaries are grown and shifted by a hair, so that no path of round numbers meets a corner or runs along an edge.
_GROWTH, _SHIFT = 1e-5, np.array([np.e, np.pi]) * 1e-6


class Crossings(NamedTuple):
    """C crossings, by identity and then by time.

    Attributes:
        places: (C,) the row of the paths that each follows, plus the share of the step to the next row.
        seconds: (C,) times.
        inward: (C,) whether each is `in`.
    """

    places: np.ndarray
    seconds: np.ndarray
    inward: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        return self.places.astype(np.int64)

    def take(self, index: np.ndarray) -> Crossings:
        return Crossings(*(column[index] for column in self))


@dataclass(frozen=True, eq=False)
class Boundary:
    """A line, or a zone's outline.

    Attributes:
        corners: (K, 2), in the order that has `in` on the right hand. A zone's last corner is its first.
        zone: the area within, or None for a line.
    """

    corners: np.ndarray
    zone: shapely.Polygon | None = None

    @classmethod
    def of_line(cls, ends: np.ndarray) -> Boundary:
        along = (ends[1] - ends[0]) / np.linalg.norm(ends[1] - ends[0])
        return cls(ends + np.outer([-_GROWTH, _GROWTH], along) + _SHIFT)

    @classmethod
    def of_zone(cls, corners: np.ndarray) -> Boundary:
        ring = shapely.Polygon(corners + _SHIFT).buffer(_GROWTH, join_style="mitre").exterior
        return cls(np.array(ring.coords)[:: 1 if ring.is_ccw else -1], shapely.Polygon(ring))

    def holds(self, points: np.ndarray) -> np.ndarray:
        """(N,) whether each of the (N, 2) points lies in the zone."""
        return shapely.contains_xy(self.zone, points[:, 0], points[:, 1])

    def crossings(self, paths: Paths) -> Crossings:
        """The crossings that count."""
        cuts, edges, clearance = self.survey(paths)
        if not len(edges):
            return cuts
        # From here on, arrays of C - 1 describe the stretches of path between one cut and the next.
        owners, durations = paths.owners(cuts.rows), np.diff(cuts.seconds)
        same_object, sightings = np.diff(owners) == 0, np.diff(cuts.rows)
        furthest = np.where(sightings > 0, np.maximum.reduceat(clearance, cuts.rows + 1)[:-1], 0)
        mean = np.add.reduceat(clearance, cuts.rows + 1)[:-1] / np.where(sightings, sightings, np.inf)
        left = same_object & ((furthest >= 1) | ((mean >= PARTLY_CLEAR) & (durations >= BRIEF_SECONDS)))
        # A quick or hidden object can be in and out of a zone with hardly a sighting between.
        leaps = np.flatnonzero(same_object & ~left & (np.diff(edges) != 0) & (sightings <= 2))
        left[leaps] = self._is_clear_at(paths, (cuts.places[leaps] + cuts.places[leaps + 1]) / 2)

        joined = same_object & ~left
        passages, firsts = np.r_[0, np.cumsum(~joined)], np.flatnonzero(np.r_[True, ~joined])
        signs = np.where(cuts.inward, 1, -1)
        net = np.add.reduceat(signs, firsts)[passages]
        # An object that is on the boundary for all its life, such as a parked car, crosses nothing.
        ever_off = np.maximum.reduceat(clearance, paths.firsts) >= 1
        ever_off |= np.maximum(clearance[paths.firsts], clearance[paths.lasts]) >= PARTLY_CLEAR
        ever_off[owners[:-1][left]] = True
        moved = ever_off[owners]

        agreeing = np.flatnonzero(moved & (signs * net > 0))
        through = agreeing[np.diff(passages[agreeing], append=-1) != 0]
        spans = np.bincount(passages[:-1], durations * joined)[passages[:-1]]
        stayed = joined & (durations >= np.clip(spans / 2, BRIEF_SECONDS, STAY_SECONDS))
        stayed_across = np.r_[stayed, False] & (signs == signs[firsts][passages])
        stays = np.flatnonzero(moved & (net == 0) & stayed_across)
        there = stays[np.diff(passages[stays], prepend=-1) != 0]
        back = stays[np.diff(passages[stays], append=-1) != 0] + 1
        return cuts.take(np.sort(np.r_[through, there, back]))

    def survey(self, paths: Paths) -> tuple[Crossings, np.ndarray, np.ndarray]:
        """Every cut of the boundary by a step, the (C,) edges that they cut, and each row's (N,) clearance.

        Clearance is 0 with the centre on the boundary, and rises to 1 where the box no longer touches it.
        """
        clearance, found = np.ones(len(paths), np.float32), [(np.zeros(0), np.zeros(0, bool), np.zeros(0, np.int64))]
        for number, (start, end) in enumerate(itertools.pairwise(self.corners)):
            if not len(rows := paths.near(self.corners[number : number + 2])):
                continue
            here, along = paths.centres.take(rows, 0) - start, end - start
            depth, reach = _cross(along, here), self._reach(paths.sizes.take(rows, 0))
            past_ends = (np.abs(here - along / 2) - np.abs(along) / 2) / reach
            apart = np.maximum(np.abs(depth) / (reach @ np.abs(along[::-1])), np.maximum(*past_ends.T))
            clearance[rows] = np.minimum(clearance[rows], apart)

            there = paths.centres.take(paths.following[rows], 0) - start
            next_depth = _cross(along, there)
            cut = np.flatnonzero((depth > 0) != (next_depth > 0))
            step = there[cut] - here[cut]
            cut = cut[(_cross(step, -here[cut]) > 0) != (_cross(step, along - here[cut]) > 0)]
            share = np.minimum(depth[cut] / (depth[cut] - next_depth[cut]), 1 - 1e-7)
            found.append((rows[cut] + share, next_depth[cut] > 0, np.full(len(cut), number)))
        places, inward, edges = map(np.concatenate, zip(*found, strict=True))
        order = places.argsort(kind="stable")
        cuts = Crossings(places[order], _at(paths.seconds, places[order]).round(4), inward[order])
        return cuts, edges[order], clearance

    def _reach(self, sizes: np.ndarray) -> np.ndarray:
        """(N, 2) half the sides of the box that must come clear. It is kept small enough to fit inside a zone."""
        most = np.inf if self.zone is None else self.zone.area / self.zone.length / 2
        return np.minimum(np.maximum(sizes / 2, LEAST_REACH), most)

    def _is_clear_at(self, paths: Paths, places: np.ndarray) -> np.ndarray:
        centres, reach = _at(paths.centres, places), PARTLY_CLEAR * self._reach(_at(paths.sizes, places))
        return shapely.disjoint(
            shapely.linestrings(self.corners), shapely.box(*(centres - reach).T, *(centres + reach).T)
        )


def boundaries_of(regions: Regions) -> dict[str, Boundary]:
    """The lines and then the zones, by name."""
    lines = {name: Boundary.of_line(ends) for name, ends in regions.lines.items()}
    return lines | {name: Boundary.of_zone(corners) for name, corners in regions.zones.items()}


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Positive where `second` points to the right hand of `first`, on a screen whose y runs down."""
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def _at(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(N, ...) values, interpolated at places between their rows."""
    rows = places.astype(np.int64)
    return values[rows] + ((values[rows + 1] - values[rows]).T * (places - rows)).T
