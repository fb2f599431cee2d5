"""Appearance as evidence for a pair of track and detection, weighed by how well it has told objects apart so far."""

import numpy as np

from utopia.geometry import areas, intersections
from utopia.tracking.learned.cues import Pairs
from utopia.tracking.separation import RIVAL, SAME, Separation, distances_of, unit

# A track's appearance is a running mean over about this long.
TRACK_APPEARANCE_SECONDS = 2.0
# An object changes while it is lost, so evidence for lost tracks is measured on appearances of about this age.
OLD_SECONDS = 1.0
FRESH, OLD = range(2)
MEMORY_SECONDS = 60.0
# From one frame to the next, looking alike mostly means lying in the same place, which motion has counted already.
FRESH_WEIGHT = 0.3
MOST_EVIDENCE = 5.0
# Clutter looks the same in every frame, and must not be kept alive by that.
OBJECT_SCORE = 0.6
# Appearance may give a detection to another track. It leaves this share of the log odds, so that it splits none.
KEPT_SHARE = 0.1


class Appearance:
    """The embeddings of T tracks, in the order of the loop's `TrackTable`.

    Each frame, call `see`, `weigh_in`, `learn`, then `start` and `keep` where tracks begin or end.
    A `period` is the seconds between the detector's frames.
    """

    def __init__(self, width: int) -> None:
        self._frame = 0
        # Unit vectors: the running appearance, an old copy of it, and the copy that will replace that one.
        self._appearances = np.zeros((3, 0, width), np.float32)
        self._separations = Separation(), Separation()

    def see(self, embeddings: np.ndarray) -> None:
        """Take the frame's (N, D) embeddings."""
        self._vectors = unit(embeddings)

    def weigh_in(self, log_odds: np.ndarray, pairs: Pairs, detections: np.ndarray, period: float) -> np.ndarray:
        """The pairs' (P,) log odds by motion, with the evidence of appearance added. `detections` is (N, 6)."""
        sure, boxes = detections[:, 4] >= OBJECT_SCORE, detections[:, :4]
        covered = intersections(boxes[:, None], boxes) / areas(boxes)[:, None] * sure
        np.fill_diagonal(covered, 0)
        # Where boxes overlap, either embedding may show the other's object.
        self._clear = sure * (1 - covered.max(axis=1, initial=0))
        self._distances = distances_of((self._appearances[:2] @ self._vectors.T)[:, pairs.tracks, pairs.detections])

        fresh, old = (separation.evidence(self._distances[FRESH]) for separation in self._separations)
        age = np.minimum((pairs.missed - 1) * period / OLD_SECONDS, 1)
        evidence = np.where(pairs.missed > 1.5, fresh + age * (old - fresh), FRESH_WEIGHT * fresh)
        joined = log_odds + evidence.clip(-MOST_EVIDENCE, MOST_EVIDENCE) * self._clear[pairs.detections]
        return np.where(log_odds > 0, np.maximum(joined, KEPT_SHARE * log_odds), joined)

    def learn(self, pairs: Pairs, chosen: np.ndarray, hits: np.ndarray, period: float) -> None:
        """Take in the positions of the pairs that were matched. `hits` (T,) counts each track's earlier matches."""
        seen, found = pairs.tracks[chosen], pairs.detections[chosen]
        kinds = np.where(np.isin(pairs.tracks, seen) & np.isin(pairs.detections, found), RIVAL, -1)
        kinds[chosen] = SAME
        clear = self._clear[pairs.detections] > 0
        for age, counted in (FRESH, clear), (OLD, clear & (hits[pairs.tracks] * period > OLD_SECONDS)):
            same, rivals = (self._distances[age, counted & (kinds == kind)] for kind in (SAME, RIVAL))
            self._separations[age].learn(same, rivals, 1 - period / MEMORY_SECONDS)
        share = np.maximum(1 / (hits[seen] + 1), period / TRACK_APPEARANCE_SECONDS * self._clear[found])[:, None]
        self._appearances[0, seen] = unit(self._appearances[0, seen] * (1 - share) + self._vectors[found] * share)
        self._frame += 1
        # The old copy is then between one and two of these intervals old.
        if self._frame % max(1, round(OLD_SECONDS / period / 1.5)) == 0:
            self._appearances[1:] = self._appearances[[2, 0]]

    def start(self, indices: np.ndarray) -> None:
        """Append a track for each of these detections."""
        self._appearances = np.concatenate([self._appearances, np.stack([self._vectors[indices]] * 3)], axis=1)

    def keep(self, indices: np.ndarray) -> None:
        self._appearances = self._appearances[:, indices]
