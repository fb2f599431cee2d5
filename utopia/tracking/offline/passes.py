"""Whole passes of the tracking loop over a video that is held in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from utopia.geometry import square
from utopia.tracking.filters import to_channels
from utopia.tracking.learned.lookahead import (
    GAP_AFTER,
    GAP_BEFORE,
    HITS,
    ODDS_AFTER,
    ODDS_BEFORE,
    SERIAL,
    LookaheadAssociation,
    Notes,
    summary,
)
from utopia.tracking.learned.matching import LearnedAssociation
from utopia.tracking.learned.model import MotionModel
from utopia.tracking.tracker import Tracker


@dataclass(frozen=True)
class Clip:
    """F frames of detections.

    Attributes:
        detections: For each frame, (N, 6) rows as `Screen.usable` picks and orders them. Further columns
            travel with them, and the tracker does not see those.
        cameras: (F, 2, 3), the motion from the frame before, or None for a still camera.
        embeddings: For each frame, (N, D), or None to go by motion alone.
    """

    detections: Sequence[np.ndarray]
    cameras: np.ndarray | None
    fps: float
    embeddings: Sequence[np.ndarray] | None = None

    def cut(self, start: int, stop: int) -> Self:
        """Frames `start` up to `stop`, counted from 0."""
        cameras = None if self.cameras is None else self.cameras[start:stop]
        embeddings = self.embeddings and self.embeddings[start:stop]
        return replace(self, detections=self.detections[start:stop], cameras=cameras, embeddings=embeddings)

    def backwards(self) -> Self:
        """The same video, played from its end."""
        cameras = self.cameras
        if cameras is not None:
            cameras = np.roll(np.linalg.inv(square(cameras))[::-1, :2], 1, axis=0)
        return replace(
            self,
            detections=self.detections[::-1],
            cameras=cameras,
            embeddings=self.embeddings and self.embeddings[::-1],
        )


class Step(NamedTuple):
    """One frame of a pass: its index, the tracks' serials before and after it, and what `Tracker.step` returned."""

    frame: int
    serials_before: np.ndarray
    serials_after: np.ndarray
    rows: np.ndarray
    serials: np.ndarray


def steps(tracker: Tracker, clip: Clip) -> Iterator[Step]:
    """Track a clip. The tracker can be looked into between steps."""
    for frame, detections in enumerate(clip.detections):
        before = tracker.tracks.serials
        camera = None if clip.cameras is None else clip.cameras[frame]
        embeddings = clip.embeddings[frame] if clip.embeddings else None
        rows, serials = tracker.step(detections[:, :6], camera=camera, embeddings=embeddings)
        yield Step(frame, before, tracker.tracks.serials, rows, serials)


def looking_ahead(clip: Clip, model: MotionModel, **settings: Any) -> Tracker:
    """Track the clip backwards, and return a tracker that will go forwards through it with that knowledge.

    Args:
        settings: As for `Tracker`.
    """
    backwards, association = clip.backwards(), LearnedAssociation(model)
    tracker = Tracker(clip.fps, association=association, **settings)
    notes = [_notes_on(step, association, backwards.detections[step.frame]) for step in steps(tracker, backwards)]
    return Tracker(clip.fps, association=LookaheadAssociation(model, _completed(notes)[::-1]), **settings)


def _notes_on(step: Step, association: LearnedAssociation, detections: np.ndarray) -> Notes:
    found = step.rows[:, 7].astype(int)
    states = association.filters.at_rest(to_channels(detections[:, :6]))
    states.array[:, found] = association.filters.states.array[:, step.serials_after.searchsorted(step.serials)]
    links = np.zeros((6, len(detections)))
    links[SERIAL] = -1
    links[SERIAL, found] = step.serials
    pairs, chosen = association.pairs, association.chosen
    links[GAP_BEFORE, pairs.detections[chosen]] = pairs.missed[chosen]
    links[ODDS_BEFORE, pairs.detections[chosen]] = association.log_odds[chosen]
    return Notes(summary(states), links)


def _completed(notes: list[Notes]) -> list[Notes]:
    """Add what is known only when the pass is over."""
    if not notes:
        return notes
    links = np.concatenate([note.links for note in notes], axis=1)
    order = links[SERIAL].argsort(kind="stable")
    serials = links[SERIAL, order]
    links[HITS, order] = (np.arange(len(order)) - serials.searchsorted(serials) + 1) * (serials >= 0)
    # A track's first detection has no link before it, so the last one of the track before gets none after.
    links[GAP_AFTER, order[:-1]], links[ODDS_AFTER, order[:-1]] = links[[GAP_BEFORE, ODDS_BEFORE]][:, order[1:]]
    parts = np.split(links, np.cumsum([note.links.shape[1] for note in notes])[:-1], axis=1)
    return [Notes(note.motion, part) for note, part in zip(notes, parts, strict=True)]
