"""Which detections a track could have reached. Only those pairs are worth a network's time."""

from typing import NamedTuple

import numpy as np

from utopia.tracking.filters import CENTRE, LAST, MEDIUM, TrackStates
from utopia.tracking.learned.scene import Scene

# A track with one detection has no velocity yet, and reaches this many sizes further.
NEWCOMER_SIZES = 1.5
# A track with nothing near looks twice as far as the nearest detection, up to so many times its reach.
WIDEST_SEARCH = 6
# This bounds the work in a dense swarm.
MOST_DETECTIONS_A_TRACK = 16


class Reach(NamedTuple):
    """P pairs among T tracks.

    Attributes:
        tracks, detections: (P,) indices, ordered by track.
        distances: (P,) in units of the track's reach.
        nearest: (T,) each track's smallest distance.
        spread: (2, T) pixels by which the predictions of a track's centre differ.
    """

    tracks: np.ndarray
    detections: np.ndarray
    distances: np.ndarray
    nearest: np.ndarray
    spread: np.ndarray


def in_reach(
    states: TrackStates,
    sizes: np.ndarray,
    seconds: np.ndarray,
    missed: np.ndarray,
    new: np.ndarray,
    centres: np.ndarray,
    scene: Scene,
) -> Reach:
    """A track's reach spans its last place and all its predictions, and grows with its errors along each axis.

    Args:
        sizes, seconds, missed, new: (T,) each track's size in pixels, the seconds and the frames since it was seen,
            and whether it has had one detection only.
        centres: (2, N) of the detections.
    """
    predicted, errors = states.position[LAST:, CENTRE], states.cells[2, MEDIUM, CENTRE]
    low = predicted.min(axis=0)
    spread = predicted.max(axis=0) - low
    reach = np.minimum(errors * 16 + 0.45, 2.5) * np.sqrt(seconds) + errors * 2
    reach += np.where(new, NEWCOMER_SIZES + 2 * scene.first_steps[0], 0.25)
    half = spread * 0.5
    apart = centres[:, None] - (low + half)[..., None]
    np.abs(apart, out=apart)
    apart /= (reach * sizes + half)[..., None]
    distances = np.maximum(apart[0], apart[1])

    nearest = distances.min(axis=1)
    limits = np.maximum(np.minimum(nearest * 2, WIDEST_SEARCH / missed), 1)[:, None]
    # This is several times quicker than `nonzero` on a large matrix.
    places = (distances < limits).ravel().nonzero()[0]
    if len(places) > MOST_DETECTIONS_A_TRACK * len(sizes):
        limits = np.minimum(limits, np.partition(distances, MOST_DETECTIONS_A_TRACK)[:, MOST_DETECTIONS_A_TRACK, None])
        places = (distances <= limits).ravel().nonzero()[0]
    tracks, detections = np.divmod(places, centres.shape[1])
    return Reach(tracks, detections, distances.take(places), nearest, spread)
