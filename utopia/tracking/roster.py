"""A known number of individuals, online: each new track is one of them, and none is ever given up."""

import numbers

import numpy as np

from utopia.geometry import to_centres
from utopia.tracking.association import TrackTable, assign
from utopia.tracking.reunion import COASTING_SECONDS, MOST_APPEARANCE, Sightings, reunion_costs
from utopia.tracking.separation import Separation, distances_of, unit

# In the units of `reunion_costs`: while some individuals have not been seen yet, a new track is one of those unless
# a lost one fits better than this. Once all have been, it waits for one that could have come so far.
NEWCOMER_COST, IMPOSSIBLE_COST = 0.0, 6.0
INDIVIDUAL_APPEARANCE_SECONDS = 10.0


def check_objects(objects: int | None) -> int | None:
    if objects is not None and (not isinstance(objects, numbers.Integral) or objects < 1):
        raise ValueError(f"objects must be a whole number from 1, or None, not {objects!r}")
    return objects


class Roster:
    """The last sighting and the appearance of each individual so far. Individual n has the identity n + 1."""

    def __init__(self, objects: int) -> None:
        self.objects = objects
        self._last = Sightings(np.zeros(0), np.zeros((0, 2)), np.zeros((0, 2)), np.zeros(0), np.zeros(0))
        self._appearances, self._separation = np.zeros((0, 0), np.float32), Separation()
        self._sightings = np.zeros(0)
        self._low, self._high = np.full(2, np.inf), np.full(2, -np.inf)

    def follow(
        self,
        tracks: TrackTable,
        seen: np.ndarray,
        earned: np.ndarray,
        rows: np.ndarray,
        embeddings: np.ndarray | None,
        camera: np.ndarray | None,
    ) -> None:
        """Take in a frame, and give its new tracks the identities that are free.

        Args:
            seen: (M,) places in the table of the tracks in view.
            earned: Positions among those of the ones that have earned an identity.
            rows: (M, 8) their boxes and scores, as from `Tracker.update`.
            embeddings: (M, D).
        """
        if camera is not None:
            self._last.places[:] = self._last.places @ camera[:, :2].T + camera[:, 2]
        if not len(seen):
            return
        places, sides = np.split(to_centres(rows[:, :4]), 2, axis=1)
        now = Sightings(np.full(len(seen), tracks.clock.now), places, 0 * places, np.hypot(*sides.T), rows[:, 6])
        vectors = np.zeros((len(seen), 0), np.float32) if embeddings is None else unit(embeddings)
        self._low, self._high = np.minimum(self._low, places.min(axis=0)), np.maximum(self._high, places.max(axis=0))
        if len(earned):
            earned = earned[np.argsort(-rows[earned, 5], kind="stable")]
            self._admit(tracks, seen, seen[earned], now.take(earned), vectors[earned])
        known = tracks.ids[seen].nonzero()[0]
        self._note(tracks.ids[seen[known]] - 1, now.take(known), vectors[known], tracks.clock.period)

    def _admit(
        self, tracks: TrackTable, seen: np.ndarray, new: np.ndarray, now: Sightings, appearances: np.ndarray
    ) -> None:
        issued = len(self._sightings)
        lost = np.setdiff1d(np.arange(issued), tracks.ids[seen] - 1)
        if len(lost):
            speed, extent = np.hypot(*self._last.velocities.T).mean(), (self._high - self._low).max()
            costs = reunion_costs(self._last.take(lost), now, speed, extent)
            evidence = self._separation.evidence(distances_of(self._appearances[lost] @ appearances.T))
            # An individual may look different when it comes back, so appearance chooses among the lost, refusing none.
            evidence = evidence.clip(-MOST_APPEARANCE, MOST_APPEARANCE)
            if issued + len(new) <= self.objects:
                gains = NEWCOMER_COST - costs + evidence
            else:
                gains = (IMPOSSIBLE_COST - costs + evidence + MOST_APPEARANCE) * (costs < IMPOSSIBLE_COST)
            who, which = np.indices(gains.shape).reshape(2, -1)
            chosen = assign(who, which, gains.ravel(), gains.shape)
            replaced = np.isin(tracks.ids, lost[who[chosen]] + 1)
            tracks.ids[replaced], tracks.unseen[replaced] = 0, np.inf
            tracks.ids[new[which[chosen]]] = lost[who[chosen]] + 1
        first = (tracks.ids[new] == 0).nonzero()[0][: self.objects - issued]
        tracks.ids[new[first]] = issued + 1 + np.arange(len(first))
        self._last = Sightings(*map(np.concatenate, zip(self._last, now.take(first), strict=True)))
        self._appearances = np.concatenate(
            [self._appearances.reshape(issued, appearances.shape[1]), appearances[first]]
        )
        self._sightings = np.pad(self._sightings, (0, len(first)))

    def _note(self, who: np.ndarray, now: Sightings, appearances: np.ndarray, period: float) -> None:
        last = self._last
        seconds = np.maximum(now.times - last.times[who], period)[:, None]
        change = (now.places - last.places[who]) / seconds - last.velocities[who]
        last.velocities[who] += change * (1 - np.exp(-2 * seconds / COASTING_SECONDS))
        last.times[who], last.places[who], last.sizes[who], last.classes[who] = now[:2] + now[3:]
        self._sightings[who] += 1
        if appearances.size:
            distances, own = (
                distances_of(self._appearances @ appearances.T),
                np.arange(len(self._appearances))[:, None] == who,
            )
            settled = self._sightings[:, None] * period > COASTING_SECONDS
            self._separation.learn(distances[own & settled], distances[~own & settled])
            share = np.maximum(1 / self._sightings[who], min(period / INDIVIDUAL_APPEARANCE_SECONDS, 1))[:, None]
            self._appearances[who] = unit(self._appearances[who] * (1 - share) + appearances * share)
