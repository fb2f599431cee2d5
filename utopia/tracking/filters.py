"""A bank of Kalman filters, from quick to slow, that follows every track at once.

Tracks run along the last axis of one float32 array, so a frame costs a fixed number of NumPy calls.
"""

import functools
import math

import numpy as np

# What is filtered. The centre and the sizes repeat the edges so that each has a running error of its own.
LEFT, TOP, RIGHT, BOTTOM, X, Y, WIDTH, HEIGHT, SIZE, SCORE = range(10)
CHANNELS = 10
EDGES, CENTRE, SIDES = slice(LEFT, X), slice(X, WIDTH), slice(WIDTH, SIZE)
# From `x y w h`. An object's size is about its height, for a person.
_FROM_CENTRED = np.r_[np.kron([[1, -0.5], [1, 0.5]], np.eye(2)), np.eye(4), [[0, 0, 0.7, 0.7]]]
_TO_CHANNELS = np.zeros((CHANNELS, 6))
_TO_CHANNELS[:SCORE, :4], _TO_CHANNELS[SCORE, 4] = _FROM_CENTRED @ np.linalg.inv(_FROM_CENTRED[EDGES]), 1

# The first three hold still: means over about 0.3 s and 2 s, and the last box. The others have a velocity, and
# the last of them takes it from little more than two boxes.
RECENT, USUAL, LAST, QUICK, MEDIUM, SLOW, AGILE = range(7)
FILTERS = 7
# Variances are in units of a good detection's own, and time is in seconds.
_POSITION_NOISE = np.array([0.5, 0.01, 1e5, 10, 1, 0.1, 1])
_VELOCITY_NOISE = np.array([0, 0, 0, 8000, 150, 1.5, 1e5])
_FIRST_VELOCITY_VARIANCE = np.array([0, 0, 0, 1000, 400, 100, 1e5])
_VELOCITY_SECONDS = np.array([1, 1, 1, 0.25, 1.5, 20, 1])
# A first step of up to this share of the object's size may be the detector's noise. A longer one is speed.
NOISY_STEP = 0.12

ERROR_SECONDS = 1.0
# A detector's noise does not shrink with the box, so errors count against a size that is this many pixels larger.
NOISE_PIXELS = 6

CELLS = FILTERS * CHANNELS
HISTORY_ROWS = 4
_ERROR_ROWS = slice(2 * CELLS, 3 * CELLS + 2 * FILTERS)
_ROWS = _ERROR_ROWS.stop + 3 * FILTERS + HISTORY_ROWS


def to_channels(detections: np.ndarray) -> np.ndarray:
    """(N, 6) detections as (CHANNELS, N) float32. A score above 1 counts as 1."""
    channels = _TO_CHANNELS.dot(detections.T).astype(np.float32)
    scores = channels[SCORE]
    np.minimum(scores, 1, out=scores)
    return channels


class TrackStates:
    """Named views into the state of T tracks.

    Attributes:
        cells: (3, FILTERS, CHANNELS, T): position and velocity, in pixels and pixels a second, and the running mean
            of each prediction's absolute error, in object sizes.
        errors: Those running means as rows, then each filter's latest error in x and y.
        covariance: (3 * FILTERS, T): variance of position, covariance, variance of velocity.
        history: (HISTORY_ROWS, T): crowding at the last match, its running mean, the running share of frames
            matched, and the seconds since then in which no detection covered the track.
    """

    __slots__ = ("array", "cells", "covariance", "errors", "history", "position")

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self.cells = array[: 3 * CELLS].reshape(3, FILTERS, CHANNELS, array.shape[1])
        self.position, self.errors = self.cells[0], array[_ERROR_ROWS]
        self.covariance = array[_ERROR_ROWS.stop : -HISTORY_ROWS]
        self.history = array[-HISTORY_ROWS:]

    def take(self, indices: np.ndarray) -> "TrackStates":
        """A copy of some tracks."""
        return TrackStates(self.array.take(indices, axis=1))

    def sizes(self) -> np.ndarray:
        """(T,) lengths in pixels by which errors are divided."""
        sizes = self.position[RECENT, SIZE]
        return np.minimum(sizes + NOISE_PIXELS, sizes * 3)


class FilterBank:
    """Predicts and corrects the `states` of one video's tracks."""

    def __init__(self) -> None:
        self.states = TrackStates(np.zeros((_ROWS, 0), np.float32))

    def follow_camera(self, camera: np.ndarray) -> None:
        """Move every track by the (2, 3) camera motion."""
        matrix = _CAMERA_BASIS.dot(camera.ravel()).astype(np.float32).reshape(CHANNELS, -1)
        matrix[SCORE, SCORE] = 1
        moving = self.states.cells[:2]
        moving[:] = matrix[:, :-1] @ moving
        self.states.position += matrix[:, -1:]

    def predict(self, seconds: float) -> None:
        """Move every track on in time."""
        states, (decay, transition, noise) = self.states, _dynamics(float(f"{seconds:.2g}"))
        velocity = states.cells[1]
        states.position += velocity * seconds
        velocity *= decay
        np.add(transition.dot(states.covariance), noise, out=states.covariance)
        states.history[2] *= math.exp(-seconds / ERROR_SECONDS)

    def correct(self, tracks: np.ndarray, states: TrackStates, residuals: np.ndarray, noise: np.ndarray) -> None:
        """Update M tracks with their detections.

        Args:
            tracks: (M,) indices.
            states: Theirs, which are updated and stored.
            residuals: (FILTERS, CHANNELS, M), detection minus prediction.
            noise: (M,) the detections' variances, from `detection_noise`.
        """
        covariance = states.covariance.reshape(3, FILTERS, -1)
        gains = covariance[:2] / (covariance[0] + noise)
        states.cells[:2] += gains[:, :, None] * residuals
        covariance[2] -= gains[1] * covariance[1]
        np.multiply(gains, noise, out=covariance[:2])
        self.states.array[:, tracks] = states.array

    def start(self, states: TrackStates) -> None:
        """Append tracks."""
        self.states = TrackStates(np.concatenate([self.states.array, states.array], axis=1))

    def keep(self, indices: np.ndarray) -> None:
        """Drop all tracks but these."""
        self.states = self.states.take(indices)


_AT_REST = TrackStates(np.zeros((_ROWS, 1), np.float32))
_AT_REST.covariance[:FILTERS], _AT_REST.covariance[-FILTERS:, 0] = 2, _FIRST_VELOCITY_VARIANCE


def at_rest(channels: np.ndarray) -> TrackStates:
    """The states of new tracks, for (CHANNELS, N) detections."""
    states = TrackStates(_AT_REST.array.repeat(channels.shape[1], axis=1))
    states.position[:] = channels
    return states


def detection_noise(scores: np.ndarray, crowding: np.ndarray | float) -> np.ndarray:
    """(M,) variances. A box that other tracks overlap may be another's or a blend of two, so it counts for less."""
    return (crowding * 6 + 0.7) / (scores**3 + 0.01)


def allow_speed(states: TrackStates, which: np.ndarray, steps: np.ndarray, seconds: np.ndarray) -> None:
    """Let new tracks that have gone (K,) `steps` of their size in (K,) `seconds` take on that speed at once."""
    variance = (steps / NOISY_STEP) ** 4 / (1 + (steps / NOISY_STEP / 10) ** 2)
    covariance = states.covariance.reshape(3, FILTERS, -1)
    covariance[:, QUICK:, which] += (variance / seconds ** np.arange(3)[:, None])[:, None]


@functools.lru_cache(256)
def _dynamics(step: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Over so many seconds: the decay of the velocities, and the map and the noise of the covariances."""
    decay, one, zero = np.diag(np.exp(-step / _VELOCITY_SECONDS)), np.eye(FILTERS), np.zeros((FILTERS, FILTERS))
    transition = np.block([[one, 2 * step * one, step**2 * one], [zero, decay, step * decay], [zero, zero, decay**2]])
    position_noise = _POSITION_NOISE * step + _VELOCITY_NOISE * step**3 / 3
    noise = np.concatenate([position_noise, _VELOCITY_NOISE * step**2 / 2, _VELOCITY_NOISE * step])
    decays = decay.diagonal().astype(np.float32)[:, None, None]
    return decays, transition.astype(np.float32), noise.astype(np.float32)[:, None]


def _camera_basis() -> np.ndarray:
    """How each entry of a camera matrix acts on the channels. A box's centre follows the map, and it stays upright."""
    centred = np.zeros((4, CHANNELS + 1, 6))
    centred[[0, 0, 0, 1, 1, 1, 2, 3], [X, Y, -1, X, Y, -1, WIDTH, HEIGHT], [0, 1, 2, 3, 4, 5, 0, 4]] = 1
    return np.pad(np.tensordot(_FROM_CENTRED, centred, 1), ((0, 1), (0, 0), (0, 0))).reshape(-1, 6)


_CAMERA_BASIS = _camera_basis()
