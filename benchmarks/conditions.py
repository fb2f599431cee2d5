"""A labelled video as another camera or detector would give it, and the score of tracking that."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from utopia.evaluation import metrics
from utopia.evaluation.preparation import drop_excused, pair_up
from utopia.formats.labelled_video import Sequence
from utopia.geometry import square
from utopia.rows import Rows
from utopia.tracking.clip import Clip

SWAPPED_AXES, TIMID_SHARE = [1, 0, 3, 2], 0.55


@dataclass(frozen=True)
class Trial:
    """A clip of one class. It holds every `stride`-th frame of the sequence, with x and y swapped if `turned`."""

    sequence: Sequence
    clip: Clip
    stride: int = 1
    turned: bool = False

    @property
    def size(self) -> tuple[int, int]:
        width, height = self.sequence.size or (1920, 1080)
        return (height, width) if self.turned else (width, height)

    @property
    def numbers(self) -> list[int]:
        return [number for number in self.sequence.numbers if (number - 1) % self.stride == 0]


def hota(trials: list[Trial], results: list[list[np.ndarray]]) -> float:
    """Given each trial's frames of (M, 8) rows."""
    counts = []
    for trial, frames in zip(trials, results, strict=True):
        rows, labels = Rows.concatenate(map(Rows.from_tracks, trial.numbers, frames)), trial.sequence.labels()
        rows = replace(rows, boxes=rows.boxes[:, SWAPPED_AXES]) if trial.turned else rows
        objects = labels.objects[np.isin(labels.objects.frames, trial.numbers)]
        counts.append(metrics.count(pair_up(objects, drop_excused(rows, labels))))
    return metrics.summarise(counts)["HOTA"]


def turned(trial: Trial) -> Trial:
    """Wide objects that move up and down."""
    clip = trial.clip
    cameras = None if clip.cameras is None else clip.cameras[:, ::-1][..., [1, 0, 2]]
    detections = [rows[:, [*SWAPPED_AXES, 4, 5]] for rows in clip.detections]
    return replace(trial, clip=Clip(detections, cameras, clip.fps), turned=True)


def timid(trial: Trial) -> Trial:
    """A small detector on a hard scene."""
    detections = [rows * [1, 1, 1, 1, TIMID_SHARE, 1] for rows in trial.clip.detections]
    return replace(trial, clip=replace(trial.clip, detections=detections))


def slowed(trial: Trial, fps: float) -> Trial:
    """Every so many frames, to the nearest such rate."""
    clip = trial.clip
    trial = replace(trial, stride=max(1, round(clip.fps / fps)))
    kept, cameras = np.subtract(trial.numbers, trial.sequence.first), None
    if clip.cameras is not None:
        steps = np.split(square(clip.cameras), kept + 1)[:-1]
        cameras = np.array([functools.reduce(np.matmul, each[::-1]) for each in steps])[:, :2]
    return replace(trial, clip=Clip([clip.detections[index] for index in kept], cameras, clip.fps / trial.stride))


CONDITIONS: dict[str, Callable[[Trial], Trial]] = {
    "plain": lambda trial: trial,
    "turned": turned,
    "timid": timid,
    "5fps": functools.partial(slowed, fps=5),
    "2fps": functools.partial(slowed, fps=2),
}
