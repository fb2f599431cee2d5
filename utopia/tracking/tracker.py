"""The tracking loop: detections in, identities out, one frame at a time."""

from __future__ import annotations

import copy
import math
import os
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from utopia.tracking.association import Association, TrackTable
from utopia.tracking.inputs import Screen, as_camera, as_detections, moving_objects
from utopia.tracking.learned.matching import LearnedAssociation
from utopia.tracking.learned.model import MotionModel

if TYPE_CHECKING:
    import supervision
    from numpy.typing import ArrayLike

    from utopia.tracking.camera import CameraEstimator

MIN_SCORE, START_SCORE = 0.1, 0.6
# A track that was never confirmed is dropped after this long without a detection.
UNCONFIRMED_SECONDS = 0.1


class Tracker:
    """Gives identities to one video's detections, from their motion and, given embeddings, their appearance.

    Args:
        fps: Frames a second. All time settings are in seconds and follow it.
        model: A motion model, or the folder that `utopia adapt` wrote. The default ships with the package.
        min_score: Detections below it are ignored.
        start_score: A detection that matches no track starts one from this score. The track is reported
            from its second detection, or at once on the first frame.
        instant_score: From this score, a new track is reported at once.
        lost_seconds: How long a track waits for its object to come back.
        association: Another way to pair tracks with detections, in place of `model`.
    """

    def __init__(
        self,
        fps: float = 30,
        model: MotionModel | str | os.PathLike[str] | None = None,
        *,
        min_score: float = MIN_SCORE,
        start_score: float = START_SCORE,
        instant_score: float = 0.85,
        lost_seconds: float = 5.0,
        association: Association | None = None,
    ) -> None:
        if not 0 < fps < math.inf:
            raise ValueError(f"fps must be a positive number, not {fps}")
        if not 0 <= lost_seconds < math.inf:
            raise ValueError(f"lost_seconds must be 0 or more, not {lost_seconds}")
        self.fps = fps
        self.min_score, self.start_score, self.instant_score = min_score, start_score, instant_score
        self._lost_frames = round(lost_seconds * fps)
        self._unconfirmed_frames = min(self._lost_frames, round(UNCONFIRMED_SECONDS * fps))
        self.association = association or LearnedAssociation(MotionModel.resolve(model))
        self.reset()

    def reset(self) -> None:
        """Forget everything, for a new video. Identities count from 1 again."""
        self.tracks = TrackTable()
        self.association.reset(self.fps)
        self._estimator: CameraEstimator | None = None
        self._next_serial, self._next_id = 0, 1
        self.screen = Screen(self.min_score)
        self._first_frame = True

    @overload
    def update(
        self,
        detections: supervision.Detections,
        frame: np.ndarray | None = None,
        *,
        camera: ArrayLike | None = None,
        embeddings: ArrayLike | None = None,
    ) -> supervision.Detections: ...

    @overload
    def update(
        self,
        detections: ArrayLike,
        frame: np.ndarray | None = None,
        *,
        camera: ArrayLike | None = None,
        embeddings: ArrayLike | None = None,
    ) -> np.ndarray: ...

    def update(
        self,
        detections: Any,
        frame: np.ndarray | None = None,
        *,
        camera: ArrayLike | None = None,
        embeddings: ArrayLike | None = None,
    ) -> Any:
        """Track one frame. Call it for every frame, empty ones too: each call is one step in time.

        Args:
            detections: (N, 6) rows `x1 y1 x2 y2 score class` in pixels, or `supervision.Detections`. Not modified.
            frame: The (H, W, 3) BGR or (H, W) grey uint8 image, from which the camera's motion is estimated.
            camera: That motion if it is known: the (2, 3) affine map from the last frame to this one.
            embeddings: (N, D) appearance vectors, one for each detection. Give them on all frames or on none.

        Returns:
            (M, 8) rows `x1 y1 x2 y2 id score class index`, by rising id, where `index` is the row of
            `detections`. For `supervision.Detections`, the tracked ones with `tracker_id` set.
        """
        if hasattr(detections, "xyxy"):
            return self._update_supervision(detections, frame, camera, embeddings)
        rows, _ = self.step(detections, frame, camera=camera, embeddings=embeddings)
        return rows.compress(rows[:, 4], axis=0)

    def step(
        self,
        detections: ArrayLike,
        frame: np.ndarray | None = None,
        *,
        camera: ArrayLike | None = None,
        embeddings: ArrayLike | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `update`, but with unconfirmed tracks too, as id 0: the (M, 8) rows and their tracks' (M,) serials."""
        detections = as_detections(detections)
        vectors = self.screen.embeddings(embeddings, len(detections))
        if camera is not None:
            camera = as_camera(camera)
        elif frame is not None:
            camera = self._estimate_camera(frame, detections)
        indices = self.screen.usable(detections)
        detections = detections.take(indices, axis=0)

        self.association.advance(camera)
        if vectors is not None:
            self.association.see(vectors[indices])
        self.tracks.missed += 1
        seen, found, boxes = self.association.match(self.tracks, detections)
        self.tracks.missed[seen] = 0
        self.tracks.hits[seen] += 1

        starts = detections[:, 4] >= self.start_score
        starts[found] = False
        new = starts.nonzero()[0]
        if len(new):
            seen = np.concatenate([seen, self._start(detections, new)])
            found, boxes = np.concatenate([found, new]), np.concatenate([boxes, detections[new, :4]])

        rows = np.empty((len(seen), 8))
        rows[:, :4], rows[:, 5:7], rows[:, 7] = boxes, detections.take(found, axis=0)[:, 4:], indices[found]
        rows[:, 4] = ids = self._confirm(seen, rows[:, 5])
        order = ids.argsort(kind="stable")
        serials = self.tracks.serials[seen[order]]
        self._retire()
        self._first_frame = False
        return rows.take(order, axis=0), serials

    def _start(self, detections: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Start tracks, and return their places in the table."""
        self.association.start(detections, new)
        started, offsets = TrackTable(np.zeros((5, len(new)), np.int64)), np.arange(len(new))
        started.serials[:], started.classes[:], started.hits[:] = self._next_serial + offsets, detections[new, 5], 1
        self._next_serial += len(new)
        places = len(self.tracks) + offsets
        self.tracks = TrackTable(np.concatenate([self.tracks.columns, started.columns], axis=1))
        return places

    def _confirm(self, seen: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Give identities to the tracks that have earned one, and return those of `seen`."""
        ids = self.tracks.ids[seen]
        if np.count_nonzero(ids) < len(ids):
            repeated = (self.tracks.hits[seen] > 1) & (scores >= self.start_score)
            earned = ((ids == 0) & (repeated | (scores >= self.instant_score) | self._first_frame)).nonzero()[0]
            self.tracks.ids[seen[earned]] = ids[earned] = self._next_id + np.arange(len(earned))
            self._next_id += len(earned)
        return ids

    def _retire(self) -> None:
        patience = np.where(self.tracks.ids, self._lost_frames, self._unconfirmed_frames)
        alive = (self.tracks.missed <= patience).nonzero()[0]
        if len(alive) < len(self.tracks):
            self.tracks = TrackTable(self.tracks.columns.take(alive, axis=1))
            self.association.keep(alive)

    def _estimate_camera(self, frame: np.ndarray, detections: np.ndarray) -> np.ndarray:
        if self._estimator is None:
            # OpenCV is slow to import, and many callers have no frames.
            from utopia.tracking.camera import CameraEstimator

            self._estimator = CameraEstimator()
        return self._estimator.update(frame, moving_objects(detections))

    def _update_supervision(
        self,
        detections: supervision.Detections,
        frame: np.ndarray | None,
        camera: ArrayLike | None,
        embeddings: ArrayLike | None,
    ) -> supervision.Detections:
        rows = np.empty((len(detections), 6))
        rows[:, :4] = detections.xyxy
        rows[:, 4] = 1 if detections.confidence is None else detections.confidence
        rows[:, 5] = 0 if detections.class_id is None else detections.class_id
        tracks = self.update(rows, frame, camera=camera, embeddings=embeddings)
        # Indexing an empty Detections may hand back the caller's own object.
        tracked: Any = copy.copy(detections[tracks[:, 7].astype(int)])
        tracked.xyxy, tracked.tracker_id = tracks[:, :4], tracks[:, 4].astype(int)
        return tracked
