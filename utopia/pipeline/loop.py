"""The pipeline's second half: from observations to tracked frames."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from utopia.pipeline.observations import Observation, gathered, lightened
from utopia.rows import Rows
from utopia.tracking.interface import OnlineTracker


class TrackedFrame(NamedTuple):
    """A frame's number, time in seconds, tracks, (N, 6) detections and, if it is at hand, BGR image."""

    number: int
    time: float
    tracks: Rows
    detections: np.ndarray
    image: np.ndarray | None = None


def track_one(tracker: OnlineTracker, seen: Observation, timed: bool = True) -> np.ndarray:
    """The frame's (M, 8) rows. Unless it is `timed`, the tracker takes a step of its own rate."""
    time = seen.time if timed else None
    return tracker.update(seen.detections, time=time, camera=seen.camera, embeddings=seen.embeddings)


def track_online(observations: Iterable[Observation], tracker: OnlineTracker) -> Iterator[TrackedFrame]:
    """Each frame as soon as it is tracked, with each identity's class so far."""
    for each in observations:
        tracks = Rows.from_tracks(each.number, track_one(tracker, each))
        yield TrackedFrame(each.number, each.time, tracks, each.detections, each.image)


def track_whole(observations: Iterable[Observation], fps: float, **settings: Any) -> Iterator[TrackedFrame]:
    """Take in all frames, and then give them as `track_offline` tracks them, without their images."""
    from utopia.tracking.offline.whole_video import track_offline

    seen = list(map(lightened, observations))
    clip = gathered(seen, fps)
    frames = track_offline(
        clip.detections, fps, times=clip.times, cameras=clip.cameras, embeddings=clip.embeddings, **settings
    )
    for each, rows in zip(seen, frames, strict=True):
        yield TrackedFrame(each.number, each.time, Rows.from_tracks(each.number, rows), each.detections)


class FinalClasses:
    """An identity's class goes by vote, so its first rows may bear another than its last."""

    def __init__(self, tracks: Iterable[Rows]) -> None:
        """From all of a video's tracks, in frame order."""
        self._classes: dict[int, int] = {}
        for rows in tracks:
            self._classes.update(zip(rows.ids.tolist(), rows.classes.tolist(), strict=True))

    def given_to(self, rows: Rows) -> Rows:
        classes = np.array([self._classes[identity] for identity in rows.ids.tolist()], np.int64)
        return Rows(rows.frames, rows.ids, rows.boxes, rows.scores, classes)
