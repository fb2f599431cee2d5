"""`track_offline`: two passes, then linking, filling and smoothing."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from utopia.tracking.clip import Clip
from utopia.tracking.clock import usual_period
from utopia.tracking.inputs import Screen, as_camera, as_detections
from utopia.tracking.learned.model import MotionModel
from utopia.tracking.offline.gaps import camera_path, fill, longest_fill, solid_stretches, with_boxes
from utopia.tracking.offline.linking import linked
from utopia.tracking.offline.passes import looking_ahead, steps
from utopia.tracking.offline.smoothing import smoothing
from utopia.tracking.offline.tracks import FILLED, FRAME, INDEX, SCORE, by_frame, frames_of, whole_tracks
from utopia.tracking.roster import check_objects
from utopia.tracking.separation import unit

# A weak detection holds an identity together, but its box is worse than one filled in from its neighbours.
TRUSTED_SHARE_OF_START_SCORE = 0.6
FEWEST_DETECTIONS = 3
# Smoothing follows, so the network's own correction of a box counts in part.
CORRECTION_SHARE = 0.6


def track_offline(
    detections: Iterable[ArrayLike],
    fps: float = 30,
    model: MotionModel | str | os.PathLike[str] | None = None,
    *,
    times: ArrayLike | None = None,
    objects: int | None = None,
    cameras: ArrayLike | None = None,
    embeddings: Iterable[ArrayLike] | None = None,
    **settings: Any,
) -> list[np.ndarray]:
    """Track a video backwards and then forwards, fill short gaps, and smooth the boxes.

    Args:
        detections: For each of F frames, (N, 6) rows `x1 y1 x2 y2 score class`.
        times: (F,), each frame's time in seconds.
        cameras: (F, 2, 3), the camera's motion into each frame.
        embeddings: For each frame, (N, D) appearance vectors.
        fps, model, objects, settings: As for `Tracker`.

    Returns:
        For each frame, (M, 8) rows as from `Tracker.update`. The index of a box that was filled in is -1.
    """
    check_objects(objects)
    clip, usable = _screened(detections, fps, times, cameras, embeddings, Screen(settings.get("min_score")))
    tracker = looking_ahead(clip, MotionModel.resolve(model), **settings)
    tracks, gain = list(whole_tracks(steps(tracker, clip))), tracker.screen.scale.gain
    frames = _finished(tracks, clip, objects, gain, TRUSTED_SHARE_OF_START_SCORE * tracker.admission.start_score(gain))
    for rows, kept in zip(frames, usable, strict=True):
        rows[:, INDEX] = np.r_[kept, FILLED][rows[:, INDEX].astype(int)]
    return frames


def _finished(
    tracks: list[np.ndarray], clip: Clip, objects: int | None, gain: float, trusted_score: float
) -> list[np.ndarray]:
    """Each frame's rows, from the tracks of the two passes."""
    period = usual_period(clip.seconds(), np.array([len(rows) > 0 for rows in clip.detections], bool), clip.fps)
    fewest = min(FEWEST_DETECTIONS, sum(len(rows) > 0 for rows in clip.detections) or 1)
    tracks = [trusted for track in tracks if len(trusted := track[track[:, SCORE] >= trusted_score]) >= fewest]
    if objects is not None:
        tracks = linked(tracks, clip, objects, period, gain)
    return by_frame(_revised(tracks, clip, period), len(clip.detections))


def _screened(
    detections: Iterable[ArrayLike],
    fps: float,
    times: ArrayLike | None,
    cameras: ArrayLike | None,
    embeddings: Iterable[ArrayLike] | None,
    screen: Screen,
) -> tuple[Clip, list[np.ndarray]]:
    """The checked arguments as a clip of usable detections, and each frame's indices of those."""
    given = [as_detections(rows) for rows in detections]
    for rows in given:
        screen.usable(rows)  # so that the whole video sets the scale of its scores
    usable = [screen.usable(rows) for rows in given]
    if cameras is not None:
        cameras = np.array([as_camera(camera) for camera in np.asarray(cameras)]).reshape(-1, 2, 3)
        if len(cameras) != len(given):
            raise ValueError(
                f"cameras must have the shape ({len(given)}, 2, 3), one for each frame, not {cameras.shape}"
            )
    if times is not None:
        times = np.asarray(times, np.float64)
        if times.shape != (len(given),) or not np.isfinite(times).all() or (np.diff(times) < 0).any():
            raise ValueError(f"times must be {len(given)} finite seconds, one for each frame, that never go back")
    vectors = None
    if embeddings is not None:
        checked = (screen.embeddings(each, len(rows)) for each, rows in zip(embeddings, given, strict=True))
        # Only their directions count, which half precision holds well enough.
        vectors = [
            np.zeros((len(kept), 0)) if each is None else unit(each[kept]).astype(np.float16)
            for each, kept in zip(checked, usable, strict=True)
        ]
    return Clip([rows[kept] for rows, kept in zip(given, usable, strict=True)], cameras, fps, vectors, times), usable


def _revised(tracks: Sequence[np.ndarray], clip: Clip, period: float) -> Iterator[np.ndarray]:
    """The tracks' stretches with their gaps filled and their boxes smoothed, both net of the camera's motion."""
    seconds = clip.seconds()
    longest = longest_fill(tracks, seconds, clip.cameras, period)
    for track in tracks:
        detected = np.array(
            [clip.detections[frame][index, :4] for frame, index in track[:, [FRAME, INDEX]].astype(int)]
        )
        corrections = (track[:, :4] - detected) * CORRECTION_SHARE
        track[:, :4], corrected = detected + corrections, np.sqrt(((corrections.T / _sizes(detected)) ** 2).mean())
        for stretch in solid_stretches(track, seconds, longest, period):
            frames, carried = frames_of(stretch), camera_path(stretch, seconds, clip.cameras)
            straight, boxes = (fill(frames, stretch[:, :4], seconds, guide) for guide in (None, carried))
            boxes += smoothing(boxes - carried, _sizes(straight), seconds[frames[0] : frames[-1] + 1], corrected)
            # A sudden change of size or zoom can overshoot.
            collapsed = (boxes[:, 2:] - boxes[:, :2] < (straight[:, 2:] - straight[:, :2]) / 2).any(axis=1)
            boxes[collapsed] = straight[collapsed]
            yield with_boxes(stretch, boxes)


def _sizes(boxes: np.ndarray) -> np.ndarray:
    return 0.7 * (boxes[:, 2:] - boxes[:, :2]).sum(axis=1)
