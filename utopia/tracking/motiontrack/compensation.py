"""Filling the gaps of an online tracker's output, as MotionTrack does."""

from collections import defaultdict
from typing import Any

import numpy as np

from utopia.tracking.clip import Clip
from utopia.tracking.offline.gaps import LONGEST_FILL_SECONDS, fill, with_boxes, without_long_fills
from utopia.tracking.offline.passes import steps
from utopia.tracking.offline.tracks import ID, by_frame, frames_of, whole_tracks
from utopia.tracking.tracker import Tracker


def filled_tracks(tracker: Tracker, clip: Clip, compensate: bool) -> list[np.ndarray]:
    """Each frame's (M, 8) rows with short gaps filled: straight, or by MotionTrack's error compensation."""
    passed, predictions = [], defaultdict(list)
    association: Any = tracker.association
    for step in steps(tracker, clip):
        passed.append(step)
        if compensate:
            for serial, box in zip(step.serials_after.tolist(), association.predicted_boxes(), strict=True):
                predictions[serial].append(box)
    serial_of = {
        identity: serial for step in passed for identity, serial in zip(step.rows[:, ID], step.serials, strict=True)
    }
    tracks, seconds = [], clip.seconds()
    for track in whole_tracks(passed):
        frames = frames_of(track)
        boxes = fill(frames, track[:, :4], seconds)
        for gap in np.flatnonzero(np.diff(frames) > 1) if compensate else ():
            first, last = frames[gap : gap + 2] - frames[0]
            # The predictions of a gap set out from the last box that was seen.
            guide = np.array([track[gap, :4], *predictions[serial_of[track[0, ID]]][first + 1 : last + 1]])
            boxes[first : last + 1] = fill(frames[gap : gap + 2], track[gap : gap + 2, :4], seconds, guide)
        tracks.append(without_long_fills(with_boxes(track, boxes), LONGEST_FILL_SECONDS * clip.fps))
    return by_frame(tracks, len(clip.detections))
