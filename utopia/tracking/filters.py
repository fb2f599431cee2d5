"""A bank of Kalman filters, from quick to slow, that follows every track at once.

Tracks run along the last axis of one float32 array, so a frame costs a fixed number of NumPy calls.
"""

import numpy as np

# What is filtered. Centre and size repeat the edges so that each has a running error of its own.
LEFT, TOP, RIGHT, BOTTOM, CENTRE, WIDTH, HEIGHT, SCORE = range(8)
CHANNELS = 8
_TO_CHANNELS = np.array(
    [
        [1, 0, 0, 0, 0, 0],
        [0, 1, 0, 0, 0, 0],
        [0, 0, 1, 0, 0, 0],
        [0, 0, 0, 1, 0, 0],
        [0.5, 0, 0.5, 0, 0, 0],
        [-1, 0, 1, 0, 0, 0],
        [0, -1, 0, 1, 0, 0],
        [0, 0, 0, 0, 1, 0],
    ]
)

# The first three hold still: the last box, and means over about 0.3 s and 2 s. The others have a velocity.
LAST, RECENT, USUAL, QUICK, MEDIUM, SLOW = range(6)
FILTERS = 6
# Variances are in units of a good detection's own, and time is in seconds.
_POSITION_NOISE = np.array([1e5, 0.5, 0.01, 10, 1, 0.1])
_VELOCITY_NOISE = np.array([0, 0, 0, 8000, 150, 1.5])
_FIRST_VELOCITY_VARIANCE = np.array([0, 0, 0, 1000, 400, 100])
_VELOCITY_SECONDS = np.array([1, 1, 1, 0.25, 1.5, 20])

ERROR_SECONDS = 1.0
FIRST_ERROR = 0.04

_CELLS = FILTERS * CHANNELS
_ROWS = 3 * _CELLS + 3 * FILTERS + 3


def to_channels(detections: np.ndarray) -> np.ndarray:
    """(N, 6) detections as (CHANNELS, N) float32. A score above 1 counts as 1."""
    channels = _TO_CHANNELS.dot(detections.T).astype(np.float32)
    scores = channels[SCORE]
    np.minimum(scores, 1, out=scores)
    return channels


class TrackStates:
    """Named views into the state of T tracks.

    Attributes:
        position, velocity: (FILTERS, CHANNELS, T), in pixels and pixels a second.
        error: (FILTERS, CHANNELS, T), the running mean of each prediction's absolute error, in object sizes.
        covariance: (3 * FILTERS, T): variance of position, covariance, variance of velocity.
        history: (3, T): crowding at the last match, its running mean, and the running share of frames matched.
    """

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self.cells = array[: 3 * _CELLS].reshape(3, FILTERS, CHANNELS, array.shape[1])
        self.position, self.velocity, self.error = self.cells[0], self.cells[1], self.cells[2]
        self.covariance = array[3 * _CELLS : -3]
        self.history = array[-3:]

    def take(self, indices: np.ndarray) -> "TrackStates":
        """A copy of some tracks."""
        return TrackStates(self.array.take(indices, axis=1))

    def sizes(self) -> np.ndarray:
        """(T,) lengths in pixels by which errors are divided; about the height, for a person."""
        return (self.position[RECENT, WIDTH] + self.position[RECENT, HEIGHT]) * 0.7


class FilterBank:
    """Predicts and corrects the `states` of one video's tracks."""

    def __init__(self, fps: float) -> None:
        self.states = TrackStates(np.zeros((_ROWS, 0), np.float32))
        self._step = step = 1 / fps
        decay, one, zero = np.diag(np.exp(-step / _VELOCITY_SECONDS)), np.eye(FILTERS), np.zeros((FILTERS, FILTERS))
        self._decay = decay.diagonal().astype(np.float32)[:, None, None]
        self._transition = np.block(
            [[one, 2 * step * one, step**2 * one], [zero, decay, step * decay], [zero, zero, decay**2]]
        ).astype(np.float32)
        noise = _POSITION_NOISE * step + _VELOCITY_NOISE * step**3 / 3, _VELOCITY_NOISE * step**2 / 2
        self._noise = np.concatenate([*noise, _VELOCITY_NOISE * step]).astype(np.float32)[:, None]
        self._error_rate = float(1 - np.exp(-step / ERROR_SECONDS))
        self._newborn = TrackStates(np.zeros((_ROWS, 1), np.float32))
        self._newborn.covariance[:FILTERS] = 2
        self._newborn.covariance[-FILTERS:, 0] = _FIRST_VELOCITY_VARIANCE

    def advance(self, camera: np.ndarray | None) -> None:
        """Move every track one frame on, then by the (2, 3) camera motion."""
        states = self.states
        states.position += states.velocity * self._step
        states.velocity *= self._decay
        np.add(self._transition.dot(states.covariance), self._noise, out=states.covariance)
        states.history[2] *= 1 - self._error_rate
        if camera is not None:
            matrix = _channel_map(camera)
            states.cells[:2] = matrix[:, :-1] @ states.cells[:2]
            states.position += matrix[:, -1:]

    def correct(
        self,
        tracks: np.ndarray,
        residuals: np.ndarray,
        errors: np.ndarray,
        scores: np.ndarray,
        crowding: np.ndarray,
        missed: np.ndarray,
    ) -> None:
        """Update M tracks with their detections.

        Args:
            tracks: (M,) indices.
            residuals: (FILTERS, CHANNELS, M), detection minus prediction.
            errors: Their absolute values, in object sizes.
            scores: (M,) detection scores.
            crowding: (M,) how much other tracks overlap the detection, from 0. Such a box may be
                another's or a blend of two, so it moves the filters less.
            missed: (M,) frames since the last match, from 1.
        """
        states = self.states.take(tracks)
        covariance = states.covariance.reshape(3, FILTERS, -1)
        noise = (0.7 + 6 * crowding) / (scores**3 + 0.01)
        gains = covariance[:2] / (covariance[0] + noise)
        states.cells[:2] += gains[:, :, None] * residuals
        covariance[2] -= gains[1] * covariance[1]
        np.multiply(gains, noise, out=covariance[:2])

        # An error after a gap says little about the next frame's.
        states.error += (errors - states.error) * (self._error_rate / missed)
        last_crowding, mean_crowding, in_view = states.history[0], states.history[1], states.history[2]
        last_crowding[:] = crowding
        mean_crowding += (crowding - mean_crowding) * (3 * self._error_rate)
        in_view += self._error_rate
        self.states.array[:, tracks] = states.array

    def at_rest(self, channels: np.ndarray) -> TrackStates:
        """The states that new tracks would have, for (CHANNELS, N) detections. They err as the others in view do."""
        in_view = self.states.history[2]
        self._newborn.error[..., 0] = (self.states.error @ in_view + 0.1 * FIRST_ERROR) / (in_view.sum() + 0.1)
        states = TrackStates(self._newborn.array.repeat(channels.shape[1], axis=1))
        states.position[:] = channels
        return states

    def start(self, channels: np.ndarray) -> None:
        """Append a track for each of the (CHANNELS, N) detections."""
        self.states = TrackStates(np.concatenate([self.states.array, self.at_rest(channels).array], axis=1))

    def keep(self, indices: np.ndarray) -> None:
        """Drop all tracks but these."""
        self.states = self.states.take(indices)


def _channel_map_basis() -> np.ndarray:
    """How each entry of a camera matrix acts on the channels. A box's centre follows the map, and it stays upright."""
    basis = np.zeros((CHANNELS, CHANNELS + 1, 6), np.float32)
    across, down = [LEFT, RIGHT, CENTRE], [TOP, BOTTOM]
    basis[[*across, WIDTH], [*across, WIDTH], 0] = 1
    basis[across, TOP, 1] = basis[across, BOTTOM, 1] = 0.5
    basis[across, -1, 2] = basis[down, CENTRE, 3] = basis[down, -1, 5] = 1
    basis[[*down, HEIGHT], [*down, HEIGHT], 4] = 1
    return basis.reshape(-1, 6)


_BASIS = _channel_map_basis()


def _channel_map(camera: np.ndarray) -> np.ndarray:
    """The (2, 3) camera motion as a (CHANNELS, CHANNELS + 1) affine map."""
    matrix = _BASIS.dot(camera.astype(np.float32).ravel()).reshape(CHANNELS, -1)
    matrix[SCORE, SCORE] = 1
    return matrix
