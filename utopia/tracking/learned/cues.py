"""The candidate pairs of a frame, and the cues from which the networks judge them.

Cues are free of units: lengths are in object sizes and times in seconds.
"""

from typing import NamedTuple

import numpy as np

from utopia.tracking.association import TrackTable
from utopia.tracking.filters import (
    AGILE,
    CELLS,
    CENTRE,
    CHANNELS,
    FILTERS,
    HEIGHT,
    HISTORY_ROWS,
    LAST,
    MEDIUM,
    NOISE_PIXELS,
    QUICK,
    SCORE,
    SIDES,
    WIDTH,
    TrackStates,
    X,
    Y,
)
from utopia.tracking.learned.reach import in_reach
from utopia.tracking.learned.scene import SURVEYED_CELLS, Scene

ERROR_FLOOR = 0.002
# A shift that tracks share is believed by half when it rests on this many, each in view for the last second.
SHARED_PRIOR = 0.3


class Cue(NamedTuple):
    """The name of one input of a network: its kind and, where it has them, a filter or other index and a channel."""

    kind: str
    source: int | None = None
    channel: int | None = None


def cells(kind: str, sources: range | list[int], channels: range | list[int]) -> list[Cue]:
    """The cues of an array over sources and channels, in its order."""
    return [Cue(kind, source, channel) for source in sources for channel in channels]


# The cues up to "distance" enter as logarithms.
CUES = [
    # The logs of a usual error, and of that plus this pair's, differ by a heavy-tailed likelihood.
    *cells("usual error", range(FILTERS), range(CHANNELS)),
    *cells("latest error", range(FILTERS), [X, Y]),
    *cells("error", range(FILTERS), range(CHANNELS)),
    *cells("own error", [QUICK, AGILE], [X, Y]),
    *cells("side", [0], [WIDTH, HEIGHT]),
    *map(Cue, ["periods unseen", "frames missed", "hits", "variance", "pixels", "nearest"]),
    *cells("spread", [0], [X, Y]),
    *(Cue("scene's error", *cell) for cell in SURVEYED_CELLS),
    *(Cue("first step", index) for index in range(2)),
    *map(Cue, ["unexplained", "rate", "tracks a detection", "detections", "commotion", "distance"]),
    *(Cue("overlap", source) for source in range(FILTERS)),
    *(Cue("outside", source) for source in range(LAST, FILTERS)),
    *(Cue("history", row) for row in range(HISTORY_ROWS)),
    *map(Cue, ["other detections", "other tracks", "score", "last score", "confirmed"]),
]


def rows_of(first: str, last: str | None = None) -> slice:
    """Where the cues from one kind to another lie."""
    kinds = [cue.kind for cue in CUES]
    return slice(kinds.index(first), len(kinds) - kinds[::-1].index(last or first))


_KNOWN_ERRORS, _ERRORS, _SIDES = rows_of("usual error", "latest error"), rows_of("error"), rows_of("side")
_OF_TRACK, _OF_FRAME = rows_of("periods unseen", "spread"), rows_of("scene's error", "commotion")
_OVERLAPS, _OUTSIDE, _HISTORY = rows_of("overlap"), rows_of("outside"), rows_of("history")
_OWN_ERRORS, _NIMBLE = rows_of("own error"), slice(QUICK, None, AGILE - QUICK)
_DISTANCE = CUES.index(Cue("distance"))
_OTHER_DETECTIONS, _OTHER_TRACKS, _SCORE, _LAST_SCORE, _CONFIRMED = range(_HISTORY.stop, len(CUES))
OVERLAP_CUE, SCORE_CUES = CUES.index(Cue("overlap", MEDIUM)), rows_of("score", "last score")


class Pairs(NamedTuple):
    """P candidate pairs, ordered by track.

    Attributes:
        tracks, detections: (P,) indices.
        cues: (cues, P).
        residuals: (FILTERS, CHANNELS, P), detection minus prediction, in pixels.
        errors: Their absolute values, in object sizes.
        crowding: (P,) overlap of the detection with the other tracks.
        missed: (P,) how many of the detector's periods have passed since the track's last match, from 1.
        states: Each pair's track, as predicted for this frame.
        cover: (T,) overlap of each track with all detections.
    """

    tracks: np.ndarray
    detections: np.ndarray
    cues: np.ndarray
    residuals: np.ndarray
    errors: np.ndarray
    crowding: np.ndarray
    missed: np.ndarray
    states: TrackStates
    cover: np.ndarray


def candidate_pairs(table: TrackTable, states: TrackStates, channels: np.ndarray, scene: Scene, period: float) -> Pairs:
    """Pair each of T > 0 tracks with the (CHANNELS, N > 0) detections that it could have reached.

    Args:
        period: The seconds that the filters count for one of the detector's periods.
    """
    sizes, own = states.sizes(), np.empty((_OF_TRACK.stop - _OF_TRACK.start, len(table)), np.float32)
    periods = np.maximum(table.unseen * (1 / table.clock.period), 1, out=own[0])
    np.minimum(periods, table.missed, out=own[1])
    np.minimum(table.hits, 100, out=own[2])
    own[3] = states.covariance[MEDIUM]
    np.minimum(sizes + NOISE_PIXELS, 10 * NOISE_PIXELS, out=own[4])
    tracks, detections, distances, nearest, spread = in_reach(
        states, sizes, periods * period, own[1], table.hits == 1, channels[CENTRE], scene
    )
    np.minimum(nearest + 0.02, 5, out=own[5])
    np.add(spread / sizes, 0.01, out=own[6:])

    paired, found = states.take(tracks), channels.take(detections, axis=1)
    sizes, position = sizes[tracks], paired.position
    residuals = found - position
    errors = np.abs(residuals)
    lengths = errors[:, :SCORE]
    lengths /= sizes

    cues = np.empty((len(CUES), len(tracks)), np.float32)
    np.add(paired.errors, ERROR_FLOOR, out=cues[_KNOWN_ERRORS])
    np.add(cues[:CELLS], errors.reshape(CELLS, -1), out=cues[_ERRORS])
    np.divide(found[SIDES], sizes, out=cues[_SIDES])
    cues[_OF_TRACK] = own = own.take(tracks, axis=1)
    # What all tracks miss by alike is the camera's doing, or the group's.
    weights, misses = (
        (distances == nearest[tracks]) * paired.history[2] / own[0],
        residuals[_NIMBLE, CENTRE].reshape(4, -1),
    )
    misses -= misses.dot(weights / (sum(weights.tolist()) + SHARED_PRIOR))[:, None]
    np.add(np.abs(misses) / sizes, 3 * ERROR_FLOOR, out=cues[_OWN_ERRORS])
    cues[_OF_FRAME].T[:] = _frame_cues(scene, period, len(table), channels.shape[1], nearest, states.history[2])
    np.add(distances, 0.02, out=cues[_DISTANCE])
    logged = cues[: _OVERLAPS.start]
    np.log(logged, out=logged)

    overlaps = _overlaps(position, found, out=cues[_OVERLAPS])
    beyond = np.abs(position[LAST:, CENTRE] - scene.middle) - scene.half_view
    np.tanh(np.maximum(beyond[:, 0], beyond[:, 1]) / sizes, out=cues[_OUTSIDE])
    claim = np.maximum(overlaps[QUICK], overlaps[MEDIUM])
    claim *= claim
    live_claim, cover = claim / np.sqrt(own[0]), np.bincount(tracks, claim, len(table))
    np.subtract(cover[tracks], claim, out=cues[_OTHER_DETECTIONS])
    np.subtract(np.bincount(detections, live_claim)[detections], live_claim, out=cues[_OTHER_TRACKS])
    cues[_HISTORY] = paired.history
    bounded = cues[_OTHER_DETECTIONS - 1 : _OTHER_TRACKS + 1]
    np.minimum(bounded, 1, out=bounded)
    cues[_SCORE] = found[SCORE]
    cues[_LAST_SCORE] = position[LAST, SCORE]
    cues[_CONFIRMED] = table.ids.astype(bool)[tracks]
    return Pairs(tracks, detections, cues, residuals, errors, cues[_OTHER_TRACKS], own[0], paired, cover)


def _frame_cues(
    scene: Scene, period: float, tracks: int, detections: int, nearest: np.ndarray, in_view: np.ndarray
) -> list[float]:
    """What all pairs of a frame share. The commotion is high where no track finds its object, as after a jolt."""
    commotion = (float(np.minimum(nearest, 1).dot(in_view)) + 0.001) / (sum(in_view.tolist()) + 0.01)
    small = [*scene.surveyed, *scene.first_steps, scene.unexplained]
    return [
        *(each + ERROR_FLOOR for each in small),
        1 / period,
        min(tracks / detections, 4),
        min(detections, 50),
        commotion + 0.01,
    ]


def _overlaps(predicted: np.ndarray, found: np.ndarray, out: np.ndarray) -> np.ndarray:
    """IoU of (FILTERS, CHANNELS, P) predictions with (CHANNELS, P) detections, as (FILTERS, P)."""
    sides = np.minimum(predicted[:, 2:4], found[2:4]) - np.maximum(predicted[:, :2], found[:2])
    np.maximum(sides, 0, out=sides)
    shared = sides[:, 0] * sides[:, 1]
    areas = np.abs(predicted[:, WIDTH] * predicted[:, HEIGHT]) + found[WIDTH] * found[HEIGHT]
    return np.divide(shared, areas - shared, out=out)
