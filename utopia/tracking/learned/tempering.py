"""Rules on top of a network's log odds. They hold for any weights, also on input unlike generated motion."""

import math

import numpy as np

from utopia.tracking.filters import AGILE, CENTRE, FILTERS, SLOW, X
from utopia.tracking.learned.cues import CUES, OVERLAP_CUE, SCORE_CUES, Cue, Pairs, rows_of

SURE_SCORE, DOUBT_WEIGHT = 0.8, 0.8
# The overlap from which a pair is never refused: this much for each period since the track was seen, up to the most.
SURE_OVERLAP, MOST_SURE_OVERLAP = 0.15, 0.75
# In log odds: for a detection of another class than the track's, for a lost track that has left the view, and for
# one that has been lost for longer than it was seen.
OTHER_CLASS, GONE, FLEETING = 3.0, 2.5, 1.5
# A refused second detection would start yet another track, so it has this in its favour.
NEWBORN = 0.7
# An error is wild beyond so many sizes, if it is also this share of the spacing of the detections.
WILD_SIZES, WILD_SPACING = 0.5, 0.12
_OUTSIDE, _HITS, _PERIODS = map(CUES.index, [Cue("outside", SLOW), Cue("hits"), Cue("periods unseen")])
_LATEST_ERRORS = rows_of("latest error")
_AGILE_ERRORS = slice(CUES.index(Cue("latest error", AGILE, X)), _LATEST_ERRORS.stop)


def tempered(log_odds: np.ndarray, pairs: Pairs, other_class: np.ndarray, spacing: float) -> np.ndarray:
    """The (P,) log odds to match by, given the network's.

    Args:
        other_class: (P,) whether the track's class differs from the detection's.
        spacing: `Scene.spacing` in this frame.
    """
    cues, lost = pairs.cues, pairs.missed > 1.5
    # Real weak detections are junk more often, and a track whose object has gone must not live on them.
    doubt, last_doubt = np.log(np.minimum(cues[SCORE_CUES] * (1 / SURE_SCORE), 1) + 1e-4)
    when_lost = DOUBT_WEIGHT * np.maximum(doubt, last_doubt)
    when_lost[cues[_OUTSIDE] > 0] -= GONE
    when_lost[cues[_PERIODS] > cues[_HITS]] -= FLEETING
    log_odds = log_odds + DOUBT_WEIGHT * doubt + np.where(lost, when_lost, NEWBORN * (cues[_HITS] == 0))
    log_odds[other_class] -= OTHER_CLASS
    if cues[_AGILE_ERRORS].max(initial=-np.inf) > math.log(WILD_SIZES):
        log_odds[_wild(pairs, spacing)] = -1
    # A box where it was expected keeps a small gain. Any surer pair can beat it, but it is never refused
    # outright, which would start a new track in every frame.
    return np.maximum(log_odds, cues[OVERLAP_CUE] + doubt - np.minimum(SURE_OVERLAP * pairs.missed, MOST_SURE_OVERLAP))


def _wild(pairs: Pairs, spacing: float) -> np.ndarray:
    """(P,) whether every filter would have been far off twice running, as when a track hops among clutter."""
    latest = np.exp(pairs.cues[_LATEST_ERRORS]).reshape(FILTERS, 2, -1)
    errors = np.minimum(latest.max(axis=1).min(axis=0), pairs.errors[:, CENTRE].max(axis=1).min(axis=0))
    return errors > np.maximum(WILD_SIZES, WILD_SPACING * spacing / pairs.states.sizes())
