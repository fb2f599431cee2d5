"""Tracking a whole video at once, with the future in view."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from utopia.tracking.appearance import unit
from utopia.tracking.inputs import Screen, as_camera, as_detections
from utopia.tracking.learned.model import MotionModel
from utopia.tracking.offline.gaps import camera_path, fill, smoothing
from utopia.tracking.offline.passes import Clip, Step, looking_ahead, steps
from utopia.tracking.tracker import MIN_SCORE

LONGEST_FILL_SECONDS = 1.25
# A weak detection holds an identity together, but its box is worse than one filled in from its neighbours.
TRUSTED_SHARE_OF_START_SCORE = 0.6
FILLED = -1
# Columns of a track: the 8 of `Tracker.update`, then the frame.
ID, SCORE, CLASS, INDEX, FRAME = range(4, 9)


def track_offline(
    detections: Iterable[ArrayLike],
    fps: float = 30,
    model: MotionModel | str | os.PathLike[str] | None = None,
    *,
    cameras: ArrayLike | None = None,
    embeddings: Iterable[ArrayLike] | None = None,
    **settings: Any,
) -> list[np.ndarray]:
    """Track a video backwards and then forwards, fill short gaps, and smooth the boxes.

    Args:
        detections: For each of F frames, (N, 6) rows `x1 y1 x2 y2 score class`.
        cameras: (F, 2, 3), the camera's motion into each frame.
        embeddings: For each frame, (N, D) appearance vectors.
        fps, model, settings: As for `Tracker`.

    Returns:
        For each frame, (M, 8) rows as from `Tracker.update`. The index of a box that was filled in is -1.
    """
    given = [as_detections(rows) for rows in detections]
    screen = Screen(settings.get("min_score", MIN_SCORE))
    usable = [screen.usable(rows) for rows in given]
    if cameras is not None:
        cameras = np.array([as_camera(camera) for camera in np.asarray(cameras)]).reshape(-1, 2, 3)
        if len(cameras) != len(given):
            raise ValueError(
                f"cameras must have the shape ({len(given)}, 2, 3), one for each frame, not {cameras.shape}"
            )
    vectors = None
    if embeddings is not None:
        checked = (screen.embeddings(each, len(rows)) for each, rows in zip(embeddings, given, strict=True))
        # Only their directions count, which half precision holds well enough.
        vectors = [
            np.zeros((len(kept), 0)) if each is None else unit(each[kept]).astype(np.float16)
            for each, kept in zip(checked, usable, strict=True)
        ]
    clip = Clip([rows[kept] for rows, kept in zip(given, usable, strict=True)], cameras, fps, vectors)
    tracker = looking_ahead(clip, MotionModel.resolve(model), **settings)
    trusted_score = TRUSTED_SHARE_OF_START_SCORE * tracker.start_score
    tracks = [revised(track, clip, trusted_score) for track in whole_tracks(steps(tracker, clip))]
    frames = by_frame(tracks, len(given))
    for rows, kept in zip(frames, usable, strict=True):
        rows[:, INDEX] = np.r_[kept, FILLED][rows[:, INDEX].astype(int)]
    return frames


def whole_tracks(passed: Iterable[Step]) -> Iterator[np.ndarray]:
    """The (K, 9) rows of each track that was ever confirmed, from its first detection on."""
    parts = [np.c_[step.rows, np.full(len(step.rows), step.frame), step.serials] for step in passed]
    rows = np.concatenate([np.zeros((0, 10)), *parts])
    rows = rows[rows[:, -1].argsort(kind="stable")]
    for track in np.split(rows[:, :-1], np.flatnonzero(np.diff(rows[:, -1])) + 1):
        if len(track) and track[-1, ID]:
            track[:, ID] = track[-1, ID]
            yield track


def by_frame(tracks: Iterable[np.ndarray], frames: int) -> list[np.ndarray]:
    """(K, 9) tracks as each frame's (M, 8) rows, by rising id."""
    rows = np.concatenate([np.zeros((0, 9)), *tracks])
    rows = rows[np.lexsort((rows[:, ID], rows[:, FRAME]))]
    return np.split(rows[:, :FRAME], rows[:, FRAME].searchsorted(range(1, frames)))[:frames]


def with_gaps_filled(track: np.ndarray, boxes: np.ndarray, longest_gap: float) -> np.ndarray:
    """A (K, 9) track with new (F, 4) boxes for its whole span, less its gaps of over `longest_gap` frames."""
    frames = track[:, FRAME]
    every = np.arange(frames[0], frames[-1] + 1)
    following = frames.searchsorted(every)
    rows, missing = track[following], frames[following] != every
    rows[:, :4], rows[:, FRAME], rows[:, SCORE] = boxes, every, np.interp(every, frames, track[:, SCORE])
    rows[missing, INDEX] = FILLED
    return rows[~missing | (frames[following] - frames[following - 1] - 1 <= longest_gap)]


def revised(track: np.ndarray, clip: Clip, trusted_score: float) -> np.ndarray:
    """A (K, 9) track of the clip with its short gaps filled and its boxes smoothed, both net of the camera's motion."""
    track = track[track[:, SCORE] >= trusted_score]
    frames = track[:, FRAME].astype(int)
    straight = fill(frames, track[:, :4])
    carried = np.zeros_like(straight)
    if clip.cameras is not None:
        carried = camera_path(straight, clip.cameras[frames[0] : frames[-1] + 1])
    boxes = fill(frames, track[:, :4], carried)
    sides = straight[:, 2:] - straight[:, :2]
    boxes += smoothing(boxes - carried, 0.7 * sides.sum(axis=1), clip.fps)
    # A sudden change of size or zoom can overshoot.
    collapsed = (boxes[:, 2:] - boxes[:, :2] < sides / 2).any(axis=1)
    boxes[collapsed] = straight[collapsed]
    return with_gaps_filled(track, boxes, LONGEST_FILL_SECONDS * clip.fps)
