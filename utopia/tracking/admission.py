"""Which detections start a track, and how many a track needs before it is reported."""

import bisect
from collections import deque

import numpy as np

from utopia.tracking.association import TrackTable
from utopia.tracking.scores import INSTANT_SCORE, START_SCORE

# A score's level: below the start, above it only once the detector's scores are scaled, plainly above it, or sure.
WEAK, LIFTED, PLAIN, SURE = range(4)
USUAL_HITS = (2**62, 2, 2, 1)
# A new track was flicker unless it has so many detections, so many of the detector's frames later.
LASTING_HITS, TRIAL_PERIODS = 3, 4
# Each level's share of flicker starts here, and follows about so many of its newest tracks.
FIRST_FLICKER, REMEMBERED_TRACKS = (0, 0.6, 0.1, 0.0), 8
# A level needs one more detection for each of these shares that its flicker passes.
FLICKER_STEPS = (0.3, 0.5, 0.7)


class Admission:
    """The rules for one video. A threshold that is given is obeyed as it stands; the others follow the detector."""

    def __init__(self, start_score: float | None, instant_score: float | None) -> None:
        self._start_score, self._instant_score = start_score, instant_score
        self._flicker = list(FIRST_FLICKER)
        self._on_trial: deque[tuple[float, list[int], list[int]]] = deque()

    def start_score(self, gain: float) -> float:
        """The detector's own score from which a track starts, given the `ScoreScale.gain`."""
        return START_SCORE / gain if self._start_score is None else self._start_score

    def earned(self, scores: np.ndarray, hits: np.ndarray, gain: float, first_frame: bool) -> np.ndarray:
        """(M,) whether tracks with so many hits, whose latest detections have these scores, are to be reported."""
        needed = [self._needed_hits(level, first_frame) for level in range(len(USUAL_HITS))]
        return hits >= np.take(needed, self._levels(scores, gain))

    def put_on_trial(self, tracks: TrackTable, serials: np.ndarray, scores: np.ndarray, gain: float) -> None:
        """Note the tracks that have just begun."""
        due = tracks.clock.now + (TRIAL_PERIODS - 0.5) * tracks.clock.period
        self._on_trial.append((due, serials.tolist(), self._levels(scores, gain).tolist()))

    def judge(self, tracks: TrackTable) -> None:
        """Learn from the tracks whose trial is over."""
        while self._on_trial and self._on_trial[0][0] <= tracks.clock.now:
            lasting = set(tracks.serials[tracks.hits >= LASTING_HITS].tolist())
            _, serials, levels = self._on_trial.popleft()
            for serial, level in zip(serials, levels, strict=True):
                self._flicker[level] += ((serial not in lasting) - self._flicker[level]) / REMEMBERED_TRACKS

    def _needed_hits(self, level: int, first_frame: bool) -> int:
        if first_frame and level >= PLAIN:
            return 1
        given = self._start_score is not None or (level == SURE and self._instant_score is not None)
        return USUAL_HITS[level] + (0 if given else bisect.bisect(FLICKER_STEPS, self._flicker[level]))

    def _levels(self, scores: np.ndarray, gain: float) -> np.ndarray:
        start, unlifted = self.start_score(gain), min(gain, 1)
        plain = self.start_score(unlifted)
        sure = INSTANT_SCORE / unlifted if self._instant_score is None else self._instant_score
        sure = max(sure, start)
        return np.array([start, min(plain, sure), sure]).searchsorted(scores, "right")
