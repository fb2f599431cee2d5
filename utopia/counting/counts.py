"""From a table of tracks to counts for each region, class and period."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from utopia.counting.crossings import Boundary, boundaries_of
from utopia.counting.path_index import Paths
from utopia.counting.regions import Regions
from utopia.errors import UtopiaError
from utopia.formats.track_table import TrackTable

COLUMNS = ("region", "class", "from_seconds", "to_seconds", "in", "out", "mean_seconds_inside")
EVENT_COLUMNS = ("region", "id", "class", "in_seconds", "out_seconds", "seconds_inside")
MAX_ROWS = 1_000_000  # about what a spreadsheet holds


class Events(NamedTuple):
    """One region's E events: the crossings of a line, or the stays in a zone. All are (E,).

    Attributes:
        ids, classes: the objects' identities and class indices.
        entered, left: the times of `in` and of `out`. A line's crossing has one of them, and the other is NaN.
            So is that end of a stay at which the object was first or last seen inside.
        began, ended: a stay's ends, as far as the object was seen. NaN for a line.
    """

    ids: np.ndarray
    classes: np.ndarray
    entered: np.ndarray
    left: np.ndarray
    began: np.ndarray
    ended: np.ndarray


@dataclass(frozen=True, eq=False)
class Counts:
    """For R regions, C classes and P periods.

    Attributes:
        events: by the region's name.
        edges: (P + 1,) the seconds at which the periods start and end.
        inward, outward: (R, C, P) crossings.
        mean_stays: (R, C, P) the mean length in seconds of the stays that began in each period, or NaN.
    """

    events: dict[str, Events]
    class_names: list[str]
    edges: np.ndarray
    inward: np.ndarray
    outward: np.ndarray
    mean_stays: np.ndarray

    def rows(self) -> Iterator[tuple[str | float, ...]]:
        """As `COLUMNS`, with the periods in which nothing happened."""
        keys = itertools.product(self.events, self.class_names, itertools.pairwise(self.edges.tolist()))
        figures = (values.ravel().tolist() for values in (self.inward, self.outward, self.mean_stays))
        for (region, name, period), *rest in zip(keys, *figures, strict=True):
            yield region, name, *period, *rest

    def event_rows(self) -> Iterator[tuple[str | float, ...]]:
        """As `EVENT_COLUMNS`, by region and then by time."""
        for region, each in self.events.items():
            order = np.fmin(np.fmin(each.entered, each.left), each.began).argsort(kind="stable")
            columns = (each.ids, each.classes, each.entered, each.left, each.ended - each.began)
            for identity, index, *times in zip(*(column[order].tolist() for column in columns), strict=True):
                yield region, identity, self.class_names[index], *times


def count(table: TrackTable, regions: Regions, every: float | None = None) -> Counts:
    """Periods are `every` seconds long from 0, and the last ends with the table. An identity has its last class."""
    boundaries, end = boundaries_of(regions), float(table.seconds.max(initial=0))
    edges = _periods(end, every, len(boundaries) * len(table.class_names))
    paths, classes = Paths(table.ids, table.seconds, table.centres, table.sizes), table.classes
    if not (kept := regions.in_arena(paths.centres)).all():
        paths, classes = paths[kept], classes[kept]
    events = {name: _events(boundary, paths, classes[paths.lasts]) for name, boundary in boundaries.items()}
    shape = (len(table.class_names), len(edges) - 1)

    def totals(each: Events, seconds: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        known = ~np.isnan(seconds)
        cells = each.classes[known].astype(np.int64) * shape[1] + edges[1:-1].searchsorted(seconds[known], "right")
        return np.bincount(cells, None if weights is None else weights[known], math.prod(shape)).reshape(shape)

    inward = np.array([totals(each, each.entered) for each in events.values()])
    outward = np.array([totals(each, each.left) for each in events.values()])
    stays = np.array([totals(each, each.began) for each in events.values()])
    inside = np.array([totals(each, each.began, each.ended - each.began) for each in events.values()])
    return Counts(events, table.class_names, edges, inward, outward, inside / np.where(stays, stays, np.nan))


def _periods(end: float, every: float | None, rows_each: int) -> np.ndarray:
    if every is None:
        return np.array([0, end])
    if not 0.001 <= every < math.inf:
        raise UtopiaError(f"--every takes seconds from 0.001 up, such as 900 for a quarter of an hour, not {every:g}.")
    periods = max(1, math.ceil(round(end / every, 9)))
    if periods * rows_each > MAX_ROWS:
        raise UtopiaError(
            f"Periods of {every:g} s over {end:,.0f} s would make more rows than the limit of {MAX_ROWS:,}. "
            "Choose a longer --every."
        )
    return np.r_[(np.arange(periods) * every).round(6), end]


def _events(boundary: Boundary, paths: Paths, classes: np.ndarray) -> Events:
    """`classes` has one for each identity."""
    crossings = boundary.crossings(paths)
    owners, seconds, inward = paths.owners(crossings.rows), crossings.seconds, crossings.inward
    if boundary.zone is None:
        entered, left, never = np.where(inward, seconds, np.nan), np.where(inward, np.nan, seconds), seconds * np.nan
        return Events(paths.ids[crossings.rows], classes[owners], entered, left, never, never)

    # An identity's entries and exits alternate, so they pair up once it has one for starting and for ending inside.
    starts_inside = boundary.holds(paths.centres[paths.firsts])
    ends_inside = starts_inside ^ (np.bincount(owners, minlength=len(starts_inside)) % 2 == 1)
    present, staying = np.flatnonzero(starts_inside), np.flatnonzero(ends_inside)
    entrants, leavers = np.r_[present, owners[inward]], np.r_[owners[~inward], staying]
    entered = np.r_[present * np.nan, seconds[inward]][entrants.argsort(kind="stable")]
    left = np.r_[seconds[~inward], staying * np.nan][leavers.argsort(kind="stable")]
    owners = np.sort(entrants)
    began = np.where(np.isnan(entered), paths.seconds[paths.firsts[owners]], entered)
    ended = np.where(np.isnan(left), paths.seconds[paths.lasts[owners]], left)
    return Events(paths.ids[paths.firsts[owners]], classes[owners], entered, left, began, ended)
