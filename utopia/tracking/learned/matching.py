"""The default association: a small network scores each pair of track and detection, and appearance adds to that."""

import numpy as np

from utopia.tracking.appearance import Looks
from utopia.tracking.association import TrackTable, assign
from utopia.tracking.filters import HEIGHT, SCORE, WIDTH, FilterBank, to_channels
from utopia.tracking.learned.cues import OVERLAP_CUE, SCORE_CUES, Pairs, candidate_pairs
from utopia.tracking.learned.model import LARGEST_CORRECTION, MotionModel, box_corrections, perceptron

SURE_OVERLAP = 0.7
SURE_SCORE, DOUBT_WEIGHT = 0.8, 1.5
_SIDES = np.array([WIDTH, HEIGHT, WIDTH, HEIGHT])


class LearnedAssociation:
    """Matches all tracks, lost ones too, with all detections in one assignment. See `Association`.

    Attributes:
        pairs: The last frame's candidates.
        log_odds: Their (P,) log odds against leaving both sides unmatched.
        chosen: Positions of those that were matched.
    """

    network = "online"

    def __init__(self, model: MotionModel) -> None:
        self.model = model

    def reset(self, fps: float) -> None:
        self.fps = fps
        self.filters = FilterBank(fps)
        self.looks: Looks | None = None

    def advance(self, camera: np.ndarray | None) -> None:
        self.filters.advance(camera)

    def see(self, embeddings: np.ndarray) -> None:
        self.looks = self.looks or Looks(self.fps, embeddings.shape[1])
        self.looks.see(embeddings)

    def match(self, tracks: TrackTable, detections: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        channels = to_channels(detections)
        self.pairs = pairs = self.candidates(tracks, channels, detections[:, 5].astype(np.int64))
        outputs = perceptron(self.model.networks[self.network], pairs.cues)
        self.log_odds = _tempered(outputs[0], pairs)
        if self.looks:
            self.log_odds = self.looks.weigh_in(self.log_odds, pairs, detections)
        self.chosen = chosen = assign(pairs.tracks, pairs.detections, self.log_odds, (len(tracks), len(detections)))
        seen, found = pairs.tracks[chosen], pairs.detections[chosen]
        if self.looks:
            self.looks.learn(pairs, chosen, tracks.hits)
        if not len(chosen):
            return seen, found, np.zeros((0, 4))

        channels, residuals = channels.take(found, axis=1), pairs.residuals.take(chosen, axis=2)
        errors = pairs.errors.take(chosen, axis=2)
        self.filters.correct(seen, residuals, errors, channels[SCORE], pairs.crowding[chosen], pairs.missed[chosen])
        units = correction_units(channels)
        corrections = box_corrections(outputs.take(chosen, axis=1), residuals[:, :4] / units) * units
        return seen, found, detections.take(found, axis=0)[:, :4] + corrections.T

    def candidates(self, tracks: TrackTable, channels: np.ndarray, classes: np.ndarray) -> Pairs:
        """The pairs to score, for (CHANNELS, N) detections."""
        return candidate_pairs(tracks, self.filters.states, channels, classes, self.fps)

    def start(self, detections: np.ndarray, indices: np.ndarray) -> None:
        self.filters.start(to_channels(detections[indices]))
        if self.looks:
            self.looks.start(indices)

    def keep(self, indices: np.ndarray) -> None:
        self.filters.keep(indices)
        if self.looks:
            self.looks.keep(indices)


def _tempered(log_odds: np.ndarray, pairs: Pairs) -> np.ndarray:
    """The network's (P,) log odds, with two corrections for input that is unlike generated motion."""
    # Real weak detections are junk more often, and a track whose object has gone must not live on them.
    doubts = np.log(np.minimum(pairs.cues[SCORE_CUES] / SURE_SCORE + 1e-4, 1))
    log_odds = log_odds + DOUBT_WEIGHT * (doubts[0] + doubts[1] * (pairs.missed > 1))
    # A box that has hardly moved since the last frame keeps a small gain. Any surer pair can beat it, but
    # it is never refused outright, which would start a new track in every frame.
    return np.maximum(log_odds, pairs.cues[OVERLAP_CUE] - SURE_OVERLAP * pairs.missed)


def correction_units(channels: np.ndarray) -> np.ndarray:
    """The furthest that each edge of (CHANNELS, M) detections may be moved: (4, M) pixels."""
    return channels.take(_SIDES, axis=0) * LARGEST_CORRECTION
