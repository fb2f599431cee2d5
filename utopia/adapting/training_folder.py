"""Labelled frames, written as sequence folders for the training set to read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from utopia.adapting.sizing import ZOOM_RANGE
from utopia.detection.trained import resized
from utopia.formats.export import write_sequence
from utopia.rows import Rows
from utopia.structures import Objects

# The training set counts gaps in frames, and these folders are never played.
NOMINAL_FPS = 10


def rows_of(frames: Sequence[Objects]) -> tuple[Rows, Rows]:
    """The objects and the doubtful boxes of unrelated frames, numbered from 1. No identity comes twice."""

    def joined(boxes: list[np.ndarray]) -> Rows:
        numbers = np.repeat(np.arange(len(boxes)) + 1, [len(each) for each in boxes])
        count = len(numbers)
        return Rows(numbers, np.arange(count) + 1, np.vstack(boxes), np.ones(count), np.zeros(count, int))

    objects = joined([each.boxes.numpy() for each in frames])
    classes = np.concatenate([each.classes.numpy() for each in frames])
    return replace(objects, classes=classes), joined([each.doubtful.numpy() for each in frames])


def only_frames(rows: Rows, numbers: Sequence[int]) -> Rows:
    """The rows of these rising frame numbers, which then count from 1."""
    kept = rows[np.isin(rows.frames, numbers)]
    return replace(kept, frames=np.searchsorted(numbers, kept.frames) + 1)


@dataclass(frozen=True)
class TrainingFolder:
    """A folder of sequences, with frames no larger than training at ``short_side`` needs."""

    folder: Path
    classes: Sequence[str]
    short_side: int

    def write(self, name: str, images: Iterable[np.ndarray], size: Sequence[int], objects: Rows, ignored: Rows) -> None:
        """Add a sequence, unless an earlier sitting did. The boxes are on frames of ``size``."""
        if (self.folder / name).exists():
            return
        side = min(round(self.short_side * ZOOM_RANGE[1]), *size)
        objects, ignored = (replace(rows, boxes=rows.boxes * side / min(size)) for rows in (objects, ignored))
        write_sequence(
            self.folder / name, (resized(image, side) for image in images), objects, NOMINAL_FPS, self.classes, ignored
        )
