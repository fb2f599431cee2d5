"""Training samples for the pair networks, recorded while the tracker itself runs, mistakes and all."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from utopia.datasets.motion.clips import IDENTITY, TRUE_BOX
from utopia.tracking.clip import Clip
from utopia.tracking.filters import to_channels
from utopia.tracking.learned.cues import Pairs, cells
from utopia.tracking.learned.matching import LearnedAssociation, correction_units
from utopia.tracking.learned.model import NETWORKS
from utopia.tracking.learned.turning import FLOORS, upright_order
from utopia.tracking.offline.passes import Step, steps
from utopia.tracking.tracker import Tracker

# A track stands for the object that it has followed most over about this long, so after a slip it should go back.
IDENTITY_SECONDS = 0.4
# A track this young should yield to an older one that stands for the same object.
YOUNG_SECONDS = 0.3
# Frames with more pairs than this are kept less often, to save memory.
CROWDED_PAIRS = 60


class PairSamples(NamedTuple):
    """The P candidate pairs of one or more frames, of which the tracker rightly matched M.

    Attributes:
        cues: (P, cues) float16.
        tracks, detections: (P,) indices from 0, which say who competes with whom.
        same: (P,) whether the pair is right.
        matched: (M,) positions among the pairs.
        residuals: (M, FILTERS, 4), for `box_corrections`.
        corrections: (M, 4), what it should return.
    """

    cues: np.ndarray
    tracks: np.ndarray
    detections: np.ndarray
    same: np.ndarray
    matched: np.ndarray
    residuals: np.ndarray
    corrections: np.ndarray

    @classmethod
    def join(cls, frames: Sequence["PairSamples"]) -> "PairSamples":
        """One batch, in which no frame competes with another."""
        cues, tracks, detections, same, matched, residuals, corrections = zip(*frames, strict=True)
        tracks, detections = (_renumbered(side, [part.max() + 1 for part in side]) for side in (tracks, detections))
        matched = _renumbered(matched, [len(part) for part in same])
        return cls(*map(np.concatenate, (cues, tracks, detections, same, matched, residuals, corrections)))


def _renumbered(parts: Sequence[np.ndarray], sizes: Sequence[int]) -> tuple[np.ndarray, ...]:
    return tuple(part + end - size for part, end, size in zip(parts, np.cumsum(sizes), sizes, strict=True))


class Ownership:
    """Which object each track of a labelled clip stands for."""

    def __init__(self, clip: Clip) -> None:
        self._fps, self._seconds = clip.fps, clip.seconds()
        objects = max((int(rows[:, IDENTITY].max(initial=0)) for rows in clip.detections), default=0) + 1
        # By serial and identity: the votes, and the last frame matched, from 1. The last column is clutter's.
        self._tallies = np.zeros((2, 0, objects + 1))
        self._hits = np.zeros(0)

    def count(self, step: Step, identities: np.ndarray) -> None:
        """Take in a frame's matches, given the (N,) identities of its detections."""
        if (needed := step.serials.max(initial=-1) + 1) > len(self._hits):
            self._tallies = np.pad(self._tallies, ((0, 0), (0, needed), (0, 0)))
            self._hits = np.pad(self._hits, (0, needed))
        votes, last_seen = self._tallies
        matches = step.serials, identities[step.rows[:, 7].astype(int)]
        # Newer votes weigh more, which is the same as the old ones fading.
        votes[matches] += np.exp(self._seconds[step.frame] / IDENTITY_SECONDS)
        last_seen[matches] = step.frame + 1
        self._hits[step.serials] += 1

    def right_pairs(self, pairs: Pairs, serials: np.ndarray, identities: np.ndarray) -> np.ndarray:
        """(P,) whether each pair should be matched.

        Of the tracks in reach that stand for a detection's object, the last to see it is right. Any other rule
        would have two such tracks take turns.
        """
        votes, last_seen = self._tallies
        stands_for = votes[serials, :-1].argmax(axis=1)
        claims = last_seen[serials, stands_for] * np.where(self._hits[serials] <= YOUNG_SECONDS * self._fps, 1e-6, 1)
        claims = claims[pairs.tracks] * (stands_for[pairs.tracks] == identities[pairs.detections])
        strongest = np.zeros(len(identities))
        np.maximum.at(strongest, pairs.detections, claims)
        return (claims > 0) & (claims == strongest[pairs.detections])


def record(tracker: Tracker, clip: Clip, rng: np.random.Generator) -> Iterator[PairSamples]:
    """Track a labelled clip of under four minutes, and yield its frames, turned as the network saw them.

    The tracker must be new, with a learned association and a `min_score` of 0.
    """
    association, ownership = tracker.association, Ownership(clip)
    assert isinstance(association, LearnedAssociation)
    edge_names, cue_names = cells("edge", [0], range(4)), NETWORKS[association.network]
    orders = {floor: (upright_order(edge_names, floor), upright_order(cue_names, floor)) for floor in FLOORS}
    for step in steps(tracker, clip):
        rows, pairs = clip.detections[step.frame], association.pairs
        identities = rows[:, IDENTITY].astype(int)
        if pairs and len(pairs.tracks) and rng.random() < (CROWDED_PAIRS / len(pairs.tracks)) ** 0.6:
            same = ownership.right_pairs(pairs, association.serials, identities)
            matched = association.chosen[same[association.chosen]]
            found = rows[pairs.detections[matched]]
            units = correction_units(to_channels(found[:, :6]))
            edges, order = orders[association.floor]
            residuals = (pairs.residuals[:, :4, matched] / units)[:, edges].transpose(2, 0, 1)
            corrections = ((found[:, TRUE_BOX] - found[:, :4]) / units.T).astype(np.float32)[:, edges]
            cues = pairs.cues[order].T.astype(np.float16, order="C")
            yield PairSamples(cues, pairs.tracks, pairs.detections, same, matched, residuals, corrections)
        ownership.count(step, identities)
