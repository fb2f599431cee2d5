"""The candidate pairs of a frame, and the cues from which the networks judge them.

Cues are free of units: lengths are in object sizes and times in seconds.
"""

from typing import NamedTuple

import numpy as np

from utopia.tracking.association import TrackTable
from utopia.tracking.filters import (
    BOTTOM,
    CENTRE,
    CHANNELS,
    FILTERS,
    HEIGHT,
    LAST,
    MEDIUM,
    QUICK,
    SCORE,
    WIDTH,
    TrackStates,
)

ERROR_FLOOR = 0.002
_CELLS = FILTERS * CHANNELS
# The rows of the cues. Those before `_OVERLAPS` are logarithms.
_USUAL_ERRORS, _ERRORS = slice(0, _CELLS), slice(_CELLS, 2 * _CELLS)
_MISSED, _RATE, _HITS, _VARIANCE, _TRACKS_A_DETECTION, _HEIGHT = range(_ERRORS.stop, _ERRORS.stop + 6)
_OVERLAPS = slice(_HEIGHT + 1, _HEIGHT + 1 + FILTERS)
_HISTORY = slice(_OVERLAPS.stop, _OVERLAPS.stop + 3)
_OTHER_DETECTIONS, _OTHER_TRACKS, _SCORE, _LAST_SCORE, _CONFIRMED, CUES = range(_HISTORY.stop, _HISTORY.stop + 6)
OVERLAP_CUE, SCORE_CUES = _OVERLAPS.start + MEDIUM, slice(_SCORE, _LAST_SCORE + 1)
# How many `lookahead` appends.
FUTURE_CUES = 110


class Pairs(NamedTuple):
    """P candidate pairs, ordered by track.

    Attributes:
        tracks, detections: (P,) indices.
        cues: (CUES, P).
        residuals: (FILTERS, CHANNELS, P), detection minus prediction, in pixels.
        errors: Their absolute values, in object sizes.
        crowding: (P,) overlap of the detection with the other tracks.
        missed: (P,) frames since the track's last match.
        states: Each pair's track, as predicted for this frame.
    """

    tracks: np.ndarray
    detections: np.ndarray
    cues: np.ndarray
    residuals: np.ndarray
    errors: np.ndarray
    crowding: np.ndarray
    missed: np.ndarray
    states: TrackStates


def candidate_pairs(
    table: TrackTable, states: TrackStates, channels: np.ndarray, classes: np.ndarray, fps: float
) -> Pairs:
    """Pair each track with the (CHANNELS, N) detections of its class that it could have reached."""
    sizes, missed = states.sizes(), table.missed.astype(np.float32)
    near = _in_reach(states, sizes, missed * (1 / fps), channels)
    near &= table.classes[:, None] == classes
    # This is several times quicker than `nonzero` on a large matrix.
    tracks, detections = np.divmod(near.ravel().nonzero()[0], len(classes) or 1)

    paired, found = states.take(tracks), channels.take(detections, axis=1)
    sizes, missed, count, position = sizes[tracks], missed[tracks], len(tracks), paired.position
    residuals = found - position
    errors = np.abs(residuals)
    lengths = errors[:, :SCORE]
    lengths /= sizes

    cues = np.empty((CUES, count), np.float32)
    # The logs of these two differ by a heavy-tailed likelihood, which one linear layer can then form.
    usual = np.add(paired.error, ERROR_FLOOR, out=cues[_USUAL_ERRORS].reshape(errors.shape))
    np.add(usual, errors, out=cues[_ERRORS].reshape(errors.shape))
    cues[_MISSED] = missed
    cues[_RATE] = fps
    cues[_HITS] = np.minimum(table.hits, 100)[tracks]
    cues[_VARIANCE] = paired.covariance[MEDIUM]
    cues[_TRACKS_A_DETECTION] = min(len(table) / (len(classes) or 1), 4)
    cues[_HEIGHT] = found[HEIGHT] / sizes
    logged = cues[: _OVERLAPS.start]
    np.log(logged, out=logged)

    overlaps = _overlaps(position, found, out=cues[_OVERLAPS])
    claim = np.maximum(overlaps[QUICK], overlaps[MEDIUM])
    claim *= claim
    live_claim = claim / np.sqrt(missed)
    cues[_OTHER_DETECTIONS] = np.bincount(tracks, claim)[tracks] - claim
    cues[_OTHER_TRACKS] = np.bincount(detections, live_claim)[detections] - live_claim
    rivalry = cues[_OTHER_DETECTIONS : _OTHER_TRACKS + 1]
    np.minimum(rivalry, 1, out=rivalry)
    cues[_HISTORY] = paired.history
    cues[_SCORE] = found[SCORE]
    cues[_LAST_SCORE] = position[LAST, SCORE]
    cues[_CONFIRMED] = table.ids.astype(bool)[tracks]
    return Pairs(tracks, detections, cues, residuals, errors, cues[_OTHER_TRACKS], missed, paired)


def _in_reach(states: TrackStates, sizes: np.ndarray, seconds: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """(T, N). A track's reach grows with the `seconds` since it was seen, and faster if it is hard to predict."""
    restlessness = np.minimum(states.error[MEDIUM, CENTRE] * 14 + 0.7, 2.5)
    reach = (sizes * (np.sqrt(seconds) * restlessness + 0.35))[:, None]
    near = np.abs(channels[CENTRE] - states.position[MEDIUM, CENTRE, :, None]) < reach
    near &= np.abs(channels[BOTTOM] - states.position[MEDIUM, BOTTOM, :, None]) < reach * 0.6
    return near


def _overlaps(predicted: np.ndarray, found: np.ndarray, out: np.ndarray) -> np.ndarray:
    """IoU of (FILTERS, CHANNELS, P) predictions with (CHANNELS, P) detections, as (FILTERS, P)."""
    sides = np.minimum(predicted[:, 2:4], found[2:4]) - np.maximum(predicted[:, :2], found[:2])
    np.maximum(sides, 0, out=sides)
    shared = sides[:, 0] * sides[:, 1]
    areas = np.abs(predicted[:, WIDTH] * predicted[:, HEIGHT]) + found[WIDTH] * found[HEIGHT]
    return np.divide(shared, areas - shared, out=out)
