"""The cues that only offline tracking has: how well a track's past meets a detection's future."""

import numpy as np

from utopia.tracking.filters import CHANNELS, LAST, MEDIUM, RECENT, SCORE, SLOW, USUAL, TrackStates
from utopia.tracking.learned.cues import ERROR_FLOOR, Cue, Pairs, cells

_FILTERS, _MOVING = np.array([RECENT, USUAL, MEDIUM, SLOW]), slice(2, None)
MOTION_ROWS, LINK_CUES = 16, 14
FUTURE_CUES = [
    *cells("meeting", range(MOTION_ROWS), range(CHANNELS)),
    *(Cue("link", index) for index in range(LINK_CUES)),
]
# The rows of a detection's links. "Before" and "after" are in the order of the pass that made them.
SERIAL, HITS, GAP_BEFORE, ODDS_BEFORE, GAP_AFTER, ODDS_AFTER = range(6)


def summary(states: TrackStates) -> np.ndarray:
    """Position, velocity and error of the steadier filters, (3, 4, CHANNELS, T)."""
    return states.cells.take(_FILTERS, axis=1)


def motion_cues(pairs: Pairs, future: np.ndarray, period: float) -> np.ndarray:
    """(MOTION_ROWS * CHANNELS, P), given the `summary` of each pair's future, whose velocities point back in time."""
    position, velocity, error = summary(pairs.states)
    future_position, future_velocity, future_error = future
    seconds = pairs.missed * period
    apart, turn = future_position - position, (future_velocity + velocity)[_MOVING]
    lengths = np.concatenate(
        [
            apart,
            apart[_MOVING] + turn * (seconds / 2),
            future_position[_MOVING] + future_velocity[_MOVING] * seconds - pairs.states.position[LAST],
            turn * 0.2,
            future_velocity[_MOVING] * 0.2,
        ]
    )
    lengths[:, :SCORE] /= pairs.states.sizes()
    lengths = np.abs(lengths)
    lengths[:4] += error + future_error
    lengths[4:6] += future_error[_MOVING]
    lengths[6:8] += future_error[_MOVING]
    return np.log(np.concatenate([lengths, future_error]) + ERROR_FLOOR).reshape(MOTION_ROWS * CHANNELS, -1)


def link_cues(last: np.ndarray, found: np.ndarray, missed: np.ndarray, period: float) -> np.ndarray:
    """(LINK_CUES, P): what the opposite pass did with the track's last detection, and with the candidate."""
    cues = [(last[SERIAL] == found[SERIAL]) & (found[SERIAL] >= 0), np.log1p(found[HITS]), np.log1p(last[HITS])]
    cues.append(np.log1p(found[GAP_BEFORE] * 10 * period))
    for gap, odds in (last[GAP_BEFORE], last[ODDS_BEFORE]), (found[GAP_AFTER], found[ODDS_AFTER]):
        strength, longer = np.log1p(odds), np.rint(gap - missed)
        cues += [gap == 0, np.log1p(gap * 10 * period), strength * (longer < 0), strength * (longer == 0)]
        cues.append(strength * (longer > 0))
    return np.array(cues, np.float32)
