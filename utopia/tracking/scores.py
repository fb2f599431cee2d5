"""Bringing any detector's scores to the scale that the tracker's defaults are made for."""

import bisect

# The thresholds for a detector whose best scores are about `USUAL_BEST`.
MIN_SCORE, START_SCORE, INSTANT_SCORE = 0.1, 0.6, 0.85
USUAL_BEST = 0.9
# A detector that has never scored higher may only have seen an empty scene, so its scores are lifted no further.
LOWEST_BEST = 0.4
BEST_FRAMES = 9


class ScoreScale:
    """Follows the best scores of one video. They only rise, so an empty stretch does not promote its clutter.

    Attributes:
        gain: The factor for the detector's scores: above 1 for a timid one, and below for scores that pass 1.
    """

    def __init__(self) -> None:
        self.gain = 1.0
        self._tops: list[float] = []

    def see(self, top_score: float) -> None:
        """Take in a frame's highest score."""
        if len(self._tops) < BEST_FRAMES or top_score > self._tops[0]:
            bisect.insort(self._tops, top_score)
            del self._tops[:-BEST_FRAMES]
            best = max(self._tops[len(self._tops) // 2], LOWEST_BEST)
            self.gain = min(max(best, USUAL_BEST), 1) / best
