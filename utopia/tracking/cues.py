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
    RECENT,
    SCORE,
    TOP,
    WIDTH,
    TrackStates,
)

ERROR_FLOOR = 0.002
_CELLS = FILTERS * CHANNELS
CUES = 2 * _CELLS + 2 * CHANNELS + FILTERS + 19
OVERLAP_CUE = CUES - 11 - FILTERS + MEDIUM
SCORE_CUES = slice(CUES - 6, CUES - 4)  # the detection's, and that of the track's last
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


class View:
    """Where objects have been seen so far. Its rim stands in for the image's border, which the tracker is not told."""

    # How far left, right, up and down a box is, by the part of it that leaves the picture last or halfway.
    _OUTWARDS = np.zeros((4, CHANNELS), np.float32)
    _OUTWARDS[range(4), [CENTRE, CENTRE, BOTTOM, TOP]] = -1, 1, -1, 1

    def __init__(self) -> None:
        self._rim = np.full((4, 1), -np.inf, np.float32)

    def include(self, channels: np.ndarray) -> None:
        """Widen the view to take in (CHANNELS, N) detections."""
        np.maximum(self._rim, (self._OUTWARDS @ channels).max(axis=1, keepdims=True, initial=-np.inf), out=self._rim)

    def margins(self, channels: np.ndarray) -> np.ndarray:
        """(..., P) pixels from (..., CHANNELS, P) boxes to the nearest rim; negative outside."""
        return (self._rim - self._OUTWARDS @ channels).min(axis=-2)


def candidate_pairs(
    table: TrackTable, states: TrackStates, channels: np.ndarray, classes: np.ndarray, view: View, fps: float
) -> Pairs:
    """Pair each track with the (CHANNELS, N) detections of its class that it could have reached."""
    sizes, missed = states.sizes(), table.missed.astype(np.float32)
    restlessness = np.minimum(states.error[MEDIUM, CENTRE] * 14 + 0.7, 2.5)
    reach = (sizes * (np.sqrt(missed * (1 / fps)) * restlessness + 0.35))[:, None]
    near = np.abs(channels[CENTRE] - states.position[MEDIUM, CENTRE, :, None]) < reach
    near &= np.abs(channels[BOTTOM] - states.position[MEDIUM, BOTTOM, :, None]) < reach * 0.6
    near &= table.classes[:, None] == classes
    tracks, detections = np.divmod(near.ravel().nonzero()[0], len(classes) or 1)

    paired, found = states.take(tracks), channels.take(detections, axis=1)
    sizes, missed, count = sizes[tracks], missed[tracks], len(tracks)
    residuals = found - paired.position
    relative = residuals / sizes
    relative[:, SCORE] = residuals[:, SCORE]
    errors = np.abs(relative)

    cues = np.empty((CUES, count), np.float32)
    logged = cues[: 2 * _CELLS + 8]
    spreads = logged[: 2 * _CELLS].reshape(2, FILTERS, CHANNELS, count)
    usual, facts, rest = spreads[0], logged[2 * _CELLS :], cues[2 * _CELLS + 8 :]
    # The logs of these two differ by a heavy-tailed likelihood, which one linear layer can then form.
    np.add(paired.error, ERROR_FLOOR, out=usual)
    np.add(usual, errors, out=spreads[1])
    np.tanh(relative[RECENT::3] / (4 * usual[RECENT::3]), out=rest[: 2 * CHANNELS].reshape(2, CHANNELS, count))

    overlaps = _overlaps(paired.position, found, out=rest[2 * CHANNELS : -11])
    claim = np.maximum(overlaps[QUICK], overlaps[MEDIUM])
    claim *= claim
    live_claim = claim / np.sqrt(missed)
    others = rest[-11:]
    others[0] = np.bincount(tracks, claim)[tracks] - claim
    others[1] = np.bincount(detections, live_claim)[detections] - live_claim
    np.minimum(others[:2], 1, out=others[:2])
    others[2:5] = paired.history
    others[5] = found[SCORE]
    others[6] = paired.position[LAST, SCORE]
    others[7] = table.ids[tracks] > 0
    others[8:10] = view.margins(paired.position[LAST::MEDIUM])
    others[10] = view.margins(found)
    np.tanh(others[8:] / sizes, out=others[8:])

    facts[0] = missed
    facts[1] = fps
    facts[2] = np.minimum(table.hits[tracks], 100)
    facts[3] = paired.position[RECENT, WIDTH] / sizes + 0.01
    facts[4] = paired.covariance[MEDIUM]
    facts[5] = min(len(table) / (len(classes) or 1), 4)
    facts[6] = np.minimum(np.bincount(detections), 12)[detections]
    facts[7] = found[HEIGHT] / sizes + 0.01
    np.log(logged, out=logged)
    return Pairs(tracks, detections, cues, residuals, errors, others[1], missed, paired)


def _overlaps(predicted: np.ndarray, found: np.ndarray, out: np.ndarray) -> np.ndarray:
    """IoU of (FILTERS, CHANNELS, P) predictions with (CHANNELS, P) detections, as (FILTERS, P)."""
    sides = np.minimum(predicted[:, 2:4], found[2:4]) - np.maximum(predicted[:, :2], found[:2])
    np.maximum(sides, 0, out=sides)
    shared = sides[:, 0] * sides[:, 1]
    areas = np.abs(predicted[:, WIDTH] * predicted[:, HEIGHT]) + found[WIDTH] * found[HEIGHT]
    return np.divide(shared, areas - shared, out=out)
