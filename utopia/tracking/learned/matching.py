"""The default association: a small network scores each pair of track and detection, and appearance adds to that."""

import math

import numpy as np

from utopia.tracking.association import TrackTable, assign
from utopia.tracking.filters import (
    AGILE,
    CELLS,
    CENTRE,
    EDGES,
    ERROR_SECONDS,
    FILTERS,
    HEIGHT,
    LAST,
    SCORE,
    WIDTH,
    FilterBank,
    TrackStates,
    allow_speed,
    detection_noise,
    to_channels,
)
from utopia.tracking.learned.appearance import Appearance
from utopia.tracking.learned.cues import Pairs, candidate_pairs
from utopia.tracking.learned.model import LARGEST_CORRECTION, MotionModel, box_corrections, perceptron
from utopia.tracking.learned.scene import Scene
from utopia.tracking.learned.tempering import tempered

# The periods that training shows, in seconds. A time-lapse or a high-speed film is tracked as if played at the nearest.
PERIODS = (1 / 120, 1 / 2)
# A prediction over a longer pause is worth no more.
LONGEST_PREDICTION_SECONDS = 10
COVERED = 0.03
_SIDES = np.array([WIDTH, HEIGHT, WIDTH, HEIGHT])
_NO_MATCHES = np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros((0, 4))


class LearnedAssociation:
    """Matches all tracks, lost ones too, with all detections in one assignment. See `Association`.

    Attributes:
        pairs: The last frame's candidates, or None if it had no tracks or no detections.
        serials: Those of the tracks that they index.
        floor: The edge that was taken for the floor in judging them.
        log_odds: Their (P,) log odds against leaving both sides unmatched.
        chosen: Positions of those that were matched.
    """

    network = "online"

    def __init__(self, model: MotionModel) -> None:
        self.model = model

    def reset(self, fps: float) -> None:
        self.filters, self.scene = FilterBank(), Scene()
        self.appearance: Appearance | None = None
        self.pairs: Pairs | None = None

    def advance(self, camera: np.ndarray | None) -> None:
        if camera is not None:
            self.filters.follow_camera(camera)

    def see(self, embeddings: np.ndarray) -> None:
        self.appearance = self.appearance or Appearance(embeddings.shape[1])
        self.appearance.see(embeddings)

    def match(self, tracks: TrackTable, detections: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        clock = tracks.clock
        self.period = min(max(clock.period, PERIODS[0]), PERIODS[1])
        self.filters.predict(min(clock.elapsed * self.period / clock.period, LONGEST_PREDICTION_SECONDS))
        self.pairs, matches = None, _NO_MATCHES
        if len(detections):
            channels = to_channels(detections)
            self.scene.widen_view(channels)
            if len(tracks):
                matches = self._match(tracks, detections, channels)
            self.scene.survey(self.filters.states, tracks.ids, len(detections), len(matches[0]))
        return matches

    def _match(
        self, tracks: TrackTable, detections: np.ndarray, channels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        self.pairs = pairs = self.candidates(tracks, channels)
        self.floor, self.serials = self.model.floor_of(self.scene.floor), tracks.serials
        outputs = perceptron(self.model.layers(self.network, self.floor), pairs.cues)
        other_class = tracks.classes[pairs.tracks] != detections[:, 5].astype(np.int64)[pairs.detections]
        self.log_odds = tempered(outputs[0], pairs, other_class, self.scene.spacing(len(detections)))
        if self.appearance:
            self.log_odds = self.appearance.weigh_in(self.log_odds, pairs, detections, self.period)
        self.chosen = chosen = assign(pairs.tracks, pairs.detections, self.log_odds, (len(tracks), len(detections)))
        seen, found = pairs.tracks[chosen], pairs.detections[chosen]
        if self.appearance:
            self.appearance.learn(pairs, chosen, tracks.hits, self.period)
        self.filters.states.history[3] += (pairs.cover < COVERED) * self.period
        if not len(chosen):
            return _NO_MATCHES

        channels, residuals = channels.take(found, axis=1), pairs.residuals.take(chosen, axis=2)
        states, crowding = pairs.states.take(chosen), pairs.crowding[chosen]
        self._learn(states, pairs.errors.take(chosen, axis=2), crowding, pairs.missed[chosen], tracks.hits[seen])
        self.filters.correct(seen, states, residuals, detection_noise(channels[SCORE], crowding))
        units = correction_units(channels)
        corrections = box_corrections(outputs.take(chosen, axis=1), residuals[:, EDGES] / units) * units
        return seen, found, detections.take(found, axis=0)[:, :4] + corrections.T

    def _learn(
        self, states: TrackStates, errors: np.ndarray, crowding: np.ndarray, missed: np.ndarray, hits: np.ndarray
    ) -> None:
        """Bring the running means of M matched tracks up to date, given their (FILTERS, CHANNELS, M) errors."""
        rate, usual = 1 - math.exp(-self.period / ERROR_SECONDS), states.cells[2]
        # An error after a gap says little about the next frame's.
        usual += (errors - usual) * (rate / missed)
        latest = states.errors[CELLS:].reshape(FILTERS, 2, -1)
        if min(hits.tolist()) <= 2:
            steps, second, third = errors[:, CENTRE].max(axis=1), (hits == 1).nonzero()[0], hits == 2
            allow_speed(states, second, steps[LAST, second], missed[second] * self.period)
            self.scene.note_first_steps(latest[LAST :: AGILE - LAST].max(axis=1)[:, third], steps[AGILE, third])
        latest[:] = errors[:, CENTRE]
        history = states.history
        history[0], history[3] = crowding, 0
        mean_crowding, in_view = history[1], history[2]
        mean_crowding += (crowding - mean_crowding) * min(3 * rate, 1)
        in_view += rate

    def candidates(self, tracks: TrackTable, channels: np.ndarray) -> Pairs:
        """The pairs to score, for (CHANNELS, N) detections."""
        return candidate_pairs(tracks, self.filters.states, channels, self.scene, self.period)

    def start(self, detections: np.ndarray, indices: np.ndarray) -> None:
        self.filters.start(self.scene.newcomers(to_channels(detections[indices]), self.filters.states))
        if self.appearance:
            self.appearance.start(indices)

    def keep(self, indices: np.ndarray) -> None:
        self.filters.keep(indices)
        if self.appearance:
            self.appearance.keep(indices)


def correction_units(channels: np.ndarray) -> np.ndarray:
    """The furthest that each edge of (CHANNELS, M) detections may be moved: (4, M) pixels."""
    return channels.take(_SIDES, axis=0) * LARGEST_CORRECTION
