"""What one video has shown so far: how its objects move, where its picture ends, and which way is down."""

import math

import numpy as np

from utopia.tracking.filters import (
    AGILE,
    BOTTOM,
    CELLS,
    CENTRE,
    CHANNELS,
    EDGES,
    FILTERS,
    HEIGHT,
    LAST,
    MEDIUM,
    RECENT,
    RIGHT,
    SCORE,
    WIDTH,
    TrackStates,
    X,
    Y,
    at_rest,
)

FIRST_ERROR, FIRST_STEP = 0.04, 0.2
# Most of this changes slowly, so it is measured on one frame in so many.
SURVEY_FRAMES = 4
# Running shares follow about so many detections, and first steps so many new tracks.
REMEMBERED_DETECTIONS, REMEMBERED_BIRTHS = 300, 5
# A track's velocity is known once it has been in view for this share of the last second.
SETTLED = 0.05
SURVEYED_CELLS = [(LAST, X), (LAST, Y), (AGILE, X), (AGILE, Y), (LAST, WIDTH), (LAST, HEIGHT), (LAST, SCORE)]
_SURVEYED = np.ravel_multi_index(np.transpose(SURVEYED_CELLS), (FILTERS, CHANNELS))


class Scene:
    """Lengths are in object sizes, unless pixels are named.

    Attributes:
        floor: The edge that moves least on the scene's objects. Where they stand on something, it is that side.
        errors: The mean of the `TrackStates.errors` of the tracks in view, as a column.
        surveyed: The `SURVEYED_CELLS` of those.
        first_steps: How far a track's second detection lies from its first, and from where its neighbour's
            velocity would have taken it.
        unexplained: The share of detections that match no track.
        middle, half_view: (2, 1) pixels, of the part of the picture in which detections have been seen.
    """

    def __init__(self) -> None:
        self.floor, self.unexplained, self.first_steps = BOTTOM, 0.1, [FIRST_STEP, FIRST_STEP]
        self.errors = np.full((CELLS + 2 * FILTERS, 1), FIRST_ERROR, np.float32)
        self.surveyed = [FIRST_ERROR] * len(SURVEYED_CELLS)
        self.middle = self.half_view = np.zeros((2, 1), np.float32)
        self._view = math.inf, math.inf, -math.inf, -math.inf
        self._frames = 0

    def widen_view(self, channels: np.ndarray) -> None:
        """Take in a frame's (CHANNELS, N > 0) detections."""
        left, top, right, bottom = channels[EDGES].tolist()
        view = self._view
        wider = min(view[0], *left), min(view[1], *top), max(view[2], *right), max(view[3], *bottom)
        if wider != view:
            self._view = wider
            low, high = np.array(wider, np.float32).reshape(2, 2, 1)
            self.middle, self.half_view = (low + high) / 2, (high - low) / 2
        if not self._frames and channels[WIDTH].sum() > channels[HEIGHT].sum():
            self.floor = RIGHT

    def spacing(self, detections: int) -> float:
        """The pixels between so many detections, if they were spread evenly over the view."""
        left, top, right, bottom = self._view
        return math.sqrt((right - left) * (bottom - top) / detections)

    def survey(self, states: TrackStates, ids: np.ndarray, detections: int, matched: int) -> None:
        """Take in the tracks after a frame with so many detections. Those without an id may be clutter."""
        unexplained = detections - matched - detections * self.unexplained
        self.unexplained += unexplained / (detections + REMEMBERED_DETECTIONS)
        self._frames += 1
        if not matched or (self._frames > SURVEY_FRAMES and self._frames % SURVEY_FRAMES):
            return
        in_view = states.history[2] * (ids > 0)
        errors = (states.errors @ in_view + 0.1 * self.errors[:, 0]) / (float(in_view.sum()) + 0.1)
        self.errors, self.surveyed = errors[:, None], errors[_SURVEYED].tolist()
        by_edge = errors[RECENT * CHANNELS :][EDGES].tolist()
        if min(by_edge) < 0.95 * by_edge[self.floor]:
            self.floor = by_edge.index(min(by_edge))

    def note_first_steps(self, steps: np.ndarray, next_errors: np.ndarray) -> None:
        """Take in the (2, K) `first_steps` of new tracks, if their next predictions' (K,) errors bear them out."""
        steps = steps[:, next_errors < 0.1 + 0.3 * steps[0]]
        count = steps.shape[1]
        for index, total in enumerate(steps.sum(axis=1).tolist()):
            self.first_steps[index] += (total - count * self.first_steps[index]) / (count + REMEMBERED_BIRTHS)

    def newcomers(self, channels: np.ndarray, known: TrackStates) -> TrackStates:
        """The states of new tracks. They err as the others do, and one of their filters goes with the nearest."""
        states = at_rest(channels)
        states.errors[:] = self.errors
        if len(settled := (known.history[2] > SETTLED).nonzero()[0]):
            moving = known.cells[:2, MEDIUM, CENTRE].take(settled, axis=2)
            nearest = np.abs(channels[CENTRE, :, None] - moving[0, :, None]).sum(axis=0).argmin(axis=1)
            states.cells[1, AGILE, :WIDTH] = moving[1].take(nearest, axis=1)[[0, 1, 0, 1, 0, 1]]
        return states
