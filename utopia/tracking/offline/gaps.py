"""Filling the frames in which a track was lost, as far as this video shows that it can be done."""

from collections.abc import Sequence

import numpy as np

from utopia.geometry import paired_iou, under_camera
from utopia.tracking.offline.tracks import FILLED, FRAME, INDEX, SCORE, frames_of

LONGEST_FILL_SECONDS = 1.25
# Gaps are filled up to the length at which boxes that are known, and then hidden, are put back this well.
FILL_IOU = 0.6
# A track that is mostly gaps is mostly clutter. Around a gap that is filled, it has this share of its detections.
SOLID_SHARE, SOLID_SECONDS = 0.5, 1.0


def fill(frames: np.ndarray, boxes: np.ndarray, seconds: np.ndarray, guide: np.ndarray | None = None) -> np.ndarray:
    """A box for every frame from a track's first to its last, (F, 4).

    Args:
        frames: (K,) rising indices of the frames of the (K, 4) known boxes.
        seconds: The times of all the video's frames.
        guide: (F, 4), a path whose shape to follow through the gaps. It is bent to meet the known boxes, which
            is MotionTrack's error compensation when it holds the predictions. Without it, gaps are straight.
    """
    every, known = seconds[frames[0] : frames[-1] + 1], frames - frames[0]
    if guide is None:
        guide = np.zeros((len(every), 4))
    filled = guide + np.column_stack([np.interp(every, every[known], errors) for errors in (boxes - guide[known]).T])
    filled[known] = boxes
    return filled


def camera_path(track: np.ndarray, seconds: np.ndarray, cameras: np.ndarray | None) -> np.ndarray:
    """(F, 4), how far the camera alone has moved a track since its first frame."""
    frames = frames_of(track)
    if cameras is None:
        return np.zeros((frames[-1] - frames[0] + 1, 4))
    boxes = fill(frames, track[:, :4], seconds)[:-1]
    shifts = under_camera(boxes, cameras[frames[0] + 1 : frames[-1] + 1]) - boxes
    return np.concatenate([np.zeros((1, 4)), shifts.cumsum(axis=0)])


def with_boxes(track: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """A track with a row for each of the (F, 4) boxes of its whole span."""
    frames = frames_of(track)
    every = np.arange(frames[0], frames[-1] + 1)
    following = frames.searchsorted(every)
    rows = track[following]
    rows[:, :4], rows[:, FRAME], rows[:, SCORE] = boxes, every, np.interp(every, frames, track[:, SCORE])
    rows[frames[following] != every, INDEX] = FILLED
    return rows


def without_long_fills(track: np.ndarray, longest: float) -> np.ndarray:
    """A track from `with_boxes`, less the gaps that are more than `longest` frames long."""
    filled = track[:, INDEX] == FILLED
    gaps = (~filled).cumsum()
    return track[~filled | (np.bincount(gaps)[gaps] - 1 <= longest)]


def longest_fill(tracks: Sequence[np.ndarray], seconds: np.ndarray, cameras: np.ndarray | None, period: float) -> float:
    """The most seconds between two detections for which the boxes between them can be trusted."""
    if not tracks:
        return 0
    rows = np.concatenate(tracks)
    times, owners = seconds[frames_of(rows)], np.repeat(np.arange(len(tracks)), [len(track) for track in tracks])
    carried = np.concatenate(
        [camera_path(track, seconds, cameras)[frames_of(track) - frames_of(track)[0]] for track in tracks]
    )
    # A detector's own skipped frames are always filled.
    longest, side, still = 1.5 * period, 1, rows[:, :4] - carried
    while longest < LONGEST_FILL_SECONDS + period:
        before, after = np.arange(len(rows) - 2 * side), np.arange(2 * side, len(rows))
        span, hidden = times[after] - times[before], before + side
        share = ((times[hidden] - times[before]) / np.maximum(span, 1e-9))[:, None]
        guesses = still[before] + (still[after] - still[before]) * share + carried[hidden]
        overlaps = paired_iou(guesses, rows[hidden, :4])[owners[before] == owners[after]]
        if not len(overlaps) or overlaps.mean() < FILL_IOU:
            break
        longest, side = (2 * side + 1) * period, max(side + 1, round(side * 1.3))
    return min(longest, LONGEST_FILL_SECONDS + period)


def solid_stretches(track: np.ndarray, seconds: np.ndarray, longest: float, period: float) -> list[np.ndarray]:
    """A track, cut where it is unseen for more than `longest` seconds and where it only flickers."""
    times = seconds[frames_of(track)]
    spans, reach = np.diff(times), max(SOLID_SECONDS, 4 * period)
    before = np.arange(1, len(times)) - times.searchsorted(times[:-1] - reach + period / 2)
    after = times.searchsorted(times[1:] + reach - period / 2) - np.arange(1, len(times))
    flickers = ((before + after) * period < SOLID_SHARE * 2 * reach) & (spans > 1.5 * period)
    return np.split(track, np.flatnonzero(flickers | (spans > longest * 1.001)) + 1)
