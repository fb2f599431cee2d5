"""MotionTrack's Algorithm 1: IoU with the high detections, then the low, then refinding. Also its baseline."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from utopia.geometry import paired_iou, to_centres, to_corners, under_camera
from utopia.tracking.association import TrackTable, assign
from utopia.tracking.filters import MEDIUM, SCORE, FilterBank, at_rest, detection_noise, to_channels

PAST_BOXES = 30
# How far a sure detection moves a `filtered` track's box.
BOX_GAIN = 0.7
# Refind is trained on tracks at least this long, and on gaps in this range: 20, and 10 to 120, frames at 30 a second.
SHORTEST_TRACK_SECONDS, GAP_SECONDS = 2 / 3, (1 / 3, 4.0)


class Motion(Protocol):
    """Predicts T tracks one frame ahead. Detections are (N, 6)."""

    def reset(self, fps: float) -> None:
        """Forget all tracks."""

    def advance(self, camera: np.ndarray | None, seconds: float) -> np.ndarray:
        """The (T, 4) boxes of the next frame, so many seconds on."""

    def correct(self, tracks: np.ndarray, detections: np.ndarray) -> None:
        """Update M tracks with their M detections."""

    def start(self, detections: np.ndarray) -> None:
        """Append a track for each detection."""

    def keep(self, indices: np.ndarray) -> None:
        """Drop all tracks but these."""


class KalmanMotion:
    """The baseline: one of the bank's filters, with a velocity."""

    def reset(self, fps: float) -> None:
        self._filters = FilterBank()

    def advance(self, camera: np.ndarray | None, seconds: float) -> np.ndarray:
        if camera is not None:
            self._filters.follow_camera(camera)
        self._filters.predict(seconds)
        return self._filters.states.position[MEDIUM, :4].T.astype(np.float64)

    def correct(self, tracks: np.ndarray, detections: np.ndarray) -> None:
        channels, states = to_channels(detections), self._filters.states.take(tracks)
        self._filters.correct(tracks, states, channels - states.position, detection_noise(channels[SCORE], 0))

    def start(self, detections: np.ndarray) -> None:
        self._filters.start(at_rest(to_channels(detections)))

    def keep(self, indices: np.ndarray) -> None:
        self._filters.keep(indices)


class InteractionMotion:
    """Keeps each track's box and offset. A lost track's box goes on from its own predictions, and its offset stays.

    Args:
        predict: From (T, 4) boxes `x y w h`, their (T, 4) offsets and the frame rate, to the next offsets.
        offset_frames: An offset is a running mean over about this many frames. The paper's is 1.
        filtered: Whether a detection moves a track's box only as far as its score merits, as in a Kalman filter.
            In the paper, it replaces the box.
    """

    def __init__(
        self,
        predict: Callable[[np.ndarray, np.ndarray, float], np.ndarray],
        offset_frames: int = 1,
        filtered: bool = False,
    ) -> None:
        self._predict, self._newest_share, self._filtered = predict, newest_share(offset_frames), filtered

    def reset(self, fps: float) -> None:
        # Each track's box now, its box when last seen, and that less its offset. All move with the camera.
        self._fps, self._boxes, self._unseen_frames = fps, np.zeros((3, 0, 4)), np.zeros((0, 1))

    def advance(self, camera: np.ndarray | None, seconds: float) -> np.ndarray:
        if camera is not None:
            self._boxes = under_camera(self._boxes, camera)
        now, seen, before = to_centres(self._boxes)
        steps = self._predict(now, seen - before, self._fps) * (seconds * self._fps) if len(now) else now
        steps[:, 2:] = np.maximum(steps[:, 2:], -now[:, 2:] / 2)
        self._boxes[0] = to_corners(now + steps)
        self._unseen_frames += seconds * self._fps
        return self._boxes[0].copy()

    def correct(self, tracks: np.ndarray, detections: np.ndarray) -> None:
        (now, seen, before), boxes = self._boxes[:, tracks], detections[:, :4]
        frames, offsets, share = np.maximum(self._unseen_frames[tracks], 1e-6), seen - before, self._newest_share
        if self._filtered:
            trust = np.minimum(detections[:, 4:5], 1) ** 2
            boxes, share = boxes + (now - boxes) * (1 - BOX_GAIN * trust) ** frames, share * trust
        # What a track has covered in a gap is shared among the gap's frames.
        offsets += ((boxes - seen) / frames - offsets) * (1 - (1 - share) ** frames)
        self._boxes[:, tracks], self._unseen_frames[tracks] = (boxes, boxes, boxes - offsets), 0

    def start(self, detections: np.ndarray) -> None:
        self._boxes = np.concatenate([self._boxes, np.stack([detections[:, :4]] * 3)], axis=1)
        self._unseen_frames = np.pad(self._unseen_frames, ((0, len(detections)), (0, 0)))

    def keep(self, indices: np.ndarray) -> None:
        self._boxes, self._unseen_frames = self._boxes[:, indices], self._unseen_frames[indices]


def newest_share(frames: int) -> float:
    """The weight of the newest value in a running mean whose values are as old as those of a mean over `frames`."""
    return 2 / (frames + 1)


@dataclass
class TwoStageAssociation:
    """See `Association`. It reports the detections' own boxes, whichever way it predicts.

    Args:
        refind: From T lost tracks' (T, PAST_BOXES, 5) rows `t x y w h` and (N, 5) detections, to (T, N)
            probabilities. Times are in seconds. Without it, a lost track comes back by IoU alone.
        high_score: Detections from this score are matched first.
        min_iou, min_low_iou: The overlap that a match needs, with a high and with a low detection.
        min_correlation: The probability that refinding needs.
    """

    motion: Motion
    refind: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    high_score: float = 0.6
    min_iou: float = 0.2
    min_low_iou: float = 0.5
    min_correlation: float = 0.9

    def reset(self, fps: float) -> None:
        self.motion.reset(fps)
        self._fps, self._now = fps, 0.0
        # Each track's last detections as `t x1 y1 x2 y2`, moved along with the camera.
        self._history = np.zeros((0, PAST_BOXES, 5))
        self._predicted = np.zeros((0, 4))

    def advance(self, camera: np.ndarray | None) -> None:
        self._camera = camera
        if camera is not None and self.refind:
            self._history[..., 1:] = under_camera(self._history[..., 1:], camera)

    def see(self, embeddings: np.ndarray) -> None:
        """MotionTrack uses no appearance."""

    def match(self, tracks: TrackTable, detections: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        self._now, self._predicted = tracks.clock.now, self.motion.advance(self._camera, tracks.clock.elapsed)
        allowed, high = (
            tracks.classes[:, None] == detections[:, 5].astype(np.int64),
            detections[:, 4] >= self.high_score,
        )
        overlaps, partners = paired_iou(self._predicted[:, None], detections[:, :4]) * allowed, np.full(len(tracks), -1)
        for group, needed in (high, self.min_iou), (~high, self.min_low_iou):
            rows, columns = ((overlaps > needed) & group & (partners < 0)[:, None]).nonzero()
            chosen = assign(rows, columns, overlaps[rows, columns] - needed, overlaps.shape)
            partners[rows[chosen]] = columns[chosen]
        self._refind(tracks, detections, allowed & high, partners)

        seen = (partners >= 0).nonzero()[0]
        found = partners[seen]
        if not len(seen):
            return seen, found, np.zeros((0, 4))
        self._history[seen] = np.concatenate([self._history[seen, 1:], self._timed(detections[found])[:, None]], axis=1)
        self.motion.correct(seen, detections[found])
        return seen, found, detections[found, :4]

    def _refind(self, tracks: TrackTable, detections: np.ndarray, allowed: np.ndarray, partners: np.ndarray) -> None:
        """Give lost tracks their `partners` among the detections that are left, surest pair first."""
        known = (tracks.hits > SHORTEST_TRACK_SECONDS * self._fps) & (tracks.unseen >= GAP_SECONDS[0] - 1e-6)
        lost = (known & (partners < 0)).nonzero()[0]
        rest = np.setdiff1d(np.flatnonzero(allowed[lost].any(axis=0)), partners)
        if self.refind is None or not len(rest):
            return
        correlation = self.refind(as_centres(self._history[lost]), as_centres(self._timed(detections[rest])))
        correlation = correlation * allowed[np.ix_(lost, rest)]
        while correlation.max() > self.min_correlation:
            row, column = np.unravel_index(correlation.argmax(), correlation.shape)
            partners[lost[row]] = rest[column]
            correlation[row] = correlation[:, column] = -1

    def _timed(self, detections: np.ndarray) -> np.ndarray:
        return np.c_[np.full(len(detections), self._now), detections[:, :4]]

    def start(self, detections: np.ndarray, indices: np.ndarray) -> None:
        self.motion.start(detections[indices])
        self._history = np.concatenate([self._history, self._timed(detections[indices])[:, None].repeat(PAST_BOXES, 1)])
        self._predicted = np.concatenate([self._predicted, detections[indices, :4]])

    def keep(self, indices: np.ndarray) -> None:
        self.motion.keep(indices)
        self._history, self._predicted = self._history[indices], self._predicted[indices]

    def predicted_boxes(self) -> np.ndarray:
        """Where each track was expected in this frame, before it was matched: (T, 4)."""
        return self._predicted


def as_centres(rows: np.ndarray) -> np.ndarray:
    """(..., 5) rows `t x1 y1 x2 y2` as `t x y w h`."""
    return np.concatenate([rows[..., :1], to_centres(rows[..., 1:])], axis=-1)
