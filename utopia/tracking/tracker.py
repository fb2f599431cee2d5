"""The tracking loop: detections in, identities out, one frame at a time."""

from __future__ import annotations

import copy
import math
import os
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from utopia.tracking.admission import Admission
from utopia.tracking.association import Association, TrackTable
from utopia.tracking.clock import LONGEST_SKIP_SECONDS, Clock
from utopia.tracking.inputs import Screen, as_camera, as_detections, moving_objects
from utopia.tracking.learned.matching import LearnedAssociation
from utopia.tracking.learned.model import MotionModel
from utopia.tracking.roster import Roster, check_objects
from utopia.tracking.votes import ClassVotes

if TYPE_CHECKING:
    import supervision
    from numpy.typing import ArrayLike

    from utopia.tracking.camera import CameraEstimator

LOST_SECONDS = 5.0
# A track that was never confirmed is dropped after this long without a detection.
UNCONFIRMED_SECONDS = 0.1
# Time limits go to the nearest frame. At exactly a half, the rounding of timestamps would decide at common rates.
LEEWAY = 0.51


class Tracker:
    """Gives identities to one video's detections, from their motion and, given embeddings, their appearance.

    A score threshold that is given is obeyed. The others follow the detector's best scores in this video.

    Args:
        fps: Frames a second, for the calls that give no `time`. All time settings are in seconds.
        model: A motion model, or the folder that `utopia adapt` wrote. The default ships with the package.
        objects: How many individuals there are, if that is known. There are then at most so many identities,
            and none is ever given up.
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
        objects: int | None = None,
        min_score: float | None = None,
        start_score: float | None = None,
        instant_score: float | None = None,
        lost_seconds: float = LOST_SECONDS,
        association: Association | None = None,
    ) -> None:
        if not 0 < fps < math.inf:
            raise ValueError(f"fps must be a positive number, not {fps}")
        if not 0 <= lost_seconds < math.inf:
            raise ValueError(f"lost_seconds must be 0 or more, not {lost_seconds}")
        self.fps, self.objects, self.lost_seconds = fps, check_objects(objects), lost_seconds
        self.min_score, self.start_score, self.instant_score = min_score, start_score, instant_score
        self.association = association or LearnedAssociation(MotionModel.resolve(model))
        self.reset()

    def reset(self) -> None:
        """Forget everything, for a new video. Identities count from 1 again."""
        self.tracks = TrackTable(Clock(self.fps))
        self.association.reset(self.fps)
        self.screen = Screen(self.min_score)
        self.admission = Admission(self.start_score, self.instant_score)
        self._votes = ClassVotes()
        self._roster = None if self.objects is None else Roster(self.objects)
        self._estimator: CameraEstimator | None = None
        self._next_id = 1

    @overload
    def update(
        self,
        detections: supervision.Detections,
        frame: np.ndarray | None = None,
        *,
        time: float | None = None,
        camera: ArrayLike | None = None,
        embeddings: ArrayLike | None = None,
    ) -> supervision.Detections: ...

    @overload
    def update(
        self,
        detections: ArrayLike,
        frame: np.ndarray | None = None,
        *,
        time: float | None = None,
        camera: ArrayLike | None = None,
        embeddings: ArrayLike | None = None,
    ) -> np.ndarray: ...

    def update(
        self,
        detections: Any,
        frame: np.ndarray | None = None,
        *,
        time: float | None = None,
        camera: ArrayLike | None = None,
        embeddings: ArrayLike | None = None,
    ) -> Any:
        """Track one frame. Without `time`, call it for every frame, empty ones too: each call is one step.

        Args:
            detections: (N, 6) rows `x1 y1 x2 y2 score class` in pixels, `supervision.Detections`, or
                ultralytics' `result.boxes`. Not modified.
            frame: The (H, W, 3) BGR or (H, W) grey uint8 image, from which the camera's motion is estimated.
            time: The frame's time in seconds, from any origin.
            camera: The camera's motion if it is known: the (2, 3) affine map from the last frame to this one.
            embeddings: (N, D) appearance vectors, one for each detection. Give them on all frames or on none.

        Returns:
            (M, 8) rows `x1 y1 x2 y2 id score class index`, by rising id, where `index` is the row of
            `detections` and `class` is the identity's, by vote so far. For `supervision.Detections`, the tracked
            ones with `tracker_id` set.
        """
        rows, _ = self.step(detections, frame, time=time, camera=camera, embeddings=embeddings)
        if len(rows) and not rows[0, 4]:
            rows = rows.compress(rows[:, 4], axis=0)
        return as_supervision(detections, rows) if hasattr(detections, "tracker_id") else rows

    def step(
        self,
        detections: ArrayLike,
        frame: np.ndarray | None = None,
        *,
        time: float | None = None,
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
        self._pass_time(time, len(detections) > 0)
        indices = self.screen.usable(detections)
        detections, gain = detections.take(indices, axis=0), self.screen.scale.gain
        vectors = None if vectors is None else vectors[indices]
        scaled = detections if gain == 1 else detections * [1, 1, 1, 1, gain, 1]

        tracks = self.tracks
        self.association.advance(camera)
        if vectors is not None:
            self.association.see(vectors)
        seen, found, boxes = self.association.match(tracks, scaled)
        tracks.missed[seen] = tracks.unseen[seen] = 0
        tracks.hits[seen] += 1

        if len(found) < len(detections):
            starts = detections[:, 4] >= self.admission.start_score(gain)
            starts[found] = False
            if len(new := starts.nonzero()[0]):
                self.association.start(scaled, new)
                places = tracks.start(detections[new, 5])
                self.admission.put_on_trial(tracks, tracks.serials[places], detections[new, 4], gain)
                seen, found = np.concatenate([seen, places]), np.concatenate([found, new])
                boxes = np.concatenate([boxes, detections[new, :4]])

        rows = np.empty((len(seen), 8))
        rows[:, :4], rows[:, 5:7], rows[:, 7] = boxes, detections.take(found, axis=0)[:, 4:], indices[found]
        self._votes.count(tracks, seen, rows[:, 6].astype(np.int64))
        self.admission.judge(tracks)
        self._confirm(seen, rows, None if vectors is None else vectors[found], camera)
        rows[:, 4], rows[:, 6] = tracks.ids[seen], tracks.classes[seen]
        order = rows[:, 4].argsort(kind="stable")
        serials = tracks.serials[seen[order]]
        if len(seen) < len(tracks):
            self._retire(UNCONFIRMED_SECONDS if len(detections) else LONGEST_SKIP_SECONDS)
        return rows.take(order, axis=0), serials

    def _pass_time(self, time: float | None, has_detections: bool) -> None:
        tracks, clock = self.tracks, self.tracks.clock
        clock.tick(time, has_detections)
        tracks.missed += 1
        tracks.unseen += clock.elapsed
        if clock.elapsed > 1.5 * clock.step:
            # Tracks whose time ran out within a pause end before this frame.
            self._keep(tracks.unseen <= max(self.lost_seconds + clock.step, clock.period) + clock.step * LEEWAY)

    def _confirm(
        self, seen: np.ndarray, rows: np.ndarray, embeddings: np.ndarray | None, camera: np.ndarray | None
    ) -> None:
        """Give identities to those of the tracks `seen` that have earned one. The (M, 8) rows are theirs."""
        tracks = self.tracks
        earned = (tracks.ids[seen] == 0).nonzero()[0]
        if len(earned):
            gain, first_frame = self.screen.scale.gain, tracks.clock.frames == 1
            earned = earned[self.admission.earned(rows[earned, 5], tracks.hits[seen[earned]], gain, first_frame)]
        if self._roster:
            self._roster.follow(tracks, seen, earned, rows, embeddings, camera)
        elif len(earned):
            tracks.ids[seen[earned]] = self._next_id + np.arange(len(earned))
            self._next_id += len(earned)

    def _retire(self, unconfirmed_seconds: float) -> None:
        clock = self.tracks.clock
        # Every track lives to see the detector's next frame.
        lost = max(self.lost_seconds, clock.period - clock.step) + clock.step * LEEWAY
        unconfirmed = min(lost, unconfirmed_seconds + clock.step * LEEWAY)
        self._keep(self.tracks.unseen <= np.where(self.tracks.ids, lost, unconfirmed))

    def _keep(self, alive: np.ndarray) -> None:
        if len(indices := alive.nonzero()[0]) < len(alive):
            self._votes.forget(self.tracks.serials[~alive])
            self.tracks.keep(indices)
            self.association.keep(indices)

    def _estimate_camera(self, frame: np.ndarray, detections: np.ndarray) -> np.ndarray:
        if self._estimator is None:
            # OpenCV is slow to import, and many callers have no frames.
            from utopia.tracking.camera import CameraEstimator

            self._estimator = CameraEstimator()
        return self._estimator.update(frame, moving_objects(detections))


def as_supervision(detections: supervision.Detections, rows: np.ndarray) -> supervision.Detections:
    # Indexing an empty Detections may hand back the caller's own object.
    tracked: Any = copy.copy(detections[rows[:, 7].astype(int)])
    tracked.xyxy, tracked.tracker_id = rows[:, :4], rows[:, 4].astype(int)
    if tracked.class_id is not None:
        tracked.class_id = rows[:, 6].astype(int)
    return tracked
