"""Whole passes of the tracking loop over a clip."""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from utopia.tracking.clip import Clip
from utopia.tracking.filters import at_rest, to_channels
from utopia.tracking.learned.future import GAP_AFTER, GAP_BEFORE, HITS, ODDS_AFTER, ODDS_BEFORE, SERIAL, summary
from utopia.tracking.learned.matching import LearnedAssociation
from utopia.tracking.learned.model import MotionModel
from utopia.tracking.offline.lookahead import LookaheadAssociation, Notes
from utopia.tracking.scores import ScoreScale
from utopia.tracking.tracker import Tracker


class Step(NamedTuple):
    """One frame of a pass: its index, what `Tracker.step` returned, and the serials of all tracks after it."""

    frame: int
    rows: np.ndarray
    serials: np.ndarray
    serials_after: np.ndarray


def steps(tracker: Tracker, clip: Clip) -> Iterator[Step]:
    """Track a clip. The tracker can be looked into between steps."""
    for frame, detections in enumerate(clip.detections):
        rows, serials = tracker.step(
            detections[:, :6],
            time=None if clip.times is None else clip.times[frame],
            camera=None if clip.cameras is None else clip.cameras[frame],
            embeddings=clip.embeddings[frame] if clip.embeddings else None,
        )
        yield Step(frame, rows, serials, tracker.tracks.serials)


def looking_ahead(clip: Clip, model: MotionModel, **settings: Any) -> Tracker:
    """Track the clip backwards, and return a tracker that will go forwards through it with that knowledge.

    Args:
        clip: Its detections as `Screen.usable` picks and orders them. All of them are tracked.
        settings: As for `Tracker`.
    """
    scale, settings["min_score"] = ScoreScale(), 0
    for detections in clip.detections:
        scale.see(float(detections[:, 4].max(initial=0)))

    def tracker_with(association: LearnedAssociation) -> Tracker:
        tracker = Tracker(clip.fps, association=association, **settings)
        tracker.screen.scale = copy.deepcopy(scale)
        return tracker

    backwards, association = clip.backwards(), LearnedAssociation(model)
    notes = [
        _notes_on(step, association, backwards.detections[step.frame][:, :6] * [1, 1, 1, 1, scale.gain, 1])
        for step in steps(tracker_with(association), backwards)
    ]
    return tracker_with(LookaheadAssociation(model, _completed(notes)[::-1]))


def _notes_on(step: Step, association: LearnedAssociation, detections: np.ndarray) -> Notes:
    found = step.rows[:, 7].astype(int)
    states = at_rest(to_channels(detections))
    states.errors[:] = association.scene.errors
    states.array[:, found] = association.filters.states.array[:, step.serials_after.searchsorted(step.serials)]
    links = np.zeros((6, len(detections)))
    links[SERIAL] = -1
    links[SERIAL, found] = step.serials
    if pairs := association.pairs:
        chosen = association.chosen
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
