"""Training clips from unlabelled detections: tracks found with hindsight, parts of which are then hidden."""

import math
import random
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from utopia.datasets.draws import log_uniform
from utopia.datasets.motion.clips import CLUTTER, IDENTITY, TRUE_BOX
from utopia.tracking.clip import Clip
from utopia.tracking.inputs import Screen
from utopia.tracking.learned.model import MotionModel
from utopia.tracking.offline.tracks import FILLED, ID, INDEX
from utopia.tracking.offline.whole_video import track_offline

STRETCH_SECONDS = 20.0
HIDDEN_SECONDS = (0.1, 3.0)
SECONDS_BETWEEN_HIDINGS = 6.0


def self_labelled(clip: Clip, model: MotionModel, **settings: Any) -> Clip:
    """The clip with the offline tracker's identities and boxes as its labels."""
    tracks = track_offline(
        clip.detections, clip.fps, model, times=clip.times, cameras=clip.cameras, embeddings=clip.embeddings, **settings
    )
    screen, labelled = Screen(), []
    for detections, rows in zip(clip.detections, tracks, strict=True):
        rows = rows[rows[:, INDEX] != FILLED]
        found = rows[:, INDEX].astype(int)
        frame = np.c_[detections, np.full(len(detections), CLUTTER), detections[:, :4]]
        frame[found, IDENTITY], frame[found, TRUE_BOX] = rows[:, ID], rows[:, :4]
        labelled.append(frame[screen.usable(detections)])
    return replace(clip, detections=labelled, embeddings=None)


def with_hidden_stretches(clip: Clip, rng: np.random.Generator) -> Clip:
    """Hide random stretches of each track of a labelled clip. Who comes back after them is known."""
    identities = np.unique(np.concatenate([[CLUTTER], *(rows[:, IDENTITY] for rows in clip.detections)]))
    hidden = np.zeros((len(clip.detections), len(identities)), bool)
    starts = rng.random(hidden.shape) < 1 / (SECONDS_BETWEEN_HIDINGS * clip.fps)
    for frame, column in zip(*starts.nonzero(), strict=True):
        seconds = log_uniform(rng, *HIDDEN_SECONDS)
        hidden[frame : frame + 1 + int(seconds * clip.fps), column] = identities[column] != CLUTTER
    frames = []
    for rows, gone in zip(clip.detections, hidden, strict=True):
        columns = identities.searchsorted(rows[:, IDENTITY])
        # Identities are numbered afresh, since those of a long video would make the tallies large.
        renumbered = np.c_[rows[:, :IDENTITY], columns + CLUTTER, rows[:, TRUE_BOX]]
        frames.append(renumbered[~gone[columns]])
    return replace(clip, detections=frames)


class OwnClips:
    """Training clips cut from self-labelled videos. Each stretch comes forwards and backwards before any repeats."""

    def __init__(self, videos: Iterable[Clip]) -> None:
        self.stretches = []
        for video in videos:
            for clip in video, video.backwards():
                parts = math.ceil(len(clip.detections) / (STRETCH_SECONDS * clip.fps))
                ends = np.linspace(0, len(clip.detections), parts + 1).astype(int)
                self.stretches += [clip.cut(start, stop) for start, stop in pairwise(ends)]
        random.Random(0).shuffle(self.stretches)

    def __call__(self, number: int) -> Clip:
        return with_hidden_stretches(self.stretches[number % len(self.stretches)], np.random.default_rng(number))
