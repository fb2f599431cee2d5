"""A known number of individuals, offline: joining the fragments of the whole video into so many tracks."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from utopia.geometry import to_centres
from utopia.tracking.clip import Clip
from utopia.tracking.offline.tracks import CLASS, FRAME, ID, INDEX, SCORE, frames_of
from utopia.tracking.reunion import COASTING_SECONDS, MOST_APPEARANCE, Sightings, reunion_costs
from utopia.tracking.roster import NEWCOMER_COST
from utopia.tracking.separation import Separation, distances_of, unit

# A track is cut where it was lost for so many of the detector's periods, and the link that it made there has a bonus.
CUT_PERIODS, TRACKED_BONUS = 2.5, 2.0
# What it costs to leave out a fragment, for each sure detection in it.
DROPPED_COST = 3.0
# Two fragments of one individual may share so many frames, in which it had two boxes.
SHARED_FRAMES = 3
# So many fragments for each individual are weighed at a time, and the first half of them settled.
FRAGMENTS_IN_VIEW = 8
FORBIDDEN = 1e9


class Fragments:
    """K stretches of tracks, in the order in which they begin."""

    def __init__(self, tracks: Sequence[np.ndarray], clip: Clip, period: float, gain: float) -> None:
        seconds = clip.seconds()
        cuts = (np.flatnonzero(np.diff(seconds[frames_of(track)]) > CUT_PERIODS * period) + 1 for track in tracks)
        parts = [part for track, at in zip(tracks, cuts, strict=True) for part in np.split(track, at)]
        self.rows = sorted(parts, key=lambda rows: rows[0, FRAME])
        self.first, self.last = (np.array([rows[end, FRAME] for rows in self.rows]) for end in (0, -1))
        self.origins = np.array([rows[0, ID] for rows in self.rows])
        self.worth = np.array([np.minimum(rows[:, SCORE] * gain, 1).sum() * DROPPED_COST for rows in self.rows])
        self.starts, self.ends = (_sightings(self.rows, seconds, end) for end in (0, -1))
        every = np.concatenate([to_centres(rows[:, :4])[:, :2] for rows in self.rows])
        self.speed, self.extent = np.hypot(*self.ends.velocities.T).mean(), np.ptp(every, axis=0).max()
        self.appearances, self.separation = self._appearances(clip)

    def _appearances(self, clip: Clip) -> tuple[np.ndarray, Separation]:
        """(K, D) sums of embeddings. A fragment's halves show how one object varies, and its contemporaries others."""
        separation = Separation()
        if not clip.embeddings:
            return np.zeros((len(self.rows), 0), np.float32), separation
        appearances, quarters, same = [], [], []
        for rows in self.rows:
            places = rows[:, [FRAME, INDEX]].astype(int)
            vectors = np.array([clip.embeddings[frame][index] for frame, index in places], np.float32)
            appearances.append(vectors.sum(axis=0))
            quarters.append(unit(np.array([part.sum(axis=0) for part in np.array_split(vectors, 4)])))
            if len(rows) >= 8:
                same += [quarters[-1][a] @ quarters[-1][b] for a, b in ((0, 2), (1, 3), (0, 3))]
        rivals = [
            (quarters[index] * quarters[other]).sum(axis=1)[: min(len(self.rows[index]), len(self.rows[other]))]
            for index in range(len(quarters))
            for other in range(index + 1, min(self.first.searchsorted(self.last[index], "right"), index + 10))
        ]
        # Each distance here sums up many frames.
        for _ in range(10):
            separation.learn(distances_of(np.array(same)), distances_of(np.concatenate([[], *rivals])))
        return np.array(appearances), separation

    def costs(self, lost: np.ndarray, appearances: np.ndarray, found: np.ndarray) -> np.ndarray:
        """(L, F) for following the fragments `lost`, of individuals with (L, D) `appearances`, with those `found`."""
        costs = reunion_costs(self.ends.take(lost), self.starts.take(found), self.speed, self.extent)
        evidence = self.separation.evidence(distances_of(unit(appearances) @ unit(self.appearances[found]).T))
        costs -= evidence.clip(-MOST_APPEARANCE, MOST_APPEARANCE)
        costs -= TRACKED_BONUS * (self.origins[lost, None] == self.origins[found])
        shared = self.last[lost, None] + 1 - self.first[found]
        follows = (shared <= SHARED_FRAMES) & (self.last[found] > self.last[lost, None]) & (found > lost[:, None])
        return np.where(follows, costs + DROPPED_COST * shared.clip(0), FORBIDDEN)


def _sightings(fragments: Sequence[np.ndarray], seconds: np.ndarray, end: int) -> Sightings:
    """Each fragment's first (0) or last (-1) sighting."""
    columns = []
    for rows in fragments:
        times, boxes = seconds[frames_of(rows)], to_centres(rows[:, :4])
        near = np.abs(times - times[end]) <= max(COASTING_SECONDS / 2, np.diff(times).min(initial=np.inf) * 1.5)
        times, boxes = times[near], boxes[near]
        velocity = (boxes[-1, :2] - boxes[0, :2]) / max(times[-1] - times[0], 1e-9)
        columns.append((times[end], boxes[end, :2], velocity, np.hypot(*boxes[:, 2:].T).mean(), rows[0, CLASS]))
    return Sightings(*map(np.array, zip(*columns, strict=True)))


def linked(tracks: Sequence[np.ndarray], clip: Clip, objects: int, period: float, gain: float) -> list[np.ndarray]:
    """At most `objects` tracks that explain the most detections by the likeliest links.

    Args:
        period: The seconds between the detector's frames.
        gain: The `ScoreScale.gain` of its scores.
    """
    if not tracks:
        return []
    fragments = Fragments(tracks, clip, period, gain)
    count = len(fragments.rows)
    chains: list[list[int]] = []
    in_view = max(FRAGMENTS_IN_VIEW * objects, 40)
    for start in range(0, count, in_view // 2):
        window = np.arange(start, min(start + in_view, count))
        before = _predecessors(fragments, chains, window, min(objects - len(chains), len(window)))
        owners = dict(enumerate(chains))
        known = len(chains)
        for place, (fragment, row) in enumerate(zip(window[: in_view // 2].tolist(), before.tolist(), strict=False)):
            if row >= known + len(window):
                chains.append(owners.setdefault(row, []))
            if row in owners:
                owners[row].append(fragment)
                owners[known + place] = owners[row]
    return [_joined([fragments.rows[index] for index in chain], identity) for identity, chain in enumerate(chains, 1)]


def _predecessors(fragments: Fragments, chains: list[list[int]], window: np.ndarray, unseen: int) -> np.ndarray:
    """What each of a window's fragments follows, as a place among: the chains, the window, the unseen individuals.

    One that follows itself is left out.
    """
    lost = np.r_[[chain[-1] for chain in chains], window].astype(int)
    appearances = np.concatenate(
        [*(fragments.appearances[None, chain].sum(axis=1) for chain in chains), fragments.appearances[window]]
    )
    # The further columns are for the ends of the individuals' tracks.
    costs = np.zeros((len(lost) + unseen,) * 2)
    costs[: len(lost), : len(window)] = fragments.costs(lost, appearances, window)
    costs[len(lost) :, : len(window)] = NEWCOMER_COST
    costs[len(chains) + np.arange(len(window)), np.arange(len(window))] = fragments.worth[window]
    return linear_sum_assignment(costs.T)[1][: len(window)]


def _joined(parts: list[np.ndarray], identity: int) -> np.ndarray:
    rows = np.concatenate(parts)
    rows = rows[np.unique(rows[:, FRAME], return_index=True)[1]]
    classes, votes = np.unique(rows[:, CLASS], return_counts=True)
    rows[:, ID], rows[:, CLASS] = identity, classes[votes.argmax()]
    return rows
